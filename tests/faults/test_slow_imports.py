"""Handlers files that take long to import, or never finish."""

import re

from tests.monitoring.samples import get
from tests.support.wait import free_port, wait_until

WAITS_FOR_THE_GATE = """\
    import os, time
    while not os.path.exists("gate"): time.sleep(0.02)
    HANDLERS = {"ok": lambda payload: None}
"""


def test_an_import_that_hangs_at_start_ends_the_worker(harness, client, start_worker):
    client.push("q", "ok")

    worker = start_worker("--load-timeout=1", handlers=WAITS_FOR_THE_GATE)

    assert worker.wait() == 1
    assert "--load-timeout" in worker.log.splitlines()[-1]
    assert harness.view().pending == 1


def test_a_slow_import_says_where_it_is_and_may_finish(harness, client, start_worker):
    client.push("q", "ok")
    worker = start_worker("--queues=q", handlers=WAITS_FOR_THE_GATE)

    progress = wait_until(lambda: re.search("still loading the handlers.*\n", worker.log))

    assert re.search(r"handlers_0\.py\D+2\b", progress[0])
    harness.open_gate()
    harness.wait_for(processed_total=1)


def test_a_replacement_that_hangs_importing_fails_the_probe_and_is_tried_again(
    harness, client, start_worker
):
    port = free_port()
    flags = "--queues=q", "--max-jobs=1", "--load-timeout=5", f"--metrics-port={port}"
    harness.open_gate()
    worker = start_worker(*flags, handlers=WAITS_FOR_THE_GATE).wait_ready()
    [first] = worker.executors()
    harness.close_gate()
    assert get(port, "/healthz")[0] == 200

    client.push("q", "ok")
    [hung] = wait_until(lambda: [each for each in worker.executors() if each != first])

    wait_until(lambda: get(port, "/healthz")[0] == 503, what="the probe to fail")
    wait_until(lambda: not hung.is_running(), what="the executor to be killed")
    assert "--load-timeout" in worker.log
    harness.open_gate()
    wait_until(lambda: get(port, "/healthz")[0] == 200, what="the probe to pass")
    client.push("q", "ok")
    harness.wait_for(processed_total=2)


def test_a_replacement_that_dies_importing_fails_the_probe_until_one_loads(
    harness, client, start_worker
):
    port, handlers = free_port(), WAITS_FOR_THE_GATE.replace("time.sleep(0.02)", "os._exit(7)")
    harness.open_gate()
    start_worker("--max-jobs=1", f"--metrics-port={port}", handlers=handlers).wait_ready()
    harness.close_gate()

    client.push_many("q", "ok", [{}] * 2)

    wait_until(lambda: get(port, "/healthz")[0] == 503, what="the probe to fail")
    harness.open_gate()
    harness.wait_for(processed_total=2)
    wait_until(lambda: get(port, "/healthz")[0] == 200, what="the probe to pass")
