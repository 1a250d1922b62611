"""Run one notebook with papermill, to its end or not at all."""

import logging
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbformat import NotebookNode

from shrinkage.toolkit import ChapterError
from shrinkage_book.pages import parameters, sources
from shrinkage_book.runner import fingerprints
from shrinkage_book.runner.kernels import Kernel
from shrinkage_book.runner.progress import CellProgress

logging.getLogger("papermill").addHandler(logging.NullHandler())


def fingerprint(notebook: NotebookNode, values: dict[str, Any]) -> str:
    """Hash what a notebook's outputs depend on."""
    return fingerprints.of_notebook([cell.source for cell in code_cells(notebook)], values)


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """Give a notebook's own code cells, leaving out what papermill has injected."""
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not injected(cell)]


def injected(cell: NotebookNode) -> bool:
    """Tell whether papermill added a cell."""
    return "injected-parameters" in cell.metadata.get("tags", ())


def read(path: Path) -> NotebookNode:
    """Read a notebook, without parameters injected by an earlier run: they would stay in force."""
    notebook = nbformat.v4.upgrade(nbformat.read(path, as_version=4))  # older cells have no id
    notebook.cells = [cell for cell in notebook.cells if not injected(cell)]
    return notebook


def unfinished(notebook: NotebookNode) -> int | None:
    """Find the first cell that failed or never ran."""
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type == "code" and cell.source.strip():
            failed = any(output.output_type == "error" for output in cell.outputs)
            if failed or cell.execution_count is None:
                return index
    return None


def execute(kernel: Kernel, values: dict[str, Any], name: str) -> NotebookNode:
    """Run a kernel's notebook, calling it ``name``, and close the kernel."""
    path = kernel.notebook
    notebook = read(path)
    stamp = {"parameters": values, "versions": fingerprints.versions()}
    running: list[NotebookNode] = []

    def fail(cell: NotebookNode | None, cause: str) -> ChapterError:
        positions = {each.id: number for number, each in enumerate(notebook.cells, start=1)}
        if cell is None or cell.id not in positions:
            return ChapterError(f"{path.stem} did not start: {cause}")
        line = cell.source.strip().splitlines()[0]
        return ChapterError(f"{path.stem} stopped in cell {positions[cell.id]} ({line}): {cause}")

    try:
        with closing(kernel), closing(CellProgress(name, len(code_cells(notebook)))) as progress:
            done = papermill.execute_notebook(
                nbformat.from_dict(notebook),
                None,
                parameters.changed(path, values) or None,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                stderr_file=progress,
                km=kernel,
                on_cell_execute=lambda cell, **_: running.append(cell),
                on_cell_executed=lambda cell, **_: progress.tick(int(not injected(cell))),
            )
    except papermill.PapermillExecutionError as error:
        if sources.report_kind(path) and error.ename in ("InputError", "ConvergenceError"):
            raise ChapterError(error.evalue) from None  # which of its cells is of no interest
        raise fail(running[-1], f"{error.ename}: {error.evalue}") from None
    except (RuntimeError, TimeoutError) as error:
        raise fail(running[-1] if running else None, str(error)) from None
    if (index := unfinished(done)) is not None:
        raise fail(done.cells[index], "it ended the run early")

    for cell in done.cells:
        _drop_timings(cell)
    done.metadata = notebook.metadata
    done.metadata.setdefault("shrinkage", {}).update(stamp)
    return done


def _drop_timings(cell: NotebookNode) -> None:
    """Remove what would make two runs of the same thing differ."""
    for noise in ("papermill", "execution"):
        cell.metadata.pop(noise, None)
    for output in list(cell.get("outputs", ())):
        if output.get("name") == "stderr":
            output.text = re.sub(f"(?m)^{re.escape(sources.PROGRESS_MARK)}.*\n?", "", output.text)
            if not output.text:
                cell.outputs.remove(output)
