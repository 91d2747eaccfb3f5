"""Counting a queue's waiting jobs by name and tenant, and remembering which they were."""

import time
from collections.abc import Generator
from typing import NamedTuple

from qwp.admin.chosen import Chosen
from qwp.admin.waiting import JobCounter, Selection
from qwp.dashboard.waiting.change_task import ChangeTask
from qwp.dashboard.waiting.listing_task import LISTED, ListingTask
from qwp.dashboard.waiting.waiting_query import WaitingQuery
from qwp.store import Store

MOST_CHOSEN = 1_000_000
MOST_GROUPS = 50_000
GROUPS_KEPT = 100
_RANK_EVERY = 0.25  # seconds


class WaitingCounts(NamedTuple):
    jobs: int
    by_name: list[tuple[str, int]]  # the largest, and one more if there are more
    by_tenant: list[tuple[str | None, int]]
    every_group: bool  # False if there were too many names or tenants to count them all


class CountTask(ListingTask):
    def __init__(self, store: Store, query: WaitingQuery, most_chosen: int = MOST_CHOSEN) -> None:
        super().__init__()
        self.subject = self.query = query
        self.selection = Selection(store, query.queue, query.kind, query.filter)
        self.counts = WaitingCounts(0, [], [], True)
        self.by_tenant = False  # its jobs are listed tenant by tenant, not as they will run
        self.chosen, self._most_chosen = Chosen(), most_chosen
        self.change: ChangeTask | None = None  # of all its jobs; a count is good for one

    @property
    def jobs_kept(self) -> int:
        return len(self.chosen)

    @property
    def changed_singly(self) -> int:
        return sum(each.change.outcome.done for each in self.listed_jobs if each.change)

    @property
    def left(self) -> int:
        """How many jobs an action on all of them would take."""
        return max(len(self.chosen) - self.changed_singly, 0)

    def link(self, task: str) -> str:
        return self.query.link(task=task)

    def _steps(self) -> Generator[None]:
        walk, counter = self.selection.walk(), JobCounter(MOST_GROUPS)
        self.total, jobs, rank_at = walk.total, 0, 0.0
        try:
            for page in self.selection.pages(walk):
                self.by_tenant |= any(entry.tenant is not None for entry in page)
                counter.add(page)
                for entry in page[: self._most_chosen - len(self.chosen)]:
                    self.chosen.add(entry.data)
                for entry in page[: LISTED - len(self.listed_jobs)]:
                    self._list_job(self.query.queue, self.query.kind, entry)
                self.read, jobs = walk.read, jobs + len(page)
                if (now := time.monotonic()) >= rank_at:
                    self.counts, rank_at = _ranked(counter, jobs), now + _RANK_EVERY
                yield
        finally:
            self.counts = _ranked(counter, jobs)


def _ranked(counter: JobCounter, jobs: int) -> WaitingCounts:
    limit = GROUPS_KEPT + 1
    return WaitingCounts(jobs, counter.by_name(limit), counter.by_tenant(limit), counter.complete)
