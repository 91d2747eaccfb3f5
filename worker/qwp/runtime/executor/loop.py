"""The executor's loop: settle what has finished, reserve for the free slots, start those jobs."""

import contextlib
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from qwp import retry
from qwp.errors import InvalidJobError, RedisError
from qwp.execution import without_our_frames
from qwp.handlers import Handler
from qwp.job import Job, decode
from qwp.runtime import results
from qwp.runtime.executor.runner import Run, Runner
from qwp.runtime.executor.waiters import Waiters
from qwp.runtime.ipc.messages import ExecutorConfig, Report
from qwp.runtime.ipc.slots import Slots
from qwp.runtime.results import JobResult
from qwp.runtime.throttled_log import warn_about_queues, warn_throttled
from qwp.store import Store
from qwp.store.exchange import Reply, Settlement

_SHORTEST_WAIT = 0.05
# Nothing wakes an idle executor when a pause or a standby ends, or when a new queue appears.
_POLL_EVERY = 1.0
_RETRY_REDIS_AFTER = 0.25
# A failover can lose a settlement, so that Redis again lists us as the owner of a finished job.
# An audit asks for every job that Redis says we own, and we run those that we do not know of.
_AUDIT_EVERY = 10.0


class Executor:
    def __init__(
        self, config: ExecutorConfig, handlers: dict[str, Handler], report: Callable[[Report], None]
    ) -> None:
        self._settings = settings = config.settings
        self._handlers, self._report = handlers, report
        self.retry_delays = {
            name: settings.retry_delay if handler.retry_delay is None else handler.retry_delay
            for name, handler in handlers.items()
        }
        self._store = Store(settings)
        self._exchange = self._store.exchange(config.worker, config.executor)
        self._slots = Slots(config.slots_descriptor, settings.concurrency)
        self._inbox: SimpleQueue[Run | None] = SimpleQueue()  # None only wakes the loop
        self._runner = Runner(
            self._slots, settings.concurrency, settings.job_timeout, self._inbox.put
        )
        self._waiters = Waiters(settings, lambda: self._inbox.put(None))
        self._over_memory = _memory_check(settings.max_memory_bytes)
        self._jobs_left = settings.max_jobs or 2**62

        self._free = list(range(settings.concurrency))  # slot numbers
        self._owned: set[str] = set()  # the tokens of every job that we know we hold
        self._running = 0
        self._unsettled: list[JobResult] = []
        # Results that Redis could not store because a key has the wrong type. Sent with every call.
        self._stuck: list[JobResult] = []
        # A job that was running when a process crashed. It runs with no other job, so that
        # a second crash can be blamed on it.
        self._solo_run: Run | None = None
        self._solo_run_started = False
        self._stopping = ""  # the reason, once told to stop
        self._audit_at = 0.0
        self._now = 0.0  # Redis's clock at the latest reply

    def stop(self, reason: str) -> None:
        """Take no more jobs. Safe from any thread, and from a signal handler."""
        self._stopping = self._stopping or reason
        self._inbox.put(None)

    def run(self) -> str:
        """Work until stopped and drained. Returns why it stopped."""
        pause: float | None = 0.0
        while True:
            self._collect_ended_runs(pause)
            if self._solo_run and not self._solo_run_started:
                self._start_when_alone(self._solo_run)
            capacity = min(self._settings.concurrency - self._running, self._jobs_left)
            want = 0 if self._stopping or self._solo_run else capacity
            if want or self._unsettled:
                pause = self._settle_and_reserve(want)
            elif self._running:
                pause = None
            else:
                return self._stopping

    def _collect_ended_runs(self, pause: float | None) -> None:
        """Wait up to `pause` for anything to happen, and take in the runs that have ended."""
        inbox, running = self._inbox, self._running
        if pause != 0 and inbox.empty():
            with contextlib.suppress(Empty):
                if run := inbox.get(timeout=pause):
                    self._on_run_ended(run)
        while not inbox.empty():
            if run := inbox.get():
                self._on_run_ended(run)
        if self._running < running and self._over_memory():
            self.stop("--max-memory")

    def _on_run_ended(self, run: Run) -> None:
        job = run.job
        if run.error is None:
            result = JobResult(Settlement(job.queue, run.token, "done"), job, "success")
        else:
            error = without_our_frames(run.error)
            verdict = retry.after_error(job, error, self.retry_delays[job.job], self._now)
            result = results.from_verdict(run.token, job, verdict)
            result.exception = error
        result.duration, result.wait, result.slot = run.duration, run.wait, run.slot
        self._unsettled.append(result)
        self._running -= 1
        if run is self._solo_run:
            self._solo_run, self._solo_run_started = None, False

    def _settle_and_reserve(self, want: int) -> float | None:
        """One exchange with Redis. Returns how long to wait, at most, before the next."""
        sent = self._stuck + self._unsettled if self._stuck else self._unsettled
        audit = time.monotonic() >= self._audit_at
        try:
            reply, entries = self._exchange.call([r.settlement for r in sent], want, audit)
        except RedisError as error:
            warn_throttled("cannot reserve or settle jobs", error)
            self._audit_at = 0.0
            return _RETRY_REDIS_AFTER
        if audit:
            self._audit_at = time.monotonic() + _AUDIT_EVERY
        self._now = reply.now / 1000
        self._on_settled(sent, reply)
        if reply.state == "restart":
            self.stop("restart")
        if entries:
            self._on_reserved(reply, entries)
        return self._pause_after(reply, wants_more=len(entries) < want or audit)

    def _on_settled(self, sent: list[JobResult], reply: Reply) -> None:
        if sent or reply.oversized:
            self._report(results.log_and_report(sent, reply, self._store))
        self._unsettled, self._stuck = [], []
        for result in sent:
            if result.slot is not None:
                self._slots.free(result.slot)
                self._free.append(result.slot)
                result.slot = None
            if result.settlement.token in reply.stuck:
                self._stuck.append(result)
            else:
                self._owned.discard(result.settlement.token)
        if reply.problems:
            warn_about_queues(reply.problems)

    def _pause_after(self, reply: Reply, wants_more: bool) -> float | None:
        """The longest wait before the next call to Redis. None is no limit."""
        if self._unsettled or self._stopping or self._solo_run or reply.state == "repeated":
            return 0.0
        if not wants_more:
            return None  # until a job ends
        if reply.state == "unleased":
            return _SHORTEST_WAIT
        if reply.state == "working" and self._inbox.empty():
            self._waiters.arm(self._exchange.queues, skip=reply.closed)
        longest = max(self._settings.sleep, _SHORTEST_WAIT)
        if reply.state == "standby" or reply.closed or not self._settings.queues:
            longest = min(longest, _POLL_EVERY)
        return longest if reply.wait is None else min(longest, reply.wait / 1000)

    def _on_reserved(self, reply: Reply, entries: list[bytes]) -> None:
        runs: list[Run] = []
        for (queue, token), data in zip(reply.places(), entries, strict=True):
            if token in self._owned:  # an audit or a repeated call returns those too
                continue
            self._owned.add(token)
            try:
                job = decode(data, queue)
            except InvalidJobError as error:
                result = results.unreadable(queue, token, data, str(error), self._now)
                self._unsettled.append(result)
                continue
            handler = self._handlers.get(job.job)
            if handler is None:
                self._unsettled.append(self._without_handler(token, job))
            elif self._stopping or self._solo_run or not self._free:
                # Each released job goes to the front of its queue, so release the newest first.
                self._unsettled.insert(0, results.released(token, job))
            else:
                since = (
                    reply.runnable_since[token] / 1000
                    if token in reply.runnable_since
                    else job.created_at
                )
                wait = None if since is None else self._now - since
                if wait and wait < 0:  # the producer's clock is ahead
                    wait = 0.0
                run = Run(job, handler, token=token, slot=self._free.pop(), wait=wait)
                if retry.runs_alone(job):
                    self._solo_run = run
                else:
                    runs.append(run)
        self._start(runs)

    def _start(self, runs: list[Run]) -> None:
        self._running += len(runs)
        self._jobs_left -= len(runs)
        if self._jobs_left <= 0:
            self.stop("--max-jobs")
        self._runner.start(runs)

    def _start_when_alone(self, run: Run) -> None:
        if self._stopping:
            self._unsettled.append(results.released(run.token, run.job))
            self._solo_run = None
        elif not self._running and not self._unsettled:
            self._solo_run_started = True
            self._start([run])

    def _without_handler(self, token: str, job: Job) -> JobResult:
        if self._settings.forward_unknown_to:
            return results.forwarded(token, job, self._settings.forward_unknown_to)
        reason = f"no handler for {job.job!r}; this worker has {', '.join(sorted(self._handlers))}"
        verdict = retry.spend_attempt(job, reason, self._settings.retry_delay, self._now)
        return results.from_verdict(token, job, verdict)


def _memory_check(limit: int) -> Callable[[], bool]:
    if not limit:
        return lambda: False
    import psutil

    process = psutil.Process()
    return lambda: process.memory_info().rss > limit
