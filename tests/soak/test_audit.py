"""Each check of the soak's audit passes a clean run, and fails for what it is there to find."""

import pytest

from e2e.soak.audit import CHECKS, audit, repeats
from e2e.soak.audit.memory import MIB
from e2e.soak.facts import (
    MAIN,
    STEADY,
    TICKS,
    UNREADABLE,
    Batch,
    BatchEnding,
    Facts,
    Failure,
    Job,
    Key,
    Kill,
    Outage,
    Process,
    Run,
    Sample,
    Tick,
)

LOST, BLAMED, KEPT, COUNTERS, REPEATS, FIRED, BATCHES, MEMORY, KEYS = CHECKS
PLAIN, FLAKY, DOOMED, THEN, CRASH, CUT_OFF = range(6)
A, B, ALONE = (Process(name, name, 7, "v1", f"{name}@1") for name in ("a", "b", "alone"))
ASKED, CRASHED = "this job was asked to fail", "crashed: its process exited with status 3"


@pytest.fixture
def facts():
    """A clean run, with one job of each sort."""
    return Facts(
        jobs=[
            Job(PLAIN, MAIN, "work"),
            Job(FLAKY, STEADY, "work", fail_times=1),
            Job(DOOMED, STEADY, "work", fail_times=2),
            Job(THEN, MAIN, "then"),
            Job(CRASH, MAIN, "crash"),
            Job(CUT_OFF, MAIN, UNREADABLE),
        ],
        batches=[Batch([FLAKY, DOOMED], THEN)],
        scheduled=(30, 150),
        last_worked=1000,
        runs={
            PLAIN: [Run(A, 0, 10, 11)],
            FLAKY: [Run(A, 0, 1, 2), Run(A, 1, 3, 4)],
            DOOMED: [Run(A, attempts, at, at + 1) for at, attempts in enumerate((0, 1, 0, 1))],
            THEN: [Run(A, 0, 5, 6)],
            CRASH: [Run(B, 0, 50), Run(ALONE, 0, 51), Run(ALONE, 1, 52)],
        },
        samples=[Sample(A, 50 * count, 30 * MIB, 20 * MIB) for count in range(1, 21)],
        ticks={Tick(name, f"{name}{at}", at) for name in ("code", "spec") for at in (60, 121)},
        batch_endings={THEN: {BatchEnding("failed", 2, 1, 1)}},
        failures=[
            Failure(DOOMED, "steady:exhausted", f"RuntimeError: {ASKED}"),
            Failure(CRASH, "main:failed", CRASHED),
            Failure(CUT_OFF, "main:failed", "unreadable job: it is not valid JSON (truncated)"),
        ],
        totals={
            (MAIN, "processed"): 2,
            (MAIN, "failed"): 2,
            (STEADY, "processed"): 1,
            (STEADY, "failed"): 2,
            (STEADY, "exhausted"): 1,
            (TICKS, "processed"): 4,
        },
        keys=[Key("qwp:queues", 3, 200, None), Key("queue:main:failed", 5000, 10**7, None)],
        waited_for_ttls=300,
    )


def failing(facts):
    return set(audit(facts))


def test_a_clean_run_passes(facts):
    assert audit(facts) == {}


@pytest.mark.parametrize(
    ("job", "runs"),
    [(PLAIN, []), (PLAIN, [Run(A, 0, 1)]), (FLAKY, [Run(A, 0, 1, 2)])],
    ids=["never run", "cut off", "never retried"],
)
def test_a_job_that_did_not_end_is_lost(facts, job, runs):
    facts.runs[job] = runs
    assert failing(facts) == {LOST}


@pytest.mark.parametrize("job", [PLAIN, None], ids=["pushed", "of a tick"])
def test_a_healthy_job_among_the_failed_is_found(facts, job):
    facts.failures.append(Failure(job, "main:failed", CRASHED))
    assert failing(facts) == {BLAMED}


def test_a_neighbour_may_run_again_but_not_spend_an_attempt(facts):
    facts.runs[PLAIN] = [Run(B, 0, 49), Run(A, 1, 55, 56)]
    assert failing(facts) == {BLAMED}


@pytest.mark.parametrize(
    ("entries", "checks"),
    [
        ([], {KEPT, LOST}),
        ([("main:failed", CRASHED)] * 2, {KEPT}),
        ([("main:exhausted", CRASHED)], {KEPT}),
        ([("main:failed", "timed out after 2 s")], {KEPT}),
    ],
    ids=["missing", "twice", "elsewhere", "another reason"],
)
def test_a_bad_job_must_be_kept_once_with_its_reason(facts, entries, checks):
    facts.failures[1:2] = [Failure(CRASH, *entry) for entry in entries]
    assert failing(facts) == checks


@pytest.mark.parametrize("total", [(MAIN, "processed"), (STEADY, "failed"), (MAIN, "exhausted")])
def test_a_counter_that_is_one_out_is_found(facts, total):
    facts.totals[total] = facts.totals.get(total, 0) + 1
    assert failing(facts) == {COUNTERS}


@pytest.mark.parametrize(
    ("run", "kill", "outage", "cause"),
    [
        (Run(A, 0, 10), ("a", 7, 11, 12), None, "kill"),
        (Run(A, 0, 10, 11), ("a", None, 11.5, 12), None, "kill"),
        (Run(A, 0, 10, 11), ("a", 7, 20, 21), (9, 22), "kill"),
        (Run(B, 0, 49), None, None, "a neighbour's crash"),
        (Run(A, 0, 10, 11), None, (9, 50), "a long outage"),
        pytest.param(Run(A, 0, 10, 11), None, None, None, id="no fault"),
        pytest.param(Run(A, 0, 10), ("b", None, 10, 12), None, None, id="another pod"),
        pytest.param(Run(A, 0, 10), ("a", 8, 10, 12), None, None, id="another process"),
        pytest.param(Run(A, 0, 10), ("a", 7, 5, 6), None, None, id="a kill before the run"),
        pytest.param(Run(A, 0, 10, 11), ("a", 7, 15, 16), None, None, id="a kill long after"),
        pytest.param(Run(A, 0, 49), None, None, None, id="a crash elsewhere"),
        pytest.param(Run(B, 0, 10, 11), None, None, None, id="a crash long after"),
        pytest.param(Run(A, 0, 10, 11), None, (9, 25), None, id="a short outage"),
        pytest.param(Run(A, 0, 10, 11), None, (20, 90), None, id="a later outage"),
    ],
)
def test_only_a_fault_that_hit_a_run_explains_its_repeat(facts, run, kill, outage, cause):
    facts.runs[PLAIN] = [run, Run(A, 0, 100, 101)]
    facts.kills = [Kill("kill", *kill)] if kill else []
    facts.outages = [Outage(*outage)] if outage else []
    assert [found for job, _, found in repeats.traced(facts) if job == PLAIN] == [cause]
    assert failing(facts) == (set() if cause else {REPEATS})


@pytest.mark.parametrize(
    ("job", "more"),
    [
        (THEN, [Run(A, 0, 60, 61)]),
        (CRASH, [Run(A, 1, 60)]),
        (DOOMED, [Run(A, 0, 60, 61), Run(A, 1, 62, 63)]),
        (DOOMED, [Run(A, 2, 60, 61)]),
        ("code60", [Run(A, 0, 60, 61), Run(A, 0, 62, 63)]),
    ],
    ids=["then", "a second free crash", "a second requeue", "a third attempt", "a tick's job"],
)
def test_no_sort_of_job_may_run_once_too_often(facts, job, more):
    facts.runs.setdefault(job, []).extend(more)
    assert failing(facts) == {REPEATS}


def test_a_tick_that_fired_twice_is_found(facts):
    facts.ticks.add(Tick("spec", "again", 61))
    facts.totals[TICKS, "processed"] += 1
    assert failing(facts) == {FIRED}


@pytest.mark.parametrize(
    ("outage", "checks"), [((50, 70), {FIRED}), ((61, 119), {FIRED}), ((55, 119), set())]
)
def test_only_a_long_outage_at_its_time_excuses_a_missing_tick(facts, outage, checks):
    facts.ticks.remove(Tick("code", "code60", 60))
    facts.totals[TICKS, "processed"] -= 1
    facts.outages = [Outage(*outage)]
    assert failing(facts) == checks


def test_a_run_in_which_no_tick_came_due_does_not_pass(facts):
    facts.scheduled = 61, 119
    assert failing(facts) == {FIRED}


@pytest.mark.parametrize("told", [set(), {BatchEnding("succeeded", 2, 2, 0)}])
def test_then_must_be_told_the_right_counts(facts, told):
    facts.batch_endings[THEN] = told
    assert failing(facts) == {BATCHES}


def test_then_may_not_begin_before_a_member_has_ended(facts):
    facts.runs[THEN][0].began = 1.5
    assert failing(facts) == {BATCHES}


@pytest.mark.parametrize("process", ["executor", "supervisor"])
def test_steady_growth_is_found_and_warming_up_is_not(facts, process):
    for index, sample in enumerate(facts.samples):
        setattr(sample, process, min(index, 5) * 10 * MIB)
    assert failing(facts) == set()
    for index, sample in enumerate(facts.samples):
        setattr(sample, process, index * MIB // 4)
    assert failing(facts) == {MEMORY}


def test_a_run_in_which_no_executor_lived_long_does_not_pass(facts):
    facts.samples = facts.samples[:2]
    assert failing(facts) == {MEMORY}


@pytest.mark.parametrize(
    "key",
    [
        Key("qwp:job:1", 5, 100, None),
        Key("qwp:job:1", 5, 100, 86400),
        Key("qwp:since:main", 1, 100, None),
        Key("qwp:tally:main", 500, 9000, None),
        Key("qwp:lessons:main", 1, 10**6, 10**6),
        Key("qwp:sender:1", 1, 100, 200),
        Key("qwp:worker:1", 9, 100, None),
        Key("something else", 1, 100, None),
    ],
    ids=lambda key: key.name,
)
def test_a_key_that_stays_or_has_grown_is_found(facts, key):
    facts.keys.append(key)
    assert failing(facts) == {KEYS}


def test_a_killed_worker_stays_listed_for_five_minutes(facts):
    facts.keys += [Key("qwp:worker:1", 9, 100, None), Key("qwp:workers", 1, 100, None)]
    facts.kills = [Kill("kill", "a", None, 800, 801)]
    assert failing(facts) == set()
    facts.last_worked += 300
    assert failing(facts) == {KEYS}


@pytest.mark.parametrize(("ttl", "checks"), [(200, set()), (None, {KEYS}), (900, {KEYS})])
def test_a_run_too_short_to_see_a_receipt_expire_checks_its_ttl(facts, ttl, checks):
    facts.keys.append(Key("qwp:sender:1", 1, 100, ttl))
    facts.waited_for_ttls = 6
    assert failing(facts) == checks
