"""What became of one attempt, as the metrics see it."""

import msgspec

STATUSES = ("success", "failed_retry", "failed_terminal")


class Outcome(msgspec.Struct, array_like=True, gc=False):
    queue: str
    job_name: str
    status: str  # one of STATUSES
    system_id: str | None
    attempt: int
    duration: float
    wait: float | None
    finished_at: float
