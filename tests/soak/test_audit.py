"""The soak's audit must notice lost jobs, and repeated runs that no kill explains."""

import pytest

from e2e.soak.audit import Kill, audit


def verdict(runs, *, fail_times=0, failed=(), kills=()):
    """Audit one job, whose runs are (attempts, started, finished or None)."""
    job = {"id": "j", "payload": {"fail_times": fail_times}, "max_attempts": 3}
    starts = [
        {"id": "j", "run": started, "attempts": attempts, "at": started, "pod": "a", "pid": 7}
        for attempts, started, _ in runs
    ]
    finishes = [{"run": started, "at": finished} for _, started, finished in runs if finished]
    result = audit([job], starts, finishes, failed, kills)
    return len(result.lost), len(result.unexplained), result.explained


def test_a_single_run_and_asked_for_retries_are_clean():
    assert verdict([(0, 1, 2)]) == (0, 0, 0)
    assert verdict([(0, 1, 2), (1, 3, 4)], fail_times=1) == (0, 0, 0)
    assert verdict([(0, 1, 2), (1, 3, 4), (2, 5, 6)], fail_times=3, failed={"j"}) == (0, 0, 0)


def test_a_job_that_never_ended_is_lost():
    assert verdict([]) == (1, 0, 0)
    assert verdict([(0, 1, None)]) == (1, 0, 0)
    assert verdict([(0, 1, 2)], fail_times=1) == (1, 0, 0)
    assert verdict([(0, 1, 2), (1, 3, 4), (2, 5, 6)], fail_times=3) == (1, 0, 0)


def test_a_kill_of_its_process_explains_a_repeat():
    assert verdict([(0, 10, None), (0, 20, 21)], kills=[Kill("a", 7, 11, 12)]) == (0, 0, 1)
    assert verdict([(0, 10, 11), (0, 20, 21)], kills=[Kill("a", None, 11.5, 12)]) == (0, 0, 1)


@pytest.mark.parametrize(
    "kill",
    [Kill("b", None, 10, 12), Kill("a", 8, 10, 12), Kill("a", 7, 5, 6), Kill("a", 7, 15, 16)],
    ids=["another pod", "another process", "before the run", "long after the run"],
)
def test_an_unrelated_kill_does_not_explain_a_repeat(kill):
    assert verdict([(0, 10, 11), (0, 20, 21)], kills=[kill]) == (0, 1, 0)
