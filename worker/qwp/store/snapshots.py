"""Taking a snapshot in calls that are each short, however many queues there are."""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec

from qwp.protocol import QueueView, Snapshot, Usage
from qwp.store.connection import RedisConnection
from qwp.store.oldest_wait import FrontJob, oldest_wait

_QUEUES_PER_CALL = 100  # about two milliseconds of Redis's time


class _Part(Snapshot):
    memos: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    fronts: dict[str, list[FrontJob]] = {}  # noqa: RUF012
    sorted_fronts: dict[str, list[FrontJob]] = {}  # noqa: RUF012
    usages: dict[str, str] = {}  # noqa: RUF012


_decode = msgspec.json.Decoder(_Part).decode
_decode_usage = msgspec.json.Decoder(Usage).decode


class Snapshots:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._memos: dict[str, Any] = {}  # what the script asks us to hand back to it

    def take(self, queues: Sequence[str], due_within: float, pool: str | None) -> Snapshot:
        """Each queue is seen at one instant.

        The workers come with the last queues, so a job that starts meanwhile may be seen both as
        pending and as held, but not as neither.
        """
        unread = list(dict.fromkeys(queues))
        views: dict[str, QueueView] = {}
        while True:
            names = unread[:_QUEUES_PER_CALL]
            part = self._read(names, due_within, pool, workers=len(names) == len(unread))
            views |= part.queues
            del unread[: len(part.queues)]
            if not unread:
                break
        for worker, usage in part.usages.items():
            with contextlib.suppress(msgspec.DecodeError):  # one worker must not hide the others
                part.workers[worker].usage = _decode_usage(usage)
        return Snapshot(part.now, views, part.workers)

    def _read(self, names: list[str], due_within: float, pool: str | None, workers: bool) -> _Part:
        memos = {name: memo for name in names if (memo := self._memos.get(name))}
        request = {
            "queues": names,
            "due_within": due_within,
            "memos": memos,
            "workers": workers,
        }
        if pool is not None:
            request["pool"] = pool
        part = _decode(self._redis.run("snapshot", request).decode(errors="replace"))
        for name in part.queues.keys() - part.memos.keys():
            self._memos.pop(name, None)
        self._memos.update(part.memos)
        for name, view in part.queues.items():
            if view.pending:
                unsorted, in_lists = part.fronts.get(name, ()), part.sorted_fronts.get(name, ())
                # A job in a tenant's list came before those in `pending`, and its wait is known.
                fronts = unsorted, *([job] for job in in_lists)
                waits = [oldest_wait(front, part.now) for front in fronts]
                view.oldest_wait = max((w for w in waits if w is not None), default=None)
        return part
