"""--tenant-concurrency and --tenant-rate-limit, call by call."""

import pytest

from qwp.config.settings import check_for_worker, load
from qwp.errors import SettingError
from qwp.job import MAX_BYTES
from qwp.protocol import OwnerToken
from qwp.store.exchange import Held, Settlement
from tests.support.tenants import job_of, jobs_of, tenant_keys
from tests.support.wait import wait_until


def test_concurrency_holds_over_all_workers_and_spares_other_tenants(consumer, lpush):
    one, other = consumer(tenant_concurrency=["q=2"]), consumer(tenant_concurrency=["q=2"])
    lpush(*jobs_of("a", 5), *jobs_of("b", 1))

    assert one.take(1) == ["a0"]
    assert other.take(9) == ["b0", "a1"]
    assert one.take(9) == []


@pytest.mark.parametrize("action", ["done", "retry", "fail", "release", "unreserve"])
def test_every_way_of_ending_frees_the_slot(consumer, lpush, action):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 3))

    worker.settle(*worker.take(9), action=action)

    assert len(worker.take(9)) == 1


def test_a_worker_without_the_flag_frees_the_slot_that_it_recovers(consumer, lpush, store):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 2))
    worker.take(9)

    store.workers.settle([Settlement(*worker.held["a0"][:2], "release")])

    assert worker.take(9) == ["a0"]


def test_upkeep_frees_slots_whose_tokens_own_nothing(consumer, lpush, redis_server):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*(job for tenant in range(900) for job in jobs_of(f"{tenant}-", 1)))
    worker.sort()
    worker.take(900)
    redis_server.client.delete("qwp:owners:q")

    for _ in range(20):
        worker.sort()

    assert tenant_keys(redis_server.client) == []


def hold_as_suspect(worker, job_id):
    worker.settle(job_id, action="isolate")
    owners = worker.store.workers.running("q")
    return next(Held("q", job.token) for job in owners if OwnerToken.parse(job.token).executor == 0)


def test_a_suspect_keeps_its_slot_until_it_has_run(consumer, lpush):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 2))
    suspect = hold_as_suspect(worker, *worker.take(9))
    worker.sort()
    assert worker.take(9) == []

    reply, _ = worker.exchange.take_suspect(suspect)
    worker.sort()
    assert worker.take(9) == []

    worker.exchange.call([Settlement(*reply.places()[0], "done")], 0)
    assert worker.take(9) == ["a1"]


def test_a_suspect_waits_for_its_tenants_rate(consumer, lpush, redis_server):
    worker = consumer(tenant_rate_limit=["q=1/h"])
    lpush(*jobs_of("a", 1))
    suspect = hold_as_suspect(worker, *worker.take(9))
    starts, (now, _) = "qwp:tenant-rate:1:q:a", redis_server.client.time()
    own_start = redis_server.client.lindex(starts, 0)

    redis_server.client.lset(starts, 0, (now - 1) * 1000)  # another job has started since
    reply, jobs = worker.exchange.take_suspect(suspect)
    assert jobs == []
    assert reply.wait > 3_500_000

    redis_server.client.lset(starts, 0, own_start)
    reply, jobs = worker.exchange.take_suspect(suspect)
    assert len(jobs) == 1
    assert redis_server.client.lrange(starts, 0, -1) == [b"%d" % reply.now]


def test_the_rate_holds_over_all_workers_and_spares_other_tenants(consumer, lpush):
    one, other = consumer(tenant_rate_limit=["q=3/h"]), consumer(tenant_rate_limit=["q=3/h"])
    lpush(*jobs_of("a", 5))
    one.settle(*one.take(2))
    lpush(*jobs_of("b", 1))

    assert other.take(9) == ["a2", "b0"]
    assert 3_500_000 < other.reply.wait <= 3_600_000
    assert one.take(9) == []


def test_a_job_that_never_started_gives_its_start_back(consumer, lpush):
    worker = consumer(tenant_rate_limit=["q=1/h"])
    lpush(*jobs_of("a", 2))

    worker.settle(*worker.take(9), action="unreserve")

    assert worker.take(9) == ["a0"]


def test_a_high_rate_is_judged_in_a_few_looks(consumer, lpush, calls):
    worker = consumer(tenant_rate_limit=["q=1000/h"])
    lpush(*jobs_of("a", 1100))
    worker.sort()
    worker.take(37)

    assert len(worker.take(1000)) == 963
    assert calls[-1].commands["lindex"] < 20


def test_a_job_that_is_too_large_frees_its_slot(consumer, lpush):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(job_of("a", "huge", padding="x" * MAX_BYTES), job_of("a", "next"))

    assert worker.take(1) == []
    assert worker.reply.oversized
    assert worker.take(1) == ["next"]


def test_a_tenant_whose_list_has_emptied_is_still_held_to_its_rate(consumer, lpush):
    worker = consumer(tenant_rate_limit=["q=1/h"])
    lpush(*jobs_of("a", 1))
    worker.settle(*worker.take(9))
    worker.sort()

    lpush(*jobs_of("a", 1))

    assert worker.take(9) == []


def test_a_tenant_goes_on_when_its_rate_allows_and_then_leaves_no_key(
    consumer, lpush, redis_server
):
    worker = consumer(tenant_rate_limit=["q=2/s"])
    lpush(*jobs_of("a", 3))
    worker.settle(*worker.take(2))

    wait_until(lambda: worker.take(9) == ["a2"])
    worker.settle("a2")

    wait_until(lambda: not tenant_keys(redis_server.client))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"tenant_concurrency": ["q=1"]}, {"tenant_concurrency": ["q=2"]}),
        ({"tenant_concurrency": ["q=1"]}, {}),
        ({"tenant_rate_limit": ["q=1/h"]}, {"tenant_rate_limit": ["q=2/h"]}),
        ({"tenant_rate_limit": ["q=1/h"]}, {}),
    ],
)
def test_a_limit_that_is_raised_or_removed_holds_nobody_back(consumer, lpush, before, after):
    lpush(*jobs_of("a", 2))
    assert consumer(**before).take(9) == ["a0"]

    newer = consumer(**after)
    newer.sort()

    assert newer.take(9) == ["a1"]


def test_the_queues_own_rate_limit_still_holds(consumer, lpush):
    worker = consumer(rate_limit=["q=3/h"])
    lpush(*jobs_of("a", 5), *jobs_of("b", 5))

    assert worker.take(9) == ["a0", "b0", "a1"]


def test_limits_are_for_the_queue_that_they_name(consumer, lpush):
    worker = consumer(queues=["q", "free"], tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 3))
    lpush(*jobs_of("a", 3), queue="free")

    worker.take(9)

    assert sorted(queue for queue, _ in worker.reply.places()) == ["free"] * 3 + ["q"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tenant_concurrency": "q=2"}, "--tenant-concurrency needs --fair-by"),
        ({"tenant_rate_limit": "q=2/s"}, "--tenant-rate-limit needs --fair-by"),
        ({"fair_by": "a", "tenant_concurrency": "other=2"}, "names other, not in --queues"),
        ({"fair_by": "a", "tenant_concurrency": "2"}, "accepts QUEUE=COUNT"),
        ({"fair_by": "a", "tenant_concurrency": "q=0"}, "accepts QUEUE=COUNT"),
        ({"fair_by": "a", "tenant_rate_limit": "q=5"}, "accepts QUEUE=COUNT/s"),
        ({"queues": "*", "fair_by": "a", "tenant_concurrency": "*=2"}, "each queue by its name"),
        ({"fair_by": "payload.system_id"}, "one top-level field of the payload"),
    ],
)
def test_settings_that_could_not_work_are_refused(given, message):
    with pytest.raises(SettingError, match=message):
        check_for_worker(load({"queues": "q"} | given, environ={}))


def test_variables_are_read_as_people_type_them():
    variables = {
        "QUEUE_FAIR_BY": ' "system_id" ',
        "QUEUE_TENANT_CONCURRENCY": "q = 3, r=1, q=2,",
        "QUEUE_TENANT_RATE_LIMIT": "q = 5 / sec",
    }

    settings = load(environ=variables)

    assert settings.fair_by == "system_id"
    assert settings.tenant_concurrencies == {"q": 2, "r": 1}
    assert settings.tenant_rate_limits == {"q": [(5, 1)]}
