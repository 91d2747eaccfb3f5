"""The only code that talks to Redis. Each transition is a script in lua/, safe to send twice."""

from collections.abc import Iterator, Sequence

from qwp.config.settings import Settings
from qwp.protocol import Snapshot
from qwp.store.audit import audit
from qwp.store.connection import RedisConnection
from qwp.store.exchange import Exchange
from qwp.store.failed import Failed
from qwp.store.new_work import NewWork
from qwp.store.ownerless import Ownerless
from qwp.store.pages import Kind, Pages
from qwp.store.pushes import Pushes
from qwp.store.queues import Queues
from qwp.store.records import Records
from qwp.store.schedules import Schedules
from qwp.store.snapshots import Snapshots
from qwp.store.tenants import Tenants
from qwp.store.waiting import Waiting
from qwp.store.walk import Walk
from qwp.store.worker_schedules import WorkerSchedules
from qwp.store.workers import Workers


class Store:
    """Connects on first use. `timeout` is for a store whose calls block for longer than usual."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self._redis = redis = RedisConnection(settings, timeout)
        self.address = repr(redis.address)  # without the password
        self.pushes = Pushes(redis)
        self.queues = Queues(redis)
        self.workers = Workers(redis)
        self.waiting = Waiting(redis)
        self.failed = Failed(redis)
        self.ownerless = Ownerless(redis)
        self.new_work = NewWork(redis)
        self.records = Records(redis)
        self.schedules = Schedules(redis)
        self._snapshots = Snapshots(redis)
        self.tenants = Tenants(redis, self._snapshots)

    def exchange(self, worker: str, executor: int) -> Exchange:
        return Exchange(self._redis, worker, executor)

    def worker_schedules(self, worker: str) -> WorkerSchedules:
        return WorkerSchedules(self._redis, worker)

    def walk(self, queue: str, kind: Kind) -> Walk:
        return Walk(Pages(self._redis, queue, kind))

    def audit(self, queue: str) -> Iterator[None]:
        """End the records of the queue's lost jobs, if that is due: a step at a time."""
        return audit(self._redis, self.tenants, queue)

    def snapshot(
        self, queues: Sequence[str] = (), due_within: float = 0.0, pool: str | None = None
    ) -> Snapshot:
        """These queues, or every known one, and the workers of `pool`, or all of them."""
        return self._snapshots.take(queues or self.queues.known(), due_within, pool)

    def read_lessons(self, pool: str) -> str:
        """What the operator last saved about sizing this pool; or ""."""
        return str(self._redis.run("lessons", {"pool": pool}).decode(errors="replace"))

    def save_lessons(self, pool: str, lessons: str) -> None:
        self._redis.run("lessons", {"pool": pool, "lessons": lessons})

    def server_info(self) -> dict[str, str]:
        """The fields of INFO. Hosted services often disable CONFIG, but allow this."""
        lines = self._redis.call("INFO").decode(errors="replace").splitlines()
        return {name: value for name, _, value in (line.partition(":") for line in lines) if value}

    def close(self) -> None:
        self._redis.close()

    def close_for_good(self) -> None:
        """Other threads may still make a last call. That then leaves no connection open either."""
        self._redis.keeps_connections = False
        self._redis.close()


def eviction_warning(info: dict[str, str]) -> str | None:
    """A warning if Redis may evict jobs. `volatile-*` is safe: no key that holds one has a TTL."""
    policy = info.get("maxmemory_policy", "")
    if not policy.startswith("allkeys-"):
        return None
    return (
        f"Redis's eviction policy is {policy}, which deletes jobs when memory is full: "
        "set maxmemory-policy to noeviction"
    )
