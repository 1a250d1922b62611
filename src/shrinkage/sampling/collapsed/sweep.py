"""Local scales, updated with all coefficients integrated out.

Both moves need S_j = x_j' C^-1 x_j and Q_j = x_j' C^-1 y, where C is the covariance of the rows.
If the system is wide, `Inverse` holds C^-1 and C^-1 y. Otherwise it holds X' C^-1 X and Q. A change
of one variance is the same rank-one update of either pair (Tipping and Faul 2003), and changes the
log likelihood by (Q_j^2 c / (1 + c S_j) - log(1 + c S_j)) / 2.
"""

from math import exp, inf, log, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage import elementary
from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.linear import (
    add_rank_one,
    column_products,
    copy,
    dot,
    invert_triangle,
    mirror,
    multiply_forward,
    square_triangle,
)
from shrinkage.sampling.collapsed.scales import (
    global_unit,
    local_total,
    log_density,
    prior_variance,
)
from shrinkage.sampling.collapsed.state import EXPONENT, GLOBAL, LOCAL, POWER, RATE, SLAB, State
from shrinkage.sampling.collapsed.system import column_product, weighted_squares

SLICE_WIDTH = 16.0
MOST_SLICES = 100
LEAST_VISITS = 0.05
# Rank-one updates lose the digits of d x'Wx, and 1 - d S those of d s again. Variances that would
# lose more than this are left to the other moves.
MOST_LOSS = 1e13
S, Q = range(2)  # the rows of `Inverse.moments` and `Inverse.trial`
LEAVING, ENTERING = range(2)  # the rows of `Inverse.crossed`


@kernel
def invert(state: State, every_s: bool) -> None:
    """Fill `Inverse` from the factor. Swaps need ``every_s``, which is dear for wide systems."""
    work = state.work
    inverse = state.inverse
    table = state.system.table
    p = len(inverse.precision)
    for j in range(p):
        inverse.precision[j] = weighted_squares(state, table[j])
    copy(work.factor, inverse.matrix)
    copy(work.solved, inverse.vector)
    invert_triangle(inverse.matrix)
    if state.system.wide and every_s:
        copy(table[:p], work.scaled)
        multiply_forward(inverse.matrix, work.scaled)
        column_products(table, work.solved, inverse.moments[Q])
        for j in range(p):
            inverse.moments[S, j] = dot(work.scaled[j], work.scaled[j])
    square_triangle(inverse.matrix)
    if not state.system.wide:
        _to_column_form(state)


@kernel
def _to_column_form(state: State) -> None:
    """Turn A^-1 into X' C^-1 X = D^-1 - D^-1 A^-1 D^-1, and the coefficients' mean into Q."""
    inverse = state.inverse
    matrix = inverse.matrix
    variance = state.now.variance
    product = state.work.products[0]
    column_product(state, state.now, product)
    mirror(product)
    for j in range(len(variance)):
        d = variance[j]
        weak = d * inverse.precision[j] < 1  # the difference would cancel on the diagonal
        s = (dot(matrix[j], product[j]) if weak else 1 - matrix[j, j] / d) / d
        for k in range(len(variance)):
            matrix[j, k] /= -d * variance[k]
        matrix[j, j] = s
        inverse.vector[j] /= d
        inverse.moments[S, j] = s
        inverse.moments[Q, j] = inverse.vector[j]


@kernel
def _direction(state: State, j: int, out: np.ndarray) -> tuple[float, float]:
    """Set ``out`` to the direction of column j's rank-one update; give its S and Q."""
    inverse = state.inverse
    if not state.system.wide:
        copy(inverse.matrix[j], out)
        return out[j], inverse.vector[j]
    column = state.system.table[j]
    column_products(inverse.matrix, column, out)
    return dot(column, out), dot(column, inverse.vector)


@kernel
def _update(state: State, weight: float, q: float, low: int, high: int) -> None:
    """Make the update along ``by_side``, in the rows and columns from ``low`` to ``high``."""
    along = state.work.by_side
    add_rank_one(state.inverse.matrix, -weight, along, low, high)
    vector = state.inverse.vector
    for i in range(len(along)):
        vector[i] -= weight * q * along[i]


@kernel
def _squared_visits(signal: float) -> float:
    """Give the squared chance that a sweep visits a column, from its prior-to-sampling variance."""
    return min(max(signal, LEAST_VISITS**2), 1.0)


@kernel
def visits(state: State, j: int, rng: Generator) -> bool:
    """Decide whether a sweep visits a column."""
    signal = state.now.scales[GLOBAL] * exp(state.now.local[j]) * state.tuning.visibility[j]
    return rng.random() ** 2 < _squared_visits(signal)


@kernel
def slice_local(
    state: State,
    j: int,
    s: float,
    q: float,
    most: float,
    visibility: float,
    total: float,
    rng: Generator,
) -> float:
    """Slice-sample local scale j (Neal 2003); give the new `local_total`.

    With its coefficient integrated out, the log likelihood of its variance d is
    (q^2 d / (1 + d s) - log(1 + d s)) / 2. Variances of ``most`` and over are left to other moves.
    The target includes the chance of this visit, which keeps a sweep that skips columns exact.

    1. Place an interval at random about the log variance v.
    2. Draw a level under the target there.
    3. Draw v from the interval until it is above the level, shrinking the interval each time.
    """
    now = state.now
    priors = state.priors
    density = priors.densities[LOCAL]
    start = now.local[j]
    others = max(total - exp(start), 0.0) if priors.normalised else 0.0
    unit = now.scales[GLOBAL] / global_unit(state, now)
    strong = now.variance[j] * s > 1

    light = density[RATE] and visibility == inf  # no far mode for a cheap update to reach
    spike = 0.25 / max(abs(density[POWER]) * density[EXPONENT], 1e-4)
    width = SLICE_WIDTH * max(0.5 if light else 1.0, spike)
    low = start - width * rng.random()  # 1
    high = low + width
    v = start
    level = inf
    for attempt in range(MOST_SLICES):
        local = exp(v)
        d = prior_variance(now.scales[GLOBAL], local, now.scales[SLAB])
        # For a strong signal, q^2 / s is taken off, or it would swamp the other terms' digits.
        explained = q * q * (-1 / s if strong else d) / (1 + d * s)
        height = log_density(density, v, local)
        visited = _squared_visits(now.scales[GLOBAL] * local * visibility)
        height += 0.5 * (explained - log((1 + d * s) / visited))
        if priors.normalised:
            whole = unit * (others + local)
            height += log_density(priors.densities[GLOBAL], log(whole), whole)
        if attempt == 0:
            level = height - rng.standard_exponential()  # 2
        elif height >= level and d < most:
            now.local[j] = v
            now.variance[j] = d
            return others + local
        elif v < start:
            low = v
        else:
            high = v
        v = low + (high - low) * rng.random()  # 3
    return total


@kernel
def slice_sweep(state: State, backwards: bool, chosen: bool, rng: Generator) -> None:
    """Update each local scale that `visits` picks, unless the columns were ``chosen`` so already.

    This uses `Inverse` up.
    """
    now = state.now
    first = len(state.priors.fixed_variance)
    p = len(now.local)
    total = local_total(state, now)
    for turn in range(first, p):
        j = p - 1 + first - turn if backwards else turn
        if not (chosen or visits(state, j, rng)):
            continue
        d = now.variance[j]
        s, q = _direction(state, j, state.work.by_side)
        rest = 1 - d * s  # without column j, S and Q would be s / rest and q / rest
        limit = MOST_LOSS / state.inverse.precision[j]
        most = min(limit / 10, sqrt(limit * max(rest, 0.0) / max(s, 1e-300)))
        if not (s >= 0 and d < most):
            continue
        visibility = state.tuning.visibility[j]
        total = slice_local(state, j, s / rest, q / rest, most, visibility, total, rng)
        change = now.variance[j] - d
        weight = change / (1 + change * s)
        if state.system.wide:
            _update(state, weight, q, 0, len(state.work.by_side))
        elif backwards:  # only the columns that are still to come
            _update(state, weight, q, 0, j)
        else:
            _update(state, weight, q, j, p)


@kernel
def learn_visibility(state: State) -> None:
    """Track how much of a column's precision the other columns leave, on average."""
    first = len(state.priors.fixed_variance)
    precision = state.inverse.precision
    visibility = state.tuning.visibility
    left = 0.0
    for j in range(first, len(precision)):
        left += max(state.inverse.moments[S, j], 0.0) / (precision[j] + 1e-300)
    left /= len(precision) - first
    for j in range(first, len(precision)):
        visibility[j] += 0.1 * (left * precision[j] - visibility[j])


@kernel
def informed_swap(state: State, rng: Generator) -> bool:
    """Offer a large local scale to the other columns, in proportion to how well each would fit.

    This is a locally informed proposal (Zanella 2020). It tells whether two scales were exchanged.

    1. Pick column j by the size of its variance d alone, so that the way back is as likely.
    2. Take d away from j. Each column k would then gain g_k from it; let Z be the sum of e^g.
    3. Pick k with chance e^g_k / Z.
    4. Move k's own small variance to j, which changes the log likelihood by L. From there the way
       back would be proposed, with gains g' and their sum Z'.
    5. Accept by e^(L + g'_k - g_j) (e^g'_j / Z') / (e^g_k / Z).
    6. Give d to k, and bring `Inverse` up to date.
    """
    now = state.now
    inverse = state.inverse
    gain = inverse.gain
    first = len(state.priors.fixed_variance)
    strongest = 0.0
    for column in range(first, len(gain)):
        strongest = max(strongest, inverse.precision[column])

    j = first + _pick_large(now.variance[first:], 10 / strongest, rng)  # 1
    d = now.variance[j]
    if d * strongest >= MOST_LOSS:
        return False

    copy(inverse.moments, inverse.trial)  # 2
    _cross(state, j, LEAVING)
    copy(inverse.crossed[LEAVING], inverse.crossed[ENTERING])
    if _try(state, j, LEAVING, -d) == -inf:
        return False
    log_sum = _gains(state, d)

    k = first - 1  # 3
    left = rng.random()
    while left >= 0 and k < len(gain) - 1:
        k += 1
        left -= exp(gain[k] - log_sum)
    small = now.variance[k]
    if k == j:
        return False

    _cross(state, k, ENTERING)  # 4
    shared = inverse.crossed[ENTERING, j] * d  # `Inverse` still gives j its variance
    for column in range(len(gain)):
        inverse.crossed[ENTERING, column] += shared * inverse.crossed[LEAVING, column]
    log_ratio = log_sum - gain[k] - gain[j]
    log_ratio += _try(state, k, ENTERING, -small)
    log_ratio += _try(state, j, LEAVING, small)
    log_ratio -= _gains(state, d)

    if not log(rng.random()) < log_ratio + gain[k] + gain[j]:  # 5
        return False

    if _try(state, k, ENTERING, d) == -inf:  # 6
        return False
    copy(inverse.trial, inverse.moments)
    for column, change in ((k, d - small), (j, small - d)):
        s, q = _direction(state, column, state.work.by_side)
        _update(state, change / (1 + change * s), q, 0, len(state.work.by_side))
    now.local[j], now.local[k] = now.local[k], now.local[j]
    now.variance[j], now.variance[k] = small, d
    return True


@kernel
def _pick_large(variance: np.ndarray, noticed: float, rng: Generator) -> int:
    """Pick a variance d in proportion to d / (d + knee).

    The knee lies at random between the least variance that could be ``noticed``, and the largest.
    Where columns are collinear, only those near the largest matter.
    """
    largest = noticed
    for j in range(len(variance)):
        largest = max(largest, variance[j])
    knee = noticed * (largest / noticed) ** rng.random()
    total = 0.0
    for j in range(len(variance)):
        total += variance[j] / (variance[j] + knee)
    left = total * rng.random()
    for j in range(len(variance)):
        left -= variance[j] / (variance[j] + knee)
        if not left >= 0:
            return j
    return len(variance) - 1


@kernel
def _cross(state: State, j: int, role: int) -> None:
    """Put X' C^-1 x_j in a row of ``crossed``."""
    out = state.inverse.crossed[role]
    if state.system.wide:
        _direction(state, j, state.work.by_side)
        column_products(state.system.table, state.work.by_side, out)
    else:
        _direction(state, j, out)


@kernel
def _try(state: State, j: int, role: int, change: float) -> float:
    """Change variance j in the trial S and Q, and in ``crossed``; give the likelihood's change.

    That is -inf if too many digits would be lost, and then just as many would on the way back.
    """
    trial = state.inverse.trial
    own = state.inverse.crossed[role]
    other = state.inverse.crossed[1 - role]
    s = own[j]
    q = trial[Q, j]
    shared = other[j]
    growth = 1 + change * s
    loss = abs(change) * state.inverse.precision[j] * max(growth, 1 / growth)
    if not (growth > 0 and loss < MOST_LOSS):
        return -inf
    weight = change / growth
    for k in range(len(own)):
        step = weight * own[k]
        trial[S, k] -= step * own[k]
        trial[Q, k] -= step * q
        other[k] -= step * shared
        own[k] -= step * s
    return 0.5 * (q * q * weight - log(growth))


@kernel
def _gains(state: State, d: float) -> float:
    """Set the log likelihood that each column would gain from variance d; give their logsumexp."""
    first = len(state.priors.fixed_variance)
    gain = state.inverse.gain[first:]
    s = state.inverse.trial[S, first:]
    q = state.inverse.trial[Q, first:]
    for k in range(len(gain)):
        signal = d * max(s[k], 0.0)
        gain[k] = 0.5 * (q[k] * q[k] * d / (1 + signal) - elementary.log1p(signal))
    best = -1e300
    for k in range(len(gain)):
        best = max(best, gain[k])
    total = 0.0
    for k in range(len(gain)):
        total += elementary.exp(gain[k] - best)
    return best + log(total)
