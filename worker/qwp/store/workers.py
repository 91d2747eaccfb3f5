"""Workers as Redis knows them: heartbeats, leases, restart markers and the jobs that they own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from qwp.protocol import Heartbeat, HeartbeatReply, OwnerToken, WorkerInfo, WorkerState
from qwp.store.connection import RedisConnection
from qwp.store.exchange import Reply, Settlement, read_reply

ORPHAN_BATCH = 100


class Owned(NamedTuple):
    """A job in `processing` that one of our workers owns."""

    queue: str
    token: str
    data: bytes
    alone: bool = False  # its executor held no other job

    @property
    def owner(self) -> OwnerToken:
        return OwnerToken.parse(self.token)


class Workers:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def beat(
        self, worker: str, info: WorkerInfo, state: WorkerState, executors: list[int]
    ) -> HeartbeatReply:
        """Renew the lease under which `executors` may reserve jobs."""
        settings = self._redis.settings
        heartbeat = Heartbeat(
            worker=worker,
            pool=settings.pool,
            pod=settings.pod,
            queues=settings.queues,
            state=state,
            executors=executors,
            lease_ms=int(settings.lease * 1000),
        )
        # Lua's JSON would turn [] into {}, so this goes as a body, which is stored unchanged.
        body = msgspec.json.encode(msgspec.structs.replace(info, queues=settings.queues))
        return msgspec.json.decode(self._redis.run("beat", heartbeat, body), type=HeartbeatReply)

    def leave(self, worker: str) -> None:
        self._redis.run("leave", {"worker": worker, "queues": self._redis.settings.queues})

    def retire(self, worker: str, executor: int) -> list[Owned]:
        """Bar an executor that has ended from reserving, and return the jobs that it owns."""
        request = {"worker": worker, "executor": executor, "queues": self._redis.settings.queues}
        rows = self._redis.run("retire", request)
        return [Owned(q.decode(), token.decode(), data, len(rows) == 1) for q, token, data in rows]

    def orphans(
        self, only_dead: bool = False, worker: str = "", executors: Sequence[int] = ()
    ) -> list[Owned]:
        """A batch of the jobs in our queues that are owned, but that nobody is running.

        Those are the jobs of workers whose lease has lapsed (with `only_dead`, just of workers
        known to be dead), and the jobs of `worker` that none of its `executors` owns.
        """
        request = {
            "queues": self._redis.settings.queues,
            "limit": ORPHAN_BATCH,
            "only_dead": only_dead,
            "worker": worker,
            "executors": executors,
        }
        rows = self._redis.run("orphans", request)
        return [Owned(q.decode(), t.decode(), data, bool(alone)) for q, t, data, alone in rows]

    def settle(self, settlements: Sequence[Settlement]) -> Reply:
        return read_reply(self._redis.run("settle", {"settlements": settlements}))

    def running(self, queue: str, without_data: Iterable[str] = ()) -> Iterable[Owned]:
        """The queue's owned jobs, a batch at a time. Those with these tokens come unread."""
        tokens = {t.decode() for t in self._redis.call("HKEYS", self._redis.key("owners", queue))}
        yield from (Owned(queue, token, b"") for token in tokens.intersection(without_data))
        unread = list(tokens.difference(without_data))
        while unread:
            jobs = self._redis.run("running", {"queue": queue, "tokens": unread[:250]})
            for token, data in zip(unread, jobs, strict=False):
                if data is not None:
                    yield Owned(queue, token, data)
            del unread[: len(jobs)]

    def restart(self, worker: str = "") -> int:
        """Ask one worker, by id or name, or all to restart. Returns how many were live."""
        return int(self._redis.run("restart", {"worker": worker}))

    def stand_by(self, pool: str, pods: Iterable[str], seconds: float) -> dict[str, int]:
        """Make these the pool's marked pods, for `seconds`. Returns the jobs that each holds."""
        request = {"pool": pool, "pods": list(pods), "duration_ms": int(seconds * 1000)}
        return msgspec.json.decode(self._redis.run("stand_by", request), type=dict[str, int])

    def expire(self, worker: str) -> None:
        """The worker's container is dead: let others recover its jobs without waiting a lease."""
        self._redis.run("expire", {"worker": worker})
