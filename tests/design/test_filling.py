"""Rows that lack a candidate are filled in, fitted and scored."""

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from test_density import density_gaps

import shrinkage as sk
from shrinkage.design.conditional_means import NormalModel
from shrinkage.design.preparation import make_design

pytestmark = pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
SHORT = {"chains": 1, "draws": 500, "check": False}


def correlated(rows, columns, rng):
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return pd.DataFrame(x).add_prefix("x")


def with_gaps(table, rng, share=0.1):
    return table.mask(rng.random(table.shape) < share)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = correlated(300, 5, rng)
    y = 2 * x["x0"] + x["x1"] + rng.normal(size=300)
    x["soil"] = np.where(x["x2"] > 0.5, "sand", rng.choice(["clay", "loam"], 300))
    x["wet"] = pd.array(x["x3"] > 0, "boolean")
    return with_gaps(x, rng).assign(y=y, arm=np.arange(300) % 2)


def test_guesses_and_their_variance_are_those_of_the_normal_model():
    rng = np.random.default_rng(0)
    loadings, beta = rng.normal(size=(9, 4)), rng.normal(size=9)
    model = NormalModel(np.zeros(9), np.ones(9), loadings, ridge=0.01)
    covariance = loadings @ loadings.T + 0.01 * np.eye(9)
    x, gaps = rng.normal(size=(30, 9)), rng.random((30, 9)) < 0.5
    model.fill(x, gaps)
    for row, m, variance in zip(x, gaps, model.variance(gaps, beta[None]), strict=True):
        gain = covariance[m][:, ~m] @ np.linalg.inv(covariance[~m][:, ~m])
        left = covariance[m][:, m] - gain @ covariance[~m][:, m]
        np.testing.assert_allclose(row[m], gain @ row[~m], atol=1e-5)
        assert variance == pytest.approx(beta[m] @ left @ beta[m], abs=1e-6)


@pytest.mark.parametrize(("shape", "shared"), [((200, 50), 0), ((60, 400), 0), ((60, 400), 1)])
def test_guesses_are_nearly_as_good_as_can_be(shape, shared):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) + 3 * shared * rng.normal(size=(shape[0], 1))
    design = make_design(with_gaps(pd.DataFrame(x), rng).assign(y=x[:, 0] ** 2), "y")
    assert np.mean((design.x - x)[design.gaps] ** 2) < 1.2  # the noise, of 1, cannot be guessed


@pytest.mark.parametrize(
    ("model", "options", "needed"),
    [
        ("y", {}, []),
        ("y", {"predictors": ["x0", "soil"]}, []),
        ("y ~ x0 + .", {}, ["x0"]),
        ("y ~ exp(x0) + .", {}, ["x0"]),
        ("y ~ x0 + soil", {}, ["x0", "soil"]),
        ("y", {"exempt": ["soil"]}, ["soil"]),
        ("y ~ .^2", {"exempt": ["x0:x1"]}, ["x0", "x1"]),
        ("y", {"group": "soil"}, ["soil"]),
        ("y", {"incomplete": "drop", "predictors": ["x0", "wet"]}, ["x0", "wet"]),
    ],
)
def test_which_rows_are_fitted_and_scored(table, model, options, needed):
    fit = sk.fit(table, model, **options, **SHORT)
    has_all = table[needed].notna().all(axis=1)
    assert fit.design.index.equals(table.index[has_all])
    scored = fit.predict(table)["mean"].notna()
    assert scored.all() if "group" in options else scored.equals(has_all)


def test_filling_ignores_the_response_the_units_and_the_order_of_rows(table):
    x = make_design(table, "y").x
    np.testing.assert_array_equal(make_design(table.assign(y=table.index % 7), "y").x, x)
    np.testing.assert_allclose(make_design(table[::-1], "y").x[::-1], x, atol=1e-6)
    scaled = make_design(table.assign(x0=1000 * table["x0"] + 5), "y").x
    np.testing.assert_allclose(scaled[:, 1:], x[:, 1:], atol=1e-6)


def test_a_fold_learns_from_its_own_rows(table):
    held = np.arange(60)
    training, held_out = make_design(table, "y").split(held)
    alone = make_design(table.drop(held), "y")
    np.testing.assert_allclose(training.x, alone.x, atol=1e-9)
    np.testing.assert_allclose(held_out.x, alone.encode(table.loc[held]).x, atol=1e-9)


def test_what_is_constant_in_a_group_stays_so():
    rng, group = np.random.default_rng(0), np.arange(240) // 6
    age, sex = rng.normal(size=40)[group], rng.choice(["f", "m"], 40)[group]
    table = with_gaps(correlated(240, 3, rng).assign(age=age, sex=sex), rng)
    table.loc[group == 0, "age"] = np.nan
    table = table.assign(g=group, y=age + rng.normal(size=240))
    design = make_design(table, "y", group="g")
    x = pd.DataFrame(design.x, columns=design.names)
    np.testing.assert_allclose(x.loc[group > 0, "age"], age[group > 0])
    np.testing.assert_array_equal(x["sex=m"], sex == "m")
    assert x.loc[group == 0, "age"].nunique() == 1
    new = design.encode(table.iloc[[10, 10]].assign(age=np.nan, g=[1, "new"]))
    assert new.x[0, 3] == pytest.approx(age[10])
    assert new.gaps[:, 3].tolist() == [False, True]


def test_intervals_widen_for_what_is_unknown_even_if_no_fitted_row_had_gaps():
    rng = np.random.default_rng(0)
    x = correlated(2000, 2, rng)
    fit = sk.fit(x.assign(y=2 * x["x0"] + rng.normal(size=2000)), "y", seed=1)
    found = fit.predict(pd.DataFrame({"x0": [1, np.nan], "x1": 2}))
    # Given x1 = 2, x0 is normal with mean 1 and variance 1.5.
    np.testing.assert_allclose(found["mean"], 2, atol=0.25)
    sd = (found["upper"] - found["lower"]) / 2 / 1.881
    np.testing.assert_allclose(sd, np.sqrt([1, 1 + 4 * 1.5]), rtol=0.1)


@pytest.mark.parametrize("likelihood", ["normal", "poisson"])
def test_sharp_rows_are_neither_blurred_nor_too_sure(likelihood):
    rng, covered, errors = np.random.default_rng(0), [], []
    for seed in range(15):
        x = correlated(200, 6, rng)
        eta = 5 + 0.3 * x.sum(axis=1)
        y = rng.poisson(np.exp(eta)) if likelihood == "poisson" else rng.normal(eta, 0.05)
        table = with_gaps(x, rng).assign(y=y)
        filled, dropped = (
            sk.fit(table, "y", list(x), likelihood=likelihood, incomplete=way, seed=seed, **SHORT)
            for way in ("fill", "drop")
        )
        assert not filled.cautions()
        covered += filled.coefficients().eval("lower < 0.3 < upper").tolist()
        errors.append([np.mean((f.coefficients()["mean"] - 0.3) ** 2) for f in (filled, dropped)])
    assert np.mean(covered) > 0.85
    assert np.divide(*np.mean(errors, axis=0)) < 1.2


@pytest.mark.parametrize(
    "likelihood", thorough_but([0], ["normal", "poisson", "negative_binomial"])
)
def test_the_pymc_model_weighs_the_rows_too(likelihood):
    rng = np.random.default_rng(0)
    x = correlated(30, 2, rng)
    table = with_gaps(x, rng, 0.2).assign(y=rng.poisson(np.exp(8 + x["x0"] / 4)))
    spec = sk.fit(table, "y", likelihood=likelihood, prior=sk.Normal(), **SHORT).spec
    assert spec.design.weight.min() < 0.5
    assert np.ptp(density_gaps(spec)) < 1e-6


def test_a_saved_fit_and_a_submodel_fill_as_they_did(table, tmp_path):
    fit = sk.fit(table.assign(g=table.index % 10), "y", group="g", seed=1)
    small = sk.select(fit, folds=3).submodel
    assert small.design.predictors == ["x0", "x1"]
    for each in (fit, small):
        each.save(tmp_path / "fit.nc")
        loaded = sk.load(tmp_path / "fit.nc")
        new = table.assign(g=3)[each.design.columns]
        pd.testing.assert_frame_equal(loaded.predict(new), each.predict(new))
        np.testing.assert_allclose(loaded.design.x, each.design.x)
        np.testing.assert_array_equal(loaded.design.weight, each.design.weight)
        assert loaded.design.filled == each.design.filled


def test_notes_say_what_was_filled_and_how_dropped_rows_differ(table):
    def notes(rows):
        return {note.kind: note for note in make_design(rows, "y").notes()}

    assert f"{table['x0'].isna().sum()} in 'x0'" in str(notes(table)["filled"])
    assert "dropped_alike" in notes(table.assign(y=table["y"].mask(table.index % 7 == 0)))
    by_soil = notes(table.assign(y=table["y"].mask(table["soil"] == "sand")))
    assert {"soil", "x2"} <= set(by_soil["dropped_differ"].columns)


def test_gaps_hide_neither_a_leak_nor_an_implied_column(table):
    table = table.assign(copy=table["y"].mask(table.index % 3 == 0), x0=0, x1=0)
    table["light"] = (table["soil"] == "sand").mask(table["soil"].isna() | (table.index < 9))
    design = make_design(table, "y")
    assert [note.columns for note in design.notes() if note.kind == "leak"] == [("copy",)]
    assert "implied by 'soil'" in design.set_aside["light"]


def test_an_empty_column_is_set_aside_and_a_wrong_option_refused(table):
    assert "empty" in make_design(table.assign(z=np.nan), "y", ["x0", "z"]).set_aside["z"]
    with pytest.raises(sk.InputError, match='"fill" or "drop"'):
        sk.fit(table, "y", incomplete="impute")


def test_a_level_seen_only_in_filled_rows_is_not_called_redundant():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["y", "a", "b"])
    table["kind"] = ["rare"] * 4 + ["this", "that"] * 38
    table.loc[:5, "a"] = np.nan

    def redundant(table):
        notes = make_design(table, "y").notes()
        return [note.columns for note in notes if note.kind == "redundant"]

    assert redundant(table) == []
    with_total = table.drop(columns="kind").assign(c=table["a"] + table["b"])
    assert redundant(with_total) == [("a", "b", "c")]


@pytest.mark.parametrize("noise_columns", [0, 30])
@pytest.mark.parametrize(("digits", "chances"), [(12, 3), (3, 3), (12, 1)])
def test_guesses_do_not_make_a_predictor_of_a_total_less_its_parts(noise_columns, digits, chances):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4 + noise_columns))).add_prefix("x")
    table["total"] = (table["x0"] + table["x1"]).round(digits)
    table["dose"] = table["x0"] + rng.normal(size=200)
    table["y"] = table["dose"] + table["x0"] + rng.normal(size=200)
    parts = ["x0", "x1", "total"]
    gaps = rng.random((200, chances)) < 0.1  # with one, a row lacks all three or none
    table[parts] = table[parts].mask(np.broadcast_to(gaps, (200, 3)))
    found = sk.fit(table, "y ~ dose + .", seed=1).predict(table)
    assert np.std(found["mean"] - table["y"]) < 1.1
    assert (found["upper"] - found["lower"]).max() < 8  # 3.8 for a complete row


def test_a_fold_ignores_a_level_that_only_dropped_rows_have(table):
    table.loc[0, ["soil", "y"]] = ["peat", np.nan]
    design = make_design(table, "y")
    assert design.split(np.arange(5))[0].names == design.names
    assert "peat" not in sk.fit(table, "y", **SHORT).means("soil").index


@pytest.mark.parametrize("likelihood", ["gamma", "negative_binomial"])
def test_what_guesses_miss_is_not_taken_for_dispersion(likelihood):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
    amount = np.exp(8 + 0.3 * table["a"] + table["b"]) * rng.gamma(100, 0.01, 400)
    table["y"] = amount if likelihood == "gamma" else rng.poisson(amount)
    table["b"] = table["b"].mask(rng.random(400) < 0.25)
    fit = sk.fit(table, "y ~ a + .", likelihood=likelihood, seed=1)
    found = fit.summary().loc[["intercept", "beta[a]", "dispersion"], "mean"]
    np.testing.assert_allclose(found, [8, 0.3, 0.1], atol=0.02)
