"""`qwp tenants`, and what `qwp stats` says of tenants."""

import json
import re
import time

from tests.dashboard.heartbeats import add_workers
from tests.support.harness import entry
from tests.support.tenants import FAIR, job_of, jobs_of


def rows(result):
    assert result.returncode == 0, result.stderr
    table = result.stdout.partition("\n\n")[2]
    return [re.split(r"\s{2,}", line.strip()) for line in table.splitlines()[1:]]


def as_json(qwp_cli, *flags):
    return json.loads(qwp_cli("tenants", "q", "--json", *flags).stdout)


def test_it_shows_who_waits_runs_and_is_limited(qwp_cli, consumer, lpush):
    worker = consumer(tenant_concurrency=["q=2"], tenant_rate_limit=["q=3/h", "q=50/10m"])
    lpush(*jobs_of("fast", 4))
    worker.settle(*worker.take(2))
    worker.settle(*worker.take(1))
    lpush(*jobs_of(768, 7, created_at=int(time.time()) - 7200), job_of("solo", "s"))
    assert len(worker.take(10)) == 3
    lpush(entry("x"), entry("y"))
    worker.sort()
    lpush(*jobs_of("late", 4))

    result = qwp_cli("tenants", "q")
    assert result.stdout.splitlines()[:3] == [
        "Tenants take turns by system_id. Each may run 2 jobs at once and start 3/h and 50/10m.",
        "4 tenants: 3 waiting, 2 running, 2 limited.",
        "Not sorted by tenant yet: 4 pending jobs.",
    ]
    flood, nameless, fast, solo = rows(result)
    assert flood == ["768", "5", "2", "2h 0m", "concurrency, until a job ends"]
    assert nameless[:3] + nameless[4:] == ["(no system_id)", "2", "0", "-"]
    assert re.fullmatch(r"rate, for (5\dm \d+s|1h 0m)", fast[4])
    assert solo == ["solo", "0", "1", "-", "-"]
    assert not result.stderr

    data = as_json(qwp_cli)
    rates = [{"jobs": 3, "seconds": 3600}, {"jobs": 50, "seconds": 600}]
    assert data["limits"] == {"concurrency": 2, "rates": rates}
    assert (data["field"], data["unsorted"], data["stranded"]) == ("system_id", 4, 0)
    limits = [(each["name"], each["limited_by"]) for each in data["tenants"]]
    assert limits == [("768", "concurrency"), ("", None), ("fast", "rate"), ("solo", None)]
    assert 3000 < data["tenants"][2]["limited_until"] - data["time"] <= 3600
    assert "2 tenants limited" in qwp_cli("stats").stdout


def test_a_real_workers_jobs_are_shown_while_none_waits(qwp_cli, harness, lpush):
    lpush(job_of("a", "1", "hold"))
    harness.start("--queues=q", FAIR)
    harness.wait_for_runs(1)
    result = qwp_cli("tenants", "q")
    assert rows(result) == [["a", "0", "1", "-", "-"]]
    assert "no limits" not in result.stdout  # Redis does not have them now
    harness.open_gate()
    harness.wait_for(processed_total=1)
    assert "No tenant has a job" in qwp_cli("tenants", "q").stdout


def test_a_flood_comes_first_among_ten_thousand_tenants(qwp_cli, consumer, lpush):
    lpush(*(job_of(number, str(number), created_at=10**9) for number in range(10_000)))
    lpush(*jobs_of("flood", 300))
    consumer().sort()
    result = qwp_cli("tenants", "q")
    assert len(rows(result)) == 50
    assert rows(result)[0][:2] == ["flood", "300"]
    assert "with no limits" in result.stdout
    assert result.stderr == "These are the 50 largest of 10,001; see --limit.\n"
    assert len(as_json(qwp_cli)["tenants"]) == 10_001
    assert [each["name"] for each in as_json(qwp_cli, "--limit=1")["tenants"]] == ["flood"]


def test_names_stay_text(qwp_cli, consumer, lpush):
    names = "\x1b[2Ja\nb", "(no system_id)", "a ", "007", "x" * 5000
    lpush(*(job_of(name, str(number)) for number, name in enumerate(names)))
    lpush(job_of("@", "raw").encode().replace(b"@", b"caf\xe9"))
    consumer().sort()
    assert [row[0] for row in rows(qwp_cli("tenants", "q"))] == [
        r"\x1b[2Ja\nb",
        '"(no system_id)"',
        "007",
        '"a "',
        r"caf\xe9",
        "x" * 52 + "...~43fbf22a",
    ]
    assert {*names[:4], r"caf\xe9"} < {each["name"] for each in as_json(qwp_cli)["tenants"]}


def test_long_names_that_start_alike_look_different(qwp_cli, consumer, lpush):
    names = [f"{'x' * length}{end}{'x' * 20}" for length in (70, 300) for end in "ab"]
    lpush(*(job_of(name, str(number)) for number, name in enumerate(names)))
    consumer().sort()
    assert len({row[0] for row in rows(qwp_cli("tenants", "q"))}) == 4


def test_a_filter_finds_a_tenant_however_its_number_is_written(qwp_cli, consumer, lpush):
    lpush(*(job_of(name, str(number)) for number, name in enumerate([768, 768.0, "768", 768.5])))
    consumer().sort()
    assert [row[:2] for row in rows(qwp_cli("tenants", "q"))] == [["768", "3"], ["768.5", "1"]]
    listed = qwp_cli("pending", "list", "q", "--system-id=768", "--group", "--json").stdout
    assert [(each["system_id"], each["count"]) for each in json.loads(listed)] == [("768", 3)]


def test_it_says_why_there_are_no_turns(qwp_cli, redis_server, lpush):
    lpush(*jobs_of("a", 2), queue="emails")
    redis_server.client.set("queue:broken:pending", "text")
    plain = qwp_cli("tenants", "emails")
    assert plain.returncode == 0
    assert "No live worker of emails has --fair-by" in plain.stdout
    data = json.loads(qwp_cli("tenants", "emails", "--json").stdout)
    assert (data["field"], data["unsorted"], data["tenants"]) == (None, 2, [])
    for queue, cause in ("email", "did you mean 'emails'?"), ("broken", "is a string"):
        refused = qwp_cli("tenants", queue)
        assert (refused.returncode, cause in refused.stderr) == (1, True)


def test_it_warns_of_workers_that_do_not_see_the_lists(qwp_cli, redis_server, consumer, lpush):
    lpush(*jobs_of("a", 3))
    worker = consumer()
    worker.sort()
    add_workers(redis_server, "old", queue="q")
    assert "do not hold for 1 worker without --fair-by" in qwp_cli("tenants", "q").stderr
    assert "stranded" not in qwp_cli("stats").stdout

    worker.store.workers.leave(worker.id)
    assert "none sees the 3 jobs" in (warning := qwp_cli("tenants", "q").stderr)
    assert warning.endswith("qwp pending merge q\n")
    assert as_json(qwp_cli)["stranded"] == 3
    assert "3 stranded" in qwp_cli("stats").stdout
