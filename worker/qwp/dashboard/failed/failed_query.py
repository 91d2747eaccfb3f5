"""Which failed or exhausted jobs a request is about."""

from collections.abc import Sequence
from typing import NamedTuple

from flask import request

from qwp.admin.display import clip
from qwp.admin.failures import FailureSummary, Filter
from qwp.dashboard.site import link
from qwp.store.failed import FailedKind

# The ways to read the text of a search, and how a page says which it took.
READINGS = {"id": "id is", "start": "id starts with", "error": "error contains"}
_SURELY_AN_ID = 8  # characters. A shorter text, such as 503, starts some id by chance.


class ListQuery(NamedTuple):
    """The list and the filter. Its fields are the URL's parameters."""

    queue: str
    kind: FailedKind
    job: str
    system_id: str
    search: str
    cause: str

    @classmethod
    def from_request(cls) -> "ListQuery":
        get = request.args.get
        kind: FailedKind = "exhausted" if get("kind") == "exhausted" else "failed"
        job, system_id = get("job", ""), get("system_id", "")
        if "exact" not in request.args:
            job, system_id = job.strip(), system_id.strip()
        search, cause = get("search", "").strip(), get("cause", "")
        return cls(get("queue", ""), kind, job, system_id, search, cause)

    @property
    def filtered(self) -> bool:
        return any((self.job, self.system_id, self.search, self.cause))

    @property
    def other_kind(self) -> FailedKind:
        return "exhausted" if self.kind == "failed" else "failed"

    def select(
        self, rows: Sequence[FailureSummary], reading: str = ""
    ) -> tuple[Sequence[FailureSummary], str]:
        """The matches, and how the search was read: as given, or in the first way that finds any.

        An action gives its page's reading. Otherwise, once the job with some id had gone, Delete
        all would take the jobs whose errors mention that id.
        """
        rows = Filter(job=self.job, system_id=self.system_id, cause=self.cause).select(rows)
        if not self.search:
            return rows, ""
        loose = ("start", "error") if len(self.search) >= _SURELY_AN_ID else ("error", "start")
        for each in (reading,) if reading in READINGS else ("id", *loose):
            if found := self._search(rows, each):
                return found, each
        return [], ""

    def _search(self, rows: Sequence[FailureSummary], reading: str) -> Sequence[FailureSummary]:
        if reading == "id":
            return Filter(ids=(self.search,)).select(rows)
        if reading == "error":
            return Filter(error=self.search).select(rows)
        start = self.search.lower()
        return [row for row in rows if row.id.lower().startswith(start)]

    def in_words(self, reading: str) -> str:
        """The filter, to follow "whose"."""
        conditions = {
            "name is": self.job,
            "system_id is": self.system_id,
            "cause is": self.cause,
            READINGS.get(reading, "id or error has"): self.search,
        }
        return " and ".join(
            f'{words} "{clip(text, 120)}"' for words, text in conditions.items() if text
        )

    def link(self, endpoint: str = "failed.listing", **changes: object) -> str:
        fields = self._asdict() | changes
        # Without defaults a page has one URL, by which the script knows that it can stay on it.
        for name, default in ("kind", "failed"), ("page", 1):
            if fields.get(name) == default:
                del fields[name]
        # A real name may have blanks around it, which typed text would lose.
        exact = any(text != text.strip() for text in map(str, (fields["job"], fields["system_id"])))
        return link(endpoint, **fields, exact=int(exact))
