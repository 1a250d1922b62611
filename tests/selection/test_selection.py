from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from simulation import sparse_table

import shrinkage as sk
from shrinkage.families import FAMILIES


def test_finds_the_true_predictors_and_keeps_groups(trial_fit, trial):
    chosen = sk.select(trial_fit)
    assert chosen.selected == ["dose", "soil"]
    assert chosen.submodel.design.names == ["dose", "soil=loam", "soil=sand"]
    assert (chosen.entry.loc[["dose", "soil"], 2] == 1).all()
    errors = chosen.predict(trial[["dose", "soil", "farm"]])["mean"] - trial["y"]
    assert errors.std() == pytest.approx(1, abs=0.15)
    assert chosen.performance["rmse"].iloc[-1] == pytest.approx(chosen.reference["rmse"])
    assert chosen.reference["elpd"] == pytest.approx(trial_fit.loo().elpd, abs=5)


def test_validation_sees_through_a_search_of_pure_noise():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 81))).add_prefix("x")
    chosen = sk.select(sk.fit(table, "x0", prior=sk.Ridge(), seed=1), max_size=10)
    assert chosen.size == 0
    assert chosen.performance["rmse"].min() > 0.95 * table["x0"].std()
    assert chosen.predict(table)["mean"].nunique() == 1


def test_search_goes_past_twenty_when_it_must():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(300, 30))).add_prefix("x")
    table["y"] = table.iloc[:, :24].sum(axis=1) + rng.normal(size=300)
    assert sk.select(sk.fit(table, "y", prior=sk.Ridge(), seed=1), folds=5).size == 24


def test_a_duplicate_adds_nothing(trial):
    fit = sk.fit(trial.assign(again=trial["dose"]), "y", group="farm", seed=1)
    ranking = sk.select(fit, folds=3).ranking
    assert {ranking[0], ranking[-1]} == {"dose", "again"}


def test_known_standard_errors(trial):
    fit = sk.fit(trial.assign(se=1 + trial.index % 2 / 4), "y", group="farm", known_sd="se", seed=1)
    assert sk.select(fit, folds=5).selected == ["dose", "soil"]


def test_budgets_equal_an_exhaustive_search():
    table, _ = sparse_table(200, 7, nonzero=5, correlation=0.7, seed=1)
    fit, costs = (
        sk.fit(table, "y", seed=1),
        dict(zip(table.columns[1:], [1, 5, 2, 1, 3, 2, 4], strict=True)),
    )
    mean = fit.predict(table)["mean"]

    def loss(names):
        return np.linalg.lstsq(np.column_stack([np.ones(200), table[list(names)]]), mean)[1][0]

    subsets = [each for size in range(8) for each in combinations(costs, size)]
    for budget, found in sk.select(fit, folds=3, costs=costs).budgets["predictors"].items():
        affordable = [each for each in subsets if sum(map(costs.get, each)) <= budget]
        assert set(found) == set(min(affordable, key=loss))


def test_body_fat_agrees_with_pavone_et_al():
    men = sk.datasets.body_fat(corrected=True).query("case != 39")
    chosen = sk.select(sk.fit(men, "siri", sk.datasets.THIRTEEN_MEASUREMENTS, seed=1))
    assert chosen.ranking[:3] == ["abdomen_cm", "weight_lbs", "wrist_cm"]
    assert chosen.reference["rmse"] == pytest.approx(4.4, abs=0.1)
    assert chosen.performance.loc[2, "rmse"] == pytest.approx(4.5, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_what_only_unseen_groups_need_is_kept(visits, seed):
    chosen = sk.select(sk.fit(visits(seed), "y", group="subject", seed=1), folds=5)
    assert set(chosen.selected) == {"age", "dose"}
    known, new = chosen.references["rmse"].items()
    assert (known[0], new[0]) == ("new rows of known groups", "rows of a new subject")
    assert known[1] < new[1]


def test_by_asks_one_question_and_agrees_with_cross_validate(visits):
    fit = sk.fit(visits(0), "y ~ age + dose + other + (dose | subject)", seed=1)
    chosen = sk.select(fit, folds=4, by="subject")
    assert list(chosen.performances) == ["rows of a new subject"]
    assert chosen.validations[chosen.question].rows.equals(
        sk.cross_validate(fit, 4, by="subject").rows
    )
    assert chosen.rows["elpd"].sum() == pytest.approx(chosen.performance.loc[chosen.size, "elpd"])
    assert chosen.submodel.draws["tau"].shape == fit.draws["tau"].shape


def test_exempt_predictors_are_kept_unless_keep_says_otherwise(trial):
    fit = sk.fit(trial, "y ~ dose + x1 + x2", exempt=["x1"], seed=1)
    chosen = sk.select(fit, folds=3, costs={"dose": 1, "x1": 5, "x2": 1})
    assert (chosen.kept, chosen.selected) == (["x1"], ["x1", "dose"])
    assert list(chosen.performance.index) == list(chosen.entry.columns) == [1, 2, 3]
    assert chosen.budgets.index[0] == 5
    assert all("x1" in each for each in chosen.budgets["predictors"])
    unkept = sk.select(fit, folds=3, keep=[])
    assert unkept.selected == unkept.submodel.design.predictors == ["dose"]


def test_an_interaction_enters_after_its_parts(trial):
    fit = sk.fit(
        trial.assign(y=trial["y"] + 9 * trial["x1"] * trial["x2"]), "y ~ dose + x1 * x2", seed=1
    )
    chosen = sk.select(fit, folds=3, costs=dict.fromkeys(fit.design.predictors, 1))
    assert "x1:x2" in chosen.selected
    prefixes = [chosen.ranking[:size] for size in range(5)]
    for subset in [*prefixes, *chosen.budgets["predictors"]]:
        assert "x1:x2" not in subset or {"x1", "x2"} <= set(subset)
    assert set(sk.select(fit, folds=2, keep="x1:x2").kept) == {"x1", "x2", "x1:x2"}


@pytest.mark.parametrize(
    ("parents", "formula", "yes_or_no"),
    thorough_but(
        [0], [("cf", "y ~ .^2", False), ("cf", "y ~ .^2", True), ("cef", "y ~ .^3", False)]
    ),
)
def test_an_interaction_is_found_without_main_effects(parents, formula, yes_or_no):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    y = 2 * table[list(parents)].prod(axis=1) + rng.normal(size=300)
    fit = sk.fit(table.assign(y=y > 0 if yes_or_no else y), formula, seed=1)
    needed = {":".join(each) for size in (1, 2, 3) for each in combinations(parents, size)}
    costs = dict.fromkeys(fit.design.predictors, 1)
    chosen = sk.select(fit, folds=3, max_size=8, costs=costs)
    assert set(chosen.selected) == needed
    assert set(chosen.budgets.loc[len(needed), "predictors"]) == needed


def test_held_out_intervals_have_the_probability_asked_for(trial_fit):
    validation, _ = sk.select(trial_fit, folds=3, prob=0.5).validations.values()
    assert validation.rows["covered"].mean() == pytest.approx(0.5, abs=0.1)


def test_columns_may_be_named_by_whole_numbers(trial):
    fit = sk.fit(trial[["y", "dose", "x1", "farm"]].set_axis(range(4), axis=1), 0, [1, 2], seed=1)
    chosen = sk.select(fit, folds=3, by=3, keep=2, costs={1: 1, 2: 1})
    assert (chosen.selected, chosen.question) == (["2", "1"], "rows of a new 3")


@pytest.mark.parametrize(
    ("likelihood", "size"),
    thorough_but(
        [1],
        [
            ("student_t", {}),
            ("bernoulli", {}),
            ("binomial", {"trials": "n"}),
            ("poisson", {"exposure": "n"}),
            ("negative_binomial", {"exposure": "n"}),
            ("gamma", {}),
        ],
    ),
)
def test_every_family_finds_its_predictors(visits, likelihood, size):
    rng, table = np.random.default_rng(1), visits(0).assign(n=4 if size else 1)
    eta = table["age"] - table["dose"] + rng.normal(0, 0.5, 40)[table["subject"]]
    shape = 3.0 if likelihood == "student_t" else 0.5
    table["y"] = (
        FAMILIES[likelihood].distribution(table["n"], eta, 1.0, shape).rvs(random_state=rng)
    )
    formula = "y ~ age + dose + other + (1 | subject)"
    fit = sk.fit(table, formula, likelihood=likelihood, seed=1, **size)
    chosen = sk.select(fit, folds=3)
    assert set(chosen.selected) == {"age", "dose"}
    assert chosen.submodel.design.likelihood == likelihood
    assert ("auc" in chosen.performance) == (likelihood in ("bernoulli", "binomial"))
    small, full = chosen.predict(table.drop(columns="other"))["mean"], fit.predict(table)["mean"]
    assert (small - full).std() < 0.1 * full.std()


def test_separated_classes_give_a_finite_submodel(trial):
    table = trial[["dose", "x1", "x2"]].assign(sick=trial["dose"] > 0)
    chosen = sk.select(sk.fit(table, "sick", seed=1), folds=4)
    assert chosen.selected == ["dose"]
    assert np.isfinite(chosen.performance["elpd"]).all()
    assert ((chosen.predict(table)["mean"] > 0.5) == table["sick"]).mean() > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must"),
        ({"threads": 0}, "threads must"),
        ({"keep": ["dos"]}, "nearest is 'dose'"),
        ({"keep": ["dose", "x1"], "max_size": 1}, "asks for 2"),
        ({"costs": {"dose": 1}}, "'x1' has none"),
        ({"costs": {"dos": 1}}, "nearest is 'dose'"),
    ],
)
def test_bad_arguments_are_named(trial_fit, options, message):
    with pytest.raises(sk.InputError, match=message):
        sk.select(trial_fit, **options)


def test_one_wild_row_does_not_let_the_empty_model_match_the_reference():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x")
    table["y"] = 2 * table["x0"] + 0.2 * table["x5"] + rng.normal(size=150)
    table.loc[0, "x5"] = 10_000  # a slip of the pen
    chosen = sk.select(sk.fit(table, "y", seed=1), folds=3)
    assert chosen.selected == ["x0"]


@pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
def test_a_wild_row_of_the_reference_does_not_reach_a_submodel_without_its_column():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=50), "z": rng.normal(size=50)})
    table["y"] = rng.gamma(4, np.exp(0.5 * table["x"]) / 4)
    table.loc[0, "x"] = 25
    fit = sk.fit(table, "y", likelihood="gamma", seed=1)
    rows = sk.select(fit, folds=5, max_size=0).rows
    assert rows["mean"].between(0.5 * table["y"].mean(), 2 * table["y"].mean()).all()
