"""Sentinel and Cluster, with real failovers."""

import contextlib
import subprocess

import pytest
import redis

import qwp
from tests.support.redis_cluster import Node, RedisCluster, wait_for_replication
from tests.support.redis_server import RedisServer
from tests.support.tools import find
from tests.support.wait import free_port, wait_until

PREFIX = "{jobs}:"
QUICK_SYNC = "--repl-diskless-sync-delay", "0"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def sentinel(tmp_path, stack):
    """(URL, Sentinel's client, primary, replica). The URL's first Sentinel is down."""
    primary = stack.enter_context(RedisServer(tmp_path / "a", *QUICK_SYNC))
    replica = RedisServer(tmp_path / "b", "--replicaof", "127.0.0.1", str(primary.port))
    stack.enter_context(replica)
    wait_for_replication(primary, replica)
    port, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(
        f"port {port}\nbind 127.0.0.1\ndir {tmp_path}\nlogfile sentinel.log\nrequirepass watch\n"
        f"sentinel monitor jobs 127.0.0.1 {primary.port} 1\n"
        "sentinel down-after-milliseconds jobs 3000\nsentinel failover-timeout jobs 10000\n"
    )
    process = subprocess.Popen([find("redis-server"), config, "--sentinel"])
    stack.callback(process.wait)
    stack.callback(process.kill)
    client = redis.Redis.from_url(f"redis://:watch@127.0.0.1:{port}")

    def knows_the_replica():
        with contextlib.suppress(redis.ConnectionError):
            return any(r["master-link-status"] == "ok" for r in client.sentinel_slaves("jobs"))

    wait_until(knows_the_replica)
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{port}"
    return f"redis+sentinel://{hosts}/jobs/0?sentinel_password=watch", client, primary, replica


def test_jobs_run_through_sentinel_and_an_unknown_primary_is_named(sentinel, run_jobs_every_way):
    url = sentinel[0]
    run_jobs_every_way(redis_url=url)
    with pytest.raises(qwp.RedisError, match="no primary named jbos"):
        qwp.Client(url.replace("/jobs/", "/jbos/")).processed_total("q")


@pytest.mark.parametrize("how", ["the primary dies", "it is asked for"])
def test_workers_follow_a_sentinel_failover(sentinel, connect, how):
    url, sentinel_client, primary, replica = sentinel
    worker, client = connect("--queues=q", redis_url=url)
    worker.wait_ready()
    client.push_many("q", "succeed", [{}] * 10)
    wait_until(lambda: client.processed_total("q") == 10)
    wait_for_replication(primary, replica)

    if how == "the primary dies":
        primary.process.kill()
    else:
        sentinel_client.execute_command("SENTINEL", "FAILOVER", "jobs")
    wait_until(lambda: sentinel_client.sentinel_master("jobs")["port"] == replica.port)
    with qwp.Client(url) as fresh:
        fresh.push_many("q", "succeed", [{}] * 10)

    wait_until(lambda: replica.client.get("queue:q:metrics:processed_total") == b"20")
    wait_until(lambda: client.processed_total("q") == 20)
    assert worker.stop() == 0


@pytest.fixture
def cluster(tmp_path, stack):
    """(URL, the primary of our slot, its replica). The URL names only a node with other slots."""
    nodes = stack.enter_context(RedisCluster(tmp_path, 2, replicated=True))
    other, primary = nodes.primaries
    return f"redis+cluster://{other.address}", primary, nodes.replicas[1]


def test_jobs_run_on_a_cluster_before_and_after_a_failover(cluster, run_jobs_every_way, connect):
    url, primary, replica = cluster
    run_jobs_every_way(redis_url=url, key_prefix=PREFIX)
    with pytest.raises(qwp.RedisError, match=r"redis\+cluster://"):
        qwp.Client(url.replace("+cluster", ""), key_prefix=PREFIX).push("q", "succeed")
    with pytest.raises(qwp.RedisError, match=r"redis\+cluster:// URL, and add a hash tag"):
        qwp.Client(url.replace("+cluster", "")).push("q", "succeed")

    worker, client = connect(redis_url=url, key_prefix=PREFIX)
    worker.wait_ready()
    replica.client.execute_command("CLUSTER", "FAILOVER")
    wait_until(lambda: primary.client.info("replication")["role"] == "slave")
    replica.client.lpush(f"{PREFIX}queue:from-php:pending", '{"id":"1","job":"succeed"}')

    wait_until(lambda: replica.client.get(f"{PREFIX}queue:from-php:metrics:processed_total"))
    client.push("q", "succeed")
    wait_until(lambda: client.processed_total("q") == 3)
    assert worker.stop() == 0


def test_a_node_that_is_cut_off_from_its_cluster_is_not_the_only_one_asked(
    tmp_path, stack, start_node
):
    # Like a primary in the minority, it names itself for the slot and answers CLUSTERDOWN.
    cut_off = stack.enter_context(Node(tmp_path / "cut-off"))
    cut_off.cluster("ADDSLOTS", cut_off.cluster("KEYSLOT", PREFIX))
    primary = start_node()

    url = f"redis+cluster://{cut_off.address},{primary.address}"
    with qwp.Client(url, key_prefix=PREFIX) as client:
        client.push("q", "succeed")

    assert cut_off.client.info("errorstats")["errorstat_CLUSTERDOWN"]
    assert primary.client.llen(f"{PREFIX}queue:q:pending") == 1
