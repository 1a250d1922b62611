"""Student-t noise gives a mode for each cluster of rows. The draws must share them out rightly."""

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logsumexp

import shrinkage as sk
from shrinkage.diagnostics import mixing

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
PRIORS = {
    "intercept_prior": sk.Normal(0, 50),
    "sigma_prior": sk.HalfCauchy(5),
    "standardize": False,
}
NU = stats.gamma(2, scale=10)


def fit(table, formula, seed=1, **options):
    return sk.fit(table, formula, likelihood="student_t", seed=seed, **PRIORS, **options)


def log_weights(residuals):
    """Integrate sigma and nu out on a grid, for each row of residuals; give also that of nu."""
    sigma, nu = np.geomspace(0.3, 30, 40), np.geomspace(0.15, 120, 24)
    by_nu = []
    for each in nu:
        squares = (residuals[..., None] / sigma) ** 2
        heights = -(each + 1) / 2 * np.log1p(squares / each).sum(axis=1)
        heights += residuals.shape[1] * (stats.t.logpdf(0, each) - np.log(sigma))
        heights += stats.halfcauchy.logpdf(sigma, scale=5) + np.log(sigma)
        by_nu.append(logsumexp(heights, axis=1) + NU.logpdf(each) + np.log(each))
    return logsumexp(by_nu, axis=0), nu, np.array(by_nu)


def quadrature(y):
    """Give a grid of locations and of nu, and their posterior probabilities."""
    grid = np.arange(y.min(), y.max(), 0.1)
    _, nu, heights = log_weights(y - grid[:, None])
    heights += stats.norm.logpdf(grid, 0, 50)
    return grid, nu, np.exp(heights - logsumexp(heights))


def assert_share(indicator, expected):
    ess = mixing({"share": indicator.astype(float)})["ess_bulk"].item()
    assert ess > 200
    assert abs(indicator.mean() - expected) < 4.5 * np.sqrt(expected * (1 - expected) / ess) + 0.005


def clusters(first, second, gap):
    noise = np.random.default_rng(1).normal(size=first + second)
    return noise + gap * (np.arange(len(noise)) >= first)


@pytest.mark.parametrize(("first", "second", "gap"), [(70, 30, 30), (30, 70, 60), (24, 16, 90)])
@pytest.mark.parametrize("chains", thorough_but([1], [1, 4]))
def test_the_main_mode_is_found(first, second, gap, chains):
    y = clusters(first, second, gap)
    grid, nu, mass = quadrature(y)
    flat = fit(pd.DataFrame({"y": y}), "y ~ 1", chains=chains).flat
    assert np.median(flat["intercept"]) == pytest.approx(mass.sum(axis=0) @ grid, abs=0.1)
    assert np.median(flat["nu"]) == pytest.approx(mass.sum(axis=1) @ nu, rel=0.1)


def test_a_heavy_tailed_mode_and_a_wide_one_are_mixed():
    def heavy_share(gap):
        _, nu, mass = quadrature(clusters(70, 30, gap))
        return mass[nu < 2].sum()

    gap = brentq(lambda gap: heavy_share(gap) - 0.5, 6, 15, xtol=0.02)
    expected = heavy_share(gap)
    assert 0.2 < expected < 0.8
    draws = fit(pd.DataFrame({"y": clusters(70, 30, gap)}), "y ~ 1").draws
    assert_share(draws["nu"] < 2, expected)


def test_two_clusters_of_like_size_are_mixed():
    y = clusters(15, 15, 0)
    y[15:] = 150 + 1.05 * y[:15]
    grid, _, mass = quadrature(y)
    expected = mass[:, grid < 75].sum()
    assert mass[:, abs(grid - 75) < 70].sum() < 0.5
    assert_share(fit(pd.DataFrame({"y": y}), "y ~ 1").draws["intercept"] < 75, expected)


def test_no_warp_lands_where_rounding_error_decides():
    y = clusters(15, 15, 0)
    y[15:] = 150 + 1.05 * y[:15]
    for seed in range(12):
        found = fit(pd.DataFrame({"y": y}), "y ~ 1", seed, draws=200, check=False)
        assert found.flat["sigma"].min() > 0.01


def test_a_line_is_not_held_by_a_far_cluster():
    """Least squares, and any reweighting of it, passes through the cluster."""
    rng = np.random.default_rng(2)
    x = np.r_[rng.normal(size=80), rng.normal(12, 0.3, 12)]
    y = np.r_[8 * x[:80], np.full(12, -30.0)] + rng.normal(size=92)
    slopes, intercepts = np.meshgrid(np.arange(-4, 10, 0.15), np.arange(-3, 4, 0.35))
    slopes, intercepts = slopes.ravel(), intercepts.ravel()
    heights = log_weights(y - intercepts[:, None] - slopes[:, None] * x)[0]
    expected = np.exp(heights - logsumexp(heights)) @ slopes
    assert expected > 7
    found = fit(pd.DataFrame({"x": x, "y": y}), "y ~ x", prior=sk.Normal(0, 50))
    assert found.flat["beta"].mean() == pytest.approx(expected, abs=0.05)


def test_the_main_mode_is_found_beside_group_effects():
    rng = np.random.default_rng(3)
    group = np.arange(200) % 10
    y = rng.normal(0, 15, 10)[group] + rng.normal(size=200) + 40 * (np.arange(200) >= 140)
    found = fit(pd.DataFrame({"y": y, "g": group}), "y ~ (1 | g)", tau_prior=sk.HalfNormal(30))
    assert found.flat["sigma"].mean() < 2


@pytest.mark.parametrize("formula", ["y ~ (1 | g)", "y ~ g"])
def test_one_group_with_two_clusters_visits_both(formula):
    """Given the rest, the group's level has one dimension; average its quadrature over draws."""
    rng = np.random.default_rng(4)
    group = np.arange(120) // 10
    y = rng.normal(size=12)[group] + 0.1 * rng.standard_t(2, 120)
    y[-10:] = np.repeat([-1.0, 1.5], 5) + 0.1 * np.tile(rng.normal(size=5), 2)
    table = pd.DataFrame({"y": y, "g": np.array(list("abcdefghijkl"))[group]})
    grouped = "|" in formula
    priors = {"tau_prior": sk.HalfNormal(2)} if grouped else {"prior": sk.Normal(0, 2)}
    found = fit(table, formula, **priors)
    level = found.draws["intercept"] + found.draws["u" if grouped else "beta"][..., -1]

    few = {name: values[:: len(values) // 300] for name, values in found.flat.items()}
    grid = np.linspace(-2, 2.5, 300)[:, None]
    heights = stats.norm.logpdf(grid, few["intercept"], few["tau"] if grouped else 2)
    for each in y[-10:]:
        heights += stats.t.logpdf(each, few["nu"], grid, few["sigma"])
    expected = np.exp(heights - logsumexp(heights, axis=0))[grid[:, 0] > 0.25].sum(axis=0).mean()
    assert 0.2 < expected < 0.8
    assert_share(level > 0.25, expected)


def test_ties_in_a_rounded_response_are_no_mode():
    y = np.rint(np.random.default_rng(5).normal(3, 1, 200))
    assert fit(pd.DataFrame({"y": y}), "y ~ 1").flat["sigma"].min() > 0.6
