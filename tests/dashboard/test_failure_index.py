import random

import pytest

from qwp.admin import failures
from qwp.config.settings import load
from qwp.dashboard.failed.failure_index import FailureIndex
from qwp.store import Store
from tests.support.php_jobs import entry, fill

KEY = "queue:emails:failed"


def keys(listing):
    return [row.key for row in listing.rows]


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_index_follows_random_changes_to_the_list(redis_server, side):
    rng, redis = random.Random(side), redis_server.client
    store = Store(load({"redis_url": redis_server.url, "push_side": side}, environ={}))
    index, model, made = FailureIndex(store, limit=2500), [], 0
    for _ in range(60):
        new = [entry(made + n).encode() for n in range(rng.choice([1, 3, 40, 700]))]
        new += [b"the same bytes"] * rng.choice([0, 0, 0, 2, 300])
        made += len(new)
        (redis.lpush if side == "left" else redis.rpush)(KEY, *new)
        model += new
        for gone in rng.sample(model, min(rng.choice([0, 1, 1, 5, 60]), len(model))):
            redis.lrem(KEY, -1 if side == "left" else 1, gone)
            model.remove(gone)
        if oldest := rng.choice([0, 0, 25, 400]):
            (redis.rpop if side == "left" else redis.lpop)(KEY, oldest)
            del model[:oldest]

        listing = index.current("emails", "failed")
        assert keys(listing) == [failures.key_of(data) for data in model[-2500:]]
        assert listing.skipped == max(len(model) - 2500, 0)
        for data in rng.sample(model[-2500:], min(len(model), 1)):
            [found] = index.fetch("emails", "failed", [failures.key_of(data)])
            assert found.data == model[found.position] == data
    store.close()


def test_of_a_hundred_thousand_only_what_changed_is_read_again(redis_server, store):
    redis, index = redis_server.client, FailureIndex(store)
    fill(redis_server, "emails:failed", map(entry, range(100_000)))

    def bytes_to_catch_up():
        before = redis.info("stats")["total_net_output_bytes"]
        assert len(index.current("emails", "failed").rows) == redis.llen(KEY)
        return redis.info("stats")["total_net_output_bytes"] - before

    everything = bytes_to_catch_up()
    redis.rpop(KEY, 25)
    redis.lrem(KEY, 1, redis.lindex(KEY, 50_000))
    redis.lpush(KEY, entry("new"))
    assert bytes_to_catch_up() < everything / 50
