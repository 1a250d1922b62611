"""A group term's covariance Sigma = U' U, whose scales are variances and partial correlations."""

from math import exp, log, sqrt

import numpy as np

from shrinkage.compiling import kernel
from shrinkage.sampling.collapsed.linear import copy, same
from shrinkage.sampling.collapsed.state import EFFECTS, NOISE, Point, State, is_learned, position


@kernel
def covariance_root(scales: np.ndarray, term: int, root: np.ndarray) -> np.ndarray:
    """Set and give the upper Cholesky factor of a term's Sigma, from its partial correlations."""
    q = len(root)
    for k in range(q):
        row = scales[position(q, term, k, 0) :]
        left = sqrt(row[k])
        for j in range(k):
            root[j, k] = left * (row[j] - 1) / (row[j] + 1)
            left *= 2 * sqrt(row[j]) / (row[j] + 1)
        root[k, k] = left
    return root


@kernel
def entry(state: State, which: int) -> tuple[int, int]:
    """Give a scale's row and column in its term's block."""
    q = len(state.work.root)
    return divmod((which - EFFECTS) % (q * q), q)


@kernel
def whitened_walk(state: State, which: int, step: float) -> float:
    """Propose a step in the coordinates in which the effects are now independent.

    Strongly correlated effects, as of a growth curve, put the scales on a narrow ridge, which these
    steps follow. For the entry (k, j), add ``step`` times row k of U to row j; for (k, k), multiply
    row k by e^step, whose Jacobian is that for each entry of the row that is learned.
    """
    term = state.system.term
    root = covariance_root(state.now.scales, term, state.work.root)
    q = len(root)
    k, j = entry(state, which)
    ratio = _set_scales(state, root, k)
    for m in range(k, q):
        if j < k:
            root[j, m] += step * root[k, m]
        elif is_learned(state, position(q, term, m, k)):
            root[k, m] *= exp(step)
            ratio += step
    return ratio - _set_scales(state, root, k)


@kernel
def _set_scales(state: State, root: np.ndarray, first: int) -> float:
    """Set the trial's scales from U's columns, from ``first`` on; give log |dU / d log scales|.

    Each column of U is in spherical coordinates, so that is the sum of the logs of the lengths of
    what is left of the column, from each learned entry on.
    """
    q = len(root)
    total = 0.0
    for k in range(first, q):
        squares = 0.0
        for j in range(k, -1, -1):
            which = position(q, state.system.term, k, j)
            if not is_learned(state, which):
                continue
            below = squares
            squares += root[j, k] ** 2
            total += 0.5 * log(squares)
            if j < k:
                odds = (sqrt(squares) + abs(root[j, k])) ** 2 / below  # which cannot cancel
                state.trial.scales[which] = odds if root[j, k] > 0 else 1 / odds
        if squares:
            state.trial.scales[position(q, state.system.term, k, k)] = squares
    return total


@kernel
def is_unchanged(key: np.ndarray, state: State, point: Point) -> bool:
    """Tell whether ``key`` holds this term, sigma^2 and Sigma's scales; and make it hold them."""
    q = len(state.work.root)
    term = state.system.term
    block = point.scales[position(q, term, 0, 0) : position(q, term + 1, 0, 0)]
    if key[0] == term and key[1] == point.scales[NOISE] and same(block, key[2:]):
        return True
    key[0] = term
    key[1] = point.scales[NOISE]
    copy(block, key[2:])
    return False
