"""What one owner has declared, and which schedules follow from that.

An owner is a pool, as "namespace/name". All workers outside pools are one owner, "". During a
rollout an owner has a declaration for each revision of its code.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from qwp.schedules.schedule import Schedule

Source = Literal["code", "spec"]

_DROPPED_KEPT = 10


class Application(msgspec.Struct, frozen=True):
    """How a worker outside pools was started. In a pool, every worker has the default."""

    module: str = ""
    queues: frozenset[str] = frozenset()  # none means every queue

    @classmethod
    def of(cls, handlers: str, queues: Collection[str]) -> "Application":
        """A file's folder is left out, since each release may have its own."""
        is_file = handlers.endswith(".py") or "/" in handlers
        return cls(PurePath(handlers).stem if is_file else handlers, frozenset(queues))

    def matches(self, other: "Application") -> bool:
        """A new revision may change the module or the queues, but not both."""
        overlap = not (self.queues and other.queues and self.queues.isdisjoint(other.queues))
        return self.queues == other.queues or (overlap and self.module == other.module)


class CodeDeclaration(msgspec.Struct, frozen=True):
    """The schedules of one revision of the code."""

    digest: str
    schedules: tuple[Schedule, ...]
    # Of the last worker to start with it, and of those that have been running with it since.
    applications: tuple[Application, ...] = (Application(),)
    pod: str = ""  # the uid of the last pod to start with it
    push_side: str = "left"  # that worker's

    def is_same_application(self, other: "CodeDeclaration") -> bool:
        return any(a.matches(b) for a in self.applications for b in other.applications)


class Declared(msgspec.Struct, frozen=True):
    """Everything that one owner has declared."""

    spec: tuple[Schedule, ...] = ()
    code: tuple[CodeDeclaration, ...] = ()  # oldest first
    dropped: tuple[str, ...] = ()  # the digests of the last few revisions that have gone
    spec_push_side: str = "left"


class InForce(NamedTuple):
    schedule: Schedule
    source: Source
    push_side: str


class Change(NamedTuple):
    """To the schedules that one owner keeps in force."""

    schedule: Schedule
    source: Source | None  # None removes it
    push_side: str = ""
    replaces: Schedule | None = None  # it is an edit of this one, which is removed


def declaration_of(
    schedules: Sequence[Schedule], application: Application, pod: str, push_side: str
) -> CodeDeclaration:
    ids = " ".join(sorted(schedule.id for schedule in schedules))
    digest = hashlib.blake2s(ids.encode(), digest_size=6).hexdigest()
    return CodeDeclaration(digest, tuple(schedules), (application,), pod, push_side)


def with_declaration(declared: Declared, ours: CodeDeclaration, starting: bool) -> Declared:
    """Add a worker's declaration. One that has been here before does not count as the newest."""
    if not ours.schedules:
        return declared
    code = list(declared.code)
    for index, known in enumerate(code):
        if known.digest == ours.digest:
            applications = tuple(dict.fromkeys(known.applications + ours.applications))
            # Giving the schedules again brings back any that were removed by hand.
            renewed = replace(known, schedules=_restored(known, ours), applications=applications)
            code[index] = ours if starting else renewed
            break
    else:
        code.insert(0 if ours.digest in declared.dropped else len(code), ours)
    return replace(declared, code=tuple(code))


def _restored(known: CodeDeclaration, ours: CodeDeclaration) -> tuple[Schedule, ...]:
    """Workers may list the same schedules in different orders, and must not keep rewriting them."""
    return known.schedules if len(known.schedules) == len(ours.schedules) else ours.schedules


def other_revisions(declared: Declared, ours: CodeDeclaration) -> list[str]:
    """The digests of the other revisions of a worker's application."""
    others = [other for other in declared.code if other.digest != ours.digest]
    return [other.digest for other in others if other.is_same_application(ours)]


def without(declared: Declared, digests: Collection[str]) -> Declared:
    if not digests:
        return declared
    code = tuple(each for each in declared.code if each.digest not in digests)
    dropped = [*(digest for digest in declared.dropped if digest not in digests), *digests]
    return replace(declared, code=code, dropped=tuple(dropped[-_DROPPED_KEPT:]))


def without_schedule(declared: Declared, schedule_id: str) -> Declared:
    """An older revision's version of it goes too, or that would come back into force."""
    kept, unwanted = in_force(declared).keys() - {schedule_id}, {schedule_id}
    while unwanted:
        code = [replace(d, schedules=_except(d.schedules, unwanted)) for d in declared.code]
        spec = _except(declared.spec, unwanted)
        declared = replace(declared, spec=spec, code=tuple(d for d in code if d.schedules))
        unwanted = in_force(declared).keys() - kept
    return declared


def _except(schedules: Sequence[Schedule], ids: Collection[str]) -> tuple[Schedule, ...]:
    return tuple(schedule for schedule in schedules if schedule.id not in ids)


def in_force(declared: Declared) -> dict[str, InForce]:
    """By id: the spec's and every revision's, except those that a newer revision has edited."""
    found: dict[str, InForce] = {}
    revisions = [(each, {s.id: s for s in each.schedules}) for each in declared.code]
    for index, (older, schedules) in enumerate(revisions):
        edited: set[str] = set()
        for newer, theirs in revisions[index + 1 :]:
            if newer.is_same_application(older):
                added = {_target(theirs[key]) for key in theirs.keys() - schedules.keys()}
                gone = schedules.keys() - theirs.keys()
                edited |= {key for key in gone if _target(schedules[key]) in added}
        for key, each in schedules.items():
            if key not in edited:
                found[key] = InForce(each, "code", older.push_side)
    return found | {s.id: InForce(s, "spec", declared.spec_push_side) for s in declared.spec}


def changes(before: Declared, after: Declared) -> Iterator[Change]:
    old, new = in_force(before), in_force(after)
    removed = [each.schedule for key, each in old.items() if key not in new]
    added = [each.schedule for key, each in new.items() if key not in old]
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
