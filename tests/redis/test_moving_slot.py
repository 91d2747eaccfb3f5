"""While a slot's keys are on two nodes, our scripts are refused before they start."""

import contextlib
import json

import pytest
import redis

import qwp
from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import Store
from tests.support.redis_cluster import RedisCluster, begin_move, finish_move, move_keys, slot_of
from tests.support.wait import wait_until

PREFIX = "{mail}:"  # in the first half of the slots


def contents(node):
    """Every key with its value, wherever its slot is said to be."""
    found = {}
    for key in node.client.scan_iter():
        asking = node.client.pipeline(transaction=False).execute_command("ASKING")
        found[key] = asking.dump(key).execute()[1]
    return found


@pytest.mark.parametrize("program", ["redis-server", "redis8-server", "valkey-server"])
def test_no_call_acts_on_half_of_the_keys(tmp_path, program):
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(RedisCluster(tmp_path, 2, program=program))
        source, target = cluster.primaries
        given = {"redis_url": cluster.url, "key_prefix": PREFIX}
        client = stack.enter_context(qwp.Client(**given))
        settings = load(given | {"queues": "q", "lease": 600}, environ={})
        store = stack.enter_context(contextlib.closing(Store(settings)))
        client.push_many("q", "succeed", [{}] * 3)
        store.workers.beat("w", WorkerInfo(name="w", slots=2), WorkerState.WORKING, [1])
        exchange = store.exchange("w", 1)
        assert len(exchange.call([], 1)[1]) == 1

        begin_move(PREFIX, source, target)
        for key in sorted(source.client.keys(), reverse=True):
            before = contents(source), contents(target)
            with pytest.raises(qwp.RedisError, match="is moving the key prefix's slot"):
                exchange.call([], 1)
            assert (contents(source), contents(target)) == before
            move_keys([key], source, target)
        finish_move(PREFIX, source, target)

        def reserve():
            with contextlib.suppress(qwp.RedisError):
                return exchange.call([], 2)[1]

        assert len(wait_until(reserve)) == 2
        view = store.snapshot(["q"]).queues["q"]
        assert (view.pending, view.owned, view.ownerless) == (0, 3, 0)


def test_a_proxy_that_follows_the_redirection_is_refused_as_well(tmp_path):
    with (
        RedisCluster(tmp_path, 2) as cluster,
        qwp.Client(cluster.url, key_prefix=PREFIX) as client,
    ):
        source, target = cluster.primaries
        source.client.config_set("slowlog-log-slower-than", 0)
        client.push("q", "succeed")
        logged = [entry[3] for entry in source.client.execute_command("SLOWLOG", "GET", -1)]
        _, _, count, *rest = next(words for words in logged if words[0] == b"EVAL")
        begin_move(PREFIX, source, target)
        move_keys(source.client.keys(), source, target)

        asking = target.client.pipeline(transaction=False).execute_command("ASKING")
        with pytest.raises(redis.ResponseError, match="during rehashing"):
            asking.eval("return 1", count, *rest).execute()


@pytest.mark.parametrize("program", ["redis8-server", "valkey-server"])
def test_pushes_follow_an_atomic_move_and_each_is_queued_once(tmp_path, program):
    with (
        RedisCluster(tmp_path, 2, program=program) as cluster,
        qwp.Client(cluster.url, key_prefix=PREFIX) as client,
    ):
        (source, target), slot = cluster.primaries, slot_of(PREFIX)
        pushed = client.push_many("q", "succeed", [{}] * 1000)
        if program == "valkey-server":
            source.cluster("MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE", target.cluster("MYID"))
        else:
            target.cluster("MIGRATION", "IMPORT", slot, slot)

        def push_and_see_if_moved():
            moved = not source.count_keys(PREFIX)
            pushed.append(client.push("q", "succeed"))
            return moved

        wait_until(push_and_see_if_moved, interval=0.001)
        pending = target.client.lrange(f"{PREFIX}queue:q:pending", 0, -1)
        assert [json.loads(entry)["id"] for entry in reversed(pending)] == pushed
