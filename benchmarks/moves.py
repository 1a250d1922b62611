"""What each move of the collapsed sampler gains: the least ESS per draw, with it over without it.

Run as `python benchmarks/moves.py [WORK ...]`. A move that gains less than a third everywhere, and
does not cross between modes, should go. Gains per second are smaller than these.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from simulation import sparse_table
from workloads import Work, workloads

import shrinkage as sk
from shrinkage.diagnostics import mixing
from shrinkage.fitting import prepare
from shrinkage.model.specification import PARAMETERS, Specification
from shrinkage.sampling.collapsed.sampler import moves_of, sample_without

SLOWEST = ("ovarian", "riboflavin", "permeability", "verbagg", "simulated, p = n, larger")
DRAWS = 1000
SEEDS = (1, 2)
HORSESHOE = sk.RegularizedHorseshoe()


def twins() -> Work:
    """Two columns are the same, and there is little noise."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.normal(size=(80, 4))).add_prefix("x")
    table["twin"] = table["x0"] + 1e-9 * rng.normal(size=80)
    table["y"] = 2 * table["x0"] - table["x1"] + 1e-4 * rng.normal(size=80)
    return {"table": table, "response": "y ~ x0 + x1 + x2 + x3 + twin", "prior": HORSESHOE}


def singletons() -> Work:
    """Nearly every group has one row, so that tau can pass for sigma."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"y": rng.normal(size=3000), "g": np.arange(3000) % 2998})
    return {"table": table, "response": "y ~ (1 | g)"}


def nested() -> Work:
    """Many rows pin the sum of a school's effect and its classes', but not how it is shared."""
    rng = np.random.default_rng(4)
    classes = np.arange(3000) // 20
    schools = classes // 3
    y = rng.normal(size=50)[schools] + rng.normal(size=150)[classes] + rng.normal(0, 0.2, 3000)
    table = pd.DataFrame({"y": y, "school": schools, "room": classes})
    return {"table": table, "response": "y ~ (1 | school) + (1 | room)"}


def school_slopes() -> Work:
    """Each school has a slope on something that is the same throughout a class."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"school": np.arange(3000) // 60, "room": np.arange(3000) // 10})
    table["x"] = rng.normal(size=300)[table["room"]]
    own = rng.normal(size=(2, 50))[:, table["school"]]
    table["y"] = own[0] + own[1] * table["x"] + rng.normal(size=300)[table["room"]]
    table["y"] += rng.normal(0, 0.2, 3000)
    return {"table": table, "response": "y ~ x + (x | school) + (1 | room)"}


def years_and_people() -> Work:
    """Age is the year less a birth year, so the two groupings together can stand in for it."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"person": np.arange(2400) // 8, "year": np.arange(2400) % 8})
    table["age"] = rng.integers(20, 26, 300)[table["person"]] + table["year"]
    table["y"] = rng.normal(size=300)[table["person"]] + rng.normal(size=8)[table["year"]]
    table["y"] += 0.1 * table["age"] + rng.normal(0, 0.3, 2400)
    return {"table": table, "response": "y ~ age + (1 | person) + (1 | year)"}


def cancelling() -> Work:
    """The difference between two close readings may or may not matter."""
    level, gap, other, noise = np.random.default_rng(0).normal(size=(4, 100))
    table = pd.DataFrame({"a": level, "b": level + gap / 1000, "c": other})
    table["y"] = 0.5 * level + 0.5 * gap + noise
    return {"table": table, "response": "y ~ a + b + c", "prior": sk.Horseshoe()}


def separated(prior: sk.Normal | sk.Horseshoe) -> Work:
    """The columns tell every yes from every no."""
    table, _ = sparse_table(100, 5, nonzero=2, seed=1)
    table["y"] = table["x0"] + table["x1"] > 0
    return {"table": table, "response": "y", "prior": prior}


def rare_events() -> Work:
    """Groups differ greatly, and most have no events."""
    rng = np.random.default_rng(4)
    group = np.arange(2000) // 10
    eta = rng.normal(-5, 4, 200)[group]
    table = pd.DataFrame({"y": rng.logistic(eta) > 0, "g": group})
    return {"table": table, "response": "y ~ (1 | g)"}


def clustered(formula: str) -> Work:
    """One of twelve groups has rows in two clusters."""
    rng = np.random.default_rng(4)
    group = np.arange(120) // 10
    y = rng.normal(size=12)[group] + 0.1 * rng.standard_t(2, 120)
    y[-10:] = np.repeat([-1.0, 1.5], 5) + 0.1 * np.tile(rng.normal(size=5), 2)
    table = pd.DataFrame({"y": y, "g": np.array(list("abcdefghijkl"))[group]})
    return {"table": table, "response": formula, "likelihood": "student_t"}


def two_lines() -> Work:
    """Half the rows follow each of two lines."""
    x, noise = np.random.default_rng(4).normal(size=(2, 20))
    table = pd.DataFrame({"x": np.tile(x, 2), "y": np.append(50 * x, -50 * x) + np.tile(noise, 2)})
    return {"table": table, "response": "y ~ x", "likelihood": "student_t"}


def unlike_firms() -> Work:
    """Some groups are far noisier than the rest, so that all their rows are outliers."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"firm": np.arange(200) // 20})
    size = np.geomspace(0.1, 10, 10)[table["firm"]]
    table["a"], table["b"], noise = size * rng.normal([[3], [3], [0]], 1, (3, 200))
    table["y"] = rng.normal(1, 0.3, 10)[table["firm"]] * table["a"] + table["b"] + noise
    return {"table": table, "response": "y ~ a + b + (a + b | firm)", "likelihood": "student_t"}


def growth_curves() -> Work:
    """Each group's cubic is well measured, and their coefficients are strongly correlated."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"g": np.arange(400) // 10, "t": np.arange(400) % 10})
    rate = rng.normal(0.2, 0.04, 40)[table["g"]]
    table["y"] = np.exp(rate * table["t"]) + rng.normal(0, 0.02, 400)
    curve = "t + I(t^2) + I(t^3)"
    return {"table": table, "response": f"y ~ {curve} + ({curve} | g)"}


HARD_INPUTS: dict[str, Callable[[], Work]] = {
    "twins": twins,
    "singletons": singletons,
    "nested": nested,
    "school slopes": school_slopes,
    "years and people": years_and_people,
    "cancelling": cancelling,
    "growth curves": growth_curves,
    "rare events": rare_events,
    "clustered group": partial(clustered, "y ~ (1 | g)"),
    "clustered level": partial(clustered, "y ~ g"),
    "two lines": two_lines,
    "unlike firms": unlike_firms,
    "separated, Normal": partial(separated, sk.Normal(0, 5)),
    "separated, Horseshoe": partial(separated, sk.Horseshoe()),
}


def ess_per_draw(spec: Specification, *left_out: str) -> float:
    """Give the least bulk ESS of any parameter, over the number of draws."""
    least = []
    for seed in SEEDS:
        draws = sample_without(spec, left_out, DRAWS, seed)
        table = mixing({name: draws[name] for name in PARAMETERS if name in draws})
        least.append(table["ess_bulk"].min() / draws["intercept"].size)
    return float(np.mean(least))


def main(names: list[str]) -> None:
    folder = os.environ.get("SHRINKAGE_DATA")
    every = HARD_INPUTS | workloads(Path(folder) if folder else None)
    warnings.simplefilter("ignore", sk.FitWarning)
    for name in names or [name for name in every if name not in SLOWEST]:
        work = every[name]()
        if "~" not in work["response"]:  # the table's columns are there to be shrunk
            work.setdefault("prior", HORSESHOE)
        spec, _ = prepare(**work)
        usual = ess_per_draw(spec)
        gains = [f"{move} {usual / ess_per_draw(spec, move):.2f}" for move in moves_of(spec)]
        print(f"{name}: {usual:.3f} a draw; {', '.join(gains)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
