"""Removes the schedules of pools that have been deleted, or have moved to another Redis or prefix.

Pools have no finalizer, and a Redis may also serve other clusters and operators. So a pool with
schedules leaves a *claim* beside them, which names this operator and the way by which the pool
reached them. Only schedules with a claim of ours that no longer holds are removed.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from typing import NamedTuple

from qwp.errors import QueueError
from qwp.protocol import WorkerState
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget

log = logging.getLogger(__name__)

# Seconds. A Redis that a pool has left is swept often until its workers there have stopped.
_SWEEP_EVERY, _SWEEP_LEFT_EVERY, _GIVE_UP_AFTER = 30.0, 2.0, 3600.0


class Scope(NamedTuple):
    """What this operator answers for."""

    operator: str
    """The uid of its Lease, which no other cluster or installation has."""
    namespaces: Collection[str]
    """Empty means all."""
    pool_exists: Callable[[str, str], bool]
    """Given a namespace and a name. It asks the API server, since watches may lag."""


class Location(NamedTuple):
    """The Redis on which a pool's schedules are known to be up to date."""

    redis: PoolRedis
    has_schedules: bool


class Sweeper:
    def __init__(self, scope: Scope, require_leader: Callable[[], None]) -> None:
        self._scope, self._require_leader = scope, require_leader
        self._lock = threading.Lock()
        self._locations: dict[str, Location] = {}
        self._left_at: dict[RedisTarget, float] = {}
        self._swept_at: dict[RedisTarget, float] = {}
        self._woken, self._stopped = threading.Event(), False
        threading.Thread(target=self._run, name="sweeper", daemon=True).start()

    def claim_on(self, redis: PoolRedis) -> str:
        hosts, *rest = redis.keyspace
        way = hashlib.blake2s(repr((sorted(hosts), rest)).encode(), digest_size=8).hexdigest()
        return f"{self._scope.operator} {way}"

    def settle(self, pool: str, location: Location) -> None:
        with self._lock:
            before, self._locations[pool] = self._locations.get(pool), location
            if before and before.redis.target != location.redis.target:
                self._note_left(before)
            if location.redis.target not in self._swept_at:
                self._woken.set()

    def leave(self, pool: str) -> None:
        """The pool is no longer looked after. Its schedules go only if it proves to be deleted."""
        with self._lock:
            if location := self._locations.pop(pool, None):
                self._note_left(location)

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def _note_left(self, location: Location) -> None:
        if location.has_schedules:
            self._left_at[location.redis.target] = time.monotonic()
            self._woken.set()

    def _run(self) -> None:
        while not self._stopped:
            self._woken.clear()
            with self._lock:
                in_use = {
                    location.redis.target: location.redis for location in self._locations.values()
                }
                left = dict(self._left_at)
                self._swept_at = {t: at for t, at in self._swept_at.items() if t in in_use}
            for target, redis in in_use.items():
                now = time.monotonic()
                if target not in self._swept_at or now - self._swept_at[target] >= _SWEEP_EVERY:
                    self._swept_at[target] = now
                    self._sweep(redis)
            for target, since in left.items():
                self._sweep_left(target, since)
            self._woken.wait(_SWEEP_LEFT_EVERY)

    def _sweep_left(self, target: RedisTarget, since: float) -> None:
        done = time.monotonic() - since > _GIVE_UP_AFTER
        with suppress(OSError), closing(PoolRedis(target, self._require_leader)) as redis:
            done = self._sweep(redis) or done
        with self._lock:
            if done and self._left_at[target] == since:
                del self._left_at[target]

    def _sweep(self, redis: PoolRedis) -> bool:
        """Returns whether nothing is left to remove."""
        try:
            abandoned = [
                pool for pool in redis.schedule_owners() if self._is_abandoned(pool, redis)
            ]
            unfinished = [pool for pool in abandoned if not _remove(pool, redis)]
        except (QueueError, ValueError, OSError) as error:
            log.debug("Cannot look for the schedules of deleted pools: %s", error)
            return False
        return not unfinished

    def _is_abandoned(self, pool: str, redis: PoolRedis) -> bool:
        namespace, _, name = pool.partition("/")
        if not name or namespace not in (self._scope.namespaces or [namespace]):
            return False
        location = self._locations.get(pool)
        if location and location.redis.keyspace == redis.keyspace:
            return False
        claim = redis.read_claim(pool)
        if claim.partition(" ")[0] != self._scope.operator:
            return False
        if location is None:
            return not self._scope.pool_exists(namespace, name)
        # If its new URL is only another name for this Redis, it has renewed the claim here.
        return claim != self.claim_on(location.redis) and self._locations.get(pool) == location


def _remove(pool: str, redis: PoolRedis) -> bool:
    """The code's schedules stay while it has a worker here, which would declare them again."""
    workers = redis.list_workers(pool)
    if any(worker.live and worker.state != WorkerState.DRAINING for worker in workers):
        redis.declare_spec(pool, ())
        return False
    redis.remove_schedules(pool)
    log.info("Removed the schedules that the pool had left behind", extra={"pool": pool})
    return True
