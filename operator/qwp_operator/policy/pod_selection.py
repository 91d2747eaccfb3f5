"""Which pods leave, in a shrink or a rollout, and when it is safe to let Kubernetes stop them.

A pod first gets a restart marker, so that it takes no more jobs; then the lowest deletion cost,
so that Kubernetes picks it. Everything is worked out again in each pass, and nothing is stored.
"""

from collections.abc import Collection, Mapping

from qwp_operator.policy.workload import Pod, Workload


def choose(
    workload: Workload, desired: int, held: Mapping[str, int], marked: Collection[str]
) -> list[Pod]:
    """The pods to mark. `held` is jobs by pod uid; `marked` keeps the choice steady."""

    def idle_first(pod: Pod) -> tuple[bool, bool, str]:
        return held.get(pod.uid, 0) > 0, pod.uid not in marked, pod.name

    if not workload.revision:
        return []
    if old := workload.old:
        replacements = sum(pod.ready for pod in workload.new)
        if not replacements:
            return []
        age = {revision: index for index, revision in enumerate(workload.revisions)}
        ready = [pod for pod in old if pod.ready]
        ready.sort(key=lambda pod: (age.get(pod.revision, -1), idle_first(pod)))
        # Replacements for which an old pod has already been stopped do not count again.
        surplus = min(replacements, replacements + len(ready) - desired)
        return [pod for pod in old if not pod.ready] + ready[: max(surplus, 0)]

    if len(workload.active) <= desired:
        return []
    # Kubernetes stops pods that are not ready before it looks at costs, in an order of its own.
    ready = sorted((pod for pod in workload.active if pod.ready), key=idle_first)
    starting = [pod for pod in workload.active if not pod.ready]
    return starting + ready[: max(len(ready) - desired, 0)]


def to_delete_first(
    workload: Workload, chosen: Collection[Pod], held: Mapping[str, int]
) -> set[str]:
    """The pods that should carry the lowest cost. `held` was read as the markers were set."""
    # In a rollout Kubernetes stops old pods without waiting for us. A marked pod is then the best
    # one to stop, even while it still has jobs.
    rolling = bool(workload.old)
    # A crashed worker's jobs stay in its name until another worker starts, which may be never.
    crashed = {pod.uid for pod in chosen if pod.exit_reason and not pod.running}
    return crashed | {pod.uid for pod in chosen if rolling or held.get(pod.uid) == 0}


def safe_size(workload: Workload, desired: int, empty: Collection[str]) -> int:
    """How far `replicas` can fall now, such that Kubernetes stops only marked, empty pods."""
    first_to_go = [pod for pod in workload.active if pod.lowest_cost or not pod.ready]
    if not all(pod.lowest_cost and pod.uid in empty for pod in first_to_go):
        first_to_go = []
    return max(desired, min(workload.replicas, len(workload.active) - len(first_to_go)))
