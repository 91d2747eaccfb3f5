"""Which workers died with their containers."""

from qwp.protocol import WorkerView
from qwp_operator.policy.dead_workers import Suspect, confirm, dead_workers
from tests.operator.pools import pod


def test_only_the_workers_of_dead_containers_are_dead():
    def worker(uid, started_at=0):
        return WorkerView(pod=uid, started_at=started_at, live=True, held=1)

    workers = {
        "killed": worker("a"),
        "before a restart": worker("b"),
        "after a restart": worker("b", started_at=5),
        "draining": worker("c"),
        "deleted": worker("d"),
        "not listed yet": worker("e"),
    }
    pods = [
        pod("a", running=False, exit_reason="OOMKilled"),
        pod("b", exit_reason="Error"),
        pod("c", stopping=True),
    ]
    dead = dead_workers(workers, pods, vanished={"d"})
    assert dead.keys() == {"killed", "before a restart", "deleted"}
    assert "OOMKilled" in dead["killed"]


def test_only_a_lapsed_lease_confirms_a_death():
    workers = {
        "lapsed": WorkerView(live=False, seen_at=1),
        "silent": WorkerView(live=True, seen_at=1),
        "beating": WorkerView(live=True, seen_at=2),
    }
    seen = WorkerView(live=True, seen_at=1)
    died, in_doubt = confirm({name: Suspect(seen, name) for name in (*workers, "gone")}, workers)
    assert [suspect.cause for suspect in died] == ["lapsed", "gone"]
    assert in_doubt.keys() == {"silent"}
