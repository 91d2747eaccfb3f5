"""The list of schedules, and Run now."""

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin import schedules
from qwp.dashboard.notices import Tone, redirect_after_change
from qwp.dashboard.site import current_site, link
from qwp.store import Store

blueprint = flask.Blueprint("schedules", __name__)


@blueprint.get("/schedules")
def listing() -> str:
    now, views = current_site().store.schedules.all()
    overdue_first = sorted(views, key=lambda view: not schedules.is_overdue(view))
    overdue = sum(map(schedules.is_overdue, views))
    return render_template(
        "schedules.html", now=now, views=overdue_first, overdue=overdue, schedules=schedules
    )


@blueprint.post("/run-schedule")
def run_now() -> Response:
    schedule_id = request.args["id"]
    message, tone, queue = _run_now(current_site().store, schedule_id)
    back_to = link("schedules.listing")
    return redirect_after_change(message, back_to, tone, queue=queue, schedule=schedule_id[:100])


def _run_now(store: Store, schedule_id: str) -> tuple[str, Tone, str | None]:
    """The notice, and the schedule's queue."""
    gone = "That schedule has been edited or removed, so nothing was queued."
    if not (view := store.schedules.get(schedule_id)):
        return gone, "warn", None
    queue = view.schedule.queue
    state = store.snapshot([queue]).queues[queue]
    if state.error:
        return f"Nothing was queued, since the queue is broken: {state.error}", "bad", queue
    if not (fired := store.schedules.run_now(schedule_id)):
        return gone, "warn", queue
    tone: Tone = "good" if fired.outcome == "queued" and not state.paused else "warn"
    return schedules.fired_in_words(view, fired, state.paused), tone, queue
