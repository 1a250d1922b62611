"""Under its usual schedule, the collapsed sampler's draws follow the posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from marks import long_but, thorough_but
from oracles import (
    DISPERSED,
    FAMILIES,
    MIXTURES,
    PRIORS,
    AnyMixture,
    LightTailed,
    assert_agreement,
    calibration_p_value,
    importance_sample,
    quantities,
    specification,
    weights,
)
from scipy.stats import multivariate_normal

import shrinkage as sk
from shrinkage.fitting import sample
from shrinkage.model.parameters import draw_prior
from shrinkage.sampling.collapsed import problem, schedule
from shrinkage.sampling.collapsed.sampler import CollapsedSampler

SLAB_ALONE = AnyMixture(5)
every_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)


@pytest.mark.parametrize("prior", long_but([4], PRIORS), ids=lambda prior: type(prior).__name__)
@pytest.mark.parametrize(("rows", "columns"), long_but([0], [(14, 4), (7, 16)]))
def test_calibration(prior, rows, columns):
    spec = specification(prior, (rows, columns), "+ f + (1|g)", exempt=["x2"])
    assert calibration_p_value(spec, 300) > 0.001


@pytest.mark.long
@pytest.mark.parametrize(
    ("prior", "shape"),
    [
        (sk.Ridge(0.5), (40, 72)),
        (sk.Lasso(0.5), (40, 72)),
        (sk.R2D2(), (40, 72)),
        (sk.Horseshoe(0.1), (40, 72)),
        (sk.RegularizedHorseshoe(3), (24, 120)),
    ],
    ids=repr,
)
def test_calibration_of_the_schedules_for_larger_tables(prior, shape):
    assert calibration_p_value(specification(prior, shape, "+ (1|g)"), 100, 300, 10) > 0.001


@pytest.mark.parametrize(
    "terms", long_but([1], ["+ (x0|g)", "+ (x0||g) + (1|k)", "+ (x0 + x1|g) + (1|h)"])
)
def test_calibration_of_group_terms(terms):
    assert calibration_p_value(specification(PRIORS[4], (30, 3), terms), 200) > 0.001


@pytest.mark.parametrize("likelihood", long_but([1], FAMILIES))
def test_calibration_of_families(likelihood):
    light = {"sigma_prior": sk.HalfNormal(1)} if likelihood in DISPERSED else {}
    spec = specification(LightTailed(), (30, 3), "+ (1|g)", likelihood, **light)
    assert calibration_p_value(spec, 150, 300, 10) > 0.001


@pytest.mark.long
@pytest.mark.parametrize(
    ("likelihood", "prior", "intercept"),
    [
        ("bernoulli", sk.Normal(0, 8), 0),
        ("bernoulli", sk.Horseshoe(0.3), -4),
        ("poisson", LightTailed(), -4),
    ],
    ids=["separated", "rare", "rare counts"],
)
def test_calibration_at_the_extremes(likelihood, prior, intercept):
    spec = specification(prior, (30, 3), "", likelihood, intercept_prior=sk.Normal(intercept, 1))
    assert calibration_p_value(spec, 150, 400, 20) > 0.001


def test_calibration_notices_effects_that_are_too_tight(monkeypatch):
    named = CollapsedSampler._named
    monkeypatch.setattr(
        CollapsedSampler, "_named", lambda self, r: named(self, r._replace(effects=r.effects / 2))
    )
    assert calibration_p_value(specification(sk.Normal(), terms="+ (1|g)"), 300) < 0.001


def marginal_importance_sample(spec, count=100_000):
    """Weigh draws of the scales from the prior by the dense marginal likelihood."""
    design, rng = spec.design, np.random.default_rng(0)
    draws, rows = draw_prior(spec, count, rng), len(design.y)
    sd = spec.fixed[1] * (spec.mixture.sd(draws) if spec.mixture else np.ones((count, 1)))
    pairs = (design.x[:, None] * design.x).reshape(-1, design.x.shape[1])
    cov = (sd**2 @ pairs.T).reshape(count, rows, rows) + spec.intercept.sigma**2
    noise = draws.get("sigma", np.ones(count))[:, None] * design.size
    cov += np.eye(rows) * noise[..., None] ** 2
    offsets = np.zeros((count, rows))
    for term in design.group_terms:
        cov += draws["tau"][:, None, None] ** 2 * (term.codes[:, None] == term.codes)
        offsets = draws["u"][:, term.codes]
    gap = design.y - spec.intercept.mu - design.x @ spec.fixed[0]
    # A draw from the prior, corrected by what it would have missed, is one from the posterior.
    missed = design.y - draws["intercept"][:, None] - draws["beta"] @ design.x.T - offsets
    missed -= noise * rng.normal(size=missed.shape)
    solved = np.linalg.solve(cov, np.stack(np.broadcast_arrays(gap, missed), axis=-1))
    values = {name: draws[name] for name in (*spec.scales, "tau") if name in draws}
    values["beta"] = draws["beta"][:, 1] + sd[:, 1] ** 2 * (solved[..., 1] @ design.x[:, 1])
    return values, weights(-(solved[..., 0] @ gap + np.linalg.slogdet(cov)[1]) / 2)


@every_prior
@pytest.mark.parametrize(
    "options",
    thorough_but(
        [1], [{}, {"shape": (7, 16)}, {"shape": (7, 16), "terms": "+ (1|g)", "known_sd": "se"}]
    ),
    ids=["narrow", "wide", "known"],
)
def test_quantiles_equal_those_of_importance_sampling(prior, options):
    spec = specification(prior, **options)
    flat = sample(spec, draws=10_000, seed=1, check=False, progress=False).flat
    assert_agreement(flat | {"beta": flat["beta"][:, 1]}, *marginal_importance_sample(spec), 2000)


REGIMES = {
    "narrow": {"shape": (8, 4)},
    "light": {"shape": (8, 4), "terms": "+ (1|g)"},
    "wide": {"shape": (6, 14)},
    "rotated": {"shape": (6, 24)},
    "stand-in": {"shape": (10, 3), "likelihood": "bernoulli"},
    "wide stand-in": {"shape": (6, 16), "likelihood": "bernoulli"},
}
MIXED = [(name, regime) for name in MIXTURES for regime in REGIMES]


@pytest.mark.parametrize(("name", "regime"), long_but([27, 176, 238], MIXED))
def test_every_shape_of_mixture_in_every_regime(name, regime, monkeypatch):
    if regime == "light":
        monkeypatch.setattr(schedule, "LEAST_LIGHT_SIDE", 1)
    options = REGIMES[regime]
    if "likelihood" not in options:
        options = options | {"sigma_prior": sk.InverseGammaVariance(3, 4)}
    spec = specification(AnyMixture(list(MIXTURES).index(name) + 1), **options)
    draws = 40_000 if regime == "wide stand-in" else 3000  # its global scale moves slowly
    weighed = 1_000_000 if regime == "light" else 150_000  # a small sigma is rare in the prior
    flat = sample(spec, draws=draws, seed=1, check=False, progress=False).flat
    assert_agreement(quantities(spec, flat), *importance_sample(spec, weighed), least_ess=500)


def test_a_prior_can_be_stated_for_a_scale_and_not_its_square():
    gamma = sk.priors.Gamma(3, 2)
    spec = specification(sk.Ridge(), terms="+ (1|g)", sigma_prior=gamma, tau_prior=gamma)
    flat = sample(spec, draws=5000, seed=1, check=False, progress=False).flat
    assert_agreement(flat | {"beta": flat["beta"][:, 1]}, *marginal_importance_sample(spec))


def test_conjugate_posterior():
    spec = specification(sk.Normal(0.2, 0.7), (7, 16), known_sd="se")
    design, fit = spec.design, sample(spec, draws=10_000, seed=1)
    x = np.column_stack([np.ones(7), design.x]) / design.size[:, None]
    prior_mean, prior_precision = np.r_[0.5, [0.2] * 16], np.r_[1 / 2.25, [1 / 0.49] * 16]
    cov = np.linalg.inv(x.T @ x + np.diag(prior_precision))
    mean = cov @ (x.T @ (design.y / design.size) + prior_precision * prior_mean)
    draws = np.column_stack([fit.flat["intercept"], fit.flat["beta"]])
    exact = multivariate_normal(mean, cov)
    assert np.all(abs(draws.mean(axis=0) - mean) < 4.5 * np.sqrt(np.diag(cov) / len(draws)))
    assert -exact.logpdf(draws).mean() == pytest.approx(exact.entropy(), abs=0.07)


def summary_in_logs(fit):
    """Under a slab the global scale keeps its prior's Cauchy tail, so only its log has a mean."""
    logs = {name: np.log(fit.draws[name]) for name in fit.spec.scales if name == "global_scale"}
    return sk.Fit(fit.spec, fit.draws | logs, "collapsed", 1).summary()


def assert_same_means(first_fit, second_fit):
    first = summary_in_logs(first_fit)
    second = summary_in_logs(second_fit)
    error = second["sd"] * np.sqrt(1 / first["ess_bulk"] + 1 / second["ess_bulk"])
    assert (abs(first["mean"] - second["mean"]) < 4.5 * error).all()


@pytest.mark.parametrize(
    "prior", [sk.Normal(0.05, 0.2), sk.Ridge(), SLAB_ALONE], ids=["Normal", "Ridge", "slab"]
)
@pytest.mark.parametrize(
    ("rows", "group"), thorough_but([0], [(12, None), (26, None), (60, None), (12, "g")])
)
def test_principal_components_change_nothing(prior, rows, group):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(rows, 26))).add_prefix("x")
    table["x0"] += table["x1"]
    table = (table - table.mean()) / table.std(ddof=0)
    labels = {"g": np.arange(rows) % 3} if group else {}
    spec = sk.fit(table.assign(**labels), "x0", group=group, prior=prior, draws=4, check=False).spec
    rotated = sample(spec, draws=5000, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(problem, "LEAST_ROTATED", np.inf)
        plain = sample(replace(spec), draws=5000, seed=1)
    assert_same_means(rotated, plain)
    np.testing.assert_allclose(
        rotated.summary()["sd"].filter(like="beta"),
        plain.summary()["sd"].filter(like="beta"),
        rtol=0.06,
    )


@pytest.mark.thorough
def test_wide_and_narrow_algebra_agree(monkeypatch):
    spec = specification(PRIORS[4], (30, 100), "+ (x0|g)")
    wide = sample(spec, draws=2000, seed=1, check=False)
    monkeypatch.setattr(problem, "_lopsided", lambda *_: True)
    assert_same_means(wide, sample(spec, draws=2000, seed=2, check=False))
