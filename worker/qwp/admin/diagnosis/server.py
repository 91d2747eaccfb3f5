"""Findings about Redis itself."""

import shlex
from collections.abc import Iterator, Mapping

from qwp import job
from qwp.admin.diagnosis.finding import Finding
from qwp.admin.display import counted
from qwp.store import eviction_warning
from qwp.store.primary import Shard

INFO_REFUSED = Finding(
    "warning",
    "version",
    "Redis refuses INFO, so its version, eviction policy, memory and persistence were not checked",
    "Allow it (+info in an ACL), or see for yourself that maxmemory-policy is noeviction.",
)


def version(info: Mapping[str, str]) -> Finding:
    number = info.get("redis_version", "0")
    name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {number}"
    if job.as_int(number.partition(".")[0], 0) >= 7:
        return Finding("ok", "version", name)
    return Finding("error", "version", f"{name} is too old", "Upgrade to Redis 7.0 or Valkey.")


def memory(info: dict[str, str]) -> Iterator[Finding]:
    if warning := eviction_warning(info):
        advice = (
            "Run CONFIG SET maxmemory-policy noeviction, and put it in redis.conf too. "
            "If this Redis is also a cache, volatile-lru is safe for jobs."
        )
        yield Finding("warning", "eviction", warning.partition(": ")[0], advice)
    else:
        policy = info.get("maxmemory_policy", "unknown")
        yield Finding("ok", "eviction", f"the policy is {policy}")
    used, limit = (job.as_int(info.get(field), 0) for field in ("used_memory", "maxmemory"))
    if limit and used > 0.9 * limit:
        advice = "Raise maxmemory, add workers, or delete failed jobs: a full Redis takes no push."
        yield Finding("warning", "memory", f"Redis is at {used / limit:.0%} of maxmemory", advice)


def persistence(info: Mapping[str, str], takes_snapshots: bool | None) -> Finding:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        advice = "See Redis's log, and the space and permissions of its data folder."
        return Finding("error", "persistence", "Redis's last write to disk failed", advice)
    if info.get("aof_enabled") == "1":
        return Finding("ok", "persistence", "the append-only file is on")
    loss = {
        True: "a crash of Redis loses the jobs pushed since its last snapshot",
        False: "so are snapshots: a restart of Redis loses every job",
        None: "a crash of Redis can lose jobs",
    }[takes_snapshots]
    advice = "Run CONFIG SET appendonly yes, and put it in redis.conf too."
    return Finding("warning", "persistence", f"the append-only file is off, and {loss}", advice)


def cluster(prefix: str, shard: Shard, requires_full_coverage: bool) -> Iterator[Finding]:
    primary = f"{shard.primary.endpoint}:{shard.primary.port}"
    message = f"{prefix} is in slot {shard.slot}, on the primary {primary}"
    yield Finding("ok", "cluster", f"{message}, with {counted(shard.replicas, 'replica')}")
    if requires_full_coverage:
        advice = "Set cluster-require-full-coverage to no on every node."
        yield Finding("warning", "cluster", "a failed primary stops all the others too", advice)


def no_queues(info: Mapping[str, str], prefixes: list[str]) -> Finding:
    advice = "If you expected some, compare --redis-url and --key-prefix with the producer's."
    if prefixes:
        flags = " or ".join(f"--key-prefix={shlex.quote(prefix)}" for prefix in prefixes[:5])
        advice = f"There are queues under another prefix: try {flags}."
    elif databases := [name[2:] for name in info if name[:2] == "db" and name[2:].isdecimal()]:
        advice += f" Databases that hold keys: {', '.join(databases)}."
    return Finding("warning", "queues", "no queue was found", advice)
