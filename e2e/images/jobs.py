"""Handlers that record every run in Redis, in the list `e2e:runs`.

A payload may hold `seconds` (how long the job takes), `fail_times` (how many of its attempts fail)
and `megabytes` (how much memory it takes at its first run).

They run on released workers too, so they use only what is public.
"""

import json
import os
import socket
import time

import redis

import qwp

records = redis.Redis.from_url(
    os.environ.get("E2E_RECORDS_URL", os.environ["QUEUE_REDIS_URL"]).strip(),
    password=os.environ.get("QUEUE_REDIS_PASSWORD", "").strip() or None,
    socket_timeout=5,
)
leaked = []
if "E2E_SCHEDULE" in os.environ and hasattr(qwp, "schedule"):
    qwp.schedule(os.environ["E2E_SCHEDULE"], "scheduled", "work")


def record(event, job, run):
    entry = {
        "event": event,
        "run": run,
        "id": job.id,
        "queue": job.queue,
        "attempts": job.attempts,
        "pod": socket.gethostname(),
        "pid": os.getpid(),
        "version": os.environ["CODE_VERSION"],
        "at": time.time(),
    }
    while True:  # an outage of Redis must not fail the job; readers drop an entry that came twice
        try:
            return records.rpush("e2e:runs", json.dumps(entry))
        except (redis.ConnectionError, redis.TimeoutError):
            time.sleep(0.2)


@qwp.handler("work")
def work(payload, job):
    run = os.urandom(8).hex()
    record("start", job, run)
    if "megabytes" in payload and records.sadd("e2e:greedy", job.id):
        payload["ballast"] = b"x" * (payload["megabytes"] << 20)
    time.sleep(payload.get("seconds", 0))
    record("finish", job, run)
    if job.attempts < payload.get("fail_times", 0):
        raise RuntimeError("this job was asked to fail")


@qwp.handler("leak")
def leak(payload, job):
    leaked.append(b"x" * (payload["megabytes"] << 20))
    work({}, job)


@qwp.handler("fail")
def fail(payload, job):
    work(payload | {"fail_times": job.attempts + 1}, job)


@qwp.handler("hold")
def hold(payload, job):
    """Run until the test sets the key `e2e:release`."""
    run = os.urandom(8).hex()
    record("start", job, run)
    while not released():
        time.sleep(0.2)
    record("finish", job, run)


@qwp.handler("until_cancelled")
def until_cancelled(payload, job):
    record("start", job, os.urandom(8).hex())
    while not job.cancelled:
        time.sleep(0.1)


def released():
    try:
        return records.exists("e2e:release")
    except (redis.ConnectionError, redis.TimeoutError):
        return False
