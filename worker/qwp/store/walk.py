"""Going through a list from its oldest entry, while others take entries out of it and add more.

Positions shift whenever a worker takes a job, and PHP's workers leave no count of that. So each
read overlaps the one before, and the entries that we recognise show where we have got to.
"""

import bisect
from array import array
from collections.abc import Iterator, Sequence

from qwp.store.pages import Entry, Pages

_WINDOW = 2000  # entries of one read
_MIN_OVERLAP = 32
_END_OF_ANY_LIST = 2**32


class Walk:
    """Yields pages, with each entry that stays in the list once, and none that joins it later.

    `delayed` has no end at which jobs join, so a walk of it may meet later ones. Among identical
    entries a shift can't be seen, so while such a list moves at both ends some may be passed over.
    """

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        _, newest, self.total = pages.window(0, _END_OF_ANY_LIST, limit=1, backwards=True)
        self._newest = hash(newest[0].data) if newest else None
        self._last_page: set[int] | None = None  # its hashes, if it has to be read again
        self._unread = self.total  # of the entries that were there at the start, at most so many
        self.length = self.total  # as of the last call
        self._passed = array("q")  # the hashes of the entries that we have read and left in place
        self._position = 0  # of the first entry after those, as of the last call
        self._overlap = _MIN_OVERLAP
        self.window: list[Entry] = []  # the last page, with the entries that overlapped
        self._page: list[Entry] = []
        self._recorded: list[Entry] = []  # those of the window that are the last of `_passed`
        self._finished = not self.total

    @property
    def read(self) -> int:
        """How many entries it has passed. It ends below `total` if others take some first."""
        return self.total - max(self._unread, 0)

    def __iter__(self) -> Iterator[list[Entry]]:
        """A page may be empty, so that a caller can show progress, and stop, after every call."""
        while not self._finished:
            self._page = self._up_to_the_newest(self._next_entries())
            self._unread -= len(self._page)
            yield self._page

    def took(self, removed: Sequence[Entry], missed: Sequence[Entry] = ()) -> None:
        """The caller has removed these of the last page. It gets `missed` again if they remain."""
        gone = {entry.position for entry in removed}
        again = min((entry.position for entry in missed), default=self._position)
        stay = [e for e in self._recorded if e.position < again and e.position not in gone]
        self._passed[len(self._passed) - len(self._recorded) :] = array("q", _hashes(stay))
        self._position = again - sum(position < again for position in gone)
        self.length -= len(gone)
        if missed:
            self._unread += sum(e.position >= again and e.position not in gone for e in self._page)
            if self._finished and self._last_page is None:
                self._last_page = set(_hashes(self._page))
            self._finished = False

    def _next_entries(self) -> list[Entry]:
        wanted = max(self._position - self._overlap, 0)
        start, self.window, length = self._pages.window(
            wanted, _END_OF_ANY_LIST, _WINDOW, at_least=2, length=self.length
        )
        expected = self._position - max(self.length - length, 0) - start
        hashes, self.length = _hashes(self.window), length
        overlap = _overlap(self._passed, hashes, expected)
        if overlap is not None:
            self._recorded = fresh = self.window[overlap:]
            self._overlap = max(4 * (expected - overlap), self._overlap // 2, _MIN_OVERLAP)
        else:  # others have changed the list here, or it has shifted by more than the overlap
            known = set(hashes).intersection(self._passed)
            if start and (not hashes or hashes[0] not in known):
                self._position, self._overlap = start, 4 * self._overlap
                return []
            fresh = [entry for entry in self.window if hash(entry.data) not in known]
            # `_passed` must end as the list does where we have got to, and nowhere before that.
            self._recorded = self.window if hashes and hashes[-1] not in known else fresh
        self._passed.extend(_hashes(self._recorded))
        self._position = start + len(hashes)
        self._overlap = max(min(self._overlap, len(hashes) // 2), 1)
        self._finished = self._position >= length
        return fresh

    def _up_to_the_newest(self, entries: list[Entry]) -> list[Entry]:
        """If others have removed unread entries, as many more would reach into later arrivals."""
        if self._pages.kind == "delayed":
            return entries
        if self._last_page is not None:  # we may have removed the newest entry ourselves
            self._finished |= bool(entries) and hash(entries[-1].data) not in self._last_page
            entries = [entry for entry in entries if hash(entry.data) in self._last_page]
        elif 0 < self._unread <= len(entries):
            self._unread += self._distance_to_newest(entries[self._unread - 1])
        entries = entries[: self._unread]
        hashes = _hashes(entries)
        if self._newest in hashes:
            count = len(hashes) - hashes[::-1].index(self._newest)
            if not self._pages.occurs_again(entries[count - 1], self._unread - count):
                entries, self._finished = entries[:count], True
        self._finished |= len(entries) == self._unread
        return entries

    def _distance_to_newest(self, entry: Entry) -> int:
        """Jobs that workers put back at the front may have been counted in place of unread ones."""
        if hash(entry.data) == self._newest:
            return 0
        onward = self._pages.walk(entry.position, entry.position + _WINDOW, backwards=True)
        newest = next((each for each in onward if hash(each.data) == self._newest), entry)
        return newest.position - entry.position


def _hashes(entries: Sequence[Entry]) -> list[int]:
    return [hash(entry.data) for entry in entries]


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
