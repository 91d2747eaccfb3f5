"""A pool's Redis, reached with its spec and its Secrets and with nothing of the operator's own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from qwp.config import settings
from qwp.errors import RedisAuthError, RedisError, RedisUnavailableError, SettingError
from qwp.protocol import DeathCause, Snapshot, WorkerView
from qwp.schedules import Schedule
from qwp.schedules.declarations import Declared
from qwp.store import Store, address
from qwp.store.new_work import Check as Check
from qwp.store.schedules import ScheduleView as ScheduleView
from qwp_operator.policy.manifests import TLS_SETTINGS
from qwp_operator.policy.problems import Problem
from qwp_operator.queues.host_names import canonical
from qwp_operator.queues.tls_folder import TlsFiles, shared_folder

_TIMEOUT = 3.0  # whatever the URL asks for: a loop that hangs fails the operator's liveness
_MARKER_SECONDS = 10  # how long a dead operator's markers keep workers standing by
_MOST_BATCHES = 1000


@dataclass(frozen=True)
class RedisTarget:
    """Where a pool's keys are, and how to log in."""

    url: str = field(repr=False)
    password: str = field(default="", repr=False)
    tls: TlsFiles = field(default=(), repr=False)
    key_prefix: str = ""
    push_side: str = "left"


class PoolRedis:
    """Raises SettingError for a target that cannot be used.

    Redis knows nothing of the Lease, so `require_leader` is called before every write, and raises
    if this replica no longer leads.
    """

    def __init__(self, target: RedisTarget, require_leader: Callable[[], None]) -> None:
        self.target, self._require_leader = target, require_leader
        overrides = {
            "redis_url": target.url,
            "redis_password": target.password,
            "key_prefix": target.key_prefix,
            "push_side": target.push_side,
        }
        self._tls_folder = folder = shared_folder(target.tls) if target.tls else None
        if folder:
            overrides |= {TLS_SETTINGS[file]: str(folder.path / file) for file, _ in target.tls}
        loaded = settings.load(overrides, environ={})
        where = address.parse(loaded)
        if where.topology == "unix":
            raise SettingError("a pool cannot use unix://: the operator must reach Redis too")
        self._store = Store(loaded, timeout=_TIMEOUT)
        hosts = frozenset((canonical(host), port) for host, port in where.hosts)
        self.keyspace = hosts, where.name, where.db, loaded.key_prefix
        """Equal for pools that read the same keys, as far as their URLs show."""
        # A prefix with a hash tag may be on any shard, even behind a proxy that hides them.
        tagged = address.has_hash_tag(loaded.key_prefix)
        self.shard = replace(target, key_prefix=loaded.key_prefix if tagged else "", push_side="")
        """Equal for pools whose keys one script can read."""
        self._discover_at = 0.0
        logins = where.login, where.sentinel_login
        self.passwords = [login["password"] for login in logins if login.get("password")]

    def snapshot(self, queues: Sequence[str], due_within: float, pool_key: str) -> Snapshot:
        return self._store.snapshot(queues, due_within, pool_key)

    def queue_check(self, queue: str, due_within: float) -> Check:
        return self._store.new_work.queue_check(queue, due_within)

    def known_queues_check(self, seen: int) -> Check:
        return self._store.new_work.known_queues_check(seen)

    def find_new_work(self, checks: Sequence[Check]) -> Iterator[int]:
        """The positions of those that find any. They may be of any pools with our `shard`."""
        return self._store.new_work.find(checks)

    def list_workers(self, pool_key: str | None = None) -> Collection[WorkerView]:
        """The pool's, or all on this Redis."""
        # A snapshot of no queue would be one of every queue, so this names one that cannot exist.
        return self._store.snapshot([""], pool=pool_key).workers.values()

    def read_lessons(self, pool_key: str) -> str:
        return self._store.read_lessons(pool_key)

    def save_lessons(self, pool_key: str, lessons: str) -> None:
        self._for_writing().save_lessons(pool_key, lessons)

    def discover_queues(self, now: float) -> None:
        """Take the next step of the scan for queues, if it is due, and register those it finds."""
        if now >= self._discover_at:
            self._discover_at = now + self._for_writing().queues.scan_step()

    def set_markers(self, pool_key: str, pods: Collection[str]) -> dict[str, int]:
        """Make these pods, and no others, stand by. Returns the jobs that each still holds."""
        return self._for_writing().workers.stand_by(pool_key, pods, _MARKER_SECONDS)

    def end_lease(self, worker: str, cause: DeathCause = "") -> None:
        self._for_writing().workers.expire(worker, cause)

    def is_stranded(self, queue: str) -> bool:
        """Unlike a pool's own snapshot, this counts every worker on the Redis."""
        return self._store.snapshot([queue]).is_stranded(queue)

    def merge_stranded(self, queue: str) -> bool:
        """Fold tenants' lists back into `pending`, for a moment. True if more is left."""
        return self._for_writing().tenants.merge_stranded(queue)

    def count_open_batches(self, queue: str) -> int:
        return len(self._store.records.open_batches(queue, _MOST_BATCHES))

    def audit(self, queue: str) -> Iterator[None]:
        """End the records whose jobs have left the queue. Each step is one call to Redis."""
        for step in self._for_writing().audit(queue):
            yield step
            self._require_leader()

    def read_declared(self, pool_key: str) -> Declared:
        return self._store.schedules.declared(pool_key)

    def declare_spec(self, pool_key: str, schedules: Sequence[Schedule]) -> None:
        self._for_writing().schedules.declare_spec(pool_key, schedules)

    def remove_code(self, pool_key: str) -> None:
        self._for_writing().schedules.remove_code(pool_key)

    def remove_schedules(self, pool_key: str) -> None:
        self._for_writing().schedules.remove(pool_key)

    def fire_due(self) -> float | None:
        """Returns the seconds until the next tick, if there is a schedule."""
        return self._for_writing().schedules.fire_due()

    def list_schedules(self) -> list[ScheduleView]:
        return self._store.schedules.all().schedules

    def schedule_owners(self) -> list[str]:
        return self._store.schedules.owners()

    def read_claim(self, pool_key: str) -> str:
        """See controller/sweeper.py. It is kept as lessons are, and so expires once unused."""
        return self.read_lessons(f"{pool_key}/claim")

    def save_claim(self, pool_key: str, claim: str) -> None:
        self.save_lessons(f"{pool_key}/claim", claim)

    def close(self) -> None:
        self._store.close_for_good()  # other threads, such as the poller, share it
        self._tls_folder = None  # which removes it, unless another pool has it

    def _for_writing(self) -> Store:
        self._require_leader()
        return self._store


def redis_problem(error: RedisError | SettingError | ValueError) -> Problem:
    if isinstance(error, RedisAuthError):
        return Problem("RedisAuthFailed", str(error))
    if isinstance(error, RedisUnavailableError):
        return Problem("RedisUnreachable", str(error))
    if isinstance(error, RedisError):
        return Problem("RedisRefused", str(error))
    # A bad setting, a host name that DNS cannot hold, or a reply from something that is not Redis.
    return Problem("InvalidRedisSettings", f"spec.redis cannot be used: {error}")
