"""Reads and writes one pool's Deployment and pods."""

from collections.abc import Collection

from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.policy import manifests
from qwp_operator.policy.observed import Accepted, DeploymentView, Rejected
from qwp_operator.policy.problems import Problem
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


class PoolDeployment:
    def __init__(self, kube: Kube, namespace: str, name: str) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name
        self._selector = manifests.selector_text(manifests.selector(name))
        self._body: Json | None = None
        self._replica_sets: list[Json] = []
        self._pods: tuple[Pod, ...] = ()
        self._accepted: Accepted | None = None
        self._rejected: Rejected | None = None
        self.view = DeploymentView()
        """As of the latest read or write."""

    def read(self, kinds: Collection[str]) -> None:
        """Always from the API: a watch can miss a deletion, and lags behind our own writes."""
        if "deployments" in kinds:
            self._body = self._kube.get("deployments", self._namespace, self._name)
        if "replicasets" in kinds:
            self._replica_sets = self._find("replicasets")
        if "pods" in kinds:
            # One without a revision was taken out of its ReplicaSet by hand, and is no replica.
            self._pods = tuple(pod for pod in map(read_pod, self._find("pods")) if pod.revision)
        if kinds:
            self._update_view()

    def apply(self, manifest: Json, now: float) -> None:
        """Make the Deployment match, at its present size. The view then shows any rejection."""
        try:
            self._apply(manifest)
            assert self._body
            self._accepted, self._rejected = Accepted(manifest, self._body), None
        except ApiError as error:
            # A field that the schema lacks is answered with 500.
            if error.code not in (400, 403, 422) and "typed patch object" not in str(error):
                raise
            problem = Problem("DeploymentRejected", f"Kubernetes rejects the Deployment: {error}")
            self._rejected = Rejected(manifest, problem, now)
        self._update_view()

    def resize(self, replicas: int) -> None:
        assert self._body
        # A shrink was planned for the Deployment as we saw it; growing is right in any case.
        guard = "resourceVersion" if replicas < self.view.workload.replicas else "uid"
        self._patch(
            {"metadata": {guard: self._body["metadata"][guard]}, "spec": {"replicas": replicas}}
        )
        self._update_view()

    def set_deletion_cost(self, pod: str, lowest: bool) -> None:
        body = {"metadata": {"annotations": {DELETION_COST: LOWEST_COST if lowest else None}}}
        try:
            self._kube.patch("pods", self._namespace, pod, body)
        except ApiError as error:
            if error.code != 404:
                raise

    def _find(self, kind: str) -> list[Json]:
        found = self._kube.find(kind, self._namespace, label_selector=self._selector)
        for body in found:
            body["metadata"].pop("managedFields", None)  # half of what we would keep in memory
        return found

    def _apply(self, manifest: Json) -> None:
        live = self._body
        body = manifest | {"spec": manifest["spec"] | {"replicas": self.view.workload.replicas}}
        if live:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            body["metadata"] = manifest["metadata"] | version
        # Unforced, a creation fails rather than take over a Deployment that has just appeared.
        self._body = self._kube.apply(
            "deployments", self._namespace, self._name, body, force=live is not None
        )
        if manifests.has_foreign_fields(self._body):
            pod = manifest["spec"]["template"]["spec"]
            self._patch([{"op": "replace", "path": "/spec/template/spec", "value": pod}])

    def _patch(self, patch: Json | list[Json]) -> None:
        self._body = self._kube.patch("deployments", self._namespace, self._name, patch)

    def _update_view(self) -> None:
        workload = Workload(pods=self._pods)
        if self._body:
            revision, revisions = read_revisions(self._body, self._replica_sets)
            workload = Workload(self._body["spec"]["replicas"], self._pods, revision, revisions)
        replica_set = replica_set_of(workload.revision, self._replica_sets)
        self.view = DeploymentView(
            self._body, workload, replica_set, self._accepted, self._rejected
        )
