"""A record, in the words that the commands and the dashboard both use."""

import msgspec

from qwp.admin.display import clip
from qwp.records import Record, Status

CANCELLED_IN_LIST = "it stays in {} until a worker drops it"


def state(record: Record) -> str:
    """Its state, or `cancelling` from a cancel until it has ended."""
    status = record.status
    return "cancelling" if record.cancel_requested and not status.ended else status.state


def is_cancelled(record: Record | None) -> bool:
    """Whether a waiting job will never start."""
    return record is not None and state(record) in ("cancelled", "cancelling")


def predicate(record: Record) -> str:
    """As in `is running` or `has failed`."""
    shown = state(record)
    return f"{'has' if shown in ('succeeded', 'failed') else 'is'} {shown}"


def percent(fraction: float) -> str:
    """Rounded down, so that only what is complete shows 100%."""
    return f"{int(round(fraction * 100, 6))}%"


def progress(status: Status, length: int) -> str:
    """As in `40%, row 4,000`. Empty for a job that has reported nothing."""
    if not (status.progress or status.message):
        return ""
    return ", ".join(filter(None, (percent(status.progress), clip(status.message, length))))


def counts(batch: Status) -> dict[str, int]:
    """A batch's members, by what has become of them."""
    ended = {
        "succeeded": batch.succeeded,
        "failed": batch.failed,
        "cancelled": batch.cancelled,
        "unknown": batch.unknown,
    }
    return ended | {"not ended": max(batch.total - sum(ended.values()), 0)}


def first_line(error: str | None) -> str:
    return clip(next(iter((error or "").strip().splitlines()), ""), 160)


def result(status: Status, length: int, lines: int) -> tuple[str, bool]:
    """The result as JSON, and whether that is whole. It is indented if it then fits."""
    text = msgspec.json.encode(status.result).decode()
    if len(text) > length:
        return clip(text, length), False
    indented = msgspec.json.format(text)
    return indented if len(indented) <= length and indented.count("\n") < lines else text, True


def is_held_up(record: Record) -> bool:
    """Whether it is a batch that cannot queue its `then` job. Only such a batch has a message."""
    return record.is_batch and bool(record.status.message)


def when_then_is_queued(batch: Record) -> str:
    return "once that queue is mended" if is_held_up(batch) else "once they have all ended"


def not_queued_yet(batch: Record) -> str:
    """For someone who asks for its `then` job."""
    return f"The `then` job is not queued yet: batch {batch.status.id} has not ended."


def explanation(record: Record) -> str:
    """What its state means, where the word alone does not say."""
    shown = state(record)
    if is_held_up(record):
        return f"Its jobs have all ended, but {clip(record.status.message, 500)}."
    if shown == "cancelling" and record.is_batch:
        return "No more of its jobs will start. It ends when the running ones have stopped."
    if shown == "cancelling":
        return "It has been told to stop. A handler that does not check runs to its end."
    if shown == "cancelled" and record.expires_in is None:  # the expiry starts when it leaves
        return "It will never start. It stays in its list until a worker drops it."
    if shown == "unknown":
        return "It left its queue with no report, as when PHP or an older worker takes a job."
    return ""
