"""Changing what an owner has declared: read it, decide in Python, and write it if unchanged."""

import hashlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from qwp.errors import InvalidScheduleError, RedisError
from qwp.schedules.declarations import Declared, Source, changes
from qwp.store.connection import RedisConnection

_MAX_BYTES = 4 * 2**20
_MAX_TRIES = 20


class Seen(NamedTuple):
    """An owner's declarations at one instant."""

    declared: Declared = Declared()
    version: str = ""
    now: float = 0.0
    holders: Mapping[str, str] = {}  # digest -> a live worker, for the revisions asked about


class _Added(msgspec.Struct, omit_defaults=True):
    id: str
    queue: str
    schedule: str  # as JSON
    source: Source
    push_side: str
    tick: int  # its first, unless it exists already
    replaces: str = ""  # the id of the schedule that it is an edit of
    same_times: bool = False  # as that one


def read(
    redis: RedisConnection,
    owner: str,
    last: Seen,
    holders: Mapping[str, str],
    **caller: str,
) -> Seen:
    request = {"owner": owner, "version": last.version, "holders": holders, **caller}
    now_ms, version, json, found = redis.run("declared", request)
    declared = msgspec.json.decode(json, type=Declared) if json else last.declared
    held = msgspec.json.decode(found, type=dict[str, str])
    return Seen(declared if version else Declared(), version.decode(), now_ms / 1000, held)


def update(
    redis: RedisConnection,
    owner: str,
    read_declared: Callable[[], Seen],
    decide: Callable[[Seen], Declared],
) -> tuple[Declared, Declared]:
    """Returns what was declared before, and what is now."""
    for _ in range(_MAX_TRIES):
        seen = read_declared()
        wanted = decide(seen)
        if wanted == seen.declared or _write(redis, owner, seen, wanted):
            return seen.declared, wanted
    raise RedisError(f"the schedules of {owner or 'these workers'} keep being changed by others")


def _write(redis: RedisConnection, owner: str, seen: Seen, wanted: Declared) -> bool:
    json = msgspec.json.encode(wanted)
    if len(json) > _MAX_BYTES:
        raise InvalidScheduleError(
            f"the schedules of all live revisions are {len(json)} bytes, "
            f"over the limit of {_MAX_BYTES}"
        )
    added, removed = [], []
    for schedule, source, push_side, old in changes(seen.declared, wanted):
        if source is None:
            removed.append(schedule.id)
            continue
        definition, tick = msgspec.json.encode(schedule).decode(), schedule.next_tick(seen.now)
        added.append(_Added(schedule.id, schedule.queue, definition, source, push_side, tick))
        if old:
            added[-1].replaces = old.id
            added[-1].same_times = (old.cron, old.timezone) == (schedule.cron, schedule.timezone)
    version = hashlib.blake2s(json, digest_size=8).hexdigest() if wanted.spec or wanted.code else ""
    versions = {"version": seen.version, "new_version": version}
    request = {"owner": owner, "added": added, "removed": removed, **versions}
    return bool(redis.run("declare", request, json))
