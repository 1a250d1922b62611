"""The collapsed sampler and nutpie, side by side."""

import time
from typing import Any

import numpy as np
import nutpie
from workloads import Work

import shrinkage as sk
from shrinkage.cores import one_blas_thread
from shrinkage.diagnostics import mixing
from shrinkage.model.specification import PARAMETERS

SETTINGS: dict[str, Any] = {"chains": 4, "draws": 1000}
REPEAT_SECONDS = 25  # short runs are repeated with other seeds
MOST_REPEATS = 15


def compare(name: str, work: Work) -> dict[str, str]:
    """Give the smallest bulk ESS per second of each sampler: the median over repeats."""
    fit = sk.fit(**work, draws=4, check=False)  # compiles, or loads the compiled kernels
    compiled = nutpie.compile_pymc_model(fit.model)
    tuning = {"target_accept": 0.99} if fit.spec.mixture else {}

    def ours(seed: int) -> dict[str, np.ndarray]:
        return sk.fit(**work, **SETTINGS, seed=seed, check=False, threads=2, progress=False).draws

    def theirs(seed: int) -> Any:
        with one_blas_thread():
            trace = nutpie.sample(
                compiled, **SETTINGS, **tuning, seed=seed, cores=2, progress_bar=False
            )
        return trace.posterior

    def run(sampler: Any, seed: int) -> tuple[float, float]:
        start = time.perf_counter()
        draws = sampler(seed)
        seconds = time.perf_counter() - start
        table = mixing({name: draws[name] for name in PARAMETERS if name in draws}, 2)
        return table["ess_bulk"].min() / seconds, table["r_hat"].max()

    pairs = []  # in turn, so that a busy moment slows both
    began = time.perf_counter()
    while len(pairs) < MOST_REPEATS and time.perf_counter() - began < REPEAT_SECONDS:
        seed = len(pairs) + 1
        pairs.append([run(ours, seed), run(theirs, seed)])
    (fast, our_r_hat), (slow, their_r_hat) = np.median(pairs, axis=0)
    return {
        "Work": name,
        "Rows x predictors": "{:,} x {:,}".format(*fit.design.x.shape),
        "nutpie": f"{slow:,.0f}" if slow >= 10 else f"{slow:.2g}",
        "Collapsed": f"{fast:,.0f}",
        "Ratio": f"{fast / slow:,.{int(fast < 10 * slow)}f}",
        "R-hat: nutpie, collapsed": f"{their_r_hat:.3f}, {our_r_hat:.3f}",
    }
