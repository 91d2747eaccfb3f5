"""What one owner has declared, and which schedules follow from that.

An owner is a pool, as "namespace/name". All workers outside pools are one owner, "". During a
rollout an owner has a declaration for each revision of its code.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from qwp.schedules.schedule import Schedule

Source = Literal["code", "spec"]

_DROPPED_KEPT = 10


class Declaration(msgspec.Struct, frozen=True):
    """The schedules of one revision of the code."""

    digest: str
    schedules: tuple[Schedule, ...]
    # Outside pools, workers that share a queue are one application. These are the queues of the
    # workers that have had this declaration. None means every queue, and is what a pool gives.
    queues: tuple[str, ...] = ()
    pod: str = ""  # the uid of the last pod to start with it
    declared_at: float = 0.0  # when that worker became ready, on Redis's clock

    def shares_a_queue_with(self, other: "Declaration") -> bool:
        return not (self.queues and other.queues and set(self.queues).isdisjoint(other.queues))


class Declared(msgspec.Struct, frozen=True):
    """Everything that one owner has declared."""

    spec: tuple[Schedule, ...] = ()
    code: tuple[Declaration, ...] = ()  # oldest first
    dropped: tuple[str, ...] = ()  # the digests of the last few revisions that have gone


class Change(NamedTuple):
    """To the schedules that one owner keeps in force."""

    schedule: Schedule
    source: Source | None  # None removes it
    replaces: Schedule | None = None  # it is an edit of this one, which is removed


def declaration_of(schedules: Sequence[Schedule], queues: Sequence[str], pod: str) -> Declaration:
    ids = " ".join(sorted(schedule.id for schedule in schedules))
    digest = hashlib.blake2s(ids.encode(), digest_size=6).hexdigest()
    return Declaration(digest, tuple(schedules), tuple(sorted(queues)), pod)


def with_declaration(declared: Declared, ours: Declaration, starting: bool) -> Declared:
    """Add a worker's declaration. One that has been here before does not count as the newest."""
    if not ours.schedules:
        return declared
    code = list(declared.code)
    for index, known in enumerate(code):
        if known.digest == ours.digest:
            queues = sorted({*known.queues, *ours.queues}) if known.queues and ours.queues else []
            code[index] = replace(ours if starting else known, queues=tuple(queues))
            break
    else:
        code.insert(0 if ours.digest in declared.dropped else len(code), ours)
    return replace(declared, code=tuple(code))


def rivals(declared: Declared, ours: Declaration) -> list[str]:
    """The digests of the other revisions of a worker's application."""
    others = [other for other in declared.code if other.digest != ours.digest]
    return [other.digest for other in others if other.shares_a_queue_with(ours)]


def without(declared: Declared, digests: Collection[str]) -> Declared:
    if not digests:
        return declared
    code = tuple(each for each in declared.code if each.digest not in digests)
    dropped = [*(digest for digest in declared.dropped if digest not in digests), *digests]
    return replace(declared, code=code, dropped=tuple(dropped[-_DROPPED_KEPT:]))


def in_force(declared: Declared) -> dict[str, tuple[Schedule, Source]]:
    """By id: the spec's and every revision's, except those that a newer revision has edited."""
    found: dict[str, tuple[Schedule, Source]] = {}
    revisions = [(each, {s.id: s for s in each.schedules}) for each in declared.code]
    for index, (older, schedules) in enumerate(revisions):
        edited: set[str] = set()
        for newer, theirs in revisions[index + 1 :]:
            if newer.shares_a_queue_with(older):
                added = {_target(theirs[key]) for key in theirs.keys() - schedules.keys()}
                gone = schedules.keys() - theirs.keys()
                edited |= {key for key in gone if _target(schedules[key]) in added}
        found |= {key: (each, "code") for key, each in schedules.items() if key not in edited}
    return found | {schedule.id: (schedule, "spec") for schedule in declared.spec}


def changes(before: Declared, after: Declared) -> Iterator[Change]:
    old, new = in_force(before), in_force(after)
    removed = [schedule for key, (schedule, _) in old.items() if key not in new]
    added = [schedule for key, (schedule, _) in new.items() if key not in old]
    edits = _pair_edits(removed, added)
    yield from (Change(*now, edits.get(now[0])) for key, now in new.items() if old.get(key) != now)
    yield from (Change(schedule, None) for schedule in removed)


def _target(schedule: Schedule) -> tuple[str, str]:
    return schedule.queue, schedule.job


def _pair_edits(removed: list[Schedule], added: list[Schedule]) -> dict[Schedule, Schedule]:
    """New -> old, among those with the same queue and job. The closest matches go first."""
    pairs: dict[Schedule, Schedule] = {}
    for same in ("payload",), ("cron", "timezone"), ():
        unpaired: dict[tuple[str, ...], list[Schedule]] = {}
        taken = set(pairs.values())
        for old in removed:
            if old not in taken:
                unpaired.setdefault(_traits(old, same), []).append(old)
        for new in added:
            if new not in pairs and (candidates := unpaired.get(_traits(new, same))):
                pairs[new] = candidates.pop(0)
    return pairs


def _traits(schedule: Schedule, fields: tuple[str, ...]) -> tuple[str, ...]:
    return *_target(schedule), *(getattr(schedule, field) for field in fields)
