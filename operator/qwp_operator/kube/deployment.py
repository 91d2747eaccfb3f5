"""Reads and writes one pool's Deployment and pods."""

from collections.abc import Collection

from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.policy import manifests
from qwp_operator.policy.pod_problems import Problem
from qwp_operator.policy.workload import (
    DELETION_COST,
    LOWEST_COST,
    Pod,
    Workload,
    read_pod,
    read_revisions,
    replica_set_of,
)
from qwp_operator.spec import Json

KINDS = ("deployments", "replicasets", "pods")
_RETRY_REJECTED = 30  # seconds: an admission policy may have changed


class PoolDeployment:
    def __init__(self, kube: Kube, namespace: str, name: str) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name
        self._selector = manifests.selector_text(manifests.selector(name))
        self._replica_sets: list[Json] = []
        self._pods: tuple[Pod, ...] = ()
        self._applied: tuple[Json, Json] | None = None
        """The manifest last applied, and the spec that the API server made of it."""
        self._rejected: tuple[Json, Problem, float] | None = None
        self.deployment: Json | None = None
        self.workload = Workload()

    @property
    def replica_set(self) -> Json:
        """That of the current template, or {} while there is none."""
        return replica_set_of(self.workload.revision, self._replica_sets)

    def read(self, kinds: Collection[str]) -> None:
        """Always from the API: a watch can miss a deletion, and lags behind our own writes."""
        if "deployments" in kinds:
            self.deployment = self._kube.get("deployments", self._namespace, self._name)
        if "replicasets" in kinds:
            self._replica_sets = self._find("replicasets")
        if "pods" in kinds:
            # One without a revision was taken out of its ReplicaSet by hand, and is no replica.
            self._pods = tuple(pod for pod in map(read_pod, self._find("pods")) if pod.revision)
        if kinds:
            self._summarise()

    def conform(self, manifest: Json, now: float) -> Problem | None:
        """Make the Deployment match, at its present size. Says why if Kubernetes will not."""
        if self._matches(manifest):
            return None
        if self._rejected and self._rejected[0] == manifest and now < self._rejected[2]:
            return self._rejected[1]
        try:
            self._apply(manifest)
        except ApiError as error:
            # A field that the schema lacks is answered with 500.
            if error.code not in (400, 403, 422) and "typed patch object" not in str(error):
                raise
            problem = Problem("DeploymentRejected", f"Kubernetes rejects the Deployment: {error}")
            self._rejected = manifest, problem, now + _RETRY_REJECTED
            return problem
        return None

    def resize(self, replicas: int) -> None:
        assert self.deployment
        # A shrink was planned for the Deployment as we saw it; growing is right in any case.
        guard = "resourceVersion" if replicas < self.workload.replicas else "uid"
        self._patch(
            {
                "metadata": {guard: self.deployment["metadata"][guard]},
                "spec": {"replicas": replicas},
            }
        )

    def set_deletion_cost(self, uids: Collection[str]) -> None:
        """Give these pods, and no others, the lowest deletion cost."""
        for pod in self.workload.active:
            if pod.lowest_cost != (pod.uid in uids):
                cost = {DELETION_COST: None if pod.lowest_cost else LOWEST_COST}
                try:
                    body = {"metadata": {"annotations": cost}}
                    self._kube.patch("pods", self._namespace, pod.name, body)
                except ApiError as error:
                    if error.code != 404:
                        raise

    def _find(self, kind: str) -> list[Json]:
        found = self._kube.find(kind, self._namespace, labelSelector=self._selector)
        for body in found:
            body["metadata"].pop("managedFields", None)  # half of what we would keep in memory
        return found

    def _matches(self, manifest: Json) -> bool:
        live = self.deployment
        return (
            live is not None
            and self._applied == (manifest, _spec_without_replicas(live))
            and manifest["metadata"]["labels"].items() <= live["metadata"].get("labels", {}).items()
        )

    def _apply(self, manifest: Json) -> None:
        live = self.deployment
        body = manifest | {"spec": manifest["spec"] | {"replicas": self.workload.replicas}}
        if live:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            body["metadata"] = manifest["metadata"] | version
        # Unforced, a creation fails rather than take over a Deployment that has just appeared.
        self.deployment = self._kube.apply(
            "deployments", self._namespace, self._name, body, force=live is not None
        )
        if manifests.has_foreign_fields(self.deployment):
            pod = manifest["spec"]["template"]["spec"]
            self._patch([{"op": "replace", "path": "/spec/template/spec", "value": pod}])
        self._applied, self._rejected = (manifest, _spec_without_replicas(self.deployment)), None
        self._summarise()

    def _patch(self, patch: Json | list[Json]) -> None:
        self.deployment = self._kube.patch("deployments", self._namespace, self._name, patch)
        self._summarise()

    def _summarise(self) -> None:
        if self.deployment is None:
            self.workload = Workload(pods=self._pods)
            return
        revision, revisions = read_revisions(self.deployment, self._replica_sets)
        replicas = self.deployment["spec"]["replicas"]
        self.workload = Workload(replicas, self._pods, revision, revisions)


def _spec_without_replicas(deployment: Json) -> Json:
    return {name: value for name, value in deployment["spec"].items() if name != "replicas"}
