"""The queues, as Redis would keep them, and who is given the next job."""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from qwp.config.settings import Settings
from qwp.protocol import QueueView
from qwp_operator.simulation.clock import Clock
from qwp_operator.simulation.trace import Job


class Consumer(Protocol):
    rank: int

    @property
    def takes_jobs(self) -> bool: ...

    def run(self, job: Job) -> None: ...


@dataclass
class Queue:
    limits: Sequence[tuple[int, int]]
    pending: deque[Job] = field(default_factory=deque)
    started_at: list[float] = field(default_factory=list)
    running: int = 0
    ended: int = 0
    paused: bool = False

    @property
    def opens_at(self) -> float:
        """When its rate limits next let a job start."""
        starts = self.started_at
        return max((starts[-n] + per for n, per in self.limits if len(starts) >= n), default=0)


class Queues:
    def __init__(self, clock: Clock, settings: Settings, jobs: Sequence[Job]) -> None:
        self._clock, self._fair = clock, settings.queue_order == "fair"
        names = settings.queues or dict.fromkeys(job.queue for job in jobs)
        limits = settings.rate_limits
        self.by_name = {name: Queue(limits.get(name, ())) for name in names}
        self._turns = deque(self.by_name.values())
        self._to_come = iter(jobs)
        self._consumers: list[
            tuple[int, Consumer]
        ] = []  # a heap: real workers pack jobs by rank, too
        self._queued_ranks: set[int] = set()
        self._retry_at = 0.0
        self.pending, self.unfinished = 0, len(jobs)
        self.waits: list[tuple[float, float]] = []
        """When each job arrived, and how long it waited."""
        self.on_backlog: list[Callable[[], None]] = []
        self._expect_next()

    def offer(self, consumer: Consumer) -> None:
        """Give it jobs, if it has a free slot."""
        if consumer.rank not in self._queued_ranks:
            self._queued_ranks.add(consumer.rank)
            heapq.heappush(self._consumers, (consumer.rank, consumer))
        self.dispatch()

    def end(self, job: Job) -> None:
        queue = self.by_name[job.queue]
        queue.running, queue.ended = queue.running - 1, queue.ended + 1
        self.unfinished -= 1

    def dispatch(self) -> None:
        while self.pending and self._consumers:
            consumer = self._consumers[0][1]
            if not consumer.takes_jobs:
                self._queued_ranks.remove(heapq.heappop(self._consumers)[0])
            elif job := self._reserve():
                consumer.run(job)
            else:
                return

    def views(self) -> dict[str, QueueView]:
        return {
            name: QueueView(
                pending=len(queue.pending),
                processing=queue.running,
                owned=queue.running,
                paused=queue.paused,
                oldest_wait=self._clock.now - queue.pending[0].arrival if queue.pending else 0,
                processed_total=queue.ended,
            )
            for name, queue in self.by_name.items()
        }

    def _reserve(self) -> Job | None:
        now = self._clock.now
        for place, queue in enumerate(self._turns):
            if queue.paused or not queue.pending:
                continue
            if queue.limits:
                if (opens_at := queue.opens_at) > now:
                    self._retry(opens_at)
                    continue
                queue.started_at.append(now)
            if self._fair:
                self._turns.rotate(-place - 1)
            job = queue.pending.popleft()
            self.pending, queue.running = self.pending - 1, queue.running + 1
            self.waits.append((job.arrival, now - job.arrival))
            return job
        return None

    def _retry(self, when: float) -> None:
        if not self._clock.now < self._retry_at <= when:
            self._retry_at = when
            self._clock.at(when, self.dispatch)

    def _expect_next(self) -> None:
        if job := next(self._to_come, None):
            self._clock.at(job.arrival, lambda: self._push(job))

    def _push(self, job: Job) -> None:
        self.by_name[job.queue].pending.append(job)
        self.pending += 1
        self.dispatch()
        if self.pending:
            for notify in self.on_backlog:
                notify()
        self._expect_next()
