"""Settling and reserving: the one call per round that an executor makes."""

import math
import zlib
from collections.abc import Sequence
from time import monotonic
from typing import Any, Literal, NamedTuple

import msgspec

from qwp.job import MAX_BYTES
from qwp.protocol import OwnerToken, reserved_at_ms
from qwp.store.connection import Meanwhile, RedisConnection, pack_values
from qwp.store.queues import group_of, names_of
from qwp.store.rotation import ACTIVE_SECONDS, FEW_QUEUES, Rotation
from qwp.store.tenancy import tenancy_of

_RANK_WIDTH = 1024  # as in lua/lib/watch.lua
# The "news" is the list of queues that have had jobs lately, for a worker with too many to watch.
# Every executor asks for it, so the longer the list is, the less often each asks.
_NEWS_EVERY, _NEWS_AT_LEAST_EVERY, _NAMES_PER_SECOND = 0.25, 4.0, 400
_KNOWN_QUEUES_EVERY = 1.0


class Held(NamedTuple):
    """A job in `processing` that one of our workers owns, without its bytes."""

    queue: str
    token: str

    @property
    def owner(self) -> OwnerToken:
        return OwnerToken.parse(self.token)


class Settlement(msgspec.Struct, array_like=True, gc=False):
    """Where a job goes from its owner.

    `release` returns it to the front of `pending`, and so does `unreserve` for one that has not
    started. `isolate` hands it to the supervisor, to run in a process of its own, and
    `isolate_worker` to run with nothing else in the worker. `cancel` ends one that has stopped
    because it was cancelled.
    """

    queue: str
    token: str
    action: Literal[
        "done", "retry", "fail", "cancel", "release", "unreserve", "forward", "isolate",
        "isolate_worker",
    ]  # fmt: skip
    body: str = ""  # the job as it is to be written; a release without one keeps its bytes
    delay: float = 0
    target: str = ""
    reason: str = ""  # why the attempt failed, if one is spent
    # For its record: its id, and then fields and their values by turns.
    report: list[str] | Literal[False] = False


class Reply(msgspec.Struct, gc=False):
    """Times are milliseconds on Redis's clock."""

    now: int
    # Why nothing was reserved, unless "working". "repeated": Redis had run this call before.
    state: Literal["working", "repeated", "unleased", "standby", "restart"] = "working"
    taken: tuple[tuple[str, list[str]], ...] = ()  # queue, tokens
    runnable_since: dict[str, int] = {}  # token -> when its job became runnable, if not at its push
    held: tuple[Held, ...] = ()  # what the executor owns, when it may not know all of it
    refused: tuple[str, ...] = ()  # tokens that no longer owned their job
    stuck: tuple[str, ...] = ()  # tokens that could not be settled, for a reason in `problems`
    cancelled: tuple[str, ...] = ()  # tokens whose jobs have ended so, whatever was asked for
    followed: frozenset[str] = frozenset()  # the tokens of the jobs taken that have a record
    unfollowed: str = ""  # why a job that asked for a record has none
    dropped: tuple[str, ...] = ()  # the queue of each job that was cancelled before it could start
    problems: dict[str, str] = {}
    drained: tuple[str, ...] = ()  # queues that have no more jobs for us
    closed: tuple[str, ...] = ()  # queues that are paused, at their rate limit or broken
    wait: int | None = None  # how long until a rate limit lets a job through
    oversized: tuple[tuple[str, str], ...] = ()  # queue, reason
    cut_short: bool = False  # another call may find more jobs at once
    place: Literal["watcher", "waiting"] | None = None  # in the line of idle executors
    news_is_complete: bool = False  # the news names every known queue

    def not_as_asked(self) -> set[str]:
        """The tokens whose jobs have not gone where their settlements said."""
        return {*self.stuck, *self.refused, *self.cancelled}

    def places(self) -> list[tuple[str, str]]:
        """The queue and token of each job that came with the reply."""
        return [(queue, token) for queue, tokens in self.taken for token in tokens]


read_reply = msgspec.json.Decoder(Reply, strict=False).decode


class Exchange:
    """One executor's numbered calls. After an error, send the same call again."""

    def __init__(self, redis: RedisConnection, worker: str, executor: int) -> None:
        settings = redis.settings
        self._redis, self._worker, self._executor = redis, worker, executor
        self._limits = {
            queue: [(jobs, seconds * 1000) for jobs, seconds in limits]
            for queue, limits in settings.rate_limits.items()
        }
        self._tenancy = tenancy_of(settings)
        self._keep = settings.keep_result > 0 and str(settings.keep_result)
        place = {
            "member": f"{worker}:{executor}",
            "group": group_of(settings),
            "rank": zlib.crc32(worker.encode()) * _RANK_WIDTH,
            "siblings": settings.processes > 1,
            "sorts": bool(self._tenancy),
        }
        self._identity = pack_values(worker, str(executor), settings.pool, settings.pod, MAX_BYTES)
        self._request_start = self._identity + pack_values(
            settings.queue_order == "fair", msgspec.json.encode(place).decode(),
            self._limits or False, self._tenancy or False, self._keep,
        )  # fmt: skip
        self.may_try_next_job = not (self._tenancy or self._keep)  # see _call_with_next_job
        self._unavailable: tuple[str, ...] = ()  # queues that the last call found drained or closed
        self._was_idle = False  # before the last call
        self._call = 1
        self._knows_turn = len(settings.queues) == 1
        self.in_line = False  # whether it may be in the line of idle executors
        self.rotation = Rotation(settings, monotonic())
        self.news_at = 0.0 if self.rotation.many or not settings.queues else math.inf
        self._news_since = 0

    def call(
        self,
        settlements: Sequence[Settlement],
        want: int,
        running: int = 0,
        polling: bool = False,
        meanwhile: Meanwhile = None,
    ) -> tuple[Reply, list[bytes]]:
        """Settle, and reserve up to `want` jobs: one for each of the reply's `places`.

        `running` is how many jobs the executor runs, and `polling` says that nothing has woken it.
        `meanwhile` is work to do while Redis answers.
        """
        done: dict[str, list[str]] = {}
        reports, others = {}, []
        for settlement in settlements:
            if settlement.action == "done":
                done.setdefault(settlement.queue, []).append(settlement.token)
                if settlement.report:
                    reports[settlement.token] = settlement.report
            else:
                others.append(settlement)
        if want and not self._knows_turn:
            self._resume_turn()
        if polling:
            self.rotation.make_all_ready()
        now, rotation = monotonic(), self.rotation
        queues = rotation.choose(want, now, not self.in_line) if want else []
        news = want > 0 and now >= self.news_at and self._news_arguments()
        call, in_line = str(self._call), self.in_line
        self.in_line = True  # until a reply says otherwise
        request = self._request_start + pack_values(
            call, want, queues, done, reports or False, others or False, running, in_line, polling,
            news,
        )  # fmt: skip
        one_success = len(settlements) == 1 and not (others or reports)
        only_wants_one_job = want == 1 and queues and not (in_line or news)
        if one_success and only_wants_one_job and self._suits_next_job(queues[0]):
            reply, jobs = self._call_with_next_job(request, call, settlements[0], queues, meanwhile)
        else:
            answer, *jobs = self._redis.run("exchange", request, meanwhile=meanwhile)
            reply = read_reply(answer)
        self._call += 1

        if reply.state != "repeated":
            self.in_line = reply.place is not None
        for queue, _ in reply.taken:
            rotation.served(queue, now)
        self._unavailable, self._was_idle = reply.drained + reply.closed, in_line
        if self._unavailable:
            rotation.rest(reply.drained, reply.closed, now)
        if news:
            self._take_in_news(names_of(jobs.pop()), reply, now)
        if len(jobs) < want and reply.state == "working":
            reply.cut_short |= not self.in_line or rotation.has_more_than(queues)
        return reply, jobs

    def _suits_next_job(self, queue: str) -> bool:
        # Trying the short way in vain only adds commands. That would happen for every job when
        # workers keep up with the pushes, or in strict order if the first queue stays empty.
        if self._was_idle or queue in self._unavailable:
            return False
        return self.may_try_next_job and queue not in self._limits

    def _call_with_next_job(
        self,
        request: bytes,
        call: str,
        success: Settlement,
        queues: list[str],
        meanwhile: Meanwhile,
    ) -> tuple[Reply, list[Any]]:
        """Send the request with the arguments of lua/lib/next_job.lua, which Redis tries first.

        That answers with a token and a job. If it does not apply, the answer is the usual one.
        """
        ended = success.queue, success.token, reserved_at_ms(success.token)
        arguments = self._identity + pack_values(call, *ended, queues[0], len(queues) > 1)
        first, *rest = self._redis.run("exchange", request, arguments, meanwhile=meanwhile)
        if first.startswith(b"{"):  # a Reply
            return read_reply(first), rest
        token = first.decode()
        reply = Reply(reserved_at_ms(token), taken=((queues[0], [token]),))
        if len(rest) > 1:
            reply.runnable_since = {token: rest.pop()}
        return reply, rest

    def take_suspect(self, suspect: Held) -> tuple[Reply, list[bytes]]:
        """Take over a job that the supervisor holds, to run it alone."""
        request = {
            "queue": suspect.queue,
            "token": suspect.token,
            "executor": self._executor,
            "position": suspect.owner.position,
            "limits": self._limits.get(suspect.queue, []),
            "rules": self._tenancy.get(suspect.queue, False),
            "keep": self._keep,
        }
        answer, *jobs = self._redis.run("isolate", request)
        return read_reply(answer), jobs

    def _resume_turn(self) -> None:
        """Go on after the queue that this worker served last, so that a new executor is fair."""
        if turn := self._redis.call("HGET", self._redis.key("worker", self._worker), "turn"):
            self.rotation.resume_after(turn.decode())
        self._knows_turn = True

    def _news_arguments(self) -> tuple[int, int, float]:
        few = -1 if self._redis.settings.queues else FEW_QUEUES
        return few, self._news_since, ACTIVE_SECONDS * 1000

    def _take_in_news(self, queues: list[str], reply: Reply, now: float) -> None:
        self.rotation.hear(queues, reply.news_is_complete, now)
        self._news_since = reply.now
        every = min(max(len(queues) / _NAMES_PER_SECOND, _NEWS_EVERY), _NEWS_AT_LEAST_EVERY)
        self.news_at = now + (_KNOWN_QUEUES_EVERY if reply.news_is_complete else every)
