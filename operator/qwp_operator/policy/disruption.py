"""The annotations that tell cluster-autoscaler and Karpenter which pods they may evict."""

from collections.abc import Collection, Mapping

from qwp_operator.policy.workload import Pod

IDLE_AFTER = 30  # seconds: so a pod is patched at most twice in that time, however short its jobs
_PODS_PER_PASS = 20  # patches are made one by one, and must not hold up the next decision

_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_OUR_VOLUME = "qwp-tmp"
_PROTECTION = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# Lists the ones that we added. Any other is the user's or a webhook's, and is left alone.
_ADDED = "qwp.dev/protected-by"

Patch = Mapping[str, str | None]


def last_busy(
    pods: Collection[Pod], held: Mapping[str, int] | None, before: Mapping[str, float], now: float
) -> dict[str, float]:
    """When each pod that is worth protecting last held a job. `held` is None while unknown."""
    busy_at = {}
    for pod in pods:
        protected = _ADDED in pod.annotations
        busy = protected if held is None else bool(held.get(pod.uid))
        if busy:
            busy_at[pod.uid] = now
        elif protected or pod.uid in before:
            at = before.get(pod.uid, now)  # it was an earlier leader that saw it busy
            if protected or now - at < IDLE_AFTER:
                busy_at[pod.uid] = at
    return busy_at


def patches(
    pods: Collection[Pod], busy_at: Mapping[str, float], protect: bool, now: float
) -> dict[str, Patch]:
    """By pod name, busy pods first."""
    found: dict[str, Patch] = {}
    for pod in sorted(pods, key=lambda pod: pod.uid not in busy_at):
        busy = protect and pod.uid in busy_at and now - busy_at[pod.uid] < IDLE_AFTER
        if pod.finished or (pod.stopping and not busy):
            continue
        if patch := {**_protection(pod.annotations, busy), **_free_volume(pod.annotations)}:
            found[pod.name] = patch
        if len(found) == _PODS_PER_PASS:
            break
    return found


def _protection(annotations: Mapping[str, str], busy: bool) -> Patch:
    if busy == (_ADDED in annotations):
        return {}
    if not busy:
        added = annotations[_ADDED].split(",")
        return dict.fromkeys((_ADDED, *(key for key in _PROTECTION if key in added)))
    missing = {key: value for key, value in _PROTECTION.items() if key not in annotations}
    return {**missing, _ADDED: ",".join(missing)} if missing else {}


def _free_volume(annotations: Mapping[str, str]) -> Patch:
    """Unlike `safe-to-evict: "true"`, this does not speak for volumes that the user added."""
    listed = annotations.get(_LOCAL_VOLUMES, "")
    if _OUR_VOLUME in listed.split(","):
        return {}
    return {_LOCAL_VOLUMES: f"{listed},{_OUR_VOLUME}" if listed else _OUR_VOLUME}
