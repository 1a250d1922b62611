"""The prior on the scales, the Metropolis-Hastings step, and proposals for the shared scales.

Densities, steps and Jacobians are all those of the logs of variances.
"""

import math
from math import inf, log, sqrt

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.elementary import exp, log1p
from shrinkage.sampling.collapsed.covariance import entry, whitened_walk
from shrinkage.sampling.collapsed.linear import copy
from shrinkage.sampling.collapsed.state import (
    EFFECTS,
    EXPONENT,
    GLOBAL,
    INVERSE_RATE,
    KIND,
    KNEE,
    LOCAL,
    NOISE,
    POWER,
    RATE,
    SHAPE,
    SLAB,
    STEP,
    TAIL,
    TALLY,
    TARGET,
    Move,
    Point,
    State,
    is_learned,
    is_of_columns,
)

TINY = 1e-100  # keeps products of variances from underflowing; no likelihood can tell it from 0
QUARTER_TURN = np.pi / 2
REFLECTED = 0.75  # of the steps in a group term's scale; the rest suit priors with a spike at 0
# The acceptance that each kind of step is tuned to, and its greatest size.
WALK = (0.3, 30.0)
LEAPFROG = (0.8, QUARTER_TURN)
ROTATION = (0.55, 2 * QUARTER_TURN)


# The prior


@register_jitable(error_model="numpy", forceinline=True)
def prior_variance[T: (float, np.ndarray)](overall: T, local: T | float, slab: T | float) -> T:
    """Give a shrunk coefficient's variance d, where 1 / d = 1 / (global local) + 1 / slab.

    Whatever in the sampler needs d asks here, compiled or not.
    """
    product = overall * local
    return product / (1 + product / slab) + TINY


@kernel
def set_variances(state: State, point: Point) -> None:
    """Bring the variances of levels and of shrunk coefficients into line with the scales."""
    first = len(state.priors.fixed_variance)
    level_scales = state.priors.level_scales
    for k in range(len(level_scales)):
        point.variance[first - len(level_scales) + k] = point.scales[level_scales[k]] + TINY
    overall = point.scales[GLOBAL]
    slab = point.scales[SLAB]
    local = point.local[first:]
    variance = point.variance[first:]
    for j in range(len(local)):
        variance[j] = prior_variance(overall, exp(local[j]), slab)


@kernel
def log_density(density: np.ndarray, v: float, variance: float) -> float:
    """Evaluate a `Density` at v, the log of ``variance``."""
    raised = variance
    if density[EXPONENT] != 1:
        v *= density[EXPONENT]
        raised = math.exp(v)
    total = density[POWER] * v - density[RATE] * raised
    if density[TAIL]:
        total -= density[TAIL] * log(1 + density[KNEE] * raised)
    if density[INVERSE_RATE]:
        total -= density[INVERSE_RATE] / raised
    return total


@kernel
def local_total(state: State, point: Point) -> float:
    """Sum the local variances, where the prior normalises by that."""
    if not state.priors.normalised:
        return 1.0
    local = point.local[len(state.priors.fixed_variance) :]
    total = 0.0
    for j in range(len(local)):
        total += exp(local[j])
    return total


@kernel
def log_local_prior(state: State, point: Point) -> float:
    """Evaluate the prior of all local variances: `log_density`, in vector instructions."""
    power, tail, knee, rate, inverse_rate, exponent = state.priors.densities[LOCAL]
    local = point.local[len(state.priors.fixed_variance) :]
    total = 0.0
    for j in range(len(local)):
        v = exponent * local[j]
        raised = exp(v)
        total += power * v - tail * log1p(knee * raised)
        total -= rate * raised + inverse_rate / raised
    return total


@kernel
def log_prior(state: State, point: Point) -> float:
    """Evaluate the prior of all but the local variances."""
    total = 0.0
    for which in range(len(point.scales)):
        total += _log_prior_of(state, point, which)
    return total


@kernel
def log_prior_ratio(state: State) -> float:
    """Give `log_prior` of the trial less that now. Only the global scale's depends on others."""
    total = 0.0
    for which in range(len(state.now.scales)):
        if which == GLOBAL or state.trial.scales[which] != state.now.scales[which]:
            total += _log_prior_of(state, state.trial, which)
            total -= _log_prior_of(state, state.now, which)
    return total


@kernel
def _log_prior_of(state: State, point: Point, which: int) -> float:
    if not is_learned(state, which):
        return 0.0
    variance = point.scales[which]
    if which == GLOBAL:
        variance *= local_total(state, point) / global_unit(state, point)
    return log_density(state.priors.densities[which], log(variance), variance)


@kernel
def global_unit(state: State, point: Point) -> float:
    """Give what the global variance is divided by, to get the variable that has the prior."""
    return point.scales[NOISE] if state.priors.relative_to_noise else 1.0


# Accepting or rejecting, and what is learned from that in warm-up


@kernel
def assign(target: Point, source: Point) -> None:
    """Copy a point."""
    copy(source.scales, target.scales)
    copy(source.local, target.local)
    copy(source.variance, target.variance)
    copy(source.beta, target.beta)


@kernel
def chance(log_ratio: float) -> float:
    """Give the Metropolis-Hastings probability of acceptance; 0 if the ratio is not a number."""
    return math.exp(min(log_ratio, 0.0)) if -inf < log_ratio < inf else 0.0


@kernel
def count(state: State, move: np.ndarray, acceptance: float) -> None:
    """Tally a move's chance of acceptance and, in warm-up, tune its step (Robbins-Monro)."""
    tuning = state.tuning
    tuning.tally[move[TALLY], 0] += acceptance
    tuning.tally[move[TALLY], 1] += 1
    if not tuning.on[0]:
        return
    target, longest = WALK
    if move[KIND] == Move.SPLIT_HAMILTONIAN:
        target, longest = LEAPFROG
    elif move[KIND] == Move.SURROGATE_TRANSITION or move[KIND] == Move.CRANK_NICOLSON:
        target, longest = ROTATION
    step = tuning.steps[move[STEP]]
    step[1] += 1
    step[0] = min(step[0] * math.exp((acceptance - target) / sqrt(1 + step[1] / 2)), longest)


@kernel
def decide(state: State, move: np.ndarray, log_ratio: float, rng: Generator) -> bool:
    """Accept or reject."""
    acceptance = chance(log_ratio)
    count(state, move, acceptance)
    return rng.random() < acceptance


@kernel
def step_size(state: State, move: np.ndarray) -> float:
    """Give a move's tuned step."""
    return state.tuning.steps[move[STEP], 0]


@kernel
def shift(state: State, move: np.ndarray, rng: Generator) -> float:
    """Draw a symmetric step. It has two humps, so that few proposals are wasted on tiny steps."""
    size = step_size(state, move) * (0.4 + 1.2 * rng.random())
    return size if rng.random() < 0.5 else -size


@kernel
def learn_bulk(state: State, iteration: int) -> None:
    """Track the log scales' mean and variance, forgetting the start."""
    mean = state.tuning.bulk[0]
    variance = state.tuning.bulk[1]
    gain = 2 / (iteration + 6)
    for which in range(len(mean)):
        gap = log(min(state.now.scales[which], 1 / TINY) + TINY) - mean[which]
        mean[which] += gain * gap
        variance[which] += gain * (gap * gap - variance[which])


# Proposals. Each changes the trial, which starts as a copy of the current point. It gives the log
# of what the ratio needs besides the likelihood and `log_prior`: Jacobians, the proposal's own
# density, and the prior of any local scales that it moves.


@kernel
def propose(state: State, move: np.ndarray, rng: Generator) -> float:
    """Make the proposal that ``move`` names; give its log ratio, but for the likelihood."""
    assign(state.trial, state.now)
    kind = move[KIND]
    step = shift(state, move, rng)
    if kind == Move.RANDOM_WALK and _is_tau(state, move[TARGET]) and rng.random() < REFLECTED:
        ratio = _reflected_walk(state, move[TARGET], step)
    elif kind == Move.RANDOM_WALK:
        ratio = random_walk(state, move[TARGET], step)
    elif kind == Move.WHITENED_WALK:
        ratio = whitened_walk(state, move[TARGET], step)
    elif kind == Move.INDEPENDENCE:
        ratio = independence(state, rng)
    elif kind == Move.VARIANCE_PARTITION:
        ratio = variance_partition(state, move[TARGET], step)
    elif kind == Move.PARTIAL_NONCENTRING:
        ratio = partial_noncentring(state, step)
    elif kind == Move.INTERWEAVING:
        ratio = interweaving(state, step)
    elif kind == Move.TWIN_EXCHANGE:
        ratio = twin_exchange(state, rng)
    else:
        ratio = mode_jump(state, rng)
    return ratio + log_prior_ratio(state)


@kernel
def random_walk(state: State, which: int, step: float) -> float:
    """v' = v + step, for one scale (Metropolis et al. 1953).

    Heavier tails go with a smaller sigma. So a step in a Student-t's nu keeps sigma (1 + 1 / nu),
    which its Fisher information makes orthogonal to nu. That shear's Jacobian is 1.
    """
    scales = state.trial.scales
    scales[which] *= exp(step)
    if which == SHAPE and is_learned(state, NOISE):
        before = 1 + 1 / sqrt(state.now.scales[SHAPE])
        after = 1 + 1 / sqrt(scales[SHAPE])
        scales[NOISE] *= (before / after) ** 2
    if GLOBAL <= which <= SLAB or is_of_columns(state, which):
        set_variances(state, state.trial)
    return 0.0


@kernel
def _is_tau(state: State, which: int) -> bool:
    row, column = entry(state, which)
    return which >= EFFECTS and row == column


@kernel
def _reflected_walk(state: State, which: int, step: float) -> float:
    """w' = |w + step / sqrt(8)|, for w = asinh(tau / its typical value).

    Where tau may be 0 its log has a long tail, which `random_walk` is slow to cross. These steps
    are in tau itself there, and in its log where it is large. The Jacobian is tanh w / tanh w'.
    """
    typical = exp(state.tuning.bulk[0, which] / 2)
    old = math.asinh(sqrt(state.now.scales[which]) / typical)
    new = abs(old + step / sqrt(8))
    random_walk(state, which, 2 * log(math.sinh(new) / math.sinh(old)))
    return log(math.tanh(old) / math.tanh(new))


@kernel
def independence(state: State, rng: Generator) -> float:
    """Draw v' afresh from logistics fitted in warm-up: all but the scales of other terms' turns.

    The ratio is q(v) / q(v') (Hastings 1970).
    """
    scales = state.trial.scales
    block = state.work.root.size
    ratio = 0.0
    for which in range(len(scales)):
        own = which < EFFECTS or (which - EFFECTS) // block == state.system.term
        if (own or is_of_columns(state, which)) and is_learned(state, which):
            centre = state.tuning.bulk[0, which]
            width = 0.62 * sqrt(state.tuning.bulk[1, which])  # a tenth wider than the draws
            old = abs(log(scales[which]) - centre) / width
            u = rng.random()
            scales[which] = exp(centre + width * log(u / (1 - u)))
            ratio -= old + log((1 + exp(-old)) ** 2 * u * (1 - u))
    set_variances(state, state.trial)
    return ratio


@kernel
def variance_partition(state: State, rival: int, step: float) -> float:
    """Shift the log odds of sigma^2 against a rival variance, and keep their sum.

    Singleton groups, or more columns than rows, can pass for noise, so the data reveal only the
    sum.
    """
    trial = state.trial
    mean_square = state.system.mean_square
    reach = mean_square[-1]
    if rival == GLOBAL:
        reach = 0.0
        for j in range(len(state.priors.fixed_variance), len(trial.local)):
            reach += exp(trial.local[j]) * mean_square[j]
    shift_odds(trial.scales, NOISE, rival, reach, step)
    set_variances(state, trial)
    return 0.0


@kernel
def shift_odds(scales: np.ndarray, first: int, second: int, weight: float, step: float) -> None:
    """Shift the log odds of two variances a and b, and keep a + ``weight`` b.

    From (log a, log b) to (log sum, log odds) the Jacobian is 1.
    """
    rest = weight * scales[second]
    share = (scales[first] + rest) / (scales[first] * exp(step) + rest)
    scales[first] *= share * exp(step)
    scales[second] *= share


@kernel
def partial_noncentring(state: State, step: float) -> float:
    """Move the global scale g. Small products g l_j follow it; those that the data see stay put.

    So each column is non-centred or centred as suits it (after Papaspiliopoulos, Roberts and Skold
    2007). With g' = c g, for each column:

    1. t = g l_j over its sampling sd.
    2. e^t' - 1 = c (e^t - 1), so t' - t = log(1 + (1 - e^-t) (c - 1)).
    3. l_j' / l_j = t' / (c t).
    4. dt' / dt = c e^(t - t'), so the log Jacobian is -log(l_j' / l_j) - (t' - t).

    The compiled `log1p` takes no negative number, hence the forms for c below 1.
    """
    trial = state.trial
    first = len(state.priors.fixed_variance)
    local = trial.local[first:]
    visibility = state.tuning.visibility[first:]
    overall = trial.scales[GLOBAL]
    c = exp(step / 2)
    least = min(c, 1.0)
    ratio = -log_local_prior(state, trial)
    for j in range(len(local)):
        t = sqrt(overall * exp(local[j]) * visibility[j]) + 1e-50  # 1
        inside = 1 - exp(-t) if t > 1e-4 else t * (1 - t / 2 + t * t / 6)
        rise = inside * abs(c - 1)
        distance = log1p(rise if c > 1 else rise / (1 - rise))
        advance = distance if c > 1 else -distance  # 2
        log_stretch = log1p(max((t + advance) / (t * least) - 1, 0.0)) - max(step / 2, 0.0)  # 3
        local[j] += 2 * log_stretch
        ratio -= log_stretch + advance  # 4
    trial.scales[GLOBAL] *= c * c
    set_variances(state, trial)
    return ratio + log_local_prior(state, trial)


@kernel
def interweaving(state: State, step: float) -> float:
    """Raise the global scale and lower every local one as much (Yu and Meng 2011).

    No coefficient's variance changes, so the likelihood costs nothing.
    """
    trial = state.trial
    ratio = -log_local_prior(state, trial)
    trial.scales[GLOBAL] *= exp(step)
    for j in range(len(state.priors.fixed_variance), len(trial.local)):
        trial.local[j] -= step
    return ratio + log_local_prior(state, trial)


@kernel
def twin_exchange(state: State, rng: Generator) -> float:
    """Exchange the local scales of two columns that are nearly the same."""
    trial = state.trial
    twins = state.priors.twins
    j, k = twins[int(rng.random() * len(twins))]
    trial.local[j], trial.local[k] = trial.local[k], trial.local[j]
    trial.variance[j], trial.variance[k] = trial.variance[k], trial.variance[j]
    return 0.0


@kernel
def mode_jump(state: State, rng: Generator) -> float:
    """Leap between small scales and the huge ones that a set of cancelling columns needs.

    It is a translation whose reverse is as likely, so it needs no correction.

    1. Pick a set, a direction, and how far its log variances rise. A column that matters alone
       starts near variance 1; one that does not, anywhere below that.
    2. Share the rise between the global scale and the set's local ones. Half the time, lower the
       other local ones so that their variances do not rise.
    3. Raise the slab with them, and lower the noise by up to what least squares gains.
    """
    trial = state.trial
    priors = state.priors
    ratio = -log_local_prior(state, trial)

    chosen = priors.cancelling[int(rng.random() * len(priors.cancelling))]  # 1
    sign = 1.0 if rng.random() < 0.5 else -1.0
    needed = chosen[-2] + 2 * rng.standard_normal()
    rise = needed if rng.random() < 0.5 else (needed + 12) * rng.random()

    shared = 1.0  # 2
    if priors.has_local:
        shared = min(max(3 * rng.random() - 1, 0.0), 1.0)
        held = shared if rng.random() < 0.5 else 0.0
        for j in range(len(priors.fixed_variance), len(trial.local)):
            trial.local[j] += sign * rise * (1 - shared if chosen[j] else -held)
    trial.scales[GLOBAL] *= exp(sign * rise * shared)

    trial.scales[SLAB] *= exp(sign * (min(rise, needed) - 3 * rng.random()))  # 3
    if is_learned(state, NOISE):
        trial.scales[NOISE] *= exp(-sign * chosen[-1] * (1.2 - 1.2 * rng.random() ** 2))
    set_variances(state, trial)
    return ratio + log_local_prior(state, trial)
