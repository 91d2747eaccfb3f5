"""The operator's way to a pool's Redis."""

import tempfile

import pytest

from qwp.errors import SettingError
from qwp_operator.kube.secrets import digest
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from tests.operator.pools import connect


@pytest.mark.parametrize("url", ["unix:///redis.sock", '"unix:///redis.sock"\n'])
def test_a_pool_cannot_name_a_socket_of_the_operators(url):
    with pytest.raises(SettingError, match="cannot use unix://"):
        connect(url)


def test_the_operators_own_environment_is_not_used(redis_server, monkeypatch):
    monkeypatch.setenv("QUEUE_KEY_PREFIX", "operator:")
    monkeypatch.setenv("QUEUE_REDIS_PASSWORD", "the operator's")
    redis_server.client.lpush("queue:emails:pending", "{}")
    redis = connect(redis_server.url)
    assert redis.snapshot(["emails"], 0, "shop/emails").queues["emails"].pending == 1
    redis.close()


def test_the_digest_of_secrets_outlives_operator_versions():
    assert digest([b"password"], "uid") == "6995395d9f26"
    assert digest([b"password"], "another pool") != digest([b"password"], "uid")


def test_equal_tls_files_are_shared_until_their_last_pool_closes(tmp_path, monkeypatch):
    def with_authority(pem, prefix):
        target = RedisTarget("rediss://localhost", tls=(("ca.crt", pem),), key_prefix=prefix)
        return PoolRedis(target, lambda: None)

    def on_disk():
        return sorted(file.read_bytes() for file in tmp_path.glob("*/ca.crt"))

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second = with_authority(b"ours", "a:"), with_authority(b"ours", "b:")
    other = with_authority(b"theirs", "c:")
    assert on_disk() == [b"ours", b"theirs"]
    first.close()
    other.close()
    assert on_disk() == [b"ours"]
    second.close()
    assert on_disk() == []
