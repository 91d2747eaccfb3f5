"""What the soak pushed against what ran. No I/O."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

# A kill may come after a handler has returned, but before its result has reached Redis.
SETTLING_SECONDS = 2


class Kill(NamedTuple):
    pod: str
    pid: int | None  # None is every process of the pod
    began: float
    ended: float


class Audit(NamedTuple):
    lost: list[str]
    unexplained: list[dict]  # runs that were repeated with no kill to account for it
    explained: int  # runs that were repeated after a kill of their process


def audit(jobs, starts, finishes, failed_ids, kills):
    """`jobs` are as pushed; `starts` and `finishes` as their handlers recorded them."""
    finished_at = {entry["run"]: entry["at"] for entry in finishes}
    runs = defaultdict(list)
    for entry in starts:
        runs[entry["id"]].append(entry | {"finished_at": finished_at.get(entry["run"])})
    lost = [job["id"] for job in jobs if not ended_well(job, runs[job["id"]], failed_ids)]
    repeated = [
        run
        for job in jobs
        for run, following in pairwise(runs[job["id"]])
        if not is_retry(job, run, following)
    ]
    unexplained = [run for run in repeated if not any(hit(kill, run) for kill in kills)]
    return Audit(lost, unexplained, len(repeated) - len(unexplained))


def fail_times(job):
    return dict(job["payload"]).get("fail_times", 0)


def is_doomed(job):
    return fail_times(job) >= job["max_attempts"]


def runs_asked_for(job):
    """How often the job runs if nothing interrupts it."""
    return min(fail_times(job) + 1, job["max_attempts"])


def ended_well(job, runs, failed_ids):
    if is_doomed(job):
        return bool(runs) and job["id"] in failed_ids
    return any(run["finished_at"] and run["attempts"] >= fail_times(job) for run in runs)


def is_retry(job, run, following):
    failed_as_asked = run["finished_at"] and run["attempts"] < fail_times(job)
    return failed_as_asked and following["attempts"] == run["attempts"] + 1


def hit(kill, run):
    unsettled = run["finished_at"] is None or run["finished_at"] > kill.began - SETTLING_SECONDS
    same_process = run["pod"] == kill.pod and kill.pid in (None, run["pid"])
    return same_process and run["at"] < kill.ended and unsettled
