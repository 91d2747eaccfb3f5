"""Taking over a pool's own Deployment after a restore, in which the pool got a new uid."""

from qwp_operator.policy import manifests
from qwp_operator.policy.workload import owned_by
from qwp_operator.spec import GROUP, KIND, Json

# On an adopted Deployment: the Secrets' digest at the adoption. Its pods keep their earlier one.
_SAME_SECRETS_AS = "qwp.dev/same-secrets-as"


def is_orphan(deployment: Json) -> bool:
    """Whether we made it for a pool of its name, and nothing but such a pool claims it."""
    meta = deployment["metadata"]
    labels = manifests.selector(meta["name"])
    return (
        labels.items() <= meta.get("labels", {}).items()
        and deployment["spec"]["selector"] == {"matchLabels": labels}
        and "deletionTimestamp" not in meta
        and all(
            (owner["apiVersion"].partition("/")[0], owner["kind"], owner["name"])
            == (GROUP, KIND, meta["name"])
            for owner in _controllers(deployment)
        )
    )


def digest_for_pods(live: Json, pool_uid: str, digest: str) -> str:
    """A digest is salted with the pool's uid. Adopted pods keep theirs until a Secret changes."""
    unchanged = live["metadata"].get("annotations", {}).get(_SAME_SECRETS_AS) == digest
    if digest and (unchanged or not owned_by(live, pool_uid)):
        return str(manifests.pod_annotations(live).get(manifests.SECRETS_DIGEST, digest))
    return digest


def taking_over(manifest: Json, live: Json, digest: str) -> Json:
    """The manifest with what an adoption adds to it, if anything."""
    meta = dict(manifest["metadata"])
    if manifests.pod_annotations(manifest).get(manifests.SECRETS_DIGEST, digest) != digest:
        meta["annotations"] = meta["annotations"] | {_SAME_SECRETS_AS: digest}
    # An apply cannot remove an owner that the restoring tool wrote, and only one may be the
    # controller. So this apply takes it over and demotes it, and the next one drops it.
    stale = [one for one in _controllers(live) if not owned_by(manifest, one["uid"])]
    meta["ownerReferences"] = meta["ownerReferences"] + [
        owner | {"controller": False} for owner in stale
    ]
    return manifest | {"metadata": meta}


def _controllers(deployment: Json) -> list[Json]:
    owners = deployment["metadata"].get("ownerReferences", ())
    return [owner for owner in owners if owner.get("controller")]
