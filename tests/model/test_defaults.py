"""Which terms are estimated and which are shrunk, and that estimated ones are not biased."""

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from scipy.special import expit

import shrinkage as sk
from shrinkage.fitting import prepare
from shrinkage.model.parameters import draw_prior

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
SHORT = {"chains": 1, "draws": 400, "check": False}


def noise(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns + 1))
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, 0])


def written(count):
    return "y ~ " + " + ".join(f"x{j}" for j in range(count))


def least_squares(fit):
    """Give the slopes and their standard errors, from centred and scaled columns."""
    x = fit.design.x - fit.design.x.mean(axis=0)
    y = fit.design.y - fit.design.y.mean()
    inverse = np.linalg.pinv(x / x.std(axis=0)) / x.std(axis=0)[:, None]
    beta = inverse @ y
    variance = np.sum((y - x @ beta) ** 2) / (len(y) - x.shape[1] - 1)
    return beta, np.sqrt(variance * np.sum(inverse**2, axis=1))


@pytest.mark.parametrize(
    ("shape", "model", "options", "estimated", "shrunk"),
    [
        ((40, 4), "y", {}, 0, 0),
        ((39, 4), "y", {}, 0, 4),
        ((400, 21), "y", {}, 0, 21),
        ((39, 4), "y", {"predictors": ["x0", "x1", "x2", "x3"]}, 0, 4),
        ((12, 8), written(8), {}, 8, 0),
        ((42, 21), written(21), {}, 21, 0),
        ((41, 21), written(21), {}, 0, 21),
        ((41, 30), written(30), {"exempt": ["x0"]}, 1, 29),
        ((30, 9), "y ~ x0 + . - x1", {}, 1, 7),
        ((30, 5), "y ~ x0 * .", {}, 1, 8),
        ((30, 9), "y", {"exempt": "x0"}, 1, 8),
        ((400, 3), written(3), {"prior": sk.Lasso()}, 0, 3),
        ((400, 3), written(3), {"prior": sk.Lasso(), "exempt": ["x1"]}, 1, 2),
    ],
)
def test_which_terms_are_shrunk(shape, model, options, estimated, shrunk):
    spec, _ = prepare(noise(*shape), model, **options)
    assert (len(spec.estimated), spec.columns.shrunk.sum()) == (estimated, shrunk)


def test_candidates_count_the_rarer_outcome_and_the_groups():
    table = noise(400, 3)
    assert prepare(table.assign(y=table.index < 29), "y")[0].mixture
    assert not prepare(table.assign(y=table.index < 30), "y")[0].mixture
    for groups, shrunk in [(8, True), (40, False)]:
        label = table.index % groups
        of_groups = table.iloc[label].reset_index(drop=True).assign(y=table["y"], g=label)
        assert bool(prepare(of_groups, "y", group="g")[0].mixture) == shrunk


@pytest.mark.parametrize(
    "terms", ["year + I(year^2) + I(year^3)", "year * soil", "soil / x0", "x0 + twin"]
)
def test_a_written_formula_gives_least_squares(terms):
    rng, table = np.random.default_rng(1), noise(90, 2)
    table["year"] = rng.uniform(1990, 2020, 90)
    table["soil"] = rng.choice(["clay", "loam", "sand"], 90)
    table["twin"] = table["x0"] + table["x1"] / 1e4
    table["y"] += ((table["year"] - 2005) / 12) ** 3 + table["x1"] / 3
    fit = sk.fit(table, f"y ~ {terms}", seed=1)
    beta, se = least_squares(fit)
    np.testing.assert_allclose((fit.coefficients()["mean"] - beta) / se, 0, atol=0.07)
    np.testing.assert_allclose(fit.coefficients()["sd"] / se, 1, atol=0.07)


@pytest.mark.parametrize(
    ("name", "formula", "likelihood", "estimates", "errors"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", "normal", [10.467], [1.546]),
        (
            "quine",
            "Days ~ Eth + Sex + Lrn",
            "negative_binomial",
            [-0.5669, 0.2225, 0.0688],
            [0.1588, 0.1612, 0.1621],
        ),
    ],
    ids=["lmer", "glm.nb"],
)
def test_a_written_formula_agrees_with_r(name, formula, likelihood, estimates, errors):
    fit = sk.fit(getattr(sk.datasets, name)(), formula, likelihood=likelihood, seed=1)
    np.testing.assert_allclose((fit.coefficients()["mean"] - estimates) / errors, 0, atol=0.25)


def test_separation_gives_a_finite_estimate():
    table = noise(40, 1)
    found = sk.fit(table.assign(y=table["x0"] > 0), "y ~ x0", seed=1).coefficients().loc["x0"]
    assert 1 < found["lower"] < found["upper"] < 15


def confounded(rng, rows, columns, groups=None):
    """Ten candidates move both the dose and y; the dose itself does nothing."""
    x, own = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    label = np.arange(rows) % (groups or rows)
    x[:, :10], own = x[label, :10], own[label]
    risk = x[:, :10].sum(axis=1)
    table = pd.DataFrame(x).add_prefix("x").assign(dose=0.45 * risk + 0.7 * own)
    return table.assign(g=label) if groups else table, 0.12 * risk


@pytest.mark.parametrize("prior", [None, sk.Lasso(), sk.Ridge(1e-3), sk.Normal(0, 1e-3)])
@pytest.mark.parametrize("terms", [["dose"], ["arm"], ["dose", "x0"]])
def test_no_prior_on_the_adjusters_moves_an_estimate_from_least_squares(prior, terms):
    rng = np.random.default_rng(0)
    table, eta = confounded(rng, 200, 30)
    table["y"] = rng.normal(eta)
    if "arm" in terms:
        table["arm"] = pd.qcut(table.pop("dose"), 3, labels=list("abc"))
    fit = sk.fit(table, "y", exempt=terms, prior=prior, seed=1)
    beta, se = least_squares(fit)
    asked = np.isin(fit.design.predictors, terms)[fit.design.owners]
    np.testing.assert_allclose(((fit.coefficients()["mean"] - beta) / se)[asked], 0, atol=0.1)


@pytest.mark.parametrize(
    ("rows", "columns", "groups", "likelihood"),
    thorough_but(
        [0],
        [
            (50, 100, None, "normal"),
            (160, 25, 40, "normal"),
            (300, 25, None, "bernoulli"),
            (150, 25, None, "poisson"),
        ],
    ),
)
def test_shrunk_confounders_invent_no_effect(rows, columns, groups, likelihood):
    rng, t = np.random.default_rng(0), []
    for seed in range(16):
        table, eta = confounded(rng, rows, columns, groups)
        table["y"] = {
            "normal": rng.normal(2 * eta),
            "bernoulli": rng.random(rows) < expit(2 * eta),
            "poisson": rng.poisson(np.exp(eta)),
        }[likelihood]
        formula = "y ~ dose + ." + (" + (1 | g)" if groups else "")
        fit = sk.fit(table, formula, likelihood=likelihood, seed=seed, **SHORT)
        t.append(fit.coefficients().eval("mean / sd")["dose"])
    assert abs(np.mean(t)) < 3 / np.sqrt(len(t))


@pytest.mark.parametrize(
    "kind", thorough_but([0], ["counts", "trials", "measurements", "a group for each row"])
)
def test_sharper_rows_do_not_erase_a_candidate_that_varies_between_groups(kind):
    rng, table = np.random.default_rng(1), noise(96, 25)
    site = np.arange(96) if kind == "a group for each row" else np.arange(96) // 4
    offsets = rng.normal(size=site.max() // 2 + 1)
    offsets = np.repeat(0.3 * (offsets - offsets.mean()) / offsets.std(), 2)  # alike in both arms
    table = table.assign(site=site, treated=site % 2)
    eta = 0.6 * table["treated"] + offsets[site]

    def effect(count):
        options = {"likelihood": "poisson"}
        table["y"] = rng.poisson(count * np.exp(eta))
        if kind == "trials":
            table["y"] = rng.binomial(count, expit(eta))
            options = {"trials": "n"}
        if kind == "measurements":
            table["y"] = rng.normal(eta, count**-0.5)
            options = {}
        rows = table.assign(n=count) if kind == "trials" else table
        return sk.fit(rows, "y", group="site", **options, seed=1).coefficients().loc["treated"]

    sharp, sharper = effect(10**4), effect(10**6)
    assert sharper["mean"] == pytest.approx(sharp["mean"], abs=0.05)
    assert sharper["mean"] > 2 * sharper["sd"]
    assert sharper["lower"] < 0.6 < sharper["upper"]


def test_priors_that_differ_are_printed_apart():
    table = noise(60, 10)
    table["x1"] = table["x0"] + table["y"] / 1000 + table["x2"] / 5000
    specs = [
        prepare(table, model, **options)[0]
        for model, options in [
            ("y", {}),
            ("y", {"prior": sk.RegularizedHorseshoe()}),
            ("y", {"prior": sk.RegularizedHorseshoe(), "standardize": False}),
            ("y ~ x3 + .", {}),
            (written(10), {}),
        ]
    ]
    assert len({spec.coefficient_priors for spec in specs}) == len(specs)


def test_a_fold_keeps_the_priors_though_it_has_fewer_rows():
    few, _ = prepare(noise(40, 4), "y")
    assert few.holding_out(np.arange(8))[0].description == few.description


def test_fewer_terms_keep_an_exemption_that_was_spelt_by_its_column():
    spec, _ = prepare(noise(30, 3), "y ~ poly(x0, 2) + x1 + x2", prior=sk.Lasso(), exempt=["x0"])
    assert spec.keeping(["x0", "x1"]).exempt == ("poly(x0, 2)",)


def test_rho_and_tau_are_reported_where_their_priors_apply():
    sleep, formula = sk.datasets.sleepstudy(), "Reaction ~ Days + (Days | Subject)"
    fit = sk.fit(sleep, formula, seed=1)
    prior = draw_prior(fit.spec, 20_000, np.random.default_rng(0))
    lkj_quartiles = [-0.347, 0, 0.347]
    assert np.quantile(prior["rho"], [0.25, 0.5, 0.75]) == pytest.approx(lkj_quartiles, abs=0.02)
    at_mean = prior["u"][:, 0] + 4.5 * prior["u"][:, 1]
    assert np.std(at_mean / prior["tau"][:, 0]) == pytest.approx(1, abs=0.02)

    later = sk.fit(sleep.assign(Days=sleep["Days"] + 2000), formula, seed=1)
    for name in ("tau", "rho"):
        np.testing.assert_allclose(later.flat[name].mean(0), fit.flat[name].mean(0), rtol=0.03)
    new = pd.DataFrame({"Days": [0, 9], "Subject": "new"})
    moved = later.predict(new.assign(Days=new["Days"] + 2000))
    np.testing.assert_allclose(moved, fit.predict(new), rtol=0.03)


@pytest.mark.parametrize("term", ["C(x0) * .", "scale(x0) + .", "poly(x0, 2) * ."])
def test_the_dot_leaves_out_a_column_that_an_estimated_term_spans(term):
    spec, _ = prepare(noise(60, 3).assign(x0=np.arange(60) % 3), f"y ~ {term}")
    assert "x0" not in spec.design.predictors
