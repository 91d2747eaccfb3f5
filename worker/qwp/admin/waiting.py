"""Reading, counting, deleting and running the jobs of `pending` and `delayed`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from qwp import job
from qwp.admin.chosen import Chosen
from qwp.admin.display import clip
from qwp.admin.failures import SUMMARY_LENGTH, Filter
from qwp.admin.outcome import ActionOutcome
from qwp.errors import InvalidJobError
from qwp.store import Store
from qwp.store.pages import Entry
from qwp.store.pending_walk import PendingWalk
from qwp.store.waiting import WaitingAction, WaitingKind
from qwp.store.walk import Walk

_PLAIN = re.compile(r"[A-Za-z0-9_-]+")  # what every JSON encoder writes as it is
_MOST_GROUPS = 100_000
GROUP_NAME_LENGTH = 500
_Key = TypeVar("_Key")


class Summary(msgspec.Struct, gc=False):
    """What is listed and filtered of a job in any state."""

    id: str
    job: str
    system_id: str | None
    attempts: int
    created_at: float | None
    error: str  # of its last attempt, or why the entry is no job; often empty


def read(data: bytes) -> Summary:
    """Never raises, even for bytes that are not a job."""
    try:
        found = job.decode(data, "")
    except InvalidJobError as reason:
        return Summary("", "", None, 0, None, str(reason))
    error = str(found.raw.get("last_error") or "")[:SUMMARY_LENGTH]
    return Summary(found.id, found.job, found.system_id, found.attempts, found.created_at, error)


def bytes_of(text: str) -> bytes:
    """What a job's JSON must contain if a field has this text. Looking is cheaper than parsing."""
    words = [word for word in _PLAIN.findall(text) if word not in ("True", "False", "None")]
    return max(words, key=len, default="").encode()


def matcher(wanted: Filter) -> Callable[[bytes], bool]:
    if not any(wanted):
        return lambda _: True
    only_id = wanted.ids[0] if len(wanted.ids) == 1 else ""
    name, system_id, job_id = map(bytes_of, (wanted.job, wanted.system_id, only_id))
    ids, error = frozenset(wanted.ids), wanted.error.casefold()

    def matches(data: bytes) -> bool:
        if system_id not in data or name not in data or job_id not in data:
            return False
        found = read(data)
        return (
            (not ids or found.id in ids)
            and wanted.job in ("", found.job)
            and wanted.system_id in ("", found.system_id)
            and error in found.error.casefold()
        )

    return matches


class JobGroup(NamedTuple):
    job: str  # empty for entries that are no job
    system_id: str | None
    size: int


class JobCounter:
    """Counts jobs by name and tenant."""

    def __init__(self, most_groups: int = _MOST_GROUPS) -> None:
        self._most_groups = most_groups
        self._sizes: Counter[tuple[str, str | None]] = Counter()
        self._names: Counter[str] = Counter()
        self._tenants: Counter[str | None] = Counter()
        self.complete = True  # False once there are too many groups to start another

    def add(self, entries: Iterable[Entry]) -> None:
        pairs = Counter((each.job, each.system_id) for each in (read(e.data) for e in entries))
        for (name, tenant), count in pairs.items():
            name = clip(name, GROUP_NAME_LENGTH)
            tenant = tenant and clip(tenant, GROUP_NAME_LENGTH)
            self._count(self._sizes, (name, tenant), count)
            self._count(self._names, name, count)
            self._count(self._tenants, tenant, count)

    def groups(self) -> list[JobGroup]:
        """The largest first, as in the next two."""
        return [JobGroup(*pair, size) for pair, size in self._sizes.most_common()]

    def by_name(self, limit: int | None = None) -> list[tuple[str, int]]:
        return self._names.most_common(limit)

    def by_tenant(self, limit: int | None = None) -> list[tuple[str | None, int]]:
        return self._tenants.most_common(limit)

    def _count(self, counter: Counter[_Key], key: _Key, count: int) -> None:
        if len(counter) < self._most_groups or key in counter:
            counter[key] += count
        else:
            self.complete = False


def walk_pending(store: Store, queue: str, likely_tenant: str = "") -> PendingWalk:
    """The tenant that has waited longest comes first, or else the likely one.

    The others are read even if system_id names the tenant, since --fair-by may have been another
    field when some jobs were sorted.
    """
    first = likely_tenant.encode(errors="replace") or None

    def tenants() -> list[bytes]:
        return sorted(store.tenants.names(queue), key=lambda name: name != first)

    return store.waiting.walk_pending(queue, tenants)


class Selection(NamedTuple):
    """Waiting jobs of one queue: the first `limit` that match, in the order of their walk."""

    store: Store
    queue: str
    kind: WaitingKind
    filter: Filter
    limit: int | None = None

    def walk(self) -> Walk | PendingWalk:
        """Give it to one of the next two methods. Its `read` and `total` are their progress."""
        if self.kind == "pending":
            return walk_pending(self.store, self.queue, self.filter.system_id)
        return self.store.walk(self.queue, self.kind)

    def pages(self, walk: Walk | PendingWalk) -> Iterator[list[Entry]]:
        """The selected jobs of each call to Redis, which may be none."""
        matches, left = matcher(self.filter), self.limit
        for page in walk:
            found = [entry for entry in page if matches(entry.data)][:left]
            yield found
            if left is not None:
                left -= len(found)
                if left == 0:
                    return

    def change(
        self,
        walk: Walk | PendingWalk,
        action: WaitingAction,
        outcome: ActionOutcome,
        chosen: Chosen,
    ) -> Iterator[None]:
        """Delete or run those of the chosen jobs that still wait. Yields after each call."""
        left, most = chosen.counts(), min(self.limit or len(chosen), len(chosen))
        for page in walk.with_repeats() if isinstance(walk, PendingWalk) else walk:
            jobs = _among(page, left)[: most - outcome.done]
            for changed in self._apply(walk, action, jobs, outcome) if jobs else [[]]:
                for entry in changed:
                    left[hash(entry.data)] -= 1
                yield
            if outcome.done == most:
                return

    def _apply(
        self,
        walk: Walk | PendingWalk,
        action: WaitingAction,
        jobs: list[Entry],
        outcome: ActionOutcome,
    ) -> Iterator[list[Entry]]:
        if isinstance(walk, Walk):
            return self.store.waiting.move_delayed(self.queue, action, walk, jobs, outcome)
        if action != "delete":
            raise ValueError("only a delayed job can be run early")
        return self.store.waiting.delete_pending(self.queue, walk, jobs, outcome)


def _among(page: list[Entry], left: Counter[int]) -> list[Entry]:
    """The entries whose hashes are in `left`, and of identical ones as many as it counts."""
    found, taken = [], dict[int, int]()
    for entry in page:
        if (count := taken.get(key := hash(entry.data), 0)) < left.get(key, 0):
            taken[key] = count + 1
            found.append(entry)
    return found
