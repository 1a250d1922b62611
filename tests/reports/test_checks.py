"""Each check finds the fault that was planted, its remedy mends it, and sound data pass."""

import re

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from scipy.signal import lfilter
from scipy.special import expit

import shrinkage as sk
from shrinkage_book.reports import inputs, likeness
from shrinkage_book.reports.sections.verdict import judge


def by_farm(rng, sd):
    return np.repeat(rng.normal(0, sd, 12), 20)


def noise(rng):
    return rng.normal(size=240)


FAULTS = {
    "outliers": ("student-t", lambda x, rng: x + noise(rng) * np.tile([9] + [1] * 19, 12), {}),
    "skew": ("log", lambda x, rng: np.exp(0.5 * x + 0.8 * noise(rng)), {}),
    "uneven spread": ("log", lambda x, rng: np.exp(0.7 * x + 0.3 * noise(rng)), {}),
    "curvature": ("curve", lambda x, rng: x + x**2 + noise(rng), {}),
    "counts fitted as amounts": ("negative-binomial", lambda x, rng: rng.poisson(2**x), {}),
    "overdispersion": (
        "negative-binomial",
        lambda x, rng: rng.poisson(np.exp(2 + 0.3 * x) * rng.gamma(2, 0.5, 240)),
        {"likelihood": "poisson"},
    ),
    "ignored groups": (
        "offsets",
        lambda x, rng: x + by_farm(rng, 1) + noise(rng),
        {"by": "farm"},
    ),
    "slopes that vary by group": (
        "slopes",
        lambda x, rng: (2 + by_farm(rng, 1)) * x + by_farm(rng, 1) + noise(rng),
        {"group": "farm"},
    ),
}


@pytest.mark.parametrize("fault", thorough_but([0, 3, 6], FAULTS))
def test_a_fault_is_found_and_mended(fault, rows, rng, study):
    tag, response, given = FAULTS[fault]
    table = rows.assign(y=response(rows["dose (mg)"], rng))
    first = study(table, predictors=["dose (mg)", "rain"], **given)
    assert fault in [check.name for check in first.failed]
    remedy, trial = next(pair for pair in first.remedies if pair[0].tag == tag)
    # Offsets cannot help to predict a new group; they make the intervals honest.
    assert trial.gap.words == "predicts better than" or fault == "ignored groups"
    assert judge(first).trust != "sound"
    mended = study(table, **first.values | remedy.changes)
    mended.fit = trial.fit  # made from those very settings
    assert fault not in [check.name for check in mended.failed]


@pytest.mark.parametrize(
    ("likelihood", "draw"),
    [
        ("normal", lambda eta, rng: eta + noise(rng)),
        ("student_t", lambda eta, rng: eta + rng.standard_t(3, 240)),
        ("bernoulli", lambda eta, rng: rng.binomial(1, expit(eta))),
        ("poisson", lambda eta, rng: rng.poisson(np.exp(eta))),
        ("negative_binomial", lambda eta, rng: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, 240))),
    ],
)
def test_a_true_model_passes(likelihood, draw, rows, rng, study):
    table = rows.assign(y=draw(0.5 + 0.7 * rows["rain"] + by_farm(rng, 0.5), rng))
    sound = study(table, group="farm", likelihood=likelihood)
    assert len(sound.checks) >= 2
    assert sound.failed == []


def test_groups_that_a_formula_passes_over_are_found_unless_excluded(rows, rng, study):
    table = rows.assign(y=rows["rain"] + by_farm(rng, 1) + noise(rng))
    assert [check.where for check in study(table, "y ~ rain").failed] == [("farm",)]
    assert study(table, exclude="farm").failed == []


@pytest.mark.parametrize("term", ["scale(rain)", "center(rain)", "log(rain + 9)"])
def test_a_function_hides_no_curve(term, rows, rng, study):
    made = study(rows.assign(y=rows["rain"] ** 2 + noise(rng)), f"y ~ {term}")
    (remedy, trial), *_ = made.remedies
    assert (remedy.tag, trial.gap.words) == ("curve", "predicts better than")
    assert judge(made).trust in ("doubtful", "unsound")


def series(rng, correlation):
    return lfilter([1], [1, -correlation], noise(rng))


def serial(made):
    return next((check for check in made.checks if check.name == "serial correlation"), None)


def test_two_unrelated_series_are_not_trusted(rng, study):
    table = pd.DataFrame({"x": series(rng, 0.9), "y": series(rng, 0.9)})
    verdict = judge(study(table, "y ~ x", remedies=False))
    assert verdict.trust == "unsound"
    assert "from row to row" in verdict.reasons


def test_serial_noise_does_not_count_against_a_randomised_predictor(rows, rng, study):
    assert serial(study(rows.assign(y=series(rng, 0.8)), "y ~ rain")).hints


def test_a_table_sorted_by_its_response_is_no_series(rows, rng, study):
    table = rows.assign(y=2 * rows["rain"] + noise(rng)).sort_values("y")
    assert serial(study(table, "y ~ rain")) is None
    assert serial(study(table, "I(y > 0) ~ rain")) is None


def test_the_verdict_is_about_the_effects_that_were_asked_for(rows, rng, study):
    errors = rng.standard_t(4, (60, 2))
    errors = rng.permutation(np.concatenate([errors, -errors])).ravel()  # long tails, with no skew
    table = rows.assign(arm=np.tile([0, 1], 120), y=np.tile([0, 3], 120) + errors)
    assert judge(study(table, "y ~ arm")).trust == "robust"
    assert judge(study(table, "y ~ arm", remedies=False)).trust == "doubtful"
    assert judge(study(table, predictors="arm")).trust == "doubtful"


@pytest.mark.parametrize("formula", ["log(y) ~ x + z", "y ~ x + z + I(x^2) + I(x^3)"])
def test_a_bend_that_keeps_the_best_line_does_not_change_the_answer(formula, rng, study):
    # With a skewed x, the best line is steeper than the curve is at the median, or on average.
    x = rng.gamma(2, 0.5, 1000)
    z = x + rng.normal(size=1000)
    y = np.exp(0.6 * x + 0.1 * z + rng.normal(0, 0.05, 1000))
    made = study(pd.DataFrame({"x": x, "z": z, "y": y}), "y ~ x + z")
    pairs = likeness.side_by_side(made.fit, made.effects, made.refit({"response": formula}), 0.9)
    assert [pair.theirs["mean"] for pair in pairs] == pytest.approx(
        made.fit.coefficients()["mean"].tolist(), abs=0.03
    )
    assert likeness.moved(pairs, 0) == []


def test_counts_with_a_guessed_predictor_are_not_called_overdispersed(rows, rng, study):
    table = rows.assign(y=rng.poisson(np.exp(4 + rows["rain"]))).drop(columns="farm")
    table.loc[:40, "rain"] = np.nan
    made = study(table, likelihood="poisson")
    assert made.failed == []
    assert made.influential[0].empty


def test_a_square_roots_gain_does_not_depend_on_the_units(rows, rng, study):
    amount = np.maximum(1.5 + rows["rain"] + noise(rng) / 2, 0) ** 2
    gains = [
        study(rows.assign(y=unit * amount), "y ~ rain").attempt("", {"response": "sqrt(y) ~ rain"})
        for unit in (1, 1000)
    ]
    assert gains[0].gap.elpd == pytest.approx(gains[1].gap.elpd, abs=1)


def test_a_curve_is_found_in_yes_or_no(rows, rng, study):
    table = rows.assign(y=rng.binomial(1, expit(1.5 * rows["rain"] ** 2 - 1)))
    assert [check.where for check in study(table, exclude="farm").failed] == [("rain",)]


def test_an_influential_row_is_named_by_its_place_in_the_table(rows, rng, study):
    table = rows.assign(y=rows["rain"] + noise(rng)).head(40).drop(columns="farm")
    table.loc[0, "y"] = np.nan
    table.loc[6, ["rain", "y"]] = 6, -3
    verdict = judge(study(table))
    assert re.search(r"The answer changes without rows? 7\b", verdict.reasons)


def test_a_row_that_sways_a_small_table_by_chance_is_no_reason_for_doubt(study):
    # The last row is far out in x, and within the other rows' prediction for it.
    x, errors = np.r_[np.linspace(-1, 1, 29), 6], np.r_[np.resize([1, -1], 29), 3.5]
    made = study(pd.DataFrame({"x": x, "y": 3 * x + errors}), prior="Normal(0, 10)")
    assert made.influential[1].moved
    assert judge(made).trust == "sound"


def test_an_outlier_is_named_although_it_sways_nothing(rows, rng, study):
    table = rows.assign(y=rows["rain"] + noise(rng))
    table.loc[0, "y"], table.loc[9, ["rain", "y"]] = np.nan, (0, 12)
    assert "with row 10 beyond" in study(table, "y ~ rain").failed[0].found


def test_only_warnings_that_the_report_has_no_words_for_become_notes(rows, rng, study):
    table = rows.assign(y=np.where(noise(rng) > 0, "b", "a"), plot_id=range(240))
    table.loc[0, "rain"] = np.nan
    made = study(table, "y ~ . - rain + (rain | farm)")
    assert (made.design.dropped, list(made.design.set_aside)) == (1, ["plot_id"])
    (note,) = made.notes
    assert note.kind == "slope_without_mean"


def test_the_heaviest_man_is_found_although_the_fit_bends_to_him(study):
    men = sk.datasets.body_fat()
    made = study(men, "siri", exclude="brozek,density,fat_free_weight", prior="Normal(0, 10)")
    assert made.influential[0].index[0] == men["weight_lbs"].argmax()


def test_a_copy_of_the_response_is_named(rows, rng, study):
    table = rows.assign(y=rows["rain"] + noise(rng)).assign(pounds=lambda t: 2.2 * t["y"])
    verdict = judge(study(table, exclude="farm", prior="Normal(0, 10)"))
    assert verdict.trust == "unsound"
    assert "`pounds`" in verdict.reasons


def test_a_remedy_keeps_the_other_settings_valid(rows, rng, study):
    table = rows.assign(y=(rows["rain"] + 1) ** 2 + by_farm(rng, 2) + noise(rng))
    settings = {"exclude": "farm", "by": "farm", "select": True, "costs": "rain:1,dose (mg):2"}
    first = study(table.assign(rain=table["rain"] + 5), remedies=False, **settings)
    assert {remedy.tag for remedy, _ in first.remedies} >= {"curve", "offsets"}
    for remedy, _ in first.remedies:
        inputs.check("report", first.values | remedy.changes, first.table)
