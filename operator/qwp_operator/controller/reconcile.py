"""One pass over one pool: observe, plan, apply, and follow up on the answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from qwp_operator.controller.apply import Applier
from qwp_operator.controller.idle_watch import IdleWatch
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.observe import Observer, Reading
from qwp_operator.controller.pool_schedules import PoolSchedules
from qwp_operator.controller.queue_overlap import QueueOverlap
from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.controller.sweeper import Sweeper
from qwp_operator.kube.client import Kube
from qwp_operator.kube.deployment import PoolDeployment
from qwp_operator.kube.status_writer import StatusWriter
from qwp_operator.policy.drift import manifest_to_apply
from qwp_operator.policy.follow_up import FollowUp, follow_up, leave_alone
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import Observed, Unmanaged
from qwp_operator.policy.pacing import pause_among
from qwp_operator.policy.plan import plan
from qwp_operator.policy.publication import throttled_warnings
from qwp_operator.queues.idle_poller import IdlePoller
from qwp_operator.queues.queue_scanner import QueueScanner
from qwp_operator.queues.ticker import Ticker
from qwp_operator.spec import Json


class Shared(NamedTuple):
    """What all pools' reconcilers use."""

    kube: Kube
    poller: IdlePoller
    scanner: QueueScanner
    overlap: QueueOverlap
    ticker: Ticker
    sweeper: Sweeper


class Reconciler:
    def __init__(self, shared: Shared, body: Json, wake: Callable[[], object]) -> None:
        meta = body["metadata"]
        self.uid = meta["uid"]
        self.metrics = PoolMetrics(meta["namespace"], meta["name"])
        self._poller = shared.poller
        self._idle_watch = IdleWatch(shared.poller, shared.scanner, wake)
        self._deployment = PoolDeployment(shared.kube, meta["namespace"], meta["name"])
        self._connector = RedisConnector(shared.kube)
        self._status_writer = StatusWriter(shared.kube, body)
        schedules = PoolSchedules(shared.ticker, shared.sweeper, self.metrics)
        clients = self._deployment, self._connector, self._status_writer, schedules
        self._observer = Observer(body, *clients, shared.overlap)
        self._applier = Applier(*clients, self.metrics)
        self._memory = Memory()

    @property
    def has_pods(self) -> bool:
        return self._deployment.has_pods

    def read_pool(self, body: Json) -> None:
        self._observer.read_pool(body)

    def secrets_are_due(self, now: float) -> bool:
        return self._observer.secrets_are_due(now)

    def read_kubernetes(self, reading: Reading, now: float) -> None:
        self._observer.read_kubernetes(reading, now)

    def connect(self, now: float) -> None:
        self._observer.connect(now)

    def watch_for_work(self, now: float) -> None:
        """After `connect`, and before the first pass. That pass reports anything that is wrong."""
        pool, redis = self._observer.pool, self._connector.redis
        if pool and redis and (snapshot := self._observer.snapshot(pool, now)[0]):
            self._idle_watch.start(redis, pool, snapshot)

    def run(self, changed: bool, now: float) -> float:
        """Follows `read_kubernetes`. Returns the seconds until the next pass, unless woken."""
        observed = self._observer.observe(changed, now)
        if isinstance(observed, Unmanaged):
            self._idle_watch.stop()
            next_step = leave_alone(observed, self._memory, now)
            self.metrics.update_unmanaged(observed.problem, next_step.publication.status)
        else:
            next_step = self._plan_and_apply(observed, now)
        self._memory = next_step.memory
        self._applier.apply_follow_up(next_step)
        self._memory = next_step.memory_once_published
        self._applier.apply_patches(next_step, now)
        return pause_among(self._poller.count(), next_step.next_pass.seconds)

    def report_failure(self, error: Exception, now: float) -> None:
        self.metrics.errors += 1
        failure = "ReconcileFailed", str(error)
        warnings, history = throttled_warnings([failure], self._memory.publication_history, now)
        self._memory = replace(self._memory, publication_history=history)
        for warning in warnings:
            self._status_writer.record(warning)

    def close(self) -> None:
        self._idle_watch.stop()
        self._observer.close()

    def _plan_and_apply(self, observed: Observed, now: float) -> FollowUp:
        # This comes before the plan, which depends on whether Kubernetes sees a new revision in it.
        if manifest := manifest_to_apply(observed, now):
            self._deployment.apply(manifest, now)
            observed = replace(observed, deployment=self._deployment.view)
        planned = plan(observed, self._memory, now)
        self._memory = planned.memory  # the demand was real, even if a write now fails
        applied = self._applier.apply(planned, observed.pool.key)
        next_step = follow_up(observed, planned, applied, now)
        self.metrics.update(observed, planned, next_step)
        if next_step.next_pass.idle and observed.snapshot and (redis := self._connector.redis):
            self._idle_watch.start(redis, observed.pool, observed.snapshot)
        else:
            self._idle_watch.stop()
        return next_step
