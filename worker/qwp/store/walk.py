"""Going through a list from its oldest entry, while others take entries out of it and add more.

Positions shift whenever a worker takes a job, and PHP's workers leave no count of that. So each
read overlaps the one before, and the entries that we recognise show where we have got to.
"""

import bisect
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

from qwp.store.pages import Entry, Pages

_WINDOW = 2000  # entries of one read
_MIN_OVERLAP = 32
_MOST_PUT_BACK = 20_000  # jobs that workers may return to the front during a walk
_END_OF_ANY_LIST = 2**32


class Walk:
    """Yields pages, with each entry that stays in the list exactly once, in order.

    Entries that come or go meanwhile may be among them. Among identical entries a shift can't be
    seen, so while such a list moves at both ends, some may be passed over.
    """

    def __init__(self, pages: Pages, length: int | None = None, may_join: int = 0) -> None:
        """`length` is the list's, if just read. `may_join` more jobs may be merged into it."""
        self._pages, self.tenant = pages, pages.tenant
        self.total = pages.length() if length is None else length  # at the start
        self.length, self.in_lists = self.total, 0  # as of the last call; see Window
        self._most = 2 * (self.total + may_join) + _MOST_PUT_BACK
        self.window: list[Entry] = []  # what the last call read: its page, and the overlap
        self._page: list[Entry] = []
        self._yielded = 0
        self._position = 0  # of the first entry after the window
        self._overlap = _MIN_OVERLAP
        self._passed = array("q")  # the hashes of the entries before `_position`, in order
        self._ahead: Counter[int] = Counter()  # those already yielded that may now be after it

    @property
    def read(self) -> int:
        """Its progress. It ends below `total` if others take some entries first."""
        return min(self._yielded, self.total)

    def __iter__(self) -> Iterator[list[Entry]]:
        """A page may be empty, so that a caller can show progress, and stop, after every call."""
        # It goes to the list's end, unless producers are so fast that it would never get there.
        while self._position < self.length and self._yielded < self._most:
            self._page = self._next_page()
            self._yielded += len(self._page)
            yield self._page

    def took(self, removed: Sequence[Entry], missed: Sequence[Entry] = ()) -> None:
        """The caller has removed these of the last page. It goes back to the first one `missed`."""
        gone = {entry.position for entry in removed}
        again = min((entry.position for entry in missed), default=self._position)
        stay = [e for e in self.window if e.position < again and e.position not in gone]
        self._passed[-len(self.window) :] = array("q", _hashes(stay))
        self._position = self.window[0].position + len(stay)
        self.length -= len(gone)
        self._yielded -= sum(e.position >= again and e.position not in gone for e in self._page)

    def _next_page(self) -> list[Entry]:
        wanted = max(self._position - self._overlap, 0)
        start, self.window, length, self.in_lists = self._pages.window(
            wanted, _END_OF_ANY_LIST, _WINDOW, at_least=2, length=self.length
        )
        expected = self._position - max(self.length - length, 0) - start
        hashes, self.length = _hashes(self.window), length
        overlap = _overlap(self._passed, hashes, expected)
        if overlap is not None:
            page = self._not_yet_yielded(self.window[overlap:])
            self._passed.extend(hashes[overlap:])
            self._overlap = max(4 * (expected - overlap), self._overlap // 2, _MIN_OVERLAP)
        else:  # others have changed the list here, or it has shifted by more than the overlap
            known = set(hashes).intersection(self._passed)
            if start and (not hashes or hashes[0] not in known):
                self._position, self._overlap = min(start, length - 1), 4 * self._overlap
                return []
            page = [entry for entry in self.window if hash(entry.data) not in known]
            self._ahead |= Counter(_after_the_last(known, self._passed))
            self._passed.extend(hashes)
        self._position = start + len(hashes)
        self._overlap = max(min(self._overlap, len(hashes) // 2), 1)
        return page

    def _not_yet_yielded(self, entries: list[Entry]) -> list[Entry]:
        if not self._ahead:
            return entries
        fresh = []
        for entry in entries:
            if self._ahead.get(key := hash(entry.data)):
                self._ahead[key] -= 1
            else:
                fresh.append(entry)
        return fresh


def _hashes(entries: Sequence[Entry]) -> list[int]:
    return [hash(entry.data) for entry in entries]


def _after_the_last(known: set[int], passed: Sequence[int]) -> Sequence[int]:
    """What was passed after the last of `known`. It has gone, or put-backs have moved it onward."""
    return passed[next((n for n in range(len(passed), 0, -1) if passed[n - 1] in known), 0) :]


def _overlap(passed: Sequence[int], window: list[int], expected: int) -> int | None:
    """How many of the window's first entries are the last that were passed. None if none are.

    With ...ABC passed, the window BCDE gives 2. If identical entries allow several answers, this is
    the largest up to `expected`, since a list shifts towards its old end.
    """
    if not passed:
        return 0 if expected == 0 else None
    tail = list(passed[-_WINDOW:])
    counts = [n for n, each in enumerate(window[: len(tail)], 1) if each == tail[-1]]
    above = bisect.bisect_right(counts, expected)
    likeliest_first = *reversed(counts[:above]), *counts[above:]
    return next((n for n in likeliest_first if window[:n] == tail[-n:]), None)
