"""Remembering the jobs that a person was shown a count of, so that an action takes no others."""

from array import array
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")


class Chosen:
    """Jobs by a hash of their bytes, since an id may be missing or repeated. 8 bytes for each.

    Python's hash has 64 bits and a random key. Among a million jobs, the chance that one is taken
    for another is under one in ten million.
    """

    def __init__(self) -> None:
        self._hashes = array("q")

    def __len__(self) -> int:
        return len(self._hashes)

    def add(self, data: bytes) -> None:
        self._hashes.append(hash(data))

    def counts(self) -> Counter[int]:
        """A job's hash -> how many jobs with those very bytes were chosen."""
        return Counter(self._hashes)


def each_once(left: Counter[_Key], key_of: Callable[[bytes], _Key]) -> Callable[[bytes], bool]:
    """A test that each counted job passes once. A later copy of the same bytes does not."""

    def take(data: bytes) -> bool:
        if not left[key := key_of(data)]:
            return False
        left[key] -= 1
        return True

    return take
