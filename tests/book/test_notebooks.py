"""The notebooks as committed."""

import re

import pytest

from shrinkage_book.pages import sources
from shrinkage_book.runner import execution

pytestmark = pytest.mark.parametrize("path", sources.notebooks().values(), ids=lambda p: p.stem)


def test_small_and_clean(path):
    assert path.stat().st_size < 2_000_000
    for cell in sources.cells(path):
        assert not execution.injected(execution.nbformat.from_dict(cell))
        outputs = cell.get("outputs", [])
        assert {output["output_type"] for output in outputs} <= {"display_data"}
        assert sum("image/png" in output["data"] for output in outputs) <= 1, "one alt text a cell"
        text = "".join("".join(output["data"].get("text/markdown", "")) for output in outputs)
        assert not re.search(r"[\a\b\t\v\f\r]", text), "TeX in a string that is not raw"
        assert not re.search(
            r"\*\*(Note|\w*Warning):|appears here when|\bnan\b|/(home|tmp|root)/", text
        )
