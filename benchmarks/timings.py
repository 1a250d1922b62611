"""Wall times: start-up, selection beside kulprit, and every function and command at two sizes."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from simulation import sparse_table
from workloads import long_table

import shrinkage as sk

Row = dict[str, str]
COMMAND = str(Path(sys.executable).with_name("shrinkage"))
FIRST_FIT = """
import shrinkage as sk
sk.fit(sk.datasets.body_fat(), "brozek", sk.datasets.THIRTEEN_MEASUREMENTS, seed=1)
"""
FIRST_COUNTS = """
import shrinkage as sk
sk.fit(sk.datasets.quine(), "Days", likelihood="negative_binomial", seed=1)
"""
APART = """
import re, time, numpy as np, shrinkage as sk
from workloads import *
{setup}
start = time.perf_counter()
{action}
# getrusage would include the peak of the process that started this one.
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(time.perf_counter() - start, peak / 1e6)
"""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def shell(*words: object, **environment: str) -> str:
    command = [str(word) for word in words]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def row(work: str, time_taken: float, note: str = "") -> Row:
    return {
        "Work": work,
        "Seconds": f"{time_taken:.2g}" if time_taken < 10 else f"{time_taken:.0f}",
        "Note": note,
    }


def apart(work: str, setup: str, action: str = "sk.fit(**work, seed=1)") -> Row:
    """Time an action in a process of its own, to see its peak memory too."""
    program = APART.format(setup=setup, action=action)
    taken, peak = shell(
        sys.executable, "-c", program, PYTHONPATH=str(Path(__file__).parent)
    ).split()
    return row(work, float(taken), f"{float(peak):.2f} GB")


def start_up() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        for work, program in [
            ("first fit after installing", FIRST_FIT),
            ("first fit of another family, or of several groupings", FIRST_COUNTS),
            ("import to a checked Body Fat fit, after that", FIRST_FIT),
        ]:
            command = [sys.executable, "-c", program]
            yield row(work, seconds(lambda words=command: shell(*words, NUMBA_CACHE_DIR=cache)))
    yield row("`shrinkage --help`", seconds(lambda: shell(COMMAND, "--help")))


def long_tables() -> Iterator[Row]:
    shell(sys.executable, "-c", FIRST_FIT + FIRST_COUNTS)  # so that compiling is not counted
    for rows in (100_000, 1_000_000):
        yield apart(f"{rows:,} rows x 20, {rows // 100:,} groups", f"work = long_table({rows})")
    for rows in (10_000, 100_000):
        groups = f"{rows // 20:,} with a slope, crossed with {rows // 100:,}"
        yield apart(f"{rows:,} rows, {groups}", f"work = crossed({rows})")
    yield apart("1,000,000 yes/no rows x 20", "work = long_yes_or_no(1_000_000)")
    yield apart("`loo` on 100,000 rows", "fit = sk.fit(**long_table(100_000), seed=1)", "fit.loo()")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "long.csv")
        long_table(1_000_000)["table"].iloc[:, :10].round(4).to_csv(path, index=False)
        yield row("`read_table`, 1,000,000 x 10", seconds(lambda: sk.read_table(path)))
        words = [COMMAND, "report", path, "yy", "--out", scratch]
        refusal = seconds(lambda: subprocess.run(words, capture_output=True, check=False))
        yield row("a misspelt column in that file is refused", refusal)


def public_tables(folder: Path) -> Iterator[Row]:
    named = f"workloads(Path({str(folder)!r}))"
    for name in ("tecator", "sonar", "wdbc", "ovarian", "riboflavin"):
        yield apart(f"{name}, until the checks pass", f"work = {named}[{name!r}]()")
    crossed = "y ~ (1|s) + (1|d) + (1|dept)"
    setup = f"work = {{'table': {named}['InstEval']()['table'], 'response': {crossed!r}}}"
    yield apart("InstEval, three crossed groupings, until the checks pass", setup)


def selection() -> Iterator[Row]:
    import bambi
    import kulprit

    logging.disable(logging.WARNING)
    predictors = sk.datasets.THIRTEEN_MEASUREMENTS
    men = sk.datasets.body_fat(corrected=True).query("case != 39")
    fit = sk.fit(men, "siri", predictors, seed=1)
    ours = seconds(lambda: sk.select(fit))
    model = bambi.Model(f"siri ~ {' + '.join(predictors)}", men)
    trace = model.fit(random_seed=1, progressbar=False)
    model.compute_log_likelihood(trace)
    theirs = seconds(lambda: kulprit.ProjectionPredictive(model, trace).project())
    yield row("Body Fat, kulprit's search, unvalidated", theirs)
    yield row("Body Fat, `select` with ten refits", ours, f"{theirs / ours:.0f} times as fast")


def growth() -> Iterator[Row]:
    sizes = [(300, 20), (10_000, 20), (100, 100), (100, 1_000)]
    with tempfile.TemporaryDirectory() as scratch:
        times = [_every_interface(rows, width, Path(scratch)) for rows, width in sizes]
    for work in times[0]:
        yield {"Seconds": work} | {
            f"{rows:,} x {width:,}": f"{each[work]:.3f}" if each[work] < 1 else f"{each[work]:.1f}"
            for (rows, width), each in zip(sizes, times, strict=True)
        }


def _every_interface(rows: int, width: int, folder: Path) -> dict[str, float]:
    table, _ = sparse_table(rows, width, nonzero=5, seed=2)
    table["site"] = [f"s{i % 10}" for i in range(rows)]
    table.to_csv(folder / "table.csv", index=False)
    fit = sk.fit(table, "y", group="site", seed=1)
    fit.loo()  # so that imports are not counted
    actions: dict[str, Callable[[], object]] = {
        "`read_table`": lambda: sk.read_table(folder / "table.csv"),
        "`fit`": lambda: sk.fit(table, "y", group="site", seed=1),
        "`summary`": fit.summary,
        "`predict`": lambda: fit.predict(table),
        "`replicate`": fit.replicate,
        "`loo`": fit.loo,
        "`save`": lambda: fit.save(folder / "fit.nc"),
        "`load`": lambda: sk.load(folder / "fit.nc"),
        "`cross_validate`": lambda: sk.cross_validate(fit),
        "`select`": lambda: sk.select(fit),
    }
    report = [
        COMMAND,
        "report",
        folder / "table.csv",
        "y",
        "--group",
        "site",
        "--out",
        folder / "out",
    ]
    actions["`shrinkage report`"] = lambda: shell(*report)
    predict = [
        "predict",
        folder / "out/fit.nc",
        folder / "table.csv",
        "--out",
        folder / f"{rows}x{width}.csv",
    ]
    actions["`shrinkage predict`"] = lambda: shell(COMMAND, *predict)
    return {work: seconds(action) for work, action in actions.items()}
