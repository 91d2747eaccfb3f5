"""Failed and exhausted jobs: the list, and one job."""

import math
from collections import Counter
from collections.abc import Sequence

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin import failures, records
from qwp.admin.failures import FailureSummary
from qwp.dashboard.failed import failed_actions
from qwp.dashboard.failed.failed_query import ListQuery
from qwp.dashboard.site import current_site

blueprint = flask.Blueprint("failed", __name__)
blueprint.post("/<any(retry, delete):action>")(failed_actions.change_chosen)
blueprint.post("/<any(retry, delete):action>-all")(failed_actions.change_matching)

_PAGE = 25
_TABS = 5
_GROUPS = 8
_MORE_GROUPS = 100
_SHOWN_CHARACTERS = 100_000


@blueprint.get("/failed")
def listing() -> str | Response:
    site, query = current_site(), ListQuery.from_request()
    snapshot = site.store.snapshot()
    queues = {name: view for name, view in snapshot.queues.items() if view.failed or view.exhausted}
    largest = sorted(queues, key=lambda name: (-getattr(queues[name], query.kind), name))
    if not query.queue:
        if not queues:
            return render_template("failed.html", query=query)
        kind = query.kind if getattr(queues[largest[0]], query.kind) else query.other_kind
        return flask.redirect(query.link(queue=largest[0], kind=kind), 303)
    if query.queue not in snapshot.queues:
        flask.abort(404, f"There is no queue named {query.queue}.")
    view = queues[query.queue] = snapshot.queues[query.queue]
    if view.error:
        flask.abort(409, view.error)
    listed = site.index.current(query.queue, query.kind)
    matching, reading = query.select(listed.rows)
    pages = max(math.ceil(len(matching) / _PAGE), 1)
    # The last page has a name, since its number grows while jobs fail.
    asked = pages if request.args.get("page") == "oldest" else request.args.get("page", 1, type=int)
    page = min(max(asked, 1), pages)
    end = len(matching) - (page - 1) * _PAGE
    groups = failures.groups(matching)
    return render_template(
        "failed.html",
        query=query,
        reading=reading,
        now=snapshot.now,
        view=view,
        queues=queues,
        tabs=sorted({*largest[:_TABS], query.queue}),
        listed=listed,
        matching=matching,
        rows=_with_row_keys(matching, max(end - _PAGE, 0), end, listed.repeated)[::-1],
        page=page,
        pages=pages,
        most_ticks=failed_actions.MOST_TICKS,
        groups=groups,
        groups_shown=_MORE_GROUPS if request.args.get("causes") else _GROUPS,
        job_names=sorted({group.job for group in groups[:1000] if group.job}),
    )


def _with_row_keys(
    rows: Sequence[FailureSummary], start: int, end: int, repeated: set[str]
) -> list[tuple[str, FailureSummary]]:
    """Entries with the same bytes share a key. As KEY, KEY.2 and so on, each has its own box."""
    copies = Counter(row.key for row in rows[:start] if row.key in repeated) if repeated else {}
    keyed = []
    for row in rows[start:end]:
        copy = copies[row.key] = copies.get(row.key, 0) + 1
        keyed.append((row.key if copy == 1 else f"{row.key}.{copy}", row))
    return keyed


@blueprint.get("/job")
def one_job() -> str | tuple[str, int]:
    asked, key, job_id = ListQuery.from_request(), request.args["key"], request.args.get("id", "")
    if not (found := _find(asked, key, job_id)):
        return render_template("job_gone.html", query=asked, job_id=job_id), 404
    query, data = found
    fields = {name: failures.as_text(name, value) for name, value in failures.fields(data).items()}
    failure = failures.read(data)
    return render_template(
        "job.html",
        query=query,
        left=asked.kind if (query.kind, failure.key) != (asked.kind, key) else "",
        same_entry=failure.key == key,
        failure=failure,
        fields=fields,
        followed=records.of_jobs(current_site().store, [(query.queue, failure.id)]),
        limit=_SHOWN_CHARACTERS,
    )


def _find(query: ListQuery, key: str, job_id: str) -> tuple[ListQuery, bytes] | None:
    """The entry, in either list. Failing that, the newest with its id: it may have failed again."""
    index, lists = current_site().index, (query, query._replace(kind=query.other_kind))
    for each in lists:
        for entry in index.fetch(each.queue, each.kind, [key]):
            return each, entry.data
    for each in lists if job_id else ():
        keys = [row.key for row in index.current(each.queue, each.kind).rows if row.id == job_id]
        for entry in index.fetch(each.queue, each.kind, keys[-1:]):
            return each, entry.data
    return None
