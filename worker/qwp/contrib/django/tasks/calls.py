"""A task's arguments as a job's payload, and what its record keeps of the call. Pure."""

from typing import Any

import msgspec
from django.utils.json import normalize_json

from qwp.errors import PermanentError

# Keyword arguments are the payload's own fields, so that --fair-by, filters and schedules see them.
POSITIONAL = "*args"


class Call(msgspec.Struct, omit_defaults=True):
    """A record's `details`. It outlives the job, which is gone once it has succeeded."""

    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    backend: str = ""
    enqueued_at: float | None = None
    run_after: float | None = None

    @classmethod
    def read(cls, details: str | None) -> "Call":
        """A job that `enqueue` did not push has no details."""
        return msgspec.json.decode(details, type=cls) if details else cls()


def to_payload(args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Raises TypeError for what is not JSON, as Django's own backends do."""
    if POSITIONAL in kwargs:
        raise TypeError(f"a task cannot take a keyword argument named {POSITIONAL!r}")
    return normalize_json({POSITIONAL: args, **kwargs} if args else kwargs)


def from_payload(payload: Any) -> tuple[list[Any], dict[str, Any]]:
    if type(payload) is dict and type(args := payload.get(POSITIONAL, [])) is list:
        return args, {name: value for name, value in payload.items() if name != POSITIONAL}
    raise PermanentError(
        f"a task's payload is an object of keyword arguments, with any others in {POSITIONAL!r}"
    )
