"""Settling and reserving: the one call per round that an executor makes."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from qwp.job import MAX_BYTES
from qwp.store.connection import RedisConnection
from qwp.store.queues import Queues


class Settlement(msgspec.Struct, array_like=True, gc=False):
    """Where a job goes from `processing`. `release` returns it to the front of `pending`."""

    queue: str
    token: str
    action: Literal["done", "retry", "fail", "release", "forward"]
    body: str = ""  # the job as it is to be written; a release without one keeps its bytes
    delay: float = 0
    target: str = ""


class Reply(msgspec.Struct, gc=False):
    """Times are milliseconds on Redis's clock."""

    now: int
    # Why nothing was reserved, unless "working". "repeated": Redis had run this call before.
    state: Literal["working", "repeated", "unleased", "standby", "restart"] = "working"
    taken: tuple[tuple[str, list[str]], ...] = ()  # queue, tokens
    runnable_since: dict[str, int] = {}  # token -> when its job became runnable, if not at its push
    refused: tuple[str, ...] = ()  # tokens that no longer owned their job
    stuck: tuple[str, ...] = ()  # tokens that could not be settled, for a reason in `problems`
    problems: dict[str, str] = {}
    closed: tuple[str, ...] = ()  # queues that are paused, at their rate limit or broken
    wait: int | None = None  # how long until a rate limit lets a job through
    oversized: tuple[tuple[str, str], ...] = ()  # queue, reason
    next_queue: int | None = None  # the index at which fair order starts in the next call
    known_queues: int | None = None  # how many there are, for a worker that serves them all

    def places(self) -> list[tuple[str, str]]:
        """The queue and token of each job that came with the reply."""
        return [(queue, token) for queue, tokens in self.taken for token in tokens]


read_reply = msgspec.json.Decoder(Reply, strict=False).decode


class Exchange:
    """One executor's numbered calls. After an error, send the same call again."""

    def __init__(self, redis: RedisConnection, worker: str, executor: int) -> None:
        self._redis, self._worker, self._executor = redis, worker, executor
        self._call, self._next_queue, self._known_queues = 1, 0, 0
        self._serve(redis.settings.queues)

    def _serve(self, queues: Sequence[str]) -> None:
        settings = self._redis.settings
        self.queues = [queue for queue in queues if queue != settings.forward_unknown_to]
        limits = {queue: (jobs, s * 1000) for queue, (jobs, s) in settings.rate_limits.items()}
        fair, serves_all = settings.queue_order == "fair", not settings.queues
        who = self._worker, str(self._executor), settings.pool, settings.pod
        consumer = *who, self.queues, limits, fair, serves_all, MAX_BYTES
        self._consumer = msgspec.Raw(msgspec.json.encode(consumer))

    def call(
        self, settlements: Sequence[Settlement], want: int, audit: bool = False
    ) -> tuple[Reply, list[bytes]]:
        """Settle, and reserve up to `want` jobs: one for each of the reply's `places`.

        With `audit`, or when a call is sent again, the jobs that the executor already owns are
        returned too.
        """
        done: dict[str, list[str]] = {}
        others = []
        for settlement in settlements:
            if settlement.action == "done":
                done.setdefault(settlement.queue, []).append(settlement.token)
            else:
                others.append(settlement)
        request = self._consumer, str(self._call), want, self._next_queue, audit, done, others
        answer, *jobs = self._redis.run("exchange", request)
        reply = read_reply(answer)
        if reply.known_queues is not None and reply.known_queues != self._known_queues:
            self._serve(Queues(self._redis).known())
            self._known_queues = reply.known_queues
            reply.wait = 0
        self._call += 1
        if reply.next_queue is not None:
            self._next_queue = reply.next_queue
        return reply, jobs
