"""Failed and exhausted jobs: the list, one job, and retrying or deleting them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flask
from flask import render_template, request
from werkzeug import Response

from qwp.admin import failures
from qwp.admin.display import counted
from qwp.admin.failures import Action, Failure, Filter
from qwp.admin.outcome import Outcome
from qwp.dashboard.notices import redirect_after_change
from qwp.dashboard.site import current_site, link
from qwp.store.failed import Kind

blueprint = flask.Blueprint("failed", __name__)

_PAGE = 25
_GROUPS = 8
_MORE_GROUPS = 100
_SHOWN_CHARACTERS = 100_000


class _ListQuery(NamedTuple):
    """The list and the filter that a request is about. Its fields are the URL's parameters."""

    queue: str
    kind: Kind
    job: str
    system_id: str
    search: str
    cause: str

    @classmethod
    def from_request(cls) -> "_ListQuery":
        get = request.args.get
        kind: Kind = "exhausted" if get("kind") == "exhausted" else "failed"
        job, system_id, search = (get(name, "").strip() for name in ("job", "system_id", "search"))
        if cause := get("cause", ""):
            job = get("job", "")  # it comes from a link and was not typed, so keep its spaces
        return cls(get("queue", ""), kind, job, system_id, search, cause)

    @property
    def filtered(self) -> bool:
        return any((self.job, self.system_id, self.search, self.cause))

    def select(self, rows: Sequence[Failure]) -> Sequence[Failure]:
        rows = Filter(job=self.job, system_id=self.system_id, cause=self.cause).select(rows)
        if not self.search:
            return rows
        return Filter(ids=(self.search,)).select(rows) or Filter(error=self.search).select(rows)

    def link(self, endpoint: str = "failed.listing", **changes: object) -> str:
        return link(endpoint, **(self._asdict() | changes))


@blueprint.get("/failed")
def listing() -> str | Response:
    site, query = current_site(), _ListQuery.from_request()
    snapshot = site.store.snapshot()
    queues = {name: view for name, view in snapshot.queues.items() if view.failed or view.exhausted}
    if not query.queue:
        if not queues:
            return render_template("failed.html", query=query)
        worst = max(queues, key=lambda name: (getattr(queues[name], query.kind), name))
        other = "exhausted" if query.kind == "failed" else "failed"
        kind = query.kind if getattr(queues[worst], query.kind) else other
        return flask.redirect(query.link(queue=worst, kind=kind), 303)
    if query.queue not in snapshot.queues:
        flask.abort(404, f"There is no queue named {query.queue}.")
    view = queues[query.queue] = snapshot.queues[query.queue]
    if view.error:
        flask.abort(409, view.error)
    listed = site.index.current(query.queue, query.kind)
    matching = query.select(listed.rows)
    pages = max(math.ceil(len(matching) / _PAGE), 1)
    page = min(max(request.args.get("page", 1, type=int), 1), pages)
    end = len(matching) - (page - 1) * _PAGE
    groups = failures.groups(matching)
    return render_template(
        "failed.html",
        query=query,
        now=snapshot.now,
        view=view,
        queues=queues,
        listed=listed,
        matching=matching,
        rows=matching[max(end - _PAGE, 0) : end][::-1],
        page=page,
        pages=pages,
        groups=groups,
        groups_shown=_MORE_GROUPS if request.args.get("causes") else _GROUPS,
        job_names=sorted({group.job for group in groups[:1000] if group.job}),
    )


@blueprint.get("/job")
def one_job() -> str:
    query = _ListQuery.from_request()
    found = next(current_site().index.fetch(query.queue, query.kind, [request.args["key"]]), None)
    if not found:
        flask.abort(404, f"That job is no longer in {query.kind}: it was retried or deleted.")
    data = found.data
    fields = {name: failures.as_text(name, value) for name, value in failures.fields(data).items()}
    failure = failures.read(data)
    return render_template(
        "job.html", query=query, failure=failure, fields=fields, limit=_SHOWN_CHARACTERS
    )


@blueprint.post("/<any(retry, delete):action>")
def change_chosen(action: Action) -> Response:
    """Retry or delete the job whose button was pressed, or else the jobs that are checked."""
    site, query = current_site(), _ListQuery.from_request()
    keys = (request.args.getlist("key") or request.form.getlist("key"))[:_PAGE]
    done = unreadable = 0
    for entry in site.index.fetch(query.queue, query.kind, keys):  # singly, as they may be large
        if move := failures.move_for(action, entry.data):
            done += site.store.failed.move_failed(query.queue, query.kind, [(entry, move)])
        else:
            unreadable += 1
    return _report(query, action, len(set(keys)), done, unreadable)


@blueprint.post("/<any(retry, delete):action>-all")
def change_matching(action: Action) -> Response:
    """Retry or delete every match, except jobs that failed after the page was shown."""
    site, query = current_site(), _ListQuery.from_request()
    listed = site.index.current(query.queue, query.kind)
    newest = listed.row_numbers.get(request.args["through"])
    if newest is None:
        return redirect_after_change(
            "The list had changed, so nothing was done. Look again.", query.link()
        )
    wanted = query.select(listed.rows[: newest + 1])
    keys = {failure.key for failure in wanted}
    outcome = Outcome(action, query.queue)
    sweep = failures.Sweep(query.kind, action, lambda data: failures.key_of(data) in keys, outcome)
    for _ in sweep.run(site.store, len(wanted)):
        pass
    return _report(query, action, len(wanted), outcome.done, outcome.unreadable)


def _report(query: _ListQuery, action: Action, asked: int, done: int, unreadable: int) -> Response:
    verb = "Retried" if action == "retry" else "Deleted"
    message = (
        f"{verb} {counted(done, 'job')} of {query.queue}." if asked else "No job was selected."
    )
    if unreadable:
        message += f" Left {counted(unreadable, 'unreadable job')}, which no handler could run."
    if (gone := asked - done - unreadable) > 0:
        message += f" {counted(gone, 'job')} had moved meanwhile."
    return redirect_after_change(message, query.link(page=request.args.get("page")))
