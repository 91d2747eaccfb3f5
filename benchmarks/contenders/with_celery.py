"""Celery with late acknowledgement, tuned as its guide advises for many short tasks."""

from celery import Celery

from benchmarks.contenders.common import PADDING, URL, hit, timed_push

app = Celery("bench", broker=URL)
app.conf.update(
    task_acks_late=True,
    task_ignore_result=True,
    worker_prefetch_multiplier=128,
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
)


@app.task(name="sync_job")
def sync_job(number: int, text: str = "") -> None:
    hit(number)


if __name__ == "__main__":
    with app.producer_or_acquire() as producer, timed_push() as (_, numbers):
        for number in numbers:
            sync_job.apply_async((number,), PADDING, producer=producer)
