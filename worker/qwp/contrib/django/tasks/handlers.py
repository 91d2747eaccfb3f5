"""Making each of the project's tasks a handler."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.tasks import Task
from django.tasks.exceptions import InvalidTaskBackend

from qwp import hooks
from qwp.contrib.django.tasks import discovery
from qwp.contrib.django.tasks.options import read_options
from qwp.contrib.django.tasks.runs import TaskRun, finish_for_dead_run
from qwp.errors import HandlerLoadError
from qwp.handlers import handler
from qwp.job import Job
from qwp.producer import Producer
from qwp.shortcuts import default_producer

log = logging.getLogger("qwp")


def declare_handlers(aliases: list[str]) -> None:
    """`aliases` are those of our backends in TASKS."""
    try:
        producers = {
            alias: read_options(alias, settings.TASKS[alias]).producer for alias in aliases
        }
    except InvalidTaskBackend as error:
        raise HandlerLoadError(str(error)) from None
    tasks = discovery.find_all()

    def alias_for(task: "Task[..., Any]") -> str:
        return task.backend if task.backend in aliases else aliases[0]

    def on_worker_error(job: Job, _: BaseException) -> None:
        if (task := tasks.get(job.job)) and job.attempts >= job.max_attempts:
            finish_for_dead_run(task, alias_for(task), job)

    for path, task in tasks.items():
        handler(path)(_handler_for(task, alias_for(task)))
    hooks.declared.worker_error.append(on_worker_error)
    hooks.declared.startup.append(functools.partial(_warn_of_another_redis, producers))


def _handler_for(task: "Task[..., Any]", alias: str) -> Callable[[Any, Job], Any]:
    def run_task(_: Any, job: Job) -> Any:
        run = TaskRun(task, alias, job)
        try:
            value = task.func(*run.args, **run.kwargs)
        except BaseException as error:
            if run.note_error(error):
                run.announce_failure()
            raise
        return run.returned(value)

    async def run_async_task(_: Any, job: Job) -> Any:
        run = await sync_to_async(TaskRun)(task, alias, job)
        try:
            value = await task.func(*run.args, **run.kwargs)
        except BaseException as error:
            if run.note_error(error):
                frames = error.__traceback__
                await sync_to_async(run.announce_failure)()
                error.__traceback__ = frames  # asgiref has raised it again, in its thread
            raise
        return await sync_to_async(run.returned)(value)

    return run_async_task if inspect.iscoroutinefunction(task.func) else run_task


def _warn_of_another_redis(producers: dict[str, Producer]) -> None:
    """The supervisor connects before Django is loaded, so OPTIONS cannot tell it where to."""

    def place(producer: Producer) -> str:
        prefix = producer.settings.key_prefix
        return producer.store.address + (f" with the key prefix {prefix!r}" if prefix else "")

    ours = place(default_producer())
    for alias, producer in producers.items():
        if place(producer) != ours:
            log.warning(
                "TASKS[%r] enqueues to %s, and this worker reads %s: "
                "to run those tasks, it needs the same --redis-url and --key-prefix",
                *(alias, place(producer), ours),
            )
