"""`qwp job`, and the search that it shares with the dashboard."""

import json
import signal

from qwp.admin import search
from qwp.admin.search import Search
from qwp.protocol import WorkerInfo, WorkerState
from tests.support.php_jobs import entry, fill
from tests.support.proxy import Proxy
from tests.support.pseudo_terminal import PseudoTerminal


def found(qwp_cli, *arguments):
    return json.loads(qwp_cli("job", *arguments, "--json").stdout)


def reserve(store, redis_server, job):
    store.workers.beat("w", WorkerInfo(name="pod-1"), WorkerState.WORKING, [1])
    redis_server.client.sadd("qwp:queues", "busy")
    exchange = store.exchange("w", 1)
    exchange.call([], 1)  # learns the queues
    fill(redis_server, "busy:pending", [job])
    assert len(exchange.call([], 1)[1]) == 1


def test_a_job_is_found_in_every_state_of_queues_that_only_php_knows(qwp_cli, redis_server, store):
    reserve(store, redis_server, entry("ab-running"))
    fill(redis_server, "one:pending", [*map(entry, range(2500)), entry("ab-pending")])
    fill(redis_server, "one:failed", [entry("ab-failed", last_error="Boom\nmore")])
    fill(redis_server, "two:exhausted", [b"\xff", entry("ab-exhausted")])
    fill(redis_server, "two:processing", [entry("ab-processing"), entry("x", system_id="ab-")])
    redis_server.client.zadd("queue:three:delayed", {entry("ab-delayed"): 2**32})
    redis_server.client.set("queue:broken:pending", "no list")

    jobs = {job["state"]: job for job in found(qwp_cli, "ab-")}
    assert {state: (job["id"], job["queue"]) for state, job in jobs.items()} == {
        state: (f"ab-{state}", queue)
        for state, queue in {
            "running": "busy",
            "pending": "one",
            "failed": "one",
            "exhausted": "two",
            "processing": "two",
            "delayed": "three",
        }.items()
    }
    assert jobs["pending"]["position"] == 2500
    assert jobs["delayed"]["due_at"] == 2**32
    assert jobs["running"]["worker"] == "pod-1"

    table = qwp_cli("job", "ab-")
    for words in "behind 2,500 jobs", "on pod-1", "Boom", "PHP worker", "at 2106-02-07":
        assert words in table.stdout
    assert "broken could not be searched: WRONGTYPE" in table.stderr
    assert [job["id"] for job in found(qwp_cli, "ab-", "--queue=three")] == ["ab-delayed"]


def test_a_dead_workers_job_is_not_running(qwp_cli, redis_server, store):
    reserve(store, redis_server, entry("a"))
    redis_server.client.zadd("qwp:leases", {"w": 1})
    assert "a is processing in busy: held by the silent worker pod-1" in qwp_cli("job", "a").stdout


def test_a_whole_id_beats_those_that_start_with_it(qwp_cli, redis_server):
    fill(
        redis_server, "emails:pending", [*(entry(f"fe{n}") for n in range(100, 160)), entry("fe1")]
    )
    whole = qwp_cli("job", " FE1\n").stdout
    assert whole.startswith("fe1 is pending in emails: behind 60 jobs\n")
    assert '"system_id": "768"' in whole
    assert "give more of the id" in qwp_cli("job", "fe").stderr


def test_no_job_and_no_id_are_errors(qwp_cli, redis_server):
    assert qwp_cli("job", "a").returncode == 1
    fill(redis_server, "emails:pending", [entry("b")])
    missing = qwp_cli("job", "a")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "one that has succeeded leaves no record" in missing.stderr
    assert qwp_cli("job", " ").returncode == 2
    assert "did you mean 'emails'" in qwp_cli("job", "b", "--queue=email").stderr


def test_a_job_that_moves_during_the_search_is_found_once(redis_server, store):
    redis, job = redis_server.client, entry("wanted")

    def sightings(move):
        steps = iter(Search(store, ["q"], "wanted"))
        first = next(steps)
        move()
        return [each.kind for each in search.latest([*first, *(f for s in steps for f in s)])]

    fill(redis_server, "q:pending", [job])
    start = "queue:q:pending", "queue:q:processing"
    assert sightings(lambda: redis.rpoplpush(*start)) == ["processing"]

    def retry():
        redis.delete("queue:q:processing")
        redis.zadd("queue:q:delayed", {job: 2**32})
        redis.hincrby("qwp:tally:q", "moved_on")

    fill(redis_server, "q:pending", [entry("other")])
    assert sightings(retry) == ["delayed"]

    redis.delete("queue:q:delayed")
    fill(redis_server, "q:processing", [job])
    assert sightings(lambda: redis.lmove(*reversed(start), "LEFT", "RIGHT")) == ["pending"]


def test_copies_and_unreadable_entries_are_found(qwp_cli, redis_server):
    job = entry("0123abcd")
    fill(redis_server, "q:pending", [job])
    fill(redis_server, "q:failed", [job, entry("4567abcd")[:-9]])
    assert [each["state"] for each in found(qwp_cli, "0123abcd")] == ["pending", "failed"]
    assert "An entry is failed in q: unreadable job" in qwp_cli("job", "4567abcd").stdout


def test_a_long_search_shows_its_progress_and_can_be_stopped(redis_server):
    fill(redis_server, "emails:pending", map(entry, range(50_000)))
    with Proxy(redis_server.port) as proxy:
        proxy.limit_bandwidth(4)
        terminal = PseudoTerminal(proxy.url, "job", "49999")
        terminal.wait_for(" 2000/50000")
        terminal.process.send_signal(signal.SIGINT)
        code, shown = terminal.finish()
    assert code == 1
    assert "Traceback" not in shown
    assert "is pending" not in shown
