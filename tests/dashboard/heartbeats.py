"""Workers that are only a heartbeat, for states and numbers that real ones are slow to reach."""

from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import Store


def add_workers(redis_server, *ids, queue="", state=WorkerState.WORKING):
    """Each is named after its id, and stays live for longer than a test lasts."""
    flags = {"redis_url": redis_server.url, "queues": queue or "*", "lease": "280"}
    store = Store(load(flags, environ={}))
    for worker in ids:
        store.workers.beat(worker, WorkerInfo(name=worker, slots=1), state, [1])
    store.close()


def restarting(store):
    return {worker for worker, view in store.snapshot().workers.items() if view.restart_requested}
