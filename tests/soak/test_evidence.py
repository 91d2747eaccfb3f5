"""The soak's producer, handlers and readers, with real workers and no cluster."""

from types import SimpleNamespace

import pytest
import redis

from e2e.soak import leftovers, report
from e2e.soak.audit import audit, repeats
from e2e.soak.facts import HARMFUL, MAIN, STEADY, Facts
from e2e.soak.journal import Journal
from e2e.soak.load import wave
from e2e.soak.producer import Producer
from e2e.support.shell import ROOT
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until

OF_JOBS = {
    "no job is lost",
    "no healthy job fails",
    "each bad job is kept with its reason",
    "the counters are exact",
    "every repeat is traced to a fault",
    "each batch ends once, with the right counts",
}


@pytest.fixture
def soak(redis_server, start_worker, tmp_path):
    with (
        RedisServer(tmp_path / "journal") as journal_server,
        redis.Redis.from_url(journal_server.url, decode_responses=True) as journal_client,
        redis.Redis.from_url(redis_server.url, decode_responses=True) as client,
    ):
        facts = Facts()
        env = {"SOAK_JOURNAL": f"127.0.0.1:{journal_server.port}", "CODE_VERSION": "v1"}
        flags = f"--handlers={ROOT}/e2e/images/soak_jobs.py", "--log-level=warning"
        requeues = "--auto-retry-failed", "--failed-retry-every=1", "--failed-retry-delay=1"
        pools = (
            (f"--queues={MAIN}", "--fair-by=system_id"),
            (f"--queues={STEADY}", *requeues, "--failed-retry-max-requeues=1"),
        )
        workers = [start_worker(*flags, "--concurrency=8", *own, env=env) for own in pools]
        producer = Producer(SimpleNamespace(client=client, url=redis_server.url), facts, seed=1)
        producer.upgraded = producer.features = True

        def settle():
            Journal(journal_client, facts).read()
            leftovers.read_endings(client, facts)
            return {title: found for title, found in audit(facts).items() if title in OF_JOBS}

        yield SimpleNamespace(
            producer=producer, facts=facts, client=client, workers=workers, settle=settle
        )
        producer.close()


def test_good_and_bad_jobs_pass_the_audit_and_a_job_removed_from_redis_does_not(soak, tmp_path):
    producer, facts = soak.producer, soak.facts
    producer.push_slow(1, seconds=3)  # a neighbour for the crash
    for _ in HARMFUL:
        producer.push_bad()
    with wave(producer, 1500, rate=300):
        pass
    wait_until(lambda: producer.backlog() == 0, 120)
    assert [worker.stop() for worker in soak.workers] == [0, 0]
    removed = producer.push_victim()
    soak.client.delete(f"queue:{MAIN}:pending")

    problems = soak.settle()

    text = report.verdict(problems, facts, tmp_path)
    assert set(problems) == {"no job is lost", "the counters are exact"}, text
    assert [problem.job for problem in problems["no job is lost"]] == [removed.n]
    assert removed.id in text
    assert "a neighbour's crash" in {cause for *_, cause in repeats.traced(facts)}
    assert facts.batches
    assert "a neighbour's crash" in report.figures(facts)


def test_keys_are_read_with_their_sizes_and_ttls(redis_server):
    with redis.Redis.from_url(redis_server.url, decode_responses=True) as client:
        client.hset("hash", mapping={"a": 1, "b": 2})
        client.set("string", "x" * 1000, ex=100)
        lasting, expiring = leftovers.read_keys(client)
    assert (lasting.name, lasting.entries, lasting.ttl) == ("hash", 2, None)
    assert expiring.bytes > 1000
    assert 0 < expiring.ttl <= 100
