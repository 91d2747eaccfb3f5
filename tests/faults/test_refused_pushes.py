"""Handlers that push more jobs while Redis is full."""

import pytest

from tests.support.harness import entry
from tests.support.wait import wait_until


@pytest.mark.parametrize("handler", ["push_another", "push_another_and_wrap_errors"])
def test_jobs_whose_push_is_refused_wait_at_no_cost_until_there_is_room(harness, client, handler):
    client.push_many("q", handler, [{}] * 300, max_attempts=1)
    harness.redis.config_set("maxmemory", 1)
    harness.start_unruly("--concurrency=4")

    deferred = wait_until(harness.delayed)
    assert all(job["attempts"] == 0 and job["deferrals"] >= 1 for job, _ in deferred)
    wait_until(lambda: any(job["deferrals"] > 1 for job, _ in harness.delayed()))
    harness.redis.config_set("maxmemory", 0)

    assert harness.wait_for_endings(300) == {}
    assert harness.view("next").pending == 300


def test_the_wait_doubles_up_to_five_minutes_and_the_twenty_first_refusal_is_an_error(harness):
    for deferrals in 6, 7, 19, 20:
        job = entry(f"after {deferrals}", "push_another", deferrals=deferrals, max_attempts=1)
        harness.redis.lpush("queue:q:pending", job)
    harness.redis.config_set("maxmemory", 1)
    began = harness.now()

    harness.start_unruly()

    harness.wait_for(delayed=3, failed=1)
    ended = harness.now()
    assert [job["deferrals"] for job, _ in harness.delayed()] == [7, 8, 20]
    for (_, due), wait in zip(harness.delayed(), (64, 128, 300), strict=True):
        assert began <= due - wait <= ended
    [failed] = harness.jobs("failed")
    assert (failed["id"], failed["attempts"]) == ("after 20", 1)
    assert "is full" in failed["last_error"]
