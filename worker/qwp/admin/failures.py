"""Reading, filtering, grouping, retrying and deleting the entries of `failed` and `exhausted`."""

import functools
import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from qwp import job, retry
from qwp.admin.causes import cause_of
from qwp.admin.chosen import Chosen
from qwp.admin.display import clip, timestamp
from qwp.admin.outcome import ActionOutcome
from qwp.errors import InvalidJobError
from qwp.store import Store
from qwp.store.failed import FailedKind, Move
from qwp.store.pages import Entry

FailedAction = Literal["retry", "delete"]

NO_ERROR = "No error was recorded (a PHP worker records none)"
SUMMARY_LENGTH = 300  # characters of an error that are listed, grouped and searched


class FailureSummary(msgspec.Struct, gc=False):
    """What is listed of an entry: small enough to keep a hundred thousand in memory."""

    key: str  # a hash of its bytes, since an id may be missing or repeated
    id: str
    job: str
    system_id: str | None
    error: str
    cause: str
    failed_at: float | None
    attempts: int
    readable: bool


class Filter(NamedTuple):
    """An empty field matches everything."""

    ids: tuple[str, ...] = ()
    job: str = ""
    system_id: str = ""
    error: str = ""  # matches any part of the error, ignoring case
    cause: str = ""

    def select(self, failures: Sequence[FailureSummary]) -> Sequence[FailureSummary]:
        ids, name, system_id, error, cause = self
        if ids:
            failures = [f for f in failures if f.id in ids]
        if name:
            failures = [f for f in failures if f.job == name]
        if system_id:
            failures = [f for f in failures if f.system_id == system_id]
        if cause:
            failures = [f for f in failures if f.cause == cause]
        if error := error.casefold():
            failures = [f for f in failures if error in f.error.casefold()]
        return failures

    def matches(self, failure: FailureSummary) -> bool:
        return bool(self.select([failure]))


class CauseGroup(NamedTuple):
    job: str
    cause: str
    size: int


def key_of(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:20]


def read(data: bytes) -> FailureSummary:
    """Summarise an entry. Never raises, even for bytes that are not a job."""
    try:
        found = job.decode(data, "")
    except InvalidJobError as reason:
        return FailureSummary(key_of(data), "", "", None, *_summarise(str(reason)), None, 0, False)
    return FailureSummary(
        key_of(data),
        found.id,
        sys.intern(found.job),
        found.system_id and sys.intern(found.system_id),
        *_summarise(str(found.raw.get("last_error") or NO_ERROR)[: SUMMARY_LENGTH + 1]),
        job.as_timestamp(found.raw.get("failed_at")),
        found.attempts,
        found.raw.get("unreadable") is not True,
    )


def fields(data: bytes) -> dict[str, Any]:
    """Every field of an entry. An unreadable one gets the fields that a worker would give it."""
    try:
        return job.decode(data, "").raw
    except InvalidJobError as reason:
        raw = data.decode(errors="backslashreplace")
        return {"unreadable": True, "last_error": str(reason), "raw": raw}


def as_text(name: str, value: Any) -> str:
    """A field of an entry, for people to read."""
    if name.endswith("_at") and (seconds := job.as_timestamp(value)):
        return timestamp(seconds)
    if isinstance(value, str):
        return value.rstrip("\n")
    return msgspec.json.format(msgspec.json.encode(value)).decode()


@functools.lru_cache(maxsize=1024)
def _summarise(error: str) -> tuple[str, str]:
    """The start of an error, and its cause."""
    error = clip(error.strip() or NO_ERROR, SUMMARY_LENGTH)
    return error, sys.intern(cause_of(error))


def groups(failures: Iterable[FailureSummary]) -> list[CauseGroup]:
    """By job and cause, the largest first."""
    sizes = Counter((failure.job, failure.cause) for failure in failures)
    return [CauseGroup(name, cause, size) for (name, cause), size in sizes.most_common()]


def newest_first(store: Store, queue: str, kind: FailedKind) -> Iterator[bytes]:
    """The entries that are there now, read a page at a time."""
    pages, end = store.failed.pages(queue, kind), store.failed.length(queue, kind)
    seen: set[int] = set()
    shifted, previous_oldest = False, None
    while page := pages.read(0, end, backwards=True):
        hashes = [hash(entry.data) for entry in page]
        # An entry that we have seen is a twin, or has shifted because older ones were removed. In
        # that case the oldest entry of the previous page has left its position too.
        if not shifted and not seen.isdisjoint(hashes):
            shifted = [hash(entry.data) for entry in pages.read(end, end + 1)] != [previous_oldest]
        yield from (entry.data for entry in page if not (shifted and hash(entry.data) in seen))
        seen.update(hashes)
        end, previous_oldest = page[-1].position, hashes[-1]


def move_for(action: FailedAction, data: bytes) -> Move | None:
    """None for retrying an unreadable entry, which no handler could run."""
    if action == "delete":
        return Move("delete")
    body = retry.reset_attempts(data)
    return None if body is None else Move("retry", body)


def change_each(
    store: Store,
    kind: FailedKind,
    action: FailedAction,
    entries: Iterable[Entry],
    outcome: ActionOutcome,
) -> None:
    """Retry or delete these entries singly, as they may be large."""
    for entry in entries:
        if move := move_for(action, entry.data):
            store.failed.move_failed(outcome.queue, kind, [(entry, move)], outcome)
        else:
            outcome.unreadable += 1


class BulkChange:
    """Retries or deletes the wanted entries, oldest first, in batches, and counts as it goes."""

    def __init__(
        self,
        kind: FailedKind,
        action: FailedAction,
        wanted: Callable[[bytes], bool],
        outcome: ActionOutcome,
    ) -> None:
        self._kind, self._action, self._wanted, self._outcome = kind, action, wanted, outcome

    def run(self, store: Store, limit: int | None = None) -> Iterator[int]:
        """Yields the number of entries that each step has read."""
        outcome = self._outcome
        for seen, _ in store.failed.walk_and_move(
            outcome.queue, self._kind, self._choose, limit, outcome
        ):
            yield seen

    def preview(self, store: Store, chosen: Chosen, limit: int | None = None) -> Iterator[int]:
        """As `run`, but it only adds to `chosen` what it would retry or delete."""

        def note(data: bytes) -> None:
            if len(chosen) != limit and self._choose(data) is not None:
                chosen.add(data)

        for seen, _ in store.failed.walk_and_move(self._outcome.queue, self._kind, note):
            yield seen
            if len(chosen) == limit:
                return

    def _choose(self, data: bytes) -> Move | None:
        if not self._wanted(data):
            return None
        move = move_for(self._action, data)
        if move is None:
            self._outcome.unreadable += 1
        return move
