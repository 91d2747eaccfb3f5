"""Schedules: declaring, listing and firing them.

An *owner* is a pool, as "namespace/name", or "" for all workers outside pools. It declares
schedules in its *code*, through its workers, or in its *spec*, through the operator. A schedule is
known by its content, so one that several owners declare fires once, and lasts while any has it.
"""

import logging
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from qwp.errors import InvalidScheduleError, RedisError
from qwp.schedules import Schedule, check_together
from qwp.schedules import declarations as rules
from qwp.schedules.declarations import Declared, Source
from qwp.store import declarations
from qwp.store.connection import RedisConnection
from qwp.store.declarations import Seen
from qwp.store.queues import names_of

log = logging.getLogger("qwp")

_READ_BATCH = 50
_FIRE_BATCH = 10  # each may search a long queue for its last job, which takes milliseconds
_RETRY_STUCK_AFTER = 1.0

TickOutcome = Literal["queued", "skipped"]


class ScheduleView(msgspec.Struct, frozen=True):
    """A schedule and its state. Times are Unix seconds on Redis's clock."""

    id: str
    schedule: Schedule
    owners: dict[str, Source]
    next_tick: int
    overdue: float  # seconds since `next_tick`, if that has passed and nobody has fired it
    last_tick: int | None  # None before the first
    outcome: TickOutcome | None  # of the last tick; "skipped" if the job before it still waited
    manual: bool  # the last tick was a "run now"
    skipped: int  # ticks, in all
    job_id: str | None  # of the last job that it queued
    # Of that job: waiting, started, succeeded, failed, deleted or trimmed. It stays "started"
    # between retries, and for good if PHP or a worker of the first release has run it.
    job_state: str | None


class ScheduleListing(NamedTuple):
    now: float
    schedules: list[ScheduleView]  # by queue, job, expression and id


class Fired(NamedTuple):
    outcome: TickOutcome
    job_id: str  # of the new job; or, if "skipped", of the one that still waits


class _Tick(msgspec.Struct, omit_defaults=True):
    id: str
    queue: str
    job_id: str
    at: int | None = None  # None for "run now"
    following: int | None = None


class Schedules:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._reported: dict[str, int] = {}  # id -> the tick that we have logged as stuck
        self._seen: dict[str, Seen] = {}  # by owner, so that only changes are read again

    def declare_spec(self, pool: str, schedules: Iterable[Schedule]) -> None:
        """Make these the pool's `spec.schedules`. If they are already, it only reads.

        Raises InvalidScheduleError past the limits of `qwp.schedules.check_together`.
        """
        spec = check_together(schedules)
        side = self._redis.settings.push_side if spec else Declared().spec_push_side
        self._update(pool, lambda declared: replace(declared, spec=spec, spec_push_side=side))

    def declared(self, owner: str) -> Declared:
        """Its spec's schedules, and those of each revision of its code that has any."""
        return self._read_declared(owner).declared

    def remove_code(self, owner: str) -> None:
        """Drop every revision's declaration. A live worker declares its own again."""

        def decide(declared: Declared) -> Declared:
            return rules.without(declared, [each.digest for each in declared.code])

        self._update(owner, decide)

    def remove(self, owner: str) -> None:
        """Drop all that it has declared, in code and spec. A live worker declares its own again."""
        self._update(owner, lambda _: Declared())

    def remove_schedule(self, view: ScheduleView) -> None:
        """Take it from all its owners. One that is live declares it again."""
        for owner in view.owners:
            self._update(owner, lambda declared: rules.without_schedule(declared, view.id))

    def owners(self) -> list[str]:
        """Those that have declared anything. "" is among them if workers outside pools have."""
        return sorted(names_of(self._redis.call("SMEMBERS", self._redis.key("schedule_owners"))))

    def all(self) -> ScheduleListing:
        """Every schedule on this Redis, with its state."""
        pages = self._redis.scan("ZSCAN", self._redis.key("ticks"))
        ids = {name for flat in pages for name in names_of(flat[::2])}
        unread, views = list(ids), []
        for start in range(0, max(len(unread), 1), _READ_BATCH):
            now, _, batch = self._read({"ids": unread[start : start + _READ_BATCH]})
            views += batch
        views.sort(key=lambda v: (v.schedule.queue, v.schedule.job, v.schedule.cron, v.id))
        return ScheduleListing(now, views)

    def get(self, schedule_id: str) -> ScheduleView | None:
        return next(iter(self._read({"ids": [schedule_id]})[2]), None)

    def fire_due(self) -> float | None:
        """Fire every due tick on this Redis, whoever owns it. Any number of callers may do so.

        Returns the seconds until the next tick, or None if there is no schedule. With nothing due
        it is one call that only reads. A tick that cannot be fired is logged, and stays overdue.
        """
        stuck = 0
        while True:
            now, upcoming, due = self._read({"skip": stuck, "limit": _FIRE_BATCH})
            if not due:
                break
            stuck += self._fire_ticks(due, now)
        waits = [upcoming - now] if upcoming else []
        return min([*waits, _RETRY_STUCK_AFTER] if stuck else waits, default=None)

    def run_now(self, schedule_id: str) -> Fired | None:
        """Queue its job, unless the last one still waits. The next tick stays as it is.

        Returns None if there is no such schedule. A skip here is not counted.
        """
        if not (view := self.get(schedule_id)):
            return None
        job_id, job = view.schedule.new_job()
        [outcome] = self._fire([_Tick(view.id, view.schedule.queue, job_id)], [job])
        if outcome == "queued":
            return Fired("queued", job_id)
        if outcome == "skipped":
            return Fired("skipped", (self.get(schedule_id) or view).job_id or "")
        if outcome:
            raise RedisError(f"cannot queue {view.schedule.job}: {outcome}")
        return None

    def _update(self, owner: str, decide: Callable[[Declared], Declared]) -> None:
        declarations.update(
            self._redis,
            owner,
            lambda: self._read_declared(owner),
            lambda seen: decide(seen.declared),
        )

    def _read_declared(self, owner: str) -> Seen:
        seen = declarations.read(self._redis, owner, self._seen.pop(owner, Seen()), {})
        if seen.version:
            self._seen[owner] = seen
        return seen

    def _read(self, request: dict[str, object]) -> tuple[float, int | None, list[ScheduleView]]:
        now_ms, upcoming, *rows = self._redis.run("schedules", request)
        now = now_ms / 1000
        return now, int(upcoming) if upcoming else None, [_view(row, now) for row in rows]

    def _fire_ticks(self, due: list[ScheduleView], now: float) -> int:
        """Returns how many are stuck."""
        ticks, jobs, problems = [], [], {}
        for view in due:
            try:
                # Counting from now, and not from the tick, is what fires once after downtime.
                following = view.schedule.next_tick(now)
            except InvalidScheduleError as error:
                problems[view.id] = str(error)
                continue
            job_id, job = view.schedule.new_job()
            ticks.append(_Tick(view.id, view.schedule.queue, job_id, view.next_tick, following))
            jobs.append(job)
        outcomes = dict(zip((tick.id for tick in ticks), self._fire(ticks, jobs), strict=True))
        stuck = 0
        for view in due:
            outcome = problems.get(view.id) or outcomes[view.id]
            fields = log_fields(view.schedule)
            if outcome == "queued":
                log.info("queued a scheduled job", extra=fields)
            elif outcome == "skipped":
                log.warning("skipped a tick: the schedule's last job still waits", extra=fields)
            elif outcome:
                stuck += 1
                if self._reported.get(view.id) != view.next_tick:
                    self._reported[view.id] = view.next_tick
                    log.error("cannot queue a scheduled job: %s", outcome, extra=fields)
        return stuck

    def _fire(self, ticks: list[_Tick], jobs: list[bytes]) -> list[str]:
        outcomes = self._redis.run("fire", {"ticks": ticks}, *jobs)
        return [outcome.decode(errors="replace") for outcome in outcomes]


def log_fields(schedule: Schedule) -> dict[str, str]:
    return {"schedule": schedule.id, "queue": schedule.queue, "job_name": schedule.job}


def _view(row: list[bytes], now: float) -> ScheduleView:
    schedule_id, tick, waits, *flat = row
    text = dict(zip(map(bytes.decode, flat[::2]), map(bytes.decode, flat[1::2]), strict=True))
    job_id = text.get("job_id")
    return ScheduleView(
        id=schedule_id.decode(),
        schedule=msgspec.json.decode(text["schedule"], type=Schedule),
        owners=msgspec.json.decode(text["owners"]),
        next_tick=int(tick),
        overdue=max(now - int(tick), 0.0),
        last_tick=int(text["last_tick"]) if "last_tick" in text else None,
        outcome=msgspec.convert(text.get("outcome"), TickOutcome | None),
        manual=text.get("manual") == "1",
        skipped=int(text.get("skipped", 0)),
        job_id=job_id,
        job_state=job_id and (text.get("ending") or ("waiting" if waits else "started")),
    )
