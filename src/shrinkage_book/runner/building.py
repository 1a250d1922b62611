"""`shrinkage build`: run what has changed, render the site, and only then replace anything."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import nbformat
from joblib import Parallel, delayed
from nbformat import NotebookNode
from tqdm import tqdm

from shrinkage import InputError
from shrinkage.toolkit import ChapterError, claimed, replacing, unknown_name
from shrinkage_book.pages import parameters, sources
from shrinkage_book.runner import examples, execution, fingerprints
from shrinkage_book.runner.kernels import Kernel

STAMP = ".shrinkage"
EARLIER_RUNS_KEPT = 2  # so that trying other parameters does not evict the default run at once


def build(
    given: Mapping[str, object],
    out: Path,
    *,
    quick: bool = False,
    force: bool = False,
    jobs: int = -1,
) -> Path:
    """Build the book in the current folder, or else the installed one, into ``out``/html."""
    root = _root()
    paths = sources.notebooks(root)
    values = _values(paths, given, quick)
    site = out / "html"
    held = {path.name for path in site.iterdir()} if site.is_dir() else set()
    if held and not held & {STAMP, ".buildinfo"}:
        raise InputError(f"{site} holds files that no build wrote. Choose another --out.")
    with claimed(out):
        before = {name: path.read_bytes() for name, path in paths.items()}
        executed = _run_changed(paths, values, out / "executed", force, jobs)
        # Only the default run goes in the sources.
        keeps = root == Path.cwd() and not (given or quick)
        if keeps:
            _refresh_api(root / "book/api.md")
        with tempfile.TemporaryDirectory() as scratch:
            stage = Path(scratch)
            _copy_book(root, executed, stage)
            examples.add(stage / "book", out / "executed", force=force, jobs=jobs)
            _render(stage, site)
        for name, path in paths.items():
            if keeps and path.read_bytes() == before[name]:  # never over an edit made meanwhile
                _write(executed[name], path)
    return site


def require_fresh() -> None:
    """Refuse notebooks whose outputs are not those of today's code, run to its end by default."""
    stale = []
    for name, path in sources.notebooks(_root()).items():
        notebook = execution.read(path)
        expected = execution.fingerprint(notebook, parameters.resolve(path, {})[1])
        stamp = notebook.metadata.get("shrinkage", {}).get("fingerprint")
        if stamp != expected or execution.unfinished(notebook) is not None:
            stale.append(name)
    if stale:
        raise ChapterError(f"The outputs of {', '.join(stale)} are stale: run `make book`.")


def _root() -> Path:
    here = Path.cwd()
    is_book = (here / "_toc.yml").is_file() and (here / "book/reports").is_dir()
    return here if is_book else sources.ROOT


def _values(
    paths: dict[str, Path], given: Mapping[str, object], quick: bool
) -> dict[str, dict[str, object]]:
    known = {name: parameters.declared(path) for name, path in paths.items()}
    everywhere = [name for each in known.values() for name in each]
    if "data" in given:
        raise InputError("The book is built on its own data. For yours, use shrinkage report.")
    for name in given:
        if name not in everywhere:
            raise unknown_name("parameter", name, everywhere)
    values = {}
    for name, path in paths.items():
        small = execution.read(path).metadata.get("shrinkage", {}).get("quick", {}) if quick else {}
        own = {key: value for key, value in given.items() if key in known[name]}
        values[name] = parameters.resolve(path, {**small, **own})[1]
    return values


def _run_changed(
    paths: dict[str, Path],
    values: dict[str, dict[str, object]],
    cache: Path,
    force: bool,
    jobs: int,
) -> dict[str, NotebookNode]:
    cache.mkdir(exist_ok=True)
    notebooks = {name: execution.read(path) for name, path in paths.items()}
    kept = {}
    for name, notebook in notebooks.items():
        key = fingerprints.digest(
            execution.fingerprint(notebook, values[name]), fingerprints.versions()
        )
        kept[name] = cache / f"{name}-{key[:16]}.ipynb"
    stale = [name for name in paths if force or not kept[name].is_file()]
    for name in paths:
        if name not in stale:
            print(f"{name}: unchanged")

    def run(name: str) -> str | None:
        began = time.perf_counter()
        try:
            done = execution.execute(Kernel(paths[name], Path(), None), values[name], name)
        except ChapterError as error:
            return str(error)
        stamp = done.metadata["shrinkage"]
        stamp["fingerprint"] = execution.fingerprint(notebooks[name], values[name])
        earlier = sorted(cache.glob(f"{name}-*.ipynb"), key=lambda each: each.stat().st_mtime)
        for old in earlier[:-EARLIER_RUNS_KEPT]:
            old.unlink()
        _write(done, kept[name])
        tqdm.write(f"{name}: ran in {time.perf_counter() - began:.0f} s")
        return None

    # The opening pages are the quickest, so they go last, where they fill the gaps.
    pool = Parallel(n_jobs=jobs, backend="threading", batch_size=1)
    failures = pool(map(delayed(run), reversed(stale)))
    if any(failures):
        raise ChapterError("\n".join(filter(None, failures)))
    return {name: _with_outputs(notebooks[name], kept[name]) for name in paths}


def _with_outputs(notebook: NotebookNode, executed: Path) -> NotebookNode:
    """Give today's prose the outputs of an earlier run of the same code."""
    done = nbformat.read(executed, as_version=4)
    for cell, ran in zip(execution.code_cells(notebook), execution.code_cells(done), strict=True):
        cell.outputs, cell.execution_count = ran.outputs, ran.execution_count
    tagged = [
        i for i, cell in enumerate(notebook.cells) if "parameters" in cell.metadata.get("tags", ())
    ]
    for position in tagged:
        notebook.cells[position + 1 : position + 1] = filter(execution.injected, done.cells)
    stamp = {key: value for key, value in done.metadata.shrinkage.items() if key != "quick"}
    notebook.metadata.setdefault("shrinkage", {}).update(stamp)
    return notebook


def _write(notebook: NotebookNode, path: Path) -> None:
    text = (nbformat.writes(notebook) + "\n").encode()
    if not path.is_file() or path.read_bytes() != text:
        with replacing(path) as draft:
            draft.write_bytes(text)


def _refresh_api(page: Path) -> None:
    from shrinkage_book.runner import api  # it loads the library

    if not page.is_file():
        return
    old = page.read_text("utf-8")
    text = api.page(old)
    if text != old:
        with replacing(page) as draft:
            draft.write_bytes(text.encode())


def _copy_book(root: Path, executed: dict[str, NotebookNode], stage: Path) -> None:
    shutil.copytree(root / "book", stage / "book", ignore=shutil.ignore_patterns(".*"))
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(root / name, stage)
    for name, path in sources.notebooks(stage).items():
        _write(executed[name], path)


def _render(stage: Path, site: Path) -> None:
    inputs = [*sorted(stage.rglob("*")), *sorted(sources.PACKAGE.rglob("*.py"))]
    stamp = fingerprints.digest([fingerprints.file_hash(path) for path in inputs if path.is_file()])
    if (
        (site / STAMP).is_file()
        and (site / STAMP).read_text() == stamp
        and (site / "index.html").is_file()
    ):
        print("site: unchanged")
        return
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    result = subprocess.run(
        [*command, "build", ".", "--warningiserror", "--keep-going", "--quiet"],
        cwd=stage,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        report = result.stderr.replace(f"{stage}/", "").split("Traceback")[0] or result.stderr
        raise ChapterError(f"The site did not build:\n{report.strip()}")
    (stage / "_build/html" / STAMP).write_text(stamp)
    with replacing(site) as draft:
        shutil.move(stage / "_build/html", draft)
