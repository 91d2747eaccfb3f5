"""Whether each job ended where it should have, and was counted so."""

from collections import Counter, defaultdict

from e2e.soak.audit.problem import Problem
from e2e.soak.facts import HARMFUL, REQUEUES, TICKS, UNREADABLE

REASONS = {
    "work": "this job was asked to fail",
    "work_async": "this job was asked to fail",
    "hang": "timed out after 2 s",
    "hang_async": "timed out after 2 s",
    "hold_gil": "timed out after 2 s",
    "crash": "crashed: its process exited with status 3",
    UNREADABLE: "unreadable job: it is not valid JSON",
}


def lost(facts):
    kept = {failure.n for failure in facts.failures}
    for job in facts.jobs:
        runs = facts.runs.get(job.n, ())
        succeeded = any(run.ended and run.attempts >= job.fail_times for run in runs)
        if not succeeded and job.n not in kept:
            yield Problem("it neither succeeded nor is among the failed", job.n)


def healthy_but_blamed(facts):
    for failure in facts.failures:
        if failure.n is None or not facts.jobs[failure.n].is_bad:
            yield Problem(f"it is in {failure.place}: {failure.reason}", failure.n)
    for job in facts.jobs:
        # A victim may be running alone when it is killed, and that rightly costs an attempt.
        may_spend = job.fail_times + (job.name == "victim")
        if not job.is_bad and any(run.attempts > may_spend for run in facts.runs.get(job.n, ())):
            yield Problem("it spent an attempt for what it did not do", job.n)


def bad_but_not_kept(facts):
    failures = defaultdict(list)
    for failure in facts.failures:
        failures[failure.n].append(failure)
    for job in (job for job in facts.jobs if job.is_bad):
        place = f"{job.queue}:{'exhausted' if REQUEUES[job.queue] else 'failed'}"
        places = [failure.place for failure in failures[job.n]]
        if places != [place]:
            yield Problem(f"it should be once in {place}, and is in {places}", job.n)
        elif REASONS[job.name] not in failures[job.n][0].reason:
            yield Problem(f"its reason is {failures[job.n][0].reason!r}", job.n)
        elif job.name in HARMFUL and job.n not in facts.runs:
            yield Problem("it failed without having run", job.n)


def miscounted(facts):
    expected = Counter({(TICKS, "processed"): len(facts.ticks)})
    for job in facts.jobs:
        if job.is_bad:
            expected[job.queue, "failed"] += 1 + REQUEUES[job.queue]
            expected[job.queue, "exhausted"] += bool(REQUEUES[job.queue])
        else:
            expected[job.queue, "processed"] += 1
    for queue, total in sorted(expected.keys() | facts.totals.keys()):
        counted, right = facts.totals.get((queue, total), 0), expected[queue, total]
        if counted != right:
            yield Problem(f"{total}_total of {queue} is {counted:,}, not {right:,}")
