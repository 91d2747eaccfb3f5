"""One pass over one pool: observe, decide, act, report."""

import dataclasses
from collections.abc import Callable, Collection
from typing import NamedTuple

from qwp.errors import RedisError, SettingError
from qwp.protocol import Snapshot
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.queue_overlap import QueueOverlap, ServedQueues
from qwp_operator.controller.redis_connector import RedisConnector, redis_problem
from qwp_operator.kube.client import Kube, timestamp
from qwp_operator.kube.deployment import PoolDeployment
from qwp_operator.kube.status_writer import StatusWriter
from qwp_operator.policy import dead_workers, demand, manifests, pod_problems, pod_selection, status
from qwp_operator.policy.pod_problems import Problem
from qwp_operator.policy.sizing import Decision, SizeHistory, SizingInput, decide
from qwp_operator.policy.workload import owned_by
from qwp_operator.queues import idle_poller
from qwp_operator.spec import Json, Pool, read_pool

_MARKER_SECONDS = 10  # how long a dead operator's markers keep workers standing by
_ACTIVE, _RESTING = 1.0, 5.0  # seconds between passes; a lookout watches over a resting pool


class Shared(NamedTuple):
    """What all pools' reconcilers use."""

    kube: Kube
    poller: idle_poller.IdlePoller
    claims: QueueOverlap


class Reconciler:
    def __init__(self, shared: Shared, body: Json, wake: Callable[[], None]) -> None:
        meta = body["metadata"]
        self.uid, self._generation = meta["uid"], 0
        self.report = PoolMetrics(meta["namespace"], meta["name"])
        self._key = f"{meta['namespace']}/{meta['name']}"
        self._shared, self._wake = shared, wake
        self._children = PoolDeployment(shared.kube, meta["namespace"], meta["name"])
        self._connection = RedisConnector(shared.kube)
        self._publisher = StatusWriter(shared.kube, body)
        self._pool: Pool | None = None
        self._invalid: Problem | None = None
        self._manifest: tuple[object, Json] = None, {}
        self._history, self._trend = SizeHistory(), demand.DemandHistory()
        self._redis_problem: Problem | None = None
        self._marked: set[str] | None = None  # an earlier leader's markers are unknown
        self._pods_seen: set[str] = set()
        self._suspects: dict[str, dead_workers.Suspect] = {}
        self._scan_at = 0.0
        self._rollout_under_way = False

    @property
    def has_pods(self) -> bool:
        return bool(self._children.workload.pods or self._children.workload.replicas)

    def read(self, body: Json) -> None:
        self._generation = body["metadata"]["generation"]
        self._publisher.read(body)
        try:
            self._pool, self._invalid = read_pool(body), None
        except SettingError as error:
            self._invalid = Problem("InvalidSpec", str(error))
            # A bad edit must not leave the pool asleep: it goes on under its last good spec.
            self._pool = self._pool and dataclasses.replace(self._pool, generation=self._generation)

    def run(self, changed: Collection[str], now: float) -> float:
        """Returns the seconds until the next pass, if nothing wakes the pool sooner."""
        pool, children = self._pool, self._children
        if children.deployment and not owned_by(children.deployment, self.uid):
            changed = {*changed, "deployments"}  # without our label, it is not watched
        children.read(changed)
        if pool is None:
            assert self._invalid
            return self._leave_alone(self._invalid, now)
        if children.deployment and not owned_by(children.deployment, self.uid):
            message = (
                f"A Deployment named {pool.name} exists and does not belong to this pool. "
                "Delete it, or give the pool another name."
            )
            return self._leave_alone(Problem("DeploymentNotOwned", message), now)

        self._connection.refresh(pool, self._redis_problem is not None, now)
        blocked = self._connection.missing or children.conform(self._build_manifest(pool), now)
        blocked = self._invalid or blocked
        snapshot = self._look(pool, now)
        decision, work = self._decide(pool, snapshot, now)
        # Redis knows nothing of the Lease: a deposed leader must not touch the new one's markers.
        if children.deployment and self._shared.kube.may_write():
            self._act(pool, decision, snapshot)
        if snapshot:
            self._recover(snapshot, now)
        published = self._publish(pool, decision, snapshot, blocked, now)

        access = self._connection.access
        if not (access and snapshot and work and not work.runnable):
            self._shared.poller.forget(self)
            return _ACTIVE
        if not pool.settings.queues:  # a lookout cannot discover queues
            self._shared.poller.forget(self)
            return _ACTIVE if self.has_pods else idle_poller.EVERY
        ahead = pool.spec.scaling.wake_ahead_seconds
        watch = idle_poller.IdlePool(access.store, ahead, snapshot.queues, self._wake)
        self._shared.poller.watch(self, access.inputs, watch)
        return _ACTIVE if self.has_pods or blocked or not published else _RESTING

    def fail(self, error: Exception, now: float) -> None:
        self.report.errors += 1
        self._publisher.warn("ReconcileFailed", str(error), now)

    def close(self) -> None:
        self._shared.poller.forget(self)
        self._shared.claims.register(self._key, None)
        self._connection.close()

    def _leave_alone(self, cause: Problem, now: float) -> float:
        self.close()
        self._connection, self._history = RedisConnector(self._shared.kube), SizeHistory()
        new = status.unmanaged(cause, self._generation, self._publisher.written, timestamp())
        self.report.status, self.report.queues, self.report.code = new, {}, cause.reason
        self._publisher.write(new, now)
        return _RESTING

    def _build_manifest(self, pool: Pool) -> Json:
        secrets = self._connection.digest, self._connection.tls_files
        if self._manifest[0] != (pool.generation, secrets):
            self._manifest = (pool.generation, secrets), manifests.deployment(pool, *secrets)
        return self._manifest[1]

    def _look(self, pool: Pool, now: float) -> Snapshot | None:
        access, self._redis_problem = self._connection.access, self._connection.problem
        if access is None:
            return None
        try:
            if not pool.settings.queues and now >= self._scan_at:
                self._scan_at = now + access.store.queues.scan_step()
            ahead = pool.spec.scaling.wake_ahead_seconds
            return access.store.snapshot(pool.settings.queues, ahead, pool.key)
        except (RedisError, ValueError) as error:
            self._redis_problem = redis_problem(error)
            return None

    def _decide(
        self, pool: Pool, snapshot: Snapshot | None, now: float
    ) -> tuple[Decision, demand.Demand | None]:
        workload, work = self._children.workload, None
        if snapshot:
            work, self._trend = demand.measure(
                snapshot, pool.settings, workload.active, self._trend, now
            )
        proven = status.ready_revision(workload, self._publisher.written.ready_revision)
        unproven = bool(self._children.deployment) and status.unproven(workload, proven)
        observation = SizingInput(workload.replicas, work, bool(workload.old), unproven)
        decision = decide(pool.spec, observation, self._history, now)
        self._history = decision.history
        return decision, work

    def _act(self, pool: Pool, decision: Decision, snapshot: Snapshot | None) -> None:
        children, desired = self._children, decision.replicas
        if desired > children.workload.replicas:
            self._resize(desired, decision)
        workload = children.workload
        size = desired  # only the user's own order shrinks a pool that is blind or rolling out
        if snapshot:
            try:
                empty = self._mark(pool, desired, snapshot)
            except RedisError as error:
                self._redis_problem = redis_problem(error)
                return
            if not workload.old:
                size = pod_selection.safe_size(workload, desired, empty)
        if size < workload.replicas:
            self._resize(size, decision)

    def _mark(self, pool: Pool, desired: int, snapshot: Snapshot) -> set[str]:
        """Set the restart markers and deletion costs. Returns the pods that were given the cost."""
        workload, access, before = self._children.workload, self._connection.access, self._marked
        assert access
        held = demand.jobs_by_pod(snapshot.workers.values())
        chosen = pod_selection.choose(workload, desired, held, before or ())
        # A pod that is being stopped must take nothing before its SIGTERM arrives, either.
        stopping = [pod for pod in workload.pods if pod.stopping and not pod.finished]
        marked = {pod.uid for pod in (*chosen, *stopping)}
        confirmed = {}
        if marked or before or (before is None and workload.pods):
            confirmed = access.store.workers.stand_by(pool.key, marked, _MARKER_SECONDS)
        self._marked = marked
        lowest_cost = pod_selection.to_delete_first(workload, chosen, confirmed)
        self._children.set_deletion_cost(lowest_cost)
        fresh = [
            pod.name
            for pod in (*chosen, *stopping)
            if workload.revision not in ("", pod.revision)
            and pod.uid in held  # it has had a worker
            and pod.uid not in (before or ())
        ]
        if fresh:
            self._publisher.event(
                "RestartMarkerSet",
                f"Old workers will finish their jobs and take no more: {', '.join(fresh)}",
            )
        return lowest_cost

    def _resize(self, replicas: int, decision: Decision) -> None:
        before = self._children.workload.replicas
        self._children.resize(replicas)
        direction = "up" if replicas > before else "down"
        self.report.decisions[direction] += 1
        self._publisher.event(
            f"Scaled{direction.title()}", f"From {before} to {replicas}. {decision.reason}"
        )

    def _recover(self, snapshot: Snapshot, now: float) -> None:
        """End the leases of workers whose containers are dead, so that their jobs run again."""
        pods, access = self._children.workload.pods, self._connection.access
        assert access
        present = {pod.uid for pod in pods}
        with_workers = {worker.pod for worker in snapshot.workers.values()}
        self._pods_seen = present | (self._pods_seen & with_workers)
        died, self._suspects = dead_workers.confirm(self._suspects, snapshot.workers)
        for worker, cause in died:
            message = f"Recovering the jobs of worker {worker.name}: {cause}."
            self._publisher.event("WorkerDied", message, "Warning")
        dead = dead_workers.dead_workers(snapshot.workers, pods, self._pods_seen - present)
        for worker_id, cause in dead.items():
            try:
                access.store.workers.expire(worker_id)
            except RedisError as error:
                self._redis_problem = redis_problem(error)
                return
            self._suspects[worker_id] = dead_workers.Suspect(snapshot.workers[worker_id], cause)

    def _publish(
        self,
        pool: Pool,
        decision: Decision,
        snapshot: Snapshot | None,
        blocked: Problem | None,
        now: float,
    ) -> bool:
        workload, deployment = self._children.workload, self._children.deployment or {}
        settings, access, claim = pool.settings, self._connection.access, None
        if access and pool.spec.enabled:
            claim = ServedQueues(
                access.keyspace, frozenset(settings.queues), settings.forward_unknown_to
            )
        found = status.Findings(
            pool=pool,
            workload=workload,
            decision=decision,
            queues=demand.served(snapshot, settings) if snapshot else None,
            workers=snapshot.workers.values() if snapshot else (),
            blocked=blocked,
            redis=self._redis_problem,
            refused=pod_problems.creation_problem(self._children.replica_set, bool(workload.old)),
            stalled=pod_problems.past_deadline(deployment, workload.revision),
            overlaps=self._shared.claims.register(self._key, claim),
            secrets=self._connection.secrets,
        )
        before = self._publisher.written
        new = status.build(found, before, timestamp())
        rolling = status.rolling_out(workload, new.ready_revision, decision.replicas)
        self.report.update(found, new, rolling)
        published = self._publisher.write(new, now)
        if before.revision not in ("", new.revision):
            self._rollout_under_way = True
            self.report.rollouts += 1
            self._publisher.event("RolloutStarted", f"Rolling out revision {new.revision}.")
        elif workload.revision and workload.runs_old_code:
            self._rollout_under_way = True  # an earlier leader may have started it
        elif self._rollout_under_way and not rolling:
            self._rollout_under_way = False
            self._publisher.event("RolloutComplete", f"Only revision {new.revision} is left.")
        return published
