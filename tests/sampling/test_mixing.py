"""Rare moves earn their place, and chains arrive from a poor start."""

import numpy as np
import pandas as pd
import pytest
from moves import HARD_INPUTS, ess_per_draw

import shrinkage as sk
from shrinkage.families import FAMILIES
from shrinkage.fitting import prepare
from shrinkage.sampling.collapsed import schedule, terms

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")


@pytest.mark.parametrize(
    ("work", "move"),
    [
        ("twins", "twin_exchange"),
        ("singletons", "variance_partition"),
        ("nested", "nested_centring"),
        ("school slopes", "nested_centring"),
        ("growth curves", "whitened_walk"),
        ("separated, Horseshoe", "dilation"),
        ("rare events", "prior_crank_nicolson"),
    ],
)
def test_a_rare_move_gains_much_on_its_own_table(work, move):
    spec, _ = prepare(**HARD_INPUTS[work]())
    usual = ess_per_draw(spec)
    assert usual > 0.05
    assert usual > 4 * ess_per_draw(spec, move)


@pytest.mark.thorough
def test_focused_swaps_gain_much_on_a_spectrum():
    spec, _ = prepare(sk.datasets.gasoline(), "octane")
    assert ess_per_draw(spec) > 2 * ess_per_draw(spec, "informed_swap")


def test_levels_as_columns_gain_much_where_groupings_can_stand_in_for_a_predictor(monkeypatch):
    spec, _ = prepare(**HARD_INPUTS["years and people"]())
    usual = ess_per_draw(spec)
    monkeypatch.setattr(terms, "MOST_LEVEL_COLUMNS", 0)
    assert usual > 4 * ess_per_draw(spec)


def test_separated_data_mix_under_the_default_prior():
    table = HARD_INPUTS["separated, Normal"]()["table"]
    assert ess_per_draw(prepare(table, "y ~ x0 + x1 + x2")[0]) > 0.15


@pytest.mark.parametrize(("level", "dispersion"), [(1e6, 0.02), (1e9, 0.001), (1e12, 1.0)])
def test_large_counts_are_fitted_and_replicated(level, dispersion):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=60)
        y = rng.poisson(level * np.exp(0.3 * x) * rng.gamma(dispersion**-2, dispersion**2, 60))
        fit = sk.fit(
            pd.DataFrame({"x": x, "y": y}), "y ~ x", likelihood="negative_binomial", seed=seed
        )
        assert fit.flat["intercept"].mean() == pytest.approx(np.log(level), abs=0.6 * dispersion)
        assert np.median(fit.replicate()) == pytest.approx(np.median(y), rel=0.4)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_no_likelihood_rises_again_far_from_the_data(family):
    y = np.array([1e6])
    size = np.array([1e7 if family.bounded else 1e3])
    distances = np.geomspace(30, 1e9, 200)
    eta = family.row_estimate(y, size) + np.r_[0, distances, -distances]
    with np.errstate(over="ignore"):
        heights = family.log_kernel(y, size, eta, 1.0, 30.0)[0]
    assert (heights[1:] < heights[0]).all()


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_counts_can_be_drawn_whatever_the_mean(name):
    eta, dispersion = np.meshgrid([-800.0, 0, 40, 45, 800], [1e-6, 1, 300])
    counts = FAMILIES[name].distribution(1.0, eta, 1.0, dispersion).rvs(random_state=1)
    assert (counts[:, 0] == 0).all()
    assert (counts[0, 2:] > 1e16).all()


def test_the_manual_prints_the_schedule(request):
    assert schedule.table() in (request.config.rootpath / "book/sampler.md").read_text("utf-8")
