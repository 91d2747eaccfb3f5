"""Three pools under load, a prefix each, on a cluster of three primaries and their replicas."""

import contextlib
import signal
import time

import pytest

from tests.redis.loaded_pool import LoadedPool
from tests.support.harness import SHORT_LEASE
from tests.support.manual import Terminal, block
from tests.support.redis_cluster import (
    RedisCluster,
    begin_move,
    move_keys,
    slot_of,
    wait_for_replication,
)
from tests.support.wait import wait_until

# One for each primary. The first is among the 100 slots that the manual's `reshard` moves.
QUEUES = "mail-6", "imports", "billing"


@pytest.fixture
def cluster(tmp_path):
    options = "--cluster-require-full-coverage", "no", "--appendonly", "yes", "--appendfsync", "no"
    with RedisCluster(tmp_path, 3, *options, replicated=True) as cluster:
        yield cluster


@pytest.fixture
def sleep():
    """Workers never poll, so they go on only if their blocked calls follow the primary."""
    return 3600


@pytest.fixture
def pools(cluster, tmp_path, sleep):
    """The first is the one that tests disturb. Each of its two workers could rob the other."""
    with contextlib.ExitStack() as stack:
        pools = [
            stack.enter_context(LoadedPool(cluster, queue, tmp_path, size, sleep))
            for queue, size in zip(QUEUES, (2, 1, 1), strict=True)
        ]
        for pool in pools:
            pool.start_load()
        for pool in pools:
            pool.wait_for_progress()
        yield pools


def check_nothing_lost_or_repeated(pool, cluster, primary):
    pool.finish()
    jobs = pool.received_by(*cluster.nodes)
    assert pool.accepted() <= jobs.keys()
    pool.audit(jobs, primary)
    assert not pool.repeats()


def check_the_others_noticed_nothing(pools, cluster):
    for pool, primary in zip(pools[1:], cluster.primaries[1:], strict=True):
        check_nothing_lost_or_repeated(pool, cluster, primary)
        assert not pool.disturbances()


def test_the_load_divides_and_a_planned_failover_loses_and_repeats_nothing(cluster, pools):
    for primary in cluster.primaries:
        primary.client.config_resetstat()  # the pools did not start at the same moment
    for pool, primary in zip(pools, cluster.primaries, strict=True):
        pool.wait_for_progress()
        assert primary.client.dbsize() and pool.received_by(primary)
        assert all(key.startswith(pool.prefix.encode()) for key in primary.client.scan_iter())
    assert not any(other.received_by(cluster.primaries[0]) for other in pools[1:])
    calls = [node.client.info("commandstats")["cmdstat_evalsha"] for node in cluster.primaries]
    assert all(each["calls"] > sum(c["calls"] for c in calls) / 6 for each in calls), calls
    assert not any(each["rejected_calls"] for each in calls)  # none went to the wrong node

    pool, old, new = pools[0], cluster.primaries[0], cluster.replicas[0]
    pool.crash_an_executor()
    long_job = pool.start_long_job()
    new.cluster("FAILOVER")
    wait_until(lambda: new.is_primary() and not old.is_primary())
    pool.wait_for_progress()

    check_nothing_lost_or_repeated(pool, cluster, new)
    assert long_job.result(60).state == "succeeded"
    assert not pool.push_errors
    check_the_others_noticed_nothing(pools, cluster)


@pytest.mark.parametrize("lags", [False, True], ids=["replica in step", "replica lags"])
def test_a_killed_primary_loses_only_what_its_replica_had_not_received(cluster, pools, lags):
    pool, old, new = pools[0], cluster.primaries[0], cluster.replicas[0]
    new.client.config_set("cluster-replica-no-failover", "yes")  # until the others have been seen
    long_job = pool.start_long_job()
    replicated = pool.accepted()
    wait_for_replication(old, new)
    if lags:
        new.process.send_signal(signal.SIGSTOP)
        old.client.client_kill_filter(_type="replica")
        pool.crash_an_executor()  # so its supervisor's work is lost too
        wait_until(lambda: any("crash" in worker.log for worker in pool.workers))
        pool.wait_for_progress()
        doomed = pool.push("ok", delay_seconds=600)

    old.process.kill()
    old.process.wait()
    new.process.send_signal(signal.SIGCONT)
    survivors = [node for node in cluster.nodes if node is not old]
    for node in survivors:
        node.client.config_set("cluster-node-timeout", 2000)
    wait_until(lambda: all(b"master,fail " in node.cluster("NODES") for node in survivors))
    for other in pools[1:]:
        other.wait_for_progress()
    accepted_by_old, promoted_after = pool.accepted(), time.time()
    new.client.config_set("cluster-replica-no-failover", "no")
    wait_until(new.is_primary)
    for node in survivors:
        node.client.config_set("cluster-node-timeout", 15_000)
    pool.wait_for_progress()
    pool.finish()

    received = pool.received_by(new)
    pool.audit(received, new)
    lost = pool.accepted() - received.keys()
    assert lost <= accepted_by_old - replicated
    assert not pool.repeats(since=promoted_after)
    assert long_job.result(60).state == "succeeded"
    assert long_job.result().id not in pool.repeats() or lags
    assert pool.operator_problems == {"RedisUnreachable"}
    check_the_others_noticed_nothing(pools, cluster)
    if lags:
        assert doomed in lost
        with pytest.raises(AssertionError, match="a job never ran"):
            pool.audit(pool.received_by(old, new), new)


def test_resharding_as_the_manual_says_loses_and_repeats_nothing(cluster, pools, tmp_path):
    pool, (first, second, third) = pools[0], cluster.primaries
    terminal = Terminal(tmp_path, {"n1:6379": first.address}, PREFIX=pool.prefix)
    long_job = pool.start_long_job()
    first.client.set(f"{pool.prefix}qwp:tenant:a) \"b\", 'c'\n\\é", "a name that needs quoting")

    reshard = block("docs/sharding.md", "sh", "--cluster reshard")
    terminal.run(reshard, FROM_ID=first.cluster("MYID"), TO_ID=second.cluster("MYID"))
    assert second.count_keys(pool.prefix) and not first.count_keys(pool.prefix)
    pool.wait_for_progress()
    move_one = block("docs/sharding.md", "sh", "setslot")
    terminal.run(move_one, FROM=second.address, TO=third.address)
    pool.wait_for_progress()
    assert not pool.push_errors

    # A move is interrupted with the queue's keys on both nodes, for longer than a lease.
    begin_move(pool.prefix, third, first)
    move_keys(sorted(third.cluster("GETKEYSINSLOT", slot_of(pool.prefix), 9999))[::2], third, first)
    pushed, until = len(pool.pushed_by_php()), time.monotonic() + SHORT_LEASE + 1
    wait_until(lambda: time.monotonic() > until and len(pool.pushed_by_php()) > pushed + 20)
    terminal.run(move_one, FROM=third.address, TO=first.address)
    pool.wait_for_progress()

    check_nothing_lost_or_repeated(pool, cluster, first)
    assert long_job.result(60).state == "succeeded"
    assert pool.operator_problems == {"RedisUnreachable"} and not pool.php_errors
    check_the_others_noticed_nothing(pools, cluster)
