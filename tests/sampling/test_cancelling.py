"""Columns whose large coefficients cancel give two modes, and the draws must mix them rightly."""

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from oracles import assert_agreement, weights
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import shrinkage as sk
from shrinkage.model.parameters import positive_priors

PRIORS = [sk.Ridge(), sk.Lasso(), sk.Horseshoe(), sk.RegularizedHorseshoe(), sk.R2D2()]
ROWS = 100


def powers(rng, degree):
    year = rng.uniform(1990, 2020, ROWS)
    shape = np.polynomial.legendre.Legendre.basis(degree)((year - 2005) / 15)
    return np.column_stack([year**k for k in range(1, degree + 1)]), shape


def readings(rng):
    level, gap, other = rng.normal(size=(3, ROWS))
    return np.column_stack([level, level + gap / 1000, other]), gap


TABLES = {"square": lambda rng: powers(rng, 2), "readings": readings}


def table_of(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


class Marginal:
    """Importance sampling of the log scales, with the coefficients integrated out.

    The proposal is a wide uniform net and, given ``centres``, normals around those as well.
    """

    def __init__(self, spec, count, centres=None):
        rng, priors = np.random.default_rng(0), positive_priors(spec)
        names = [name for name, (_, _, length) in priors.items() for _ in range(length)]
        ranges = {"sigma_relative": (-1.2, 0.4), "slab_scale_relative": (-2, 10)}
        low, high = np.array([ranges.get(name, (-12, 10)) for name in names]).T
        self.v, log_proposal = rng.uniform(low, high, (count, len(names))), 0.0
        if centres is not None:
            width = np.where(np.array(names) == "sigma_relative", 0.1, 1.2)
            near = rng.random(count) < 0.8
            self.v[near] = rng.normal(rng.choice(centres, near.sum()), width)
            humps = np.exp(-cdist(self.v / width, centres / width, "sqeuclidean") / 2).mean(axis=1)
            net = np.all((low < self.v) & (self.v < high), axis=1) / np.prod(high - low)
            log_proposal = np.log(0.2 * net + 0.8 * humps / np.prod(width * np.sqrt(2 * np.pi)))
        log_prior = sum(
            priors[n][0].log_pdf(np.exp(v)) + v for n, v in zip(names, self.v.T, strict=True)
        )
        self.scales = {
            name.removesuffix("_relative"): np.exp(self.v[:, np.array(names) == name]).squeeze()
            for name in priors
        }
        sigma, x = self.scales["sigma"], spec.design.x
        self.scales["global_scale"] *= sigma if spec.mixture.relative_to_noise else 1
        self.basis, triangle = np.linalg.qr((x - x.mean(axis=0)) / x.std(axis=0))
        sd = spec.mixture.sd(self.scales) * np.ones(len(triangle))
        noise = sigma[:, None, None] * np.eye(len(triangle))
        root = np.linalg.qr(np.hstack([sd[:, :, None] * triangle.T, noise]), mode="r")
        self.inverse, self.huge = np.linalg.inv(root), np.sort(sd, axis=1)[:, -2] > 20
        half_log_determinant = (
            np.log(abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)
            + (ROWS - 1 - len(triangle)) * np.log(sigma)
            + np.log(25 * ROWS + sigma**2) / 2
        )
        self.log_ratio = log_prior - log_proposal - half_log_determinant

    def weights(self, y):
        y = (y - y.mean()) / y.std()
        inside = y @ self.basis
        outside = (y @ y - inside @ inside) / self.scales["sigma"] ** 2
        return weights(
            self.log_ratio - (np.sum((inside @ self.inverse) ** 2, axis=1) + outside) / 2
        )


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
@pytest.mark.parametrize("kind", thorough_but([0], TABLES))
def test_two_modes_of_like_mass_are_mixed_as_by_importance_sampling(kind, prior):
    rng = np.random.default_rng(0)
    x, effect = TABLES[kind](rng)
    plain = 0.5 * (x[:, 0] - x[:, 0].mean()) / x[:, 0].std() + rng.normal(size=ROWS)
    spec = sk.fit(table_of(x, plain), "y", prior=prior, draws=4, check=False).spec
    truth = Marginal(spec, 100_000)
    for _ in range(3):  # find the effect that gives the modes like mass, and narrow the proposal
        size = brentq(
            lambda a, t=truth: t.weights(plain + a * effect) @ t.huge - 0.5, 0, 4, xtol=0.01
        )
        y = plain + size * effect
        truth = Marginal(spec, 50_000, rng.choice(truth.v, 200, p=truth.weights(y)))
    assert 0.1 < truth.weights(y) @ truth.huge < 0.9
    flat = sk.fit(table_of(x, y), "y", prior=prior, draws=8000, seed=1).flat
    values = {name: truth.scales[name] for name in ("sigma", "global_scale")}
    assert_agreement(flat | {"sigma": flat["sigma"] / y.std()}, values, truth.weights(y), 300)


@pytest.mark.parametrize("prior", [None, *PRIORS], ids=lambda prior: type(prior).__name__)
@pytest.mark.parametrize("degree", [2, 3, 4])
def test_an_overwhelming_effect_is_found_by_every_chain(degree, prior):
    rng = np.random.default_rng(degree)
    x, effect = powers(rng, degree)
    table = table_of(
        np.column_stack([x, rng.normal(size=(ROWS, 3))]), effect + 0.02 * rng.normal(size=ROWS)
    )
    sigma = sk.fit(table, "y", prior=prior, seed=1).draws["sigma"]
    np.testing.assert_allclose(sigma.mean(axis=1), 0.02, rtol=0.25)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("likelihood", ["normal", "poisson", "bernoulli"])
def test_the_default_keeps_what_least_squares_sees_beyond_doubt(gap, likelihood):
    rng = np.random.default_rng(1)
    level, difference, noise = rng.normal(size=(3, 200))
    y = {
        "normal": difference + noise,
        "poisson": rng.poisson(np.exp(0.6 * difference)),
        "bernoulli": 1.5 * difference + rng.logistic(size=200) > 0,
    }[likelihood]
    raw = table_of(np.column_stack([level, level + gap * difference]), y)
    tidy = table_of(np.column_stack([level, difference]), y)
    found, expected = (
        sk.fit(table, "y", likelihood=likelihood, seed=1).coefficients().loc["x1"]
        for table in (raw, tidy)
    )
    assert gap * found["mean"] == pytest.approx(expected["mean"], abs=0.5 * expected["sd"])


def test_a_pair_is_found_among_more_columns_than_rows():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(50, 120))
    y = x[:, 1] + 0.1 * rng.normal(size=50)
    x[:, 1] = x[:, 0] + x[:, 1] / 1000
    assert sk.fit(table_of(x, y), "y", seed=1).coefficients().loc["x1", "mean"] == pytest.approx(
        1000, rel=0.1
    )


def test_smooth_spectra_converge(public_data):
    fit = sk.fit(sk.read_table(public_data / "sparse/tecator.csv"), "fat", seed=1, max_draws=8000)
    assert fit.flat["sigma"].mean() < 2.5
