"""Reads what a pass needs to know about one pool, from Kubernetes and from Redis."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from qwp.errors import RedisError, SettingError
from qwp.protocol import Snapshot
from qwp_operator.controller.followed_jobs import FollowedJobs
from qwp_operator.controller.pool_schedules import PoolSchedules
from qwp_operator.controller.queue_overlap import QueueOverlap, ServedQueues
from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.kube.client import timestamp
from qwp_operator.kube.deployment import PoolDeployment
from qwp_operator.kube.status_writer import StatusWriter
from qwp_operator.policy.demand import queues_to_read
from qwp_operator.policy.drift import ownership_problem
from qwp_operator.policy.observed import FollowedView, Observed, Unmanaged
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.schedules import are_expected
from qwp_operator.queues.pool_redis import redis_problem
from qwp_operator.spec import Json, Pool, read_pool


class Reading(NamedTuple):
    """What a pass reads from Kubernetes."""

    kinds: Collection[str]
    changed: Collection[str]
    """Those of the kinds that are known to have changed."""
    secrets: bool
    """Whether to read the Secrets again, if that is due."""


class Observer:
    def __init__(
        self,
        body: Json,
        deployment: PoolDeployment,
        connector: RedisConnector,
        status_writer: StatusWriter,
        schedules: PoolSchedules,
        overlap: QueueOverlap,
    ) -> None:
        meta = body["metadata"]
        self._uid, self._key = meta["uid"], f"{meta['namespace']}/{meta['name']}"
        self._deployment, self._connector = deployment, connector
        self._status_writer, self._overlap = status_writer, overlap
        self._schedules = schedules
        self._followed = FollowedJobs(self._key)
        self._generation = 0
        self.pool: Pool | None = None
        self._invalid_spec: Problem | None = None
        self._lessons: str | None = None

    def read_pool(self, body: Json) -> None:
        self._generation = body["metadata"]["generation"]
        self._status_writer.read(body)
        try:
            self.pool, self._invalid_spec = read_pool(body), None
        except SettingError as error:
            self._invalid_spec = Problem("InvalidSpec", str(error))
            # A bad edit must not leave the pool asleep: it goes on under its last good spec.
            self.pool = self.pool and replace(self.pool, generation=self._generation)

    def secrets_are_due(self, now: float) -> bool:
        reachable = self._status_writer.written.condition("RedisReachable")
        failing = bool(reachable and reachable.status == "False")
        return self._connector.is_due(failing, self._deployment.has_pods, now)

    def connect(self, now: float, reread_secrets: bool = False) -> None:
        if self.pool:
            self._connector.refresh(self.pool, now, reread_secrets)

    def read_kubernetes(self, reading: Reading, now: float) -> None:
        kinds = reading.kinds
        if self._ownership_problem():
            kinds = {*kinds, "deployments"}  # it lacks our label, so no watch reports on it
        self._deployment.read(kinds, may_be_cached=not reading.changed)
        if not self._ownership_problem():
            self.connect(now, reading.secrets and self.secrets_are_due(now))

    def observe(self, changed: bool, now: float) -> Observed | Unmanaged:
        """`changed` means that some Kubernetes object has just been read again."""
        pool, deployment, status = self.pool, self._deployment, self._status_writer.written
        problem = self._ownership_problem() if pool else self._invalid_spec
        if problem or pool is None:
            assert problem
            self.close()
            return Unmanaged(problem, self._generation, status, timestamp())

        snapshot, unreadable = self.snapshot(pool, now)
        declared, followed = None, FollowedView()
        if snapshot and (redis := self._connector.redis):
            expected = are_expected(status, snapshot)
            declared = self._schedules.read(redis, changed, expected, now)
            followed = self._followed.observe(redis, pool.settings, snapshot, now)
        return Observed(
            pool=pool,
            status=status,
            timestamp=timestamp(),
            deployment=deployment.view,
            snapshot=snapshot,
            lessons=self._lessons or "",
            declared=declared,
            followed=followed,
            redis_problem=unreadable,
            invalid_spec=self._invalid_spec,
            secrets=self._connector.secrets,
            overlaps=self._overlap.register(self._key, self._served_queues(pool)),
        )

    def close(self) -> None:
        self._overlap.register(self._key, None)
        self._schedules.close()
        self._followed.close()
        self._connector.close()

    def snapshot(self, pool: Pool, now: float) -> tuple[Snapshot | None, Problem | None]:
        redis, queues = self._connector.redis, queues_to_read(pool.settings)
        if redis is None:
            return None, self._connector.problem
        try:
            # A pool of every queue has not seen them all unless discovery works too.
            if not queues:
                redis.discover_queues(now)
            if pool.spec.scaling.target_wait_seconds and self._lessons is None:
                self._lessons = redis.read_lessons(pool.key)
            return redis.snapshot(queues, pool.spec.scaling.wake_ahead_seconds, pool.key), None
        except (RedisError, ValueError) as error:
            return None, redis_problem(error)

    def _ownership_problem(self) -> Problem | None:
        return ownership_problem(self._deployment.view.body, self._uid)

    def _served_queues(self, pool: Pool) -> ServedQueues | None:
        redis, settings = self._connector.redis, pool.settings
        if not (redis and pool.spec.enabled):
            return None
        return ServedQueues(redis.keyspace, frozenset(settings.queues), settings.forward_unknown_to)
