"""Our handlers and producer."""

import json
import os
import sys
import time
from typing import Any

import qwp
from benchmarks.contenders.common import PADDING, URL, hit, timed_push

IO_SECONDS = 0.02

if not qwp.__file__.startswith(os.environ.get("BENCH_CODE", "")):
    raise ImportError(f"{qwp.__file__} is not the code that was to be measured")


def sync_job(payload: dict[str, Any]) -> None:
    hit(payload["n"])


def sync_result(payload: dict[str, Any]) -> dict[str, Any]:
    hit(payload["n"])
    return {"rows": payload["n"], "file": "export.csv"}


def sync_io(payload: dict[str, Any]) -> None:
    time.sleep(IO_SECONDS)
    hit(payload["n"])


async def async_job(payload: dict[str, Any]) -> None:
    hit(payload["n"])


async def async_io(payload: dict[str, Any]) -> None:
    await asyncio.sleep(IO_SECONDS)
    hit(payload["n"])


async def async_long(payload: dict[str, Any]) -> None:
    hit(payload["n"])
    await asyncio.sleep(3600)


# Only the handler being measured, as in an application that is all sync or all async.
JOB = os.environ.get("BENCH_JOB", "sync_job")
ALL_HANDLERS = sync_job, sync_result, sync_io, async_job, async_io, async_long
HANDLERS = {f.__name__: f for f in ALL_HANDLERS if f.__name__ == JOB}
if JOB in ("async_io", "async_long"):
    import asyncio  # only here, so that it adds nothing to a sync worker's memory and start-up

if __name__ == "__main__":
    # The command line may go on with the name of the client's method, and its keywords as JSON.
    method = sys.argv[3] if sys.argv[3:] else "push"
    keywords = json.loads(sys.argv[4]) if sys.argv[4:] else {}
    with qwp.Client(URL) as client, timed_push() as (name, numbers):
        if method == "push":
            for number in numbers:
                client.push("bench", name, {"n": number, **PADDING}, **keywords)
        else:
            getattr(client, method)(
                "bench", name, [{"n": n, **PADDING} for n in numbers], **keywords
            )
