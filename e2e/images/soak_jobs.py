"""The soak's handlers. They run on released workers too, so they use only what is public.

Each run appends two lines to the journal, which e2e/soak/journal.py reads. It is a string in a
Redis of its own, so it outlives the pods, and no fault or count of the queue's Redis touches it.
"""

import asyncio
import contextlib
import ctypes
import itertools
import json
import os
import socket
import threading
import time
from pathlib import Path

import redis

import qwp

TIMEOUT = 2
FOR_EVER = 600
RUNS_PER_SAMPLE = 50
PROCESS = os.urandom(4).hex()

host, port = os.environ["SOAK_JOURNAL"].split(":")
gates = redis.Redis(host, int(port))
# With no replies, a line costs one system call, and the kernel delivers it even after a SIGKILL.
journal, writing = socket.create_connection((host, int(port))), threading.Lock()
journal.sendall(b"CLIENT REPLY OFF\r\n")
run_numbers = itertools.count(1)

if "SOAK_SCHEDULE" in os.environ:
    qwp.schedule("* * * * *", os.environ["SOAK_SCHEDULE"], "tick", {"schedule": "code"})


def write(*fields):
    line = json.dumps(fields, separators=",:").encode() + b"\n"
    with writing:
        journal.sendall(b"*3\r\n$6\r\nAPPEND\r\n$7\r\njournal\r\n$%d\r\n%b\r\n" % (len(line), line))


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def start_time(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


# A restarted container has the same pod name and pids, so the name includes the start time.
supervisor = f"{socket.gethostname()}/{os.getppid()}@{start_time(os.getppid())}"
write("process", PROCESS, socket.gethostname(), os.getpid(), os.environ["CODE_VERSION"], supervisor)


@contextlib.contextmanager
def recorded(payload, job):
    """Record the run, and then fail it if the payload asks for that."""
    run = next(run_numbers)
    write("start", PROCESS, run, payload.get("n", job.id), job.attempts, round(time.time(), 3))
    if run % RUNS_PER_SAMPLE == 0:
        write("memory", PROCESS, run, resident_bytes("self"), resident_bytes(os.getppid()))
    yield
    write("end", PROCESS, run, round(time.time(), 3))
    if job.attempts < payload.get("fail_times", 0):
        raise RuntimeError("this job was asked to fail")


@qwp.handler("work")
def work(payload, job):
    with recorded(payload, job):
        if "seconds" in payload:
            time.sleep(payload["seconds"])


@qwp.handler("work_async")
async def work_async(payload, job):
    with recorded(payload, job):
        await asyncio.sleep(payload.get("seconds", 0))


@qwp.handler("victim")
def victim(payload, job):
    """Run until the soak has killed the process. The run after that ends at once."""
    with recorded(payload, job):
        while not gates.exists(f"killed:{payload['n']}"):
            time.sleep(0.2)


@qwp.handler("tick")
def tick(payload, job):
    with recorded(payload, job):
        write("tick", payload["schedule"], job.id, job.created_at)


@qwp.handler("then")
def then(payload, job):
    with recorded(payload, job):
        batch = job.batch
        write("then", payload["n"], batch.state, batch.total, batch.succeeded, batch.failed)


@qwp.handler("hang", timeout=TIMEOUT)
def hang(payload, job):
    with recorded(payload, job):
        time.sleep(FOR_EVER)


@qwp.handler("hang_async", timeout=TIMEOUT)
async def hang_async(payload, job):
    with recorded(payload, job):
        await asyncio.sleep(FOR_EVER)


@qwp.handler("hold_gil", timeout=TIMEOUT)
def hold_gil(payload, job):
    with recorded(payload, job):
        ctypes.PyDLL(None).sleep(FOR_EVER)  # a call through PyDLL keeps the GIL


@qwp.handler("crash")
def crash(payload, job):
    with recorded(payload, job):
        os._exit(3)
