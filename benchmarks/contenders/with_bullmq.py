"""BullMQ for Python, on uvloop. With no arguments, this runs its worker."""

import asyncio
import sys

import uvloop
from bullmq import Job, Queue, Worker

from benchmarks.contenders.common import CONCURRENCY, PADDING, URL, hit, timed_push

OPTIONS = {"removeOnComplete": True}


async def process(job: Job, token: str) -> None:
    hit(job.data["n"])


async def work() -> None:
    Worker("bench", process, {"connection": URL, "concurrency": CONCURRENCY})
    await asyncio.Event().wait()


async def push() -> None:
    queue = Queue("bench", {"connection": URL})
    with timed_push() as (name, numbers):
        if name == "bulk":
            await queue.addBulk(
                [{"name": name, "data": {"n": n, **PADDING}, "opts": OPTIONS} for n in numbers]
            )
        else:
            for number in numbers:
                await queue.add(name, {"n": number, **PADDING}, OPTIONS)
    await queue.close()


if __name__ == "__main__":
    uvloop.run(push() if sys.argv[1:] else work())
