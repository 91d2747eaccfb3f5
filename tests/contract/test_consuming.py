"""Which jobs a worker takes, and in what order."""

import json

import qwp
from tests.support.rig import PHP_EXAMPLES, entry
from tests.support.wait import wait_until


def queues_run(rig):
    return "".join(run["queue"] for run in rig.runs())


def test_with_no_arguments_a_worker_serves_every_queue_with_the_bundled_handlers(
    rig, client, start_worker
):
    rig.php("queue_push($redis, 'logs', 'write_content_log', ['content' => 'before']);")
    start_worker().wait_ready()

    client.push("born_later", "write_content_log", {"content": "after"})
    client.push("q", "unknown", max_attempts=1)

    rig.wait_for("logs", processed_total=1)
    rig.wait_for("born_later", processed_total=1)
    rig.wait_for(failed=1)
    assert "send_email_struct, write_content_log" in rig.jobs("failed")[0]["last_error"]


def test_named_queues_take_turns_and_others_are_left_alone(rig, client):
    for queue, count in ("a", 4), ("b", 2), ("c", 1):
        client.push_many(queue, "ok", [{}] * count)

    rig.burst("--queues=a, b,", "--sleep=1")

    assert queues_run(rig) == "ababaa"
    assert rig.view("c").pending == 1


def test_strict_order_empties_earlier_queues_first(rig, client):
    client.push_many("a", "hold", [{}] * 3)
    client.push_many("b", "ok", [{}] * 2)
    rig.start("--queues=b,a", "--queue-order=strict")
    rig.wait_runs(3)

    client.push("b", "ok")
    rig.open_gate()

    rig.wait_runs(6)
    assert queues_run(rig) == "bbabaa"


def test_a_running_job_is_in_processing_and_nothing_is_prefetched(rig, client):
    first, *rest = client.push_many("q", "hold", [{}] * 3)

    rig.start()

    rig.wait_runs(1)
    assert [job["id"] for job in rig.jobs("processing")] == [first]
    assert [job["id"] for job in rig.jobs("pending")] == rest


def test_parallel_workers_share_the_jobs_and_run_each_once(rig, client):
    ids = client.push_many("q", "hold", [{}] * 600)
    workers = [rig.start("--burst", "--queues=q", "--concurrency=2") for _ in range(3)]
    rig.wait_runs(6)

    rig.open_gate()

    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert sorted(rig.ran()) == sorted(ids)
    assert {run["worker"] for run in rig.runs()} == {worker.pid for worker in workers}
    assert client.processed_total("q") == 600


def test_entries_that_php_workers_are_processing_are_left_to_them(rig, client):
    theirs = rig.php("""
        echo json_encode(queue_push($redis, 'q', 'ok'));
        $redis->rPopLPush('queue:q:pending', 'queue:q:processing');""")
    ours = client.push("q", "ok")

    rig.burst()

    assert rig.ran() == [ours]
    assert [job["id"] for job in rig.jobs("processing")] == [theirs]
    assert rig.view().ownerless == 1


def test_a_paused_queue_keeps_its_jobs_until_it_is_resumed(rig, client, store):
    store.queues.set_paused("a", True)
    client.push("a", "ok")
    client.push_many("b", "ok", [{}] * 2)
    rig.start("--queues=a,b")
    rig.wait_for("b", processed_total=2)
    assert queues_run(rig) == "bb"

    store.queues.set_paused("a", False)

    rig.wait_for("a", processed_total=1)


def test_a_rate_limit_is_shared_by_all_workers_and_spares_other_queues(rig, client):
    flags = "--queues=q,free", "--rate-limit=q=5/h", "--concurrency=4"
    for worker in [rig.start(*flags) for _ in range(2)]:
        worker.wait_ready()

    client.push_many("q", "ok", [{}] * 20)
    client.push_many("free", "ok", [{}] * 50)

    rig.wait_for("free", processed_total=50)
    rig.wait_for(processed_total=5, pending=15)


def test_a_rate_limit_holds_in_every_window(rig, client, store):
    client.push_many("q", "hold", [{}] * 12)

    rig.start("--queues=q", "--rate-limit=q=4/s", "--concurrency=12", "--sleep=3600")

    rig.wait_runs(12)
    starts = sorted(job.owner.reserved_at_ms for job in store.workers.running("q"))
    assert all(later - earlier >= 1000 for earlier, later in zip(starts, starts[4:], strict=False))


def test_unknown_jobs_are_forwarded_whole_and_spend_no_attempt(rig, client):
    rig.redis.lpush("queue:q:pending", entry("a", "still_php", attempts=1, extra={"n": []}))
    [original] = rig.jobs("pending")
    ours = client.push("q", "ok")

    rig.burst("--forward-unknown-to=php")

    taken = rig.php("echo $redis->rPopLPush('queue:php:pending', 'queue:php:processing');")
    assert taken == original | {"queue": "php"}
    assert rig.ran() == [ours]
    view = rig.view()
    assert (view.processed_total, view.failed_total, view.processing) == (1, 0, 0)


def test_handlers_can_stay_in_php(rig, client, start_worker):
    (rig.folder / "Handlers.php").write_text("""<?php return [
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

    assert (rig.folder / "greeting").read_text() == f"Gonçalo {greeted}"
    assert "Missing simulation_id" in rig.jobs("failed")[0]["last_error"]


def test_a_prefix_comes_before_every_key_and_hides_other_queues(rig, redis_server):
    rig.php("""
        queue_push($redis, 'q', 'ok');
        $redis->setOption(Redis::OPT_PREFIX, 'shop[1]:');
        queue_push($redis, 'q', 'ok', ['from' => 'php']);""")
    with qwp.Client(redis_server.url, key_prefix="shop[1]:") as client:
        client.push("q", "permanent", {"from": "python"})

        rig.burst("--key-prefix=shop[1]:")

        assert (client.processed_total("q"), client.failed_total("q")) == (1, 1)
    assert [run["payload"]["from"] for run in rig.runs()] == ["php", "python"]
    others = [key for key in rig.redis.scan_iter() if not key.startswith(b"shop[1]:")]
    assert others == [b"queue:q:pending"]


def test_producers_that_push_to_the_right_are_served_in_order(rig, redis_server):
    rig.redis.rpush("queue:q:pending", entry("1", "fail_once"), entry("2", "permanent"))
    with qwp.Client(redis_server.url, push_side="right") as client:
        third = client.push("q", "permanent")

    rig.burst("--push-side=right")

    assert rig.ran() == ["1", "2", third, "1"]
    failed = rig.redis.lrange("queue:q:failed", 0, -1)
    assert [json.loads(each)["id"] for each in failed] == ["2", third]


def test_a_job_is_logged_without_its_payload(rig, client):
    job_id = client.push("q", "ok", {"system_id": 768, "card": "4111-1111"})
    worker = rig.start("--consumer-name=emails-worker-01", "--log-format=json")

    wait_until(lambda: "job success" in worker.log)

    line = json.loads(next(line for line in worker.log.splitlines() if "job success" in line))
    expected = {"job_id": job_id, "queue": "q", "job_name": "ok", "attempt": 1, "system_id": "768"}
    assert line.items() >= (expected | {"worker": "emails-worker-01"}).items()
    assert "4111-1111" not in worker.log
