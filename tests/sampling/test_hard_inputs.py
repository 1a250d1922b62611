import numpy as np
import pandas as pd
import pytest
from marks import thorough_but

import shrinkage as sk

PRIORS = [sk.Normal(), sk.Ridge(), sk.Lasso(), sk.Horseshoe(), sk.RegularizedHorseshoe(), sk.R2D2()]
pytestmark = [
    pytest.mark.parametrize(
        "prior", thorough_but([0, 2, 4], PRIORS), ids=lambda prior: type(prior).__name__
    ),
    pytest.mark.filterwarnings("ignore:The response is nearly reproduced"),
    pytest.mark.filterwarnings("ignore:The data cannot settle", "ignore:Every group of"),
]


def table(rows=80, width=4, noise=0.5):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    return frame.assign(y=1 + 2 * frame["x0"] - frame["x1"] + noise * rng.normal(size=rows))


def means(frame, prior, **options):
    predictors = [name for name in frame if name.startswith("x")]
    return sk.fit(frame, "y", predictors, prior=prior, seed=1, **options).summary()["mean"]


@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-4])
@pytest.mark.parametrize("noise", [0.5, 1e-4])
def test_repeated_columns_share_their_effect(prior, jitter, noise):
    frame = table(noise=noise)
    frame["x_twin"] = frame["x0"] + jitter * np.random.default_rng(0).normal(size=80)
    found = means(frame, prior)
    assert found["beta[x0]"] + found["beta[x_twin]"] == pytest.approx(2, abs=0.4 * noise)
    if jitter < 1e-6:
        assert found["beta[x0]"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_column_disturbs_no_other(prior, standardize, value):
    found = means(table().assign(x_flat=value), prior, standardize=standardize)
    assert np.isfinite(found).all()
    assert found["beta[x0]"] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("twin", [False, True])
def test_noiseless_response_is_recovered(prior, twin):
    frame = table(noise=0)
    if twin:
        frame["x_twin"] = frame["x2"]
    with pytest.warns(sk.FitWarning, match="rounding error. It follows from 'x0', 'x1'"):
        found = means(frame, prior)
    np.testing.assert_allclose(found[["intercept", "beta[x0]", "beta[x1]"]], [1, 2, -1], atol=1e-5)
    assert found["sigma"] < 1e-4


@pytest.mark.filterwarnings("ignore:The predictors reproduce")
def test_noiseless_beside_a_factor(prior):
    frame = table(noise=0).assign(x_kind=list("abcd") * 20)
    found = means(frame, prior)
    np.testing.assert_allclose(found[["beta[x0]", "beta[x_kind=b]"]], [2, 0], atol=1e-9)


def test_small_noise_is_measured_beside_a_factor_that_dwarfs_it(prior):
    frame = table().assign(x_kind=list("abcd") * 20)
    frame["y"] += 1e8 * (frame["x_kind"] == "c")
    assert means(frame, prior)["sigma"] == pytest.approx(0.5, rel=0.25)


@pytest.mark.filterwarnings("ignore:The predictors reproduce")
def test_noiseless_and_wide(prior):
    frame = table(30, 80, noise=0)
    fit = sk.fit(frame, "y", prior=prior, seed=1)
    assert np.isfinite(fit.summary()).all(axis=None)
    if isinstance(prior, sk.Horseshoe | sk.RegularizedHorseshoe):
        assert fit.summary().loc["beta[x0]", "mean"] == pytest.approx(2, abs=1e-3)


def test_tiny_noise_is_measured(prior):
    assert means(table(noise=1e-9), prior)["sigma"] == pytest.approx(1e-9, rel=0.25)


@pytest.mark.parametrize("width", [0, 1])
def test_one_predictor_or_none(prior, width):
    frame = table()
    fit = sk.fit(frame, "y", ["x0"][:width], prior=prior, seed=1)
    assert fit.predict(frame)["mean"].mean() == pytest.approx(frame["y"].mean(), abs=0.03)


@pytest.mark.parametrize("groups", [2, 300])
def test_two_groups_and_singletons(prior, groups):
    frame = table(300).assign(g=np.arange(300) % groups)
    fit = sk.fit(frame, "y", group="g", prior=prior, seed=1)
    noise = np.hypot(fit.flat["sigma"], fit.flat["tau"] * (groups == 300))
    assert noise.mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("shape", [(80, 4), (15, 40)])
def test_units_change_nothing(prior, shape):
    frame = table(*shape)
    rescaled = frame.assign(x0=frame["x0"] * 1e9, x1=frame["x1"] * 1e-9, y=frame["y"] * 1e9)
    plain, scaled = (sk.fit(each, "y", prior=prior, seed=1).summary() for each in (frame, rescaled))
    for name, factor in {"beta[x0]": 1, "beta[x1]": 1e18, "sigma": 1e9}.items():
        error = plain.loc[name, "sd"] * np.sqrt(2 / plain.loc[name, "ess_bulk"])
        assert scaled.loc[name, "mean"] / factor == pytest.approx(
            plain.loc[name, "mean"], abs=4.5 * error
        )


@pytest.mark.parametrize("shape", [(80, 4), (20, 50)])
def test_huge_and_tiny_columns_as_given(prior, shape):
    frame = table(*shape)
    frame = frame.assign(x0=frame["x0"] * 1e9, x2=frame["x2"] * 1e-9)
    found = sk.fit(frame, "y", prior=prior, seed=1, standardize=False).summary().loc["beta[x0]"]
    assert abs(found["mean"] - 2e-9) < 4 * found["sd"] < 1e-8
