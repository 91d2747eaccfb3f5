"""What a supervisor and its executors tell each other, as lines of JSON over pipes."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from qwp.config.settings import Settings
from qwp.pipes import write_all
from qwp.schedules import Schedule
from qwp.telemetry.outcome import Outcome

JobEvent = Literal["recovered", "timeout", "crash", "trimmed", "forwarded", "cancelled"]
HookKind = Literal["failure", "worker_error", "shutdown"]
# Of a failed attempt. "cancelled": it raised CancelledError, but not at its timeout.
Cause = Literal["raised", "cancelled", "timeout", "crash", "no handler", "unreadable"]


class ExecutorConfig(msgspec.Struct):
    """The one line that an executor reads. When the pipe then closes, it drains."""

    settings: Settings
    worker: str  # its id
    name: str  # the worker's name in logs
    executor: int  # its number within the worker
    slots_descriptor: int
    reports_descriptor: int
    lifeline_descriptor: int
    failures_descriptor: int
    suspect: tuple[str, str] | None  # queue and token, if it is started to run this one job
    metrics_descriptor: int | None  # for the application's metrics; None with no --metrics-port

    @property
    def concurrency(self) -> int:
        return 1 if self.suspect else self.settings.concurrency


class Failure(msgspec.Struct, gc=False):
    """A spent attempt, for the application's hooks."""

    queue: str
    token: str  # of the attempt
    body: str  # the job as it is after it
    cause: Cause
    reason: str
    final: bool  # the job has moved to `failed`
    hooks_done: int = 0
    cut_short: bool = False  # an executor has already died while it ran the next hook

    @property
    def is_worker_error(self) -> bool:
        return self.cause != "raised"


class Report(msgspec.Struct, omit_defaults=True, gc=False):
    """News for the supervisor: what happened to jobs, or that an executor is ready or exiting."""

    outcomes: Sequence[Outcome] = ()
    events: Sequence[tuple[JobEvent, str, int]] = ()  # what happened, in which queue, how often
    # Queue and duration of the runs that were no attempt, such as those that raised Retry.
    other_runs: Sequence[tuple[str, float]] = ()
    handlers: dict[str, float] | None = None  # sent once they have loaded: name -> retry delay
    hooks: Sequence[HookKind] = ()  # sent with `handlers`: those that the application has
    schedules: Sequence[Schedule] = ()  # sent with `handlers`
    load_error: str = ""
    startup_error: str = ""  # an on_startup hook raised
    # With these three, the supervisor knows which hooks are still due if the executor dies.
    failures: Sequence[Failure] = ()  # those that it is about to settle
    hook_ended: str = ""  # the token of a failure, one of whose hooks has ended
    failure_done: str = ""  # the token of a failure that needs no more hooks
    any_isolated: bool = False  # it has handed suspects to the supervisor
    drain_reason: str = ""  # sent when it stops taking jobs
    exit_reason: str = ""  # sent when the executor holds no job and is about to exit


_encode = msgspec.json.Encoder().encode
read_reports = msgspec.json.Decoder(Report).decode_lines


def send(descriptor: int, message: ExecutorConfig | Failure | Report) -> None:
    write_all(descriptor, _encode(message) + b"\n")
