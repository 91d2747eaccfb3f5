"""The overview, a queue's page, the list of its tenants, and the workers' page."""

import itertools
from typing import Any

import flask
from flask import render_template, request
from flask.blueprints import BlueprintSetupState

from qwp import job
from qwp.admin import activity, failures, records
from qwp.admin.display import clip
from qwp.admin.schedules import set_ticks_apart
from qwp.dashboard.overview import controls, queue_table, tenant_table, throughput
from qwp.dashboard.overview.queue_table import Order, QueueRow, RecentSeverities
from qwp.dashboard.overview.view_options import link_keeping_options
from qwp.dashboard.site import current_site
from qwp.protocol import Snapshot

blueprint = flask.Blueprint("pages", __name__)
blueprint.register_blueprint(controls.blueprint)
blueprint.add_app_template_global(link_keeping_options)

_JOBS_SHOWN = 10
_JOBS_OF_A_WORKER = 53  # three, and 50 more when unfolded
_RATE_SECONDS = 10


@blueprint.record_once
def _remember_severities(state: BlueprintSetupState) -> None:
    state.app.extensions["qwp.severities"] = RecentSeverities()


def _rate(snapshot: Snapshot, queue: str | None) -> throughput.Rate | None:
    return throughput.rate(current_site().history.since(snapshot.now - _RATE_SECONDS, queue), queue)


def _plot(snapshot: Snapshot, queue: str | None) -> dict[str, Any]:
    span = request.args.get("span", "")
    span = span if span in throughput.SPANS else "5m"
    seconds = throughput.SPANS[span]
    samples = current_site().history.since(snapshot.now - seconds, queue)
    return {
        "span": span,
        "spans": throughput.SPANS,
        "columns": throughput.COLUMNS,
        "plot": throughput.plot(samples, snapshot.now, seconds, queue),
    }


@blueprint.get("/")
def overview() -> str:
    snapshot = set_ticks_apart(current_site().store.snapshot())
    failed, worst = max(((v.failed, name) for name, v in snapshot.queues.items()), default=(0, ""))
    if failed:
        current_site().index.preload(worst, "failed")
    rows = [QueueRow.of(name, snapshot, _rate(snapshot, name)) for name in snapshot.queues]
    severity = flask.current_app.extensions["qwp.severities"].update(rows, snapshot.now)
    order = Order.parse(request.args.get("sort", ""))
    name_filter = request.args.get("filter", "").strip()
    return render_template(
        "overview.html",
        snapshot=snapshot,
        rows=queue_table.arrange(rows, name_filter, order, severity),
        order=order,
        name_filter=name_filter,
        queue_table=queue_table,
        rate=_rate(snapshot, None),
        **_plot(snapshot, None),
    )


def _snapshot_of(queue: str) -> Snapshot:
    store = current_site().store
    snapshot = store.snapshot([queue])
    if not activity.queue_exists(store, queue, snapshot.queues[queue]):
        flask.abort(404, f"There is no queue named {queue}.")
    return snapshot


@blueprint.get("/queue")
def queue() -> str:
    site, name = current_site(), request.args.get("queue", "")
    store = site.store
    snapshot = set_ticks_apart(_snapshot_of(name))
    row = QueueRow.of(name, snapshot, _rate(snapshot, name))
    pending, delayed = [], []
    if not row.view.error:
        waiting = store.queues.waiting
        pending = [_waiting(e.data, None) for e in waiting(name, "pending", _JOBS_SHOWN)]
        delayed = [_waiting(e.data, e.score) for e in waiting(name, "delayed", _JOBS_SHOWN)]
    by_worker = activity.running_jobs(store, snapshot, site.running)
    held = sorted(itertools.chain(*by_worker.values()), key=lambda each: -each.seconds)
    running = [each for each in held if not each.orphaned][:_JOBS_SHOWN]
    ids = [*(each.id for each in running), *(each["summary"].id for each in pending + delayed)]
    followed = records.of_open_jobs(store, snapshot.queues, ((name, each) for each in ids))
    return render_template(
        "queue.html",
        snapshot=snapshot,
        row=row,
        running=running,
        followed=followed,
        batches=records.open_batches(store, name, _JOBS_SHOWN + 1) if row.view.followed else [],
        batches_shown=_JOBS_SHOWN,
        orphaned=[each for each in held if each.orphaned][:_JOBS_SHOWN],
        pending=pending,
        delayed=delayed,
        tenants=tenant_table.read_table(store, snapshot, name, live=True),
        rate=row.rate,
        **_plot(snapshot, name),
    )


def _waiting(data: bytes, due: float | None) -> dict[str, Any]:
    fields = failures.fields(data)
    payload = failures.as_text("payload", fields.get("payload", fields.get("raw")))
    return {
        "summary": failures.read(data),
        "payload": clip(" ".join(payload[:1000].split()), 160),
        "time": job.as_timestamp(fields.get("created_at") if due is None else due),
    }


@blueprint.get("/tenants")
def tenants() -> str:
    """It reads every tenant, so it does not refresh."""
    name = request.args.get("queue", "")
    snapshot = _snapshot_of(name)
    if error := snapshot.queues[name].error:
        flask.abort(409, error)
    table = tenant_table.read_table(current_site().store, snapshot, name, live=False)
    return render_template("tenants.html", tenants=table, now=snapshot.now)


@blueprint.get("/workers")
def workers() -> str:
    store = current_site().store
    snapshot = store.snapshot()
    running = activity.running_jobs(store, snapshot, current_site().running)
    listed = activity.workers_in_order(snapshot)
    shown = ((job.queue, job.id) for jobs in running.values() for job in jobs[:_JOBS_OF_A_WORKER])
    return render_template(
        "workers.html",
        followed=records.of_open_jobs(store, snapshot.queues, shown),
        snapshot=snapshot,
        listed=listed,
        running=running,
        restartable=[key for key, view in listed if view.live and not view.restart_requested],
    )
