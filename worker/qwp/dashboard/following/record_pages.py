"""The page of a job or a batch that has a record, and Cancel."""

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin import cancelling, record_text, records
from qwp.admin.pasted import unwrapped
from qwp.dashboard.notices import Tone, redirect_after_change
from qwp.dashboard.overview.view_options import link_keeping_options
from qwp.dashboard.site import current_site, link

blueprint = flask.Blueprint("records", __name__)

_RESULT_LENGTH = 100_000
_RESULT_LINES = 5000


@blueprint.get("/record")
def page() -> str | tuple[str, int]:
    site, job_id = current_site(), unwrapped(request.args["id"])
    # A `then` job that is yet to be queued is shown on its batch's page.
    if not (
        record := records.find(site.store, job_id) or records.batch_holding(site.store, job_id)
    ):
        return render_template("record_gone.html", job_id=job_id), 404
    snapshot = site.store.snapshot([record.queue])
    shared = {"record": record, "now": snapshot.now, "view": snapshot.queues[record.queue]}
    if record.is_batch:
        start = max(request.args.get("start", 0, type=int), 0)
        return render_template(
            "batch.html",
            then=records.then_job(site.store, record),
            start=start,
            unsuccessful=site.members.unsuccessful(record, start),
            **shared,
        )
    result, whole = record_text.result(record.status, _RESULT_LENGTH, _RESULT_LINES)
    worker = snapshot.workers.get(record.worker or "")
    return render_template("record.html", result=result, whole=whole, worker=worker, **shared)


@blueprint.post("/cancel")
def cancel() -> Response:
    """With `stay`, it leads back to the queue's page."""
    done = cancelling.cancel(current_site().store, request.args["id"])
    tone: Tone = "good" if done.accepted and not done.warning else "warn"
    if request.args.get("stay") and done.queue:
        back = link_keeping_options("pages.queue", queue=done.queue)
    else:
        back = link("records.page", id=done.id)
    message = f"{done.message} {done.warning}".strip()
    fields = {"queue": done.queue, "id": done.id[:200], "outcome": done.outcome}
    return redirect_after_change(message, back, tone, **fields)
