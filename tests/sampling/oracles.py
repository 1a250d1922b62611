"""Small models, and independent ways to their posteriors."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import shrinkage as sk
from shrinkage.diagnostics import mixing
from shrinkage.fitting import prepare, sample
from shrinkage.model.parameters import draw_prior
from shrinkage.priors import Gamma, GammaVariance, HalfCauchy, HalfNormal, Mixture, ShrinkagePrior
from shrinkage.results import prediction
from shrinkage.sampling.collapsed.sampler import CollapsedSampler
from shrinkage.sampling.collapsed.schedule import stages
from shrinkage.sampling.options import Sampling
from shrinkage.sampling.progress import Progress
from shrinkage.selection.parallel import fan_out

PRIORS = [
    sk.Normal(0.2, 0.7),
    sk.Ridge(0.5),
    sk.Lasso(0.5),
    sk.Horseshoe(0.3),
    sk.RegularizedHorseshoe(1, 1.5, 5),
    sk.R2D2(0.4, 3, 0.4),
]
SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
SIZES = {"binomial": "trials", "poisson": "exposure", "negative_binomial": "exposure"}
FAMILIES = ["student_t", "bernoulli", *SIZES, "gamma"]
DISPERSED = ["negative_binomial", "gamma"]


@dataclass(frozen=True)
class LightTailed(ShrinkagePrior):
    """Learned scales that never make a simulated count overflow."""

    def mixture(self, rows, predictors):
        return Mixture(HalfNormal(0.5), HalfNormal(1))


LOCAL_SCALES = {
    "no": None,
    "light": GammaVariance(1, 0.5),
    "heavy": HalfCauchy(1),
    "inverse": sk.InverseGammaVariance(2, 2),
    "gamma": Gamma(2, 2),  # stated for the scale, not for its square
}
MIXTURES = {
    f"{name} local, slab {slab}, relative {relative}, normalised {normalised}": Mixture(
        global_scale=Gamma(2, 3) if name == "gamma" else HalfCauchy(0.5),
        local_scale=local,
        slab_scale=sk.InverseGammaVariance(3, 0.3) if slab else None,
        relative_to_noise=relative,
        normalised=normalised,
    )
    for name, local in LOCAL_SCALES.items()
    for slab, relative, normalised in product([False, True], repeat=3)
}


@dataclass(frozen=True)
class AnyMixture(ShrinkagePrior):
    """The mixture at this place in `MIXTURES`, counting from 1."""

    number: int

    def mixture(self, rows, predictors):
        return list(MIXTURES.values())[self.number - 1]


def specification(prior, shape=(14, 4), terms="", likelihood="normal", **options):
    """Uncentred, correlated columns, two of them twins; g has unequal groups and holds h."""
    rng, rows = np.random.default_rng(5), shape[0]
    x = 0.5 + 0.6 * rng.normal(size=shape) + 0.8 * rng.normal(size=(rows, 1))
    x[:, 2] = x[:, 1] + 0.01 * rng.normal(size=rows)
    table, row = pd.DataFrame(x).add_prefix("x"), np.arange(rows)
    formula = f"y ~ {' + '.join(table)} {terms}"
    latent = 1 + 1.5 * x[:, 1] + 0.7 * rng.normal(size=rows)
    table["g"], table["k"] = np.sqrt(row).astype(int), row % 3
    table["h"], table["f"] = 2 * table["g"] + row % 2, np.array(list("abc"))[row // 2 % 3]
    table["row"] = row
    table["se"], table["n"] = rng.uniform(0.5, 2, rows), 3 + row % 2
    steps = np.digitize(latent, np.quantile(latent, [0.3, 0.6, 0.8]))
    table["y"] = (
        steps // 2 if likelihood == "bernoulli" else steps if likelihood in SIZES else latent
    )
    if likelihood == "gamma":
        table["y"] = np.exp(latent / 2)
    if likelihood in SIZES:
        options[SIZES[likelihood]] = "n"
    if likelihood in ("normal", "student_t", *DISPERSED) and "known_sd" not in options:
        options.setdefault("sigma_prior", sk.HalfStudentT(4, 1))
    if "|" in terms:
        options.setdefault("tau_prior", sk.HalfNormal(0.8))
    if "exempt" in options:
        options["exempt_prior"] = sk.Normal(-0.3, 1)
    options = {"intercept_prior": sk.Normal(0.5, 1.5), "standardize": False} | options
    return prepare(table, formula, prior=prior, likelihood=likelihood, **options)[0]


def sampler_for(spec, choose=stages, chains=4):
    return CollapsedSampler(
        spec, Sampling(seed=1, chains=chains, threads=1), Progress(False), choose
    )


def log_likelihood(spec, flat):
    """By SciPy's densities, which share no code with the sampler's."""
    each = prediction.responses(flat, spec.design)
    return (each.logpmf if spec.family.discrete else each.logpdf)(spec.design.y[:, None]).sum(
        axis=0
    )


def quantities(spec, flat):
    """Pick what to compare: every scale, and some of everything else."""
    out = {name: np.log(flat[name]) for name in spec.scales}
    out["intercept"] = flat["intercept"]
    for name, most in {"beta": 3, "tau": 4, "rho": 3, "u": 2, "local_scale": 2}.items():
        if name in flat:
            columns = flat[name].reshape(len(flat[name]), -1).T
            out |= {f"{name}[{j}]": column for j, column in enumerate(columns[:most])}
    out["log_likelihood"] = np.maximum(log_likelihood(spec, flat), -1e6)
    return out


def weights(log_weight):
    weight = np.exp(log_weight - np.nanmax(log_weight))
    return np.nan_to_num(weight) / np.nansum(weight)


def importance_sample(spec, count=300_000):
    """Weigh draws of everything from the prior by the likelihood. The data must be weak."""
    with np.errstate(all="ignore"):
        values = quantities(spec, draw_prior(spec, count, np.random.default_rng(0)))
    return values, weights(values["log_likelihood"])


def assert_agreement(drawn, values, weight, least_ess=1000):
    """Compare the shares below five quantiles. ``drawn`` holds four chains, end to end."""
    assert 1 / (weight @ weight) > 300, "too few effective draws would let anything pass"
    for name, expected in values.items():
        order = np.argsort(expected)
        places = np.searchsorted(np.cumsum(weight[order]), SHARES)
        quantiles = expected[order[places]]
        below = drawn[name][:, None] < quantiles
        ess = mixing({name: below.reshape(4, -1, len(SHARES))})["ess_bulk"].to_numpy()
        assert ess.min() > least_ess, f"{name} hardly moves, and would pass on its wide errors"
        of_weights = [
            weight**2 @ ((expected < quantile) - share) ** 2
            for quantile, share in zip(quantiles, SHARES, strict=True)
        ]
        error = np.sqrt(SHARES * (1 - SHARES) / ess + of_weights)
        assert np.all(abs(below.mean(axis=0) - SHARES) < 4.5 * error), name


def calibration_p_value(spec, replicates, draws=200, thin=5):
    """Simulate from the prior, fit, and test the truth's ranks for uniformity (Talts et al. 2018).

    The priors must not follow the response. Gives the least p-value, times their number.
    """

    def ranks(_, seed):
        rng = np.random.default_rng([seed, 1])
        truth = draw_prior(spec, 1, rng)
        y = prediction.simulate(truth, spec.design, rng)[:, 0].astype(float)
        simulated = replace(spec, design=replace(spec.design, y=y))
        fit = sample(simulated, seed=seed, chains=1, draws=draws, check=False, progress=False)
        both = {
            name: np.concatenate([truth[name], values[::thin]])
            for name, values in fit.flat.items()
            if name in truth
        }
        return [
            (np.sum(values[1:] < values[0]) + rng.random() * np.sum(values == values[0]))
            / len(values)
            for values in quantities(simulated, both).values()
        ]

    p_values = array_stats.uniformity_test(np.array(fan_out(ranks, range(replicates), 1, 1)).T)[0]
    return p_values.min() * len(p_values)
