"""The manual's command turns a real worker's log into a trace for the simulator."""

import csv
import json

from tests.support.harness import entry
from tests.support.manual import Terminal, block

POOL = """
apiVersion: qwp.dev/v1alpha1
kind: QueueWorkerPool
metadata: {name: emails}
spec: {image: "jobs:1", queues: [q], redis: {url: "redis://redis:6379/0"}}
"""
HANDLERS = """
    import logging, time
    import qwp

    def chatter(payload):
        print("not JSON", "[1]", "7", sep="\\n")
        logging.getLogger("shop").info("paid", extra={"outcome": "success", "duration": 9})

    def defer(payload):
        raise qwp.Retry(after=1000)

    HANDLERS = {
        "slow": lambda payload: time.sleep(2),
        "chatter": chatter,
        "defer": defer,
        "fail": lambda payload: 1 / 0,
    }
"""


def test_each_run_is_a_row_with_its_arrival_and_duration(redis_server, start_worker, tmp_path):
    began = redis_server.client.time()[0]
    ages = {"slow": 4000, "chatter": 3000, "defer": 2000, "fail": 1000}
    jobs = [entry(job, job, created_at=began - age, max_attempts=1) for job, age in ages.items()]
    redis_server.client.lpush("queue:q:pending", *jobs, entry("undated", "chatter"))
    worker = start_worker("--queues=q", "--burst", "--log-format=json", handlers=HANDLERS)
    assert worker.wait() == 0
    ended = redis_server.client.time()[0] + 1

    command = block("docs/scaling.md", "sh", "jq ")
    terminal = Terminal(tmp_path, {"workers.log": worker.log_file})
    assert terminal.run(command) == ""

    header, *rows = csv.reader((tmp_path / "trace.csv").read_text().splitlines())
    assert header == ["arrival_seconds", "duration_seconds"]
    arrivals, durations = ([float(row[column]) for row in rows] for column in (0, 1))
    assert len(rows) == 5 and durations[0] >= 2
    # A line is logged a little after its run ends. The slow job's own time is no part of that.
    slack = ended - began - durations[0]
    for arrival, age in zip(arrivals, ages.values(), strict=False):
        assert -0.01 <= arrival - (began - age) <= slack
    assert began <= arrivals[4] <= ended

    (tmp_path / "pool.yaml").write_text(POOL)
    result = json.loads(terminal.run("qwp-operator simulate trace.csv --pool pool.yaml --json"))
    assert result["pod_starts"] >= 4  # the arrivals are far apart
