"""One schedule. cronsim is imported on first use, so a worker without schedules never loads it."""

import hashlib
from collections.abc import Iterable
from typing import Any, Self

import msgspec

from qwp import job as jobs
from qwp.errors import InvalidJobError, InvalidScheduleError

MAX_SCHEDULES = 1000  # in one application's code, or one pool's spec
MAX_JOB_BYTES = 64 * 2**10
MAX_TOTAL_BYTES = 2**20
_MAX_EXPRESSION = 256
_ANY_TIME = 1_800_000_000


class Schedule(msgspec.Struct, frozen=True):
    """Make one with `parse`. Two that are equal are one schedule, whoever declares them."""

    cron: str
    queue: str
    job: str
    payload: str  # as JSON
    timezone: str

    @classmethod
    def parse(
        cls, cron: str, queue: str, job: str, payload: Any = None, timezone: str = "UTC"
    ) -> Self:
        """Check and normalize what a user wrote. InvalidScheduleError names what is wrong."""
        try:
            if not isinstance(queue, str) or queue.strip() in ("", "*"):
                raise InvalidScheduleError(f"{queue!r} cannot be the name of a queue")
            queue = str.strip(queue)
            _, data = jobs.new(queue, job, payload, jobs.DEFAULT_MAX_ATTEMPTS)
            if len(data) > MAX_JOB_BYTES:
                raise InvalidScheduleError(
                    f"the job is {len(data)} bytes, over a schedule's limit of {MAX_JOB_BYTES}"
                )
            fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
            written = bytes(fields["payload"]).decode()
            schedule = cls(_expression(cron), queue, str.strip(job), written, _zone(timezone))
            schedule.next_tick(_ANY_TIME)
            return schedule
        except (InvalidJobError, InvalidScheduleError) as error:
            raise InvalidScheduleError(f"cannot schedule {job!r}: {error}") from None

    @property
    def id(self) -> str:
        """12 hex digits, which any edit changes. The order of a payload's keys does not."""
        fields = self.cron, self.timezone, self.queue, self.job, msgspec.json.decode(self.payload)
        text = msgspec.json.encode(fields, order="sorted")
        return hashlib.blake2s(text, digest_size=6).hexdigest()

    def next_tick(self, after: float) -> int:
        """The first tick that is later than `after`. Both are Unix seconds."""
        from qwp import cron

        if not cron.is_zone(self.timezone):  # another machine has declared it
            raise InvalidScheduleError(f'this machine lacks the time zone "{self.timezone}"')
        tick = cron.next_firing(self.cron, self.timezone, after)
        if tick is None:  # it names only an hour that the clocks skip
            raise InvalidScheduleError(f'"{self.cron}" never fires in {self.timezone}')
        return tick

    def new_job(self) -> tuple[str, bytes]:
        """The id and JSON of a tick's job. Its unique_key lets the next tick find it waiting."""
        unique_key = f"schedule:{self.id}"
        job_id, data = jobs.new(self.queue, self.job, None, jobs.DEFAULT_MAX_ATTEMPTS, unique_key)
        return job_id, jobs.rewrite(data, payload=msgspec.Raw(self.payload))


def check_together(schedules: Iterable[Schedule]) -> tuple[Schedule, ...]:
    """The schedules without repeats; or InvalidScheduleError if they are too many or too large."""
    unique = tuple({schedule.id: schedule for schedule in schedules}.values())
    if len(unique) > MAX_SCHEDULES:
        raise InvalidScheduleError(f"{len(unique)} schedules are over the limit of {MAX_SCHEDULES}")
    if (size := len(msgspec.json.encode(unique))) > MAX_TOTAL_BYTES:
        raise InvalidScheduleError(
            f"the schedules are {size} bytes together, over the limit of {MAX_TOTAL_BYTES}"
        )
    return unique


def _expression(written: object) -> str:
    from qwp import cron

    if not isinstance(written, str):
        raise InvalidScheduleError(f'a cron expression is text, as "0 2 * * *", not {written!r}')
    expression = cron.normalize(written)
    if len(expression) > _MAX_EXPRESSION:
        raise InvalidScheduleError(f"the cron expression is over {_MAX_EXPRESSION} characters")
    if error := cron.expression_error(expression):
        raise InvalidScheduleError(f'the cron expression "{written}" {error}')
    return expression


def _zone(written: object) -> str:
    from qwp import cron

    if zone := cron.find_zone(str(written)):  # str() also gives a ZoneInfo's name
        return zone
    raise InvalidScheduleError(f'"{written}" is not a time zone such as Europe/Lisbon')
