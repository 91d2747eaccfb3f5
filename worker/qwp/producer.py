"""What a Client shares with the integrations and `qwp.testing`. None of it is public."""

import contextlib
import logging
import math
from collections.abc import Iterator

from qwp import hooks, late_store
from qwp import job as jobs
from qwp.config.settings import Settings
from qwp.errors import InvalidJobError, QueueDisabledError, RedisError
from qwp.records import NewRecords

log = logging.getLogger("qwp")


class Producer:
    """Every push is checked and sent here."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, late_store.create(settings)

    def check(self, queue: str, delay: float, unique_key: str | None = None) -> None:
        if not self.settings.enabled:
            raise QueueDisabledError("the queue is disabled: QUEUE_ENABLED is 0")
        if not isinstance(queue, str) or not queue or queue != queue.strip() or queue == "*":
            raise InvalidJobError(f"{queue!r} cannot be the name of a queue")
        if not isinstance(delay, int | float) or not math.isfinite(delay):
            raise InvalidJobError(f"delay_seconds is a number, not {delay!r}")
        if unique_key is not None and not (isinstance(unique_key, str) and unique_key):
            raise InvalidJobError(f"unique_key is text that is not empty, not {unique_key!r}")

    def send(
        self,
        queue: str,
        batch: list[bytes],
        delay: float,
        unique_key: str | None,
        records: NewRecords | None = None,
        then_body: bytes | None = None,
    ) -> str:
        """Returns "" if the jobs were queued, or else what store/lua/push.lua says."""
        options = delay, unique_key, records, then_body
        if hooks.declared.push and batch:
            with _traced(queue, batch) as traced:
                answer = self.store.pushes.send(queue, traced, *options)
        else:
            answer = self.store.pushes.send(queue, batch, *options)
        try:
            self.store.queues.trim(queue, len(batch))
        # The jobs are already queued. If we raised, the caller might push them again.
        except RedisError as error:
            log.warning("could not trim %r: %s", queue, error)
        return answer


def id_as_text(job_id: object) -> str:
    """PHP's ids may be numbers."""
    if isinstance(job_id, str | int) and type(job_id) is not bool:
        return str(job_id).strip().encode(errors="replace").decode()
    raise InvalidJobError(f"a job's id is text, not {type(job_id).__name__}")


@contextlib.contextmanager
def _traced(queue: str, batch: list[bytes]) -> Iterator[list[bytes]]:
    """Enter the integrations' hooks, and give the batch with the headers that they have added."""
    first = jobs.decode(batch[0], queue)
    headers = first.headers
    with contextlib.ExitStack() as stack:
        for hook in hooks.declared.push:
            stack.enter_context(hook(first, len(batch), headers))
        traced = [jobs.rewrite(data, headers=headers) for data in batch] if headers else batch
        # Better a job with no trace than one that workers refuse.
        yield traced if max(map(len, traced)) <= jobs.MAX_BYTES else batch
