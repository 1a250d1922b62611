"""Passes over the scales under normal noise: with the coefficients integrated out, or given."""

from math import inf, isnan, nan, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.elementary import log1p
from shrinkage.sampling.collapsed.effectwise import effectwise_pass, is_effectwise
from shrinkage.sampling.collapsed.scales import assign, count, decide, local_total, propose
from shrinkage.sampling.collapsed.state import KIND, NOISE, Move, State
from shrinkage.sampling.collapsed.sweep import (
    informed_swap,
    invert,
    learn_visibility,
    slice_local,
    slice_sweep,
)
from shrinkage.sampling.collapsed.system import (
    log_marginal,
    misfit,
    set_residuals,
    weigh,
    weighted_squares,
)


@kernel
def collapsed_pass(state: State, backwards: bool, rng: Generator) -> None:
    """Make each collapsed move in turn. The coefficients must be drawn again before they are used.

    Every move is reversible, so the pass is too if a coin decides whether it runs ``backwards``.
    """
    moves = state.schedule.collapsed[state.system.term]
    height = nan  # the current log marginal, if it is known
    inverted = False  # whether `Inverse` is up to date
    run_ends = 0  # the turn up to which `effectwise_pass` has made the moves
    for turn in range(len(moves)):
        move = moves[-1 - turn if backwards else turn]
        swapping = move[KIND] == Move.INFORMED_SWAP
        if is_effectwise(move):
            if turn >= run_ends:
                run_ends = effectwise_pass(state, turn, backwards, rng)
            height = nan
            inverted = False
        elif swapping or move[KIND] == Move.SLICE_SWEEP:
            height = nan
            if not (inverted or _refresh_inverse(state, swapping)):
                continue
            inverted = swapping
            if swapping:
                count(state, move, 1.0 * informed_swap(state, rng))
            else:
                slice_sweep(state, backwards, False, rng)
        elif move[KIND] != Move.NONE:
            inverted = False
            height = _collapsed_step(state, move, height, rng)


@kernel
def _refresh_inverse(state: State, swapping: bool) -> bool:
    """Invert the current factor; False if there is none."""
    if log_marginal(state, state.now) == -inf:
        return False
    learning = state.tuning.on[0]
    invert(state, swapping or learning)
    if learning:
        learn_visibility(state)
    return True


@kernel
def _collapsed_step(state: State, move: np.ndarray, height: float, rng: Generator) -> float:
    """Make one Metropolis-Hastings step; give the log marginal after it."""
    if isnan(height):
        height = log_marginal(state, state.now)
    ratio = propose(state, move, rng)
    proposed = height if move[KIND] == Move.INTERWEAVING else log_marginal(state, state.trial)
    if not decide(state, move, ratio + proposed - height, rng):
        return height
    assign(state.now, state.trial)
    return proposed


@kernel
def conditional_pass(state: State, rng: Generator) -> None:
    """Update each column given the others, and then the shared scales. Nothing is factorised."""
    moves = state.schedule.conditional[state.system.term]
    deviance = weigh(state, state.now)
    gibbs_by_column(state, rng)
    deviance += weighted_squares(state, state.work.residual)
    for turn in range(len(moves)):
        move = moves[turn]
        if move[KIND] == Move.NONE:
            continue
        ratio = propose(state, move, rng)
        proposed = deviance
        if move[KIND] != Move.INTERWEAVING:
            ratio += rescale(state)
            proposed = weigh(state, state.trial) + misfit(state, state.trial.beta)
        if decide(state, move, ratio + 0.5 * (deviance - proposed), rng):
            assign(state.now, state.trial)
            deviance = proposed


@kernel
def gibbs_by_column(state: State, rng: Generator) -> None:
    """Draw each local scale with its coefficient integrated out, and then the coefficient.

    Given the others, beta_j ~ N(q / (s + 1 / d), 1 / (s + 1 / d)), where s = x_j' W x_j and q is
    x_j' W times the residuals without column j.
    """
    now = state.now
    weight = state.work.weight
    residual = state.work.residual
    set_residuals(state, now.beta, residual)
    total = local_total(state, now)
    for j in range(len(now.beta)):
        column = state.system.table[j, : len(residual)]
        s = q = 0.0
        for i in range(len(column)):
            s += weight[i] * column[i] * column[i]
            q += weight[i] * column[i] * residual[i]
        q += s * now.beta[j]
        if state.tuning.on[0]:
            state.tuning.sharpness[j] = s * now.scales[NOISE]
        if state.priors.has_local and j >= len(state.priors.fixed_variance):
            total = slice_local(state, j, s, q, inf, inf, total, rng)
        variance = 1 / (s + 1 / now.variance[j])
        change = variance * q + sqrt(variance) * rng.standard_normal() - now.beta[j]
        now.beta[j] += change
        for i in range(len(column)):
            residual[i] -= change * column[i]


@kernel
def rescale(state: State) -> float:
    """Shrink each coefficient as much as its conditional sd, sqrt(d / (1 + d s)), has shrunk.

    Gives the log of the coefficients' prior ratio times the Jacobian. The precision s is the same
    function of both points, so the way back undoes the way there.
    """
    now = state.now
    trial = state.trial
    precision = 1 / sqrt(now.scales[NOISE] * trial.scales[NOISE])
    ratio = 0.0
    for j in range(len(now.beta)):
        old = now.variance[j]
        new = trial.variance[j]
        s = state.tuning.sharpness[j] * precision
        kept = (1 + old * s) / (1 + new * s)
        trial.beta[j] *= sqrt(kept * new / old)
        ratio += now.beta[j] * now.beta[j] / old * (1 - kept) + log1p(old * s) - log1p(new * s)
    return 0.5 * ratio
