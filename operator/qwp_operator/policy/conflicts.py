"""Where a pool's pods contradict its spec, or the spec says what its author cannot have meant."""

from collections.abc import Collection, Mapping

from qwp.config.settings import DECLARATIONS
from qwp.protocol import WorkerView
from qwp_operator.policy import absent_workers
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.problems import Problem, Reason
from qwp_operator.spec import CONTAINER, Pool

_MISMATCH: Reason = "SettingsMismatch"
_DECLARED = {setting.name: setting for setting in DECLARATIONS}
_ELSEWHERE = "envFrom, the image or the worker's arguments"


def conflict(observed: Observed, long_absent: Collection[str]) -> Problem | None:
    """`long_absent` is what `absent_workers.overdue` gives."""
    return _image_conflict(observed.pool) or _settings_mismatch(observed, long_absent)


def likely_mistake(pool: Pool) -> Problem | None:
    # Not brackets or braces: real names have them, as Redis Cluster's hash tags do.
    patterns = [name for name in pool.settings.queues if "*" in name or "?" in name]
    if not patterns:
        return None
    return Problem(
        "LiteralQueueName",
        f'Only "*" by itself is a wildcard, so "{patterns[0]}" is one queue with exactly that '
        'name. List each queue, or use ["*"] for all.',
    )


def _image_conflict(pool: Pool) -> Problem | None:
    for container in pool.spec.template.get("spec", {}).get("containers", ()):
        image = container.get("image", pool.spec.image)
        if container["name"] == CONTAINER and image != pool.spec.image:
            return Problem(
                "ImageConflict",
                f"The pods run {image}, from the template's {CONTAINER} container, and not "
                f"spec.image ({pool.spec.image}). Remove the image from the template.",
            )
    return None


def _settings_mismatch(observed: Observed, long_absent: Collection[str]) -> Problem | None:
    if absent := long_absent or absent_workers.at_first_start(observed):
        return _mismatch(
            observed.pool,
            f"Pod {min(absent)} is ready, but the pool's Redis lists no worker of it: it uses "
            f"other keys, or has lost Redis. Look for QUEUE_KEY_PREFIX in {_ELSEWHERE}, and set "
            "redis.keyPrefix instead",
        )
    current = {pod.uid for pod in observed.workload.new}
    listed = observed.snapshot.workers.values() if observed.snapshot else ()
    workers = [worker for worker in listed if worker.live and worker.pod in current]
    if not workers:
        return _last_verdict(observed)
    for worker in workers:
        for name, theirs in _reported(worker).items():
            if not (setting := _DECLARED.get(name)):  # a later release may report more
                continue
            ours = getattr(observed.pool.settings, name)
            if _shown(theirs) != _shown(ours):
                return _mismatch(
                    observed.pool,
                    f"The workers' {setting.variable} is {_shown(theirs)}, but the operator "
                    f"counts on {_shown(ours)}. Take it out of {_ELSEWHERE}, or set "
                    f"{setting.resource_field} to match",
                )
    return None


def _reported(worker: WorkerView) -> Mapping[str, object]:
    if worker.is_first_release:
        return {}
    return {"job_timeout": worker.job_timeout, "queues": worker.queues, **worker.settings}


def _shown(value: object) -> str:
    """The same for values that mean the same, even after Lua has rounded one."""
    if isinstance(value, tuple | list):
        value = ",".join(sorted(value))
    if isinstance(value, int | float):
        return f"{value:.10g}"
    return str(value) or "empty"


def _mismatch(pool: Pool, advice: str) -> Problem:
    restart = f"kubectl rollout restart deployment/{pool.name}"
    return Problem(_MISMATCH, f"{advice}. After editing a ConfigMap or Secret, run {restart}.")


def _last_verdict(observed: Observed) -> Problem | None:
    """Only a running pod shows its settings, and a pool that watches the wrong keys never wakes."""
    before = observed.status
    if before.revision != observed.workload.revision:
        return None
    found = (one for one in before.conditions if one.reason == _MISMATCH)
    return next((Problem(_MISMATCH, one.message) for one in found), None)
