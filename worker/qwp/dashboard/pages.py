"""The overview, a queue's page and the workers' page, with their buttons."""

import itertools
from typing import Any

import flask
from flask import render_template, request
from werkzeug import Response

from qwp import job
from qwp.admin import activity, failures
from qwp.admin.display import clip, counted
from qwp.dashboard import throughput
from qwp.dashboard.notices import redirect_after_change
from qwp.dashboard.site import current_site, link
from qwp.protocol import Snapshot

blueprint = flask.Blueprint("pages", __name__)

_WAITING_SHOWN = 10
_RATE_SECONDS = 10


def _throughput(snapshot: Snapshot, queue: str | None) -> dict[str, Any]:
    span = request.args.get("span", "")
    span = span if span in throughput.SPANS else "5m"
    seconds = throughput.SPANS[span]
    samples = current_site().history.since(snapshot.now - seconds)
    recent = [sample for sample in samples if sample.end > snapshot.now - _RATE_SECONDS]
    return {
        "span": span,
        "spans": throughput.SPANS,
        "columns": throughput.COLUMNS,
        "plot": throughput.plot(samples, snapshot.now, seconds, queue),
        "rate": throughput.rate(recent, queue),
        "rates": {name: throughput.rate(recent, name) for name in snapshot.queues},
    }


@blueprint.get("/")
def overview() -> str:
    snapshot = current_site().store.snapshot()
    failed, worst = max(((v.failed, name) for name, v in snapshot.queues.items()), default=(0, ""))
    if failed:
        current_site().index.preload(worst, "failed")
    return render_template("overview.html", snapshot=snapshot, **_throughput(snapshot, None))


@blueprint.get("/queue")
def queue() -> str:
    site, name = current_site(), request.args.get("queue", "")
    store = site.store
    if name not in store.queues.known():
        flask.abort(404, f"There is no queue named {name}.")
    snapshot = store.snapshot([name])
    view = snapshot.queues[name]
    pending, delayed = [], []
    if not view.error:
        waiting = store.queues.waiting
        pending = [_waiting(e.data, None) for e in waiting(name, "pending", _WAITING_SHOWN)]
        delayed = [_waiting(e.data, e.score) for e in waiting(name, "delayed", _WAITING_SHOWN)]
    running = itertools.chain(*activity.running_jobs(store, snapshot, site.running).values())
    return render_template(
        "queue.html",
        snapshot=snapshot,
        queue=name,
        view=view,
        running=sorted(running, key=lambda each: -each.seconds)[:_WAITING_SHOWN],
        pending=pending,
        delayed=delayed,
        **_throughput(snapshot, name),
    )


def _waiting(data: bytes, due: float | None) -> dict[str, Any]:
    fields = failures.fields(data)
    payload = failures.as_text("payload", fields.get("payload", fields.get("raw")))
    return {
        "summary": failures.read(data),
        "payload": clip(" ".join(payload[:1000].split()), 160),
        "time": job.as_timestamp(fields.get("created_at") if due is None else due),
    }


@blueprint.post("/<any(pause, resume):action>")
def set_paused(action: str) -> Response:
    name = request.args["queue"]
    current_site().store.queues.set_paused(name, action == "pause")
    message = (
        f"Paused {name}. Running jobs will finish." if action == "pause" else f"Resumed {name}."
    )
    stay = request.args.get("stay")
    return redirect_after_change(message, link(".queue", queue=name) if stay else link(".overview"))


@blueprint.get("/workers")
def workers() -> str:
    store = current_site().store
    snapshot = store.snapshot()
    running = activity.running_jobs(store, snapshot, current_site().running)
    return render_template("workers.html", snapshot=snapshot, running=running)


@blueprint.post("/restart")
def restart() -> Response:
    store, worker_id = current_site().store, request.args["worker"]
    worker = store.snapshot().workers.get(worker_id)
    if worker and store.workers.restart(worker_id):
        return redirect_after_change(f"Asked {worker.name} to restart.", link(".workers"))
    return redirect_after_change("That worker is no longer running.", link(".workers"))


@blueprint.post("/restart-all")
def restart_all() -> Response:
    asked = current_site().store.workers.restart()
    return redirect_after_change(f"Asked {counted(asked, 'worker')} to restart.", link(".workers"))
