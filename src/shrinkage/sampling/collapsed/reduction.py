"""Reduce a weighted table to a few rows with the same likelihood, a group term integrated out.

Each level's rows are split into the q directions that its effects can reach, and the rest. The
rest have variance sigma^2 whatever the effects are. Rows of equal variance can be rotated freely,
so each such set is replaced by its triangular factor. How many rows are left depends on the
weights, through rounding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkage.model.least_squares import triangle
from shrinkage.sampling.collapsed.state import System

RANK_TOLERANCE = 1e-10


class TermColumns(NamedTuple):
    """A group term in the priors' units; with no levels, it stands for no term."""

    z: np.ndarray  # (q, n), with zeros for effects that only other terms have
    codes: np.ndarray
    levels: int
    width: int  # its own number of effects


class Reduction(NamedTuple):
    """A table, split by one group term. Arrays of rows hold a column of the table in each row."""

    within: np.ndarray  # (p + 1, rows)
    between: np.ndarray  # (p + 1, G, q)
    loadings: np.ndarray  # (G, q, q)
    basis: np.ndarray  # (q, n)
    spare: int  # the degrees of freedom within levels

    def table(self) -> np.ndarray:
        """Give all rows."""
        return np.hstack([self.within, self.between.reshape(len(self.within), -1)])


class _Kinds(NamedTuple):
    """A reduction's levels, sorted by their loadings; see `System`."""

    loadings: np.ndarray
    counts: np.ndarray
    level_kind: np.ndarray
    block_kind: np.ndarray
    blocks: np.ndarray


def reduce(x: np.ndarray, y: np.ndarray, weight: np.ndarray, grouping: TermColumns) -> Reduction:
    """Split (p, n) columns and a response by Gram-Schmidt, in every level at once.

    1. Make the weighted z orthonormal within each level: z = basis R.
    2. Take each basis vector's share out of the columns and the response.
    3. Drop the rows that the basis spans, of which only rounding error is left.
    """
    z, codes, levels, _ = grouping
    root = np.sqrt(weight)
    within = np.vstack([x, y])
    within *= root
    basis = z * root[: len(codes)]
    between = np.zeros((len(within), levels, len(z)))
    loadings = np.zeros((levels, len(z), len(z)))
    if not levels:
        return Reduction(triangle(within.T).T, between, loadings, basis, spare=len(weight))

    def take_out(k: int, column: np.ndarray) -> np.ndarray:
        amount = np.bincount(codes, basis[k] * column, levels)
        column -= basis[k] * amount[codes]
        return amount

    for k, column in enumerate(basis):
        whole = np.bincount(codes, column**2, levels)  # 1
        for j in range(k):
            loadings[:, j, k] = take_out(j, column)
        left = np.bincount(codes, column**2, levels)
        length = np.where(left > RANK_TOLERANCE**2 * whole, np.sqrt(left), 0.0)
        loadings[:, k, k] = length
        column /= np.where(length > 0, length, np.inf)[codes]
        for j, other in enumerate(within):  # 2
            between[j, :, k] = take_out(k, other)
    spanned = np.sum(basis**2, axis=0) > 1 - 1e-14  # 3
    if spanned.any():
        within = within[:, ~spanned]
    spare = len(weight) - np.count_nonzero(np.diagonal(loadings, axis1=1, axis2=2))
    return Reduction(triangle(within.T).T, between, loadings, basis, spare=int(spare))


def principal_components(part: Reduction, diagonal: bool) -> tuple[Reduction, np.ndarray]:
    """Turn columns that share one normal prior; give also the directions that they now stand for.

    If ``diagonal``, the columns are centred and the rows independent, and those are turned too.
    """
    _, levels, q = part.between.shape
    rows = part.table()
    intercept, columns, response = rows[0], rows[1:-1], rows[-1]
    directions, sizes, left = np.linalg.svd(columns, full_matrices=False)
    if not diagonal:
        rows = np.vstack([intercept, sizes[:, None] * left, response])
        within, between = np.hsplit(rows, [part.within.shape[1]])
        turned = part._replace(within=within, between=between.reshape(len(rows), levels, q))
        return turned, directions.T
    length = np.linalg.norm(intercept)
    level = response @ intercept / length
    centred = response - level * intercept / length
    table = np.diag([length, *sizes, np.linalg.norm(centred - (left @ centred) @ left)])
    table[-1, :-1] = [level, *(left @ centred)]
    return part._replace(within=table, between=np.empty((len(table), 0, q))), directions.T


def stack(
    parts: list[Reduction],
    mean_square: np.ndarray,
    *,
    rows: int,
    wide: bool,
    diagonal: bool,
    merge: bool,
) -> tuple[System, np.ndarray]:
    """Pad each term's system to one size; give also their numbers of kinds and of blocks.

    With ``merge``, the blocks of one kind are rotated into fewer, so the response cannot change.
    """
    terms = len(parts)
    width = len(parts[0].within)
    steady = max(part.within.shape[1] for part in parts)
    if terms > 1:
        steady += 1  # for what no column can reach; see `begin_turn`
    each_term = [_by_kind(part, merge) for part in parts]
    kinds = _Kinds(*map(_padded, zip(*each_term, strict=True)))
    blocks = kinds.blocks.reshape(terms, width, -1)
    table = np.zeros((terms, width, steady + blocks.shape[2]))
    for own, part in zip(table, parts, strict=True):
        own[:, : part.within.shape[1]] = part.within
    table[..., steady:] = blocks
    levels = blocks
    if merge:
        levels = _padded([part.between for part in parts]).reshape(terms, width, -1)
    columns = table[:, : 1 if wide or diagonal else -1, :steady]
    systems = System(
        table=table,
        blocks=blocks,
        levels=levels,
        block_kind=kinds.block_kind,
        level_kind=kinds.level_kind,
        loadings=np.moveaxis(kinds.loadings, 1, -1),
        counts=kinds.counts,
        gram=columns @ columns.mT,
        mean_square=mean_square,
        steady=steady,
        rows=rows,
        term=0,
        wide=wide,
        diagonal=diagonal,
    )
    return systems, np.array([(len(each.counts), len(each.block_kind)) for each in each_term])


def decoder(systems: System) -> np.ndarray:
    """Give, for each term, the map from X' e to the steady rows of a response e."""
    columns = systems.table[:, :-1]
    lengths = np.linalg.norm(columns, axis=2, keepdims=True)
    lengths[lengths == 0] = np.inf
    steady = columns[..., : systems.steady] / lengths
    left, sizes, right = np.linalg.svd(steady, full_matrices=False)
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > RANK_TOLERANCE)
    return (left * inverse[:, None]) @ right / lengths


def _by_kind(part: Reduction, merge: bool) -> _Kinds:
    """Sort levels into kinds with the same loadings, to within rounding."""
    width, levels, q = part.between.shape
    fraction, power = np.frexp(part.loadings.reshape(levels, q * q))
    keys = np.ldexp(np.round(fraction, 13), power) + 0.0  # the sum turns -0 into 0
    if q > 1:
        keys = np.ascontiguousarray(keys).view(f"V{8 * q * q}")
    _, first, kind, counts = np.unique(
        keys[:, 0], return_index=True, return_inverse=True, return_counts=True
    )
    kinds = _Kinds(part.loadings[first], counts.astype(float), kind, kind, part.between)
    crowded = np.flatnonzero(counts > width * q)
    if not (merge and len(crowded)):
        return kinds
    alone = counts[kind] <= width * q
    blocks = [part.between[:, alone]]
    for k in crowded:
        by_level = part.between[:, kind == k].swapaxes(0, 1).reshape(-1, width * q)
        blocks.append(triangle(by_level).reshape(-1, width, q).swapaxes(0, 1))
    block_kind = np.append(kind[alone], np.repeat(crowded, width * q))
    return kinds._replace(block_kind=block_kind, blocks=np.hstack(blocks))


def _padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = map(max, zip(*(each.shape for each in arrays), strict=True))
    out = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for own, each in zip(out, arrays, strict=True):
        own[tuple(map(slice, each.shape))] = each
    return out
