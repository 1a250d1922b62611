"""How each group term enters the sampler: by taking turns, or as columns.

Turns mix slowly where one term can stand in for another, or for a coefficient, as years and people
do for age. If all terms but one have few levels, there is no need for turns: each of those
levels becomes a column, whose prior variance is its term's.
"""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from shrinkage.model.specification import Specification
from shrinkage.sampling.collapsed.reduction import TermColumns

MOST_LEVEL_COLUMNS = 40  # [years and people, in `benchmarks/moves.py`]
MOST_LEVEL_CELLS = 300_000  # those columns, times the rows that every move passes over [verbagg]
ROWS_PER_EFFECT = 5  # an effect that is integrated out costs about as much as so many rows
NO_TERM = TermColumns(np.zeros((1, 0)), np.zeros(0, np.int64), levels=0, width=0)


class Terms(NamedTuple):
    """The group terms in the order of their blocks of scales: first those that take turns."""

    by_turns: list[TermColumns]  # at least one, which may be `NO_TERM`
    as_columns: list[TermColumns]
    order: list[int]  # each one's place in the design
    starts: np.ndarray  # where each one's effects begin, among all of the design's

    @property
    def level_count(self) -> int:
        """The number of levels that have become columns."""
        return sum(each.levels for each in self.as_columns)


def arrange(spec: Specification) -> Terms:
    """Put the terms in the priors' units, and turn small ones into columns."""
    terms = spec.design.group_terms
    if not terms:
        return Terms([NO_TERM], [], order=[], starts=np.zeros(1, np.int64))
    q = max(len(term.effects) for term in terms)
    each = []
    for term, units in zip(terms, spec.effect_units, strict=True):
        z = np.zeros((q, len(term.codes)))
        z[: len(units)] = units.T @ term.z.T
        each.append(TermColumns(z, term.codes.astype(np.int64), len(term.levels), len(units)))
    small = _small_terms(each, spec.family.gaussian)
    large = [t for t in range(len(each)) if t not in small]
    starts = np.cumsum([0, *(term.levels * term.width for term in each)])
    order = large + small
    return Terms([each[t] for t in large], [each[t] for t in small], order, starts[order])


def _small_terms(terms: list[TermColumns], exact: bool) -> list[int]:
    """Choose all terms but one, if they are small and have one effect each; or else none."""
    *small, largest = sorted(range(len(terms)), key=lambda t: (terms[t].width, terms[t].levels))
    levels = sum(terms[t].levels for t in small)
    rows = ROWS_PER_EFFECT * terms[largest].levels * terms[largest].width
    if not exact:
        rows += len(terms[largest].codes)
    fits = levels <= MOST_LEVEL_COLUMNS and levels * rows <= MOST_LEVEL_CELLS
    return small if fits and all(terms[t].width == 1 for t in small) else []


def fill_level_columns(terms: Terms, out: np.ndarray) -> None:
    """Set the (levels, n) columns of the terms that take no turn."""
    out[:] = 0
    for z, codes, levels, _ in terms.as_columns:
        out[codes, np.arange(len(codes))] = z[0]
        out = out[levels:]


def nesting(groupings: list[TermColumns]) -> tuple[np.ndarray, np.ndarray]:
    """Find each effect of a coarse term that a fine term, nested in it, can take over; see `Rows`.

    In every fine level, its column must be a multiple of one of the fine term's. So a school's
    slope, on something that is the same throughout each class, passes to the classes' intercepts.
    """
    most = max(each.levels for each in groupings)
    pairs = []
    multiples = []
    for (a, coarse), (b, fine) in permutations(enumerate(groupings), 2):
        parents = np.full(most, -1)
        parents[fine.codes] = coarse.codes
        if (parents[fine.codes] != coarse.codes).any():
            continue
        for j, k in product(range(coarse.width), range(fine.width)):
            reached = fine.z[k] != 0
            multiple = np.zeros(most)
            multiple[fine.codes[reached]] = coarse.z[j, reached] / fine.z[k, reached]
            taken_over = multiple[fine.codes] * fine.z[k]
            if multiple.any() and np.allclose(taken_over, coarse.z[j], rtol=1e-14, atol=0):
                pairs.append([a, j, b, k, *parents])
                multiples.append(multiple)
    return np.array(pairs, dtype=np.int64).reshape(-1, 4 + most), np.reshape(
        multiples, (len(pairs), most)
    )
