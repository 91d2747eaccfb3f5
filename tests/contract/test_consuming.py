"""Which jobs a worker takes, and in what order."""

import json

import qwp
from tests.support.harness import PHP_EXAMPLES, entry
from tests.support.wait import wait_until


def queues_run(harness):
    return "".join(run["queue"] for run in harness.runs())


def test_with_no_arguments_a_worker_serves_every_queue_with_the_bundled_handlers(
    harness, client, start_worker
):
    harness.php("queue_push($redis, 'logs', 'write_content_log', ['content' => 'before']);")
    start_worker().wait_ready()

    client.push("born_later", "write_content_log", {"content": "after"})
    client.push("q", "unknown", max_attempts=1)

    harness.wait_for("logs", processed_total=1)
    harness.wait_for("born_later", processed_total=1)
    harness.wait_for(failed=1)
    assert "send_email_struct, write_content_log" in harness.jobs("failed")[0]["last_error"]


def test_named_queues_take_turns_and_others_are_left_alone(harness, client):
    for queue, count in ("a", 4), ("b", 2), ("c", 1):
        client.push_many(queue, "ok", [{}] * count)

    harness.run_burst("--queues=a, b,", "--sleep=1")

    assert queues_run(harness) == "ababaa"
    assert harness.view("c").pending == 1


def test_strict_order_empties_earlier_queues_first(harness, client):
    client.push_many("a", "hold", [{}] * 3)
    client.push_many("b", "ok", [{}] * 2)
    harness.start("--queues=b,a", "--queue-order=strict")
    harness.wait_for_runs(3)

    client.push("b", "ok")
    harness.open_gate()

    harness.wait_for_runs(6)
    assert queues_run(harness) == "bbabaa"


def test_a_running_job_is_in_processing_and_nothing_is_prefetched(harness, client):
    first, *rest = client.push_many("q", "hold", [{}] * 3)

    harness.start()

    harness.wait_for_runs(1)
    assert [job["id"] for job in harness.jobs("processing")] == [first]
    assert [job["id"] for job in harness.jobs("pending")] == rest


def test_parallel_workers_share_the_jobs_and_run_each_once(harness, client):
    ids = client.push_many("q", "hold", [{}] * 600)
    workers = [harness.start("--burst", "--queues=q", "--concurrency=2") for _ in range(3)]
    harness.wait_for_runs(6)

    harness.open_gate()

    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert sorted(harness.run_ids()) == sorted(ids)
    assert {run["worker"] for run in harness.runs()} == {worker.pid for worker in workers}
    assert client.processed_total("q") == 600


def test_entries_that_php_workers_are_processing_are_left_to_them(harness, client):
    theirs = harness.php("""
        echo json_encode(queue_push($redis, 'q', 'ok'));
        $redis->rPopLPush('queue:q:pending', 'queue:q:processing');""")
    ours = client.push("q", "ok")

    harness.run_burst()

    assert harness.run_ids() == [ours]
    assert [job["id"] for job in harness.jobs("processing")] == [theirs]
    assert harness.view().ownerless == 1


def test_a_paused_queue_keeps_its_jobs_until_it_is_resumed(harness, client, store):
    store.queues.set_paused("a", True)
    client.push("a", "ok")
    client.push_many("b", "ok", [{}] * 2)
    harness.start("--queues=a,b")
    harness.wait_for("b", processed_total=2)
    assert queues_run(harness) == "bb"

    store.queues.set_paused("a", False)

    harness.wait_for("a", processed_total=1)


def test_a_rate_limit_is_shared_by_all_workers_and_spares_other_queues(harness, client):
    flags = "--queues=q,free", "--rate-limit=q=5/h", "--concurrency=4"
    for worker in [harness.start(*flags) for _ in range(2)]:
        worker.wait_ready()

    client.push_many("q", "ok", [{}] * 20)
    client.push_many("free", "ok", [{}] * 50)

    harness.wait_for("free", processed_total=50)
    harness.wait_for(processed_total=5, pending=15)


def test_a_rate_limit_holds_in_every_window(harness, client, store):
    client.push_many("q", "hold", [{}] * 12)

    harness.start("--queues=q", "--rate-limit=q=4/s", "--concurrency=12", "--sleep=3600")

    harness.wait_for_runs(12)
    starts = sorted(job.owner.reserved_at_ms for job in store.workers.running("q"))
    assert all(later - earlier >= 1000 for earlier, later in zip(starts, starts[4:], strict=False))


def test_unknown_jobs_are_forwarded_whole_and_spend_no_attempt(harness, client):
    harness.redis.lpush("queue:q:pending", entry("a", "still_php", attempts=1, extra={"n": []}))
    [original] = harness.jobs("pending")
    ours = client.push("q", "ok")

    harness.run_burst("--forward-unknown-to=php")

    taken = harness.php("echo $redis->rPopLPush('queue:php:pending', 'queue:php:processing');")
    assert taken == original | {"queue": "php"}
    assert harness.run_ids() == [ours]
    view = harness.view()
    assert (view.processed_total, view.failed_total, view.processing) == (1, 0, 0)


def test_handlers_can_stay_in_php(harness, client, start_worker):
    (harness.folder / "Handlers.php").write_text("""<?php return [
        'greet' => fn (array $payload, array $job) =>
            file_put_contents('greeting', "{$payload['name']} {$job['id']}"),
        'refuse' => fn (array $payload) => throw new RuntimeException('Missing simulation_id'),
    ];""")
    handlers = f"""
        import qwp
        php = qwp.command(["php", "{PHP_EXAMPLES}/run_job.php", "Handlers.php"])
        HANDLERS = {{"greet": php, "refuse": php}}
    """
    greeted = client.push("q", "greet", {"name": "Gonçalo"})
    client.push("q", "refuse", max_attempts=1)

    assert start_worker("--burst", handlers=handlers).wait() == 0

    assert (harness.folder / "greeting").read_text() == f"Gonçalo {greeted}"
    assert "Missing simulation_id" in harness.jobs("failed")[0]["last_error"]


def test_a_prefix_comes_before_every_key_and_hides_other_queues(harness, redis_server):
    harness.php("""
        queue_push($redis, 'q', 'ok');
        $redis->setOption(Redis::OPT_PREFIX, 'shop[1]:');
        queue_push($redis, 'q', 'ok', ['from' => 'php']);""")
    with qwp.Client(redis_server.url, key_prefix="shop[1]:") as client:
        client.push("q", "permanent", {"from": "python"})

        harness.run_burst("--key-prefix=shop[1]:")

        assert (client.processed_total("q"), client.failed_total("q")) == (1, 1)
    assert [run["payload"]["from"] for run in harness.runs()] == ["php", "python"]
    others = [key for key in harness.redis.scan_iter() if not key.startswith(b"shop[1]:")]
    assert others == [b"queue:q:pending"]


def test_producers_that_push_to_the_right_are_served_in_order(harness, redis_server):
    harness.redis.rpush("queue:q:pending", entry("1", "fail_once"), entry("2", "permanent"))
    with qwp.Client(redis_server.url, push_side="right") as client:
        third = client.push("q", "permanent")

    harness.run_burst("--push-side=right")

    assert harness.run_ids() == ["1", "2", third, "1"]
    failed = harness.redis.lrange("queue:q:failed", 0, -1)
    assert [json.loads(each)["id"] for each in failed] == ["2", third]


def test_a_job_is_logged_without_its_payload(harness, client):
    job_id = client.push("q", "ok", {"system_id": 768, "card": "4111-1111"})
    worker = harness.start("--consumer-name=emails-worker-01", "--log-format=json")

    wait_until(lambda: "job success" in worker.log)

    line = json.loads(next(line for line in worker.log.splitlines() if "job success" in line))
    expected = {"job_id": job_id, "queue": "q", "job_name": "ok", "attempt": 1, "system_id": "768"}
    assert line.items() >= (expected | {"worker": "emails-worker-01"}).items()
    assert "4111-1111" not in worker.log
