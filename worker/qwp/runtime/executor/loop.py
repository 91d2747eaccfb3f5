"""The executor's loop: settle what has finished, reserve for the free slots, start those jobs."""

import itertools
import math
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from time import monotonic

from qwp import job as jobs
from qwp import retry
from qwp.errors import InvalidJobError, RedisError
from qwp.handlers import Handler
from qwp.job import Job, decode
from qwp.runtime import results
from qwp.runtime.executor.event_loop import EventLoop
from qwp.runtime.executor.failure_hooks import FailureHooks, HookRun
from qwp.runtime.executor.idling import WATCH_GIVEN, Idling, WakeUp
from qwp.runtime.executor.reporter import Reporter
from qwp.runtime.executor.run import Run, followed_result_of, result_of
from qwp.runtime.executor.runner import Runner
from qwp.runtime.executor.staggering import SMALLEST_GROUP, group_size
from qwp.runtime.executor.watchdog import Watchdog
from qwp.runtime.ipc.messages import ExecutorConfig, Failure, Report
from qwp.runtime.ipc.slots import CLAIMED, LIMIT, STOPPING, Slots
from qwp.runtime.results import JobResult
from qwp.runtime.throttled_log import warn_about_queues, warn_throttled
from qwp.store import Store
from qwp.store.exchange import Held, Reply
from qwp.telemetry.app_metrics import export

_RETRY_REDIS_AFTER = 0.25
_RETRY_SUSPECT_AFTER = 0.05


class Executor:
    def __init__(
        self,
        config: ExecutorConfig,
        handlers: dict[str, Handler],
        loop: EventLoop,
        report: Callable[[Report], None],
    ) -> None:
        self._settings = settings = config.settings
        self._handlers, self._report = handlers, report
        self.retry_delays = {
            name: settings.retry_delay if handler.retry_delay is None else handler.retry_delay
            for name, handler in handlers.items()
        }
        self._suspect = Held(*config.suspect) if config.suspect else None
        concurrency = config.concurrency
        self._store = Store(settings)
        self._exchange = self._store.exchange(config.worker, config.executor)
        self._slots = Slots(config.slots_descriptor, concurrency)
        self._shared = self._slots.shared
        jobs.worker_is_stopping = self._shared[STOPPING:]
        if settings.fair_by:
            jobs.tenant_fields.append(settings.fair_by)
        self._inbox: SimpleQueue[Run | Failure | WakeUp] = SimpleQueue()  # None only wakes the loop
        self._runner = Runner(self._slots, concurrency, loop, self._inbox.put)
        self._reporter: Reporter | None = None  # from the first job that has a record
        self._hooks = FailureHooks(settings.job_timeout, report)
        self._hooks.listen(config.failures_descriptor, self._inbox.put)
        self._has_hooks = any(self._hooks.wanted)
        self._watchdog = Watchdog(self._slots, concurrency, self._runner)
        self._idling = Idling(config, self._exchange, self._inbox.put)
        self._over_memory = _memory_check(settings.max_memory_bytes)
        self._jobs_left = settings.max_jobs or 2**62
        self._concurrency = concurrency

        self._free = list(range(concurrency))  # slot numbers
        self._owned: set[str] = set()  # the tokens of every job that we know we hold
        self._running = 0
        self._unsettled: list[JobResult] = []
        # Results that Redis could not store because a key has the wrong type. Sent again and again.
        self._stuck: list[JobResult] = []
        self._stopping = ""  # the reason, once told to stop
        self._reported_stop = False
        self._steps = itertools.count(1)
        self._now = 0.0  # Redis's clock at the latest reply
        self._job_seconds = 0.0  # the quickest job of the latest crowd
        self._call_seconds = 0.0  # the latest call to Redis

    def start_watchdog(self, config_pipe: int) -> None:
        def wake() -> None:
            if self._inbox.empty():
                self._inbox.put(None)

        self._watchdog.start(config_pipe, lambda: self.stop("the supervisor"), wake)

    def stop(self, reason: str) -> None:
        """Take no more jobs. Safe from any thread, and from a signal handler."""
        self._stopping = self._stopping or reason
        self._inbox.put(None)

    def stop_with_worker(self, reason: str) -> None:
        """Like `stop`, when it is not only this executor that is to end. Jobs can see that."""
        self._shared[STOPPING] = 1
        self.stop(reason)

    def run(self) -> str:
        """Work until stopped and drained. Returns why it stopped."""
        call_at, hooks = 0.0, self._hooks
        while True:
            if hooks.waiting:
                self._start_hooks()
            polling = self._wait(call_at)
            if self._stopping and not self._reported_stop:
                self._reported_stop = True
                self._report(Report(drain_reason=self._stopping))
            self._watchdog.limit_seen = limit = self._shared[LIMIT]
            room = min(int(limit) - self._running, self._jobs_left)
            if self._has_hooks:
                kept = hooks.before_settling(self._unsettled)
                room = min(room, int(limit) - self._running - kept)
            want = 0 if self._stopping or room < 0 else room
            if self._suspect and want:
                call_at = self._take_suspect(self._suspect)
            elif want or self._unsettled or self._exchange.in_line:
                call_at = self._settle_and_reserve(want, polling)
            elif self._running or hooks.waiting or not self._stopping:
                call_at = math.inf
            else:
                return self._stopping

    def _wait(self, call_at: float) -> bool:
        """Handle events until there is reason to call Redis. True if only `call_at` has come."""
        inbox = self._inbox
        ended: list[Run] = []
        self._watchdog.step = 0
        while True:
            if not inbox.empty():
                event = inbox.get()
            elif ended or not call_at:
                break
            else:
                self._runner.loop.keep_turning()
                try:
                    event = inbox.get(timeout=_seconds_until(call_at))
                except Empty:
                    return True
            if type(event) is Run:
                ended.append(event)
            elif event is WATCH_GIVEN:
                if self._exchange.in_line:
                    call_at = min(call_at, self._idling.take_watch())
            else:
                call_at = 0.0
                if type(event) is str:
                    self._exchange.rotation.make_ready(event)
                elif type(event) is HookRun:
                    self._on_hook_ended(event)
                elif type(event) is Failure:
                    self._hooks.add(event)
        if ended:
            self._on_runs_ended(ended)
        return False

    def _on_runs_ended(self, runs: list[Run]) -> None:
        self._watchdog.step = next(self._steps)
        if export.changed:  # before the jobs are settled, so that no crash loses what they counted
            export.send_changes()
        unsettled, single_slot, delays = self._unsettled, self._concurrency == 1, self.retry_delays
        to_result = result_of
        if self._reporter:
            to_result = followed_result_of
            self._reporter.remove(runs)
        for run in runs:
            unsettled.append(to_result(run, single_slot, delays, self._now))
            if unsettled[-1].outcome == "success":
                continue
            if run.lacked_a_thread:
                self.stop("it cannot start a thread")
            elif run.cancelled and self._runner.left_work_behind(run):
                cause = "timed out" if run.overdue else "was cancelled"
                self.stop(f"a job that {cause} has left a thread or a program running")
        self._shared[CLAIMED] = self._running = self._running - len(runs)
        if self._over_memory():
            self.stop("--max-memory")

    def _start_hooks(self) -> None:
        runs = self._hooks.take(self._free)
        self._slots.free(self._free)
        self._shared[CLAIMED] = self._running = self._running + len(runs)
        self._watchdog.step = 0
        self._runner.start(runs)

    def _on_hook_ended(self, run: HookRun) -> None:
        self._watchdog.step = next(self._steps)
        if export.changed:
            export.send_changes()
        self._hooks.on_ended(run)
        self._shared[CLAIMED] = self._running = self._running - 1
        self._release([run.slot])

    def _release(self, slots: list[int]) -> None:
        self._free += slots
        # Slots that hooks wait for must still look busy, or the supervisor may kill us meanwhile.
        if not self._hooks.waiting:
            self._slots.free(slots)

    def _settle_and_reserve(self, free: int, polling: bool) -> float:
        """One exchange with Redis. Returns when to call again if nothing happens; 0 is at once."""
        sent, self._unsettled = results.split_batch(self._unsettled)
        if self._unsettled:
            free = 0  # the rest still have their slots
        # Only a backlog is taken in groups. An idle executor that got all it asked for would seem
        # full to Redis, and lose its place in the line.
        at_once = free <= SMALLEST_GROUP or self._exchange.in_line
        want = free if at_once else min(free, self._group_size(sent))
        resent, still_stuck = results.split_batch(self._stuck) if self._stuck else ((), [])
        settling = [*resent, *sent] if resent else sent
        settlements = [result.settlement for result in settling]

        def log_successes() -> None:
            self._watchdog.step = next(self._steps)
            results.log_quick_successes(sent)
            self._watchdog.step = 0

        self._watchdog.step, began = 0, monotonic()
        try:
            reply, entries = self._exchange.call(
                settlements, want, self._running, polling, meanwhile=log_successes
            )
        except RedisError as error:
            self._unsettled = sent + self._unsettled
            if not (want or self._unsettled):
                # We called only to leave the line, and the supervisor sees to that too.
                self._exchange.in_line = False
                return 0.0
            return self._after_error(error)
        self._stuck, self._call_seconds = still_stuck, monotonic() - began
        self._on_reply(settling, reply, entries)
        call_at = self._idling.after(reply)
        again = reply.cut_short or reply.state == "repeated" or (self._stopping and not want)
        more_to_fill = len(entries) == want < free
        return 0.0 if again or more_to_fill or self._unsettled else call_at

    def _group_size(self, ended: list[JobResult]) -> int:
        if ended:
            self._job_seconds = min([result.duration for result in ended])
        return group_size(self._concurrency, self._job_seconds, self._call_seconds)

    def _take_suspect(self, suspect: Held) -> float:
        self._watchdog.step = 0
        try:
            reply, entries = self._exchange.take_suspect(suspect)
        except RedisError as error:
            return self._after_error(error)
        if reply.state == "unleased" or reply.wait:
            return monotonic() + (reply.wait / 1000 if reply.wait else _RETRY_SUSPECT_AFTER)
        self._on_reply([], reply, entries)
        self.stop("its one job")
        return 0.0

    def _after_error(self, error: RedisError) -> float:
        self._watchdog.step = next(self._steps)
        warn_throttled("cannot reserve or settle jobs", error)
        return monotonic() + _RETRY_REDIS_AFTER

    def _on_reply(self, sent: list[JobResult], reply: Reply, entries: list[bytes]) -> None:
        self._watchdog.step = next(self._steps)
        self._now = reply.now / 1000
        if reply.held:
            self._return_unknown(reply.held)
        if sent or reply.oversized or reply.dropped:
            self._on_settled(sent, reply)
        if reply.problems:
            warn_about_queues(reply.problems)
        if reply.unfollowed:
            warn_throttled("a job asks for a record, and gets none", reply.unfollowed)
        if reply.state == "restart":
            self.stop_with_worker("restart")
        if entries:
            self._on_reserved(reply, entries)

    def _return_unknown(self, held: Sequence[Held]) -> None:
        """Put back the jobs that Redis reserved for us in a call whose reply was lost."""
        # Each released job goes to the front of its queue, so release the newest first.
        for queue, token in sorted(held, key=lambda job: job.owner.reservation_order):
            if token not in self._owned:
                self._owned.add(token)
                self._unsettled.insert(0, results.released(queue, token, started=False))

    def _on_settled(self, sent: list[JobResult], reply: Reply) -> None:
        freed, stuck = [], reply.stuck
        for result in sent:
            if result.slot is not None:
                freed.append(result.slot)
            if result.settlement.token in stuck:
                result.slot = None
                self._stuck.append(result)
            else:
                self._owned.discard(result.settlement.token)
        if self._has_hooks:
            self._hooks.add_settled(sent, reply)
        self._release(freed)
        self._report(results.log_and_report(sent, reply))
        if self._settings.max_len:
            self._watchdog.step = 0
            if trimmed := results.trim_after(sent, reply, self._store):
                self._report(trimmed)
            self._watchdog.step = next(self._steps)

    def _on_reserved(self, reply: Reply, entries: list[bytes]) -> None:
        # The supervisor may have lowered the limit during the call. It counts our claim before it
        # gives those slots to another executor, so claim first and check afterwards.
        self._shared[CLAIMED] = self._running + len(entries)
        room = self._shared[LIMIT] - self._running
        runs: list[Run] = []
        for (queue, token), data in zip(reply.places(), entries, strict=True):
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
            elif retry.RUN_ALONE in job.raw and not self._suspect:
                self._unsettled.append(results.isolated(token, job))
                if retry.needs_whole_worker(job):
                    self.stop("a job that needs the worker to itself")
            elif self._stopping or len(runs) >= room:
                self._unsettled.insert(0, results.released(queue, token, job, started=False))
            else:
                since = job.created_at
                if token in reply.runnable_since:
                    since = reply.runnable_since[token] / 1000
                wait = None if since is None else self._now - since
                if wait and wait < 0:  # the producer's clock is ahead
                    wait = 0.0
                timeout = handler.timeout or self._settings.job_timeout
                if token in reply.followed:
                    job = jobs.followed(job)
                runs.append(Run(job, handler, None, None, token, self._free.pop(), timeout, wait))
        self._running += len(runs)
        self._shared[CLAIMED] = self._running
        self._jobs_left -= len(runs)
        if self._jobs_left <= 0:
            self.stop("--max-jobs")
        if reply.followed:
            self._reporter = self._reporter or Reporter(self._store, self._runner)
            self._reporter.add(runs)
        self._watchdog.step = 0  # from here on each run has its deadline
        self._runner.start(runs)

    def _without_handler(self, token: str, job: Job) -> JobResult:
        if self._settings.forward_unknown_to:
            return results.forwarded(token, job, self._settings.forward_unknown_to)
        reason = f"no handler for {job.job!r}; this worker has {', '.join(sorted(self._handlers))}"
        verdict = retry.spend_attempt(job, reason, self._settings.retry_delay, self._now)
        return results.from_verdict(token, job, verdict, "no handler")


def _seconds_until(moment: float) -> float | None:
    return None if moment == math.inf else max(moment - monotonic(), 0)


def _memory_check(limit: int) -> Callable[[], bool]:
    if not limit:
        return lambda: False
    import psutil

    process = psutil.Process()
    return lambda: process.memory_info().rss > limit
