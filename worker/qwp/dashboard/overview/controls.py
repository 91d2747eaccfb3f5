"""Pause, Resume and Restart.

When Redis fails during a single step, the error page says and logs that the outcome is unknown.
"""

import flask
from flask import request
from werkzeug import Response

from qwp.admin.activity import queue_exists
from qwp.admin.display import clip, counted
from qwp.dashboard.notices import Tone, redirect_after_change
from qwp.dashboard.overview.view_options import link_keeping_options
from qwp.dashboard.site import current_site, link
from qwp.errors import RedisError, RedisUnavailableError
from qwp.store import Store

blueprint = flask.Blueprint("controls", __name__)

Notice = tuple[str, Tone]


@blueprint.post("/<any(pause, resume):action>")
def set_paused(action: str) -> Response:
    name = request.args["queue"]
    message, tone = _set_paused(current_site().store, name, action == "pause")
    if request.args.get("stay"):
        return redirect_after_change(message, link_keeping_options("pages.queue", queue=name), tone)
    return redirect_after_change(message, link_keeping_options("pages.overview"), tone)


def _set_paused(store: Store, name: str, paused: bool) -> Notice:
    shown, done = clip(name, 120), "paused" if paused else "resumed"
    view = store.snapshot([name]).queues[name]
    if not queue_exists(store, name, view):
        return f"There is no queue named {shown}, so nothing was {done}.", "bad"
    # If a reply is lost, the command is sent again, and then finds nothing left to change.
    changed = store.queues.set_paused(name, paused) or view.paused != paused
    if not changed:
        return f"{shown} was {'already' if paused else 'not'} paused.", "warn"
    return f"Paused {shown}. Running jobs will finish." if paused else f"Resumed {shown}.", "good"


@blueprint.post("/restart")
def restart() -> Response:
    message, tone = _restart_one(current_site().store, request.args["worker"])
    return redirect_after_change(message, link("pages.workers"), tone)


def _restart_one(store: Store, worker_id: str) -> Notice:
    worker = store.snapshot().workers.get(worker_id)
    if not worker:
        return "That worker is no longer running.", "warn"
    name = clip(worker.name, 120)
    if worker.live and worker.restart_requested:
        return f"{name} is already restarting.", "warn"
    if worker.live and store.workers.restart(worker_id):
        return f"Asked {name} to restart.", "good"
    return f"{name} is no longer running.", "warn"


@blueprint.post("/restart-all")
def restart_all() -> Response:
    """The form's `workers` holds the ids that the page listed. Without it, every worker."""
    store, listed = current_site().store, request.form.get("workers")
    if listed is None:
        message, tone = _asked(store.workers.restart(), gone=0)
    else:
        message, tone = _restart_listed(store, list(dict.fromkeys(listed.split())))
    return redirect_after_change(message, link("pages.workers"), tone)


def _restart_listed(store: Store, listed: list[str]) -> Notice:
    asked, sent = 0, False
    try:
        live = {worker_id for worker_id, view in store.snapshot().workers.items() if view.live}
        for worker_id in filter(live.__contains__, listed):
            sent = True
            asked += store.workers.restart(worker_id)
    except RedisError as error:
        in_doubt = sent and isinstance(error, RedisUnavailableError)
        doubt = " It is unknown whether one more was asked." if in_doubt else ""
        of_all = f"{asked:,} of {counted(len(listed), 'worker')}"
        return f"Stopped after asking {of_all} to restart.{doubt} {error}", "bad"
    return _asked(asked, gone=len(listed) - asked)


def _asked(workers: int, gone: int) -> Notice:
    message = f"Asked {counted(workers, 'worker')} to restart."
    if gone:
        return f"{message} {counted(gone, 'worker')} had stopped meanwhile.", "warn"
    return message, "good" if workers else "warn"
