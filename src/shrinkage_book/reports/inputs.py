"""A user's table, read once and checked against a report's parameters before anything is fitted."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from shrinkage import FitWarning, InputError, read_columns, read_table
from shrinkage.toolkit import is_formula, read_formula, unknown_name
from shrinkage_book.pages import sources

LEAST_ROWS = 8
COLUMN_LISTS = ("predictors", "exclude", "group", "text")
TERM_LISTS = ("exempt", "keep")
LARGE_BYTES = 5_000_000


def read(values: Mapping[str, Any], folder: Path = Path()) -> pd.DataFrame:
    """Read the table that ``values`` name, from ``folder``, unless the runner hands it over."""
    if (out := sources.output_folder()) and (out / sources.TABLE_FILE).exists():
        return pd.read_pickle(out / sources.TABLE_FILE)
    if values["data"] is None:
        raise InputError("This report needs data: the path of your table.")
    if values["response"] is None:
        raise InputError("Name the column to explain, or give a formula, as response.")
    path = folder / Path(values["data"]).expanduser()
    text = values["text"] or ()
    # A workbook has no top that can be read apart, so its names wait for the table.
    if path.is_file() and path.stat().st_size > LARGE_BYTES and "xls" not in path.suffix.lower():
        _require_columns(values, read_columns(path, sheet=values["sheet"]))
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the table has the notes
        return read_table(path, text=text, **reading_options(values))


def reading_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arguments of `read_table`."""
    missing = [code for item in values["missing"] or () for code in {item, *_numbers_in(item)}]
    options = {"missing": missing, "not_missing": values["not_missing"] or ()}
    return options | {"decimal": values["decimal"], "sheet": values["sheet"]}


def mended(values: Mapping[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """Match lists of names, as they were typed, to a table's columns."""
    lists = [name for name in COLUMN_LISTS + TERM_LISTS if values[name]]
    return {**values, **{name: _columns(values[name], set(columns)) for name in lists}}


def check(kind: str, values: Mapping[str, Any], table: pd.DataFrame) -> None:
    """Refuse whatever would stop a report after it had started."""
    from shrinkage.toolkit import prepare  # not needed to refuse a misspelt column
    from shrinkage_book.reports import settings

    general = settings.general(mended(values, table.columns))
    design = prepare(table, **settings.fit_arguments(general))[0].design
    if (rows := len(design.y)) < LEAST_ROWS:
        raise InputError(f"A report needs {LEAST_ROWS} complete rows, and there are {rows}.")
    if kind == "half_student_t" and not design.group_terms:
        raise InputError("This chapter is about groups. Name the column of their labels as group.")
    if not design.terms and (kind in ("body_fat", "horseshoe") or general["select"]):
        raise InputError(" ".join(["No predictor is left to study.", *map(str, design.notes())]))
    if general["by"] and design.labels(general["by"]).max() == 0:
        raise InputError(f"by needs at least two groups, and {general['by']!r} has one.")
    for name in settings.FOR_SELECT:
        if general[name] is not None and not general["select"]:
            raise InputError(f"{name} does nothing unless select is set.")
    for name in general["keep"] or ():
        design.position(name)
    if general["costs"]:
        design.costs(general["costs"])


def _require_columns(values: Mapping[str, Any], columns: list[str]) -> None:
    values = mended(values, columns)
    response = values["response"]
    names = [name for key in COLUMN_LISTS for name in values[key] or ()]
    names += [values[key] for key in ("trials", "exposure", "known_sd") if values[key]]
    names += values["by"].split(":") if values["by"] not in (None, *columns) else []
    if is_formula(response, columns):
        names += read_formula(response, columns).columns
    else:
        names.append(response)
    for name in names:
        if name not in columns:
            raise unknown_name("column", name, columns)


def _numbers_in(item: str) -> list[str]:
    return [word for word in item.split() if word.lstrip("-").replace(".", "").isdigit()]


def _columns(items: list[str], columns: set[str]) -> list[str]:
    """Rejoin names that hold a comma, and part names that were typed with spaces between."""
    names = []
    start = 0
    while start < len(items):
        joins = (
            (end, glue.join(items[start:end]))
            for end in range(start + 1, start + 4)
            for glue in (", ", ",")
        )
        end, name = next((each for each in joins if each[1] in columns), (start + 1, items[start]))
        words = name.split()
        names += words if name not in columns and columns.intersection(words[:1]) else [name]
        start = end
    return names
