"""Which workers count as a queue's."""

from qwp.admin import activity
from qwp.protocol import QueueView, Snapshot, WorkerState, WorkerView


def test_a_worker_of_every_queue_does_not_serve_the_one_that_it_forwards_to():
    forwarding = {"forward_unknown_to": "php"}
    worker = WorkerView(live=True, state=WorkerState.WORKING, settings=forwarding)
    snapshot = Snapshot(0, {"emails": QueueView(), "php": QueueView()}, {"w": worker})

    assert [activity.serving(snapshot, queue) for queue in snapshot.queues] == [1, 0]
    assert [activity.taking_jobs(snapshot, queue) for queue in snapshot.queues] == [1, 0]
