"""A worker's part in schedules: keeping its own declared, and firing whichever are due."""

import math
import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings
from qwp.errors import InvalidScheduleError, RedisError
from qwp.protocol import WorkerState
from qwp.runtime.supervisor.lease import Lease
from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.runtime.throttled_log import warn_throttled
from qwp.schedules import Schedule
from qwp.store import Store

# Seconds between two checks for due ticks.
_OFTEN, _SELDOM, _UNTIL_WOKEN = 1.0, 5.0, 86400.0
# Workers other than the keeper wake this long after a tick, in case the keeper has just died.
_KEEPER_HEAD_START = 0.3


def _pause(until_tick: float, is_keeper: bool, in_rollout: bool) -> float:
    longest = _OFTEN if is_keeper or in_rollout else _SELDOM
    if until_tick > longest:
        return longest
    return until_tick + (0 if is_keeper else _KEEPER_HEAD_START)


class Scheduler:
    """While Redis has no schedule, it looks once and then waits for a heartbeat to tell of one."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        worker: str,
        lease: Lease,
        state: Callable[[], WorkerState],
    ) -> None:
        self._settings, self._store, self._lease, self._state = settings, store, lease, state
        self._ours = store.worker_schedules(worker)
        self._schedules: Sequence[Schedule] = ()
        self._scheduled_at = 0
        self._drop_from = -math.inf
        self.has_looked = False  # it has declared its schedules, and fired what was due then
        self.task = PeriodicTask("fire schedules", self._step)

    def on_loaded(self, schedules: Sequence[Schedule]) -> None:
        """A new executor imports the code as it is now, so its schedules replace earlier ones."""
        if tuple(schedules) != tuple(self._schedules):
            self._schedules = schedules
            self.task.run_now()

    def on_heartbeat(self) -> None:
        beat = self._lease.last_reply
        if beat and beat.scheduled_at != self._scheduled_at:
            self._scheduled_at = beat.scheduled_at
            self.task.run_now()

    def _step(self) -> float:
        state = self._state()
        # Until it is ready, we cannot tell whether the code has dropped an overdue schedule.
        if state == WorkerState.STARTING or (state == WorkerState.DRAINING and not self.has_looked):
            return _UNTIL_WOKEN
        # An old pod may stand by until its long job ends, and outlast the new revision's pods.
        beat = self._lease.last_reply
        working = state == WorkerState.WORKING and not (beat and beat.standby)
        try:
            in_rollout = (working or not self.has_looked) and self._declare(working)
            until_tick = self._store.schedules.fire_due()
        except RedisError:
            # After an outage every lease has lapsed. Give the other revisions time to renew theirs.
            self._drop_from = time.monotonic() + self._settings.lease
            raise
        self.has_looked = True
        if until_tick is None:
            return _SELDOM if self._schedules else _UNTIL_WOKEN
        return _pause(until_tick, self._lease.is_keeper, in_rollout)

    def _declare(self, working: bool) -> bool:
        may_drop = working and time.monotonic() >= self._drop_from
        try:
            return self._ours.declare(self._schedules, may_drop)
        except InvalidScheduleError as error:
            warn_throttled("cannot declare the schedules", error)
            return False
