"""Handlers that report, return and stop as their payloads ask, beside the scripted ones."""

import asyncio
import dataclasses
import sys
import time
from pathlib import Path

import msgspec
from scripted_handlers import record_run, wait_for_gate

import qwp


@dataclasses.dataclass
class Sheet:
    rows: int


class Unprintable:
    def __repr__(self):
        raise SystemExit


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


VALUES = {
    "exact": lambda: {"empty": [], "big": 2**63 + 1, "text": 'é\0"\\\N{SNOWMAN}'},
    "model": lambda: Sheet(7),
    "false": lambda: False,
    "largest": lambda: "x" * (2**20 - 2),
    "too large": lambda: "x" * (2**20 - 1),
    "object": Unprintable,
    "nan": lambda: [float("nan")],
    "raw": lambda: {"page": msgspec.Raw(b"<html>")},
    "deep": lambda: nested(300),
    "very deep": lambda: nested(100_000),
    "surrogate": lambda: "\ud800",
}


@qwp.handler("give")
def give(payload, job):
    record_run(job)
    return VALUES[payload["value"]]()


@qwp.handler("echo")
async def echo(payload, job):
    record_run(job)
    return payload


@qwp.handler("report")
def report(payload, job):
    for row in range(payload.get("rows", 1)):
        job.progress(0.4 * (row + 1) / payload.get("rows", 1), payload.get("message", "row 4,000"))
    record_run(job)
    wait_for_gate(payload)
    job.progress(0.9, "nearly")
    if payload.get("fails"):
        raise ValueError("row 9,000 is bad")


@qwp.handler("until_cancelled")
def until_cancelled(payload, job):
    record_run(job)
    while not job.cancelled:
        time.sleep(0.01)
    return "half of it"


@qwp.handler("compute_until_switch_interval_falls")
def compute_until_switch_interval_falls(payload, job):
    while sys.getswitchinterval() > 0.001:
        pass


@qwp.handler("compute")
def compute(payload, job):
    while not job.cancelled:
        pass


@qwp.handler("switch_interval")
def switch_interval(payload, job):
    return sys.getswitchinterval()


@qwp.handler("sleep_async")
async def sleep_async(payload, job):
    record_run(job)
    try:
        await asyncio.sleep(3600)
    finally:
        await asyncio.sleep(payload.get("cleanup", 0))
        Path("cleaned up").touch()


@qwp.handler("sleep_decorated")
def sleep_decorated(payload, job):
    return sleep_async(payload, job)


@qwp.handler("hold_async")
async def hold_async(payload, job):
    record_run(job)
    await asyncio.to_thread(wait_for_gate, payload)


@qwp.handler("finish")
def finish(payload, job):
    record_run(job, batch=msgspec.to_builtins(job.batch))


@qwp.on_failure
def note_failure(job, error):
    Path(f"failure of {job.id}").touch()
