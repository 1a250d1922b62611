"""Group effects: their draws, the turn that each of several terms takes, and nested terms.

One term at a time is integrated out and then drawn jointly with the coefficients, given the other
terms (Papaspiliopoulos, Roberts and Zanella 2020). That is linear in the rows and in the levels.
"""

from math import log, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.batched import (
    add_product,
    add_scaled,
    fill,
    invert_each,
    rotate_in_each,
)
from shrinkage.sampling.collapsed.covariance import covariance_root, is_unchanged
from shrinkage.sampling.collapsed.linear import (
    add_columns,
    clear,
    column_products,
    copy,
    dot,
    solve_back,
    solve_forward,
)
from shrinkage.sampling.collapsed.scales import (
    assign,
    decide,
    log_prior_ratio,
    random_walk,
    shift,
    shift_odds,
)
from shrinkage.sampling.collapsed.state import (
    ETA,
    LEVELS,
    NOISE,
    NOW,
    TARGET,
    Point,
    State,
    position,
)
from shrinkage.sampling.collapsed.system import forget

NESTED_STEPS = 4  # [four nested groupings, in `benchmarks/tail.py`]
COARSE_TERM, COARSE_EFFECT, FINE_TERM, FINE_EFFECT, PARENTS = range(5)  # in `Rows.nesting`


@kernel
def effect_count(state: State) -> int:
    """Give G q for the current term. Arrays have room for the largest term."""
    return len(state.system.level_kind) * len(state.work.root)


@kernel
def add_by_level(
    state: State, matrices: np.ndarray, transposed: bool, x: np.ndarray, out: np.ndarray
) -> None:
    """Add to each level's q entries of ``out`` its kind's matrix times its q entries of x."""
    kind = state.system.level_kind
    q = len(matrices)
    for i in range(q):
        for j in range(q):
            entry = matrices[j, i] if transposed else matrices[i, j]
            source = x[j:]
            target = out[i:]
            for level in range(len(kind)):
                place = np.uint64(level * q)
                target[place] += entry[np.uint64(kind[level])] * source[place]


@kernel
def gather(
    z: np.ndarray, codes: np.ndarray, effects: np.ndarray, sign: float, out: np.ndarray
) -> None:
    """Add ``sign`` Z u to the rows."""
    for k in range(len(z)):
        for i in range(len(codes)):
            out[i] += sign * z[k, i] * effects[np.uint64(codes[i] * len(z) + k)]


@kernel
def scatter(z: np.ndarray, codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to Z' values."""
    clear(out)
    for k in range(len(z)):
        for i in range(len(codes)):
            out[np.uint64(codes[i] * len(z) + k)] += z[k, i] * values[i]


@kernel
def condition(state: State, point: Point) -> None:
    """Set each kind's distribution of u, given its block's residual e = R u + noise.

    1. The precision is L' L = Sigma^-1 + R' R / sigma^2.
    2. The root of the covariance is L^-1. It is lower triangular, so that with the standard form
       held, a slope's scales hardly move the intercept, to which the rows are most sensitive.
    3. The mean is the gain, L^-1 L'^-1 R' / sigma^2, times e.
    """
    loadings = state.system.loadings
    effects = state.effects
    noise = point.scales[NOISE]
    if is_unchanged(effects.conditioned, state, point):
        return
    prior_root = covariance_root(point.scales, state.system.term, state.work.root)
    rows = state.work.by_kind
    kinds = len(state.system.counts)
    q = len(prior_root)

    for i in range(q):  # 1
        from_prior = clear(state.work.one_level)
        from_prior[i] = 1
        solve_back(prior_root, from_prior)
        for j in range(i + 1):
            fill(effects.inverse_root[i, j, :kinds], from_prior[j])
    for i in range(q):
        for j in range(q):
            add_scaled(1 / sqrt(noise), loadings[i, j], clear(rows[j, :kinds]))
        rotate_in_each(effects.inverse_root, rows, kinds)

    invert_each(effects.inverse_root, effects.root, kinds)  # 2

    for i in range(q):  # 3
        for m in range(q):  # row i of R L^-1 / sigma^2
            row = clear(rows[m, :kinds])
            for j in range(max(i, m), q):
                add_product(loadings[i, j], effects.root[j, m], row)
            for k in range(kinds):
                row[k] *= 1 / noise
        for j in range(q):
            gain = clear(effects.gain[j, i, :kinds])
            for m in range(j + 1):
                add_product(effects.root[j, m], rows[m], gain)


@kernel
def conditional_mean(state: State, beta: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to the effects' mean given the coefficients, after `condition`."""
    levels = state.system.levels
    used = effect_count(state)
    residual = state.effects.residual[:used]
    copy(levels[-1, :used], residual)
    add_columns(levels, beta, -1.0, residual)
    add_by_level(state, state.effects.gain, False, residual, clear(out))


@kernel
def place(state: State, beta: np.ndarray, standard: np.ndarray, out: np.ndarray) -> None:
    """Set u = mean + root ``standard``."""
    conditional_mean(state, beta, out)
    add_by_level(state, state.effects.root, False, standard, out)


@kernel
def standardise(state: State) -> None:
    """Set ``standard`` from the term's effects: the reverse of `place`."""
    effects = state.effects
    values = effects.values[state.system.term]
    gap = effects.by_effect[0]
    condition(state, state.now)
    conditional_mean(state, state.now.beta, gap)
    for i in range(len(gap)):
        gap[i] = values[i] - gap[i]
    add_by_level(state, effects.inverse_root, False, gap, clear(effects.standard))


@kernel
def draw_effects(state: State, rng: Generator) -> None:
    """Draw the term's effects given the coefficients and the scales."""
    effects = state.effects
    for i in range(effect_count(state)):
        effects.standard[i] = rng.standard_normal()
    condition(state, state.now)
    place(state, state.now.beta, effects.standard, effects.values[state.system.term])


@kernel
def predict(state: State, beta: np.ndarray, effects: np.ndarray, eta: np.ndarray) -> None:
    """Set the linear predictor, for these effects of the current term."""
    rows = state.rows
    term = state.system.term
    copy(state.fitted.others, eta)
    add_columns(rows.x, beta, 1.0, eta)
    gather(rows.z[term], rows.codes[term], effects, 1.0, eta)


@kernel
def begin_turn(state: State) -> None:
    """Make the system's response the pseudo-response less the other terms' effects.

    It is built as fitted values plus reduced residuals, so that only residuals lose digits. With B
    the term's orthonormal basis:

    1. Sum the offset and the other terms' effects.
    2. Weigh the residuals: e = W^1/2 (pseudo - eta).
    3. Split them: between = B' e, and e - B between is left within levels.
    4. Reduce what is left: within = decoder X' W^1/2 e. A last row takes the rest of e' e, which
       no column can reach.
    5. Add the fitted values back: X beta to both parts, and R u to the part between.
    """
    system = state.system
    rows = state.rows
    fitted = state.fitted
    values = state.effects.values
    term = system.term

    copy(rows.offset, fitted.others)  # 1
    for other in range(len(rows.z)):
        if other != term:
            gather(rows.z[other], rows.codes[other], values[other], 1.0, fitted.others)

    eta = fitted.by_row[NOW, ETA]  # 2
    residual = fitted.residual
    for i in range(len(residual)):
        residual[i] = (rows.pseudo[i] - eta[i]) * sqrt(rows.weight[i])

    between = system.levels[-1, : effect_count(state)]  # 3
    scatter(rows.basis[term], rows.codes[term], residual, between)
    gather(rows.basis[term], rows.codes[term], between, -1.0, residual)

    squares = dot(residual, residual)  # 4
    for i in range(len(residual)):
        residual[i] *= sqrt(rows.weight[i])
    column_products(rows.x, residual, fitted.by_column[0])
    within = clear(system.table[-1, : system.steady])
    add_columns(rows.decoder[term], fitted.by_column[0], 1.0, within)
    within[-1] = sqrt(max(squares - dot(within, within), 0.0))

    add_columns(system.table, state.now.beta, 1.0, within)  # 5
    add_columns(system.levels, state.now.beta, 1.0, between)
    add_by_level(state, system.loadings, False, values[term], between)
    copy(between, system.table[-1, system.steady : system.steady + len(between)])
    forget(state)


@kernel
def log_effects_density(
    state: State, point: Point, term: int, u: np.ndarray, effect: int, pull: np.ndarray
) -> tuple[float, float]:
    """Give log N(u; 0, Sigma) and one effect's precision, and set ``pull`` to its Sigma^-1 u."""
    root = covariance_root(point.scales, term, state.work.root)
    q = len(root)
    levels = state.effects.sizes[term, LEVELS]
    unit = clear(state.work.one_level)
    unit[effect] = 1
    solve_forward(root, unit)
    total = 0.0
    standard = state.effects.whitened
    clear(pull[:levels])
    for k in range(q):  # forward substitution, in all levels at once
        own = standard[k, :levels]
        for level in range(levels):
            own[level] = u[level * q + k]
        for j in range(k):
            amount = root[j, k]
            earlier = standard[j]
            for level in range(levels):
                own[level] -= amount * earlier[level]
        scale = 1 / root[k, k]
        share = unit[k]
        for level in range(levels):
            own[level] *= scale
            pull[level] += share * own[level]
        total -= 0.5 * dot(own, own) + levels * log(root[k, k])
    return total, dot(unit, unit)


@kernel
def _log_nested_marginal(state: State, point: Point, which: int) -> float:
    """Integrate out the shifts; leave their precisions P, and P times their means, in scratch."""
    linear = state.effects.by_effect[0]
    precision = state.effects.by_effect[1]
    pull = state.effects.by_effect[2]
    pair = state.rows.nesting[which]
    multiples = state.rows.multiples[which]
    sizes = state.effects.sizes
    u = state.effects.values
    outer = pair[COARSE_TERM]
    inner = pair[FINE_TERM]
    total, coarse = log_effects_density(state, point, outer, u[outer], pair[COARSE_EFFECT], linear)
    more, fine = log_effects_density(state, point, inner, u[inner], pair[FINE_EFFECT], pull)
    for level in range(sizes[outer, LEVELS]):
        linear[level] = -linear[level]
        precision[level] = coarse
    for level in range(sizes[inner, LEVELS]):
        parent = pair[PARENTS + level]
        if parent >= 0:
            linear[parent] += multiples[level] * pull[level]
            precision[parent] += multiples[level] ** 2 * fine
    for level in range(sizes[outer, LEVELS]):
        total += 0.5 * (linear[level] ** 2 / precision[level] - log(precision[level]))
    return total + more


@kernel
def nested_centring(state: State, move: np.ndarray, rng: Generator) -> None:
    """Add a shift to each coarse level's effect, and take as much from the fine levels inside it.

    No row's mean changes, so only the prior speaks.

    1. Integrate out the shifts. In turn, move the odds of the two variances, and the coarse one.
    2. Draw the shifts, which are independent normals, and apply them.
    """
    effects = state.effects
    q = len(state.work.root)
    which = move[TARGET]
    pair = state.rows.nesting[which]
    multiples = state.rows.multiples[which]
    coarse_term, coarse_effect, fine_term, fine_effect = pair[:PARENTS]

    coarse = position(q, coarse_term, coarse_effect, coarse_effect)  # 1
    fine = position(q, fine_term, fine_effect, fine_effect)
    reach = dot(multiples, multiples) / effects.sizes[fine_term, LEVELS]
    height = _log_nested_marginal(state, state.now, which)
    for step in range(NESTED_STEPS):
        assign(state.trial, state.now)
        if step % 2:
            random_walk(state, coarse, shift(state, move, rng))
        else:
            shift_odds(state.trial.scales, coarse, fine, 1 / reach, shift(state, move, rng))
        proposed = _log_nested_marginal(state, state.trial, which)
        if decide(state, move, log_prior_ratio(state) + proposed - height, rng):
            assign(state.now, state.trial)
            height = proposed

    _log_nested_marginal(state, state.now, which)  # 2
    shifts = effects.by_effect[0]
    precision = effects.by_effect[1]
    for level in range(effects.sizes[coarse_term, LEVELS]):
        shifts[level] += rng.standard_normal() * sqrt(precision[level])
        shifts[level] /= precision[level]
        effects.values[coarse_term, level * q + coarse_effect] += shifts[level]
    for level in range(effects.sizes[fine_term, LEVELS]):
        parent = pair[PARENTS + level]
        if parent >= 0:
            effects.values[fine_term, level * q + fine_effect] -= multiples[level] * shifts[parent]
