"""One failed list at one moment, and which of its rows an earlier moment had too."""

import secrets
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qwp.admin.failures import FailureSummary

_PUSHED_OUT_KEPT = 50_000


class _PushedOut(NamedTuple):
    """A row that newer ones have pushed past the index's limit."""

    row: FailureSummary
    listed_in: range  # generations


class Listing:
    """Rows, oldest first. Never changed, so requests can share it.

    Each change to the list makes a new generation, and each row has the generation that first
    listed it. So a `version` in a link is enough to tell which rows that page had counted.
    """

    def __init__(
        self,
        rows: Sequence[FailureSummary] = (),
        skipped: int = 0,
        previous: "Listing | None" = None,
    ) -> None:
        self.rows = rows
        self.skipped = skipped  # older entries, past the limit
        self._keys = keys = [row.key for row in rows]
        self.row_numbers = {key: row_number for row_number, key in enumerate(keys)}
        self.repeated: set[str] = set()
        if len(self.row_numbers) < len(keys):
            self.repeated = {key for key, count in Counter(keys).items() if count > 1}
        # Generations start again after a restart, or when an unused list has been forgotten.
        self._series: str = previous._series if previous else secrets.token_hex(6)
        self._generation: int = previous._generation + 1 if previous else 0
        self._first_listed: list[int] = [self._generation] * len(rows)
        self._pushed_out: list[_PushedOut] = []
        if previous:
            self._inherit(previous)

    @property
    def version(self) -> str:
        return f"{self._series}.{self._generation}"

    def rows_listed_in(self, version: str) -> list[FailureSummary] | None:
        """That version's rows, less those known to have left. None for an unknown version."""
        series, _, number = version.partition(".")
        if series != self._series or not number.isdecimal() or len(number) > 20:
            return None
        generation = int(number)
        return [
            *(each.row for each in self._pushed_out if generation in each.listed_in),
            *(
                row
                for row, first in zip(self.rows, self._first_listed, strict=True)
                if first <= generation
            ),
        ]

    def _inherit(self, old: "Listing") -> None:
        # A list is some of its old rows, in their order, and then new ones. So a key that is out of
        # order, or follows a new one, is a later arrival with the same bytes.
        old_keys, old_numbers, at = old._keys, old.row_numbers, 0
        for row_number, key in enumerate(self._keys):
            if (last := old_numbers.get(key, -1)) >= at:
                at = (old_keys.index(key, at) if key in old.repeated else last) + 1
                self._first_listed[row_number] = old._first_listed[at - 1]
            elif last < 0 and (at or not old.skipped):  # else it has come from past the limit
                break
        remaining = (n for n, key in enumerate(old_keys) if key in self.row_numbers)
        pushed_out = [
            _PushedOut(old.rows[n], range(old._first_listed[n], self._generation))
            for n in range(next(remaining, len(old_keys)) if self.skipped else 0)
        ]
        self._pushed_out = (old._pushed_out + pushed_out)[-_PUSHED_OUT_KEPT:]
