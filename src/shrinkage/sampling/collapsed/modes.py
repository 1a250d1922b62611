"""Moves between the modes that heavy-tailed noise allows.

Such noise can ignore a cluster of rows, so the posterior has a mode for each cluster that the fit
might pass through. A leap takes one group, or one part of the regression, to another cluster. A
warp takes the whole fit, its scales included, to another of the modes that `scouts` has found.
"""

from math import cos, exp, log, sin, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.effects import (
    add_by_level,
    condition,
    gather,
    log_effects_density,
)
from shrinkage.sampling.collapsed.linear import add_columns, clear, copy, dot, solve_forward
from shrinkage.sampling.collapsed.scales import (
    QUARTER_TURN,
    assign,
    decide,
    log_local_prior,
    log_prior,
    set_variances,
)
from shrinkage.sampling.collapsed.stand_in import (
    add_normal_ratios,
    attempt,
    decide_by_level,
    keep,
    keep_rows,
    log_likelihood,
    predict_trial,
)
from shrinkage.sampling.collapsed.state import (
    ANY_EFFECT,
    ETA,
    LEVELS,
    NOISE,
    NOW,
    SHAPE,
    TARGET,
    TRIAL,
    Point,
    State,
    is_learned,
)
from shrinkage.sampling.collapsed.system import log_marginal, penalised_misfit, regress

# Leaps are skipped ever more often as the shape passes this, since light tails ignore no rows.
# They leave the shape as it is, so that is exact.
HEAVY_SHAPE = 2.0


@kernel
def _tails_are_light(state: State, rng: Generator) -> bool:
    return rng.random() * state.now.scales[SHAPE] > HEAVY_SHAPE**2


@kernel
def _leap_lengths(
    state: State, reach: np.ndarray, codes: np.ndarray, lengths: np.ndarray, rng: Generator
) -> None:
    """Draw, for each level, how far to go along a line on which eta changes by ``reach``.

    Row i is fitted exactly at t_i = (y_i - eta_i) / reach_i. The length is t_j - t_k, for two rows
    picked in proportion to reach^2. It leads from k's cluster to j's, is the same from anywhere on
    the line, and is as likely as its negative. Without ``codes`` all rows are one level.
    """
    y = state.rows.observed[0]
    eta = state.fitted.by_row[NOW, ETA]
    clear(lengths)
    for sign in (1.0, -1.0):
        seen = clear(state.effects.by_effect[1])
        picked = clear(state.effects.by_effect[2])
        for i in range(len(y)):
            level = codes[i] if len(codes) else 0
            weight = reach[i] * reach[i]
            seen[level] += weight
            if rng.random() * seen[level] < weight:
                picked[level] = (y[i] - eta[i]) / reach[i]
        for level in range(len(lengths)):
            lengths[level] += sign * picked[level]


@kernel
def level_leap(state: State, move: np.ndarray, rng: Generator) -> None:
    """Move each level's effects along a line, by the distance between two of that level's rows.

    The line is that of one effect or, if the move names none, a random one of the stand-in's.
    """
    if _tails_are_light(state, rng):
        return
    effects = state.effects
    term = state.system.term
    kinds = state.system.level_kind
    q = len(state.work.root)
    k = move[TARGET]
    condition(state, state.now)
    line = effects.residual  # in standard form
    for level in range(len(kinds)):
        for j in range(q):
            if k == ANY_EFFECT:
                line[level * q + j] = rng.standard_normal()
            else:
                line[level * q + j] = effects.inverse_root[j, k, kinds[level]]
    in_effects = clear(state.fitted.trial_effects)
    add_by_level(state, effects.root, False, line, in_effects)
    reach = clear(state.fitted.residual)
    gather(state.rows.z[term], state.rows.codes[term], in_effects, 1.0, reach)

    lengths = effects.by_effect[0]
    _leap_lengths(state, reach, state.rows.codes[term], lengths, rng)
    new = effects.by_effect[2]
    for i in range(len(kinds) * q):
        new[i] = effects.standard[i] + lengths[i // q] * line[i]
    allowance = clear(effects.by_effect[0])
    add_normal_ratios(state, new, allowance)
    decide_by_level(state, move, new, allowance, rng)


@kernel
def cluster_leap(state: State, move: np.ndarray, rng: Generator) -> None:
    """Move beta by the distance between two rows, the way that a third row pulls it.

    1. Pick a row x, most likely one that the stand-in ignores. It pulls beta along A^-1 x, which
       for a row in one cell of a factor moves that cell alone.
    2. Find how eta changes along that line, with the effects following.
    3. Leap. The proposal is symmetric, so accept by the stand-in's ratio and the excess.
    """
    if _tails_are_light(state, rng):
        return
    now = state.now
    trial = state.trial
    fitted = state.fitted
    log_marginal(state, now)
    condition(state, now)

    row = _pick_ignored(state, rng)  # 1
    direction = fitted.by_column[0]
    for j in range(len(direction)):
        direction[j] = now.variance[j] * state.rows.x[j, row] / sqrt(now.scales[NOISE])
    clear(state.work.residual)
    regress(state, now.variance, direction)

    assign(trial, now)  # 2
    for j in range(len(direction)):
        trial.beta[j] += direction[j]
    predict_trial(state, trial, state.effects.standard)
    reach = fitted.residual
    for i in range(len(reach)):
        reach[i] = fitted.by_row[TRIAL, ETA, i] - fitted.by_row[NOW, ETA, i]

    length = state.effects.by_effect[0, :1]  # 3
    _leap_lengths(state, reach, state.rows.codes[0, :0], length, rng)
    for j in range(len(direction)):
        trial.beta[j] = now.beta[j] + length[0] * direction[j]
    fall = penalised_misfit(state, now, now.beta) - penalised_misfit(state, now, trial.beta)
    if decide(state, move, 0.5 * fall + attempt(state, trial), rng):
        assign(now, trial)
        keep(state)


@kernel
def _pick_ignored(state: State, rng: Generator) -> int:
    """Pick a row, up to twenty times as often if the stand-in gives it little weight."""
    weight = state.rows.weight
    size = state.rows.observed[1]
    seen = 0.0
    picked = 0
    for i in range(len(weight)):
        odds = 1 / (0.05 + weight[i] * size[i] * size[i])
        seen += odds
        if rng.random() * seen < odds:
            picked = i
    return picked


@kernel
def pack(state: State, out: np.ndarray) -> None:
    """List the log of each learned scale, the coefficients, any local scales, and the effects."""
    used = 0
    for which in range(len(state.now.scales)):
        if is_learned(state, which):
            out[used] = log(state.now.scales[which])
            used += 1
    _transfer(state, state.now, out[used:], True)


@kernel
def _unpack(state: State, packed: np.ndarray) -> None:
    """Set the trial, and the effects themselves: the reverse of `pack`."""
    used = 0
    for which in range(len(state.trial.scales)):
        if is_learned(state, which):
            state.trial.scales[which] = exp(packed[used])
            used += 1
    _transfer(state, state.trial, packed[used:], False)
    set_variances(state, state.trial)


@kernel
def _transfer(state: State, point: Point, packed: np.ndarray, packing: bool) -> None:
    """Copy all but the shared scales, to ``packed`` or from it."""
    used = _transfer_one(point.beta, packed, packing)
    if state.priors.has_local:
        local = point.local[len(state.priors.fixed_variance) :]
        used += _transfer_one(local, packed[used:], packing)
    for term in range(len(state.effects.values)):
        count = state.effects.sizes[term, LEVELS] * len(state.work.root)
        used += _transfer_one(state.effects.values[term, :count], packed[used:], packing)


@kernel
def _transfer_one(values: np.ndarray, packed: np.ndarray, packing: bool) -> int:
    if packing:
        copy(values, packed[: len(values)])
    else:
        copy(packed[: len(values)], values)
    return len(values)


@kernel
def log_posterior(state: State, point: Point, which: int) -> float:
    """Give the log density of all that `pack` lists, with eta now or in the trial."""
    return log_likelihood(state, point, which) + log_whole_prior(state, point)


@kernel
def log_whole_prior(state: State, point: Point) -> float:
    """Evaluate the prior of the scales, the coefficients and the effects."""
    total = log_prior(state, point) + log_local_prior(state, point)
    for j in range(len(point.beta)):
        total -= 0.5 * (point.beta[j] ** 2 / point.variance[j] + log(point.variance[j]))
    for term in range(len(state.effects.values)):
        u = state.effects.values[term]
        total += log_effects_density(state, point, term, u, 0, state.effects.by_effect[0])[0]
    return total


@kernel
def mode_warp(state: State, move: np.ndarray, rng: Generator) -> None:
    """Go to the like place in another mode, or to another place in this one.

    1. Pick two of the modes' normals, N_a and N_b, and standardise the point by the first.
    2. Turn that towards fresh noise, as `crank_nicolson` does, and unstandardise by the second.
    3. Accept by the ratio of posterior / N_b there, to posterior / N_a here.
    """
    modes = state.modes
    rows = state.rows
    if not len(modes.centres):
        return
    here = modes.packed[NOW]
    there = modes.packed[TRIAL]
    ratio = -log_posterior(state, state.now, NOW)

    a = int(rng.random() * len(modes.centres))  # 1
    b = int(rng.random() * len(modes.centres))
    pack(state, here)
    for i in range(len(here)):
        there[i] = here[i] - modes.centres[a, i]
        ratio += log(modes.roots[b, i, i] / modes.roots[a, i, i])
    solve_forward(modes.roots[a], there)
    ratio -= 0.5 * dot(there, there)

    angle = QUARTER_TURN * rng.random() ** 2  # 2
    for i in range(len(there)):
        there[i] = cos(angle) * there[i] + sin(angle) * rng.standard_normal()
    ratio += 0.5 * dot(there, there)
    for i in range(len(there) - 1, -1, -1):
        total = modes.centres[b, i]
        for k in range(i + 1):
            total += modes.roots[b, k, i] * there[k]
        there[i] = total

    assign(state.trial, state.now)  # 3
    _unpack(state, there)
    eta = state.fitted.by_row[TRIAL, ETA]
    copy(rows.offset, eta)
    add_columns(rows.x, state.trial.beta, 1.0, eta)
    for term in range(len(rows.z)):
        gather(rows.z[term], rows.codes[term], state.effects.values[term], 1.0, eta)
    if decide(state, move, ratio + log_posterior(state, state.trial, TRIAL), rng):
        assign(state.now, state.trial)
        keep_rows(state)
    else:
        _unpack(state, here)
