"""`Fit`: draws, and all that can be asked of them."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkage import diagnostics
from shrinkage.cores import available_cores
from shrinkage.design import advice
from shrinkage.design.design import Design
from shrinkage.errors import FitWarning, InputError, Note, require_count
from shrinkage.model.specification import PARAMETERS, Draws, Specification
from shrinkage.results import effects, prediction, storage, summaries
from shrinkage.results.cautions import overdispersion

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from arviz_stats.utils import ELPDData

    from shrinkage.results.tree import Derived


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`.

    Attributes
    ----------
    spec
        The data and priors.
    draws
        Arrays shaped (chain, draw, ...), by name.
    method
        The sampler that made them, or "projection" for a submodel from `select`.
    seed
        The seed that repeats the run.
    """

    spec: Specification
    draws: Draws
    method: str
    seed: int
    threads: int = field(default_factory=available_cores)

    def __repr__(self) -> str:
        design = self.design
        chains, draws = self.draws["intercept"].shape
        rows, width = design.x.shape
        yes = f" (yes is {design.outcomes[1]!r})" if design.outcomes else ""
        priors = "a submodel" if self.is_submodel else self.spec.coefficient_priors
        coefficients = f"{width:,} coefficient{'' if width == 1 else 's'}"
        terms = f"{coefficients}, {priors}" if priors else coefficients
        return (
            f"<Fit of {design.response!r}{yes}: {design.likelihood}, {rows:,} rows, "
            f"{terms}, {chains} x {draws:,} {self.method} draws>"
        )

    @property
    def is_submodel(self) -> bool:
        """Whether the draws are projected from a larger fit, and so have no prior of their own."""
        return self.method == "projection"

    @property
    def design(self) -> Design:
        """What was fitted: see its ``set_aside`` columns, and rows ``missing`` and ``dropped``."""
        return self.spec.design

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The fit as an ArviZ DataTree. All but the draws and the data is computed when read.

        Beside the usual groups, ``expected`` holds each row's mean and the noise around it, for
        ``az.bayesian_r2(fit.idata, "mu", "residual_sd", group="expected")``. A transformed response
        stays transformed throughout, as in `model`.
        """
        from shrinkage.results.tree import to_tree  # xarray is slow to import

        return to_tree(self._derived, self.is_submodel)

    @cached_property
    def model(self) -> "pm.Model":
        """The non-centred ``pm.Model``, in the data's units.

        Asking for it adds its helper variables to ``idata.posterior``, since
        ``pm.sample_posterior_predictive`` and ``pm.compute_log_likelihood`` need them.
        """
        self._refuse_submodel("PyMC model")
        from shrinkage.model.definition import build_model
        from shrinkage.results.tree import add_free_variables, row_labels

        model = build_model(self.spec)
        rows = row_labels(self.design)
        model.set_dim("row", len(rows), rows)  # so that PyMC's results line up with idata's groups
        add_free_variables(self.idata, self._derived, model.coords)
        return model

    @cached_property
    def _derived(self) -> "Derived":
        from shrinkage.results.tree import Derived

        return Derived(self.spec, self.draws, self.seed)

    def _refuse_submodel(self, what: str) -> None:
        if self.is_submodel:
            raise InputError(
                f"A submodel has no {what}: its draws are projected from the full fit, which saw "
                "every row. Selection.performance says how well it predicts."
            )

    @cached_property
    def flat(self) -> Draws:
        """The draws with the chains run together."""
        return prediction.flatten(self.draws)

    @property
    def divergences(self) -> int:
        """How many NUTS transitions diverged; the collapsed sampler cannot."""
        return int(np.sum(self.draws.get("diverging", 0)))

    @cached_property
    def _parameters(self) -> Draws:
        return {name: self.draws[name] for name in PARAMETERS if name in self.draws}

    @cached_property
    def _mixing(self) -> pd.DataFrame:
        labels = {name: each for name, (_, each) in self.spec.labels().items()}
        names: list[str] = []
        for name in self._parameters:
            names += [f"{name}[{label}]" for label in labels[name]] if name in labels else [name]
        table = diagnostics.mixing(self._parameters, self.threads)
        return table.set_axis(pd.Index(names, name="parameter"))

    def failure(self) -> str | None:
        """Say which parameter fails the R-hat or ESS check, if any does."""
        return diagnostics.shortfall(self._mixing)

    def diagnostics(self) -> pd.Series:
        """Give the worst ``r_hat``, ``ess_bulk`` and ``ess_tail``, the number of ``divergences``
        and ``draws``, and the verdict ``converged``."""
        return diagnostics.worst(self._mixing, self.divergences, self.draws["intercept"].size)

    def cautions(self) -> list[str]:
        """Say what the draws show to be wrong with the likelihood; `fit` warns of each."""
        found = overdispersion(prediction.flatten(self._parameters), self.design)
        if "sigma" in self.draws and self.draws["sigma"].mean() < 10 * self.spec.noise_floor:
            found = (
                "The predictors reproduce the response: sigma measures only rounding error. "
                + advice.why_noiseless(self.design, self.draws)
            )
        return [found] if found else []

    def summary(self, prob: float = summaries.PROB, *, ratios: bool = False) -> pd.DataFrame:
        """Give each parameter's mean, sd, highest-density interval, R-hat and ESS.

        With ``ratios``, give the intercept and coefficients alone, as `coefficients` does.
        """
        names = ("intercept", "beta") if ratios else self._parameters
        table = pd.concat([self._describe(self.draws[name], None, prob, ratios) for name in names])
        mixing = self._mixing.head(len(table))
        return pd.concat([table.set_axis(mixing.index), mixing], axis=1)

    def coefficients(self, prob: float = summaries.PROB, *, ratios: bool = False) -> pd.DataFrame:
        """Give the mean, sd and highest-density interval of each coefficient, by predictor.

        With ``ratios``, give odds ratios (yes/no, binomial), rate ratios (counts) or the ratios of
        a logged response, as ``ratio``, ``lower`` and ``upper``: the exponentials of the mean and
        of the interval's ends.
        """
        return self._describe(self.draws["beta"], self.design.names, prob, ratios)

    def means(
        self,
        column: str,
        prob: float = summaries.PROB,
        *,
        by: str | None = None,
        at: effects.At | None = None,
        scale: effects.Scale = "response",
        above: float | None = None,
        draws: bool = False,
    ) -> "pd.DataFrame | xr.DataArray":
        """Give adjusted means: set a column in every fitted row, and average the predictions.

        The result has ``mean``, ``sd``, ``lower`` and ``upper`` for each of the column's values.
        The average is over the population of groups too, but a grouping that you name has its own
        effects. With trials or an exposure, a mean is for one unit, and rows count by their size.
        As in `predict`, ``mean`` is a median where a long tail leaves no mean. In a large table,
        rows with nearly equal predictions are merged before they go through the link.

        Parameters
        ----------
        column
            A column that the model uses, or a function in its formula, such as ``I(age >= 65)``.
            A factor or a two-valued number takes each of its values, and any other number its
            quartiles.
        prob
            The probability of the highest-density interval.
        by
            A column within each of whose levels to average. If it is in ``at``, it is set to those
            values instead, and a number with over 20 values is set to its quartiles.
        at
            Values by column, as in ``{"age": [40, 60]}``: those for ``column`` to take, or at which
            to fix others. Another column with several values adds a level to the index.
        scale
            "response" for the response as it was measured, or its probability. "link" for the
            linear predictor, which is the scale of the coefficients.
        above
            A size. It adds the column ``above``, the probability that the result exceeds it.
        draws
            If True, give a DataArray of the draws in place of the table, for any other sum.
        """
        means = self._adjusted_means(column, prob, by, at, scale)
        return self._present(effects.singly(means), prob, scale, False, above, draws)

    def contrasts(
        self,
        factor: str,
        prob: float = summaries.PROB,
        *,
        by: str | None = None,
        at: effects.At | None = None,
        scale: effects.Scale = "link",
        ratios: bool = False,
        above: float | None = None,
        draws: bool = False,
    ) -> "pd.DataFrame | xr.DataArray":
        """Give the difference between every pair of a column's `means`, labelled like "b - a".

        The arguments are those of `means`, but the scale is by default the link's. So for a yes/no
        response this gives differences in log odds, and with ``scale="response"`` in risk. With
        ``ratios`` it gives odds ratios and risk ratios instead, as `coefficients` does, and
        ``above`` is then a ratio too.
        """
        means = self._adjusted_means(factor, prob, by, at, scale)
        for note in effects.unmodelled_subgroups(self.design, factor, by):
            warnings.warn(FitWarning(note), stacklevel=2)
        if ratios:
            means = effects.logarithms(means, self.design, scale)
        return self._present(effects.in_pairs(means), prob, scale, ratios, above, draws)

    def _adjusted_means(
        self, column: str, prob: float, by: str | None, at: effects.At | None, scale: effects.Scale
    ) -> effects.Means:
        if isinstance(prob, str):
            raise InputError(f"To take each level of {prob!r} in turn, write by={prob!r}.")
        summaries.require_share(prob)
        means = effects.adjusted_means(self.design, self.flat, column, by, at, scale)
        for note in effects.extrapolations(self.design, at):
            warnings.warn(FitWarning(note), stacklevel=3)
        return means

    def _present(
        self,
        estimates: effects.Estimates,
        prob: float,
        scale: effects.Scale,
        ratios: bool,
        above: float | None,
        draws: bool,
    ) -> "pd.DataFrame | xr.DataArray":
        if draws:
            return effects.as_array(estimates, len(self.draws["intercept"]), ratios)
        design = self.design
        unbounded = design.transformed or design.family.multiplicative
        long_tailed = unbounded and scale == "response" and not ratios
        return effects.tabulate(
            estimates, design, prob, long_tailed=long_tailed, ratios=ratios, above=above
        )

    def _describe(
        self, draws: np.ndarray, names: list[str] | None, prob: float, ratios: bool
    ) -> pd.DataFrame:
        table = summaries.describe(draws, names, prob)
        if not ratios:
            return table
        effects.require_ratios(self.design)
        return summaries.as_ratios(table)

    def predict(
        self,
        table: pd.DataFrame,
        prob: float = summaries.PROB,
        *,
        noise: bool = True,
        transformed: bool = False,
    ) -> pd.DataFrame:
        """Predict the response of new rows: ``mean``, ``lower`` and ``upper``, on their index.

        A yes/no response gets the probability of yes, with an interval for that probability. A
        count gets its expected value and an interval in whole numbers. Where a long tail leaves
        the expected value without a posterior mean, as for a new group's count when there are few
        groups, ``mean`` is its posterior median. Rows that are `far_outside` raise a `FitWarning`.

        Parameters
        ----------
        table
            Columns are matched by name, in any letter case unless it has under three characters. A
            missing candidate is filled in, unless the fit dropped incomplete rows; a row that lacks
            any other predictor gives NaN. An unseen or missing group label counts as a new group,
            whose effects are integrated over; an unseen level of a factor is refused.
        prob
            The probability of the central interval.
        noise
            If True the interval is for a new observation; if False, for the mean of such rows.
        transformed
            For a formula such as ``log(y) ~ x``: if False predict y, and if True log(y).
        """
        summaries.require_share(prob)
        design = self.design
        untransform = design.transformed and not transformed
        in_mean = not design.family.additive or (untransform and prediction.has_mean(design))
        new = design.encode(table, need_size=noise or in_mean)
        far = pd.Series(advice.far_outside(design, new), table.index, dtype=object)
        far = far[far != ""]
        if len(far):
            sentence = (
                f"{len(far):,} of {len(table):,} rows lie far outside the fitted data, the first "
                f"(row {far.index[0]}) in {far.iloc[0]!r}. Their predictions are extrapolations: "
                "check the units. Fit.far_outside marks them."
            )
            note = Note("far_outside", tuple(far.unique()), sentence)
            warnings.warn(FitWarning(note), stacklevel=2)
        if untransform and not prediction.has_mean(design) and np.ptp(design.log_jacobian):
            sentence = (
                f"With {design.likelihood} noise on {design.response}, {design.response_column!r} "
                "need not have a mean, so the column 'mean' estimates its median."
            )
            note = Note("median", (design.response_column,), sentence)
            warnings.warn(FitWarning(note), stacklevel=2)
        values = prediction.intervals(self.flat, new, prob, noise, untransform=untransform)
        return pd.DataFrame(values, index=table.index, columns=["mean", "lower", "upper"])

    def far_outside(self, table: pd.DataFrame) -> pd.Series:
        """Name, for each new row, a predictor that lies far outside the fitted data, or give ""."""
        found = advice.far_outside(self.design, self.design.encode(table, need_size=False))
        return pd.Series(found, table.index, dtype=str, name="far_outside")

    def replicate(
        self, count: int = 100, seed: int | None = None, *, transformed: bool = False
    ) -> np.ndarray:
        """Simulate the fitted rows' responses ``count`` times, for posterior predictive checks.

        The result is shaped (count, row), and yes is 1. ``transformed`` is as in `predict`.
        """
        require_count("count", count, 1)
        rng = np.random.default_rng(seed)
        design = self.design
        chosen = rng.integers(len(self.flat["intercept"]), size=count)
        flat = {name: self.flat[name][chosen] for name in self._parameters}
        out = np.empty((count, len(design.y)))
        for part in prediction.pieces(len(design.y), count):
            out[:, part] = prediction.simulate(flat, design.rows(part), rng).T
        return out if transformed else design.to_response_scale(out)

    def loo(self) -> "ELPDData":
        """Estimate predictive accuracy by PSIS-LOO: ArviZ's result, with a Pareto k for each row.

        A transformed response is scored on its own scale, so fits of y and log(y) can be compared.
        """
        self._refuse_submodel("LOO score")
        from shrinkage.results.loo import psis_loo

        return psis_loo(self._derived, self.threads)

    def save(self, path: str | Path) -> None:
        """Write the draws, priors and fitted rows to a netCDF file, which ArviZ opens too.

        A failure, such as a full disk, raises `InputError` and leaves any earlier file as it was.
        """
        storage.write(Path(path), self.spec, self.draws, self.method, self.seed)


def load(path: str | Path) -> Fit:
    """Open a fit written by `Fit.save`, in this release or an earlier one. Damage is refused."""
    return Fit(*storage.read(Path(path)))
