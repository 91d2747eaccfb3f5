"""Which worker a waiting suspect may pass to."""

from contextlib import closing

import pytest

from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import Store
from qwp.store.exchange import Settlement


@pytest.mark.parametrize("on_standby", [False, True])
def test_an_idle_worker_inherits_a_suspect_unless_its_pod_is_on_standby(redis_server, on_standby):
    settings = {"redis_url": redis_server.url, "queues": ["q"], "pool": "p"}
    with (
        closing(Store(load(settings | {"pod": "a"}, environ={}))) as busy,
        closing(Store(load(settings | {"pod": "b"}, environ={}))) as idle,
    ):
        busy.workers.beat("busy", WorkerInfo(), WorkerState.WORKING, [1])
        idle.workers.beat("idle", WorkerInfo(), WorkerState.WORKING, [1])
        redis_server.client.lpush("queue:q:pending", b'{"job":"a"}')
        exchange = busy.exchange("busy", 1)
        [(queue, token)] = exchange.call([], 1)[0].places()
        exchange.call([Settlement(queue, token, "isolate")], 0)
        idle.exchange("idle", 1).call([], 1)  # joins the line
        busy.workers.stand_by("p", ["b"] if on_standby else [], 60)

        busy.workers.pass_suspects("busy", busy.workers.held("busy", [1]))

        holders = [worker for worker in ("busy", "idle") if busy.workers.held(worker, [1])]
        assert holders == (["busy"] if on_standby else ["idle"])
