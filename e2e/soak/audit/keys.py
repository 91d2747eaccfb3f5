"""Whether an idle Redis holds only what is the same after any number of jobs."""

import re
from collections import defaultdict
from typing import NamedTuple

from e2e.soak.audit.problem import Problem
from qwp.store.keys import KEYS

MOST_BYTES = 16 * 1024  # of one key
HEARTBEAT_SHOWN_SECONDS = 300
RECEIPT_SECONDS = 300


class Allowance(NamedTuple):
    keys: int
    entries: int  # in each


# The soak has three queues and two pools. A kind that is not named here must have gone.
LASTING = {
    "processed_total": Allowance(3, 1),
    "failed_total": Allowance(2, 1),
    "exhausted_total": Allowance(1, 1),
    "counters": Allowance(3, 12),
    "queues": Allowance(1, 3),
    "active": Allowance(1, 3),
    "lessons": Allowance(4, 1),  # for each pool, its lessons and the operator's claim
}
FAILED_JOBS = ("failed", "exhausted")  # `endings` accounts for each of their entries


def left_behind(facts):
    # A worker that was killed stays listed for a while, and only a running worker removes it.
    since = facts.last_worked - HEARTBEAT_SHOWN_SECONDS - 10
    listed = sum(kill.pid is None and kill.ended > since for kill in facts.kills)
    allowances = LASTING | {"worker": Allowance(listed, 40), "workers": Allowance(1, listed)}
    if facts.waited_for_ttls < RECEIPT_SECONDS:
        # The producer has one, and so has each cycle of requeues, which come 2 s apart.
        allowances["sender"] = Allowance(1 + RECEIPT_SECONDS // 2, 1)
    for kind, keys in by_kind(facts.keys).items():
        if kind not in FAILED_JOBS and not fits(keys, kind, allowances.get(kind, Allowance(0, 0))):
            yield Problem(f"{kind}: {describe(keys)}, such as {keys[0]}")


def fits(keys, kind, allowance):
    if kind == "sender" and any(key.ttl is None or key.ttl > RECEIPT_SECONDS for key in keys):
        return False
    small = all(key.entries <= allowance.entries and key.bytes <= MOST_BYTES for key in keys)
    return small and len(keys) <= allowance.keys


def by_kind(keys):
    """Under the names that qwp.store.keys gives them."""
    patterns = {kind: re.compile(template.format(".*")) for kind, template in KEYS.items()}
    kinds = defaultdict(list)
    for key in keys:
        matches = (kind for kind, pattern in patterns.items() if pattern.fullmatch(key.name))
        kinds[next(matches, "unknown")].append(key)
    return kinds


def describe(keys):
    entries, size = sum(key.entries for key in keys), sum(key.bytes for key in keys)
    return f"{len(keys):,} keys, {entries:,} entries, {size:,} bytes"
