"""Where the book's notebooks are, and what they hold."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from shrinkage import InputError
from shrinkage.toolkit import unknown_name

PACKAGE = Path(__file__).resolve().parents[1]
LIBRARY = PACKAGE.with_name("shrinkage")
# A wheel carries the book inside the package; a checkout has it at the top.
ROOT = PACKAGE / "source" if (PACKAGE / "source").is_dir() else PACKAGE.parents[1]
REPORT = ROOT / "book/reports/report.ipynb"  # it declares the parameters that all reports share

# How the runner and a notebook's kernel talk to each other.
NOTEBOOK_VARIABLE, OUTPUT_VARIABLE = "SHRINKAGE_NOTEBOOK", "SHRINKAGE_OUT"
TABLE_FILE, RESULTS_FILE = "table.pickle", "results.json"
HELD_OUT_FILE, SUBMODEL_FILE = "held_out.csv", "submodel.nc"
PROGRESS_MARK = "[progress] "
# Imports make a million lasting objects, which Python would search for garbage over and over.
OBJECTS_PER_COLLECTION = 200_000


def output_folder() -> Path | None:
    """Give, inside a kernel, the folder in which the runner wants files."""
    return Path(folder) if (folder := os.environ.get(OUTPUT_VARIABLE)) else None


def pages(root: Path = ROOT) -> list[Path]:
    """List the table of contents in its order, as paths without a suffix."""
    contents = yaml.safe_load((root / "_toc.yml").read_text("utf-8"))
    files = [contents["root"]]
    files += [entry["file"] for part in contents["parts"] for entry in part["chapters"]]
    return [root / file for file in files]


def notebooks(root: Path = ROOT) -> dict[str, Path]:
    """Find the notebooks in the table of contents, in its order."""
    paths = [page.with_suffix(".ipynb") for page in pages(root)]
    return {path.stem: path for path in paths if path.is_file()}


def chapters(root: Path = ROOT) -> dict[str, Path]:
    """Find the notebooks other than the landing page."""
    return {name: path for name, path in notebooks(root).items() if name != "index"}


def report_of(chapter: Path) -> Path:
    """Give the notebook that applies a chapter to a user's table; not every chapter has one."""
    return chapter.parent / "reports" / chapter.name


def report_for(chapter: Path) -> Path:
    """Give a chapter's own report, or else the general one."""
    return report_of(chapter) if report_of(chapter).is_file() else REPORT


def find(name: str, folder: Path = Path()) -> Path:
    """Find a chapter, the general report, or a user's notebook by its path from ``folder``."""
    if name.endswith(".ipynb"):
        if not (path := folder / Path(name).expanduser()).is_file():
            raise InputError(f"There is no notebook {path}.")
        return path
    known = chapters() | {"report": REPORT}
    if name not in known:
        raise unknown_name("chapter", name, known)
    return known[name]


def report_kind(path: Path) -> str | None:
    """Say which report a notebook is, or is a copy of."""
    return _contents(path)["metadata"].get("shrinkage", {}).get("report")


def cells(path: Path) -> list[dict[str, Any]]:
    """Read a notebook's cells, each with its source as one string."""
    return [cell | {"source": "".join(cell["source"])} for cell in _contents(path)["cells"]]


def title(path: Path) -> str:
    """Give a notebook's first heading, or else its name."""
    prose = (cell["source"] for cell in cells(path) if cell["cell_type"] == "markdown")
    headings = (line for text in prose for line in text.splitlines() if line.startswith("#"))
    return next(headings, path.stem).lstrip("# ")


def _contents(path: Path) -> dict[str, Any]:
    try:  # nbformat is slow to import
        contents = json.loads(path.read_bytes())
        return {part: contents[part] for part in ("cells", "metadata")}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a Jupyter notebook.") from error
