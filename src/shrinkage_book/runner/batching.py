"""`shrinkage batch`: many runs, through joblib, and a page that compares them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

from shrinkage import InputError
from shrinkage.toolkit import ChapterError, ShrinkageError, claimed, replacing
from shrinkage_book.runner import comparison, rendering, request, running
from shrinkage_book.runner.plan import read_plan


def batch(file: Path, out: Path, jobs: int = -1, scheduler: str | None = None) -> Path:
    """Run what a batch file lists and has not yet finished; give the comparison page."""
    runs = read_plan(file)
    index = out / "index.html"
    if index.is_file() and b"<title>Comparison of runs" not in index.read_bytes():
        raise InputError(f"This batch would overwrite your {index}. Choose another --out.")
    outcomes = {}
    with claimed(out), _backend(scheduler):
        tasks = (
            delayed(_attempt)(name, each, file.parent.resolve(), out.resolve())
            for name, each in runs.items()
        )
        pool = Parallel(
            n_jobs=jobs, prefer="threads", batch_size=1, return_as="generator_unordered"
        )
        for name, outcome in pool(tasks):
            outcomes[name] = outcome
            state = f"failed: {outcome}" if isinstance(outcome, str) else "done"
            print(f"[{len(outcomes)}/{len(runs)}] {name}: {state}", flush=True)
        failures = {name: outcomes[name] for name in runs if isinstance(outcomes[name], str)}
        records = {name: outcomes[name] for name in runs if name not in failures}
        labels = comparison.labels(runs)
        page = rendering.page(
            "comparison.html",
            sections=comparison.sections(records, out),
            failures=[(labels[name], cause) for name, cause in failures.items()],
            finished=len(records),
        )
        with replacing(index) as draft:
            draft.write_text(page, "utf-8")
    if failures:
        raise ChapterError(
            f"{len(failures)} of {len(runs)} runs failed. The others are in {index}."
        )
    return index


def _attempt(name: str, settings: dict[str, Any], folder: Path, out: Path) -> tuple[str, Any]:
    given = {key: value for key, value in settings.items() if key != "chapter"}
    try:
        asked = request.resolve(settings["chapter"], given, folder)
        return name, running.run(asked, out / name, resume=True)
    except (ShrinkageError, OSError) as error:
        return name, str(error).replace(f"{folder}/", "")


@contextmanager
def _backend(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=10)
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask: install shrinkage with its dask extra."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}.") from error
    with client, parallel_config(backend="dask"):
        yield
