"""Dramatiq with its default middleware. An async actor also holds a thread, so it is left out."""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.contenders.common import PADDING, URL, hit, timed_push

dramatiq.set_broker(RedisBroker(url=URL))


@dramatiq.actor(actor_name="sync_job")
def sync_job(number: int, text: str = "") -> None:
    hit(number)


if __name__ == "__main__":
    with timed_push() as (_, numbers):
        for number in numbers:
            sync_job.send(number, **PADDING)
