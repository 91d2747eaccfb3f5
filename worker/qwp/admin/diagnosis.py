"""What `qwp doctor` concludes from what it has read. No I/O."""

import itertools
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from qwp import job
from qwp.admin.activity import overdue_tick
from qwp.admin.display import clip, counted, duration
from qwp.config.settings import Settings
from qwp.errors import InvalidJobError
from qwp.protocol import QueueView, Snapshot
from qwp.store import eviction_warning
from qwp.store.primary import Shard

_MILLISECONDS = 10**11  # as seconds, this is the year 5138
_CLOCK_SLACK = 300
_LONG_WAIT = 60
_NAMES_SHOWN = 5


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    check: str
    message: str
    advice: str = ""


INFO_REFUSED = Finding(
    "warning",
    "version",
    "Redis refuses INFO, so its version, eviction policy, memory and persistence were not checked",
    "Allow it (+info in an ACL), or see for yourself that maxmemory-policy is noeviction.",
)


def version(info: Mapping[str, str]) -> Finding:
    number = info.get("redis_version", "0")
    name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {number}"
    if job.as_int(number.partition(".")[0], 0) >= 7:
        return Finding("ok", "version", name)
    return Finding("error", "version", f"{name} is too old", "Upgrade to Redis 7.0 or Valkey.")


def memory(info: dict[str, str]) -> Iterator[Finding]:
    if warning := eviction_warning(info):
        advice = (
            "Run CONFIG SET maxmemory-policy noeviction, and put it in redis.conf too. "
            "If this Redis is also a cache, volatile-lru is safe for jobs."
        )
        yield Finding("warning", "eviction", warning.partition(": ")[0], advice)
    else:
        policy = info.get("maxmemory_policy", "unknown")
        yield Finding("ok", "eviction", f"the policy is {policy}")
    used, limit = (job.as_int(info.get(field), 0) for field in ("used_memory", "maxmemory"))
    if limit and used > 0.9 * limit:
        advice = "Raise maxmemory, add workers, or delete failed jobs: a full Redis takes no push."
        yield Finding("warning", "memory", f"Redis is at {used / limit:.0%} of maxmemory", advice)


def persistence(info: Mapping[str, str], takes_snapshots: bool | None) -> Finding:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        advice = "See Redis's log, and the space and permissions of its data folder."
        return Finding("error", "persistence", "Redis's last write to disk failed", advice)
    if info.get("aof_enabled") == "1":
        return Finding("ok", "persistence", "the append-only file is on")
    loss = {
        True: "a crash of Redis loses the jobs pushed since its last snapshot",
        False: "so are snapshots: a restart of Redis loses every job",
        None: "a crash of Redis can lose jobs",
    }[takes_snapshots]
    advice = "Run CONFIG SET appendonly yes, and put it in redis.conf too."
    return Finding("warning", "persistence", f"the append-only file is off, and {loss}", advice)


def cluster(prefix: str, shard: Shard, requires_full_coverage: bool) -> Iterator[Finding]:
    primary = f"{shard.primary.endpoint}:{shard.primary.port}"
    message = f"{prefix} is in slot {shard.slot}, on the primary {primary}"
    yield Finding("ok", "cluster", f"{message}, with {counted(shard.replicas, 'replica')}")
    if requires_full_coverage:
        advice = "Set cluster-require-full-coverage to no on every node."
        yield Finding("warning", "cluster", "a failed primary stops all the others too", advice)


def no_queues(info: Mapping[str, str], prefixes: list[str]) -> Finding:
    advice = "If you expected some, compare --redis-url and --key-prefix with the producer's."
    if prefixes:
        flags = " or ".join(f"--key-prefix={shlex.quote(prefix)}" for prefix in prefixes[:5])
        advice = f"There are queues under another prefix: try {flags}."
    elif databases := [name[2:] for name in info if name[:2] == "db" and name[2:].isdecimal()]:
        advice += f" Databases that hold keys: {', '.join(databases)}."
    return Finding("warning", "queues", "no queue was found", advice)


def queue_state(queue: str, view: QueueView, workers: int) -> Iterator[Finding]:
    argument = shlex.quote(queue)
    if view.error:
        advice = "Rename or delete that key; until then the queue cannot be served."
        yield Finding("error", "queues", f"{queue}: {view.error}", advice)
    if late := overdue_tick(view):
        message = f"a schedule of {queue} is overdue by {duration(late)}"
        advice = "No worker or operator has fired it. See: qwp schedules"
        yield Finding("warning", "queues", message, advice)
    wait, waiting = view.longest_wait, view.pending + view.due
    if view.paused:
        pending = "" if view.error else f", with {counted(view.pending, 'job')} pending"
        message = f"{queue} is paused{pending}"
        yield Finding("warning", "queues", message, f"When it may run: qwp resume {argument}")
    elif not workers and (view.orphaned or (waiting and (wait is None or wait > _LONG_WAIT))):
        message = f"{queue} has {counted(waiting + view.orphaned, 'job')} and no live worker"
        if wait is None:
            message += "; how long the oldest has waited is unknown"
        elif wait:
            message += f"; the oldest has waited {duration(wait)}"
        advice = f"See `kubectl get qwp` for its pool, or start `qwp worker --queues={argument}`."
        if view.tenants and view.tenants.jobs:
            advice += f" PHP workers see no tenants' lists. For them: qwp pending merge {argument}"
        yield Finding("warning", "queues", message, advice)
    if view.ownerless:
        yield Finding(
            "warning",
            "ownerless",
            f"{queue} has {counted(view.ownerless, 'job')} in processing with no owner",
            "PHP workers are running them, or died with them. Once none serves this queue: "
            f"qwp reclaim {argument}",
        )


def releases(snapshot: Snapshot) -> Finding:
    """Both releases call themselves 0.1.0, so nothing else shows when an upgrade is over."""
    live = [worker for worker in snapshot.workers.values() if worker.live]
    old = sorted(clip(worker.name, 80) for worker in live if worker.is_first_release)
    found = f"found {counted(len(live), 'live worker')}, {len(old) or 'none'} of the first release"
    if not old:
        return Finding("ok", "workers", found)
    names = ", ".join(old[:_NAMES_SHOWN]) + (", ..." if len(old) > _NAMES_SHOWN else "")
    advice = "Upgrade those before you use keep_result, cancelling, batches or --fair-by."
    return Finding("warning", "workers", f"{found}: {names}", advice)


def tenants(snapshot: Snapshot, queue: str) -> Iterator[Finding]:
    view = snapshot.queues[queue].tenants
    if view and view.jobs and snapshot.is_stranded(queue):
        yield Finding(
            "error",
            "tenants",
            f"{queue} has {counted(view.jobs, 'job')} in tenants' lists, which none of its workers "
            "sees: they run without --fair-by",
            f"Start a worker with --fair-by={shlex.quote(view.field)}, or move the jobs back: "
            f"qwp pending merge {shlex.quote(queue)}",
        )
    if len(fields := snapshot.fair_by_fields(queue)) > 1:
        sides = ", ".join(
            f"{count:,} with {clip(field, 80)}" if field else f"{count:,} without it"
            for field, count in sorted(fields.items())
        )
        harm = (
            "those without it take jobs out of turn, and ignore tenants' limits"
            if "" in fields
            else "a job's tenant depends on which of them sorts it"
        )
        yield Finding(
            "warning",
            "tenants",
            f"the workers of {queue} disagree on --fair-by: {sides}",
            f"Unless a rollout is under way, give them all the same. Until then, {harm}.",
        )


class WaitingJobsTally:
    """A tally of one queue's waiting entries."""

    def __init__(
        self,
        pending: Iterable[bytes],
        delayed: Iterable[tuple[bytes, float]],
        now: float,
        in_tenants_lists: Iterable[bytes] = (),
    ) -> None:
        self.size = self.unreadable_times = self.future_times = self.millisecond_scores = 0
        self.names: Counter[str] = Counter()
        self.unreadable: Counter[str] = Counter()
        self._now = now
        times = [time for data in pending if (time := self._add(data))]
        self.newer_on_left = sum(a > b for a, b in itertools.pairwise(times))
        self.newer_on_right = sum(a < b for a, b in itertools.pairwise(times))
        for data in in_tenants_lists:  # their order says nothing of where producers push
            self._add(data)
        for data, score in delayed:
            self._add(data)
            if score >= _MILLISECONDS:
                self.millisecond_scores += 1

    def _add(self, data: bytes) -> float | None:
        """Count an entry. Returns when it was pushed, unless it has been queued again since."""
        self.size += 1
        try:
            found = job.decode(data, "")
        except InvalidJobError as reason:
            self.unreadable[str(reason).removeprefix("unreadable job: ")] += 1
            return None
        self.names[found.job] += 1
        if found.created_at is None:
            self.unreadable_times += 1
        if (found.created_at or 0) > self._now + _CLOCK_SLACK:
            self.future_times += 1
        requeued_since = (
            found.attempts or "last_error" in found.raw or "failed_requeues" in found.raw
        )
        return None if requeued_since else found.created_at


def wire_format(queue: str, tally: WaitingJobsTally, push_side: str) -> Iterator[Finding]:
    if tally.unreadable:
        jobs = counted(tally.unreadable.total(), "unreadable job")
        message = f"{queue} has {jobs}: {tally.unreadable.most_common(1)[0][0]}"
        advice = "Make the producer push plain JSON in UTF-8. Workers move these to failed."
        yield Finding("error", "format", message, advice)
    if tally.millisecond_scores:
        jobs = counted(tally.millisecond_scores, "delayed job")
        message = f"{queue} has {jobs} with a score too large for Unix seconds, so never due"
        advice = "Score them in seconds, not milliseconds, and mend the producer."
        yield Finding("error", "format", message, advice)
    if tally.unreadable_times:
        jobs = counted(tally.unreadable_times, "job")
        message = f"{queue} has {jobs} whose created_at is neither Unix seconds nor a date"
        advice = "They will run, but their wait is shown as unknown. Have the producer use time()."
        yield Finding("warning", "format", message, advice)
    if tally.future_times:
        message = f"{queue} has {counted(tally.future_times, 'job')} created in the future"
        advice = "Check the producer's clock. A date without a zone is read as UTC."
        yield Finding("warning", "format", message, advice)
    votes = {"left": tally.newer_on_left, "right": tally.newer_on_right}
    other = "right" if push_side == "left" else "left"
    if votes[other] > 3 * votes[push_side] + 1:  # delayed jobs join out of order
        message = f"{queue} has its newest jobs on the {other}, so they would run first"
        advice = (
            f"If its producer pushes there, set --push-side={other} (redis.pushSide in a pool)."
        )
        yield Finding("warning", "format", message, advice)


def missing_handlers(
    queue: str, tally: WaitingJobsTally, handled: Collection[str], settings: Settings
) -> Iterator[Finding]:
    missing = [(name, count) for name, count in tally.names.most_common() if name not in handled]
    if not missing or queue == settings.forward_unknown_to:
        return
    names = ", ".join(f"{clip(name, 80)} ({count:,})" for name, count in missing[:10])
    more = f" and {len(missing) - 10:,} more" if missing[10:] else ""
    message = f"{queue} has waiting jobs with no handler: {names}{more}"
    if settings.forward_unknown_to:
        yield Finding("ok", "handlers", f"{message}; they go to {settings.forward_unknown_to}")
    elif settings.handlers:
        advice = (
            f"Add handlers to {settings.handlers}, or set --forward-unknown-to. "
            "If other workers serve this queue, leave it out with --queues."
        )
        yield Finding("error", "handlers", message, advice)
    else:
        advice = "Only the bundled handlers were checked: name yours with --handlers."
        yield Finding("warning", "handlers", message, advice)
