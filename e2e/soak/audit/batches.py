"""Whether each `then` job came after its members, and was told how they had ended.

Other checks catch one that is queued twice: as an unexplained repeat, and in the counters.
"""

from e2e.soak.audit.problem import Problem
from e2e.soak.facts import BatchEnding


def wrongly_ended(facts):
    for batch in facts.batches:
        total, failed = len(batch.members), sum(facts.jobs[n].is_bad for n in batch.members)
        right = BatchEnding("failed" if failed else "succeeded", total, total - failed, failed)
        told = facts.batch_endings.get(batch.then, set())
        if told != {right}:
            yield Problem(f"`then` was told {told or 'nothing'}, not {right}", batch.then)
            continue
        began = facts.runs[batch.then][0].began
        for n in batch.members:
            if not any(run.ended and run.ended <= began for run in facts.runs.get(n, ())):
                yield Problem(f"`then` began before its member {n} had ended", batch.then)
