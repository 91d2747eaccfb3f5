"""Watches for work on behalf of pools that have none.

Two hundred idle pools that each looked four times a second would cost most of a core. Those that
reach the same Redis in the same way share one look, and are woken when their own queues change.
"""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from qwp.errors import RedisError
from qwp.protocol import QueueView
from qwp.store import Store

EVERY = 0.25
_QUEUES_PER_CALL = 50  # keeps each script to about a millisecond of Redis's time
_NO_POOL = "/"


class IdlePool(NamedTuple):
    store: Store
    due_within: float
    seen: Mapping[str, QueueView]
    wake: Callable[[], None]


def _work(view: QueueView) -> tuple[object, ...]:
    return view.paused or (view.pending, view.due, view.orphaned, view.requeue_due), view.error


class IdlePoller:
    """One thread for each Redis, so that one that hangs delays no other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: dict[Hashable, dict[object, IdlePool]] = {}
        self._group_of: dict[object, Hashable] = {}

    def watch(self, owner: object, redis: Hashable, watch: IdlePool) -> None:
        group = redis, watch.due_within
        with self._lock:
            self._forget(owner)
            if group not in self._groups:
                threading.Thread(
                    target=self._run, args=(group,), name="lookout", daemon=True
                ).start()
                self._groups[group] = {}
            self._groups[group][owner], self._group_of[owner] = watch, group

    def forget(self, owner: object) -> None:
        with self._lock:
            self._forget(owner)

    def _forget(self, owner: object) -> None:
        self._groups.get(self._group_of.pop(owner, None), {}).pop(owner, None)

    def _run(self, group: Hashable) -> None:
        try:
            while True:
                time.sleep(EVERY)
                with self._lock:
                    watches = list(self._groups[group].values())
                    if not watches:
                        del self._groups[group]
                        return
                _look(watches)
        except BaseException:
            with self._lock:
                del self._groups[group]  # the next pool to ask starts another thread
            raise


def _look(watches: list[IdlePool]) -> None:
    names = list({name for watch in watches for name in watch.seen})
    store, due_within = watches[0].store, watches[0].due_within
    views: dict[str, QueueView] = {}
    try:
        for start in range(0, len(names), _QUEUES_PER_CALL):
            views |= store.snapshot(
                names[start : start + _QUEUES_PER_CALL], due_within, _NO_POOL
            ).queues
    except (RedisError, ValueError):
        views = {}  # each pool finds the cause for itself
    for watch in watches:
        if any(
            name not in views or _work(views[name]) != _work(v) for name, v in watch.seen.items()
        ):
            watch.wake()
