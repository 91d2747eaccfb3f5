"""Whole passes over a pool: what they decide to write to Kubernetes and to Redis."""

from dataclasses import replace

import pytest

from qwp_operator.policy.follow_up import Applied, leave_alone
from qwp_operator.policy.observed import Unmanaged
from qwp_operator.policy.pacing import pause_among
from qwp_operator.policy.problems import Problem
from qwp_operator.spec import Status
from tests.operator.passes import UNREACHABLE, Passes, worker
from tests.operator.pools import pod

NO_DELAY = {"scaleDownDelaySeconds": 0}
STUCK = pod("s", ready=False, stuck=True, problem=Problem("PodNotReady", "It hangs."))


def test_a_backlog_grows_the_pool_in_the_first_step_and_says_why():
    passes = Passes()
    assert passes.run(pending=25) == 3
    assert passes.plan.grow
    assert passes.events == [
        ("ScaledUp", "From 0 to 3. 25 runnable jobs need 3 pods at 10 per pod.", "Normal")
    ]
    assert (passes.status.desired_replicas, passes.status.pending) == (3, 25)


def test_a_shrink_marks_idle_pods_and_falls_once_it_has_seen_their_costs():
    passes = Passes(*map(pod, "abc"), scaling=NO_DELAY)
    passes.busy = "b"
    assert passes.run() == 3
    assert passes.marked == "ac"
    assert passes.follow_up.deletion_costs == {"a": True, "c": True}
    assert passes.run() == 1
    assert passes.event_reasons == ["ScaledDown"]


def test_a_shrink_of_busy_pods_falls_as_each_empties_and_status_says_so():
    passes = Passes(*map(pod, "abc"), replicas=1)
    passes.busy = "aaabbc"
    assert passes.run(5) == 3
    assert passes.status.reason.endswith("1. 2 pods are finishing their jobs before they go.")

    passes.busy = "abb"
    assert passes.run() == 3
    assert passes.follow_up.next_pass.seconds < 1
    assert passes.run() == 2
    passes.set_pods(*passes.workload.pods[:2])
    assert passes.run(5) == 2
    assert passes.marked == "b"
    assert passes.status.reason.endswith("1 pod is finishing its jobs before it goes.")

    passes.busy = "a"
    assert passes.run(2) == 1
    assert "finishing" not in passes.status.reason


def test_pods_that_are_starting_or_stuck_are_cancelled_in_one_pass():
    pods = pod("a"), pod("b", ready=False), pod("c", ready=False), STUCK
    passes = Passes(*pods, replicas=2)
    assert passes.run() == 2
    assert passes.follow_up.deletion_costs == {"s": True, "c": True}
    assert set(passes.marked) == set("bcs")


def test_a_stuck_pod_is_replaced_and_goes_once_the_replacement_works():
    passes = Passes(STUCK, scaling={"scaleDownDelaySeconds": 600})
    assert passes.run(pending=1) == 2
    assert passes.condition("Ready") == ("False", "PodNotReady")
    assert passes.status.reason.endswith("with 1 more because of 1 stuck pod.")
    passes.set_pods(STUCK, pod("a", ready=False))
    assert passes.run(5, pending=1) == 2
    passes.set_pods(STUCK, pod("a"))
    assert passes.run(pending=1) == 1
    assert passes.marked == "s"


@pytest.mark.parametrize(
    ("working", "problem", "spec", "size"),
    [
        (0, "PodNotReady", {}, 4),
        (2, "PodNotReady", {}, 5),
        (0, "Unschedulable", {}, 3),
        (0, "PodNotReady", {"scaling": {"maxReplicas": 3}}, 3),
        (0, "PodNotReady", {"replicas": 3}, 3),
    ],
)
def test_replacements_that_get_stuck_too_do_not_climb_to_the_maximum(working, problem, spec, size):
    passes, stuck = Passes(**spec), replace(STUCK, problem=Problem(problem, "Why."))
    for _ in range(20):
        names = [str(n) for n in range(passes.run(pending=30))]
        broken = (replace(stuck, name=name, uid=name) for name in names[working:])
        passes.set_pods(*map(pod, names[:working]), *broken)
    assert passes.workload.replicas == size


def test_a_pool_whose_only_revision_is_broken_shrinks_to_one_trial_pod():
    pods = (replace(STUCK, name=name, uid=name) for name in "abc")
    assert Passes(*pods, status=Status(), scaling=NO_DELAY).run() == 1


def test_at_zero_an_old_pod_that_still_has_a_job_is_draining():
    passes = Passes()
    passes.set_pods(pod("a", "old", stopping=True))
    passes.busy = "a"
    assert passes.run(3) == 0
    assert passes.condition("Ready") == passes.condition("Progressing") == ("True", "Draining")
    assert passes.status.reason.endswith("1 pod is finishing its jobs before it goes.")
    passes.set_pods()
    passes.run()
    assert passes.condition("Ready") == ("True", "Idle")


def test_a_pod_that_takes_a_job_between_the_snapshot_and_its_marker_is_spared():
    passes = Passes(pod("a", lowest_cost=True), pod("b", lowest_cost=True), scaling=NO_DELAY)
    assert passes.run(answer=Applied(held={"a": 1, "b": 0})) == 2
    assert passes.follow_up.deletion_costs == {"a": False}
    assert passes.run(answer=Applied(held={"a": 1, "b": 0})) == 1


def test_without_an_answer_to_the_markers_nothing_shrinks_and_status_says_why():
    passes = Passes(pod("a", lowest_cost=True), pod("b"), replicas=0)
    assert passes.run(5, answer=Applied(redis_problem=UNREACHABLE)) == 2
    assert not passes.follow_up.deletion_costs
    assert passes.condition("RedisReachable") == ("False", "RedisUnreachable")
    assert passes.run(2) == 0


def test_work_that_arrives_during_a_shrink_lifts_the_markers_and_the_costs():
    passes = Passes(*map(pod, "ab"), scaling=NO_DELAY)
    passes.run()
    assert passes.marked == "ab"
    assert passes.run(pending=20) == 2
    assert passes.marked == ""
    assert passes.follow_up.deletion_costs == {"a": False, "b": False}


def test_a_new_leader_clears_the_markers_of_the_last_one_once():
    passes = Passes(pod("a"), replicas=1)
    passes.run(answer=Applied(redis_problem=UNREACHABLE))
    passes.run()
    assert passes.marked == ""
    passes.run()
    assert passes.marked is None


def test_a_new_leader_has_no_markers_to_clear_in_a_pool_without_pods():
    passes = Passes()
    passes.run(pending=1)
    passes.set_pods(pod("a"))
    passes.run(pending=1)
    assert passes.marked is None


def test_a_pod_that_is_being_stopped_is_marked_until_it_has_ended():
    passes = Passes(pod("a"), replicas=1)
    passes.set_pods(pod("a"), pod("b", stopping=True), pod("c", stopping=True, finished=True))
    passes.run()
    assert passes.marked == "b"


def test_long_jobs_get_a_pod_each_and_keep_it_when_the_backlog_is_gone():
    passes = Passes(pod("a"), scaling={"maxReplicas": 6, "maxWaitSeconds": 2} | NO_DELAY)
    passes.busy = "a"
    assert passes.run(3, pending=1, oldest_wait=3) == 2
    passes.busy = "ad"
    assert passes.run(pending=100) == 6
    passes.set_pods(*map(pod, "abcdef"))
    assert passes.run(2) == 2
    assert passes.marked == "bcef"
    assert passes.status.reason == "The running jobs take 2 pods."


def test_while_redis_is_unreadable_only_the_user_shrinks_a_pool():
    passes = Passes(*map(pod, "abc"), scaling=NO_DELAY)
    assert passes.run(600, readable=False) == 3
    assert passes.marked is None
    assert passes.status.pending is None
    assert Passes(*map(pod, "abc"), replicas=1).run(readable=False) == 1


def start_a_rollout():
    passes = Passes(
        pod("a", "old"), status=Status(revision="old", ready_revision="old"), replicas=1
    )
    passes.busy = "a"
    passes.set_pods(pod("a", "old"), pod("x", ready=False))
    passes.run(3)
    return passes


def test_a_rollout_announces_each_stage_once():
    passes = start_a_rollout()
    assert passes.event_reasons == ["RolloutStarted"]
    assert not passes.marked

    passes.set_pods(pod("a", "old"), pod("x"))
    passes.run()
    assert passes.follow_up.deletion_costs == {"a": True}
    passes.set_pods(pod("a", "old", stopping=True), pod("x"))
    passes.run(3)
    assert passes.marked == "a"
    assert passes.condition("Progressing") == ("True", "Draining")

    passes.set_pods(pod("x"))
    passes.run(3)
    assert passes.event_reasons == ["RolloutStarted", "RestartMarkerSet", "RolloutComplete"]
    assert passes.events[1].message.endswith(": a")


def test_the_next_leader_announces_the_end_of_a_rollout_that_it_did_not_start():
    passes = start_a_rollout()
    passes.set_pods(pod("a", "old", stopping=True), pod("x"))
    passes.run()
    passes.change_leader()
    passes.run(3)
    assert passes.follow_up.rolling_out
    assert "RolloutComplete" not in passes.event_reasons

    passes.set_pods(pod("x"))
    passes.run(3)
    assert passes.event_reasons.count("RolloutComplete") == 1
    assert passes.event_reasons.count("RolloutStarted") == 1


def test_changes_are_announced_once_their_status_can_be_written():
    passes = Passes(status=Status(revision="old", ready_revision="old"), replicas=0)
    passes.status_is_writable = False
    passes.run(5, readable=False)
    assert not passes.events
    passes.status_is_writable = True
    passes.run(100, readable=False)
    assert passes.event_reasons == ["RedisUnreachable", "RolloutStarted", "RolloutComplete"]


def test_a_rollout_at_zero_tries_one_pod():
    before = Status(revision="old", ready_revision="old")
    passes = Passes(status=before, scaling={"scaleDownDelaySeconds": 600})
    assert passes.run() == 1
    passes.set_pods(pod("x", ready=False, problem=Problem("ImagePullFailed", "Cannot pull")))
    assert passes.run(60) == 1
    assert passes.condition("Ready") == ("False", "ImagePullFailed")

    passes.set_pods(pod("y", "mended"), revision="mended")
    assert passes.run(2) == 0
    assert passes.status.ready_revision == passes.status.revision == "mended"


@pytest.mark.parametrize("pods_after", [[pod("a", running=False, exit_reason="OOMKilled")], []])
def test_a_dead_workers_lease_is_ended_and_its_death_announced_once_that_lapses(pods_after):
    passes = Passes(pod("a"), replicas=1)
    passes.workers = {"w": worker("a", held=1)}
    passes.run()
    assert not passes.plan.leases_to_end

    passes.set_pods(*pods_after)
    passes.run(2)
    assert passes.plan.leases_to_end.keys() == {"w"}
    assert not passes.events

    passes.workers = {"w": worker("a", held=1, live=False)}
    passes.run(2)
    assert passes.event_reasons == ["WorkerDied"]
    assert not passes.plan.leases_to_end


def test_a_lease_that_could_not_be_ended_announces_no_death():
    passes = Passes(pod("a", running=False, exit_reason="Error"), replicas=1)
    passes.workers = {"w": worker("a", held=1)}
    passes.run(answer=Applied(held={}, redis_problem=UNREACHABLE))
    passes.workers = {}
    passes.run()
    assert "WorkerDied" not in passes.event_reasons


def test_a_worker_whose_pod_has_not_been_listed_yet_is_not_dead():
    passes = Passes()
    passes.workers = {"w": worker("a", held=1)}
    passes.run(3)
    assert not passes.plan.leases_to_end


def test_nothing_is_written_while_nothing_changes():
    passes = Passes(pod("a"))
    passes.busy = "a"
    passes.run(70)
    for _ in range(10):
        assert passes.run() == 1
        step = passes.follow_up
        assert not (
            step.publication.write or step.publication.events or step.events or step.deletion_costs
        )
        assert passes.marked is None


def test_counts_alone_are_written_every_other_second():
    passes, written = Passes(pod("a"), replicas=1), []
    for pending in range(1, 6):
        passes.run(pending=pending)
        written.append(passes.status.pending)
    assert written == [1, 1, 3, 3, 5]


def test_a_problem_that_comes_and_goes_is_warned_of_once_a_minute():
    passes = Passes(replicas=0)
    for _ in range(31):
        passes.run(readable=False)
        passes.run()
    assert passes.events == [(*UNREACHABLE, "Warning")] * 2


@pytest.mark.parametrize(
    ("pods", "spec", "seen", "next_pass"),
    [
        ("", {}, {}, (5, True)),
        ("a", {}, {}, (1, True)),
        ("", {"replicas": 0}, {"pending": 1}, (1, False)),
        ("", {"replicas": 0}, {"readable": False}, (1, False)),
        ("", {"queues": ["*"]}, {}, (5, True)),
    ],
    ids=["idle", "with pods", "with work", "unreadable", "every queue"],
)
def test_only_a_pool_that_the_idle_poller_can_wake_rests(pods, spec, seen, next_pass):
    passes = Passes(*map(pod, pods), **spec)
    passes.run(**seen)
    assert passes.follow_up.next_pass == next_pass


def test_many_idle_pools_rest_longer_but_busy_ones_keep_their_pace():
    assert [pause_among(pools, 5) for pools in (0, 500, 1000, 3000)] == [5, 5, 10, 30]
    assert [pause_among(3000, seconds) for seconds in (0.2, 1)] == [0.2, 1]


def test_a_pool_that_is_left_alone_gets_a_status_and_nothing_else():
    passes = Passes(*map(pod, "ab"))
    passes.run(pending=20)
    unmanaged = Unmanaged(Problem("DeploymentNotOwned", "Not ours."), 2, passes.status, "noon")
    step = leave_alone(unmanaged, passes.memory, 2)
    assert step.publication.write
    assert not (step.shrink or step.deletion_costs)
    assert step.publication.events == (("DeploymentNotOwned", "Not ours.", "Warning"),)
    status = step.publication.status
    assert (status.observed_generation, status.pending) == (2, None)
    again = leave_alone(replace(unmanaged, status=status), step.memory_once_published, 9)
    assert not again.publication.write
