"""Makes the writes that `policy` has decided on, and decides nothing.

Redis's errors are answers, which go to `follow_up`. An error of the Kubernetes API ends the pass,
since what we hold may be out of date; the next pass reads everything again.
"""

import time
from collections.abc import Iterable

from qwp.errors import InvalidScheduleError, RedisError
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.pool_schedules import PoolSchedules
from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.kube.client import ApiError
from qwp_operator.kube.deployment import PoolDeployment
from qwp_operator.kube.status_writer import StatusWriter
from qwp_operator.policy.events import ROLLOUT_STARTED
from qwp_operator.policy.follow_up import Applied, FollowUp
from qwp_operator.policy.plan import Plan, Resize
from qwp_operator.policy.problems import Problem
from qwp_operator.queues.pool_redis import PoolRedis, redis_problem

# Seconds. A policy that refuses our annotations must not make every pass fail, and so slow down.
_ANNOTATE_AGAIN_AFTER = 60
_MERGE_SECONDS = 0.5  # of one pass, which must also renew the markers


class Applier:
    def __init__(
        self,
        deployment: PoolDeployment,
        connector: RedisConnector,
        status_writer: StatusWriter,
        schedules: PoolSchedules,
        metrics: PoolMetrics,
    ) -> None:
        self._deployment, self._connector = deployment, connector
        self._status_writer, self._metrics = status_writer, metrics
        self._schedules = schedules
        self._annotate_from = 0.0

    def apply(self, plan: Plan, pool_key: str) -> Applied:
        if plan.grow:
            self._resize(plan.grow)
        redis, held, ended, problem = self._connector.redis, None, [], None
        if redis is None:
            return Applied()
        merged: dict[str, bool] = {}
        try:
            if plan.markers is not None:
                held = redis.set_markers(pool_key, [pod.uid for pod in plan.markers])
        except RedisError as error:
            problem = redis_problem(error)
        try:
            for worker, death in plan.leases_to_end.items():
                redis.end_lease(worker, death.cause)
                ended.append(worker)
            if plan.lessons:
                redis.save_lessons(pool_key, plan.lessons)
            merged = _merge(redis, plan.to_merge)
        except RedisError as error:
            problem = redis_problem(error)
        try:
            if plan.demand:  # or Redis cannot be read
                self._schedules.apply(redis, plan.scheduling)
        except RedisError as error:
            problem = redis_problem(error)
        except InvalidScheduleError as error:  # too large, together with those of the code
            problem = Problem("InvalidSpec", str(error))
        return Applied(held, ended, problem, merged)

    def apply_follow_up(self, follow_up: FollowUp) -> None:
        for event in follow_up.events:  # first, so that no failure below loses them
            self._status_writer.record(event)
        for pod, lowest in follow_up.deletion_costs.items():
            self._deployment.set_deletion_cost(pod, lowest)
        if follow_up.shrink:
            self._resize(follow_up.shrink)
        publication = follow_up.publication
        if publication.write:
            self._status_writer.write(publication.status)
        for event in publication.events:
            if event.reason == ROLLOUT_STARTED:
                self._metrics.rollouts += 1
            self._status_writer.record(event)

    def apply_patches(self, follow_up: FollowUp, now: float) -> None:
        """These come last, so that a refusal of one holds back neither the size nor the status."""
        for change in follow_up.replica_sets:
            self._deployment.change_replica_set(change)
        if follow_up.replica_sets_event:
            self._status_writer.record(follow_up.replica_sets_event)
        if now < self._annotate_from:
            return
        try:
            for pod, annotations in follow_up.annotations.items():
                self._deployment.annotate_pod(pod, annotations)
        except ApiError:
            self._annotate_from = now + _ANNOTATE_AGAIN_AFTER
            raise

    def _resize(self, resize: Resize) -> None:
        self._deployment.resize(resize.replicas)
        self._metrics.decisions[resize.direction] += 1
        self._status_writer.record(resize.event)


def _merge(redis: PoolRedis, queues: Iterable[str]) -> dict[str, bool]:
    """Whether each is finished. Those that another pool's workers sort are left out."""
    merged, until = {}, time.monotonic() + _MERGE_SECONDS
    for queue in filter(redis.is_stranded, queues):
        merged[queue] = not redis.merge_stranded(queue)
        if time.monotonic() > until:
            break
    return merged
