"""The soak's figures and problems, as text."""

from collections import Counter
from datetime import UTC, datetime

from e2e.soak.audit import CHECKS, keys, memory, repeats

SHOWN = 5  # problems of each check, and log lines of each problem


def figures(facts):
    runs = [run for runs in facts.runs.values() for run in runs]
    rows = {
        "jobs": [f"{len(facts.jobs):,}"],
        "runs": counts(f"on {run.process.version}" for run in runs),
        "pods": [len({run.process.pod for run in runs})],
        "bad jobs": counts(job.name for job in facts.jobs if job.is_bad),
        "repeats": counts(cause or "no known fault" for *_, cause in repeats.traced(facts)),
        "outages": [", ".join(f"{each.ended - each.began:.0f} s" for each in facts.outages)],
        "ticks": [len(facts.ticks)],
        "batches": [f"{len(facts.batches):,}"],
        "memory": map(memory.describe, memory.long_lives(facts)),
        "keys": (f"{kind}: {keys.describe(of)}" for kind, of in keys.by_kind(facts.keys).items()),
    }
    return "\n".join(
        f"{'' if index else title:<10}{line}"
        for title, lines in rows.items()
        for index, line in enumerate(lines)
    )


def counts(names):
    return [f"{count:,}: {name}" for name, count in Counter(names).most_common()]


def verdict(problems, facts, folder):
    """Each check, and for its first problems what their jobs did and the pods logged of them."""
    lines = []
    for title in CHECKS:
        found = problems.get(title, [])
        lines.append(
            f"FAILED    {title}: {len(found):,} problems" if found else f"ok        {title}"
        )
        for problem in found[:SHOWN]:
            lines.append(f"  {problem.text}")
            if problem.job is not None:
                lines += (f"    {line}" for line in trace(problem.job, facts, folder))
    if problems:
        lines += (f"{span(kill)}  {kill.cause}: {kill.pod}, pid {kill.pid}" for kill in facts.kills)
        lines += (f"{span(outage)}  Redis was out of reach" for outage in facts.outages)
    return "\n".join(lines)


def trace(key, facts, folder):
    job = facts.jobs[key] if isinstance(key, int) else None
    yield str(job or f"the tick's job {key}")
    for run in facts.runs.get(key, ()):
        yield f"{span(run)}  attempt {run.attempts + 1} in {run.process}"
    quoted_id = f'"{job.id if job else key}"'
    logged = [
        f"{file.name}: {line[:400]}"
        for file in sorted(folder.glob("*.log"))
        for line in file.read_text(errors="replace").splitlines()
        if quoted_id in line
    ]
    yield from logged[:SHOWN]


def span(event):
    def clock(seconds):
        return datetime.fromtimestamp(seconds, UTC).strftime("%T.%f")[:-3]

    return f"{clock(event.began)} to {clock(event.ended) if event.ended else 'no end'}"
