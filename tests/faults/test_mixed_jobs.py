"""Healthy jobs shuffled with bad ones. QWP_SEEDS=20 tries twenty shuffles of each worker."""

import os
import random

import pytest

HEALTHY = ["nap", "nap_async"]
# Each kind of harm, as a `def` and as an `async def`.
HARMFUL = [("hang", "hang_async"), ("block_gil", "block_loop"), ("crash", "crash_async")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("QWP_SEEDS", 1))))
@pytest.mark.parametrize(("processes", "concurrency"), [(2, 1), (1, 6), (2, 4), (3, 2)])
def test_every_job_ends_and_only_the_bad_ones_spend_attempts(
    harness, client, processes, concurrency, seed
):
    chance = random.Random(f"{seed} {processes} {concurrency}")
    harmful = [chance.choice(kind) for kind in [*HARMFUL, chance.choice(HARMFUL)]]
    names = [*harmful, "leak_much", *chance.choices(HEALTHY, k=40)]
    chance.shuffle(names)
    budgets, healthy = {}, []
    for name in names:
        budget = chance.randint(1, 2) if name.startswith(("hang", "crash")) else 1
        job = client.push("q", name, {"seconds": chance.uniform(0, 0.2)}, max_attempts=budget)
        if name in harmful:
            budgets[job] = budget
        else:
            healthy.append(job)

    worker = harness.start_unruly(
        f"--processes={processes}",
        f"--concurrency={concurrency}",
        "--job-timeout=3",
        "--max-memory=120Mi",
    )

    failed = harness.wait_for_endings(len(names), timeout=150)
    assert {job["id"]: job["attempts"] for job in failed.values()} == budgets
    assert harness.attempts_seen(healthy) == {0}
    assert max(run["running"] for run in harness.runs()) <= processes * concurrency
    assert worker.stop() == 0
    view = harness.view()
    assert view.processed_total == len(healthy)
    assert (view.pending, view.processing, view.delayed) == (0, 0, 0)
