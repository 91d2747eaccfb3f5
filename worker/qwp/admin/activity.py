"""What the workers are doing and what holds a queue up, for the commands and the dashboard."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from qwp import job
from qwp.admin.display import counted, duration
from qwp.errors import InvalidJobError
from qwp.protocol import QueueView, Snapshot, WorkerState, WorkerView
from qwp.store import Store

# A delayed job or a schedule's tick is queued within a second of its time. One this late is stuck.
OVERDUE_SECONDS = 10
_TAKING_JOBS = "idle", "busy"


class RunningJob(NamedTuple):
    queue: str
    id: str
    job: str
    system_id: str | None
    attempt: int
    seconds: float  # since it was reserved
    orphaned: bool = False  # its worker is silent, so it is not known to be running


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
                # A worker that the snapshot lacks is long dead, or has started since.
                worker = snapshot.workers.get(owned.owner.worker)
                orphaned = not worker.live if worker else view.orphaned > 0
                held[owned.owner.worker].append(
                    running._replace(seconds=seconds, orphaned=orphaned)
                )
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
    """How many live workers are meant for this queue, whether or not they take jobs now."""
    return sum(status != "silent" for status in _statuses(snapshot, queue))


def _statuses(snapshot: Snapshot, queue: str | None) -> list[str]:
    return [
        worker_status(worker)
        for worker in snapshot.workers.values()
        if queue is None or worker.serves(queue)
    ]


def taking_jobs(snapshot: Snapshot, queue: str | None) -> int:
    """How many workers take jobs from this queue; or, for None, from any."""
    return sum(status in _TAKING_JOBS for status in _statuses(snapshot, queue))


def unavailable(snapshot: Snapshot, queue: str | None) -> dict[str, int]:
    """Status -> how many of the workers that are meant for the queue take no jobs now."""
    return Counter(sorted(each for each in _statuses(snapshot, queue) if each not in _TAKING_JOBS))


def queue_exists(store: Store, name: str, view: QueueView) -> bool:
    """One that was paused before its first job is not among the known queues, yet it exists."""
    return view != QueueView() or name in store.queues.known()


def is_overdue(view: QueueView) -> bool:
    return view.overdue >= OVERDUE_SECONDS


def lacks_worker(view: QueueView, workers: int) -> bool:
    return bool(view.pending or view.due) and not workers and not view.paused


def overdue_tick(view: QueueView) -> float:
    """The seconds since a schedule's tick fell due, if that is too long; otherwise 0."""
    return view.ticks.overdue if view.ticks and view.ticks.overdue >= OVERDUE_SECONDS else 0.0


def queue_notes(
    view: QueueView, workers: int, others: Mapping[str, int], stranded: int
) -> list[str]:
    """A few words for each thing that keeps jobs from running.

    `workers` comes from `taking_jobs`, `others` from `unavailable`, and `stranded` from
    `tenants.stranded_jobs`.
    """
    limited = view.tenants.limited if view.tenants and not stranded else 0
    notes = {
        "broken": view.error,
        "paused": view.paused,
        "no worker": lacks_worker(view, workers),
        **{f"{counted(n, 'worker')} {state}": not workers for state, n in others.items()},
        f"overdue {duration(view.overdue)}": is_overdue(view),
        f"schedule overdue {duration(overdue_tick(view))}": overdue_tick(view),
        f"{stranded:,} stranded": stranded,
        f"{counted(limited, 'tenant')} limited": limited,
        f"{view.orphaned:,} orphaned": view.orphaned,
        f"{view.ownerless:,} ownerless": view.ownerless,
    }
    return [note for note, applies in notes.items() if applies]
