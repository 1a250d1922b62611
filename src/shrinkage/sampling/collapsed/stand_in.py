"""Any family but the normal: the moves of a normal stand-in, corrected by the true likelihood.

The posterior is the stand-in's times e^r, where the excess r is the true log likelihood less the
stand-in's. Every corrected move leaves that product invariant, however poor the stand-in is; a good
one only makes them bolder. The group effects keep their standard normal form while the rest moves.
"""

import inspect
from functools import cache, partial
from math import inf, log, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numba import carray, cfunc, types
from numba.extending import register_jitable
from numpy.random import Generator

from shrinkage import elementary
from shrinkage.compiling import FAST_MATH, cached, kernel
from shrinkage.families import Family
from shrinkage.sampling.collapsed.effects import place, predict
from shrinkage.sampling.collapsed.linear import clear, copy, dot
from shrinkage.sampling.collapsed.native import call
from shrinkage.sampling.collapsed.scales import chance, count
from shrinkage.sampling.collapsed.state import (
    CURVATURE,
    ETA,
    EXCESS,
    NOISE,
    NOW,
    SHAPE,
    SLOPE,
    TRIAL,
    Point,
    State,
    is_learned,
)
from shrinkage.sampling.collapsed.system import regress

type Pointer = Any  # to numbers, in compiled code

MOST_CHANGE = 1e13  # in a log ratio, whose rounding error is then 0.002
COUNT = types.CPointer(types.int32)
FLOATS = types.CPointer(types.float64)
_inlined = cache(register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"}))


@cache
def _compiled(family: Family) -> list[Any]:
    """Give loops of `Family.log_kernel` over rows, and of `log_normaliser` over distinct values.

    They are compiled on their own, so that the sampler need not be compiled for each family.
    """
    log_kernel = _inlined(family.log_kernel)
    log_normaliser = _inlined(family.log_normaliser)

    def over_rows(n: Pointer, data: Pointer, sigma: Pointer, shape: Pointer, out: Pointer) -> float:
        observed = carray(data, (3, n[0]))
        by_row = carray(out, (4, n[0]))
        y, size, power = observed[0], observed[1], observed[2]
        eta, value, slope, curvature = by_row[0], by_row[1], by_row[2], by_row[3]
        parameters = sigma[0], shape[0]
        for i in range(len(y)):
            own = log_kernel(y[i], size[i], eta[i], *parameters)
            value[i] = power[i] * own[0]
            slope[i] = power[i] * own[1]
            curvature[i] = power[i] * own[2]
        return 0.0

    def over_values(n: Pointer, data: Pointer, sigma: Pointer, shape: Pointer) -> float:
        distinct = carray(data, (3, n[0]))
        y, size, repeats = distinct[0], distinct[1], distinct[2]
        total = 0.0
        for i in range(len(y)):
            total += repeats[i] * log_normaliser(y[i], size[i], sigma[0], shape[0])
        return total

    own = [log_kernel, log_normaliser]
    sources = [Path(inspect.getfile(each)) for each in (*own, elementary, over_rows)]
    variant = " ".join(each.__qualname__ for each in own)
    loops = []
    for loop, arrays in ((over_rows, 4), (over_values, 3)):
        compiler = partial(cfunc, types.float64(COUNT, *[FLOATS] * arrays))
        decorate = cached(compiler, sources, variant, error_model="numpy", fastmath=FAST_MATH)
        loops.append(decorate(loop))
    return loops


def addresses(family: Family) -> list[int]:
    """Find the family's two compiled loops."""
    return [loop.address for loop in _compiled(family)]


@kernel
def evaluate(state: State, point: Point, which: int) -> float:
    """Set the excess and the family's derivatives at eta, now or in the trial; give the total."""
    rows = state.rows
    by_row = state.fitted.by_row[which]
    n = len(rows.weight)
    noise = point.scales[NOISE]
    sigma = sqrt(noise)
    shape = sqrt(point.scales[SHAPE])
    memory = state.fitted.normaliser
    if memory[0] != noise or memory[1] != shape:
        memory[0] = noise
        memory[1] = shape
        memory[2] = call(rows.log_normaliser, rows.distinct.shape[1], rows.distinct, sigma, shape)
    call(rows.log_kernel, n, rows.observed, sigma, shape, by_row)
    eta = by_row[ETA]
    excess = by_row[EXCESS]
    half_precision = 0.5 / noise
    total = true = 0.0
    for i in range(n):
        true += excess[i]
        excess[i] += half_precision * rows.weight[i] * (eta[i] - rows.pseudo[i]) ** 2
        total += excess[i]
    state.fitted.likelihood[0] = true + memory[2]
    state.fitted.total[which] = total + memory[2] + n * log(sigma)
    return state.fitted.total[which]


@kernel
def log_likelihood(state: State, point: Point, which: int) -> float:
    """Evaluate eta. Far from the stand-in, its sum with the excess would have no digits left."""
    evaluate(state, point, which)
    return state.fitted.likelihood[0]


@kernel
def _log_stand_in(state: State, point: Point, which: int) -> float:
    """Give the stand-in's log likelihood at eta, now or in the trial."""
    rows = state.rows
    eta = state.fitted.by_row[which, ETA]
    squares = 0.0
    for i in range(len(eta)):
        squares += rows.weight[i] * (eta[i] - rows.pseudo[i]) ** 2
    return -0.5 * (squares / point.scales[NOISE] + len(eta) * log(point.scales[NOISE]))


@kernel
def excess_change(state: State, point: Point) -> float:
    """Evaluate the trial's eta; give the change in the total excess.

    Where sigma is learned, a huge change can only be the stand-in's, and cancels against the rest
    of the ratio. What is left would be rounding error, so such a step is refused, either way.
    """
    change = evaluate(state, point, TRIAL) - state.fitted.total[NOW]
    return -inf if is_learned(state, NOISE) and abs(change) > MOST_CHANGE else change


@kernel
def likelihood_change(state: State) -> float:
    """Evaluate the trial's eta; give the change in the true log likelihood."""
    change = _log_stand_in(state, state.trial, TRIAL) - _log_stand_in(state, state.now, NOW)
    return change + excess_change(state, state.trial)


@kernel
def predict_trial(state: State, point: Point, standard: np.ndarray) -> None:
    """Set the trial's effects and eta, after `condition`."""
    fitted = state.fitted
    place(state, point.beta, standard, fitted.trial_effects)
    predict(state, point.beta, fitted.trial_effects, fitted.by_row[TRIAL, ETA])


@kernel
def attempt(state: State, point: Point) -> float:
    """Try a point, with the effects' standard form held; give the change in the total excess."""
    predict_trial(state, point, state.effects.standard)
    return excess_change(state, point)


@kernel
def keep_rows(state: State) -> None:
    """Accept the trial's eta."""
    fitted = state.fitted
    copy(fitted.by_row[TRIAL], fitted.by_row[NOW])
    fitted.total[NOW] = fitted.total[TRIAL]


@kernel
def keep(state: State) -> None:
    """Accept the trial's eta and effects."""
    keep_rows(state)
    copy(state.fitted.trial_effects, state.effects.values[state.system.term])


@kernel
def add_normal_ratios(state: State, new: np.ndarray, out: np.ndarray) -> None:
    """Add each level's log ratio of standard normal densities: at ``new``, to that now."""
    old = state.effects.standard
    q = len(state.work.root)
    for level in range(len(state.system.level_kind)):
        for i in range(level * q, (level + 1) * q):
            out[level] += 0.5 * (old[i] - new[i]) * (old[i] + new[i])


@kernel
def decide_by_level(
    state: State, move: np.ndarray, new: np.ndarray, allowance: np.ndarray, rng: Generator
) -> None:
    """Try a ``new`` standard form of the effects, and let each level accept by its own rows.

    Each level's log ratio is the change in its excess, plus its ``allowance``.
    """
    effects = state.effects
    fitted = state.fitted
    term = state.system.term
    codes = state.rows.codes[term]
    levels = len(state.system.level_kind)
    q = len(state.work.root)
    old = effects.standard
    predict_trial(state, state.now, new)
    evaluate(state, state.now, TRIAL)
    changes = clear(effects.by_effect[1])  # in each level's excess; -inf once it has rejected
    for i in range(len(codes)):
        changes[codes[i]] += fitted.by_row[TRIAL, EXCESS, i] - fitted.by_row[NOW, EXCESS, i]

    accepted = 0.0
    for level in range(levels):
        acceptance = chance(changes[level] + allowance[level])
        accepted += acceptance / levels
        if rng.random() >= acceptance:
            changes[level] = -inf
            continue
        fitted.total[NOW] += changes[level]
        for i in range(level * q, (level + 1) * q):
            old[i] = new[i]
            effects.values[term, i] = fitted.trial_effects[i]
    count(state, move, accepted)

    now = fitted.by_row[NOW]
    for i in range(len(codes)):
        source = fitted.by_row[int(changes[codes[i]] > -inf)]  # NOW or TRIAL, without a branch
        for part in range(4):
            now[part, i] = source[part, i]


@kernel
def perturbed_mean(state: State, point: Point, data: float, out: np.ndarray) -> None:
    """Regress on ``data`` times the response, with the prior mean and the rows perturbed."""
    noise = state.work.noise
    work = state.work
    y = state.system.table[-1, : len(work.weight)]
    for j in range(len(out)):
        out[j] = sqrt(point.variance[j]) * noise[j]
    for i in range(len(y)):
        work.residual[i] = data * y[i] + noise[len(out) + i] / sqrt(work.weight[i])
    regress(state, point.variance, out)


@kernel
def learn_moments(state: State) -> None:
    """Update the moments to which the next stand-in is matched, by Welford's method."""
    fitted = state.fitted
    now = fitted.by_row[NOW]
    moments = fitted.moments
    noise = state.now.scales[NOISE]
    # Under separation the length of eta has a heavy tail, which must not decide the moments.
    weight = 1 / (now.shape[1] * noise + dot(now[ETA], now[ETA]))
    fitted.counted[0] += weight
    gain = weight / fitted.counted[0]
    for i in range(now.shape[1]):
        eta = now[ETA, i] - moments[0, i]
        slope = now[SLOPE, i] * noise - moments[1, i]
        moments[0, i] += gain * eta
        moments[1, i] += gain * slope
        moments[2, i] += gain * (max(now[CURVATURE, i], 0.0) * noise - moments[2, i])
        moments[3, i] = (1 - gain) * (moments[3, i] + gain * eta * eta)
        moments[4, i] = (1 - gain) * (moments[4, i] + gain * eta * slope)
