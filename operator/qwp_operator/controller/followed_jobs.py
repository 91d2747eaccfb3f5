"""One pool's followed jobs: starting the audits that are due, and reading who else takes them."""

from collections.abc import Mapping

from qwp.config.settings import Settings
from qwp.errors import RedisError
from qwp.protocol import QueueView, Snapshot, WorkerView
from qwp_operator.policy.demand import served
from qwp_operator.policy.observed import FollowedView
from qwp_operator.queues.auditor import Auditor
from qwp_operator.queues.pool_redis import PoolRedis

_LIST_WORKERS_EVERY = 15.0  # seconds: it reads every worker on the Redis


class FollowedJobs:
    def __init__(self, pool_key: str) -> None:
        self._key, self._auditor = pool_key, Auditor(pool_key)
        self._list_workers_at = 0.0

    def observe(
        self, redis: PoolRedis, settings: Settings, snapshot: Snapshot, now: float
    ) -> FollowedView:
        """Audits start here, since they need no plan, and no write that Kubernetes may refuse."""
        self._auditor.start(redis, [name for name, q in snapshot.queues.items() if q.audit_due])
        views = served(snapshot, settings)
        if not (settings.keep_result or any(view.followed for view in views.values())):
            return FollowedView()
        try:
            return FollowedView(self._other_workers(redis, now), _missing(redis, views))
        except (RedisError, ValueError):
            return FollowedView()  # the next snapshot says what is wrong

    def close(self) -> None:
        self._auditor.stop()

    def _other_workers(self, redis: PoolRedis, now: float) -> list[WorkerView]:
        if now < self._list_workers_at:
            return []
        self._list_workers_at = now + _LIST_WORKERS_EVERY
        return [worker for worker in redis.list_workers() if worker.pool != self._key]


def _missing(redis: PoolRedis, views: Mapping[str, QueueView]) -> dict[str, int]:
    missing = {}
    for name, view in views.items():
        surplus = view.followed - view.pending - view.processing - view.delayed
        # A batch that is being pushed has an open record too, and is no job.
        if surplus > 0 and (jobs := surplus - redis.count_open_batches(name)) > 0:
            missing[name] = jobs
    return missing
