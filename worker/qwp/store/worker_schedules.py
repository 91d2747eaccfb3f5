"""The schedules that a worker declares from its code."""

import logging
from collections.abc import Sequence

from qwp.schedules import Schedule
from qwp.schedules import declarations as rules
from qwp.schedules.declarations import Application, CodeDeclaration, Declared
from qwp.store import declarations
from qwp.store.connection import RedisConnection
from qwp.store.declarations import Seen
from qwp.store.schedules import log_fields

log = logging.getLogger("qwp")


class WorkerSchedules:
    """Keeps one worker's schedules declared, and drops those of revisions that have gone."""

    def __init__(self, redis: RedisConnection, worker: str) -> None:
        self._redis, self._worker = redis, worker
        self._seen = Seen()
        self._ours: CodeDeclaration | None = None  # what we last declared

    def declare(self, schedules: Sequence[Schedule], drop_others: bool = True) -> bool:
        """Call it once the worker is ready, and then again and again. Most calls only read.

        Returns whether it found another revision of the application.
        """
        settings = self._redis.settings
        ours = self._ours
        if not ours or ours.schedules != tuple(schedules):
            outside_pools = Application.of(settings.handlers, settings.queues)
            application = Application() if settings.pool else outside_pools
            ours = rules.declaration_of(schedules, application, settings.pod, settings.push_side)

        def decide(seen: Seen) -> Declared:
            declared = rules.with_declaration(seen.declared, ours, ours is not self._ours)
            gone = [d for d in rules.other_revisions(declared, ours) if d not in seen.holders]
            return rules.without(declared, gone if drop_others else [])

        before, after = declarations.update(
            self._redis, settings.pool, lambda: self._read_declared(ours), decide
        )
        if before != after:
            _log_changes(before, after)
        self._ours = ours
        return bool(rules.other_revisions(self._seen.declared, ours))

    def _read_declared(self, ours: CodeDeclaration) -> Seen:
        """Read until we have asked after every other revision that the answer names."""
        # Even with no schedules: that replaces the digest of the code that we had before a reload.
        caller = {"worker": self._worker, "digest": ours.digest}
        while True:
            last, owner = self._seen, self._redis.settings.pool
            asked = {d: last.holders.get(d, "") for d in rules.other_revisions(last.declared, ours)}
            self._seen = declarations.read(self._redis, owner, last, asked, **caller)
            if asked.keys() >= set(rules.other_revisions(self._seen.declared, ours)):
                return self._seen


def _log_changes(before: Declared, after: Declared) -> None:
    old, new = rules.in_force(before), rules.in_force(after)
    for verb, these, others in ("removed", old, new), ("added", new, old):
        for key, (schedule, *_) in these.items():
            if key not in others:
                when = schedule.cron, schedule.timezone
                log.info("%s a schedule: %s in %s", verb, *when, extra=log_fields(schedule))
