import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from simulation import grouped_table
from sklearn.datasets import load_breast_cancer

import shrinkage as sk

REFERENCES = Path(__file__).parents[1] / "references"


def forty_men():
    men = sk.datasets.body_fat().head(40)
    x = men[sk.datasets.TEN_MEASUREMENTS]
    return ((x - x.mean()) / (2 * x.std(ddof=0))).assign(brozek=men["brozek"] / 100)


def all_men():
    men = sk.datasets.body_fat()
    return (men - men.mean()) / men.std(ddof=0)


def standardised(table, columns):
    x = table[columns].astype(float)
    return table.assign(**(x - x.mean()) / x.std(ddof=0))


def tumours():
    x, benign = load_breast_cancer(return_X_y=True)
    names = read("wdbc")["predictors"]
    return standardised(pd.DataFrame(x, columns=names), names).assign(malignant=1 - benign)


def read(name):
    return json.loads((REFERENCES / f"{name}.json").read_text("utf-8"))


TABLES = {
    "six_groups": lambda: grouped_table(seed=0).rename(columns={"group": "g"}),
    "eight_schools": lambda: sk.datasets.eight_schools().rename(columns={"effect": "y"}),
    "radon": sk.datasets.radon,
    "body_fat_40_horseshoe": forty_men,
    "body_fat_252_regularized": all_men,
    "sleepstudy": sk.datasets.sleepstudy,
    "wdbc": tumours,
}
PUBLIC = {  # each file, and the factors in it
    "penicillin": ("grouped", []),
    "grouseticks": ("grouped", ["YEAR"]),
    "cbpp": ("responses", ["period"]),
    "roaches": ("responses", []),
    "saheart": ("responses", ["famhist"]),
    "stackloss": ("responses", []),
}


def check(name, table, **options):
    reference = read(name)
    posterior = reference.pop("posterior")
    for key, value in reference.items():
        if key.endswith("prior"):
            reference[key] = getattr(sk, value[0])(*value[1:])
    fit = sk.fit(table, **reference, standardize=False, seed=1, **options)
    ess = fit.summary()["ess_bulk"]
    for parameter, expected in posterior.items():
        variable, _, label = parameter.rstrip("]").partition("[")
        draws = fit.idata.posterior[variable]
        draws = draws.sel({draws.dims[-1]: label} if label else {})
        for level, quantile in expected["quantiles"].items():
            q = float(level)
            error = np.sqrt(q * (1 - q) * (1 / ess[parameter] + 1 / expected["ess"]))
            assert abs(float((draws < quantile).mean()) - q) < 4.5 * error, (parameter, q)


@pytest.mark.parametrize("name", thorough_but([0, 2, 4, 5], TABLES))
def test_collapsed_sampler_matches(name):
    check(name, TABLES[name](), draws=10_000)


@pytest.mark.filterwarnings("ignore:NUTS diverged")
@pytest.mark.parametrize(
    "name", thorough_but([0], ["eight_schools", "body_fat_40_horseshoe", "sleepstudy"])
)
def test_nuts_matches(name):
    check(name, TABLES[name](), method="nuts")


@pytest.mark.filterwarnings("ignore:NUTS diverged")
@pytest.mark.parametrize(
    "options", [{"draws": 5000}, {"method": "nuts"}], ids=["collapsed", "nuts"]
)
@pytest.mark.parametrize("name", PUBLIC)
def test_public_tables_match(public_data, name, options):
    folder, factors = PUBLIC[name]
    table = pd.get_dummies(pd.read_csv(public_data / folder / f"{name}.csv"), columns=factors)
    table = table.rename(columns=lambda column: column.removeprefix("stack.").replace(".", "_"))
    predictors = [each[5:-1] for each in read(name)["posterior"] if each.startswith("beta[")]
    check(name, standardised(table, predictors), **options)
