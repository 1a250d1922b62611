"""Labels that are dates: which spellings are one moment, and which only may be."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import pandas as pd

UNAMBIGUOUS = re.compile(
    r"(?i)\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d{6}(t|$)|(\d\d?\W?[a-z]{3,9}|[a-z]{3,9} \d\d?)\W*\d{4}"
)
YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?:[ T](\d\d?:\d\d.*))?")
ZONE = re.compile(r"(?i):\d\d(\.\d+)? ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)$")


def key(first: Sequence[str], second: Sequence[str]) -> Callable[[str], Hashable]:
    """Give a function that has one value for all spellings of a moment in two lists of labels.

    If only one list has time zones, moments are compared by what the clock reads.
    """
    zoned = all(any(map(ZONE.search, labels)) for labels in (first, second))

    def spelt(label: str) -> Hashable:
        if (moment := _moment(label)) is not None:
            return moment if zoned else moment.tz_localize(None)
        found = YEAR_LAST.fullmatch(label)
        # With a short year it may be a section or a version, in which 1.1.01 is not 1.01.01.
        return (*map(int, found.groups()[:3]), found[4]) if found and len(found[3]) == 4 else label

    return spelt


def reordered(unseen: Sequence[str], known: Sequence[str]) -> tuple[str, str] | None:
    """Find an unseen date that may be a known one, if day, month and year are in another order."""
    suspects = {_numbers(label): label for label in unseen}
    suspects.pop(None, None)
    for level in known if suspects else ():
        if found := _numbers(level):
            for layout in {"year first", "long year", "short year"} - {found[1]}:
                if (found[0], layout) in suspects:
                    return suspects[found[0], layout], level
    return None


def _moment(label: str) -> pd.Timestamp | None:
    with suppress(ValueError):
        return pd.Timestamp(label.upper().rstrip(".")) if UNAMBIGUOUS.match(label) else None
    return None


def _numbers(label: str) -> tuple[tuple[int, ...], str] | None:
    """Give a date's day, month and short year in no order, and the layout that it has."""
    if (moment := _moment(label)) is not None:
        return tuple(sorted((moment.day, moment.month, moment.year % 100))), "year first"
    if found := YEAR_LAST.fullmatch(label):
        numbers = tuple(sorted(int(each) % 100 for each in found.groups()[:3]))
        return numbers, "long year" if len(found[3]) == 4 else "short year"
    return None
