"""A job, and its JSON as PHP writes and reads it."""

import base64
import math
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import astuple

from qwp import payloads
from qwp.errors import InvalidJobError, summarize
from qwp.records import Status, Tracker, ended_batch

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 256  # PHP's json_decode stops at 512
DEFAULT_MAX_ATTEMPTS = 3
MAX_RESULT_BYTES = 2**20
KEEP_RESULT_MARK = b'keep_result"'  # a job without these bytes has not asked for a record

_decode = msgspec.json.Decoder().decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode
_TOO_DEEP = f"the job nests deeper than the limit of {MAX_DEPTH} levels"
_ALL_DONE = 1.001  # a sum of fractions may come to a little over 1
_SERIALIZERS = {
    rb'[saO]:\d+:["{]': "PHP serializer",
    rb"\x00\x00\x00[\x01\x02]": "igbinary serializer",
    rb'"\{': "JSON serializer",
    rb"[\xd9-\xdb].{1,4}\{": "msgpack serializer",
}

# An executor replaces this with the flag that its supervisor sets.
worker_is_stopping: Sequence[float] = (0,)
# The payload fields that name a tenant. An executor adds that of --fair-by.
tenant_fields = ["system_id"]


class Job(msgspec.Struct, frozen=True, gc=False):
    """One job. `attempts` counts those that have failed, so it is 0 on the first run."""

    id: str
    queue: str
    job: str
    payload: Any
    attempts: int
    max_attempts: int
    created_at: float | None
    system_id: str | None
    raw: dict[str, Any]
    data: bytes

    @property
    def headers(self) -> dict[str, str]:
        """What the producer sent beside the payload, such as `traceparent`."""
        headers = self.raw.get("headers")
        if type(headers) is not dict:  # PHP writes an empty map as []
            return {}
        return {
            name: value if type(value) is str else _encode(value).decode()
            for name, value in headers.items()
            if value is not None
        }

    @property
    def stopping(self) -> bool:
        """True once the worker has been told to stop or restart."""
        return bool(worker_is_stopping[0])

    @property
    def cancelled(self) -> bool:
        """True once the job has been cancelled. If it has seen that, it ends as cancelled."""
        return False

    @property
    def batch(self) -> Status | None:
        """In a batch's `then` job: how the batch has ended."""
        return ended_batch(self.raw.get("batch"))

    def progress(self, fraction: float, message: str = "") -> None:
        """Say how far the job is, from 0 to 1. It does no I/O, so call it as often as you like."""
        if not 0 <= fraction <= _ALL_DONE:
            raise _bad_fraction(fraction)

    def __repr__(self) -> str:
        return f"Job(id={self.id!r}, queue={self.queue!r}, job={self.job!r})"  # no payload in logs


class FollowedJob(Job, frozen=True, gc=False):
    """One that has a record."""

    tracker: Tracker

    @property
    def cancelled(self) -> bool:
        if cancelled := self.tracker.cancelled:
            self.tracker.noticed = True
        return cancelled

    def progress(self, fraction: float, message: str = "") -> None:
        if not 0 <= fraction <= _ALL_DONE:
            raise _bad_fraction(fraction)
        self.tracker.update = float(fraction), "" if message is None else str(message)


def followed(job: Job) -> FollowedJob:
    return FollowedJob(*astuple(job), Tracker())  # type: ignore[call-arg]


def _bad_fraction(fraction: float) -> ValueError:
    return ValueError(f"progress is a fraction from 0 to 1, such as done / total, not {fraction!r}")


def decode(data: bytes, queue: str) -> Job:
    """Read an entry of `queue`, or raise InvalidJobError that says why it is not a job."""
    try:
        raw = _decode(data)
    except RecursionError:
        raise InvalidJobError(f"unreadable job: {_TOO_DEEP}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidJobError(_why_unreadable(data, f"it is not valid JSON ({error})")) from None
    if type(raw) is not dict:
        raise InvalidJobError(_why_unreadable(data, "it is not a JSON object"))
    if len(data) > 2 * MAX_DEPTH and _many_brackets(data) and _too_deep(raw):
        raise InvalidJobError(f"unreadable job: {_TOO_DEEP}")
    get = raw.get
    name, payload, created_at = get("job"), get("payload"), get("created_at")
    if type(name) is not str:
        raise InvalidJobError('unreadable job: it has no "job" field that names its handler')
    if payload is None or payload == []:  # PHP cannot tell an empty map from an empty list
        payload = {}
    system_id = payload.get("system_id") if type(payload) is dict else None
    if system_id is not None:
        if type(system_id) is float and system_id.is_integer() and abs(system_id) < 2**53:
            system_id = int(system_id)  # 768.0 is tenant 768, as it is to --fair-by
        system_id = str(system_id) or None
    attempts, max_attempts = get("attempts"), get("max_attempts")
    return Job(
        str(get("id", "")),
        queue,
        name,
        payload,
        attempts if type(attempts) is int else as_int(attempts, 0),
        max_attempts if type(max_attempts) is int else as_int(max_attempts, DEFAULT_MAX_ATTEMPTS),
        created_at
        if type(created_at) is int and 0 < created_at < 1e11
        else as_timestamp(created_at),
        system_id,
        raw,
        data,
    )


def as_int(value: Any, default: int) -> int:
    """A count that PHP may have written as 5, 5.0 or "5"."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return default


def as_timestamp(value: Any) -> float | None:
    """Unix seconds from a number or a date. A date without a zone is UTC."""
    try:
        seconds = float(value)
    except (TypeError, OverflowError):
        return None
    except ValueError:
        try:
            date = datetime.fromisoformat(value)
        except ValueError:
            return None
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return seconds if 0 <= seconds < 10**11 else None


def _many_brackets(data: bytes) -> bool:
    return data.count(b"{") + data.count(b"[") > MAX_DEPTH


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _why_unreadable(data: bytes, otherwise: str) -> str:
    if not data:
        return "unreadable job: it is empty, as when PHP's json_encode meets text that is not UTF-8"
    for pattern, serializer in _SERIALIZERS.items():
        if re.match(pattern, data, re.DOTALL):
            return (
                f"unreadable job: it is wrapped by the phpredis {serializer}; "
                "the producer must push plain JSON (Redis::SERIALIZER_NONE)"
            )
    return f"unreadable job: {otherwise}"


def new(
    queue: str,
    name: str,
    payload: Any,
    max_attempts: int,
    unique_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    keep: int | None = None,
    job_id: str = "",
) -> tuple[str, bytes]:
    """The id and JSON of a new job, or InvalidJobError if PHP could not read it."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidJobError(f"a job's name is text that is not empty, not {name!r}")
    if type(max_attempts) is not int or max_attempts < 1:
        raise InvalidJobError(f"max_attempts is a whole number from 1, not {max_attempts!r}")
    job_id = job_id or os.urandom(16).hex()
    fields = {
        "id": job_id,
        "queue": queue,
        "job": name,
        "payload": {} if payload is None else payload,
        "attempts": 0,
        "max_attempts": max_attempts,
        "created_at": int(time.time()),
    }
    # These come first, so that scripts see them without parsing.
    if keep is not None:
        fields = {"id": job_id, "keep_result": keep, **fields}
    if unique_key is not None:
        fields = {"unique_key": unique_key, **fields}
    if headers is not None:
        fields["headers"] = _checked_headers(headers)
    return job_id, _write(fields)


def with_payload(data: bytes, payload: Any) -> bytes:
    """The job with another payload, or InvalidJobError if `new` would refuse that."""
    fields = _decode_fields(data)
    written = _write(fields | {"payload": payload})
    if not payloads.has_fixed_fields(payload):
        return written
    # A type seldom declares the tenant's field, and the job would lose it by passing through one.
    old, new = _decode(data).get("payload"), _decode(written)["payload"]
    if type(old) is not dict or type(new) is not dict:
        return written
    lost = {name: old[name] for name in tenant_fields if name in old and name not in new}
    return _write(fields | {"payload": new | lost}) if lost else written


def _checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise InvalidJobError(f"headers are a dict of text, not {type(headers).__name__}")
    for name, value in headers.items():
        if not (isinstance(name, str) and isinstance(value, str)):
            raise InvalidJobError(f"a header's name and value are text, and {name!r} is not")
    return dict(headers)


def _write(fields: dict[str, Any]) -> bytes:
    payload = fields["payload"]
    typed = not isinstance(payload, (dict, list, tuple))
    if typed and not payloads.is_model(payload):
        raise InvalidJobError(
            f"a payload is a dict or a list, not {type(payload).__name__}; "
            "an instance of a dataclass, a msgspec Struct or a pydantic model will do too"
        )
    try:
        data = None if typed else _encode_if_builtin(fields, payload)
        if data is None:
            fields = payloads.encodable(fields, typed)
            payload = fields["payload"]
            if typed and not (isinstance(payload, dict | list) or payloads.is_model(payload)):
                raise TypeError("its model gives a single value, not an object or a list")
            data = _encode(fields)
    except RecursionError:
        raise InvalidJobError(_TOO_DEEP) from None
    except UnicodeEncodeError:
        raise InvalidJobError("the job holds a lone surrogate, which PHP cannot read") from None
    except (TypeError, ValueError, OverflowError, msgspec.EncodeError) as error:
        raise InvalidJobError(f"the payload cannot be written as JSON: {error}") from None
    if len(data) > MAX_BYTES:
        raise InvalidJobError(f"the job is {len(data)} bytes, over the limit of {MAX_BYTES}")
    if len(data) > 2 * MAX_DEPTH and _many_brackets(data) and _too_deep(_decode(data)):
        raise InvalidJobError(_TOO_DEEP)
    # msgspec writes NaN as null, which would change the payload silently.
    if b"null" in data and not _finite(msgspec.to_builtins(payload)):
        raise InvalidJobError("the payload holds NaN or Infinity, which JSON cannot carry")
    return data


def _encode_if_builtin(whole: Any, users_part: Any) -> bytes | None:
    try:
        return _encode(whole) if payloads.is_builtin(users_part) else None
    except TypeError:  # a key such as None, or a job's name of a subclass of str
        return None


def _finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


def encode_result(value: Any) -> bytes:
    """What a handler has returned, as JSON; or InvalidJobError that says why it is not kept."""
    try:
        plain, data = value, _encode_if_builtin(value, value)
        if data is None:
            data = _encode(plain := payloads.encodable(value, payloads.is_model(value)))
        # A msgspec.Raw may hold anything, and `status` must be able to read it.
        read_back = _decode(data) if len(data) <= MAX_RESULT_BYTES else None
        if len(data) > MAX_RESULT_BYTES:
            problem = f"it is {len(data)} bytes, over the limit of {MAX_RESULT_BYTES}"
        elif _many_brackets(data) and _too_deep([read_back]):
            problem = f"it nests deeper than the limit of {MAX_DEPTH} levels"
        elif b"null" in data and not _finite(msgspec.to_builtins(plain)):
            problem = "it holds NaN or Infinity, which JSON cannot carry"
        else:
            return data
    except BaseException as error:  # a model's own code may raise anything, and the job is done
        reason = summarize(error)[:500].encode(errors="backslashreplace").decode()
        problem = f"it cannot be written as JSON: {reason}"
    raise InvalidJobError(f"the result was not kept: {problem}")


def rewrite(data: bytes, drop: Iterable[str] = (), **changes: Any) -> bytes:
    """The job with some fields changed or dropped. Every other value keeps its bytes."""
    fields: dict[str, Any] = _decode_fields(data)
    for name in drop:
        fields.pop(name, None)
    return _encode(fields | changes)


def wrap_unreadable(data: bytes, queue: str, reason: str, now: float) -> bytes:
    """Wrap an unreadable entry's bytes in a valid job, so that PHP can read it in `failed`."""
    try:
        kept = {"raw": data.decode()}
    except UnicodeDecodeError:
        kept = {"raw_base64": base64.b64encode(data).decode()}
    fields = {"id": os.urandom(16).hex(), "queue": queue, "job": "", "payload": []}
    return _encode(
        {**fields, "unreadable": True, "last_error": reason, "failed_at": int(now), **kept}
    )
