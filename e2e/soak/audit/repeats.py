"""Traces each run that was repeated to the fault that kept its result from Redis."""

from collections import defaultdict
from itertools import pairwise

from e2e.soak.audit.problem import Problem
from e2e.soak.facts import HARMFUL, MAX_ATTEMPTS, REQUEUES, Job

# A process may die after a handler has returned, but before its result has reached Redis.
SETTLING_SECONDS = 3
# After an outage, the longest that a worker takes to connect again.
RECONNECTING_SECONDS = 5
# An executor that has to go, as after a timeout, gives its results this long to reach Redis.
RESULTS_WAIT_SECONDS = 25


def untraced(facts):
    for job, run, cause in traced(facts):
        if not cause:
            yield Problem(f"no fault explains why its run in {run.process.id} was repeated", job)


def traced(facts):
    """Yields (job, run, cause) for each run that was repeated. The cause is None if unknown."""
    harm = defaultdict(list)
    for job in facts.jobs:
        if job.name in ("crash", "hold_gil"):
            for run in facts.runs.get(job.n, ()):
                harm[run.process].append((job, run))
    for key, runs in facts.runs.items():
        if len(runs) > 1:
            job = facts.jobs[key] if isinstance(key, int) else Job(-1, "", "tick")
            # A harmful job may be repeated once with no fault: its first run beside other jobs
            # only makes it a suspect, and spends no attempt. From then on it runs alone.
            excuses = iter(["a bad job's own doing"] if job.name in HARMFUL else [])
            for run in repeated(job, runs):
                neighbours = [each for each in harm[run.process] if each[0] is not job]
                yield key, run, cause_of(run, neighbours, facts) or next(excuses, None)


def repeated(job, runs):
    """The runs whose next one was neither a retry nor an automatic requeue."""
    requeues = REQUEUES.get(job.queue, 0)
    for run, following in pairwise(runs):
        failed = job.name in HARMFUL or (run.ended and run.attempts < job.fail_times)
        if failed and following.attempts == run.attempts + 1 < MAX_ATTEMPTS:
            continue
        if failed and requeues and (run.attempts + 1, following.attempts) == (MAX_ATTEMPTS, 0):
            requeues -= 1
            continue
        yield run


def cause_of(run, harm, facts):
    """`harm` has the (job, run) of each bad job that brought down this run's process."""
    for kill in facts.kills:
        same_process = run.process.pod == kill.pod and kill.pid in (None, run.process.pid)
        if same_process and run.began < kill.ended and unsettled(run, kill.began, facts.outages):
            return kill.cause
    for job, bad_run in harm:
        if unsettled(run, bad_run.began, facts.outages):
            return f"a neighbour's {job.name}"
    for outage in facts.outages:
        is_long = outage.ended + RECONNECTING_SECONDS - outage.began > RESULTS_WAIT_SECONDS
        if is_long and run.ended and outage.began - SETTLING_SECONDS < run.ended < outage.ended:
            return "a long outage"
    return None


def unsettled(run, moment, outages):
    """Whether Redis may have lacked the run's result at that moment."""
    for outage in outages:
        if outage.began < moment < outage.ended + RECONNECTING_SECONDS:
            moment = outage.began
    return run.ended is None or run.ended > moment - SETTLING_SECONDS
