"""Workers as Redis knows them: heartbeats, leases, restart markers and the jobs that they own."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from qwp.protocol import (
    DeathCause,
    Heartbeat,
    HeartbeatReply,
    OwnerToken,
    Usage,
    WorkerInfo,
    WorkerState,
)
from qwp.store.connection import RedisConnection
from qwp.store.exchange import Held, Reply, Settlement, read_reply
from qwp.store.queues import group_of
from qwp.store.tenancy import tenancy_of

_READ_BATCH = 100


class Owned(NamedTuple):
    """A job in `processing` that one of our workers owns."""

    queue: str
    token: str
    data: bytes

    @property
    def owner(self) -> OwnerToken:
        return OwnerToken.parse(self.token)


class Orphans(NamedTuple):
    jobs: list[Held]
    next_skip: int  # 0 on the last page
    left_out: int  # workers that are not known to be dead
    causes: dict[str, str]  # worker -> its DeathCause, where the operator has given one


class Workers:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis, self._group = redis, group_of(redis.settings)

    def beat(
        self,
        worker: str,
        info: WorkerInfo,
        state: WorkerState,
        executors: list[int],
        draining: Sequence[int] = (),
        usage: Usage | None = None,
        oom_kills: int = 0,
    ) -> HeartbeatReply:
        """Renew the lease under which `executors` may reserve jobs."""
        settings = self._redis.settings
        heartbeat = Heartbeat(
            worker=worker,
            pool=settings.pool,
            pod=settings.pod,
            queues=settings.queues,
            group=self._group,
            state=state,
            executors=executors,
            draining=draining,
            lease_ms=int(settings.lease * 1000),
            oom_kills=oom_kills,
            sorts=bool(settings.fair_by) and state == WorkerState.WORKING,
        )
        # Lua's JSON would turn [] into {}, so these go as bodies, which are stored unchanged.
        bodies = [msgspec.json.encode(msgspec.structs.replace(info, queues=settings.queues))]
        if usage:
            bodies.append(msgspec.json.encode(usage))
        return msgspec.json.decode(self._redis.run("beat", heartbeat, *bodies), type=HeartbeatReply)

    def leave(self, worker: str) -> None:
        self._redis.run("leave", {"worker": worker, "queues": self._redis.settings.queues})

    def held(self, worker: str, alive: Sequence[int]) -> list[Held]:
        """The jobs that a worker owns. Executors not in `alive` are first barred from reserving."""
        queues = self._redis.settings.queues
        request = {"worker": worker, "group": self._group, "queues": queues, "alive": alive}
        return _as_held(self._redis.run("held", request))

    def orphans(
        self, only_dead: bool = False, skip: int = 0, sample: Sequence[str] = ()
    ) -> Orphans:
        """A page of the jobs in our queues whose worker's lease has lapsed.

        With `only_dead`, just of workers known to be dead. The queues in `sample` are also checked
        for owners that have no lease at all.
        """
        queues = self._redis.settings.queues
        request = {"queues": queues, "only_dead": only_dead, "skip": skip, "sample": sample}
        next_skip, left_out, rows, deaths = self._redis.run("orphans", request)
        causes = {worker.decode(): cause.decode(errors="replace") for worker, cause in deaths}
        return Orphans(_as_held(rows), next_skip, left_out, causes)

    def read(self, held: Sequence[Held]) -> list[bytes | None]:
        """The bytes of as many of these jobs as fit in one call. None for one no longer owned."""
        return list(self._redis.run("owned_jobs", {"held": held[:_READ_BATCH]}))

    def pass_suspects(self, worker: str, suspects: Sequence[Held]) -> None:
        """Give them to a worker that can start them sooner, if there is one."""
        request = {"worker": worker, "group": self._group, "suspects": suspects}
        self._redis.run("pass_suspects", request)

    def settle(self, settlements: Sequence[Settlement], worker: str = "", call: int = 0) -> Reply:
        """After an error, send the same `call` again to learn what it did."""
        tenancy = tenancy_of(self._redis.settings)
        request = {"settlements": settlements, "worker": worker, "call": call, "tenancy": tenancy}
        return read_reply(self._redis.run("settle", request))

    def running(self, queue: str, without_data: Iterable[str] = ()) -> Iterable[Owned]:
        """The queue's owned jobs. Those with these tokens come unread."""
        return itertools.chain.from_iterable(self.running_pages(queue, without_data))

    def running_pages(self, queue: str, without_data: Iterable[str] = ()) -> Iterable[list[Owned]]:
        tokens = {t.decode() for t in self._redis.call("HKEYS", self._redis.key("owners", queue))}
        yield [Owned(queue, token, b"") for token in tokens.intersection(without_data)]
        unread = [Held(queue, token) for token in tokens.difference(without_data)]
        while unread:
            jobs = self.read(unread)
            read = zip(unread, jobs, strict=False)
            yield [Owned(queue, held.token, data) for held, data in read if data is not None]
            del unread[: len(jobs)]

    def restart(self, worker: str = "") -> int:
        """Ask one worker, by id or name, or all to restart. Returns how many were live."""
        return int(self._redis.run("restart", {"worker": worker}))

    def stand_by(self, pool: str, pods: Iterable[str], seconds: float) -> dict[str, int]:
        """Make these the pool's marked pods, for `seconds`. Returns the jobs that each holds."""
        request = {"pool": pool, "pods": list(pods), "duration_ms": int(seconds * 1000)}
        return msgspec.json.decode(self._redis.run("stand_by", request), type=dict[str, int])

    def expire(self, worker: str, cause: DeathCause = "") -> None:
        """The worker's container is dead: let others recover its jobs without waiting a lease."""
        self._redis.run("expire", {"worker": worker, "cause": cause})


def _as_held(rows: list[list[bytes]]) -> list[Held]:
    return [Held(queue.decode(), token.decode()) for queue, token in rows]
