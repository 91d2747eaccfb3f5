"""Whether an executor is making progress, and what to do if it is not. Pure."""

from typing import NamedTuple

from qwp.runtime.ipc.slots import BusySlot

_STALLED_AFTER = 3.0  # a held GIL or a blocked loop
_STUCK_AFTER = 10.0  # with no job to wait for
_WATCHDOG_ACTS_WITHIN = 1.0  # to judge an overdue job, and cancel it
_CANCELLED_STOPS_WITHIN = 5.0  # for its `finally` blocks
_SETTLE_TIMEOUT = 25.0  # for a finished job's result to reach Redis


class Vitals(NamedTuple):
    """What an executor's shared memory says: see ipc/slots.py."""

    running: list[BusySlot]
    concurrency: int
    pulse: float
    loop_blocked_since: float = 0.0
    stuck_for: float = 0.0
    last_unsettled_finish: float | None = None


class HealthFinding(NamedTuple):
    problem: str  # the executor must take no more jobs, and this is why
    kill: bool = False
    overdue: tuple[BusySlot, ...] = ()


def examine(vitals: Vitals, now: float, shutting_down: bool = False) -> HealthFinding | None:
    """An executor with an overdue job is killed, but first its other jobs finish, if they can."""
    frozen = now - vitals.pulse > _STALLED_AFTER
    loop_blocked = 0 < vitals.loop_blocked_since < now - _STALLED_AFTER
    finished = vitals.last_unsettled_finish
    settling = finished is not None and now - finished < _SETTLE_TIMEOUT and not frozen

    if vitals.stuck_for > _STUCK_AFTER or (
        now - vitals.pulse > _STUCK_AFTER and not vitals.running
    ):
        return HealthFinding("it is stuck outside any job", kill=True)
    overdue = tuple(
        slot for slot in vitals.running if now >= slot.deadline + _patience(slot, vitals)
    )
    if overdue:
        can_finish = not frozen and any(
            slot not in overdue and not (loop_blocked and slot.on_loop) for slot in vitals.running
        )
        return HealthFinding("a job is past its timeout", not (can_finish or settling), overdue)
    if shutting_down and finished is not None and not settling and not vitals.running:
        return HealthFinding("it cannot reach Redis", kill=True)
    # Its jobs may yet finish, but its other slots are of no use meanwhile.
    has_free_slots = len(vitals.running) < vitals.concurrency
    if (frozen or loop_blocked) and vitals.concurrency > 1 and has_free_slots:
        return HealthFinding("a handler holds the GIL" if frozen else "its event loop is blocked")
    return None


def _patience(slot: BusySlot, vitals: Vitals) -> float:
    if slot.cancelled:
        return _CANCELLED_STOPS_WITHIN
    if not slot.on_loop and (slot.at_fault or vitals.concurrency == 1):
        return 0.0
    return _WATCHDOG_ACTS_WITHIN
