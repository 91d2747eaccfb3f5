"""Writing a batch's jobs. All are checked before any is pushed."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from qwp import job as jobs
from qwp.errors import InvalidJobError
from qwp.payloads import is_model
from qwp.records import BatchPart, NewRecords, recording

MAX_MEMBERS = 1_000_000


class Batch(NamedTuple):
    id: str
    members: list[bytes]
    records: NewRecords  # of the first part
    then_body: bytes | None

    def records_from(self, first: int) -> NewRecords:
        """For the part that begins with this member."""
        part = BatchPart(self.id, len(self.members), first)
        return replace(self.records, batch=part) if first else self.records


def new(
    queue: str,
    name: str,
    payloads: Iterable[Any],
    max_attempts: int,
    then: Sequence[Any] | None,
    headers: Mapping[str, str] | None,
    keep_result: object,
) -> Batch:
    if isinstance(payloads, dict) or is_model(payloads):
        raise InvalidJobError("push_batch takes a list of payloads, not one payload")
    if not (then is None or (isinstance(then, tuple | list) and len(then) in (2, 3))):
        raise InvalidJobError("then is a tuple: (queue, job) or (queue, job, payload)")
    keep, records = recording(name, keep_result)
    if not records:
        raise InvalidJobError(f"a batch needs a keep_result above 0, not {keep_result!r}")
    payloads = list(itertools.islice(payloads, MAX_MEMBERS + 1))
    if len(payloads) > MAX_MEMBERS:
        raise InvalidJobError(f"a batch has at most {MAX_MEMBERS} jobs; put more in each payload")
    batch_id = os.urandom(16).hex()

    def write(suffix: int | str, queue: str, name: str, payload: Any = None) -> bytes:
        job_id = f"{batch_id}-{suffix}"
        return jobs.new(queue, name, payload, max_attempts, None, headers, keep, job_id)[1]

    members = [write(number, queue, name, payload) for number, payload in enumerate(payloads)]
    if not members:
        write(0, queue, name)  # a bad name is refused however many payloads there are
    then_body = write("then", *then) if then else None
    part = BatchPart(batch_id, len(members), 0, *(then or ())[:2])
    return Batch(batch_id, members, replace(records, batch=part), then_body)
