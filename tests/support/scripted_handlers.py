"""Handlers that misbehave on request. They record each run in a file, as Redis may be down."""

import asyncio
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import qwp

SUPERVISOR_PID = os.getppid()
leaked = []


def record_run(job, **more):
    run = {"id": job.id, "queue": job.queue, "payload": job.payload, "raw": job.raw}
    run |= {"attempts": job.attempts, "max_attempts": job.max_attempts, "system_id": job.system_id}
    run |= {"created_at": job.created_at, "pid": os.getpid(), "worker": SUPERVISOR_PID}
    with Path("runs.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(run | {"time": time.time()} | more).encode() + b"\n")


def wait_for_gate(payload):
    """Block until the test calls `Harness.open_gate`, which creates this file."""
    while not Path(payload.get("gate", "gate")).exists():
        time.sleep(0.02)


@qwp.handler("ok")
def ok(payload, job):
    record_run(job)


@qwp.handler("fail")
def fail(payload, job):
    record_run(job)
    raise ValueError("out of stock")


@qwp.handler("fail_with_long_delay", retry_delay=1000)
def fail_with_long_delay(payload, job):
    fail(payload, job)


@qwp.handler("fail_once")
def fail_once(payload, job):
    record_run(job)
    if not job.attempts:
        raise ValueError("not yet")


@qwp.handler("permanent")
def permanent(payload, job):
    record_run(job)
    raise qwp.PermanentError("no such customer")


@qwp.handler("defer")
def defer(payload, job):
    record_run(job)
    raise qwp.Retry(after=payload["after"])


@qwp.handler("hold")
def hold(payload, job):
    record_run(job)
    wait_for_gate(payload)


@qwp.handler("hold_then_fail")
def hold_then_fail(payload, job):
    hold(payload, job)
    raise ValueError("out of stock")


@qwp.handler("hold_the_gil")
def hold_the_gil(payload, job):
    record_run(job)
    libc = ctypes.PyDLL(None)  # calls through PyDLL keep the GIL
    libc.read(libc.open(b"fifo", os.O_RDWR), ctypes.create_string_buffer(1), 1)


@qwp.handler("die")
def die(payload, job):
    hold(payload, job)
    os.kill(os.getpid(), signal.SIGKILL)


@qwp.handler("kill_the_worker")
def kill_the_worker(payload, job):
    record_run(job)
    os.kill(SUPERVISOR_PID, signal.SIGKILL)
    time.sleep(60)


@qwp.handler("block_on_socket", timeout=1)
def block_on_socket(payload, job):
    ours, _theirs = socket.socketpair()
    record_run(job)
    ours.recv(1)


@qwp.handler("wait_for_child", timeout=2)
def wait_for_child(payload, job):
    child = subprocess.Popen(["sleep", "600"])
    record_run(job, child=child.pid)
    child.wait()


@qwp.handler("leak")
def leak(payload, job):
    leaked.append(b"x" * 20 * 2**20)
    record_run(job)


@qwp.handler("exit_in_a_task")
async def exit_in_a_task(payload, job):
    async def leave():
        sys.exit(3)

    record_run(job)
    await asyncio.gather(leave())


@qwp.handler("ok_async")
async def ok_async(payload, job):
    record_run(job)
