"""Taskiq on Redis streams, its Redis broker that acknowledges. Its worker picks up uvloop."""

import uvloop
from taskiq_redis import RedisStreamBroker

from benchmarks.contenders.common import PADDING, URL, hit, timed_push

broker = RedisStreamBroker(URL, consumer_id="0")


@broker.task(task_name="sync_job")
def sync_job(number: int, text: str = "") -> None:
    hit(number)


@broker.task(task_name="async_job")
async def async_job(number: int, text: str = "") -> None:
    hit(number)


async def push() -> None:
    await broker.startup()
    with timed_push() as (name, numbers):
        task = broker.find_task(name)
        for number in numbers:
            await task.kiq(number, **PADDING)
    await broker.shutdown()


if __name__ == "__main__":
    uvloop.run(push())
