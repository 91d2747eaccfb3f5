"""What users are told about a cluster. One of a single shard takes a plain URL, but needs a tag."""

import pytest

import qwp
from tests.support.manual import block
from tests.support.redis_cluster import RedisCluster
from tests.support.wait import wait_until


def test_everything_that_meets_it_without_a_tag_says_to_add_one(start_node, connect, qwp_cli):
    node = start_node()
    worker, client = connect(redis_url=node.url)

    with pytest.raises(qwp.RedisError, match="is a cluster: add a hash tag"):
        client.push("q", "succeed")
    with pytest.raises(qwp.RedisError, match="is a cluster: use database 0"):
        qwp.Client(node.url.replace("/0", "/1"), key_prefix="{jobs}:").push("q", "succeed")
    for command in ["doctor"], ["stats"], ["stats", "q"], ["workers"]:
        done = qwp_cli(*command, f"--redis-url={node.url}")
        assert done.returncode == 1, (command, done.stdout)
        assert "add a hash tag" in done.stdout + done.stderr
        assert "names a primary" not in done.stdout
    wait_until(lambda: "add a hash tag" in worker.log)


def test_with_a_tag_a_plain_url_works(start_node, run_jobs_every_way):
    run_jobs_every_way(redis_url=start_node().url, key_prefix="{jobs}:")


def test_doctor_says_where_a_prefix_lives_and_that_one_primary_can_stop_all(tmp_path, qwp_cli):
    with RedisCluster(tmp_path, 2, replicated=True) as cluster:
        first, second = cluster.primaries
        second.client.config_set("cluster-require-full-coverage", "no")
        first.client.set("{mail}:any", 1)  # a replica is listed once it has received something
        wait_until(lambda: len(min(first.cluster("SLOTS"))) == 4)
        mail, billing = (
            qwp_cli("doctor", f"--redis-url={cluster.url}", f"--key-prefix={prefix}").stdout
            for prefix in ("{mail}:", "{billing}:")
        )

    shown = block("docs/sharding.md", "console").splitlines()[-1]
    assert shown.replace("10.0.0.1:6379", first.address) in mail
    assert f"slot 12682, on the primary {second.address}" in billing
    assert "stops all the others" in mail and "stops all the others" not in billing
