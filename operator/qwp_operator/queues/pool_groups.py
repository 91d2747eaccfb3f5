"""Pools that share work on one Redis. A group has its own thread, so a hang delays no other."""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

Member = TypeVar("Member")


class PoolGroups(Generic[Member]):
    """`run` is a group's thread. It is given the members, round after round, while any stay.

    They come in the order in which they last joined.
    """

    def __init__(self, name: str, run: Callable[[Iterator[list[Member]]], None]) -> None:
        self._name, self._run_rounds = name, run
        self._lock = threading.Lock()
        self._groups: dict[Hashable, dict[object, Member]] = {}
        self._group_of: dict[object, Hashable] = {}

    def count(self) -> int:
        """The members of all groups."""
        return len(self._group_of)

    def join(self, owner: object, group: Hashable, member: Member) -> None:
        with self._lock:
            self._forget(owner)
            if group not in self._groups:
                threading.Thread(
                    target=self._run, args=(group,), name=self._name, daemon=True
                ).start()
                self._groups[group] = {}
            self._groups[group][owner], self._group_of[owner] = member, group

    def forget(self, owner: object) -> None:
        with self._lock:
            self._forget(owner)

    def _forget(self, owner: object) -> None:
        self._groups.get(self._group_of.pop(owner, None), {}).pop(owner, None)

    def _run(self, group: Hashable) -> None:
        try:
            self._run_rounds(self._rounds(group))
        except BaseException:
            with self._lock:
                del self._groups[group]  # the next pool to join starts another thread
            raise

    def _rounds(self, group: Hashable) -> Iterator[list[Member]]:
        while True:
            with self._lock:
                members = list(self._groups[group].values())
                if not members:
                    del self._groups[group]
                    return
            yield members
