"""qwp.testing for progress, results, cancelling and batches."""

import asyncio
from datetime import date, timedelta

import pytest

import qwp
from qwp import Status, hooks
from qwp.testing import Push, capture_pushes, given_statuses, run_handler


@pytest.fixture
def failures(monkeypatch):
    """The errors that an on_failure hook has been given."""
    errors = []
    monkeypatch.setattr(hooks.declared, "failure", [lambda job, error: errors.append(error)])
    return errors


def test_a_push_shows_its_keep_result():
    with capture_pushes() as pushes:
        qwp.push("q", "export", keep_result=timedelta(hours=1))
        qwp.push_many("q", "export", [{}], keep_result=60)
        qwp.push("q", "export")
    assert pushes == [Push("q", "export", {}, keep_result=keep) for keep in (3600, 60, None)]


@pytest.mark.parametrize("members", [0, 2, 2500])
def test_a_batch_shows_its_members_and_then_its_then_job(members):
    payloads = [{"n": n} for n in range(members)]
    with capture_pushes() as pushes:
        qwp.push_batch("q", "chunk", payloads, 5, 30, then=("r", "finish", [7]), keep_result=60)
    assert pushes == [
        *(Push("q", "chunk", p, 5, 30, keep_result=60, batch_role="member") for p in payloads),
        Push("r", "finish", [7], 5, keep_result=60, batch_role="then"),
    ]


def test_a_batch_without_a_then_job_shows_only_its_members():
    with capture_pushes() as pushes:
        asyncio.run(qwp.apush_batch("q", "chunk", [{}]))
    assert pushes == [Push("q", "chunk", {}, keep_result=86400, batch_role="member")]


def test_progress_is_collected_and_checked():
    def handler(payload, job):
        job.progress(0.5, "half")
        job.progress(1)
        assert job.stopping and not job.cancelled
        job.progress(50)

    progress = []
    with pytest.raises(ValueError, match="fraction from 0 to 1"):
        run_handler(handler, progress=progress, stopping=True)
    assert progress == [(0.5, "half"), (1, "")]


def test_a_def_is_cancelled_from_the_start_or_from_a_point_and_stays_so():
    def handler(payload, job):
        for _ in range(4):
            seen.append(job.cancelled)

    seen = []
    for cancelled, expected in (False, 0), (True, 4), (lambda: len(seen) == 1, 3):
        seen.clear()
        run_handler(handler, cancelled=cancelled)
        assert seen == [False] * (4 - expected) + [True] * expected


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_an_async_def_is_cancelled_at_its_next_await_and_may_clean_up(steps):
    async def handler(payload):
        try:
            for step in range(3):
                done.append(step)
                await asyncio.sleep(0 if step < 2 else 3600)
        finally:
            await asyncio.sleep(0.01)
            done.append("cleaned up")

    done = []
    with pytest.raises(asyncio.CancelledError):
        run_handler(handler, cancelled=steps == 1 or (lambda: len(done) == steps))
    assert done == [*range(steps), "cleaned up"]


def test_an_async_def_that_ends_before_the_cancel_returns_its_result():
    async def handler(payload):
        await asyncio.sleep(0)
        return 7

    assert run_handler(handler, cancelled=lambda: False) == 7


def test_an_error_in_the_condition_is_raised_and_leaves_no_async_def_waiting():
    async def handler(payload):
        await asyncio.sleep(3600)

    with pytest.raises(ZeroDivisionError):
        run_handler(handler, cancelled=lambda: 1 / 0)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_cancelled_job_that_raises_has_not_failed(failures, cancelled):
    with pytest.raises(ZeroDivisionError):
        run_handler(lambda payload: 1 / 0, max_attempts=1, progress=[], cancelled=cancelled)
    assert len(failures) == (0 if cancelled else 1)


def test_a_then_job_gets_its_batch_as_ended():
    counts = {"id": "b", "state": "failed", "total": 3, "succeeded": 2, "failed": 1}
    batch = run_handler(lambda payload, job: job.batch, batch=Status(**counts))
    assert batch == Status(**counts, ended=True, progress=1)
    assert run_handler(lambda payload, job: job.batch) is None


def test_a_kept_result_has_been_through_json():
    result = {"on": date(2030, 1, 2), "ids": (1, 2)}
    assert run_handler(lambda _: result, keep_result=60) == {"on": "2030-01-02", "ids": [1, 2]}
    assert run_handler(lambda _: result) is result


@pytest.mark.parametrize(
    ("result", "reason"),
    [(object(), "cannot be written as JSON"), ("x" * 2**20, "over the limit")],
    ids=["an object", "too large"],
)
def test_a_result_that_cannot_be_kept_is_shown_and_is_no_failure(failures, result, reason):
    with pytest.raises(qwp.InvalidJobError, match=f"the result was not kept: .*{reason}"):
        run_handler(lambda payload: result, max_attempts=1, keep_result=60)
    assert failures == []


def test_every_form_of_the_calls_is_answered_and_collected():
    async def ask(module):
        return await module.astatus("a"), await module.await_job("a"), await module.acancel("a")

    given = Status(id="a", state="succeeded", result=[7])
    ended = Status(id="a", state="succeeded", result=[7], ended=True)
    with given_statuses(given) as calls, qwp.Client() as client:
        for each in qwp, client:
            answers = each.status("a"), each.wait("a"), each.cancel("a")
            assert answers == asyncio.run(ask(each)) == (ended, ended, "too_late")
    assert calls == [("status", "a"), ("wait", "a"), ("cancel", "a")] * 4


def test_a_job_follows_its_course_and_others_are_unknown():
    course = [Status(id="7", state=state) for state in ("pending", "running", "failed")]
    with given_statuses(*course):
        assert [qwp.status(7).state for _ in range(4)] == ["pending", "running", *["failed"] * 2]
        assert (qwp.wait("other"), qwp.cancel("other")) == (Status(id="other"), "unknown")
    with given_statuses(*course):
        assert [qwp.wait(7).state, qwp.status(7).state] == ["failed"] * 2


def test_a_job_that_the_code_has_pushed_can_be_given_a_status_and_cancelled():
    with capture_pushes(), given_statuses(Status(id="*", state="pending")):
        first, second = qwp.push_many("q", "export", [{}, {}], keep_result=60)
        assert [qwp.cancel(first), qwp.cancel(first)] == ["waiting"] * 2
        assert qwp.status(first) == Status(id=first, state="cancelled", ended=True)
        assert qwp.status(second) == Status(id=second, state="pending")


def test_what_a_real_client_would_refuse_is_refused():
    with given_statuses() as calls:
        with pytest.raises(qwp.InvalidJobError, match="not NoneType"):
            qwp.cancel(None)
        with pytest.raises(ValueError, match="timeout"):
            qwp.wait("a", "soon")
    assert calls == []
    with pytest.raises(TypeError, match=r"is a qwp\.Status"), given_statuses({"a": "running"}):
        pass


def test_statuses_are_given_only_inside_the_block(client):
    job_id = client.push("q", "export", keep_result=60)
    with given_statuses():
        assert client.cancel(job_id) == "unknown"
    assert client.status(job_id).state == "pending"


def test_a_job_that_the_test_never_cancels_has_no_task_spinning_beside_it():
    async def count_tasks(payload):
        return len(asyncio.all_tasks())

    assert run_handler(count_tasks, progress=[]) == run_handler(count_tasks)
