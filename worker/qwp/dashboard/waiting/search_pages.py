"""The results of the search box."""

import time

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin.pasted import unwrapped
from qwp.admin.waiting import GROUP_NAME_LENGTH
from qwp.dashboard.site import current_site, link
from qwp.dashboard.waiting import read_pages
from qwp.dashboard.waiting.search_task import BLOCK_LENGTH, SearchQuery, SearchTask
from qwp.dashboard.waiting.waiting_query import WaitingQuery
from qwp.store.pages import Kind

blueprint = flask.Blueprint("search", __name__)


@blueprint.get("/search")
def results() -> str | tuple[str, int] | Response:
    text, queue, key, lists = (request.args.get(name, "") for name in SearchQuery._fields)
    one_entry = SearchQuery(text, queue, key)
    query = one_entry if queue and key else SearchQuery(unwrapped(text), lists=lists)
    if len(query.q) > GROUP_NAME_LENGTH:
        problem = f"That text has {len(query.q):,} characters, and the most is {GROUP_NAME_LENGTH}."
        return render_template("search_help.html", problem=problem), 400
    if not (query.q or query.key):
        return render_template("search_help.html", problem="There is nothing to search for.")
    if not (task := read_pages.requested(SearchTask, query)):
        task = SearchTask(current_site().store, query)
        if read_pages.is_left_open():
            return render_template("forgotten.html", noun="search", task=task)
        return read_pages.start(task)
    status = task.status()
    if task.record_id:
        return flask.redirect(link("records.page", id=task.record_id), 303)
    return render_template(
        "search.html",
        task=task,
        status=status,
        matches=task.matches,
        now=time.time(),
        list_link=_list_link,
        block_length=BLOCK_LENGTH,
    )


def _list_link(queue: str, kind: Kind, field: str, text: str) -> str:
    if kind == "pending" or kind == "delayed":
        return WaitingQuery(queue, kind).link(**{field: text})
    if kind == "processing":
        return link("pages.queue", queue=queue)
    return link("failed.listing", queue=queue, kind=kind, **{field: text})
