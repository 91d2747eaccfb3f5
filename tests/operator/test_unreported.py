"""The condition that says when followed jobs go to workers that report nothing."""

import pytest

from qwp.protocol import QueueView, Snapshot, WorkerState
from qwp_operator.policy.observed import FollowedView
from tests.operator.passes import Passes, worker
from tests.operator.pools import pod, workload

FINE, OLD_IMAGE, OTHERS = ("True", "Reporting"), ("False", "OldImage"), ("False", "OtherWorkers")
FOLLOWED = {"pending": 1, "followed": 1}


def says(passes):
    return passes.condition("ResultsReported")


def message(passes):
    return passes.status.condition("ResultsReported").message


def with_old_worker(**spec):
    passes = Passes(pod("a"), **spec)
    passes.workers = {"a": worker("a", follows=False)}
    return passes


def lose_a_job(passes):
    passes.followed = FollowedView(missing={"emails": 1})
    passes.run(followed=1)
    passes.followed = FollowedView()


def writes_in(passes, seconds):
    """Of the status, while the pool is idle and makes a pass a minute."""
    written = 0
    for _ in range(seconds // 60):
        passes.now += 59
        passes.run()
        written += passes.follow_up.publication.write
    return written


def test_an_old_image_is_named_only_once_a_job_is_followed():
    passes = with_old_worker()
    passes.run(3, pending=5)
    assert says(passes) == FINE
    passes.run(**FOLLOWED)
    assert says(passes) == OLD_IMAGE
    assert "queue emails" in message(passes) and "unknown" in message(passes)
    assert passes.condition("Ready") == ("True", "Running")


def test_an_old_image_is_named_at_once_if_the_pool_keeps_results():
    passes = with_old_worker(worker={"keepResultSeconds": 60})
    passes.run()
    assert says(passes) == OLD_IMAGE


def test_todays_workers_give_no_cause():
    passes = Passes(pod("a"), worker={"keepResultSeconds": 60})
    passes.run(**FOLLOWED)
    passes.run(processing=1, owned=1, followed=1)
    passes.run(processed_total=1)
    assert says(passes) == FINE


def test_a_record_that_ended_before_the_old_worker_was_seen_still_counts():
    passes = with_old_worker()
    workers, passes.workers = passes.workers, {}
    passes.run(70, **FOLLOWED)
    passes.workers = workers
    passes.run()
    assert says(passes) == OLD_IMAGE


def test_the_verdict_on_an_image_outlasts_jobs_pods_outages_and_leaders():
    passes = with_old_worker(scaling={"scaleDownDelaySeconds": 0})
    for _ in range(3):
        passes.run(**FOLLOWED)
        passes.run(70)
    passes.workload, passes.workers = workload(), {}
    passes.run(5, readable=False)
    passes.change_leader()
    passes.run(20)
    assert writes_in(passes, 4000) == 0
    assert says(passes) == OLD_IMAGE
    assert passes.event_reasons.count("OldImage") == 1


def test_a_rollout_clears_it_and_the_old_workers_last_records_accuse_nobody():
    passes = with_old_worker()
    passes.run(**FOLLOWED)
    passes.workload = workload(pod("a", "old"), pod("x"))
    passes.workers["x"] = worker("x")
    passes.run(processing=1, owned=1, followed=1)
    assert says(passes) == OLD_IMAGE
    passes.workload, passes.workers = workload(pod("x")), None
    lose_a_job(passes)
    assert says(passes) == FINE


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"queues": ("emails",)}, OTHERS),
        ({}, OTHERS),
        ({"queues": ("reports",)}, FINE),
        ({"live": False}, FINE),
        ({"state": WorkerState.DRAINING}, FINE),
        ({"follows": True}, FINE),
    ],
)
def test_a_worker_outside_the_pool_counts_if_it_is_old_and_takes_these_jobs(fields, verdict):
    passes = Passes(pod("a"))
    passes.followed = FollowedView([worker("vm", **{"follows": False} | fields)])
    passes.run(**FOLLOWED)
    assert says(passes) == verdict
    assert ("vm-worker" in message(passes)) == (verdict == OTHERS)


def test_php_shows_by_taking_a_job():
    passes = Passes()
    passes.run()
    passes.run(processing=1, followed=1)
    assert says(passes) == OTHERS
    assert "PHP" in message(passes)


def test_an_entry_that_php_stranded_long_ago_shows_nothing():
    passes = Passes(pod("a"))
    passes.run(3, processing=1, **FOLLOWED)
    passes.run(3, processing=2, owned=1, followed=1)
    assert says(passes) == FINE


def test_php_on_a_queue_without_followed_jobs_is_no_problem():
    passes = Passes(queues=["emails", "reports"])
    for running in 0, 1, 2:
        queues = {"emails": QueueView(**FOLLOWED), "reports": QueueView(processing=running)}
        passes.run(snapshot=Snapshot(passes.now, queues, {}))
    assert says(passes) == FINE


def test_other_workers_are_forgotten_an_hour_after_their_last_sign():
    passes = Passes()
    passes.run()
    for _ in range(2):
        lose_a_job(passes)
        assert writes_in(passes, 3000) == 0
    assert says(passes) == OTHERS
    assert writes_in(passes, 700) == 1
    assert says(passes) == FINE
    assert passes.event_reasons.count("OtherWorkers") == 1


def test_a_new_leader_keeps_the_verdict_on_other_workers():
    passes = Passes()
    passes.run()
    lose_a_job(passes)
    passes.change_leader()
    assert writes_in(passes, 600) == 0
    assert says(passes) == OTHERS
