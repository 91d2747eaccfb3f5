import pytest

from qwp.protocol import WorkerInfo, WorkerState
from tests.support.calls import calls

__all__ = ["calls"]


@pytest.fixture
def exchange(store):
    """The calls of executor 7 of a live worker, "w", which serves the queue "q"."""
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [7])
    return store.exchange("w", 7)
