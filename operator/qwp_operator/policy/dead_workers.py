"""Which workers died with their containers."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from qwp.protocol import DeathCause, WorkerView
from qwp_operator.policy.workload import Pod


class Death(NamedTuple):
    description: str
    """For the Event."""
    cause: DeathCause = ""
    """For the errors of its jobs."""


class PresumedDead(NamedTuple):
    """A worker whose lease was cut short, as it was last seen."""

    worker: WorkerView
    death: Death


def dead_workers(
    workers: Mapping[str, WorkerView], pods: Collection[Pod], vanished: Mapping[str, Pod]
) -> dict[str, Death]:
    """Workers that hold jobs though Kubernetes says that their container ended.

    `vanished` has the pods that are gone, by uid, as they were last seen.
    """
    by_uid = {pod.uid: pod for pod in pods}
    dead = {}
    for worker_id, worker in workers.items():
        if not (worker.live and worker.held):
            continue
        pod = by_uid.get(worker.pod)
        if worker.pod in vanished:
            dead[worker_id] = _death(vanished[worker.pod], gone=True)
        elif pod and pod.exit_reason:
            # A restarted container has a younger worker. Finding that one spares us comparing the
            # time of the exit, on the node's clock, with Redis's clock.
            replaced = any(
                other.pod == pod.uid and other.started_at > worker.started_at
                for other in workers.values()
            )
            if replaced or not pod.running:
                dead[worker_id] = _death(pod, gone=False)
    return dead


def _death(pod: Pod, gone: bool) -> Death:
    # The exit of a vanished pod that was last seen running is that of an earlier container.
    if pod.exit_reason == "OOMKilled" and not (gone and pod.running):
        return Death(f"its container in pod {pod.name} ran out of memory", "out of memory")
    if pod.eviction:
        return Death(f"pod {pod.name} was evicted ({pod.eviction.strip(' .')})", "evicted")
    if gone:
        return Death("its pod is gone")
    return Death(f"its container in pod {pod.name} ended ({pod.exit_reason})")


def confirm(
    presumed_dead: Mapping[str, PresumedDead], workers: Mapping[str, WorkerView]
) -> tuple[list[PresumedDead], dict[str, PresumedDead]]:
    """Those whose leases have lapsed, and those that are still in doubt.

    One that has sent another heartbeat is neither. That happens because a restarted container
    takes jobs before its pod's status says that it runs.
    """
    died, in_doubt = [], {}
    for worker_id, presumed in presumed_dead.items():
        worker = workers.get(worker_id)
        if not (worker and worker.live):
            died.append(presumed)
        elif worker.seen_at == presumed.worker.seen_at:
            in_doubt[worker_id] = presumed
    return died, in_doubt
