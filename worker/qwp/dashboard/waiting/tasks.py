"""Work that may outlast its request. Each task has a thread, and pages find it again by its id."""

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple, TypeVar

from qwp.errors import RedisError

log = logging.getLogger("qwp")

TaskState = Literal["running", "finished", "stopped", "unwatched", "exiting", "failed"]

_MOST_JOBS_KEPT = 5_000_000  # by ended tasks, at 8 bytes each
_FORGET_AFTER = 3600.0  # seconds unwatched, for a read
_GIVE_WAY_AFTER = 2.0  # seconds unwatched; a page that shows progress asks twice a second
_EXIT_PATIENCE = 5.0  # seconds, well within the 30 that Kubernetes gives a pod


class Lane(NamedTuple):
    """A sort of task, with limits of its own so that no sort crowds out another."""

    name: str
    most_running: int
    most_kept: int
    unwatched_seconds: float | None = None  # it stops when nobody has looked for so long


READS = Lane("searches and counts", most_running=3, most_kept=40, unwatched_seconds=300)
SINGLE_CHANGES = Lane("actions on single jobs", most_running=4, most_kept=100)
BULK_CHANGES = Lane("actions on many jobs", most_running=2, most_kept=100)
HUGE = 100_000  # jobs. Changing a million takes about 100 MB.
HUGE_CHANGES = Lane(f"actions on over {HUGE:,} jobs", most_running=1, most_kept=100)


class BusyError(Exception):
    """As many tasks are running as a lane allows."""


class TaskStatus(NamedTuple):
    """Take it before reading a task's results: if the task had ended by then, they are final."""

    state: TaskState
    stopping: bool
    read: int
    total: int
    error: str


class Task:
    """A subclass gives `_steps`. Requests read its results meanwhile, so it replaces them whole."""

    lane = READS
    subject: object = None  # equal for tasks that do the same

    def __init__(self) -> None:
        self.id = secrets.token_hex(8)
        self.started_at = time.time()
        self.ended_at: float | None = None
        self.read = self.total = 0  # its progress, in entries
        self._state: TaskState = "running"
        self._stop_as: TaskState | None = None
        self._error = ""
        self._watched_at = time.monotonic()
        self._ended = threading.Event()

    @property
    def running(self) -> bool:
        return self._state == "running"

    @property
    def stopping(self) -> bool:
        return self.running and self._stop_as is not None

    @property
    def jobs_kept(self) -> int:
        return 0

    def status(self) -> TaskStatus:
        return TaskStatus(self._state, self.stopping, self.read, self.total, self._error)

    def watch(self) -> None:
        self._watched_at = time.monotonic()

    def unwatched_for(self) -> float:
        return time.monotonic() - self._watched_at

    def stop(self, state: TaskState = "stopped") -> None:
        """It stops once the call to Redis that is under way has been answered."""
        self._stop_as = self._stop_as or state

    def wait(self, seconds: float) -> bool:
        """Returns whether it has ended."""
        return self._ended.wait(seconds)

    def run(self) -> None:
        try:
            state = self._take_steps()
        except RedisError as error:
            state, self._error = "failed", str(error)
        except Exception:
            log.exception("dashboard: a background task failed")
            state, self._error = "failed", "The dashboard failed. Its log has the cause."
        self.ended_at, self._state = time.time(), state
        self.report()
        self._ended.set()

    def report(self) -> None:
        """Called at its end, and also if the dashboard exits first."""

    def _steps(self) -> Generator[None]:
        """Do the work, and yield wherever it may be stopped."""
        raise NotImplementedError

    def _take_steps(self) -> TaskState:
        patience = self.lane.unwatched_seconds
        with contextlib.closing(self._steps()) as steps:
            for _ in steps:
                if patience is not None and self.unwatched_for() > patience:
                    self.stop("unwatched")
                if self._stop_as:
                    return self._stop_as
        return "finished"


_Task = TypeVar("_Task", bound=Task)


class Tasks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: dict[str, Task] = {}

    def start(self, task: Task) -> None:
        """Raises BusyError if there is no room for it."""
        with self._lock:
            peers = [each for each in self._tasks.values() if each.lane == task.lane]
            peers.sort(key=Task.unwatched_for)
            _make_way(task.lane, [each for each in peers if each.running])
            for surplus in _surplus(task.lane, [each for each in peers if not each.running]):
                del self._tasks[surplus.id]
            threading.Thread(target=task.run, name="task", daemon=True).start()
            self._tasks[task.id] = task

    def get(self, task_id: str, kind: type[_Task]) -> _Task | None:
        """Asking for a task counts as watching it."""
        task = self._tasks.get(task_id)
        if not isinstance(task, kind):
            return None
        task.watch()
        return task

    def all(self, kind: type[_Task]) -> list[_Task]:
        """The newest first."""
        with self._lock:
            return [each for each in reversed(self._tasks.values()) if isinstance(each, kind)]

    def forget_unused(self) -> None:
        with self._lock:
            for task in list(self._tasks.values()):
                if task.lane == READS and not task.running and task.unwatched_for() > _FORGET_AFTER:
                    del self._tasks[task.id]

    def shut_down(self) -> None:
        """Stop every task, and have each change say how far it got, even if Redis is silent."""
        tasks, deadline = self.all(Task), time.monotonic() + _EXIT_PATIENCE
        for task in tasks:
            task.stop("exiting")
        for task in tasks:
            if task.lane != READS and not task.wait(deadline - time.monotonic()):
                task.report()


def _make_way(lane: Lane, running: list[Task]) -> None:
    """A read whose page has been left gives way. `running` has the last watched first."""
    going_on = [task for task in running if not task.stopping]
    if len(running) < lane.most_running:
        return
    # One that is stopping keeps its thread while Redis is silent, so those are bounded too.
    if lane.unwatched_seconds is not None and len(running) < 2 * lane.most_running:
        if len(going_on) < lane.most_running:
            return
        if going_on[-1].unwatched_for() > _GIVE_WAY_AFTER:
            going_on[-1].stop("unwatched")
            return
    raise BusyError(
        f"The dashboard is at its limit for {lane.name}: {lane.most_running} at a time."
    )


def _surplus(lane: Lane, ended: list[Task]) -> Iterator[Task]:
    """Those to forget before another starts. `ended` has the last watched first."""
    jobs = 0
    for place, task in enumerate(ended, 1):
        jobs += task.jobs_kept
        if place >= lane.most_kept or (task.jobs_kept and jobs > _MOST_JOBS_KEPT):
            yield task
