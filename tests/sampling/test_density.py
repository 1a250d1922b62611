"""The collapsed sampler and the PyMC model state the same density."""

from pathlib import Path

import numpy as np
import pytensor
import pytest
from oracles import FAMILIES, PRIORS, sampler_for, specification
from scipy import stats
from scipy.special import logit

import shrinkage as sk
from shrinkage.compiling import entry_point
from shrinkage.model.definition import build_model
from shrinkage.model.parameters import draw_prior, free_variables
from shrinkage.priors import Density
from shrinkage.results.prediction import linear_predictor
from shrinkage.sampling.collapsed import (
    covariance,
    effects,
    iteration,
    native,
    scales,
    stand_in,
    system,
)
from shrinkage.sampling.collapsed.state import NOW


@entry_point(*iteration.SOURCES, Path(__file__))
def collapsed_part(whole):
    """Give log p(scales) p(y | scales) e^excess for the first term, and standardise its effects."""
    state = native.refer(whole)
    if len(state.effects.sizes) > 1:
        effects.begin_turn(state)
    effects.standardise(state)
    covariance.covariance_root(state.now.scales, 0, state.work.root)
    total = scales.log_prior(state, state.now) + scales.log_local_prior(state, state.now)
    total += stand_in.evaluate(state, state.now, NOW) if state.rows.log_kernel else 0.0
    return total + system.log_marginal(state, state.now)


def sampler_density(sampler, draws):
    """Put the coefficients and effects back, and change to PyMC's non-centred variables."""
    problem, state, spec = sampler.problem, sampler.chains[0].state, sampler.spec
    total = collapsed_part(state)
    now, weight, table = state.now, state.work.weight, state.system.table
    x = table[:-1] * np.sqrt(now.variance[:, None] * weight)
    precision, pull = x @ x.T + np.eye(len(x)), x @ (table[-1] * np.sqrt(weight))
    gap = now.beta / np.sqrt(now.variance) - np.linalg.solve(precision, pull)
    total += (np.linalg.slogdet(precision)[1] - gap @ precision @ gap) / 2
    if not spec.design.group_terms:
        return total
    levels, own = state.effects.sizes[0, :2]
    standard = state.effects.standard[: levels * problem.q].reshape(levels, -1)[:, :own]
    roots = np.diagonal(state.effects.root)[state.system.level_kind]
    ratios = np.diag(state.work.root) / roots
    others = free_variables(spec, draws)["u_z"][1][..., levels * own :]
    if problem.terms.as_columns:  # they are among the coefficients
        others = np.zeros(0)
    return total + np.log(ratios[:, :own]).sum() - (np.sum(standard**2) + np.sum(others**2)) / 2


def density_gaps(spec):
    """Give PyMC's log density less the sampler's, along a chain; it should be a constant."""
    model, sampler, gaps = build_model(spec), sampler_for(spec, chains=1), []
    logp = pytensor.function(model.value_vars, model.logp(), mode="FAST_COMPILE")
    for _ in range(4):
        draws = sampler.sample(1, 3)
        if "local_scale" in draws:  # unrounded
            local = sampler.chains[0].state.now.local[len(sampler.problem.priors.fixed_variance) :]
            draws["local_scale"] = np.exp(local / 2)[None, None]
        free, point = free_variables(spec, draws), []
        for variable in model.value_vars:
            name, _, transform = variable.name.removesuffix("__").rpartition("_")
            forward = {"log": np.log, "logodds": logit}.get(transform)
            point.append(forward(free[name][1][0, 0]) if forward else free[variable.name][1][0, 0])
        gaps.append(logp(*point) - sampler_density(sampler, draws))
    return np.array(gaps)


@pytest.fixture
def by_turns(monkeypatch):
    """Keep even the smallest group terms from becoming columns."""
    monkeypatch.setattr("shrinkage.sampling.collapsed.terms.MOST_LEVEL_COLUMNS", 0)


def named(value):
    return type(value).__name__ if isinstance(value, sk.priors.Prior) else str(value)


@pytest.mark.parametrize("chosen", PRIORS, ids=named)
@pytest.mark.parametrize(
    "options",
    [
        {"terms": "+ f + (1|g)", "exempt": ["x3"]},
        {"shape": (7, 16)},
        {"terms": "+ (1|g)", "known_sd": "se"},
    ],
    ids=["grouped", "wide", "known"],
)
def test_every_prior(chosen, options):
    assert np.ptp(density_gaps(specification(chosen, **options))) < 1e-6


@pytest.mark.parametrize(
    ("shape", "terms"),
    [
        ((40, 4), "+ (x0|g)"),
        ((40, 4), "+ (x0||g)"),
        ((90, 3), "+ (x0 + x1|k)"),
        ((40, 4), "+ (1|g/h) + (x0|k)"),
        ((40, 4), "+ (x0|g) + (1|k) + f*x3"),
        ((40, 150), "+ (x0|g)"),
        ((30, 150), "+ (1|g) + (1|k)"),
    ],
)
@pytest.mark.parametrize("standardize", [False, True])
def test_group_terms(shape, terms, standardize, by_turns):
    spec = specification(PRIORS[4], shape, terms, standardize=standardize)
    assert np.ptp(density_gaps(spec)) < 1e-6


@pytest.mark.parametrize(
    ("chosen", "shape", "terms", "likelihood"),
    [
        (PRIORS[4], (40, 4), "+ (1|g/h) + (x0|k)", "normal"),
        (sk.Ridge(), (30, 150), "+ (1|k) + (1|g)", "normal"),
        (PRIORS[0], (30, 4), "+ (0 + x0|k) + (1|h) + (1|g)", "student_t"),
        (PRIORS[5], (30, 4), "+ (x0|g) + (1|k)", "poisson"),
    ],
    ids=["nested", "wide", "slope", "crossed"],
)
@pytest.mark.parametrize("standardize", [False, True])
def test_levels_as_columns(chosen, shape, terms, likelihood, standardize):
    spec = specification(chosen, shape, terms, likelihood, standardize=standardize)
    assert sampler_for(spec, chains=1).problem.terms.as_columns
    assert np.ptp(density_gaps(spec)) < 1e-6


@pytest.mark.parametrize("likelihood", FAMILIES)
@pytest.mark.parametrize(
    ("chosen", "shape", "terms"),
    [
        (PRIORS[5], (30, 4), "+ (x0|g) + (1|k)"),
        (sk.RegularizedHorseshoe(), (12, 40), ""),
        (PRIORS[0], (30, 4), "+ (1|g)"),
    ],
    ids=["crossed", "wide", "grouped"],
)
def test_families(likelihood, chosen, shape, terms, by_turns):
    assert np.ptp(density_gaps(specification(chosen, shape, terms, likelihood))) < 1e-6


def test_a_wrong_prior_is_noticed(monkeypatch):
    monkeypatch.setattr(sk.HalfNormal, "density", lambda self: Density(0.5, rate=1 / self.sigma**2))
    assert np.ptp(density_gaps(specification(sk.Ridge(), terms="+ (1|g)"))) > 0.01


def test_the_model_is_the_regression_that_the_draws_describe():
    spec = specification(None, (30, 4), "+ f*x3 + (x0|g) + (1|k)", standardize=True)
    model, draws = build_model(spec), sampler_for(spec, chains=1).sample(1, 1)
    mean = model["y"].owner.op.dist_params(model["y"].owner)[0]
    free = {model[name]: values[0, 0] for name, (_, values) in free_variables(spec, draws).items()}
    expected = linear_predictor({name: each[0] for name, each in draws.items()}, spec.design)
    np.testing.assert_allclose(
        mean.eval(free, mode="FAST_COMPILE", on_unused_input="ignore"), expected[:, 0]
    )


@pytest.mark.parametrize("terms", ["+ (x0|k)", "+ (x0 + x1 + x3|k)"])
def test_correlations_have_the_marginals_of_lkj_2(terms):
    spec = specification(sk.Normal(), (60, 4), terms)
    shape = 2 + (len(spec.design.group_terms[0].effects) - 2) / 2
    for rho in draw_prior(spec, 20_000, np.random.default_rng(0))["rho"].T:
        assert stats.kstest((1 + rho) / 2, stats.beta(shape, shape).cdf).pvalue > 1e-3
