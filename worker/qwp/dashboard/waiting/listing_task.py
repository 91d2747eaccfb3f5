"""The jobs that a search or a count lists, as they were when it read them."""

from dataclasses import dataclass

import msgspec

from qwp.admin import failures, waiting
from qwp.admin.chosen import Chosen
from qwp.admin.display import clip
from qwp.admin.waiting import Summary
from qwp.dashboard.waiting.change_task import ChangeTask
from qwp.dashboard.waiting.tasks import Task
from qwp.records import Record
from qwp.store.pages import Entry, Kind

LISTED = 25  # jobs in one table
_NAME_LENGTH = 200
_LAST_DATE = 10**11


@dataclass
class ListedJob:
    """It leaves out the payload, which may be megabytes."""

    row: int  # identifies it within its task
    queue: str
    kind: Kind
    key: str
    summary: Summary
    time: float | None  # when it is due, if delayed, or else when it was pushed
    chosen: Chosen  # it alone
    state: str
    where: str = ""  # in words
    record: Record | None = None
    change: ChangeTask | None = None  # the last that was asked for with its own button

    @property
    def short_id(self) -> str:
        return clip(self.summary.id or self.key, 64)

    @property
    def can_change(self) -> bool:
        return self.kind in ("pending", "delayed") and (not self.change or self.change.did_nothing)


class ListingTask(Task):
    """A read whose page has a button beside each waiting job."""

    def __init__(self) -> None:
        super().__init__()
        self.listed_jobs: list[ListedJob] = []

    def link(self, task: str) -> str:
        """To its page, showing this task."""
        raise NotImplementedError

    def _list_job(self, queue: str, kind: Kind, entry: Entry) -> ListedJob:
        job, chosen = waiting.read(entry.data), Chosen()
        chosen.add(entry.data)
        summary = msgspec.structs.replace(
            job,
            id=job.id[:_NAME_LENGTH],
            job=job.job[:_NAME_LENGTH],
            system_id=job.system_id and job.system_id[:_NAME_LENGTH],
        )
        time = min(max(entry.score, 0), _LAST_DATE) if kind == "delayed" else job.created_at
        key = failures.key_of(entry.data)
        listed_job = ListedJob(len(self.listed_jobs), queue, kind, key, summary, time, chosen, kind)
        self.listed_jobs = [*self.listed_jobs, listed_job]
        return listed_job
