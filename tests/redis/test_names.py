"""A name may be any kind of str. Its text is what reaches Redis."""

import enum

import pytest

from tests.support.php_jobs import entry, fill


class Queue(str, enum.Enum):  # noqa: UP042 (unlike a StrEnum, it prints as Queue.EMAILS)
    EMAILS = "emails"


class Rendered(str):
    """Like Django's SafeString."""


def test_a_producer_pushes_to_and_counts_an_enums_queue(client, redis_server):
    for number, counter in enumerate(["processed", "failed", "exhausted"], 1):
        redis_server.client.set(f"queue:emails:metrics:{counter}_total", number)

    client.push(Queue.EMAILS, "send_invoice")

    assert redis_server.client.llen("queue:emails:pending") == 1
    totals = client.processed_total, client.failed_total, client.exhausted_total
    assert [total(Queue.EMAILS) for total in totals] == [1, 2, 3]


@pytest.mark.parametrize("name", [Queue.EMAILS, Rendered("emails")], ids=["enum", "subclass"])
def test_the_store_reads_and_writes_the_queue_that_is_meant(store, redis_server, name):
    fill(redis_server, "emails:failed", [entry()])
    redis_server.client.set("queue:emails:metrics:processed_total", 7)

    store.pushes.send(name, [entry().encode()], 0)
    store.queues.set_paused(name, True)

    assert store.queues.total(name, "processed") == 7
    assert store.queues.wait_for_job(name, 0.01)
    assert (
        store.failed.length(name, "failed")
        == len(store.failed.pages(name, "failed").read(0, 9))
        == 1
    )
    view = store.snapshot([name]).queues["emails"]
    assert (view.pending, view.paused) == (1, True)
