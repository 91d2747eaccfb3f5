"""Cancelling a job or a batch, and saying what came of it."""

from typing import NamedTuple

from qwp.admin import record_text, records
from qwp.admin.display import clip, counted
from qwp.protocol import Snapshot
from qwp.records import Record
from qwp.store import Store


class CancelReport(NamedTuple):
    id: str
    outcome: str  # as `qwp.cancel` returns it
    message: str
    warning: str = ""
    queue: str | None = None

    @property
    def accepted(self) -> bool:
        return self.outcome in ("waiting", "running")


def cancel(store: Store, text: str) -> CancelReport:
    if batch := records.batch_holding(store, text):
        message = f"{record_text.not_queued_yet(batch)} Nothing was cancelled."
        return CancelReport(text, "unknown", message, queue=batch.queue)
    if not (before := records.find(store, text)):
        return _no_record(text)
    # Read before the cancel, so that an error here cannot hide that it was done.
    warning = _older_workers(store.snapshot([before.queue]), before.queue)
    job_id = before.status.id
    outcome = store.records.cancel(job_id)
    if outcome == "unknown":  # it has just expired
        return _no_record(text)
    if outcome == "too_late":
        return CancelReport(job_id, outcome, _too_late(before), queue=before.queue)
    return CancelReport(job_id, outcome, _accepted(before, outcome), warning, before.queue)


def _no_record(text: str) -> CancelReport:
    message = f"No job or batch has a record with the id {clip(text, 100)}."
    return CancelReport(text, "unknown", f"{message} Nothing was cancelled.")


def _name(record: Record) -> str:
    return f"{'batch' if record.is_batch else 'job'} {clip(record.status.id, 100)}"


def _too_late(before: Record) -> str:
    state = before.status.state
    how = {"succeeded": state, "failed": state, "cancelled": "been cancelled"}.get(state, "ended")
    return f"Too late: {_name(before)} has already {how}."


def _accepted(before: Record, outcome: str) -> str:
    name = _name(before)
    if before.status.state == "cancelled":
        return f"The {name} was already cancelled."
    if record_text.is_held_up(before):
        return f"The jobs of {name} had all ended. Its `then` job will still be queued."
    if before.is_batch:
        running = (
            "none was running" if outcome == "waiting" else "its running ones are told to stop"
        )
        then = " Its `then` job is queued all the same." if before.then else ""
        return f"Cancelled {name}. Its waiting jobs will never start, and {running}.{then}"
    if outcome == "waiting":
        return f"Cancelled {name}, which was waiting. It will never start."
    return f"Told {name}, which is running, to stop. A handler that does not check runs to its end."


def _older_workers(snapshot: Snapshot, queue: str) -> str:
    older = sum(
        worker.live and not worker.follows and worker.serves(queue)
        for worker in snapshot.workers.values()
    )
    if not older:
        return ""
    return (
        f"{clip(queue, 120)} has {counted(older, 'worker')} of an older release, "
        "which would run a cancelled job all the same."
    )
