"""Which workers died with their containers."""

import pytest

from qwp.protocol import WorkerView
from qwp_operator.policy.dead_workers import PresumedDead, confirm, dead_workers
from qwp_operator.policy.workload import read_pod
from tests.operator.passes import Passes, worker
from tests.operator.pools import pod


def test_only_the_workers_of_dead_containers_are_dead():
    def busy(uid, started_at=0):
        return WorkerView(pod=uid, started_at=started_at, live=True, held=1)

    workers = {
        "killed": busy("a"),
        "before a restart": busy("b"),
        "after a restart": busy("b", started_at=5),
        "draining": busy("c"),
        "deleted": busy("d"),
        "not listed yet": busy("e"),
    }
    pods = [
        pod("a", running=False, exit_reason="OOMKilled"),
        pod("b", exit_reason="Error"),
        pod("c", stopping=True),
    ]
    dead = dead_workers(workers, pods, vanished={"d": pod("d")})
    assert dead.keys() == {"killed", "before a restart", "deleted"}


EVICTING = {"type": "DisruptionTarget", "status": "True", "message": "Eviction API: evicting"}
OOM_KILLED = {"terminated": {"reason": "OOMKilled"}}
RUNNING = {"state": {"running": {}}}


@pytest.mark.parametrize(
    ("status", "container", "gone", "cause", "words"),
    [
        ({}, {"state": OOM_KILLED}, False, "out of memory", "out of memory"),
        ({}, {"state": {"terminated": {"reason": "Error"}}}, False, "", "ended (Error)"),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."},
            {},
            False,
            "evicted",
            "was evicted (The node was low on memory)",
        ),
        ({"conditions": [EVICTING]}, RUNNING, True, "evicted", "Eviction API"),
        ({"conditions": [EVICTING | {"status": "False"}]}, RUNNING, True, "", "is gone"),
        ({}, RUNNING | {"lastState": OOM_KILLED}, True, "", "is gone"),
    ],
    ids=["OOM", "crash", "by the kubelet", "by a drain", "called off", "an earlier OOM"],
)
def test_a_death_has_the_cause_that_kubernetes_gave(status, container, gone, cause, words):
    status = status | {"containerStatuses": [{"name": "worker"} | container]}
    meta = {"name": "a", "uid": "a", "labels": {"pod-template-hash": "new"}}
    passes = Passes(read_pod({"metadata": meta, "status": status}), replicas=1)
    passes.workers = {"w": worker("a", held=1)}
    passes.run()
    if gone:
        passes.set_pods()
        passes.run()
    assert passes.plan.leases_to_end["w"].cause == cause

    passes.workers = {}
    passes.run()
    (died,) = (event for event in passes.events if event.reason == "WorkerDied")
    assert words in died.message


def test_executors_killed_for_memory_are_announced_once_and_at_most_each_minute():
    passes = Passes(pod("a"), replicas=1)

    def announced_after(seconds, kills):
        passes.workers = {"w": worker("a", oom_kills=kills)}
        passes.run(seconds)
        return passes.event_reasons.count("OutOfMemory")

    assert announced_after(5, kills=3) == 0, "an earlier leader has announced these"
    assert announced_after(1, kills=4) == 1
    assert "out of memory" in passes.events[0].message
    assert announced_after(50, kills=9) == 1
    assert announced_after(200, kills=9) == 2


def test_only_a_lapsed_lease_confirms_a_death():
    workers = {
        "lapsed": WorkerView(live=False, seen_at=1),
        "silent": WorkerView(live=True, seen_at=1),
        "beating": WorkerView(live=True, seen_at=2),
    }
    seen = WorkerView(live=True, seen_at=1)
    died, in_doubt = confirm(
        {name: PresumedDead(seen, name) for name in (*workers, "gone")}, workers
    )
    assert [presumed.death for presumed in died] == ["lapsed", "gone"]
    assert in_doubt.keys() == {"silent"}
