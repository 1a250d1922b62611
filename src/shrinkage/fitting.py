"""`fit`: from a table to checked draws."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from typing import Any

import pandas as pd

from shrinkage.cores import one_blas_thread
from shrinkage.design.advice import refuse_noiseless, refuse_rival_explanations
from shrinkage.design.preparation import make_design
from shrinkage.diagnostics import mixing, shortfall
from shrinkage.errors import ConvergenceError, FitWarning, Note
from shrinkage.model.defaults import Choices, specify
from shrinkage.model.specification import Draws, Specification
from shrinkage.priors import Normal, ScalePrior, ShrinkagePrior
from shrinkage.results.fit import Fit
from shrinkage.results.prediction import flatten
from shrinkage.results.weighting import with_row_weights
from shrinkage.sampling.options import Sampling
from shrinkage.sampling.stopping import check_limits, ever_longer

type Watch = Callable[[Draws], Draws]

TABLE_OPTIONS = (
    "group",
    "exclude",
    "known_sd",
    "trials",
    "exposure",
    "likelihood",
    "real_values",
    "incomplete",
)
PRIOR_OPTIONS = tuple(each.name for each in fields(Choices))
PILOT_DRAWS = 100


def fit(
    table: pd.DataFrame,
    response: str,
    predictors: Sequence[str] | None = None,
    *,
    group: str | None = None,
    exclude: Sequence[str] = (),
    likelihood: str | None = None,
    known_sd: str | None = None,
    trials: str | None = None,
    exposure: str | None = None,
    real_values: Sequence[float] = (),
    incomplete: str = "fill",
    prior: Normal | ShrinkagePrior | None = None,
    intercept_prior: Normal | None = None,
    sigma_prior: ScalePrior | None = None,
    tau_prior: ScalePrior | None = None,
    exempt: Sequence[str] = (),
    exempt_prior: Normal | None = None,
    standardize: bool = True,
    **sampling: Any,
) -> Fit:
    """Fit a Bayesian regression.

    Parameters
    ----------
    table
        One row per observation.
    response
        The column to explain, or a formula such as ``"Reaction ~ Days + (Days | Subject)"``.
    predictors
        Columns of numbers or text factors. None takes every other column but those in ``exclude``,
        identifiers, row counters, dates, free text, and constant or mostly empty columns.
    group
        A column of labels. Each gets an offset ``u`` ~ N(0, ``tau``), as with ``(1 | group)``.
    exclude
        Columns to leave out.
    likelihood
        "normal"; "student_t", with degrees of freedom ``nu`` ~ Gamma(2, 0.1); "bernoulli" or
        "binomial", with a logit link; "poisson" or "negative_binomial" for counts, or "gamma" for
        positive amounts, with a log link. By default "bernoulli" for two values, "binomial" with
        ``trials``, "poisson" with ``exposure``, and otherwise "normal".
    known_sd, trials, exposure
        A column of known standard errors, in place of ``sigma``; of binomial trials; or of the
        time or area over which each count was made.
    real_values
        Values that look like codes for missing, such as -200, but are measurements.
    incomplete
        What to do with a row that lacks a candidate: "fill" it in from the row's other predictors,
        or "drop" the row. One that lacks anything else is always dropped. Either gives a warning.
    prior
        On the coefficients of all terms but the exempt: `Normal`, `Ridge`, `Lasso`, `Horseshoe`,
        `RegularizedHorseshoe` or `R2D2`. All but `Normal` treat a factor's levels alike. By
        default, terms that a formula writes out are *estimated* under a weak prior. Other columns
        are *candidates*, and have ``RegularizedHorseshoe()`` unless they are few.
    intercept_prior, sigma_prior, tau_prior
        By default Normal(0, 5) about the mean response, and HalfStudentT(3, 1) for each scale.
        ``sigma_prior`` is also the prior of ``dispersion``: the coefficient of variation of a
        gamma, or of a negative binomial's rate. A group term's correlations have an LKJ(2) prior.
        Where a slope is correlated with the groups' intercepts, these priors apply at the slope's
        mean, and ``tau`` and ``rho`` are reported there.
    exempt, exempt_prior
        Predictors to estimate whatever the ``prior``, such as a treatment, and their own prior:
        by default the weak one. Shrinking the other predictors does not bias them.
    standardize
        If True, priors apply after the predictors, and a measured response, are centred and
        divided by their (population) standard deviations. If False, the priors that you give apply
        to the columns as they are, so ``tau_prior`` applies where slopes are 0. Draws are in
        the data's units either way, except ``global_scale`` and ``slab_scale``.

    Other Parameters
    ----------------
    method
        "collapsed", which is what the default "auto" means, or "nuts".
    chains, draws, seed
        How many chains (4), draws in each after warm-up (1,000), and the seed that fixes them.
    check
        If True, the default, sample on until every parameter has R-hat at most 1.01 and bulk and
        tail ESS of at least 400. If False, give exactly ``draws`` draws, unchecked.
    max_draws
        The cap for ``check``, per chain: by default 32,000, or 8,000 for NUTS.
    target_accept
        For NUTS: by default 0.99 with a shrinkage prior, 0.95 with groups, and 0.9 otherwise.
    threads
        How many chains run at once; by default one for each core. It never changes the draws.
    progress
        If True, the default, a long run says how it is going.

    Raises
    ------
    InputError
        If the table or an argument cannot be used.
    ConvergenceError
        If the checks still fail at the cap. The draws are in the error's ``fit``.
    """
    given = locals()
    model = {name: given[name] for name in TABLE_OPTIONS + PRIOR_OPTIONS}
    with one_blas_thread():  # idle ones spin for a while, on the cores that the chains need
        spec, options = prepare(table, response, predictors, **model, **sampling)
        _warn(spec.design.notes())
        result = _sample_until_converged(spec, options)
    _warn(result.cautions())
    if options.check and result.divergences:
        advice = (
            f"NUTS diverged {result.divergences:,} times, so the draws may be biased. Raise "
            "target_accept, or leave method out."
        )
        _warn([Note("divergences", (), advice)])
    return result


def prepare(
    table: pd.DataFrame, response: str, predictors: Sequence[str] | None = None, **options: Any
) -> tuple[Specification, Sampling]:
    """Check the arguments of `fit`, and its limits, without sampling."""
    roles = {name: options.pop(name) for name in TABLE_OPTIONS if name in options}
    priors = {name: options.pop(name) for name in PRIOR_OPTIONS if name in options}
    sampling = Sampling.given(options)
    design = make_design(table, response, predictors, exempt=priors.get("exempt"), **roles)
    spec = specify(design, Choices(**priors))
    # With local scales each explanation is a mode, and all chains may agree on just one.
    has_modes = spec.mixture and spec.mixture.local_scale
    if sampling.check and (has_modes or priors.get("prior") is None):
        refuse_rival_explanations(design)
    check_limits(spec, sampling)
    return spec, sampling


def sample(spec: Specification, watch: Watch | None = None, **sampling: Any) -> Fit:
    """Fit a ready specification, with the sampling options of `fit`, and warn of nothing.

    If ``watch`` is given, what it makes of the draws is checked in place of the parameters.
    """
    options = Sampling.given(sampling)
    check_limits(spec, options)
    return _sample_until_converged(spec, options, watch)


def _sample_until_converged(
    spec: Specification, options: Sampling, watch: Watch | None = None
) -> Fit:
    spec = with_row_weights(spec, partial(_pilot, options=options))
    with closing(ever_longer(spec, options)) as stages:
        for stage in stages:
            result = Fit(spec, stage.draws, stage.method, int(options.seed), options.threads)
            if not options.check:
                return result
            failure = shortfall(mixing(watch(stage.draws))) if watch else result.failure()
            if not failure:
                return result
            if stage.spent == options.draws and not watch:  # more draws would not help
                refuse_rival_explanations(spec.design)
            if stage.spent > 3 * options.draws and not watch:
                refuse_noiseless(spec.design, stage.draws)
            if not stage.last:
                del result  # so that thinning frees the old draws
    # A fault in the model is the likelier cause, and more draws would not mend it.
    advice = " ".join(map(str, result.cautions()))
    advice = advice or "Raise max_draws, or use a more informative prior."
    message = f"No convergence after {stage.spent:,} draws per chain: {failure}. {advice}"
    raise ConvergenceError(message, result)


def _pilot(spec: Specification, options: Sampling) -> Draws:
    """Make a short first fit, which does not depend on the seed."""
    short = replace(options, chains=1, draws=PILOT_DRAWS, seed=0, check=False, max_draws=None)
    with closing(ever_longer(spec, short)) as stages:
        return flatten(next(stages).draws)


def _warn(notes: Iterable[Note | str]) -> None:
    for note in notes:
        warnings.warn(FitWarning(note), stacklevel=3)
