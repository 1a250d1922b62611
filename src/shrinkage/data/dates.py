"""Labels that are dates: which spellings are one moment, and which only may be."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import pandas as pd

UNAMBIGUOUS = re.compile(
    r"(?i)\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d{6}(t|$)|((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d\d?\W?[a-z]{3,9}|[a-z]{3,9} \d\d?)\W*\d{4}"
)
ORDINAL = re.compile(r"(?i)(?<=\d)(st|nd|rd|th)\b")
YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?:[ T](\d\d?:\d\d.*))?")
ZONE = re.compile(r"(?i):\d\d(\.\d+)? ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)$")
EXCEL_DAY, EXCEL_EPOCH = re.compile(r"[2-5]\d{4}"), datetime(1899, 12, 30)


class Calendar:
    """Reads the dates among new labels and known ones.

    A list shows whether its days come first by a day above 12. If only one list shows it, the other
    is taken to agree. If only one has time zones, moments are compared by what the clock reads.
    """

    def __init__(self, new: Sequence[str], known: Sequence[str]) -> None:
        theirs, ours = _order(new), _order(known)
        self._swapped = {theirs, ours} == {"day first", "month first"}
        self._order = ours or theirs
        self._zoned = all(any(map(ZONE.search, labels)) for labels in (new, known))

    def in_known_order(self, label: str) -> str:
        """Write a new label with its day and month in the order that the known ones have."""
        if self._swapped and (found := YEAR_LAST.fullmatch(label)):
            return found[2] + label[found.end(1)] + found[1] + label[found.end(2) :]
        return label

    def key(self, label: str) -> Hashable:
        """Give one value for all spellings of a moment."""
        if (moment := self._moment(label)) is not None:
            return moment if self._zoned else moment.tz_localize(None)
        found = YEAR_LAST.fullmatch(label)
        # With a short year it may be a section or a version, in which 1.1.01 is not 1.01.01.
        return (*map(int, found.groups()[:3]), found[4]) if found and len(found[3]) == 4 else label

    def doubt(self, unseen: Sequence[str], known: Sequence[str]) -> tuple[str, str] | None:
        """Find an unseen date that may be a known one, with its numbers in another order."""
        suspects = {self._numbers(label): label for label in unseen}
        suspects.pop(None, None)
        for level in known if suspects else ():
            if found := self._numbers(level):
                for layout in {"certain", "long year", "short year"} - {found[1]}:
                    if (found[0], layout) in suspects:
                        return suspects[found[0], layout], level
        return None

    def _moment(self, label: str) -> pd.Timestamp | None:
        if EXCEL_DAY.fullmatch(label):
            return pd.Timestamp(EXCEL_EPOCH + timedelta(int(label)))
        if (found := YEAR_LAST.fullmatch(label)) and (order := _order([label]) or self._order):
            day, month = found.group(1, 2) if order == "day first" else found.group(2, 1)
            label = f"{found[3]}-{month}-{day} {found[4] or ''}"
        with suppress(ValueError):
            if UNAMBIGUOUS.match(label := ORDINAL.sub("", label)):
                return pd.Timestamp(label.upper().rstrip("."))
        return None

    def _numbers(self, label: str) -> tuple[tuple[int, ...], str] | None:
        """Give a date's day, month and short year in no order, and the layout that it has."""
        if (moment := self._moment(label)) is not None:
            return tuple(sorted((moment.day, moment.month, moment.year % 100))), "certain"
        if found := YEAR_LAST.fullmatch(label):
            numbers = tuple(sorted(int(each) % 100 for each in found.groups()[:3]))
            return numbers, "long year" if len(found[3]) == 4 else "short year"
        return None


def _order(labels: Sequence[str]) -> str | None:
    """Say which comes first in dates that end in the year, if they show one order only."""
    pairs = [(int(m[1]), int(m[2])) for m in map(YEAR_LAST.fullmatch, labels) if m]
    if not all(1 <= min(pair) <= 12 and max(pair) <= 31 for pair in pairs):
        return None  # codes that only look like dates
    shown = {"day first" if a > b else "month first" for a, b in pairs if max(a, b) > 12}
    return shown.pop() if len(shown) == 1 else None
