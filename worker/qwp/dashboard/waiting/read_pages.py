"""What the pages of searches and counts share: how an address leads to its task, and Stop.

An address without `task` starts one, and redirects to an address with it. So a refresh, Back or a
copy of the address in another tab shows the same task, with its age, and starts nothing.
"""

from typing import TypeVar

import flask
from flask import request
from werkzeug import Response

from qwp.dashboard.access import guard
from qwp.dashboard.notices import redirect_after_change
from qwp.dashboard.site import current_site
from qwp.dashboard.waiting.listing_task import ListingTask
from qwp.dashboard.waiting.tasks import BusyError

blueprint = flask.Blueprint("reads", __name__)

PATIENCE = 1.0  # seconds that a request waits for a task, so that a short one shows no progress
AGAIN = "new"  # as a task's id in a link: start another, even if the same one is running

_Read = TypeVar("_Read", bound=ListingTask)


def requested(kind: type[_Read], subject: object) -> _Read | None:
    """The address's task, unless it is forgotten or someone has edited the rest of the address."""
    task = current_site().tasks.get(request.args.get("task", ""), kind)
    return task if task and task.subject == subject else None


def is_left_open() -> bool:
    """Whether a page whose task is forgotten refreshes itself. Only a person may start another."""
    return "X-Refresh" in request.headers and request.args.get("task", AGAIN) != AGAIN


def start(task: ListingTask) -> Response:
    tasks = current_site().tasks
    same = (
        each
        for each in tasks.all(type(task))
        if each.subject == task.subject and each.running and not each.stopping
    )
    if "task" not in request.args and (running := next(same, None)):
        task = running
    else:
        try:
            tasks.start(task)
        except BusyError as busy:
            flask.abort(429, f"{busy} Reload this page when one has ended, or has been stopped.")
    task.wait(PATIENCE)
    task.watch()
    return flask.redirect(task.link(task.id), 303)


@blueprint.post("/stop-reading")
@guard.changes_nothing
def stop() -> Response:
    task = current_site().tasks.get(request.args["task"], ListingTask)
    if not task:
        flask.abort(404, "It is not running: it is old, or the dashboard has restarted.")
    task.stop()
    if not task.wait(PATIENCE):
        message = "It will stop as soon as Redis answers."
    else:
        message = "Stopped." if task.status().state == "stopped" else "It had already ended."
    return redirect_after_change(message, task.link(task.id), task=task.id)
