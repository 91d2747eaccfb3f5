"""The soak's verdict on its facts. Nothing in this folder does I/O."""

from e2e.soak.audit import batches, endings, keys, memory, repeats, ticks

CHECKS = {
    "no job is lost": endings.lost,
    "no healthy job fails": endings.healthy_but_blamed,
    "each bad job is kept with its reason": endings.bad_but_not_kept,
    "the counters are exact": endings.miscounted,
    "every repeat is traced to a fault": repeats.untraced,
    "each tick fires once": ticks.missing_or_doubled,
    "each batch ends once, with the right counts": batches.wrongly_ended,
    "the workers' memory does not grow": memory.growing,
    "Redis's keys do not grow": keys.left_behind,
}


def audit(facts):
    """The checks that do not hold, each with a list of its problems."""
    return {title: found for title, check in CHECKS.items() if (found := list(check(facts)))}
