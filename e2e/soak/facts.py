"""Everything that the audit judges. Times are Unix seconds on the cluster's clock."""

from msgspec import Struct

MAX_ATTEMPTS = 2  # of every job
MAIN, STEADY, TICKS = "main", "steady", "ticks"  # the queues; the first two name their pools too
REQUEUES = {MAIN: 0, STEADY: 1}  # so bad jobs end in `failed` in one, and `exhausted` in the other
SCHEDULES = ("code", "spec")
HARMFUL = ("crash", "hang", "hold_gil", "hang_async")
UNREADABLE = "unreadable"


class Job(Struct, gc=False):
    """As it was pushed. A million ids would be bulky, so the evidence names a job by its `n`."""

    n: int
    queue: str
    name: str  # its handler's, or UNREADABLE
    fail_times: int = 0
    id: str = ""

    @property
    def is_bad(self):
        return self.fail_times >= MAX_ATTEMPTS or self.name in HARMFUL or self.name == UNREADABLE


class Batch(Struct):
    members: list[int]
    then: int


class Process(Struct, frozen=True):
    """An executor."""

    id: str
    pod: str
    pid: int
    version: str
    supervisor: str


class Run(Struct, gc=False):
    process: Process
    attempts: int
    began: float
    ended: float | None = None  # None if its handler was cut off


class Sample(Struct):
    """Resident memory in bytes, after an executor has started so many runs."""

    process: Process
    runs: int
    executor: int
    supervisor: int


class Tick(Struct, frozen=True):
    schedule: str
    job_id: str
    queued_at: float


class BatchEnding(Struct, frozen=True):
    """What a `then` job was told."""

    state: str
    total: int
    succeeded: int
    failed: int


class Kill(Struct, frozen=True):
    cause: str
    pod: str
    pid: int | None  # None is every process of the pod
    began: float
    ended: float


class Outage(Struct, frozen=True):
    """A time in which the pods could not use Redis."""

    began: float
    ended: float


class Failure(Struct):
    """An entry of a queue's `failed` or `exhausted`."""

    n: int | None  # None for a tick's job
    place: str
    reason: str


class Key(Struct):
    name: str
    entries: int  # a string has one
    bytes: int
    ttl: float | None


class Facts(Struct):
    # What the soak did.
    jobs: list[Job] = []  # by n
    batches: list[Batch] = []
    kills: list[Kill] = []
    outages: list[Outage] = []
    scheduled: tuple[float, float] = (0, 0)  # between these times the schedules were in force
    last_worked: float = 0  # no worker is known to have run after this
    # What the handlers wrote. A tick's job has no n, so its runs are under its id.
    runs: dict[int | str, list[Run]] = {}
    samples: list[Sample] = []
    ticks: set[Tick] = set()
    batch_endings: dict[int, set[BatchEnding]] = {}  # by the n of the `then` job
    # What Redis held in the end.
    failures: list[Failure] = []
    totals: dict[tuple[str, str], int] = {}  # by queue, and processed, failed or exhausted
    keys: list[Key] = []
    waited_for_ttls: float = 0  # seconds; a key with a shorter TTL should have gone
