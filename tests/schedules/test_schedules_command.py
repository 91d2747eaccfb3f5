"""`qwp schedules`, and what `qwp stats` says of a tick that is due."""

import json
import time

import pytest

from qwp.schedules import Schedule
from tests.support.declared import RARELY, declare
from tests.support.php_jobs import entry
from tests.support.ticks import move_tick
from tests.support.wait import wait_until


def listed(qwp_cli):
    return json.loads(qwp_cli("schedules", "--json").stdout)


def test_it_lists_each_schedule_with_its_last_and_next_tick(qwp_cli, store, redis_server):
    assert "has no schedules" in qwp_cli("schedules").stdout
    assert listed(qwp_cli) == []
    nightly = Schedule.parse(RARELY, "reports", "nightly", {"full": True}, "Europe/Lisbon")
    [view] = declare(store, nightly)
    assert "never" in qwp_cli("schedules").stdout
    for seconds in -300, -200:
        last_tick = move_tick(redis_server.client, view, seconds)
        store.schedules.fire_due()
    assert "overdue" not in qwp_cli("schedules").stdout
    next_tick = move_tick(redis_server.client, view, -7200)

    [job] = map(json.loads, redis_server.client.lrange("queue:reports:pending", 0, -1))
    assert listed(qwp_cli) == [
        {
            "id": view.id,
            "cron": RARELY,
            "timezone": "Europe/Lisbon",
            "queue": "reports",
            "job": "nightly",
            "payload": {"full": True},
            "skipped": 1,
            "manual": False,
            "next_tick": next_tick,
            "last_tick": last_tick,
            "overdue": True,
            "outcome": "skipped",
            "job_id": job["id"],
            "job_state": "waiting",
            "declared_by": [{"pool": "shop/pool", "source": "spec"}],
        }
    ]
    result = qwp_cli("schedules")
    for text in RARELY, "Lisbon", "overdue 2h 0m", "skipped, job waiting", "shop/pool (spec)":
        assert text in result.stdout
    assert "nothing has fired an overdue tick" in result.stderr


def test_a_real_worker_runs_what_is_run_by_hand(qwp_cli, store, start_worker):
    handlers = f"""
        import qwp
        qwp.handler("report")(lambda payload: print("ran with", payload))
        qwp.schedule({RARELY!r}, "q", "report", {{"n": 1}})
    """
    worker = start_worker("--queues=q", handlers=handlers)
    [view] = wait_until(lambda: store.schedules.all().schedules)
    assert qwp_cli("schedules", "--run", "report").stdout.startswith("Queued report in q as job ")
    wait_until(lambda: store.schedules.get(view.id).job_state == "succeeded")
    wait_until(lambda: "ran with {'n': 1}" in worker.log)
    assert store.schedules.get(view.id).next_tick == view.next_tick
    text = qwp_cli("schedules").stdout
    assert "run by hand, job succeeded" in text
    assert "workers (code)" in text


def test_run_queues_one_job_of_one_schedule(qwp_cli, store, redis_server):
    first, second = declare(store, *(Schedule.parse(RARELY, "q", "report", [n]) for n in (1, 2)))
    assert "report [2]" in qwp_cli("schedules").stdout
    for text, code, cause in (
        ("report", 1, second.id),
        ("nightly", 1, "no schedule has the id or the job 'nightly'"),
        (" ", 2, "it is empty"),
    ):
        refused = qwp_cli("schedules", "--run", text)
        assert (refused.returncode, cause in refused.stderr) == (code, True)

    done = json.loads(qwp_cli("schedules", "--run", f" {first.id[:8].upper()}", "--json").stdout)
    assert (done["id"], done["outcome"]) == (first.id, "queued")
    store.queues.set_paused("q", True)
    assert qwp_cli("schedules", "--run", first.id).stdout == (
        f"Nothing was queued: the last report, job {done['job_id']}, still waits in q. "
        "That queue is paused.\n"
    )
    [job] = map(json.loads, redis_server.client.lrange("queue:q:pending", 0, -1))
    assert (job["id"], job["payload"]) == (done["job_id"], json.loads(first.schedule.payload))


def test_remove_takes_one_schedule_and_says_that_it_may_return(qwp_cli, store):
    first, second = declare(store, *(Schedule.parse(RARELY, "q", "report", [n]) for n in (1, 2)))
    assert "fits 2 schedules" in qwp_cli("schedules", "--remove", "report").stderr
    assert "not both" in qwp_cli("schedules", "--remove", first.id, "--run", first.id).stderr
    text = qwp_cli("schedules", "--remove", first.id[:8]).stdout
    assert f"Removed the schedule {first.id}: report in q, declared by shop/pool (spec)." in text
    assert "will declare it again" in text
    assert store.schedules.all().schedules == [second]


def test_a_failed_job_that_is_retried_shows_its_new_ending(qwp_cli, store, start_worker):
    [view] = declare(store, Schedule.parse(RARELY, "q", "report"))
    store.schedules.run_now(view.id)

    def state_after_running(body):
        handlers = f"import qwp\n@qwp.handler('report')\ndef report(payload): {body}"
        assert start_worker("--burst", handlers=handlers).wait() == 0
        return store.schedules.get(view.id).job_state

    assert state_after_running("raise qwp.PermanentError('no')") == "failed"
    assert qwp_cli("failed", "retry", "q").returncode == 0
    assert store.schedules.get(view.id).job_state == "started"
    assert state_after_running("pass") == "succeeded"


def test_names_stay_text(qwp_cli, store):
    [view] = declare(store, Schedule.parse(RARELY, "q\x1b[2J", "a\u202eb"))
    for text in qwp_cli("schedules").stdout, qwp_cli("schedules", "--run", view.id).stdout:
        assert r"q\x1b[2J" in text
        assert r"a\u202eb" in text


@pytest.mark.parametrize(("job_due_in", "due"), [(None, 0), (600, 0), (-600, 1)])
def test_a_late_tick_is_told_from_a_delayed_job(qwp_cli, store, redis_server, job_due_in, due):
    [view] = declare(store, Schedule.parse(RARELY, "q", "report"))
    move_tick(redis_server.client, view, -7200)
    if job_due_in:
        redis_server.client.zadd("queue:q:delayed", {entry(): time.time() + job_due_in})
    notes = "no worker, overdue 10m" if due else "  schedule overdue"
    text = qwp_cli("stats").stdout
    assert notes in text
    assert text.endswith("schedule overdue 2h 0m\n")
    figures = json.loads(qwp_cli("stats", "--json").stdout)["queues"]["q"]
    assert (figures["due"], figures["oldest_wait_seconds"] // 600) == (due, due)
    findings = qwp_cli("doctor").stdout
    assert "a schedule of q is overdue by 2h 0m" in findings
    assert ("q has 1 job and no live worker" in findings) == bool(due)
