"""Reads and writes one pool's Deployment and pods."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.kube.pod_events import PodEvents
from qwp_operator.policy import manifests, rollout
from qwp_operator.policy.observed import Accepted, DeploymentView, Rejected
from qwp_operator.policy.pod_start import diagnose
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.replica_sets import ReplicaSetChange, read_replica_set
from qwp_operator.policy.workload import (
    DELETION_COST,
    LOWEST_COST,
    Pod,
    Workload,
    owned_by,
    read_pod,
    read_revisions,
    replica_set_of,
)
from qwp_operator.spec import Json

KINDS = ("deployments", "replicasets", "pods")
_REFUSALS = 400, 403, 422  # by validation, RBAC or admission: asking again at once would not help
_REFUSAL_STANDS = 60  # seconds


class PoolDeployment:
    def __init__(self, kube: Kube, namespace: str, name: str) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name
        self._selector = manifests.selector_text(manifests.selector(name))
        self._body: Json | None = None
        self._replica_sets: list[Json] = []
        self._from_cache = False  # the ReplicaSets are from the API server's cache
        self._pods: tuple[Pod, ...] = ()
        self._unready: dict[str, Json] = {}
        self._events = PodEvents(kube, namespace)
        self._written: set[str] = set()
        self._accepted: Accepted | None = None
        self._rejected: Rejected | None = None
        self._replica_sets_refused_until = 0.0
        self.view = DeploymentView()
        """As of the latest read or write."""

    @property
    def has_pods(self) -> bool:
        """Or is about to have: the Deployment asks for some, or says that it has some."""
        counts = ((self._body or {}).get(part, {}).get("replicas") for part in ("spec", "status"))
        return bool(self._pods) or any(counts)

    def read(self, kinds: Collection[str], may_be_cached: bool = False) -> None:
        """Always from the API: a watch can miss a deletion, and lags behind our own writes.

        `may_be_cached` means that nothing is known to have changed.
        """
        written, self._written = self._written, set()
        kinds = {*kinds, *written}
        if "deployments" in kinds:
            self._body = self._kube.get("deployments", self._namespace, self._name)
        if "replicasets" in kinds:
            self._read_replica_sets(may_be_cached and not written and not self.has_pods)
        if "pods" in kinds:
            self._read_pods()
        if self._from_cache and not self._cache_will_do():
            self._read_replica_sets(from_cache=False)
            kinds.add("replicasets")
        if kinds or self._unready:
            self._diagnose_pods()
            self._update_view()

    def apply(self, manifest: Json, now: float) -> None:
        """Make the Deployment match, at its present size. The view then shows any rejection."""
        try:
            self._apply(manifest)
            assert self._body
            self._accepted, self._rejected = Accepted(manifest, self._body), None
        except ApiError as error:
            # A field that the schema lacks is answered with 500.
            if error.code not in _REFUSALS and "typed patch object" not in str(error):
                raise
            problem = Problem("DeploymentRejected", f"Kubernetes rejects the Deployment: {error}")
            self._rejected = Rejected(manifest, problem, now)
        self._update_view()

    def resize(self, replicas: int) -> None:
        assert self._body
        # A shrink was planned for the Deployment as we saw it; growing is right in any case.
        growing = replicas >= self.view.workload.replicas
        guard = "uid" if growing else "resourceVersion"
        patch = {"metadata": {guard: self._body["metadata"][guard]}, "spec": {"replicas": replicas}}
        self._patch(patch, urgent=growing)
        self._update_view()

    def set_deletion_cost(self, pod: str, lowest: bool) -> None:
        self.annotate_pod(pod, {DELETION_COST: LOWEST_COST if lowest else None})

    def annotate_pod(self, pod: str, annotations: Mapping[str, str | None]) -> None:
        self._patch_child("pods", pod, {"metadata": {"annotations": annotations}})

    def change_replica_set(self, change: ReplicaSetChange) -> None:
        patch: Json = {"metadata": {"annotations": change.annotations}}
        if change.replicas is not None:
            patch["spec"] = {"replicas": change.replicas}
        try:
            self._patch_child("replicasets", change.name, patch)
        except ApiError as error:
            if error.code in _REFUSALS:
                self._replica_sets_refused_until = time.monotonic() + _REFUSAL_STANDS
            raise
        self._written.add("pods")

    def _patch_child(self, kind: str, name: str, patch: Json) -> None:
        self._written.add(kind)
        try:
            self._kube.patch(kind, self._namespace, name, patch)
        except ApiError as error:
            if error.code != 404:
                raise

    def _read_replica_sets(self, from_cache: bool) -> None:
        """For a list that must be current, many API servers fetch the whole namespace from etcd.

        With a thousand pools in it, that is twenty times as slow as a list from their cache.
        """
        query = {"resource_version": "0"} if from_cache else {}
        self._replica_sets, self._from_cache = self._find("replicasets", **query), from_cache

    def _cache_will_do(self) -> bool:
        """It may be of any age. So it must show the current revision, and no pod may be at risk."""
        revision = self._body and read_revisions(self._body, self._replica_sets)[0]
        return bool(revision) and not self.has_pods

    def _read_pods(self) -> None:
        bodies = sorted(self._find("pods"), key=lambda body: body["metadata"]["creationTimestamp"])
        # One without a revision was taken out of its ReplicaSet by hand, and is no replica.
        pods = [(pod, body) for body in bodies if (pod := read_pod(body)).revision]
        self._pods = tuple(pod for pod, _ in pods)
        self._unready = {pod.uid: body for pod, body in pods if not (pod.ready or pod.stopping)}

    def _diagnose_pods(self) -> None:
        """In every pass, since a pod gets stuck by not changing."""
        now = time.time()
        found = diagnose(self._unready, self._events.read(self._unready.values(), now), now)
        self._pods = tuple(
            replace(pod, **found[pod.uid]._asdict()) if pod.uid in found else pod
            for pod in self._pods
        )

    def _find(self, kind: str, **query: str) -> list[Json]:
        found = self._kube.find(kind, self._namespace, label_selector=self._selector, **query)
        for body in found:
            body["metadata"].pop("managedFields", None)  # half of what we would keep in memory
        return found

    def _apply(self, manifest: Json) -> None:
        if self._body and manifest["spec"]["strategy"] == rollout.RECREATE != self.view.strategy:
            # An apply leaves `rollingUpdate` in place if anyone else has set it, and is refused.
            self._patch({"spec": {"strategy": rollout.RECREATE | {"rollingUpdate": None}}})
        live = self._body
        body = manifest | {"spec": manifest["spec"] | {"replicas": self.view.workload.replicas}}
        if live:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            body["metadata"] = manifest["metadata"] | version
        # Unforced, a creation fails rather than take over a Deployment that has just appeared.
        try:
            self._body = self._kube.apply(
                "deployments", self._namespace, self._name, body, force=live is not None
            )
        except ApiError as error:
            if not (error.code == 422 and live and manifests.has_foreign_fields(live)):
                raise
            # A restoring tool owns every field too, so an apply keeps `value` beside `valueFrom`.
            self._replace_pod_spec(manifest)
            assert self._body
            body["metadata"]["resourceVersion"] = self._body["metadata"]["resourceVersion"]
            self._body = self._kube.apply("deployments", self._namespace, self._name, body)
        if manifests.has_foreign_fields(self._body):
            self._replace_pod_spec(manifest)

    def _replace_pod_spec(self, manifest: Json) -> None:
        pod = manifest["spec"]["template"]["spec"]
        self._patch([{"op": "replace", "path": "/spec/template/spec", "value": pod}])

    def _patch(self, patch: Json | list[Json], urgent: bool = False) -> None:
        self._body = self._kube.patch("deployments", self._namespace, self._name, patch, urgent)

    def _update_view(self) -> None:
        workload = Workload(pods=self._pods)
        if self._body:
            revision, revisions = read_revisions(self._body, self._replica_sets)
            uid, replicas = self._body["metadata"]["uid"], self._body["spec"]["replicas"]
            ours = (read_replica_set(body) for body in self._replica_sets if owned_by(body, uid))
            workload = Workload(replicas, self._pods, revision, revisions, tuple(ours))
        replica_set = replica_set_of(workload.revision, self._replica_sets)
        refused = time.monotonic() < self._replica_sets_refused_until
        self.view = DeploymentView(
            self._body, workload, replica_set, self._accepted, self._rejected, refused
        )
