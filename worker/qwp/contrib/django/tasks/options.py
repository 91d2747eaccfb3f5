"""Reading a backend's entry in the TASKS setting."""

import functools
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from django.tasks.exceptions import InvalidTaskBackend

from qwp.client import Client, producer_of
from qwp.config.settings import PRODUCER_DECLARATIONS
from qwp.errors import QueueError
from qwp.producer import Producer
from qwp.records import MAX_KEEP
from qwp.shortcuts import default_client

_KEYS = "BACKEND", "QUEUES", "OPTIONS"
_CLIENT_OPTIONS = [setting.name for setting in PRODUCER_DECLARATIONS]
# Each with its default and its maximum. Django's own backends run a task once.
_NUMBERS = {"max_attempts": (1, 2**31 - 1), "keep_result": (86400, MAX_KEEP)}


class Options(NamedTuple):
    producer: Producer
    max_attempts: int
    keep_result: int


def read_options(alias: str, params: Mapping[str, Any]) -> Options:
    """Raises InvalidTaskBackend. It does not connect to Redis."""
    if unknown := [key for key in params if key not in _KEYS]:
        raise InvalidTaskBackend(f"TASKS[{alias!r}] takes {', '.join(_KEYS)}, not {unknown[0]!r}")
    try:
        given = _by_name(params.get("OPTIONS") or {})
        numbers = {name: _number(name, given.pop(name, None)) for name in _NUMBERS}
        client = _client(**given) if given else default_client()
        return Options(producer_of(client), **numbers)
    except (QueueError, ValueError) as error:
        raise InvalidTaskBackend(f"TASKS[{alias!r}]['OPTIONS']: {error}") from None


def _by_name(options: object) -> dict[str, Any]:
    """Django's settings are usually in capitals, and ours are not, so either will do."""
    if not isinstance(options, Mapping):
        raise ValueError(f"it must be a dict, not {type(options).__name__}")
    known, named = [*_NUMBERS, *_CLIENT_OPTIONS], {}
    for key, value in options.items():
        name = str(key).lower()
        if name not in known:
            raise ValueError(f"there is no option {key!r}; there are {', '.join(known)}")
        if name in named:
            raise ValueError(f"{name} is given twice")
        if isinstance(value, timedelta) and name == "keep_result":
            value = value.total_seconds()
        if not isinstance(value, str | int | float | None):
            raise ValueError(f"{name} must be text or a number, not {type(value).__name__}")
        named[name] = value
    return named


def _number(name: str, given: str | float | None) -> int:
    default, maximum = _NUMBERS[name]
    if given is None:
        return default
    text = str(given).strip().removesuffix(".0")  # it may come from a variable
    if not (text.isdecimal() and 1 <= int(text) <= maximum):
        raise ValueError(f"{name} must be a whole number from 1 to {maximum}, not {given!r}")
    return int(text)


@functools.cache
def _client(**settings: Any) -> Client:
    """Django makes a backend for each thread and each async request. They share connections."""
    return Client(**settings)
