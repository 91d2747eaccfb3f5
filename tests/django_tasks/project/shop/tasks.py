import asyncio
import json
import os
import signal
import sys
import time
from datetime import datetime
from pathlib import Path

from asgiref.sync import sync_to_async
from django.db import connection
from django.dispatch import receiver
from django.tasks import signals, task

import qwp


class OutOfStock(Exception):
    pass


def describe(result):
    return {
        "id": result.id,
        "status": result.status,
        "task": result.task.module_path,
        "queue": result.task.queue_name,
        "backend": result.backend,
        "args": result.args,
        "kwargs": result.kwargs,
        "attempts": result.attempts,
        "errors": [error.exception_class.__name__ for error in result.errors],
        "finished": result.finished_at is not None,
        "value": result.return_value if result.status == "SUCCESSFUL" else None,
    }


def query():
    with connection.cursor() as cursor:
        return cursor.execute("SELECT 42").fetchone()[0]


@receiver([signals.task_started, signals.task_finished])
def note_signal(sender, signal, task_result, **_):
    query()  # Django refuses this on an event loop
    name = "started" if signal is signals.task_started else "finished"
    raising = getattr(sys.exc_info()[0], "__name__", None)
    note = {"signal": name, "sender": sender.__name__, "raising": raising}
    with Path("signals.jsonl").open("a") as file:
        file.write(json.dumps(note | describe(task_result)) + "\n")
    if task_result.kwargs.get("break_receiver"):
        raise RuntimeError("a broken receiver")


def not_a_task(name):
    Path(name).touch()


@task
def echo(*args, **kwargs):
    return [args, kwargs]


@task
async def aecho(*args, **kwargs):
    await asyncio.sleep(0)
    return [args, kwargs]


@task
async def aquery():
    return await sync_to_async(query)()


@task(backend="immediate", priority=5)
def usually_immediate():
    return os.getpid()


@task
def double_dictionary(key):
    return {key: key * 2}


@task
def fail(message="no tea"):
    raise OutOfStock(message)


@task
async def afail():
    raise OutOfStock("no tea")


@task
def give(kind):
    return {"date": datetime.now(), "huge": "x" * 2**20, "nan": float("nan"), "none": None}[kind]


@task(takes_context=True)
def with_context(context, word):
    return [context.attempt, describe(context.task_result), word]


@task(takes_context=True)
async def awith_context(context, word):
    return [context.attempt, describe(context.task_result), word]


@task(takes_context=True)
def act(context, *steps):
    """Do the step of this attempt."""
    match steps[min(context.attempt, len(steps)) - 1]:
        case "raise":
            raise OutOfStock(f"attempt {context.attempt}")
        case "give up":
            raise qwp.PermanentError("never")
        case "retry":
            raise qwp.Retry()
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            time.sleep(600)
        case "wait":
            context.job.progress(0.5, "waiting")
            while not (Path("go").exists() or context.job.cancelled):
                time.sleep(0.02)
    return [context.attempt, len(context.task_result.errors)]


@task
async def ahang():
    await asyncio.sleep(600)


@task(takes_context=True)
def retry_until(context, attempt):
    if context.attempt < attempt:
        raise qwp.Retry()
