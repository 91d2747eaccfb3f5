"""What a queue's pending or delayed jobs are."""

import contextlib
import time

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin import records
from qwp.admin.activity import queue_exists
from qwp.admin.waiting import GROUP_NAME_LENGTH
from qwp.dashboard.site import current_site
from qwp.dashboard.waiting import read_pages
from qwp.dashboard.waiting.change_task import ChangeTask
from qwp.dashboard.waiting.count_task import GROUPS_KEPT, MOST_CHOSEN, MOST_GROUPS, CountTask
from qwp.dashboard.waiting.waiting_query import WaitingQuery
from qwp.errors import RedisError

blueprint = flask.Blueprint("waiting", __name__)

_GROUPS = 6
_CHANGES = 3


@blueprint.get("/waiting")
def listing() -> str | Response:
    site, query = current_site(), WaitingQuery.from_request()
    if not (task := read_pages.requested(CountTask, query)):
        task = CountTask(site.store, query, most_chosen=0 if site.read_only else MOST_CHOSEN)
        if read_pages.is_left_open():
            return render_template("forgotten.html", noun="count", task=task)
        _check_queue(query.queue)
        return read_pages.start(task)
    status, view, followed = task.status(), None, {}
    # A count, and its Stop button, must still be shown when Redis is slow or gone.
    if status.state not in ("running", "failed"):
        with contextlib.suppress(RedisError):
            view = site.store.snapshot([query.queue]).queues[query.queue]
            listed = ((each.queue, each.summary.id) for each in task.listed_jobs)
            followed = records.of_open_jobs(site.store, {query.queue: view}, listed)
    return render_template(
        "waiting.html",
        query=query,
        task=task,
        status=status,
        counts=task.counts,
        view=None if view and view.error else view,
        followed=followed,
        now=time.time(),
        changes=_changes(query),
        groups_shown=GROUPS_KEPT if request.args.get("groups") else _GROUPS,
        most_groups=MOST_GROUPS,
        name_length=GROUP_NAME_LENGTH,
    )


def _check_queue(name: str) -> None:
    store = current_site().store
    view = store.snapshot([name]).queues[name]
    if not queue_exists(store, name, view):
        flask.abort(404, f"There is no queue named {name}.")
    if view.error:
        flask.abort(409, f"This queue cannot be read. {view.error}")


def _changes(query: WaitingQuery) -> list[ChangeTask]:
    """The list's latest actions on many jobs, and any action that is still running."""
    tasks = current_site().tasks.all(ChangeTask)
    here = [each for each in tasks if (each.queue, each.kind) == (query.queue, query.kind)]
    latest = [each for each in here if not each.origin.job][:_CHANGES]
    return [each for each in here if each.running or each in latest]
