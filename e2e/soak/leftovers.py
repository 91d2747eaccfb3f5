"""Reads what the queue's Redis holds once all is idle into the facts."""

import json
from itertools import product

from e2e.soak.facts import MAIN, STEADY, TICKS, Failure, Key

QUEUES = MAIN, STEADY, TICKS
LENGTHS = {"list": "LLEN", "hash": "HLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}


def read_endings(client, facts):
    for queue, place in product(QUEUES, ("failed", "exhausted")):
        for job in map(json.loads, client.lrange(f"queue:{queue}:{place}", 0, -1)):
            n = int(job["raw"].split()[-1]) if "raw" in job else job["payload"].get("n")
            facts.failures.append(Failure(n, f"{queue}:{place}", job.get("last_error", "")))
    for queue, total in product(QUEUES, ("processed", "failed", "exhausted")):
        facts.totals[queue, total] = int(client.get(f"queue:{queue}:metrics:{total}_total") or 0)


def read_keys(client):
    """Every key. They go in pipelines, since a leak may have left a million."""
    names = sorted(set(client.scan_iter(count=1000)))

    def ask(commands):
        with client.pipeline(transaction=False) as pipeline:
            for command, name in zip(commands, names, strict=True):
                pipeline.execute_command(*command.split(), name)
            return pipeline.execute()

    lengths = ask(LENGTHS.get(kind, "EXISTS") for kind in ask(["TYPE"] * len(names)))
    sizes, ttls = ask(["MEMORY USAGE"] * len(names)), ask(["PTTL"] * len(names))
    return [
        Key(name, entries, size, None if ttl == -1 else ttl / 1000)
        for name, entries, size, ttl in zip(names, lengths, sizes, ttls, strict=True)
        if ttl != -2  # else it has expired meanwhile
    ]
