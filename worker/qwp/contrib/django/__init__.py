"""Django: set it up, find each app's jobs.py, and treat connections as a request does."""

import contextlib
import inspect
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings
from django.core.cache import InvalidCacheBackendError, caches, close_caches
from django.db import connections, reset_queries, transaction
from django.utils.module_loading import autodiscover_modules, import_string

from qwp import hooks
from qwp.errors import HandlerLoadError
from qwp.job import DEFAULT_MAX_ATTEMPTS, Job
from qwp.shortcuts import prepare_push

if TYPE_CHECKING:
    from qwp.contrib.django.tasks.backend import TaskBackend as TaskBackend

__all__ = ["push_on_commit"]  # TaskBackend is public too, but it needs Django 6.0

_thread = threading.local()


def __getattr__(name: str) -> Any:
    """Load the backend only for a project whose TASKS setting names it."""
    if name != "TaskBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if django.VERSION < (6, 0):
        raise ImportError(f"{__name__}.TaskBackend needs Django 6.0, not {django.get_version()}")
    from qwp.contrib.django.tasks.backend import TaskBackend

    return TaskBackend


def push_on_commit(
    queue: str,
    job: str,
    payload: Any = None,
    max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    delay_seconds: float = 0,
    *,
    unique_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    keep_result: float | timedelta | None = None,
    using: str | None = None,
) -> str:
    """`qwp.push` once the transaction of the database `using` commits; outside one, at once.

    The job is checked now, so an invalid one raises while the transaction can still roll back.
    """
    options = max_attempts, delay_seconds, unique_key, headers, keep_result
    job_id, send = prepare_push(queue, job, payload, *options)
    transaction.on_commit(send, using)
    return job_id


def _as_a_request(_: Job) -> Iterator[None]:
    if not settings.configured:  # a plain unit test of a handler
        yield
        return
    # Only a test calls a job inside a transaction, and closing its connection would break it.
    in_transaction = [c for c in connections.all(initialized_only=True) if c.in_atomic_block]

    def close_old_connections() -> None:
        for connection in connections.all(initialized_only=True):
            if connection not in in_transaction:
                connection.close_if_unusable_or_obsolete()

    if not in_transaction:
        reset_queries()
    close_old_connections()
    _use_this_threads_caches()
    try:
        yield
    finally:
        close_old_connections()
        close_caches()


def _use_this_threads_caches() -> None:
    """Django keeps cache clients in the context, so each job would otherwise connect again."""
    if getattr(_thread, "cache_settings", None) is not caches.settings:  # tests override them
        _thread.cache_settings, _thread.caches = caches.settings, {}
        for alias in caches:
            with contextlib.suppress(InvalidCacheBackendError):  # for the job that uses it to raise
                _thread.caches[alias] = caches.create_connection(alias)
    for alias, backend in _thread.caches.items():
        caches[alias] = backend


async def _as_an_async_request(_: Job) -> AsyncIterator[None]:
    """As under ASGI, the job's queries get a thread of their own, which ends with it."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(_close_connections)()


def _close_connections() -> None:
    if not settings.configured:
        return
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()
    close_caches()


def _find_jobs() -> None:
    if not (settings.configured or os.environ.get(ENVIRONMENT_VARIABLE)):
        raise HandlerLoadError(
            f"qwp.contrib.django needs {ENVIRONMENT_VARIABLE}, such as mysite.settings"
        )
    if not apps.ready:
        django.setup()
    autodiscover_modules("jobs")
    if django.VERSION >= (6, 0) and (aliases := _our_task_backends()):
        from qwp.contrib.django.tasks.handlers import declare_handlers

        declare_handlers(aliases)


def _our_task_backends() -> list[str]:
    """Their aliases in TASKS. One may be a subclass, under a path of the project's own."""
    return [
        alias
        for alias, params in settings.TASKS.items()
        if not (path := params["BACKEND"]).startswith("django.")
        and any(
            base.__module__.startswith(__name__) for base in inspect.getmro(import_string(path))
        )
    ]


def _set_up() -> None:
    """So that the importer can go on to import models. Django may be the importer, though."""
    module = os.environ.get(ENVIRONMENT_VARIABLE)
    reading_settings = module in sys.modules and not settings.configured
    if module and not (reading_settings or apps.loading):
        django.setup()


hooks.declared.discovery.append(_find_jobs)
hooks.declared.cleanup.append(_close_connections)
hooks.declared.scopes += [
    hooks.Scope(hooks.AroundHook.of(_as_a_request), only_in="thread"),
    hooks.Scope(hooks.AroundHook.of(_as_an_async_request), only_in="loop"),
]
_set_up()
