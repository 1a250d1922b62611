"""Questions to ask of a design: what gives the response away, and which rows are outlying."""

from collections.abc import Mapping

import numpy as np

from shrinkage.design import dependence
from shrinkage.design.design import Design
from shrinkage.design.notes import some
from shrinkage.errors import InputError

NOISELESS = 1e-5  # sigma, over the response's spread
LEAST_EFFECT = 1e-3


def leaks(design: Design) -> dict[str, float]:
    """Find predictors that nearly reproduce the response, with their correlations."""
    found = dependence.leaks(design.x, design.y, design.gaps)
    return {design.names[column]: correlation for column, correlation in found.items()}


def is_far(asked: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Mark the values that lie further beyond the range of those seen than that is wide."""
    least = seen.min(axis=0)
    most = seen.max(axis=0)
    slack = most - least + 1e-9 * abs(most)
    return (asked < least - slack) | (asked > most + slack)


def far_outside(fitted: Design, new: Design) -> np.ndarray:
    """Name, for each new row, a column whose value is far from the fitted ones."""
    names = np.full(len(new.y), "", dtype=object)
    matrices = [(fitted.x, new.x, fitted.names)]
    for old, term in zip(fitted.group_terms, new.group_terms, strict=True):
        matrices.append((old.z, term.z, list(old.effects)))
    for seen, asked, labels in reversed(matrices):
        far = is_far(asked, seen)
        rows = far.any(axis=1)
        if rows.any():
            names[rows] = np.array(labels, dtype=object)[far[rows].argmax(axis=1)]
    return names


def refuse_rival_explanations(design: Design) -> None:
    """Refuse a response that several sets of predictors give exactly: nothing can choose."""
    if not design.family.additive or design.size_column:
        return
    found = dependence.rival_explanations(design.x, design.y)
    if found:
        raise InputError(
            "The predictors reproduce the response exactly, and in more than one way, by "
            f"{_names(design, found)}. {_leave_out(design)}"
        )


def refuse_noiseless(design: Design, draws: Mapping[str, np.ndarray]) -> None:
    """Refuse unsettled chains if any has found no noise: more draws would not settle them."""
    if "sigma" in draws and np.median(draws["sigma"], axis=1).min() < NOISELESS * _spread(design):
        raise InputError(
            "The predictors reproduce the response exactly, in many rows or all. "
            + why_noiseless(design, draws)
        )


def why_noiseless(design: Design, draws: Mapping[str, np.ndarray]) -> str:
    """Say what gives the response in the chain with the least noise, and what to do about it."""
    for term in design.group_terms:
        one_of_each = np.zeros(len(term.levels))
        one_of_each[term.codes] = design.y
        if np.array_equal(one_of_each[term.codes], design.y):
            return f"It is constant within the groups of {term.name!r}: fit one row for each."
    chain = np.median(draws["sigma"], axis=1).argmin()
    effects = np.median(draws["beta"][chain], axis=0) * design.x.std(axis=0)
    used = np.flatnonzero(abs(effects) > LEAST_EFFECT * _spread(design)).tolist()
    used += dependence.leaks(design.x, design.y, design.gaps)  # a group's slope may hide one
    if used:
        return f"It follows from {_names(design, used)}. {_leave_out(design)}"
    return "Its values repeat too often to be measurements with this noise."


def _spread(design: Design) -> float:
    """Give the response's typical deviation, which outliers do not set."""
    deviations = abs(design.y - np.median(design.y))
    return float(np.median(deviations) or deviations.mean())


def _names(design: Design, columns: list[int]) -> str:
    return some(repr(design.predictors[term]) for term in np.unique(design.owners[columns]))


def _leave_out(design: Design) -> str:
    return (
        f"Leave out the columns that {design.response!r} was computed from, or that were computed "
        "from it."
    )
