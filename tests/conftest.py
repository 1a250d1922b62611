import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from simulation import sparse_table
from threadpoolctl import threadpool_limits

import shrinkage as sk

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Idle BLAS threads spin, and would starve the other worker."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public tables that are not bundled."""
    folder = os.environ.get("SHRINKAGE_DATA")
    if not folder:
        pytest.skip("SHRINKAGE_DATA is not set")
    return Path(folder)


@pytest.fixture
def trial():
    """A small table with numbers, a factor and groups. Only dose and soil matter."""
    rng = np.random.default_rng(3)
    table, _ = sparse_table(120, 3, nonzero=1, seed=rng)
    table = table.rename(columns={"x0": "dose"})
    table["soil"] = rng.choice(["clay", "loam", "sand"], 120)
    table["farm"] = rng.choice(list("ABCDEF"), 120)
    offsets = table["farm"].map(dict(zip("ABCDEF", rng.normal(0, 2, 6), strict=True)))
    table["y"] = (
        10 + 3 * table["dose"] + 2 * (table["soil"] == "sand") + offsets + rng.normal(size=120)
    )
    return table


@pytest.fixture
def trial_fit(trial):
    return sk.fit(trial, "y", group="farm", seed=1)
