"""Every move leaves the posterior as it is.

Each is repeated so often, beside a few plain moves that keep the chain going, that a fault in it
would pull the draws away from those of importance sampling.
"""

from functools import cache
from itertools import permutations

import numpy as np
import pytest
from marks import thorough_but
from oracles import (
    PRIORS,
    LightTailed,
    assert_agreement,
    importance_sample,
    quantities,
    sampler_for,
    specification,
)
from scipy.stats import multivariate_normal

import shrinkage as sk
from shrinkage.families import StudentT
from shrinkage.priors import Gamma
from shrinkage.results.prediction import flatten
from shrinkage.sampling.collapsed import chain, schedule, scouts, terms
from shrinkage.sampling.collapsed.problem import matching_normal
from shrinkage.sampling.collapsed.schedule import Stages, stages
from shrinkage.sampling.collapsed.state import ANY_EFFECT, EFFECTS, GLOBAL, NOISE, SHAPE, SLAB, Move

WEAK = {"sigma_prior": sk.InverseGammaVariance(3, 4)}
MODELS = {
    "horseshoe": lambda: specification(PRIORS[4], (6, 4), "+ (1|g)", **WEAK),
    "wide": lambda: specification(PRIORS[4], (5, 14), **WEAK),
    "square": lambda: specification(PRIORS[3], (7, 8), **WEAK),
    "wide, grouped": lambda: specification(PRIORS[4], (6, 14), "+ (1|g)", **WEAK),
    "r2d2": lambda: specification(PRIORS[5], (6, 4), **WEAK),
    "slopes": lambda: specification(PRIORS[1], (7, 3), "+ (x0|g)", **WEAK),
    "curves": lambda: specification(sk.Normal(), (9, 3), "+ (x0 + x1|g)", **WEAK),
    "blocks": lambda: specification(sk.Normal(), (9, 3), "+ (x0|g) + (0 + x1|g) + (1|k)", **WEAK),
    "nested": lambda: specification(sk.Normal(), (7, 3), "+ (x0|g) + (x0|h) + (1|k)", **WEAK),
    "singletons": lambda: specification(
        sk.Normal(), (7, 3), "+ (0 + I(3 * x0)|g) + (1|row)", **WEAK
    ),
    "levels": lambda: specification(PRIORS[4], (7, 3), "+ (1|k) + (x0|g)", **WEAK),
    "levels, yes/no": lambda: specification(sk.Normal(), (12, 3), "+ (1|g) + (1|k)", "bernoulli"),
    "bernoulli": lambda: specification(PRIORS[4], (12, 3), "+ (1|g)", "bernoulli"),
    "separated": lambda: specification(PRIORS[4], (6, 16), "", "bernoulli"),
    "binomial": lambda: specification(PRIORS[5], (7, 3), "+ (x0|g)", "binomial"),
    "poisson": lambda: specification(LightTailed(), (7, 3), "+ (1|g/h)", "poisson"),
    "negative_binomial": lambda: specification(LightTailed(), (8, 3), "", "negative_binomial"),
    "student_t": lambda: specification(PRIORS[4], (6, 3), "+ (1|g)", "student_t", **WEAK),
    "heavy": lambda: specification(PRIORS[4], (6, 3), "+ (x0|g)", "student_t", **WEAK),
}
WALK, FLOW = Move.RANDOM_WALK, Move.PARTIAL_NONCENTRING
CASES = [
    ("horseshoe", "collapsed", Move.SLICE_SWEEP, 0),
    ("wide", "collapsed", Move.SLICE_SWEEP, 0),
    ("r2d2", "collapsed", Move.SLICE_SWEEP, 0),
    ("horseshoe", "collapsed", Move.INFORMED_SWAP, 0),
    ("horseshoe", "collapsed", WALK, SLAB),
    ("slopes", "collapsed", Move.INDEPENDENCE, 0),
    ("curves", "collapsed", Move.WHITENED_WALK, EFFECTS),
    ("curves", "collapsed", Move.WHITENED_WALK, EFFECTS + 3),
    ("curves", "collapsed", Move.WHITENED_WALK, EFFECTS + 7),
    ("blocks", "collapsed", Move.WHITENED_WALK, EFFECTS),
    ("curves", "collapsed", Move.EFFECTWISE_WALK, EFFECTS + 1),
    ("curves", "collapsed", Move.EFFECTWISE_WHITENED_WALK, EFFECTS + 4),
    ("horseshoe", "collapsed", Move.VARIANCE_PARTITION, EFFECTS),
    ("wide", "collapsed", Move.VARIANCE_PARTITION, GLOBAL),
    ("horseshoe", "collapsed", FLOW, GLOBAL),
    ("wide", "collapsed", FLOW, GLOBAL),
    ("horseshoe", "collapsed", Move.INTERWEAVING, 0),
    ("r2d2", "collapsed", Move.INTERWEAVING, 0),
    ("horseshoe", "collapsed", Move.TWIN_EXCHANGE, 0),
    ("horseshoe", "collapsed", Move.MODE_JUMP, 0),
    ("horseshoe", "conditional", FLOW, GLOBAL),
    ("r2d2", "conditional", WALK, GLOBAL),
    ("wide", "conditional", Move.VARIANCE_PARTITION, GLOBAL),
    ("nested", "collapsed", Move.NESTED_CENTRING, 0),
    ("singletons", "collapsed", Move.NESTED_CENTRING, 0),
    ("levels", "collapsed", Move.INDEPENDENCE, 0),
    ("levels, yes/no", "essential", Move.DILATION, 0),
    ("bernoulli", "essential", Move.SURROGATE_TRANSITION, 0),
    ("separated", "essential", Move.SURROGATE_TRANSITION, 0),
    ("binomial", "essential", Move.SPLIT_HAMILTONIAN, 0),
    ("separated", "essential", Move.SPLIT_HAMILTONIAN, 0),
    ("binomial", "essential", Move.SURROGATE_BY_COLUMN, 0),
    ("poisson", "essential", Move.CRANK_NICOLSON, 0),
    ("bernoulli", "essential", Move.PRIOR_CRANK_NICOLSON, 0),
    ("binomial", "essential", Move.PRIOR_CRANK_NICOLSON, 0),
    ("bernoulli", "essential", Move.DILATION, 0),
    ("poisson", "essential", Move.DILATION, 0),
    ("separated", "essential", Move.DILATION, GLOBAL),
    ("bernoulli", "essential", Move.COLUMN_DILATION, 1),
    ("binomial", "essential", Move.COLUMN_DILATION, 2),
    ("bernoulli", "essential", WALK, EFFECTS),
    ("binomial", "essential", Move.WHITENED_WALK, EFFECTS + 2),
    ("separated", "essential", FLOW, GLOBAL),
    ("student_t", "essential", WALK, NOISE),
    ("student_t", "essential", WALK, SHAPE),
    ("negative_binomial", "essential", WALK, SHAPE),
    ("heavy", "essential", Move.CLUSTER_LEAP, 0),
    ("heavy", "essential", Move.LEVEL_LEAP, ANY_EFFECT),
    ("heavy", "essential", Move.LEVEL_LEAP, 1),
    ("heavy", "joint", Move.MODE_WARP, 0),
]
KINDS = [kind for _, _, kind, _ in CASES]
FIRST_OF_EACH_KIND = {KINDS.index(kind) for kind in KINDS}


@cache
def model_and_truth(name):
    spec = MODELS[name]()
    return spec, importance_sample(spec)


def test_every_kind_of_move_has_a_case():
    assert set(KINDS) == set(Move) - {Move.NONE}


@pytest.mark.parametrize(
    ("model", "stage", "kind", "target"),
    thorough_but(FIRST_OF_EACH_KIND, CASES),
    ids=[f"{model}-{stage}-{kind.name.lower()}-{target}" for model, stage, kind, target in CASES],
)
def test_move(model, stage, kind, target, monkeypatch):
    if not model.startswith("levels"):  # so that even these small terms take turns
        monkeypatch.setattr(terms, "MOST_LEVEL_COLUMNS", 0)
    if model == "heavy":  # leaps are seldom made with light tails
        monkeypatch.setattr(StudentT, "shape_prior", Gamma(8, 4))
    if kind == Move.MODE_WARP:  # there is one mode, but the move is valid for any normals
        monkeypatch.setattr(scouts, "APART", 0.0)

    def choose(problem, term):
        if kind == Move.MODE_JUMP:  # these columns do not cancel, but the move is valid for any
            problem.priors = problem.priors._replace(cancelling=np.array([[0, 0, 1, 1, 0, 2, 0.5]]))
        if kind == Move.TWIN_EXCHANGE:
            problem.priors = problem.priors._replace(twins=np.array([[1, 2]]))
        usual = stages(problem, term)
        if problem.exact:
            own = range(problem.position(term, 0, 0), problem.position(term + 1, 0, 0))
            scales = (NOISE, GLOBAL, SLAB, *own, *problem.column_scales)
            plain = [(WALK, i) for i in scales if problem.learned[i]]
            sweeps = [(Move.SLICE_SWEEP, 0)] * 4 if problem.has_local else []
            usual = usual._replace(collapsed=sweeps + plain, conditional=[])
        # Nested terms are always centred, once for each effect that they share.
        extra = [] if kind == Move.NESTED_CENTRING else [(kind, target)] * 6
        if kind == Move.WHITENED_WALK and term:  # its target is in the first term's block
            extra = []
        return usual._replace(**{stage: getattr(usual, stage) + extra})

    spec, truth = model_and_truth(model)
    draws = sampler_for(spec, choose).sample(6000, 1)
    rates = [np.nanmean(each) for name, each in draws.items() if name.endswith(kind.name.lower())]
    assert kind == Move.SLICE_SWEEP or max(rates) > 0.05
    assert_agreement(quantities(spec, flatten(draws)), *truth, least_ess=500)


@pytest.mark.parametrize("model", thorough_but([2], ["curves", "blocks", "binomial"]))
def test_move_one_effect_at_a_time(model, monkeypatch):
    monkeypatch.setattr(schedule, "MANY_EFFECTS", 2)
    spec, truth = model_and_truth(model)
    draws = sampler_for(spec).sample(6000, 1)
    assert np.nanmean(draws["acceptance_effectwise_walk"]) > 0.05
    assert_agreement(quantities(spec, flatten(draws)), *truth, least_ess=500)


@pytest.mark.parametrize("model", thorough_but([1], ["wide", "square", "wide, grouped"]))
def test_move_a_few_columns_at_a_time(model, monkeypatch):
    def choose(problem, term):
        walks = [(WALK, i) for i in (NOISE, GLOBAL, SLAB, EFFECTS) if problem.learned[i]]
        focused = [move for walk in walks for move in [(Move.INFORMED_SWAP, 0), walk]]
        return Stages([], [], [], [], focused=focused * 3, joint=[])

    monkeypatch.setattr(schedule, "_focus_size", lambda problem: 4)
    spec, truth = model_and_truth(model)
    sampler = sampler_for(spec, choose)
    for each in sampler.chains:  # so that all coefficients are never drawn together again
        each.state = each.state._replace(
            schedule=each.state.schedule._replace(collapse_every=10**9)
        )
    assert_agreement(quantities(spec, flatten(sampler.sample(6000, 1))), *truth, least_ess=500)


@pytest.mark.parametrize(
    ("model", "kind"),
    [("binomial", Move.SURROGATE_BY_COLUMN), ("poisson", Move.CRANK_NICOLSON)],
    ids=["by_column", "crank_nicolson"],
)
def test_move_from_a_poor_stand_in(model, kind, monkeypatch):
    """A good stand-in is nearly always accepted, which hides rejections and short steps."""

    def poor(*moments):
        weight, pseudo = matching_normal(*moments)
        return weight, pseudo + (-1) ** np.arange(len(weight)) * 3 / np.sqrt(weight)

    def choose(problem, term):
        usual = stages(problem, term)
        return usual._replace(essential=usual.essential + [(kind, 0)] * 6)

    monkeypatch.setattr(chain, "matching_normal", poor)
    spec, truth = model_and_truth(model)
    draws = sampler_for(spec, choose).sample(6000, 1)
    assert np.nanmean(draws[f"acceptance_{kind.name.lower()}"]) < 0.8
    assert_agreement(quantities(spec, flatten(draws)), *truth, least_ess=500)


@pytest.mark.parametrize("shape", [(14, 4), (7, 16)])
def test_swaps_alone_visit_each_arrangement_as_often_as_they_should(shape):
    spec, (rows, width) = specification(sk.Horseshoe(), shape), shape
    swaps = Stages([(Move.INFORMED_SWAP, 0)] * 5, [], [], [], [], [])
    sampler = sampler_for(spec, lambda *_: swaps, 1)
    now, x = sampler.chains[0].state.now, spec.design.x
    now.scales[[NOISE, GLOBAL]], sampler.chains[0].iterations = 1.0, 1  # so, no warm-up
    sampler.chains[0].state.tuning.on[0] = False
    now.variance[1:] = [2.0, 0.3] + [0.01] * (width - 2)
    now.local[1:] = np.log(now.variance[1:])
    owners = sampler.sample(40_000, 1)["local_scale"][0].argmax(axis=1)

    exact = np.zeros(width)
    for large, medium in permutations(range(width), 2):
        variance = np.full(width, 0.01)
        variance[[large, medium]] = 2.0, 0.3
        cov = (x * variance) @ x.T + np.eye(rows) + spec.intercept.sigma**2
        exact[large] += multivariate_normal.pdf(spec.design.y, np.full(rows, 0.5), cov)
    visits = np.eye(width)[owners].reshape(100, -1, width).mean(axis=1)
    error = visits.std(axis=0) / 10 + 1 / len(owners)
    assert (abs(visits.mean(axis=0) - exact / exact.sum()) < 4.5 * error).all()
