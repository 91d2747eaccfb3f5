"""The line that a worker logs for each attempt."""

import json
import re

import pytest

HANDLERS = """
    import asyncio, logging, time
    import qwp

    def run(job):
        logging.getLogger("shop").info("inside %s", job.id)
        if job.attempts == 0:
            raise ValueError("not yet")

    @qwp.handler("plain")
    def plain(payload, job):
        time.sleep(0.02)
        run(job)

    @qwp.handler("awaited")
    async def awaited(payload, job):
        await asyncio.sleep(0.02)
        run(job)
"""


def log_of(start_worker, *flags):
    worker = start_worker("--queues=emails", "--burst", *flags, handlers=HANDLERS)
    assert worker.wait() == 0
    return worker.log


@pytest.mark.parametrize("name", ["plain", "awaited"])
def test_the_workers_and_the_handlers_lines_name_the_job_and_omit_its_payload(
    start_worker, client, name
):
    systems = {client.push("emails", name, {"system_id": n, "iban": "PT50"}): n for n in range(4)}
    log = log_of(start_worker, "--log-format=json", "--concurrency=4")
    lines = [json.loads(line) for line in log.splitlines()]
    assert "PT50" not in log
    for job_id, system_id in systems.items():
        of_job = [line for line in lines if line.get("job_id") == job_id]
        outcomes = [line for line in of_job if "outcome" in line]
        assert {(line["queue"], line["job_name"], line["system_id"]) for line in of_job} == {
            ("emails", name, str(system_id))
        }
        assert [(line["attempt"], line["outcome"]) for line in outcomes] == [
            (1, "failed_retry"),
            (2, "success"),
        ]
        assert all(line["duration"] >= 0.015 for line in outcomes)
        assert [
            (line["attempt"], line["message"]) for line in of_job if line["logger"] == "shop"
        ] == [
            (1, f"inside {job_id}"),
            (2, f"inside {job_id}"),
        ]


def test_a_text_line_holds_every_field_and_a_job_cannot_forge_one(start_worker, client):
    job_id = client.push("emails", "plain", {"system_id": "7\nFORGED", "iban": "PT50"})
    log = log_of(start_worker)
    (line,) = [line for line in log.splitlines() if "outcome=success" in line]
    for field in (f"job_id={job_id}", "queue=emails", "job_name=plain", "attempt=2", "duration=0"):
        assert field in line
    assert r"system_id='7\nFORGED'" in line
    assert "PT50" not in log


@pytest.mark.parametrize(
    ("kind", "handler"),
    [("def", "run"), ("async def", "run"), ("async def", "lambda payload: run(payload)")],
    ids=["def", "async def", "def that returns an awaitable"],
)
def test_a_traceback_starts_at_the_handler_and_cannot_steer_a_terminal(
    start_worker, client, store, tmp_path, kind, handler
):
    file = tmp_path / "qwp" / "jobs.py"  # a user's folder may have our name
    file.parent.mkdir()
    file.write_text(
        "def check(text): raise ValueError(text)\n"
        f"{kind} run(payload): check(payload['text'])\n"
        f"HANDLERS = {{'run': {handler}}}\n"
    )
    client.push("emails", "run", {"text": "\x1b[2J"}, max_attempts=1)
    worker = start_worker("--burst", f"--handlers={file}")
    assert worker.wait() == 0
    kept = json.loads(store.failed.pages("emails", "failed").read(0, 1)[0].data)["traceback"]
    for text in worker.log, kept:
        assert re.findall(r'File ".*", line \d+, in (\w+)', text) == ["run", "check"]
    assert "\x1b" not in worker.log
