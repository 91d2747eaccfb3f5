"""Jobs as a real PHP producer writes them, and ours as PHP reads them."""

import base64
import math
import os
import subprocess

import pytest

import qwp
from tests.support.harness import PHP_EXAMPLES, entry
from tests.support.tools import find

AUTO_RETRY = "--auto-retry-failed=1", "--failed-retry-every=0.1", "--failed-retry-delay=0"


def test_the_example_producer_feeds_the_bundled_handlers(harness, redis_server, start_worker):
    pushed = subprocess.run(
        [find("php"), PHP_EXAMPLES / "push.php", "q", "write_content_log", '{"content": "Olá"}'],
        env=os.environ | {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(redis_server.port)},
        capture_output=True,
        text=True,
        check=True,
    )

    worker = start_worker("--burst")

    assert worker.wait() == 0
    assert harness.view().processed_total == 1
    assert "Olá" in worker.log
    assert pushed.stdout.strip() in worker.log


def test_an_empty_payload_is_a_dict_and_a_list_stays_a_list(harness):
    harness.php("queue_push($redis, 'q', 'ok'); queue_push($redis, 'q', 'ok', [1, 'two', []]);")
    assert harness.jobs("pending")[0]["payload"] == []

    harness.run_burst()

    assert [run["payload"] for run in harness.runs()] == [{}, [1, "two", []]]


def test_values_survive_every_retry_and_requeue(harness, qwp_cli):
    original = """$job = [
        'id' => 'a', 'queue' => 'q', 'job' => 'fail', 'attempts' => 0, 'max_attempts' => 2,
        'payload' => [
            'url' => 'https://example.com/a', 'name' => "Gon\\u{e7}alo \\u{1F600}\\0",
            'list' => [[]], 'map' => ['inner' => new stdClass], 'big' => 9007199254740993,
            'price' => 0.1 + 0.2,
        ],
        'trace' => ['span' => PHP_INT_MAX, 'tags' => [], 'bag' => new stdClass],
    ];"""
    harness.php(original + "$redis->lPush('queue:q:pending', json_encode($job));")
    written = harness.redis.lindex("queue:q:pending", 0)
    assert rb"\/" in written
    assert rb"\u00e7" in written
    [sent] = harness.jobs("pending")

    harness.start(*AUTO_RETRY, "--failed-retry-max-requeues=1")
    harness.wait_for(exhausted_total=1)
    assert qwp_cli("failed", "retry", "q", "--exhausted").returncode == 0
    harness.wait_for(exhausted_total=2)

    seen = [(run["payload"], run["raw"]["trace"]) for run in harness.runs()]
    assert seen == [(sent["payload"], sent["trace"])] * 8
    before, after = harness.php(
        original
        + """$kept = json_decode($redis->lIndex('queue:q:exhausted', 0));
        echo json_encode([
            json_encode([$job['payload'], $job['trace']]),
            json_encode([$kept->payload, $kept->trace]),
        ]);"""
    )
    assert after == before


def test_numbers_as_text_and_dates_are_read_alike(harness):
    harness.php("""
        $moment = 1767225600;
        date_default_timezone_set('UTC');
        $forms = [[5, 768, $moment], ['5', '768', "$moment"], [5.0, 768, date('c', $moment)],
                  ['5', '768', date('Y-m-d H:i:s', $moment)], [5, 768, $moment + 0.0]];
        foreach ($forms as $id => [$most, $system, $created]) {
            $redis->lPush('queue:q:pending', json_encode([
                'id' => $id, 'job' => 'fail', 'payload' => ['system_id' => $system],
                'attempts' => '0', 'max_attempts' => $most, 'created_at' => $created,
            ], JSON_PRESERVE_ZERO_FRACTION));
        }""")

    harness.run_burst()

    read = [(run["max_attempts"], run["system_id"], run["created_at"]) for run in harness.runs()]
    assert read == [(5, "768", 1767225600)] * 25
    assert [job["attempts"] for job in harness.jobs("failed")] == [5] * 5


def test_unreadable_entries_are_kept_with_their_bytes_and_a_reason(harness, qwp_cli):
    harness.php("""
        $key = 'queue:q:pending';
        $json = json_encode(['id' => 'a', 'job' => 'ok', 'payload' => []]);
        $redis->lPush($key, json_encode(['name' => "Gon\\xe7alo"]));
        $redis->lPush($key, json_encode(null));
        $redis->lPush($key, substr($json, 0, 20));
        $redis->lPush($key, "{\\"job\\":\\"Gon\\xe7alo\\"}");
        foreach (['PHP', 'IGBINARY', 'JSON'] as $name) {
            $redis->setOption(Redis::OPT_SERIALIZER, constant("Redis::SERIALIZER_$name"));
            $redis->lPush($key, $json);
        }""")
    written = harness.redis.lrange("queue:q:pending", 0, -1)[::-1]
    last = harness.php("echo json_encode(queue_push($redis, 'q', 'ok'));")

    harness.start(*AUTO_RETRY)
    harness.wait_for(exhausted=7, processed_total=1)
    qwp_cli("failed", "retry", "q", "--exhausted")

    kept = harness.php("""echo json_encode(array_map(
        fn ($entry) => json_decode($entry, flags: JSON_THROW_ON_ERROR),
        array_reverse($redis->lRange('queue:q:exhausted', 0, -1))));""")
    assert written == [
        job["raw"].encode() if "raw" in job else base64.b64decode(job["raw_base64"]) for job in kept
    ]
    reasons = "empty", "not a JSON object", "not valid JSON", "not valid JSON"
    serializers = "PHP serializer", "igbinary serializer", "JSON serializer"
    for job, reason in zip(kept, reasons + serializers, strict=True):
        assert reason in job["last_error"]
    assert harness.run_ids() == [last]
    assert harness.view().failed_total == 7


@pytest.mark.parametrize(
    "created_at", ["1e999", "NaN", "-1" + "0" * 400, '"soon"', "[]"], ids=range(5)
)
def test_an_absurd_created_at_does_not_break_the_snapshot(harness, created_at):
    harness.redis.lpush("queue:q:pending", f'{{"job": "ok", "created_at": {created_at}}}')

    view = harness.view()

    assert (view.pending, view.oldest_wait, view.error) == (1, None, None)


def test_absurd_fields_do_not_crash_the_executor(harness):
    oddities = [None, True, -(10**400), 10**400, 1.5, "", "x", [], {"a": 1}]
    fields = "id", "queue", "payload", "attempts", "max_attempts", "created_at", "failed_requeues"
    for field in fields:
        for value in oddities:
            harness.redis.lpush("queue:q:pending", entry("a", "permanent", **{field: value}))

    harness.start(*AUTO_RETRY, "--failed-retry-max-requeues=0", "--log-format=json")

    harness.wait_for(exhausted=len(fields) * len(oddities))
    assert len({run["pid"] for run in harness.runs()}) == 1


def test_a_name_with_a_colon_and_a_queue_with_only_delayed_jobs_are_discovered(harness):
    harness.start().wait_ready()

    harness.php(
        "queue_push($redis, 'billing:eu', 'ok'); queue_push($redis, 'later', 'ok', [], 3, 1);"
    )

    assert {run["queue"] for run in harness.wait_for_runs(2)} == {"billing:eu", "later"}


@pytest.mark.parametrize(
    ("value", "cause"),
    [(math.nan, "NaN"), ([{"x": -math.inf}], "Infinity"), ("\ud800", "surrogate")],
    ids=["nan", "infinity", "surrogate"],
)
def test_a_push_refuses_what_php_could_not_read(harness, client, value, cause):
    with pytest.raises(qwp.InvalidJobError, match=cause):
        client.push("q", "ok", {"value": value})

    assert harness.redis.dbsize() == 0


def test_php_reads_what_we_push(harness, client):
    payload = {"name": "Gonçalo 😀", "big": 9007199254740993, "none": None, "path": "a/b\\c\n"}
    now = client.push("q", "ok", payload, 5)
    later = client.push("q", "ok", payload, 5, 30)

    jobs, early = harness.php("""
        $due = fn ($in) => $redis->zRangeByScore('queue:q:delayed', '0', strval(time() + $in));
        $entries = [$redis->rPopLPush('queue:q:pending', 'queue:q:processing'), ...$due(31)];
        echo json_encode([array_map(fn ($it) => json_decode($it, true), $entries), $due(-30)]);
    """)

    assert early == []
    for job, job_id in zip(jobs, (now, later), strict=True):
        assert 0 <= harness.now() - job.pop("created_at") < 120
        fields = {"queue": "q", "job": "ok", "payload": payload, "attempts": 0, "max_attempts": 5}
        assert job == {"id": job_id, **fields}
