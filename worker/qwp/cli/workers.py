"""`qwp workers`."""

import click

from qwp.admin import activity, record_text, records
from qwp.admin.display import clip, duration
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_json, table
from qwp.config.settings import Settings
from qwp.records import Record
from qwp.store import Store


@click.command()
@json_option
@with_settings(*REDIS)
def workers(settings: Settings, as_json: bool) -> None:
    """List the workers and what each is running.

    One whose heartbeat has stopped shows as silent, for five minutes.
    Restart them with `qwp worker --restart`.
    """
    store = Store(settings)
    snapshot = store.snapshot()
    running = activity.running_jobs(store, snapshot)
    listed = activity.workers_in_order(snapshot)
    if as_json:
        shown = "name", "live", "pool", "queues", "slots", "started_at", "seen_at"
        say_json(
            [
                {
                    **{field: getattr(worker, field) for field in shown},
                    "status": activity.worker_status(worker),
                    "running": [job._asdict() for job in running[worker_id]],
                }
                for worker_id, worker in listed
            ]
        )
    elif not listed:
        say("No workers. A pool with nothing to do runs none, and PHP workers are not listed.")
    else:
        longest = ((jobs[0].queue, jobs[0].id) for jobs in running.values())
        followed = records.of_open_jobs(store, snapshot.queues, longest)
        rows = [
            [
                worker.name,
                activity.worker_status(worker),
                worker.pool or "-",
                ",".join(worker.queues) or "*",
                f"{worker.held}/{worker.slots}",
                duration(worker.seen_at - worker.started_at),
                f"{duration(snapshot.now - worker.seen_at)} ago",
                _longest(running[worker_id], followed),
            ]
            for worker_id, worker in listed
        ]
        headers = "name", "status", "pool", "queues", "slots", "up", "heartbeat", "running"
        click.echo(table(headers, rows))


def _longest(jobs: list[activity.RunningJob], followed: dict[tuple[str, str], Record]) -> str:
    if not jobs:
        return "-"
    first, more = jobs[0], f" and {len(jobs) - 1} more" if jobs[1:] else ""
    state = "orphaned: " if first.orphaned else ""
    record = followed.get((first.queue, first.id))
    progress = record_text.progress(record.status, 40) if record else ""
    so_far = ", ".join(filter(None, (duration(first.seconds), progress)))
    return f"{state}{clip(first.job, 60)} {clip(first.id, 64)} ({so_far}){more}"
