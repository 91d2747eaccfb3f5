"""Waking idle pools: the poller and the scanner that they share."""

import threading
import time

import pytest

from qwp.schedules import Schedule
from qwp_operator.controller.idle_watch import IdleWatch, checks_for
from qwp_operator.policy.demand import queues_to_read
from qwp_operator.queues import pool_redis
from qwp_operator.queues.idle_poller import IdlePoller, IdlePool, poll
from qwp_operator.queues.queue_scanner import QueueScanner
from tests.operator.pools import connect, pool
from tests.support.command_log import CommandLog
from tests.support.redis_server import RedisServer
from tests.support.ticks import move_tick
from tests.support.wait import wait_until


def threads():
    names = (thread.name for thread in threading.enumerate())
    return sorted(name for name in names if name in ("idle-poller", "queue-scanner"))


class Idle:
    """A pool that has just had a pass, and found nothing to do."""

    def __init__(self, url, prefix="", **spec):
        self.pool, self.redis, self.woken = pool(**spec), connect(url, prefix), threading.Event()
        self.seen = self.redis.snapshot(queues_to_read(self.pool.settings), 10, self.pool.key)


def woken_by_a_poll(*pools):
    poll([IdlePool(p.redis, checks_for(p.redis, p.pool, p.seen), p.woken.set) for p in pools])
    return [one for one in pools if one.woken.is_set()]


@pytest.fixture
def watch():
    """Have the real threads watch a pool. Returns the Event that they set to wake it."""
    poller, scanner, watches = IdlePoller(), QueueScanner(), []

    def watch(url, prefix="", **spec):
        idle = Idle(url, prefix, **spec)
        watches.append(IdleWatch(poller, scanner, idle.woken.set))
        watches[-1].start(idle.redis, idle.pool, idle.seen)
        return idle.woken

    yield watch
    for one in watches:
        one.stop()
    wait_until(lambda: not threads())


def test_one_thread_serves_every_prefix(redis_server, watch):
    pools = [watch(redis_server.url, f"app-{n}:") for n in range(20)]
    assert threads() == ["idle-poller"]
    redis_server.client.lpush("app-7:queue:emails:pending", "{}")
    wait_until(pools[7].is_set)
    assert sum(woken.is_set() for woken in pools) == 1


def test_a_poll_takes_a_call_for_250_queues_and_a_command_for_each(redis_server):
    queues = [f"queue-{n}" for n in range(10)]
    pools = [Idle(redis_server.url, f"app-{n}:", queues=queues) for n in range(50)]
    assert not woken_by_a_poll(*pools)
    log = CommandLog(redis_server.client)
    assert not woken_by_a_poll(*pools)
    scripts = [call for call in log.take(own=True) if call.is_script]
    assert [len(call.inside) for call in scripts] == [251, 251]  # 250 checks, and one TIME

    redis_server.client.lpush("app-24:queue:queue-9:pending", "{}")
    redis_server.client.zadd("app-25:queue:queue-0:delayed", {"{}": 0})
    assert woken_by_a_poll(*pools) == pools[24:26]


def test_a_poll_opens_no_second_connection_for_the_pool_whose_pass_is_due(redis_server):
    due, rested = (Idle(redis_server.url, f"app-{n}:") for n in range(2))
    assert not woken_by_a_poll(due, rested)  # loads the script
    in_use = due.redis._store._redis._borrow()
    opened = redis_server.client.info()["total_connections_received"]
    assert not woken_by_a_poll(due, rested)
    assert redis_server.client.info()["total_connections_received"] == opened
    in_use.disconnect()


def test_pools_share_a_call_only_if_one_script_may_read_their_keys(redis_server):
    url = redis_server.url
    assert connect(url).shard == connect(url, "a:").shard
    apart = connect(url), connect(url, "{a}:"), connect(url, "{b}:"), connect(f"{url[:-1]}1")
    assert len({redis.shard for redis in apart}) == 4


def test_each_pool_wakes_as_far_ahead_of_a_delayed_job_as_it_asks(redis_server):
    early = Idle(redis_server.url, scaling={"wakeAheadSeconds": 900})
    late = Idle(redis_server.url, scaling={"wakeAheadSeconds": 10})
    redis_server.client.zadd("queue:emails:delayed", {"{}": time.time() + 600})
    assert woken_by_a_poll(early, late) == [early]


def test_a_tick_that_is_soon_due_wakes_its_pool(redis_server, store):
    schedule = Schedule.parse("0 2 29 2 *", "emails", "digest")
    store.schedules.declare_spec("shop/emails", [schedule])
    idle = Idle(redis_server.url)
    assert not woken_by_a_poll(idle)
    move_tick(redis_server.client, store.schedules.all().schedules[0], 5)
    assert woken_by_a_poll(idle)


def test_a_paused_queue_wakes_its_pool_only_once_resumed(redis_server, store):
    store.queues.set_paused("emails", True)
    idle = Idle(redis_server.url)
    redis_server.client.lpush("queue:emails:pending", "{}")
    assert not woken_by_a_poll(idle)
    store.queues.set_paused("emails", False)
    assert woken_by_a_poll(idle)


@pytest.mark.parametrize("queues", [["emails"], ["*"]])
def test_forwarded_jobs_wake_no_pool(queues, redis_server, client):
    client.push("php", "work")
    idle = Idle(redis_server.url, queues=queues, worker={"forwardUnknownTo": "php"})
    assert not woken_by_a_poll(idle)


def test_a_queue_that_breaks_wakes_only_its_own_pool_and_only_until_that_has_seen_it(redis_server):
    broken, sound = Idle(redis_server.url), Idle(redis_server.url, "other:")
    redis_server.client.set("queue:emails:pending", "no list")
    assert woken_by_a_poll(broken, sound) == [broken]
    assert not woken_by_a_poll(Idle(redis_server.url))


@pytest.mark.parametrize("denied", [1, 2])
def test_a_prefix_that_the_user_loses_keeps_no_other_pool_asleep(denied, redis_server):
    redis_server.client.execute_command("ACL SETUSER shop on >secret ~* +@all")
    url = redis_server.url.replace("//", "//shop:secret@")
    pools = [Idle(url, f"app-{n}:") for n in range(3)]
    allowed = " ".join(f"~app-{n}:*" for n in range(3) if n != denied)
    redis_server.client.execute_command(f"ACL SETUSER shop resetkeys {allowed}")
    assert woken_by_a_poll(*pools) == [pools[denied]]

    del pools[denied]  # as its pass would, on failing to read Redis
    redis_server.client.lpush("app-0:queue:emails:pending", "{}")
    assert woken_by_a_poll(*pools) == pools[:1]


def test_users_that_are_limited_to_their_own_prefixes_are_polled_apart(redis_server, watch):
    woken = []
    for user in "ann", "bob":
        redis_server.client.execute_command(f"ACL SETUSER {user} on >secret ~{user}:* +@all")
        woken.append(watch(redis_server.url.replace("//", f"//{user}:secret@"), f"{user}:"))
    redis_server.client.lpush("bob:queue:emails:pending", "{}")
    wait_until(woken[1].is_set)
    assert not woken[0].is_set()
    assert not redis_server.client.acl_log()


def test_a_redis_that_fails_does_not_wake_all_its_pools_at_once(tmp_path):
    with RedisServer(tmp_path / "failing") as failing:
        pools = [Idle(failing.url, f"app-{n}:") for n in range(5)]
    assert woken_by_a_poll(*pools) == pools[-1:]


def test_a_pool_of_every_queue_wakes_for_a_known_queue_and_for_a_new_one(redis_server, client):
    redis_server.client.sadd("qwp:queues", "emails")
    first, second = (Idle(redis_server.url, queues=["*"]) for _ in range(2))
    assert not woken_by_a_poll(first, second)
    redis_server.client.lpush("queue:emails:pending", "{}")
    assert woken_by_a_poll(first)

    redis_server.client.delete("queue:emails:pending")
    client.push("reports", "work")
    assert woken_by_a_poll(second)


def test_a_queue_that_only_php_has_written_to_is_found_between_passes(redis_server, watch):
    pools = [watch(redis_server.url, f"app-{n}:", queues=["*"]) for n in range(3)]
    assert threads() == ["idle-poller", "queue-scanner"]
    redis_server.client.lpush("app-1:queue:new:pending", "{}")
    wait_until(pools[1].is_set)
    assert sum(woken.is_set() for woken in pools) == 1


def test_a_redis_that_hangs_delays_no_pool_of_another(redis_server, watch, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_redis, "_TIMEOUT", 3600)  # so the hung call outlasts any wait here
    healthy = watch(redis_server.url)
    with RedisServer(tmp_path / "hanging") as hanging:
        stuck = watch(hanging.url)
        hanging.client.client_pause(3600_000, all=False)  # scripts hang, and INFO answers
        wait_until(lambda: hanging.client.info()["blocked_clients"], what="the poll to hang")

        redis_server.client.lpush("queue:emails:pending", "{}")
        wait_until(healthy.is_set, what="the other pool to wake")
        assert hanging.client.info()["blocked_clients"] == 1
        assert not stuck.is_set()
    wait_until(stuck.is_set, what="the failed poll to wake its pool")
