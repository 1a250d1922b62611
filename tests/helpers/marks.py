"""Keep a few cases of a slow test in `make test`, and leave the rest to another target."""

import pytest


def long_but(quick, cases, mark=pytest.mark.long):
    """Mark the cases, but for those at the ``quick`` positions."""
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    marks = [() if number in quick else mark for number in range(len(rows))]
    return [pytest.param(*row, marks=own) for row, own in zip(rows, marks, strict=True)]
