"""What the workers are doing and what holds a queue up, for the commands and the dashboard."""

from collections import defaultdict
from typing import NamedTuple

from qwp import job
from qwp.errors import InvalidJobError
from qwp.protocol import QueueView, Snapshot, WorkerState, WorkerView
from qwp.store import Store


class RunningJob(NamedTuple):
    queue: str
    id: str
    job: str
    system_id: str | None
    attempt: int
    seconds: float


# Queue -> token -> its job, as last read. A token's job never changes, so it is read only once.
RunningCache = dict[str, dict[str, RunningJob]]


def running_jobs(
    store: Store, snapshot: Snapshot, cache: RunningCache | None = None
) -> dict[str, list[RunningJob]]:
    """Worker id -> the jobs that it holds, the longest running first."""
    held: dict[str, list[RunningJob]] = defaultdict(list)
    cache = {} if cache is None else cache
    for queue, view in snapshot.queues.items():
        before, current = cache.get(queue, {}), {}
        for owned in store.workers.running(queue, without_data=before) if view.owned else ():
            # The worker of an unreadable job is about to move it to `failed`.
            if running := before.get(owned.token) or _summary(queue, owned.data):
                current[owned.token] = running
                seconds = max(snapshot.now - owned.owner.reserved_at_ms / 1000, 0.0)
                held[owned.owner.worker].append(running._replace(seconds=seconds))
        cache[queue] = current
    for jobs in held.values():
        jobs.sort(key=lambda running: -running.seconds)
    return held


def _summary(queue: str, data: bytes) -> RunningJob | None:
    try:
        found = job.decode(data, queue)
    except InvalidJobError:
        return None
    return RunningJob(queue, found.id, found.job, found.system_id, found.attempts + 1, 0.0)


def worker_status(worker: WorkerView) -> str:
    """silent, restarting, starting, standby, draining, busy or idle."""
    if not worker.live:
        return "silent"
    if worker.restart_requested:
        return "restarting"
    if worker.state is not WorkerState.WORKING:
        return worker.state.value
    return "busy" if worker.held else "idle"


def workers_in_order(snapshot: Snapshot) -> list[tuple[str, WorkerView]]:
    return sorted(snapshot.workers.items(), key=lambda w: (not w[1].live, w[1].name, w[0]))


def serving(snapshot: Snapshot, queue: str) -> int:
    """How many live workers take jobs from this queue."""
    workers = snapshot.workers.values()
    return sum(w.live and (not w.queues or queue in w.queues) for w in workers)


def queue_notes(view: QueueView, workers: int) -> list[str]:
    """A word or two for each thing that keeps jobs from running."""
    notes = {
        "broken": view.error,
        "paused": view.paused,
        "no worker": (view.pending or view.due) and not workers and not view.paused,
        f"{view.orphaned:,} orphaned": view.orphaned,
        f"{view.ownerless:,} ownerless": view.ownerless,
    }
    return [note for note, applies in notes.items() if applies]
