"""Fit tables of awkward shapes: `python shapes.py FIRST_SEED LAST_SEED`.

This is a script so that it can start with numba's bounds checks on.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from oracles import MIXTURES, PRIORS, AnyMixture, sampler_for

import shrinkage as sk
from shrinkage.families import FAMILIES
from shrinkage.fitting import prepare
from shrinkage.sampling.collapsed import iteration, problem, schedule, scouts
from shrinkage.sampling.collapsed import terms as arranging

SLOPES = ["1", "x0", "x0 + x1", "0 + x0", "x0 + x1 + x2"]


def columns(rng, rows, width):
    x = rng.normal(size=(rows, width)) + rng.choice([0, 2])
    fault = rng.integers(6)
    if fault == 0:
        x[:, -1] = x[:, 1]
    elif fault == 1:
        x[:, -1] = x[:, 0] + x[:, 1] + 1e-5 * rng.normal(size=rows)
    elif fault == 2:
        x[:, 0] = x[:, 0] > np.median(x[:, 0])
    return pd.DataFrame(x).add_prefix("x")


def model(seed):
    """Groups often have just as many rows as effects, and columns about as many as the rows."""
    rng = np.random.default_rng(seed)
    each = rng.integers(1, 5)
    rows = max(each * rng.choice([2, 3, 7, 20]), 4) + rng.choice([0, 0, 1, 3])
    width = max(rng.choice([3, 3, 4, 22, rows - 1, rows, 2 * rows + 3]), 3)
    table = columns(rng, rows, width)
    terms = list(table)[: rng.choice([0, 1, width, width, width])] or ["1"]
    row = np.arange(rows)
    table["a"] = row // each
    table["b"] = row // (2 * each) if rng.random() < 0.5 else row % 2
    table["c"] = np.sqrt(row).astype(int)
    for grouping in "abc"[: rng.choice([0, 1, 1, 1, 2, 3])]:
        terms.append(f"({rng.choice(SLOPES)} {rng.choice(['|', '|', '||'])} {grouping})")

    family = FAMILIES[rng.choice(list(FAMILIES))]
    options = {"likelihood": family.name, "standardize": bool(rng.random() < 0.7)}
    size = np.ones(rows)
    if family.size_role and (family.bounded or rng.random() < 0.3):
        table["size"] = size = rng.integers(1, 6, rows).astype(float)
        options[family.size_role] = "size"
    eta = np.tanh(table["x1"] - table["x2"]) + rng.normal(size=rows)[table["a"]]
    table["y"] = family.distribution(size, eta.to_numpy(), 0.5, 0.8).rvs(random_state=rng)
    priors = [None, PRIORS[rng.integers(len(PRIORS))], AnyMixture(rng.integers(len(MIXTURES)) + 1)]
    options["prior"] = priors[rng.integers(3)]
    if "x2" in terms and rng.random() < 0.3:
        options["exempt"] = ["x2"]
    return prepare(table, f"y ~ {' + '.join(terms)}", **options)[0]


def check(seed):
    """Say whether the model was one that can be fitted."""
    try:
        spec = model(seed)
        schedule.MANY_EFFECTS = [6, 6, 2][seed % 3]
        schedule.LEAST_FOCUS = [40, 2][seed % 2]
        problem.LEAST_SMOOTH, problem.SMOOTH_CORRELATION = [(30, 0.99), (3, -1.0)][seed % 2]
        arranging.MOST_LEVEL_COLUMNS = [40, 0][seed // 2 % 2]
        sampler = sampler_for(spec, chains=1)
    except sk.InputError:
        return False
    scouts.APART = [3.0, 0.0][seed % 2]  # at 0 any two chains pass for two modes
    try:
        draws = sampler.sample(10, 1)
    except sk.InputError:  # heavy tails can sink to no noise, but only with room to fit many rows
        design = spec.design
        room = design.x.shape[1] + sum(t.z.shape[1] * len(t.levels) for t in design.group_terms)
        assert room + 1 >= len(design.y) / 2
        return False
    for name in ("intercept", "beta", "u", *spec.scales):
        assert np.isfinite(draws.get(name, 0.0)).all(), name
    return True


def check_that_bounds_are_checked():
    table = pd.DataFrame({"y": [1.0, 3, 2, 5]})
    for short in ("by_side", "solved"):  # the one meets a loop first, and the other BLAS
        sampler = sampler_for(prepare(table, "y ~ 1")[0], chains=1)
        state = sampler.chains[0].state
        sampler.chains[0].state = state._replace(work=state.work._replace(**{short: np.zeros(5)}))
        with pytest.raises(IndexError, match={"by_side": "bounds", "solved": "size"}[short]):
            sampler.sample(1, 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sk.FitWarning)
    check_that_bounds_are_checked()
    seeds = range(*map(int, sys.argv[1:]))
    fitted = 0
    for seed in seeds:
        print("seed", seed, flush=True)
        fitted += check(seed)
    assert fitted > len(seeds) / 2, fitted
    assert len(iteration.advance_reduced.signatures) == 1
    assert len(iteration.advance_by_row.signatures) == 1
    print(fitted, "fitted")
