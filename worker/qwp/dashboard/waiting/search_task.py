"""Searching every queue for an id, a job name or a tenant, and keeping what a page can show."""

import itertools
from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

from qwp.admin import failures, records, search
from qwp.admin.display import clip
from qwp.admin.search import Found, Match, Search
from qwp.dashboard.site import link
from qwp.dashboard.waiting.listing_task import LISTED, ListedJob, ListingTask
from qwp.store import Store
from qwp.store.pages import Kind

BLOCK_LENGTH = 100_000  # characters that are shown of these fields
_BLOCKS = ("payload", "traceback", "last_error", "raw")
_FIELD_LENGTH = 2000
_MOST_FIELDS = 100
_BY_ID = ("id", "start of id")


class SearchQuery(NamedTuple):
    """With `queue` and `key`, it is for one entry that a page listed, and `q` is its id."""

    q: str
    queue: str = ""
    key: str = ""
    lists: str = ""  # if set, the lists are searched even though `q` is a record's id


class Matches(NamedTuple):
    """The jobs that match in one way."""

    counts: Counter[tuple[str, Kind]]  # by queue and list
    listed: list[ListedJob]  # the first
    fields: dict[str, str]  # of the job, if there is just one and it was found by its id


class SearchTask(ListingTask):
    def __init__(self, store: Store, query: SearchQuery) -> None:
        super().__init__()
        self.subject = self.query = query
        self.matches: dict[Match, Matches] = {}
        self.broken: dict[str, str] = {}
        self.queues = 0
        self.record_id = ""  # of the record that `q` names, whose page then takes this one's place
        self._store = store

    def link(self, task: str) -> str:
        return link("search.results", **self.query._asdict(), task=task)

    def _steps(self) -> Generator[None]:
        text, queue, key, lists = self.query
        if not (key or lists) and (record := records.find(self._store, text)):
            self.record_id = record.status.id
            return
        queues = [queue] if queue else self._store.queues.known()
        looking = Search(self._store, queues, text, only_ids=bool(key))
        self.queues, self.broken, self.total = len(queues), looking.broken, looking.total
        for page in looking:
            self.read, self.total = looking.read, looking.total
            if same := key and [each for each in page if failures.key_of(each.entry.data) == key]:
                self.matches = {"id": self._with(None, same[:1], whole=True)}
                return
            for match, found in _by_match(page, text).items():
                more = self._with(self.matches.get(match), found, whole=match in _BY_ID)
                self.matches = self.matches | {match: more}
            yield

    def _with(self, before: Matches | None, found: list[Found], whole: bool) -> Matches:
        counts, listed, fields = before or Matches(Counter(), [], {})
        counts = counts + Counter((each.queue, each.kind) for each in found)
        if not (found := found[: LISTED - len(listed)]):
            return Matches(counts, listed, fields)
        new = self._locate(found)
        # A job that moved on during the search is seen twice.
        seen = {(each.queue, each.key, each.kind) for each in new}
        stayed = [
            each for each in listed if not search.moved_on(each.queue, each.key, each.kind, seen)
        ]
        counts -= Counter((each.queue, each.kind) for each in listed if each not in stayed)
        listed = [*stayed, *new]
        fields = _fields(found[0].entry.data) if whole and len(listed) == 1 else {}
        return Matches(counts, listed, fields)

    def _locate(self, found: list[Found]) -> list[ListedJob]:
        snapshot, located = self._store.snapshot([found[0].queue]), []
        for each, where in zip(found, search.locate(self._store, snapshot, found), strict=True):
            listed_job = self._list_job(each.queue, each.kind, each.entry)
            listed_job.state, listed_job.where = where.state, search.describe(each, where, snapshot)
            listed_job.record = where.record
            located.append(listed_job)
        return located


def _by_match(page: list[Found], text: str) -> dict[Match, list[Found]]:
    """A job whose name and tenant are both the text counts under each, as in the lists."""
    groups: dict[Match, list[Found]] = {
        "id": [each for each in page if each.match == "id"],
        "job": [each for each in page if each.summary.job == text],
        "system_id": [each for each in page if each.summary.system_id == text],
        "start of id": [each for each in page if each.match == "start of id"],
    }
    # An unreadable entry has no id, and is looked for by its key alone.
    return {match: found for match, found in groups.items() if found and text}


def _fields(data: bytes) -> dict[str, str]:
    fields = failures.fields(data)
    names = [*itertools.islice(fields, _MOST_FIELDS), *filter(fields.__contains__, _BLOCKS)]
    return {
        clip(name, 100): clip(
            failures.as_text(name, fields[name]), BLOCK_LENGTH if name in _BLOCKS else _FIELD_LENGTH
        )
        for name in names
    }
