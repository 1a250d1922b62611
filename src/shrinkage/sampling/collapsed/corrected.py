"""The corrected pass: one group term's turn, under the true likelihood. See `stand_in`."""

from math import ceil, cos, exp, inf, log, sin, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.covariance import covariance_root
from shrinkage.sampling.collapsed.effects import (
    add_by_level,
    begin_turn,
    condition,
    effect_count,
    scatter,
    standardise,
)
from shrinkage.sampling.collapsed.linear import (
    add_columns,
    clear,
    column_products,
    copy,
    dot,
    solve_forward,
)
from shrinkage.sampling.collapsed.modes import cluster_leap, level_leap, log_whole_prior
from shrinkage.sampling.collapsed.passes import collapsed_pass
from shrinkage.sampling.collapsed.scales import (
    QUARTER_TURN,
    assign,
    decide,
    local_total,
    log_prior_ratio,
    propose,
    set_variances,
    shift,
    step_size,
)
from shrinkage.sampling.collapsed.stand_in import (
    add_normal_ratios,
    attempt,
    decide_by_level,
    excess_change,
    keep,
    keep_rows,
    likelihood_change,
    perturbed_mean,
)
from shrinkage.sampling.collapsed.state import (
    EFFECTS,
    ETA,
    GLOBAL,
    KIND,
    NOISE,
    NOW,
    SHAPE,
    SLAB,
    SLOPE,
    TARGET,
    TRIAL,
    Move,
    State,
    is_learned,
    position,
)
from shrinkage.sampling.collapsed.sweep import slice_local, visits
from shrinkage.sampling.collapsed.system import log_marginal, penalised_misfit, regress

MOST_LEAPFROGS = 64
MEAN, VELOCITY, GRADIENT, KICK = range(4)  # the rows of `Fitted.by_column`, in a trajectory


@kernel
def corrected_pass(state: State, careful: bool, climbing: bool, rng: Generator) -> None:
    """Make each essential move in turn and, if ``careful``, the others."""
    moves = state.schedule.corrected[state.system.term]
    standardise(state)
    for turn in range(len(moves) if careful else state.schedule.essential):
        move = moves[turn]
        kind = move[KIND]
        if kind == Move.SURROGATE_TRANSITION:
            surrogate_transition(state, move, rng)
        elif kind == Move.SPLIT_HAMILTONIAN:
            split_hamiltonian(state, move, climbing, rng)
        elif kind == Move.CRANK_NICOLSON:
            crank_nicolson(state, move, climbing, rng)
        elif kind == Move.PRIOR_CRANK_NICOLSON:
            prior_crank_nicolson(state, move, rng)
        elif kind == Move.SURROGATE_BY_COLUMN:
            surrogate_by_column(state, move, rng)
        elif kind == Move.DILATION:
            dilation(state, move, rng)
        elif kind == Move.COLUMN_DILATION:
            column_dilation(state, move, rng)
        elif kind == Move.CLUSTER_LEAP:
            cluster_leap(state, move, rng)
        elif kind == Move.LEVEL_LEAP:
            level_leap(state, move, rng)
        elif kind != Move.NONE:
            transport(state, move, rng)


# Moves of the scales


@kernel
def _explain(state: State, angle: float, rng: Generator) -> None:
    """Draw perturbations whose `perturbed_mean` is the current beta, then turn them by ``angle``.

    Under the stand-in they are standard normal whatever the scales. Held while the scales move,
    they carry beta along with little change in the fitted values, and so in the excess.

    1. Draw perturbations, and find the gap from their perturbed mean to beta.
    2. Add D^-1/2 gap to those of the prior, and W^1/2 X gap to those of the rows.
    3. Turn them towards fresh ones. A quarter turn forgets beta, so that the first draw will do.
    """
    now = state.now
    work = state.work
    noise = state.work.noise
    gap = state.fitted.by_column[0]
    p = len(gap)
    for i in range(len(noise)):  # 1
        noise[i] = rng.standard_normal()
    if angle >= QUARTER_TURN:
        return
    perturbed_mean(state, now, 1.0, gap)
    for j in range(p):  # 2
        gap[j] = now.beta[j] - gap[j]
        noise[j] += gap[j] / sqrt(now.variance[j])
    add_columns(state.system.table, gap, 1.0, clear(work.residual))
    for i in range(len(work.residual)):
        noise[p + i] += sqrt(work.weight[i]) * work.residual[i]
    if angle:  # 3
        for i in range(len(noise)):
            noise[i] = cos(angle) * noise[i] + sin(angle) * rng.standard_normal()


@kernel
def surrogate_transition(state: State, move: np.ndarray, rng: Generator) -> None:
    """Propose a whole collapsed pass, which is reversible; accept by e^(r' - r)."""
    now = state.now
    assign(state.fitted.before, now)
    log_marginal(state, now)
    _explain(state, step_size(state, move), rng)
    collapsed_pass(state, rng.random() < 0.5, rng)
    log_marginal(state, now)
    perturbed_mean(state, now, 1.0, now.beta)
    condition(state, now)
    if decide(state, move, attempt(state, now), rng):
        keep(state)
    else:
        assign(now, state.fitted.before)


@kernel
def surrogate_by_column(state: State, move: np.ndarray, rng: Generator) -> None:
    """Propose one local scale and its coefficient from the stand-in, as `gibbs_by_column` does.

    So small a change is usually accepted even where a whole collapsed pass is not.
    """
    now = state.now
    rows = state.rows
    eta = state.fitted.by_row[NOW, ETA]
    moved = state.fitted.by_row[TRIAL, ETA]
    total = local_total(state, now)
    for j in range(len(state.priors.fixed_variance), len(now.beta)):
        if not visits(state, j, rng):
            continue
        before = now.local[j], now.variance[j]
        column = rows.x[j]
        s = q = 0.0
        for i in range(len(eta)):
            s += rows.weight[i] * column[i] * column[i]
            q += rows.weight[i] * column[i] * (rows.pseudo[i] - eta[i] + now.beta[j] * column[i])
        s /= now.scales[NOISE]
        q /= now.scales[NOISE]
        proposed_total = slice_local(state, j, s, q, inf, state.tuning.visibility[j], total, rng)
        variance = 1 / (s + 1 / now.variance[j])
        beta = variance * q + sqrt(variance) * rng.standard_normal()
        for i in range(len(eta)):
            moved[i] = eta[i] + (beta - now.beta[j]) * column[i]
        if decide(state, move, excess_change(state, now), rng):
            keep_rows(state)
            now.beta[j] = beta
            total = proposed_total
        else:
            now.local[j], now.variance[j] = before
    standardise(state)


@kernel
def transport(state: State, move: np.ndarray, rng: Generator) -> None:
    """Move shared scales, carrying beta and the effects along (after Murray and Adams 2010).

    Marginal likelihood and excess enter one ratio, so the stand-in's tails hold nothing back.
    """
    now = state.now
    trial = state.trial
    ratio = propose(state, move, rng)
    if move[KIND] == Move.INTERWEAVING:  # unknown to the likelihood
        if decide(state, move, ratio, rng):
            assign(now, trial)
    elif move[TARGET] == SHAPE:  # which holds eta
        copy(state.fitted.by_row[NOW, ETA], state.fitted.by_row[TRIAL, ETA])
        if decide(state, move, ratio + likelihood_change(state), rng):
            assign(now, trial)
            keep_rows(state)
            if is_learned(state, NOISE):
                standardise(state)
    else:
        ratio -= log_marginal(state, now)
        _explain(state, 0.0, rng)
        ratio += log_marginal(state, trial)
        perturbed_mean(state, trial, 1.0, trial.beta)
        condition(state, trial)
        if decide(state, move, ratio + attempt(state, trial), rng):
            assign(now, trial)
            keep(state)


@kernel
def dilation(state: State, move: np.ndarray, rng: Generator) -> None:
    """Multiply every coefficient and effect, and their learned scales, by c.

    Separated data fix the direction of eta but hardly its length, which no normal can stand in for.

    1. Multiply the learned variances by c^2. Aimed at the global scale, leave the slab as it is.
    2. Each coefficient adds its prior's ratio, and c for the Jacobian. The effects' two cancel.
    3. Multiply eta, less the offset, by c.
    """
    now = state.now
    trial = state.trial
    values = state.effects.values
    q = len(state.work.root)
    c = exp(shift(state, move, rng))

    assign(trial, now)  # 1
    _stretch(state, GLOBAL, c)
    if move[TARGET] != GLOBAL:
        _stretch(state, SLAB, c)
    for term in range((len(now.scales) - EFFECTS) // (q * q)):
        for k in range(q):
            _stretch(state, position(q, term, k, k), c)
    set_variances(state, trial)
    ratio = log_prior_ratio(state)

    for j in range(len(now.beta)):  # 2
        trial.beta[j] *= c
        growth = c * c * now.variance[j] / trial.variance[j]
        ratio += 0.5 * (log(growth) - (growth - 1) * now.beta[j] ** 2 / now.variance[j])

    offset = state.rows.offset  # 3
    old = state.fitted.by_row[NOW, ETA]
    new = state.fitted.by_row[TRIAL, ETA]
    for i in range(len(old)):
        new[i] = offset[i] + c * (old[i] - offset[i])
    if not decide(state, move, ratio + likelihood_change(state), rng):
        return
    assign(now, trial)
    keep_rows(state)
    for term in range(len(values)):
        for i in range(values.shape[1]):
            values[term, i] *= c
    if len(values) > 1:  # the other terms' effects have moved too
        begin_turn(state)
    standardise(state)


@kernel
def column_dilation(state: State, move: np.ndarray, rng: Generator) -> None:
    """Multiply one coefficient, and any local scale of its own, by c.

    If a column's few rows have no events, its coefficient has a long tail on one side, where the
    stand-in holds every other move back. The intercept shifts so that the usual rows stay put. The
    Jacobian is c.
    """
    now = state.now
    trial = state.trial
    j = move[TARGET]
    log_c = shift(state, move, rng)
    assign(trial, now)
    if state.priors.has_local and j >= len(state.priors.fixed_variance):
        trial.local[j] += 2 * log_c
        set_variances(state, trial)
    change = now.beta[j] * (exp(log_c) - 1)
    column = state.rows.x[j]
    usual = state.rows.usual[j]
    trial.beta[j] += change
    trial.beta[0] -= change * usual
    old = state.fitted.by_row[NOW, ETA]
    new = state.fitted.by_row[TRIAL, ETA]
    for i in range(len(old)):
        new[i] = old[i] + change * (column[i] - usual)
    ratio = log_whole_prior(state, trial) - log_whole_prior(state, now)
    if decide(state, move, ratio + log_c + likelihood_change(state), rng):
        assign(now, trial)
        keep_rows(state)
        standardise(state)


@kernel
def _stretch(state: State, which: int, c: float) -> None:
    if is_learned(state, which):
        state.trial.scales[which] *= c * c


# Moves of the coefficients and the effects: turns about the stand-in's mean


@kernel
def _force(state: State, which: int) -> None:
    """Set the gradient of the excess in beta, with the effects following, and A^-1 times that."""
    rows = state.rows
    now = state.now
    term = state.system.term
    by_row = state.fitted.by_row[which]
    gradient = state.fitted.by_column[GRADIENT]
    kick = state.fitted.by_column[KICK]
    in_eta = state.fitted.residual
    in_effects = state.effects.by_effect[0]
    in_blocks = clear(state.effects.by_effect[1, : effect_count(state)])
    precision = 1 / now.scales[NOISE]
    for i in range(len(in_eta)):
        gap = by_row[ETA, i] - rows.pseudo[i]
        in_eta[i] = by_row[SLOPE, i] + precision * rows.weight[i] * gap
    column_products(rows.x, in_eta, gradient)
    scatter(rows.z[term], rows.codes[term], in_eta, in_effects)
    add_by_level(state, state.effects.gain, True, in_effects, in_blocks)
    for j in range(len(gradient)):
        gradient[j] -= dot(in_blocks, state.system.levels[j])
        kick[j] = now.variance[j] * gradient[j]
    clear(state.work.residual)
    regress(state, now.variance, kick)


@kernel
def _kick(state: State, time: float) -> float:
    """Let the force act; give the rise in kinetic energy, v' A v / 2."""
    velocity = state.fitted.by_column[VELOCITY]
    gradient = state.fitted.by_column[GRADIENT]
    kick = state.fitted.by_column[KICK]
    rise = time * dot(velocity, gradient) + 0.5 * time * time * dot(kick, gradient)
    for j in range(len(velocity)):
        velocity[j] += time * kick[j]
    return rise


@kernel
def split_hamiltonian(state: State, move: np.ndarray, climbing: bool, rng: Generator) -> None:
    """Hamiltonian Monte Carlo on beta, with mass A (Shahbaba et al. 2014).

    1. Find the stand-in's mean, and draw a velocity from N(0, A^-1).
    2. Leapfrog: half a kick from the excess; the stand-in's own flow, which is an exact rotation
       about its mean; and half a kick.
    3. Accept by the change in the excess, less the energy that the kicks gave. While ``climbing``
       to the bulk, any rise of the posterior is accepted.
    """
    now = state.now
    trial = state.trial
    noise = state.work.noise
    mean = state.fitted.by_column[MEAN]
    velocity = state.fitted.by_column[VELOCITY]
    assign(trial, now)
    log_marginal(state, now)
    condition(state, now)

    clear(noise)  # 1
    perturbed_mean(state, now, 1.0, mean)
    for i in range(len(noise)):
        noise[i] = rng.standard_normal()
    perturbed_mean(state, now, 0.0, velocity)

    step = step_size(state, move) * (0.6 + 0.6 * rng.random())  # 2
    energy = change = 0.0
    _force(state, NOW)
    for _ in range(min(ceil(0.7 * QUARTER_TURN / step), MOST_LEAPFROGS)):
        energy += _kick(state, step / 2)
        for j in range(len(mean)):
            gap = trial.beta[j] - mean[j]
            trial.beta[j] = mean[j] + cos(step) * gap + sin(step) * velocity[j]
            velocity[j] = cos(step) * velocity[j] - sin(step) * gap
        change = attempt(state, trial)
        _force(state, TRIAL)
        energy += _kick(state, step / 2)

    if climbing:  # 3
        fall = penalised_misfit(state, now, now.beta) - penalised_misfit(state, now, trial.beta)
        energy = min(energy, -0.5 * fall)
    if decide(state, move, change - energy, rng):
        assign(now, trial)
        keep(state)


@kernel
def crank_nicolson(state: State, move: np.ndarray, climbing: bool, rng: Generator) -> None:
    """Turn each level's standard form towards fresh noise (Cotter et al. 2013).

    That leaves the stand-in invariant, so each level accepts alone, by its own rows' excess. While
    ``climbing`` to the bulk, any rise of the posterior is accepted.
    """
    levels = len(state.system.level_kind)
    old = state.effects.standard
    new = state.effects.by_effect[2]
    allowance = clear(state.effects.by_effect[0])
    angle = min(step_size(state, move) * 2 * rng.random(), QUARTER_TURN)
    for i in range(levels * len(state.work.root)):
        new[i] = cos(angle) * old[i] + sin(angle) * rng.standard_normal()
    if climbing:
        add_normal_ratios(state, new, allowance)
        for level in range(levels):
            allowance[level] = max(allowance[level], 0.0)
    condition(state, state.now)
    decide_by_level(state, move, new, allowance, rng)


@kernel
def prior_crank_nicolson(state: State, move: np.ndarray, rng: Generator) -> None:
    """Turn each level's effects towards a fresh draw from their prior.

    A level with no events, or with rows that the noise can ignore, has its prior's tail on some
    side. No stand-in has such a tail, so the other moves seldom enter it, or leave it.

    1. Whiten u = U' z, and turn z by a random angle.
    2. Express the change of u in standard form.
    3. Accept by the likelihood: the posterior's ratio, less the prior's.
    """
    effects = state.effects
    u = effects.values[state.system.term]
    levels = len(state.system.level_kind)
    condition(state, state.now)
    root = covariance_root(state.now.scales, state.system.term, state.work.root)
    q = len(root)
    z = state.work.one_level
    allowance = clear(effects.by_effect[0])
    change = clear(effects.by_effect[1])
    new = effects.by_effect[2]

    angle = QUARTER_TURN * sqrt(rng.random())  # 1
    for level in range(levels):
        for k in range(q):
            z[k] = u[level * q + k]
        solve_forward(root, z)
        for k in range(q):
            turned = cos(angle) * z[k] + sin(angle) * rng.standard_normal()
            allowance[level] += 0.5 * (turned * turned - z[k] * z[k])
            for j in range(k, q):
                change[level * q + j] += root[k, j] * (turned - z[k])

    copy(effects.standard, new)  # 2
    add_by_level(state, effects.inverse_root, False, change, new)

    add_normal_ratios(state, new, allowance)  # 3
    decide_by_level(state, move, new, allowance, rng)
