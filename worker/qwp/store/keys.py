"""Every Redis key, after the prefix. Python and the scripts both take them from here."""

KEYS = {
    # Shared with PHP. {} is a queue.
    "pending": "queue:{}:pending",  # list
    "processing": "queue:{}:processing",  # list
    "failed": "queue:{}:failed",  # list
    "exhausted": "queue:{}:exhausted",  # list
    "delayed": "queue:{}:delayed",  # sorted set, by due time
    "processed_total": "queue:{}:metrics:processed_total",
    "failed_total": "queue:{}:metrics:failed_total",
    "exhausted_total": "queue:{}:metrics:exhausted_total",
    # Ours, per queue.
    "owners": "qwp:owners:{}",  # hash: token (see qwp.protocol.OwnerToken) -> job
    "runnable_since": "qwp:since:{}",  # hash: fingerprint -> when a job returned to pending
    "unique_jobs": "qwp:unique:{}",  # hash: unique_key -> the waiting job
    "rate": "qwp:rate:{}",  # list: the times of the latest starts
    "counters": "qwp:tally:{}",  # hash: trimmed, deleted, cancelled, moved_on, writes, and timers
    # With --fair-by. `counters` then also has the rules, `tenancy`, and the jobs `sorted`.
    "tenants": "qwp:tenants:{}",  # sorted set: those with a list, by its first job's time
    "turns": "qwp:turns:{}",  # list: those that may start a job, the next one first
    "limited": "qwp:limited:{}",  # sorted set: those at a limit, by when it ends
    "tenant_slots": "qwp:tenant-slots:{}",  # hash: token -> tenant
    "tenant_running": "qwp:tenant-running:{}",  # hash: tenant -> its slots in use
    "sorted_unique": "qwp:sorted-unique:{}",  # set: digests of the lists' jobs with a unique_key
    # Ours, per tenant. {} is its id: see lua/lib/tenant_lists.lua.
    "tenant_jobs": "qwp:tenant:{}",  # list: its waiting jobs, each after a note
    "tenant_rate": "qwp:tenant-rate:{}",  # list: the times of its latest starts
    # Ours, per worker, executor, group, pool and sender.
    "worker": "qwp:worker:{}",  # hash: the heartbeat, a request to restart, each executor's call
    "standby": "qwp:standby:{}",  # hash: pod -> when the operator's marker lapses
    "lessons": "qwp:lessons:{}",  # string: what the operator has learnt for sizing a pool
    "held": "qwp:held:{}",  # hash: token -> queue, for the jobs that one worker owns
    "idle": "qwp:idle:{}",  # sorted set: a group's idle executors, the watcher first
    "wake": "qwp:wake:{}",  # list: an idle executor blocks on it until it is given the watch
    "sender": "qwp:sender:{}",  # string: its latest change, so that a resend is recognised
    # Ours, for schedules. An owner is a pool, or "" for the workers outside pools.
    "schedule": "qwp:schedule:{}",  # hash, by id: its definition, its owners and its last tick
    "ticks": "qwp:ticks",  # sorted set of ids, by next tick
    "queue_ticks": "qwp:ticks:{}",  # the same for one queue; `counters` has the earliest
    "declared": "qwp:declared:{}",  # hash: what an owner has declared, and the version of that
    "schedule_owners": "qwp:declared",  # set of owners
    # Ours, for jobs that are followed. {} is the id of a job or a batch, or else a queue.
    "record": "qwp:job:{}",  # hash: see lua/lib/records.lua. PHP may read it.
    "ended": "qwp:ended:{}",  # stream: exists while somebody waits for that record to end
    "open": "qwp:open:{}",  # sorted set: a queue's open records, by when an audit is due for each
    "batches": "qwp:batches:{}",  # sorted set: a queue's batches under way, by when they began
    # Ours, once.
    "queues": "qwp:queues",  # set of names
    "active": "qwp:active",  # sorted set of names, by when each was last known to have jobs
    "paused": "qwp:paused",  # set of names
    "scan": "qwp:scan",  # hash: the state of discovery
    "workers": "qwp:workers",  # sorted set, by latest heartbeat
    "leases": "qwp:leases",  # sorted set, by deadline
    "groups": "qwp:groups",  # hash: worker -> its group, the workers that serve the same queues
    "keepers": "qwp:keepers",  # hash: group -> the worker that does its upkeep
}

# The key that every script declares. A cluster routes the call by it, and a script cuts the prefix
# from it to build the other keys.
DECLARED_KEY = KEYS["queues"]
# While a cluster moves a slot, a script that reached a key that has left would stop halfway, with
# no rollback. But then both nodes refuse a call that declares two keys and lacks one, before it
# starts. So on a cluster we also declare this key, which is never written.
ABSENT_KEY = "qwp:absent"
