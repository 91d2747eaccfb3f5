"""Retrying or deleting the failed jobs that a person chose, and saying what became of them."""

from collections import Counter
from collections.abc import Iterator

from flask import request
from werkzeug import Response

from qwp.admin import failures
from qwp.admin.chosen import each_once
from qwp.admin.display import clip, counted
from qwp.admin.failures import FailedAction, FailureSummary
from qwp.admin.outcome import ActionOutcome
from qwp.dashboard.failed.failed_query import ListQuery
from qwp.dashboard.notices import Tone, redirect_after_change
from qwp.dashboard.site import current_site
from qwp.errors import RedisError
from qwp.store.pages import Entry

MOST_TICKS = 1000  # their keys take 25 KB, and a request may have 64
_IDS_LOGGED = 25


def change_chosen(action: FailedAction) -> Response:
    """Retry or delete the job whose button was pressed, or else the jobs that are ticked."""
    site, query = current_site(), ListQuery.from_request()
    row_keys = set(request.args.getlist("key") or request.form.getlist("key"))
    if not row_keys:
        return _refuse(query, "No job was selected, so nothing was done.")
    if len(row_keys) > MOST_TICKS:
        limit = counted(MOST_TICKS, "job")
        return _refuse(query, f"At most {limit} can be selected, so nothing was done.")
    keys = [row_key.partition(".")[0] for row_key in row_keys]
    outcome = ActionOutcome(action, query.queue, asked=len(keys))
    changed: list[FailureSummary] = []

    def entries() -> Iterator[Entry]:
        for entry in site.index.fetch(query.queue, query.kind, keys):
            before = outcome.done
            yield entry
            if outcome.done > before:
                changed.append(failures.read(entry.data))

    error = None
    try:
        failures.change_each(site.store, query.kind, action, entries(), outcome)
    except RedisError as caught:
        error = caught
    ids = ",".join(clip(job.id or job.key, 64) for job in changed[:_IDS_LOGGED]) or None
    sentences = _sentences(outcome, error)
    if len(keys) == 1 and changed:
        [job] = changed
        name = f"{clip(job.job, 80) or 'unreadable'} {clip(job.id or job.key, 64)}"
        sentences = [f"{sentences[0].removesuffix('.')}: {name}."]
    elif len(keys) == 1 and outcome.gone and not error:
        called = clip(request.args.get("id", ""), 64)
        sentences = [
            f"{f'Job {called}' if called else 'That job'} is no longer among the {query.kind} jobs"
            f" of {query.queue}, so nothing was done. Search for its id to see where it is."
        ]
    return _report(query, outcome, error, sentences, ids=ids)


def change_matching(action: FailedAction) -> Response:
    """Retry or delete the jobs that the page counted, and none that came later."""
    site, query = current_site(), ListQuery.from_request()
    reading, version = request.args.get("reading", ""), request.args["through"]
    outcome = ActionOutcome(action, query.queue, asked=request.args.get("count", type=int))
    error = None
    try:
        rows = site.index.current(query.queue, query.kind).rows_listed_in(version)
        if rows is None:
            return _refuse(query, "That page was too old, so nothing was done. Look again.")
        left = Counter(row.key for row in query.select(rows, reading)[0])
        change = failures.BulkChange(query.kind, action, each_once(left, failures.key_of), outcome)
        for _ in change.run(site.store, left.total()):
            pass
    except RedisError as caught:
        error = caught
    sentences = _sentences(outcome, error)
    return _report(query, outcome, error, sentences, filter=query.in_words(reading) or None)


def _sentences(outcome: ActionOutcome, error: RedisError | None) -> list[str]:
    return [*outcome.cut_off(), str(error)] if error else outcome.finished()


def _report(
    query: ListQuery,
    outcome: ActionOutcome,
    error: RedisError | None,
    sentences: list[str],
    **log_fields: object,
) -> Response:
    tone: Tone = "bad" if error else "warn" if outcome.gone or outcome.unreadable else "good"
    return redirect_after_change(
        " ".join(sentences),
        _back(query),
        tone,
        kind=query.kind,
        asked=outcome.asked,
        count=outcome.done,
        in_doubt=outcome.in_doubt or None,
        **log_fields,
    )


def _refuse(query: ListQuery, message: str) -> Response:
    return redirect_after_change(message, _back(query), "bad", kind=query.kind, count=0)


def _back(query: ListQuery) -> str:
    return query.link(page=request.args.get("page"))
