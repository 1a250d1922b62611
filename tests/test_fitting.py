import _thread
import logging
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import shrinkage as sk
from shrinkage.cores import one_blas_thread
from shrinkage.sampling import progress, stopping


def test_recovers_coefficients_in_the_datas_units(trial_fit):
    summary = trial_fit.summary()
    for name, truth in {"beta[dose]": 3, "beta[soil=sand]": 2, "beta[x1]": 0, "sigma": 1}.items():
        assert abs(summary.loc[name, "mean"] - truth) < 3 * summary.loc[name, "sd"]
    assert trial_fit.diagnostics()["converged"]


def test_wide_priors_give_least_squares(trial):
    fit = sk.fit(trial, "y", ["dose", "x1"], prior=sk.Normal(0, 100), draws=5000, seed=1)
    x = np.column_stack([np.ones(len(trial)), trial[["dose", "x1"]]])
    expected = np.linalg.lstsq(x, trial["y"])[0]
    np.testing.assert_allclose(fit.summary()["mean"][:3], expected, atol=0.01)


def test_default_priors_follow_the_data_without_standardising(trial):
    far = trial.assign(y=1e6 + 1e3 * trial["y"], dose=trial["dose"] + 2000)
    raw, scaled = (
        sk.fit(far, "y", ["dose"], prior=sk.Normal(0, sd), standardize=flag, seed=1).summary()
        for flag, sd in ((False, 1e5), (True, 100))
    )
    assert (abs(raw["mean"] - scaled["mean"]) < 0.1 * scaled["sd"]).all()


def test_exempt_predictor_is_not_shrunk(trial):
    options = {"predictors": ["dose", "x1"], "prior": sk.Ridge(1e-4), "draws": 4000, "seed": 1}
    table = trial.assign(y=trial["y"] - 3 * trial["dose"] + 0.3 * trial["x1"])
    plain = np.polyfit(table["x1"], table["y"], 1)[0]
    shrunk, spared = (sk.fit(table, "y", exempt=names, **options) for names in ([], ["x1"]))
    assert abs(shrunk.coefficients().loc["x1", "mean"]) < 0.2 * abs(plain)
    x = np.column_stack([table["x1"], table["dose"], np.ones(len(table))])
    adjusted = np.linalg.lstsq(x, table["y"])[0][0]
    assert spared.coefficients().loc["x1", "mean"] == pytest.approx(adjusted, abs=0.02)


def test_seed_fixes_the_draws_whatever_the_threads(trial):
    one, four, other = (
        sk.fit(trial, "y", group="farm", seed=seed, threads=threads)
        for seed, threads in ((1, 1), (1, 4), (2, 4))
    )
    for name, values in one.draws.items():
        np.testing.assert_array_equal(values, four.draws[name])
    assert not np.array_equal(one.draws["beta"], other.draws["beta"])


def test_an_unseeded_fit_records_its_seed(trial):
    first = sk.fit(trial, "y", check=False, draws=20)
    again = sk.fit(trial, "y", check=False, draws=20, seed=first.seed)
    np.testing.assert_array_equal(first.draws["beta"], again.draws["beta"])


def test_sampling_goes_on_until_the_checks_pass(trial):
    assert sk.fit(trial, "y", draws=30, seed=1, check=False).draws["sigma"].shape == (4, 30)
    found = sk.fit(trial, "y", draws=30, seed=1).diagnostics()
    assert found["r_hat"] <= 1.01
    assert min(found["ess_bulk"], found["ess_tail"]) >= 400


def test_a_long_run_of_a_large_model_is_thinned(trial, monkeypatch):
    monkeypatch.setattr(stopping, "THIN_ABOVE_VALUES", 0)
    monkeypatch.setattr("shrinkage.diagnostics.LEAST_ESS", 10**6)
    with pytest.raises(sk.ConvergenceError, match=r"after [78],\d+ draws") as caught:
        sk.fit(trial, "y", draws=500, max_draws=8000, seed=1)
    assert caught.value.fit.draws["sigma"].shape[1] < 1200


def test_an_unconverged_fit_is_an_error_that_keeps_the_draws(trial):
    with pytest.raises(sk.ConvergenceError, match="after 40 draws per chain") as caught:
        sk.fit(trial, "y", draws=20, max_draws=40, seed=1)
    assert not caught.value.fit.diagnostics()["converged"]


@pytest.mark.parametrize("prior", [None, sk.Horseshoe()])
def test_a_response_that_is_given_exactly_in_several_ways_is_refused(trial, prior):
    exact = trial.assign(half=trial["y"] / 2, rest=trial["y"] - trial["dose"])
    with pytest.raises(sk.InputError, match=r"more than one way, by 'dose', 'half', 'rest'\."):
        sk.fit(exact, "y", prior=prior, draws=40, seed=1)


@pytest.mark.parametrize("step", [1, -1])
def test_chains_that_would_agree_on_one_exact_explanation_do_not_hide_another(step):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("v")
    table["y"] = table["v0"] + table["v1"]
    table["q"] = table["y"] - table["v2"]
    with pytest.raises(sk.InputError, match=r"more than one way.*'q'"):
        sk.fit(table.iloc[:, ::step], "y ~ .", prior=sk.RegularizedHorseshoe(), seed=1)


@pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tailed_noise_is_refused_where_groups_leave_none(trial, seed):
    means = trial.assign(y=trial.groupby("farm")["y"].transform("mean"))
    with pytest.raises(sk.InputError, match="constant within the groups of 'farm'"):
        sk.fit(means, "y ~ dose + (dose | farm)", likelihood="student_t", seed=seed)


@pytest.mark.filterwarnings("ignore::shrinkage.FitWarning")
def test_a_wild_row_does_not_pass_for_an_exact_fit(trial):
    trial.loc[0, "y"] = 1e8
    fit = sk.fit(trial, "y ~ dose + soil + farm", likelihood="student_t", seed=1)
    assert fit.coefficients().loc["dose", "mean"] == pytest.approx(3, abs=0.4)


def test_an_unconverged_exact_fit_names_that_cause(trial):
    exact = trial.assign(half=trial["y"] / 2, twin=trial["x1"])
    with pytest.raises(sk.ConvergenceError, match="reproduce the response"):
        sk.fit(exact, "y", draws=40, max_draws=80, seed=1)


def test_ctrl_c_stops_every_chain(trial_fit, trial, monkeypatch, request):
    advanced = []
    monkeypatch.setattr(progress.Progress, "advance", lambda _, draws: advanced.append(draws))
    # A job in the background starts with SIGINT ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    before = threading.active_count()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sk.fit(trial, "y", draws=1_000_000, check=False, progress=False)
    assert sum(advanced) < 4_000_000
    timer.join()
    assert threading.active_count() <= before


def test_student_t_likelihood_discounts_outliers(trial):
    spoilt = trial.assign(y=trial["y"] + 100 * (trial.index < 6))
    fit = sk.fit(spoilt, "y", ["dose"], prior=sk.Normal(), likelihood="student_t", seed=1)
    assert fit.method == "collapsed"
    assert fit.flat["sigma"].mean() < 3
    assert fit.predict(trial)["mean"].mean() == pytest.approx(trial["y"].mean(), abs=0.6)
    collapsed = sk.fit(spoilt, "y", ["dose"], prior=sk.Normal(), seed=1)
    assert set(fit.idata.children) == set(collapsed.idata.children)
    assert fit.loo().elpd > collapsed.loo().elpd + 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "nut"}, "nearest is 'nuts'"),
        ({"chain": 2}, "nearest is 'chains'"),
        ({"tau_prior": sk.HalfNormal(1)}, "tau_prior does nothing"),
        ({"exempt_prior": sk.Normal(0, 1)}, "exempt_prior does nothing"),
        ({"max_draws": 500}, "below draws"),
        ({"max_draws": 5000, "check": False}, "max_draws does nothing"),
        ({"prior": sk.HalfCauchy()}, "prior must be like"),
        ({"prior": sk.Horseshoe}, "prior must be like"),
        ({"sigma_prior": sk.Normal()}, "sigma_prior must be like"),
        ({"prior": sk.RegularizedHorseshoe(50)}, "below the number of shrunk"),
        ({"exempt": ["dos"]}, "nearest is 'dose'"),
        ({"draws": 0}, "draws must be a whole number"),
        ({"draws": 10**9}, "past the limit.*Set draws to at most"),
        ({"seed": -1}, "seed must be"),
        ({"target_accept": 0.9}, 'needs method="nuts"'),
    ],
)
def test_bad_arguments_are_named(trial, options, message):
    with pytest.raises(sk.InputError, match=message):
        sk.fit(trial, "y", **options)


def test_a_checked_fit_imports_nothing_heavy():
    program = (
        "import sys, shrinkage as sk; sk.fit(sk.datasets.radon(), 'log_radon', ['floor']);"
        "print(*{'pymc', 'arviz', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


def test_the_default_prior_ignores_standardize(trial):
    small = trial.assign(dose=trial["dose"] / 1000)
    raw, scaled = (sk.fit(small, "y", standardize=flag, seed=1) for flag in (False, True))
    pd.testing.assert_frame_equal(raw.summary(), scaled.summary())


def test_sigma_prior_is_refused_where_there_is_no_sigma(trial):
    with pytest.raises(sk.InputError, match="sigma_prior does nothing"):
        sk.fit(trial.assign(y=trial["y"] > 10), "y", sigma_prior=sk.HalfNormal(1))


def test_sampling_on_stays_within_the_limit_on_values(trial, monkeypatch):
    monkeypatch.setattr(stopping, "MOST_VALUES", 4 * 250 * 16)
    monkeypatch.setattr("shrinkage.diagnostics.LEAST_ESS", 10**6)
    with pytest.raises(sk.ConvergenceError) as caught:
        sk.fit(trial, "y", group="farm", draws=200, max_draws=3000, seed=1)
    assert caught.value.fit.draws["sigma"].shape[1] <= 250


def test_thinning_keeps_every_divergence():
    flags = np.array([[1, 0, 0, 0, 0, 0, 1]], dtype=bool)
    assert stopping._halved("diverging", flags).tolist() == [[True, False, True]]


def test_each_moves_acceptance_is_reported(trial_fit):
    statistics = trial_fit.idata.sample_stats
    assert 0.1 < statistics["acceptance_random_walk"].mean() < 0.6
    assert statistics["failed_factorisations"].sum() == 0


def test_warm_up_grows_until_the_chains_have_arrived(trial, monkeypatch):
    from shrinkage.sampling.collapsed import chain

    usual = chain.starting_point

    def far_away(problem, huge, rng):
        point = usual(problem, huge, rng)
        point.scales[0] *= 1e200 if huge else 1
        return point

    monkeypatch.setattr(chain, "starting_point", far_away)
    monkeypatch.setattr("shrinkage.sampling.collapsed.schedule.LEAST_WARMUP", 10)
    fit = sk.fit(trial, "y", ["dose"], prior=sk.Normal(), draws=100, check=False, seed=1)
    assert fit.draws["sigma"].max() < 2 * trial["y"].std()


def test_a_long_run_says_so_in_a_few_plain_lines(monkeypatch, caplog):
    clock = iter(range(1, 1000))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with caplog.at_level(logging.INFO, "shrinkage"):
        run = progress.Progress(True)
        run.expect(600)
        for _ in range(300):
            run.advance(2)
    assert "will take about 5 more min" in caplog.messages[0]
    assert 3 <= len(caplog.messages) <= 6


def test_overlapping_fits_give_blas_its_threads_back():
    with threadpool_limits(2):
        before, first, second = threadpool_info(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        blas = [each for each in threadpool_info() if each["user_api"] == "blas"]
        second.__exit__(None, None, None)
        assert {each["num_threads"] for each in blas} == {1}
        assert threadpool_info() == before


def test_a_fit_loads_with_no_folder_to_cache_in(trial_fit, tmp_path):
    trial_fit.save(tmp_path / "fit.nc")
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    program = "import shrinkage as sk; print(sk.load('fit.nc').diagnostics()['converged'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | nowhere
    )
    assert printed.strip() == b"True"


def test_the_default_keeps_a_clear_effect_that_is_judged_against_tau():
    rng, farm = np.random.default_rng(0), np.repeat(np.arange(12), 200)
    offsets = rng.normal(size=(2, 6))
    offsets = ((offsets.T - offsets.mean(axis=1)) / offsets.std(axis=1)).T.ravel()
    table = pd.DataFrame({"farm": farm, "organic": farm >= 6})
    table["y"] = 3 * table["organic"] + offsets[farm] + 0.1 * rng.normal(size=len(farm))
    found = sk.fit(table, "y", group="farm", seed=1).coefficients().iloc[0]
    assert found["lower"] > 1
    assert found["mean"] == pytest.approx(3, abs=0.4)
