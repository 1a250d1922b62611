"""`cross_validate`: judge a model by rows, or groups, that it has not seen."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkage.design.design import Design
from shrinkage.diagnostics import mixing, worst
from shrinkage.errors import ConvergenceError, FitWarning, InputError, Note, require_count
from shrinkage.model.specification import PARAMETERS, Draws, Specification
from shrinkage.results import prediction, summaries
from shrinkage.results.fit import Fit
from shrinkage.results.summaries import PROB
from shrinkage.selection.folds import By, Folds, Partition, split
from shrinkage.selection.parallel import fan_out, quiet_fit
from shrinkage.selection.scores import accuracy, assess, rmse, total

__all__ = ["Validation", "accuracy", "cross_validate", "rmse", "total"]

PREDICTIVE = [name for name in PARAMETERS if name not in ("global_scale", "slab_scale")]
SCORED_DRAWS = 500
FEW_DRAWS = 50
KEPT_VALUES = 500_000  # rows x draws: the more rows, the fewer draws a fold keeps for `select`
WATCHED_ROWS = 10
MOST_LOG_COUNT = 25  # NumPy cannot draw counts that are far larger
LONGEST = 20  # times the draws asked for


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The result of `cross_validate`. All is on the response's own scale, even for ``log(y)``.

    Attributes
    ----------
    rows
        On the table's index: each row's ``observed`` response, predicted ``mean``, ``error`` and
        ``elpd``; its ``fold``, and the ``unit`` (row or group) that standard errors count; and,
        unless the response is yes or no, the ``width`` of its interval and whether that
        ``covered`` it.
    question
        What the figures are for, such as "new rows" or "rows of a new Subject".
    diagnostics
        The worst of the refits' predictions, judged as in `Fit.diagnostics`.
    """

    rows: pd.DataFrame
    question: str
    diagnostics: pd.Series

    def __repr__(self) -> str:
        figures = self.scores.filter(["elpd", "rmse", "brier", "auc"])
        listed = ", ".join(f"{name} {value:.5g}" for name, value in figures.items())
        return f"<Validation for {self.question}: {listed}>"

    @property
    def scores(self) -> pd.Series:
        """The ``elpd`` and ``rmse``, with standard errors (``elpd_se`` and so on).

        Yes/no and binomial responses add the ``brier`` score and ``auc``.
        """
        return pd.Series(accuracy(self.rows), name=self.question)


class Fold(NamedTuple):
    """The positions of some rows, and draws from a refit without them."""

    rows: np.ndarray
    flat: Draws


class RefitOptions(NamedTuple):
    """What `cross_validate` and `select` both take."""

    draws: int
    seed: int
    threads: int
    prob: float

    @classmethod
    def checked(
        cls, fit: Fit, draws: int, seed: int | None, threads: int | None, prob: float
    ) -> "RefitOptions":
        """Refuse what cannot be used, and take from the fit what is not given."""
        if not isinstance(fit, Fit):
            raise InputError(f"fit must be the result of shrinkage.fit, not {type(fit).__name__}.")
        if fit.is_submodel:
            raise InputError(
                "A submodel cannot be refitted: it has no prior, and all the rows chose its "
                "predictors. Its held-out figures are in the performance of the selection."
            )
        seed = fit.seed if seed is None else seed
        threads = fit.threads if threads is None else threads
        require_count("draws", draws, 10)
        require_count("seed", seed, 0)
        require_count("threads", threads, 1)
        summaries.require_share(prob)
        return cls(draws, seed, threads, prob)


def cross_validate(
    fit: Fit,
    folds: Folds = 10,
    draws: int = 250,
    seed: int | None = None,
    *,
    by: By = None,
    threads: int | None = None,
    prob: float = PROB,
) -> Validation:
    """Predict every row from a refit that left it out.

    Each refit learns its standardisation and transforms from its own rows.

    Parameters
    ----------
    fit
        The model, which must not be a submodel from `select`.
    folds
        How many parts the rows or groups are dealt into, or each row's part. Rare outcomes are
        spread evenly. Equal seeds and rows give equal folds, whatever the model or likelihood.
    draws
        Draws in each of a refit's four chains. It samples on, up to 20 times as long, until its
        predictive draws for ten held-out rows have R-hat at most 1.01 and ESS of at least 400.
    seed, threads
        The seed, and how many refits run at once: by default those of ``fit``.
    by
        A column of the table, a grouping, or a label for each row. Whole groups are then held out,
        their effects are integrated over, and standard errors count groups. Without it, a model
        with groups is judged on new rows of the groups that it knows, which is an easier task.
    prob
        The probability of the held-out rows' intervals.
    """
    options = RefitOptions.checked(fit, draws, seed, threads, prob)
    validation, _ = validate(fit.spec, split(fit.design, folds, by, options.seed), options)
    for note in convergence_notes(validation.diagnostics):
        warnings.warn(FitWarning(note), stacklevel=2)
    return validation


def validate(
    spec: Specification, parts: Partition, options: RefitOptions
) -> tuple[Validation, list[Fold]]:
    """Refit without each fold in turn, and score the rows left out."""

    def task(rows: np.ndarray, seed: int) -> tuple[Fold, pd.DataFrame, pd.Series]:
        training, held_out = hold_out(spec, rows)
        flat, diagnostics = _refit(training, held_out, options.draws, seed)
        kept = thin(flat, max(FEW_DRAWS, KEPT_VALUES // len(spec.design.y)))
        return Fold(rows, kept), assess(flat, held_out, options.prob), diagnostics

    held = [np.flatnonzero(parts.fold == each) for each in range(parts.fold.max() + 1)]
    folds, tables, checks = zip(*fan_out(task, held, options.seed, options.threads), strict=True)
    rows = pd.concat(tables).iloc[row_order(folds)].assign(fold=parts.fold, unit=parts.unit)
    return Validation(rows, parts.question, summaries.worst_of(checks)), list(folds)


def row_order(folds: Iterable[Fold]) -> np.ndarray:
    """Give the positions that put the folds' rows, end to end, back in the design's order."""
    return np.argsort(np.concatenate([fold.rows for fold in folds]))


def hold_out(spec: Specification, rows: np.ndarray) -> tuple[Specification, Design]:
    """Split off some rows. Among them, a group that the other rows lack counts as unseen."""
    training, held_out = spec.holding_out(rows)
    terms = []
    for term, trained in zip(held_out.group_terms, training.design.group_terms, strict=True):
        seen = np.isin(term.codes, trained.codes)
        terms.append(replace(term, codes=np.where(seen, term.codes, -1 - term.codes)))
    return training, replace(held_out, group_terms=tuple(terms))


def _refit(spec: Specification, held_out: Design, draws: int, seed: int) -> tuple[Draws, pd.Series]:
    """Sample until the predictions converge, which can be long before the coefficients do."""
    order = np.argsort(held_out.y)
    watched = held_out.rows(order[:: math.ceil(len(order) / WATCHED_ROWS)])

    def watch(so_far: Draws) -> Draws:
        predicted = _predictive_draws(prediction.flatten(so_far), watched, seed)
        return {"prediction": predicted.T.reshape(*so_far["intercept"].shape, -1)}

    try:
        fit = quiet_fit(spec, seed, draws=draws, max_draws=LONGEST * draws, watch=watch)
    except ConvergenceError as error:
        fit = error.fit
    diagnostics = worst(mixing(watch(fit.draws)), fit.divergences, fit.draws["intercept"].size)
    flat = thin(fit.flat, SCORED_DRAWS, [*PREDICTIVE, "coefficient"])
    return _mirrored(spec, flat), diagnostics


def _mirrored(spec: Specification, flat: Draws) -> Draws:
    """Pair the draws as opposites in what the rows cannot see, such as a level that they lack.

    That part is drawn from its prior, which is symmetric, and can be so wide that the Monte Carlo
    error of its mean would swamp every other error.
    """
    # 1. The columns whose prior the data cannot have changed: unshrunk, or all but zero.
    x = spec.columns.matrix()
    mean, sd = spec.fixed
    tiny = 1e-9 * spec.spread
    free = ~spec.columns.shrunk | (np.maximum(x.max(axis=0), -x.min(axis=0)) < tiny)

    # 2. V: the directions among them that the rows can see, once the prior is whitened.
    _, sizes, axes = np.linalg.svd(np.linalg.qr(x[:, free] * sd[free], "r"), full_matrices=False)
    seen = axes[sizes > tiny * np.sqrt(len(x))]

    # 3. Move each draw w2 of the second half by -(I - V'V)(w1 + w2), where w1 is its partner.
    by_column = flat["coefficient"] if "coefficient" in flat else flat["beta"] / spec.columns.units
    white = ((by_column - mean) / sd)[:, free]
    half = len(white) // 2
    sums = white[:half] + white[half : 2 * half]
    change = np.zeros_like(by_column)
    change[half : 2 * half, free] = (sums @ seen.T @ seen - sums) * sd[free]
    step = spec.columns.coefficients(change)
    intercept = flat["intercept"] - step @ spec.columns.centre
    return flat | {"beta": flat["beta"] + step, "intercept": intercept}


def _predictive_draws(flat: Draws, design: Design, seed: int) -> np.ndarray:
    """Draw (row, draw) responses, in which each parameter counts as much as it does in a score."""
    rng = np.random.default_rng(seed)
    family = design.family
    size = design.size[:, None]
    eta = prediction.linear_predictor(flat, design)
    variance = prediction.unknown_variance(flat, design)
    if variance is not None:
        eta += np.sqrt(variance) * rng.normal(size=eta.shape)
    if family.discrete:
        eta = np.minimum(eta, MOST_LOG_COUNT - np.log(size))
    values = family.distribution(size, eta, *family.parameters(flat)).rvs(eta.shape, rng)
    if family.discrete:
        values = values + rng.random(eta.shape)  # R-hat needs ranks without ties
    return values


def thin(flat: Draws, count: int, names: Iterable[str] = PREDICTIVE) -> Draws:
    """Copy at most ``count`` evenly spaced draws, by default of what predictions need."""
    have = len(flat["intercept"])
    chosen = np.linspace(0, have, min(count, have), endpoint=False).astype(int)
    return {name: flat[name][chosen] for name in names if name in flat}


def convergence_notes(diagnostics: pd.Series) -> list[Note]:
    """Say so if a fold's predictions have not converged."""
    if diagnostics["converged"]:
        return []
    ess = min(diagnostics["ess_bulk"], diagnostics["ess_tail"])
    sentence = (
        f"A fold's predictions have not converged: R-hat {diagnostics['r_hat']:.3f}, "
        f"ESS {ess:.0f}, {diagnostics['divergences']:,} divergences. Raise draws."
    )
    return [Note("fold_not_converged", (), sentence)]
