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
from qwp.dashboard.site import changed, current, link
from qwp.store.failed import Kind

blueprint = flask.Blueprint("failed", __name__)

_PAGE = 25
_GROUPS = 8
_MORE_GROUPS = 100
_SHOWN_CHARACTERS = 100_000


class _Place(NamedTuple):
    """The list and the filter that a request is about. Its fields are the URL's parameters."""

    queue: str
    kind: Kind
    job: str
    system_id: str
    search: str
    cause: str

    @classmethod
    def asked(cls) -> "_Place":
        get = request.args.get
        kind: Kind = "exhausted" if get("kind") == "exhausted" else "failed"
        job, system_id, search = (get(name, "").strip() for name in ("job", "system_id", "search"))
        if cause := get("cause", ""):
            job = get("job", "")  # from a group's link, so exact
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
    site, place = current(), _Place.asked()
    snapshot = site.store.snapshot()
    queues = {name: view for name, view in snapshot.queues.items() if view.failed or view.exhausted}
    if not place.queue:
        if not queues:
            return render_template("failed.html", place=place)
        worst = max(queues, key=lambda name: (getattr(queues[name], place.kind), name))
        other = "exhausted" if place.kind == "failed" else "failed"
        kind = place.kind if getattr(queues[worst], place.kind) else other
        return flask.redirect(place.link(queue=worst, kind=kind), 303)
    if place.queue not in snapshot.queues:
        flask.abort(404, f"There is no queue named {place.queue}.")
    view = queues[place.queue] = snapshot.queues[place.queue]
    if view.error:
        flask.abort(409, view.error)
    listed = site.index.current(place.queue, place.kind)
    matching = place.select(listed.rows)
    pages = max(math.ceil(len(matching) / _PAGE), 1)
    page = min(max(request.args.get("page", 1, type=int), 1), pages)
    end = len(matching) - (page - 1) * _PAGE
    groups = failures.groups(matching)
    return render_template(
        "failed.html",
        place=place,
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
    place = _Place.asked()
    found = current().index.fetch(place.queue, place.kind, [request.args["key"]])
    if not found:
        flask.abort(404, f"That job is no longer in {place.kind}: it was retried or deleted.")
    data = found[0].data
    fields = {name: failures.as_text(name, value) for name, value in failures.fields(data).items()}
    failure = failures.read(data)
    return render_template(
        "job.html", place=place, failure=failure, fields=fields, limit=_SHOWN_CHARACTERS
    )


@blueprint.post("/<any(retry, delete):action>")
def change_chosen(action: Action) -> Response:
    """The job of one button, or else those that are ticked."""
    site, place = current(), _Place.asked()
    keys = (request.args.getlist("key") or request.form.getlist("key"))[:_PAGE]
    found = site.index.fetch(place.queue, place.kind, keys)
    moves = [(entry, move) for entry in found if (move := failures.move_for(action, entry.data))]
    done = site.store.failed.move_failed(place.queue, place.kind, moves)
    return _report(place, action, len(set(keys)), done, len(found) - len(moves))


@blueprint.post("/<any(retry, delete):action>-all")
def change_matching(action: Action) -> Response:
    """Every match up to the newest that the page showed, so none that has failed since."""
    site, place = current(), _Place.asked()
    listed = site.index.current(place.queue, place.kind)
    newest = listed.places.get(request.args["through"])
    if newest is None:
        return changed("The list had changed, so nothing was done. Look again.", place.link())
    wanted = place.select(listed.rows[: newest + 1])
    keys = {failure.key for failure in wanted}
    sweep = failures.Sweep(action, lambda data: failures.key_of(data) in keys)
    for _ in sweep.run(site.store, place.queue, place.kind, len(wanted)):
        pass
    return _report(place, action, len(wanted), sweep.done, sweep.unreadable)


def _report(place: _Place, action: Action, asked: int, done: int, unreadable: int) -> Response:
    verb = "Retried" if action == "retry" else "Deleted"
    message = (
        f"{verb} {counted(done, 'job')} of {place.queue}." if asked else "No job was selected."
    )
    if unreadable:
        message += f" Left {counted(unreadable, 'unreadable job')}, which no handler could run."
    if (gone := asked - done - unreadable) > 0:
        message += f" {counted(gone, 'job')} had moved meanwhile."
    return changed(message, place.link(page=request.args.get("page")))
