"""Whether a pool's Deployment is ours to write, and whether it has drifted from the spec."""

from qwp_operator.policy import manifests
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.workload import owned_by
from qwp_operator.spec import Json

_RETRY_REJECTED_AFTER = 30  # seconds: an admission policy may have changed


def ownership_problem(deployment: Json | None, pool_uid: str) -> Problem | None:
    if deployment is None or owned_by(deployment, pool_uid):
        return None
    return Problem(
        "DeploymentNotOwned",
        f"A Deployment named {deployment['metadata']['name']} exists and does not belong to this "
        "pool. Delete it, or give the pool another name.",
    )


def manifest_to_apply(observed: Observed, now: float) -> Json | None:
    """The manifest, if the Deployment should be written now. Its size is not in question here."""
    secrets, live, last = (
        observed.secrets,
        observed.deployment.body,
        observed.deployment.last_attempt,
    )
    if secrets.missing:
        return None  # the new pods could not start, so the old ones stay
    manifest = manifests.deployment(observed.pool, secrets.digest, secrets.tls_files)
    if last is None or last.manifest != manifest:
        return manifest
    if last.result is None:
        return manifest if now - last.at >= _RETRY_REJECTED_AFTER else None
    # The API server fills in defaults, so `live` is compared with its answer, not with `manifest`.
    unchanged = (
        live is not None
        and _spec_without_replicas(live) == _spec_without_replicas(last.result)
        and manifest["metadata"]["labels"].items() <= live["metadata"].get("labels", {}).items()
    )
    return None if unchanged else manifest


def _spec_without_replicas(deployment: Json) -> Json:
    return {name: value for name, value in deployment["spec"].items() if name != "replicas"}
