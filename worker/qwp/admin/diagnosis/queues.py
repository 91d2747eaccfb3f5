"""Findings about the queues' counts and their workers."""

import shlex
from collections.abc import Iterator

from qwp.admin.activity import overdue_tick
from qwp.admin.diagnosis.finding import Finding
from qwp.admin.display import clip, counted, duration
from qwp.protocol import QueueView, Snapshot

_LONG_WAIT = 60
_NAMES_SHOWN = 5


def queue_state(queue: str, view: QueueView, workers: int) -> Iterator[Finding]:
    argument = shlex.quote(queue)
    if view.error:
        advice = "Rename or delete that key; until then the queue cannot be served."
        yield Finding("error", "queues", f"{queue}: {view.error}", advice)
    if late := overdue_tick(view):
        message = f"a schedule of {queue} is overdue by {duration(late)}"
        advice = "No worker or operator has fired it. See: qwp schedules"
        yield Finding("warning", "queues", message, advice)
    wait, waiting = view.longest_wait, view.pending + view.due
    if view.paused:
        pending = "" if view.error else f", with {counted(view.pending, 'job')} pending"
        message = f"{queue} is paused{pending}"
        yield Finding("warning", "queues", message, f"When it may run: qwp resume {argument}")
    elif not workers and (view.orphaned or (waiting and (wait is None or wait > _LONG_WAIT))):
        message = f"{queue} has {counted(waiting + view.orphaned, 'job')} and no live worker"
        if wait is None:
            message += "; how long the oldest has waited is unknown"
        elif wait:
            message += f"; the oldest has waited {duration(wait)}"
        advice = f"See `kubectl get qwp` for its pool, or start `qwp worker --queues={argument}`."
        if view.tenants and view.tenants.jobs:
            advice += f" PHP workers see no tenants' lists. For them: qwp pending merge {argument}"
        yield Finding("warning", "queues", message, advice)
    if view.ownerless:
        yield Finding(
            "warning",
            "ownerless",
            f"{queue} has {counted(view.ownerless, 'job')} in processing with no owner",
            "PHP workers are running them, or died with them. Once none serves this queue: "
            f"qwp reclaim {argument}",
        )


def releases(snapshot: Snapshot) -> Finding:
    """Both releases call themselves 0.1.0, so nothing else shows when an upgrade is over."""
    live = [worker for worker in snapshot.workers.values() if worker.live]
    old = sorted(clip(worker.name, 80) for worker in live if worker.is_first_release)
    found = f"found {counted(len(live), 'live worker')}, {len(old) or 'none'} of the first release"
    if not old:
        return Finding("ok", "workers", found)
    names = ", ".join(old[:_NAMES_SHOWN]) + (", ..." if len(old) > _NAMES_SHOWN else "")
    advice = "Upgrade those before you use keep_result, cancelling, batches or --fair-by."
    return Finding("warning", "workers", f"{found}: {names}", advice)


def tenants(snapshot: Snapshot, queue: str) -> Iterator[Finding]:
    view = snapshot.queues[queue].tenants
    if view and view.jobs and snapshot.is_stranded(queue):
        yield Finding(
            "error",
            "tenants",
            f"{queue} has {counted(view.jobs, 'job')} in tenants' lists, which none of its workers "
            "sees: they run without --fair-by",
            f"Start a worker with --fair-by={shlex.quote(view.field)}, or move the jobs back: "
            f"qwp pending merge {shlex.quote(queue)}",
        )
    if len(fields := snapshot.fair_by_fields(queue)) > 1:
        sides = ", ".join(
            f"{count:,} with {clip(field, 80)}" if field else f"{count:,} without it"
            for field, count in sorted(fields.items())
        )
        harm = (
            "those without it take jobs out of turn, and ignore tenants' limits"
            if "" in fields
            else "a job's tenant depends on which of them sorts it"
        )
        yield Finding(
            "warning",
            "tenants",
            f"the workers of {queue} disagree on --fair-by: {sides}",
            f"Unless a rollout is under way, give them all the same. Until then, {harm}.",
        )
