"""`qwp pending`, `qwp job` and `qwp doctor` on a queue whose jobs are in tenants' lists."""

import json
import signal
import subprocess
import time

from qwp.protocol import WorkerState
from qwp.store.inspector import Inspector
from qwp.store.tally import Tally
from tests.support.php_jobs import fill, ids_in
from tests.support.proxy import Proxy
from tests.support.pseudo_terminal import PseudoTerminal
from tests.support.tenants import FAIR, job_of, jobs_of, tenant_keys
from tests.support.wait import wait_until
from tests.support.worker import QWP, clean_environment


def view(store):
    return store.snapshot(["q"]).queues["q"]


def sort_and_stop(worker):
    worker.sort()
    worker.beat(WorkerState.DRAINING)


def test_jobs_are_listed_counted_and_deleted_by_tenant(consumer, lpush, qwp_cli):
    now = int(time.time())
    lpush(*jobs_of("b", 2, created_at=now - 9), *jobs_of("a", 2, created_at=now - 60))
    lpush(job_of(None, "nobody's"))
    consumer().sort()
    lpush(job_of("a", "unsorted"))

    def run(*arguments):
        return json.loads(qwp_cli("pending", *arguments, "q", "--json").stdout)

    assert [job["id"] for job in run("list")] == ["a0", "a1", "b0", "b1", "nobody's", "unsorted"]
    assert "the first 2, tenant by tenant" in qwp_cli("pending", "list", "q", "--limit=2").stderr
    assert run("list", "--group")[0] == {"job": "ok", "system_id": "a", "count": 3}
    assert run("delete", "--system-id=a")["deleted"] == 3
    assert run("delete", "--id=nobody's")["deleted"] == 1
    assert run("delete", "--limit=1")["deleted"] == 1
    assert [job["id"] for job in run("list")] == ["b1"]


def test_a_jobs_place_is_among_its_tenants(consumer, lpush, qwp_cli):
    def place(job_id):
        return qwp_cli("job", job_id).stdout.splitlines()[0].partition("is pending in q: ")[2]

    worker = consumer()
    lpush(*jobs_of("a", 3), *jobs_of("b", 1))
    worker.sort()
    lpush(*jobs_of("c", 1))

    assert place("a2") == "behind 2 jobs of its tenant"
    assert place("b0") == "next of its tenant's jobs"
    assert place("c0") == "next to be sorted by tenant"
    sort_and_stop(worker)
    consumer(fair_by="")
    assert "in a list that no worker sees" in place("b0")


def test_a_flood_is_deleted_while_a_worker_sorts_it(harness, qwp_cli, redis_server):
    fill(redis_server, "q:pending", [job_of(768, "uses up"), job_of(9, "the rate")])
    harness.start(FAIR, "--tenant-rate-limit=q=1/h")
    harness.wait_for(processed_total=2)
    flood = (job_of(768 if n % 100 else 9, str(n)) for n in range(50_000))
    redis_server.client.lpush("flood", *flood)
    redis_server.client.rename("flood", "queue:q:pending")

    result = qwp_cli("pending", "delete", "q", "--system-id=768", "--json")

    assert json.loads(result.stdout)["deleted"] == 49_500
    harness.wait_for(pending=500, deleted_total=49_500)


def test_merge_says_how_many_and_leaves_nothing_of_the_tenants(
    consumer, lpush, qwp_cli, redis_server
):
    lpush(*jobs_of("a", 2500))
    sort_and_stop(consumer())
    lpush(*jobs_of("b", 1))

    code, shown = PseudoTerminal(redis_server.url, "pending", "merge", "q").finish()

    assert code == 0
    assert "2500/2500" in shown
    assert shown.endswith("Merged 2,500 jobs of q.\r\n")
    assert ids_in(redis_server, "q:pending") == [*(f"a{n}" for n in range(2500)), "b0"]
    assert tenant_keys(redis_server.client) == []
    again = qwp_cli("pending", "merge", "q")
    assert (again.returncode, again.stderr) == (0, "")
    assert "nothing to merge" in again.stdout
    assert "no queue named 'other'" in qwp_cli("pending", "merge", "other").stderr


def test_an_interrupted_merge_is_finished_by_another(consumer, qwp_cli, redis_server, store):
    fill(redis_server, "q:pending", jobs_of("a", 20_000))
    sort_and_stop(consumer())
    next(store.tenants.merge("q", Tally()))  # so that no script has to cross the slow link
    assert view(store).tenants.jobs == 18_000
    with Proxy(redis_server.port) as proxy:
        proxy.limit_bandwidth(megabits_per_second=0.01)
        with subprocess.Popen(
            [QWP, "pending", "merge", "q"],
            env=clean_environment(QUEUE_REDIS_URL=proxy.url),
            stderr=subprocess.PIPE,
            text=True,
        ) as merging:
            wait_until(lambda: redis_server.client.llen("queue:q:pending") > 2000)
            merging.send_signal(signal.SIGTERM)
            assert "Run it again for the rest" in merging.stderr.read()
    left = view(store).tenants.jobs

    assert json.loads(qwp_cli("pending", "merge", "q", "--json").stdout)["merged"] == left
    assert ids_in(redis_server, "q:pending") == [f"a{n}" for n in range(20_000)]


def test_merge_ends_and_warns_beside_a_worker_that_sorts(harness, qwp_cli, redis_server, store):
    fill(redis_server, "q:pending", jobs_of("a", 20_001))
    harness.start(FAIR, "--tenant-rate-limit=q=1/h")
    wait_until(lambda: (tenants := view(store).tenants) and tenants.jobs == 20_000)

    result = qwp_cli("pending", "merge", "q", "--json")

    assert result.returncode == 0
    assert 20_000 <= json.loads(result.stdout)["merged"] <= 22_000
    assert "1 live worker with --fair-by, so its jobs will be sorted again" in result.stderr
    assert view(store).pending == 20_000


def test_doctor_reports_stranded_lists_and_workers_that_disagree(consumer, lpush, qwp_cli):
    def findings(check):
        found = json.loads(qwp_cli("doctor", "--json").stdout)
        return " ".join(" ".join(each.values()) for each in found if each["check"] == check)

    fair = consumer()
    lpush(*jobs_of("a", 3, job="unheard_of"))
    fair.sort()
    assert findings("tenants") == ""
    assert "no handler: unheard_of (3)" in findings("handlers")

    consumer(fair_by="")
    consumer(fair_by="user_id", queues=["other"])
    assert "disagree on --fair-by: 1 without it, 1 with system_id " in findings("tenants")

    fair.beat(WorkerState.DRAINING)
    stranded = findings("tenants")
    assert stranded.startswith("error tenants q has 3 jobs in tenants' lists")
    assert stranded.endswith("--fair-by=system_id, or move the jobs back: qwp pending merge q")


def test_a_flood_does_not_crowd_others_out_of_the_doctors_sample(consumer, lpush, settings):
    lpush(*jobs_of("a", 900), *jobs_of("b", 300), *jobs_of("c", 10))
    consumer().sort()
    inspector = Inspector(settings)

    def sample(limit):
        return [json.loads(job)["id"][0] for job in inspector.in_tenants_lists("q", limit)]

    assert sample(110) == ["c"] * 10 + ["b"] * 50 + ["a"] * 50
    assert len(sample(1210)) == 1210
    inspector.close()
