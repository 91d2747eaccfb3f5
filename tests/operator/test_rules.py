"""The parts of both sizing rules that a trace cannot show: delayed jobs, retries, stopping pods."""

import pytest

from qwp.protocol import QueueView, Snapshot, Usage, WorkerState, duration_bucket
from qwp_operator.policy.observed import DeploymentView, Observed
from qwp_operator.policy.rules import RuleHistory, assess
from qwp_operator.spec import Status
from tests.operator.passes import worker
from tests.operator.pools import pod, pool, workload

EITHER_RULE = pytest.mark.parametrize("scaling", [{}, {"targetWaitSeconds": 30}])


class Looks:
    def __init__(self, scaling, **spec):
        self.pool, self.history, self.now = pool(scaling=scaling, **spec), RuleHistory(), 0

    def look(self, pods=(), workers=(), after=1, **queue):
        """Returns the pods that the work needs."""
        self.now += after
        by_id = {one.pod: one for one in workers}
        snapshot = Snapshot(self.now, {"emails": QueueView(**queue)}, by_id)
        view = DeploymentView({}, workload(*pods))
        found = assess(Observed(self.pool, Status(), "", view, snapshot), self.history, self.now)
        self.history = found.history
        return found.need.size.replicas

    def having_run(self, runs, seconds_each, **fields):
        """Pod a's worker."""
        total = runs * seconds_each
        usage = Usage(total, 0, {"emails": {duration_bucket(seconds_each): (runs, total)}})
        return worker("a", state=WorkerState.WORKING, seen_at=self.now, usage=usage, **fields)

    def learn(self, seconds_each):
        self.look()
        self.look([pod("a")], [self.having_run(40, seconds_each)])
        assert self.look(after=1000) == 0


@EITHER_RULE
@pytest.mark.parametrize(("seconds_each", "fewest", "most"), [(0.001, 1, 1), (600, 4, 40)])
def test_jobs_that_are_due_soon_count_by_their_work(scaling, seconds_each, fewest, most):
    looks = Looks(scaling)
    looks.learn(seconds_each)
    assert fewest <= looks.look(delayed=40, due=40) <= most


def test_due_jobs_of_unknown_length_count_as_pending_ones():
    assert Looks({}).look(delayed=40, due=40) == 4


@pytest.mark.parametrize(("held", "size"), [((2, 2, 2), 1), ((20, 1, 0), 2), ((20, 20, 20), 3)])
def test_running_jobs_keep_the_pods_that_they_would_fill(held, size):
    workers = [worker(name, jobs, slots=20) for name, jobs in zip("abc", held, strict=True)]
    assert Looks({}).look([*map(pod, "abc")], workers) == size


@EITHER_RULE
def test_the_last_job_of_a_stopping_pod_wakes_nothing(scaling):
    looks, stopping = Looks(scaling), [pod("a", "old", stopping=True)]
    assert looks.look(stopping, [looks.having_run(1, 1, held=1, active_at=1)]) == 0
    assert looks.look(stopping, [looks.having_run(2, 1, active_at=2)]) == 0


def test_a_short_line_of_jobs_that_are_always_deferred_is_not_taken_to_be_old():
    looks = Looks({"targetWaitSeconds": 30})
    for second in range(1, 100):
        running = looks.having_run(10 * second, 0.1, held=1)
        size = looks.look([pod("a")], [running], pending=5, processing=1, moved_on=10 * second)
    assert (size, looks.history.wait.job_starts.late) == (1, 0)
    assert looks.history.wait.longest_wait < 2


def test_cancelled_jobs_that_workers_drop_have_left_the_line():
    looks = Looks({"targetWaitSeconds": 30})
    for second in range(1, 100):
        running = looks.having_run(10 * second, 0.1, held=1)
        looks.look([pod("a")], [running], pending=5, processing=1, cancelled_total=10 * second)
    assert looks.history.wait.longest_wait < 2


def test_the_time_between_very_short_jobs_counts_as_work():
    """Each runs for 0.01 ms, but a slot gets through only 1,000 a second."""
    looks = Looks({"targetWaitSeconds": 30, "maxReplicas": 50})
    for second in range(1, 8):
        done = 1000 * second
        running = looks.having_run(done, 1e-5, held=1)
        size = looks.look([pod("a")], [running], pending=100_000 - done, processed_total=done)
    assert 5 <= size <= 12


def test_a_slow_pod_lengthens_the_start_up_time_and_a_stuck_one_does_not():
    def start_seconds(stuck):
        looks = Looks({"targetWaitSeconds": 30})
        looks.learn(0.1)
        looks.look([pod("b", ready=False)], pending=1)
        looks.look([pod("b", ready=False, stuck=stuck)], after=600, pending=1)
        return looks.history.wait.timing.start

    assert (start_seconds(stuck=True), start_seconds(stuck=False) > 600) == (10, True)
