"""The likelihood with every coefficient integrated out, and exact draws of the coefficients.

With prior variances D and row precisions W, the rows have covariance C = X D X' + W^-1 and the
coefficients have precision A = X' W X + D^-1. Whichever is smaller is factorised.
"""

from math import inf, isnan, log, nan, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.elementary import log1p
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
    add_inner_products,
    add_outer_products,
    cholesky,
    clear,
    column_products,
    copy,
    dot,
    rotate_in,
    same,
    solve_back,
    solve_forward,
)
from shrinkage.sampling.collapsed.state import NOISE, Point, State

LEAST_PIVOT = 1e-11  # of a diagonal entry; below this a Cholesky factor has too few digits left


@kernel
def weigh(state: State, point: Point) -> float:
    """Make the rows independent, and set their weights; give log det of their covariance."""
    work = state.work
    noise = point.scales[NOISE]
    if is_unchanged(work.weighed[:-1], state, point):
        return work.weighed[-1]
    fill(work.weight, 1 / noise)
    root = covariance_root(point.scales, state.system.term, work.root)
    log_determinant = state.system.rows * log(noise)
    if len(root) == 1:
        log_determinant += _weigh_blocks(state, root[0, 0], noise)
    else:
        log_determinant += _decorrelate_blocks(state, root, noise)
    work.factored[-1] = nan
    work.weighed[-1] = log_determinant
    return log_determinant


@kernel
def _weigh_blocks(state: State, tau: float, noise: float) -> float:
    """Weigh blocks of one row, of variance sigma^2 + (R tau)^2; give the log det over sigma^2."""
    system = state.system
    loadings = system.loadings[0, 0]
    by_kind = state.work.by_kind[0]
    total = 0.0
    for k in range(len(system.counts)):
        ratio = (loadings[k] * tau) ** 2 / noise
        by_kind[k] = 1 / (noise * (1 + ratio))
        total += system.counts[k] * log1p(ratio)
    weight = state.work.weight[system.steady :]
    for block in range(len(system.block_kind)):
        weight[block] = by_kind[system.block_kind[block]]
    return total


@kernel
def _decorrelate_blocks(state: State, root: np.ndarray, noise: float) -> float:
    """Divide each block by the root of I + R Sigma R' / sigma^2; give the log det of those.

    1. For each kind, rotate the rows of U R' / sigma into I, and invert that factor.
    2. Over all blocks, those make a band matrix. Lay out its diagonals.
    3. Multiply every column by it.
    """
    system = state.system
    work = state.work
    factors = work.block_roots[0]
    inverses = work.block_roots[1]
    kinds = len(system.counts)
    q = len(root)

    for i in range(q):  # 1
        for j in range(i + 1):
            fill(factors[i, j, :kinds], 1.0 if i == j else 0.0)
    for j in range(q):
        for i in range(q):
            row = clear(work.by_kind[i, :kinds])
            for m in range(max(i, j), q):
                add_scaled(root[j, m] / sqrt(noise), system.loadings[i, m], row)
        rotate_in_each(factors, work.by_kind, kinds)
    invert_each(factors, inverses, kinds)
    total = 0.0
    for i in range(q):
        pivot = factors[i, i]
        for k in range(kinds):
            total += 2 * system.counts[k] * log1p(pivot[k] - 1)

    for i in range(q):  # 2
        for lead in range(q - i):
            band = work.bands[lead, i:]
            entry = inverses[i + lead, i]
            for block in range(len(system.block_kind)):
                band[np.uint64(block * q)] = entry[np.uint64(system.block_kind[block])]

    end = system.steady + len(system.block_kind) * q  # 3
    for j in range(len(system.table)):
        column = clear(system.table[j, system.steady : end])
        for lead in range(q):
            add_product(work.bands[lead], system.blocks[j, lead:], column[: len(column) - lead])
    _forget_products(state)
    return total


@kernel
def forget(state: State) -> None:
    """Mark the weights and the products as out of date, because the rows have changed."""
    state.work.weighed[0] = nan
    _forget_products(state)


@kernel
def _forget_products(state: State) -> None:
    keys = state.work.product_keys
    for slot in range(2):
        for j in range(keys.shape[1]):
            keys[slot, j] = nan


@kernel
def weighted_squares(state: State, vector: np.ndarray) -> float:
    """Give v' W v."""
    weight = state.work.weight
    total = 0.0
    for i in range(len(weight)):
        total += weight[i] * vector[i] * vector[i]
    return total


@kernel
def set_residuals(state: State, beta: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to y - X beta."""
    copy(state.system.table[-1, : len(out)], out)
    add_columns(state.system.table, beta, -1.0, out)


@kernel
def misfit(state: State, beta: np.ndarray) -> float:
    """Set the residuals; give their weighted sum of squares."""
    set_residuals(state, beta, state.work.residual)
    return weighted_squares(state, state.work.residual)


@kernel
def penalised_misfit(state: State, point: Point, beta: np.ndarray) -> float:
    """Give (y - X beta)' W (y - X beta) + beta' D^-1 beta."""
    total = misfit(state, beta)
    for j in range(len(beta)):
        total += beta[j] * beta[j] / point.variance[j]
    return total


@kernel
def log_marginal(state: State, point: Point) -> float:
    """Give log p(y | scales) = -(log det C + y' C^-1 y) / 2, and leave the factor for ``point``.

    Work is remembered by the values that it was done for, so any move may follow any other.
    """
    work = state.work
    deviance = weigh(state, point)
    if not isnan(work.factored[-1]) and same(point.variance, work.factored):
        return work.factored[-1]
    if state.system.diagonal:
        deviance += _diagonal_deviance(state, point.variance)
    elif state.system.wide:
        deviance += _wide_deviance(state, point.variance)
    else:
        deviance += _narrow_deviance(state, point)
    if not -inf < deviance < inf:
        work.failures[0] += 1
        deviance = inf
    copy(point.variance, work.factored[:-1])
    work.factored[-1] = -0.5 * deviance
    return work.factored[-1]


@kernel
def _diagonal_deviance(state: State, variance: np.ndarray) -> float:
    """Give log det (W C) + y' C^-1 y, where C is diagonal."""
    work = state.work
    table = state.system.table
    total = 0.0
    for i in range(len(work.weight)):
        y = table[-1, i]
        spread = 1 / work.weight[i]
        if i < len(variance):
            spread += variance[i] * table[i, i] * table[i, i]
            work.factor[i, i] = sqrt(spread * work.weight[i] / variance[i])
            work.solved[i] = variance[i] * table[i, i] * y / spread
        total += y * y / spread + log(spread * work.weight[i])
    return total


@kernel
def _wide_deviance(state: State, variance: np.ndarray) -> float:
    """Give log det (W C) + y' C^-1 y, by factorising C."""
    work = state.work
    table = state.system.table
    copy(work.products[_row_product(state, variance)], work.factor)
    if not _factorise(state, work.weight, LEAST_PIVOT):
        _restart_factor(state, work.weight)
        row = work.by_side
        for j in range(len(variance)):
            sd = sqrt(variance[j])
            for i in range(len(row)):
                row[i] = sd * table[j, i]
            rotate_in(work.factor, row, row[:0], 0.0)
    copy(table[-1], work.solved)
    solve_forward(work.factor, work.solved)
    squares = dot(work.solved, work.solved)
    solve_back(work.factor, work.solved)
    return _log_determinant(work.factor, work.weight) + squares


@kernel
def _narrow_deviance(state: State, point: Point) -> float:
    """Give log det (W C) + y' C^-1 y, by factorising A. The determinant is that of D A."""
    work = state.work
    table = state.system.table
    y = table[-1, : len(work.weight)]
    column_product(state, point, work.factor)
    # The error of a solution, in its own standard deviations, grows with the signal too.
    least_pivot = max(LEAST_PIVOT, 1e-24 * weighted_squares(state, y))
    if _factorise(state, point.variance, least_pivot):
        for i in range(len(y)):
            work.residual[i] = work.weight[i] * y[i]
        column_products(table, work.residual, work.solved)
        solve_forward(work.factor, work.solved)
    else:
        _restart_factor(state, point.variance)
        row = work.by_side
        clear(work.solved)
        for i in range(len(y)):
            size = sqrt(work.weight[i])
            for j in range(len(row)):
                row[j] = size * table[j, i]
            rotate_in(work.factor, row, work.solved, size * y[i])
    solve_back(work.factor, work.solved)
    # A sum of squares: y' W y less the explained part would cancel when there is little noise.
    squares = penalised_misfit(state, point, work.solved)
    return _log_determinant(work.factor, point.variance) + squares


@kernel
def _factorise(state: State, diagonal: np.ndarray, least_pivot: float) -> bool:
    """Add 1 / ``diagonal`` to the product in ``factor``, and factorise; say if that is accurate."""
    factor = state.work.factor
    before = state.work.by_side
    for i in range(len(before)):
        factor[i, i] += 1 / diagonal[i]
        before[i] = factor[i, i]
    accurate = cholesky(factor)
    for i in range(len(before)):
        accurate &= factor[i, i] * factor[i, i] > least_pivot * before[i]
    return accurate


@kernel
def _restart_factor(state: State, diagonal: np.ndarray) -> None:
    """Factorise 1 / ``diagonal`` alone, so that the rows can be rotated in one by one.

    That is for when forming the product, which squares the condition number, lost too much.
    """
    for i in range(len(diagonal)):
        clear(state.work.factor[i])[i] = 1 / sqrt(diagonal[i])


@kernel
def _log_determinant(factor: np.ndarray, diagonal: np.ndarray) -> float:
    total = 0.0
    for i in range(len(diagonal)):
        total += log(factor[i, i] * factor[i, i] * diagonal[i])
    return total


@kernel
def column_product(state: State, point: Point, out: np.ndarray) -> None:
    """Set the upper triangle of ``out`` to X' W X."""
    system = state.system
    work = state.work
    varying = len(work.weight) - system.steady
    precision = 1 / point.scales[NOISE]
    for i in range(varying):
        work.residual[i] = sqrt(work.weight[system.steady + i])
    for j in range(len(out)):
        column = system.table[j, system.steady :]
        scaled = work.scaled[j]
        for i in range(varying):
            scaled[i] = column[i] * work.residual[i]
        for k in range(len(out)):
            out[j, k] = precision * system.gram[j, k]
    add_inner_products(out, work.scaled, varying)


@kernel
def _row_product(state: State, variance: np.ndarray) -> int:
    """Say which of ``products`` holds X D X'. A new one never displaces the chain's current one."""
    work = state.work
    keys = work.product_keys
    for slot in range(2):
        if same(variance, keys[slot]):
            return slot
    if same(variance, state.now.variance):
        for slot in range(2):
            if _can_amend(state, variance, keys[slot]):
                for sign in (1.0, -1.0):
                    _amend_product(state, variance, slot, sign)
                return slot
    slot = int(same(state.now.variance, keys[0]))
    clear(keys[slot])
    for i in range(len(work.weight)):
        clear(work.products[slot, i])
    _amend_product(state, variance, slot, 1.0)
    return slot


@kernel
def _can_amend(state: State, variance: np.ndarray, key: np.ndarray) -> bool:
    """Tell whether few variances have changed, and none was so large as to leave its rounding."""
    changed = 0
    removed = 0.0
    for j in range(len(variance)):
        changed += variance[j] != key[j]
        removed += max(key[j] - variance[j], 0.0) * state.system.mean_square[j]
    return 2 * changed < len(variance) and removed * state.work.weight[0] < 1e5


@kernel
def _amend_product(state: State, variance: np.ndarray, slot: int, sign: float) -> None:
    """Bring a product up to date with the variances that have risen, or those that have fallen."""
    work = state.work
    key = work.product_keys[slot]
    used = 0
    for j in range(len(variance)):
        change = sign * (variance[j] - key[j])
        if change > 0:
            sd = sqrt(change)
            column = state.system.table[j]
            scaled = work.scaled[used]
            for i in range(len(scaled)):
                scaled[i] = sd * column[i]
            key[j] = variance[j]
            used += 1
    add_outer_products(work.products[slot], work.scaled[:used], sign)


@kernel
def regress(state: State, variance: np.ndarray, beta: np.ndarray) -> None:
    """Replace a prior mean by the posterior mean, for the response in ``residual``.

    Given a random prior mean and a perturbed response, this is an exact draw (Bhattacharya,
    Chakraborty and Mallick 2016).
    """
    work = state.work
    table = state.system.table
    residual = work.residual
    if state.system.wide:  # beta + D X' C^-1 (y - X beta)
        add_columns(table, beta, -1.0, residual)
        solve_forward(work.factor, residual)
        solve_back(work.factor, residual)
        for j in range(len(beta)):
            beta[j] += variance[j] * dot(table[j], residual)
    else:  # A^-1 (D^-1 beta + X' W y)
        for i in range(len(residual)):
            residual[i] *= work.weight[i]
        for j in range(len(beta)):
            beta[j] = beta[j] / variance[j] + dot(residual, table[j])
        solve_forward(work.factor, beta)
        solve_back(work.factor, beta)


@kernel
def draw_coefficients(state: State, rng: Generator) -> None:
    """Draw all coefficients at once, given the scales."""
    now = state.now
    work = state.work
    if log_marginal(state, now) == -inf:
        return
    beta = now.beta
    for j in range(len(beta)):
        beta[j] = rng.standard_normal()
    if state.system.wide:
        y = state.system.table[-1]
        for j in range(len(beta)):
            beta[j] *= sqrt(now.variance[j])
        for i in range(len(y)):
            work.residual[i] = y[i] + rng.standard_normal() / sqrt(work.weight[i])
        regress(state, now.variance, beta)
    else:
        solve_back(work.factor, beta)
        for j in range(len(beta)):
            beta[j] += work.solved[j]
