"""What a user asks to run, checked before any cell runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shrinkage_book.pages import parameters, sources

if TYPE_CHECKING:
    import pandas as pd


class Request(NamedTuple):
    """A notebook, every parameter's value, the folder that paths start from, and its table."""

    notebook: Path
    values: dict[str, Any]
    folder: Path
    table: "pd.DataFrame | None" = None

    @property
    def data(self) -> Path | None:
        """The file that a report's table came from."""
        return None if self.table is None else self.folder / Path(self.values["data"]).expanduser()


def resolve(chapter: str, given: Mapping[str, Any], folder: Path = Path()) -> Request:
    """Check a chapter's name or path, and its parameters."""
    notebook, values = parameters.resolve(sources.find(chapter, folder), given)
    return Request(notebook, values, folder)


def with_table(request: Request) -> Request:
    """Read and check the table and model that a report's parameters name."""
    if not (kind := sources.report_kind(request.notebook)):
        return request
    from shrinkage_book.reports import inputs  # pandas is not needed to refuse a misspelt name

    table = inputs.read(request.values, request.folder)
    inputs.check(kind, request.values, table)
    return request._replace(table=table)
