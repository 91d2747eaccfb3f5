"""Handlers that note each run. Every release loads them, so they use only what the first has."""

import json
import time
from pathlib import Path

import qwp


@qwp.handler("ok")
def ok(payload, job):
    fields = "id", "queue", "job", "payload", "attempts", "max_attempts", "system_id", "raw"
    run = {name: getattr(job, name) for name in fields}
    run |= {"data": job.data.decode(), "imported": qwp.__file__}
    with Path("runs.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(run).encode() + b"\n")


@qwp.handler("fail")
def fail(payload, job):
    ok(payload, job)
    raise ValueError("out of stock")


@qwp.handler("hold")
def hold(payload, job):
    ok(payload, job)
    while not Path("gate").exists():
        time.sleep(0.02)


HANDLERS = {"save_variables": qwp.command(["sh", "-c", "env > variables.txt"])}
