"""Deleting or running the waiting jobs that a page showed, and following a long action."""

import threading
import time

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin.chosen import Chosen
from qwp.admin.display import clip
from qwp.admin.failures import Filter
from qwp.admin.waiting import Selection
from qwp.dashboard.notices import redirect_after_change
from qwp.dashboard.return_links import referring_page
from qwp.dashboard.site import current_site, link
from qwp.dashboard.waiting.change_task import ChangeTask, Origin
from qwp.dashboard.waiting.count_task import CountTask
from qwp.dashboard.waiting.listing_task import ListingTask
from qwp.dashboard.waiting.read_pages import AGAIN, PATIENCE
from qwp.dashboard.waiting.tasks import BusyError
from qwp.store.waiting import WaitingAction

blueprint = flask.Blueprint("waiting_actions", __name__)

_starting = threading.Lock()  # of two requests for the same jobs, the second is refused


class _RefusedError(Exception):
    pass


@blueprint.post("/<any(delete, run):action>-waiting")
def change(action: WaitingAction) -> Response:
    """Act on one `row` of a task's page, or without it on every job that the task counted."""
    read = current_site().tasks.get(request.args["task"], ListingTask)
    try:
        if not read:
            raise _RefusedError("That page was too old, or the dashboard has restarted.")
        with _starting:
            task = _start_one(read, action) if "row" in request.args else _start_all(read, action)
    except (_RefusedError, BusyError) as reason:
        return redirect_after_change(
            f"Nothing was done. {reason}", referring_page(), "bad", count=0
        )
    if not task.ends_within(PATIENCE):
        message = "This takes a while. It goes on if you leave the page."
        return redirect_after_change(message, _page_of(task), "good", **task.log_fields())
    message, tone = task.result()
    back = read.link(read.id if task.origin.job else AGAIN)
    if tone == "bad" and not task.origin.job:
        back = _page_of(task)  # a new count would fail too
    return redirect_after_change(message, back, tone, **task.result_fields())


def _start_one(read: ListingTask, action: WaitingAction) -> ChangeTask:
    row = request.args.get("row", -1, type=int)
    job = read.listed_jobs[row] if 0 <= row < len(read.listed_jobs) else None
    if not job or (job.kind != "pending" and job.kind != "delayed"):
        raise _RefusedError("That page listed no such waiting job.")
    if not job.can_change or (isinstance(read, CountTask) and read.change):
        raise _RefusedError("An action on that job had already been started.")
    name = f"{clip(job.summary.job, 80) or 'unreadable'} {job.short_id}"
    selection = Selection(current_site().store, job.queue, job.kind, Filter(), limit=1)
    origin = Origin(request.remote_addr, read.link(AGAIN), job=name)
    job.change = _start(selection, action, job.chosen, origin)
    return job.change


def _start_all(read: ListingTask, action: WaitingAction) -> ChangeTask:
    if not isinstance(read, CountTask) or read.running:
        raise _RefusedError("Those jobs have not been counted yet.")
    if read.change:
        raise _RefusedError("An action on those jobs had already been started.")
    if not (left := read.left):
        raise _RefusedError("That count has no jobs.")
    origin = Origin(request.remote_addr, read.link(AGAIN), filter=read.query.in_words())
    selection = read.selection._replace(limit=left)
    read.change = _start(selection, action, read.chosen, origin)
    read.chosen = Chosen()
    return read.change


def _start(
    selection: Selection, action: WaitingAction, chosen: Chosen, origin: Origin
) -> ChangeTask:
    if action == "run" and selection.kind != "delayed":
        raise _RefusedError("Only a delayed job can be run early.")
    task = ChangeTask(selection, action, chosen, origin)
    current_site().tasks.start(task)
    return task


@blueprint.get("/action")
def progress() -> str:
    task = _requested()
    return render_template("action.html", task=task, status=task.status(), now=time.time())


@blueprint.post("/stop-action")
def stop() -> Response:
    task = _requested()
    message = "Asked it to stop." if task.running else "It had already ended."
    task.stop()
    task.wait(PATIENCE)
    fields = task.log_fields() | {"action": "stop-action", "client": request.remote_addr}
    return redirect_after_change(message, _page_of(task), "good", **fields)


def _requested() -> ChangeTask:
    if task := current_site().tasks.get(request.args["task"], ChangeTask):
        return task
    flask.abort(
        404,
        "That action is not running: it is old, or the dashboard has restarted. "
        "The dashboard's log says what it did.",
    )


def _page_of(task: ChangeTask) -> str:
    return link("waiting_actions.progress", task=task.id)
