"""Keep the cases at the ``quick`` positions in `make test`; leave the rest to another target."""

from functools import partial

import pytest


def _marked_but(mark, quick, cases):
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    marks = [() if number in quick else mark for number in range(len(rows))]
    return [pytest.param(*row, marks=own) for row, own in zip(rows, marks, strict=True)]


thorough_but = partial(_marked_but, pytest.mark.thorough)
long_but = partial(_marked_but, pytest.mark.long)
