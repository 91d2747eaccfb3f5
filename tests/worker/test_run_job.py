"""Every run of a job goes through `run_job`, and comes out as the handler left it."""

import asyncio
import json

import pytest

from qwp.testing import run_handler
from tests.support.wait import wait_until
from tests.worker import stack_checking_handlers
from tests.worker.stack_checking_handlers import HANDLERS


def errors_of_failed_jobs(redis_server):
    failed = map(json.loads, redis_server.client.lrange("queue:q:failed", 0, -1))
    return {job["job"]: job["last_error"] for job in failed}


@pytest.mark.parametrize("concurrency", [1, 4], ids=["inline", "threads and event loop"])
def test_a_worker_runs_each_kind_of_handler_inside_run_job(
    start_worker, client, redis_server, concurrency
):
    file = stack_checking_handlers.__file__
    start_worker("--queues=q", f"--concurrency={concurrency}", f"--handlers={file}")

    for count, name in enumerate(HANDLERS, 1):
        client.push("q", name, max_attempts=1)
        wait_until(lambda n=count: client.processed_total("q") + client.failed_total("q") == n)

    assert errors_of_failed_jobs(redis_server) == {}


@pytest.mark.parametrize("name", HANDLERS)
def test_run_handler_runs_each_kind_of_handler_inside_run_job(name):
    assert run_handler(HANDLERS[name]) == "finished"


@pytest.mark.parametrize("error_type", [ValueError, SystemExit, asyncio.CancelledError])
def test_run_handler_raises_the_very_error_that_the_handler_raised(error_type):
    error = error_type()

    def plain(payload):
        raise error

    async def coroutine(payload):
        raise error

    for handler in plain, coroutine, lambda payload: coroutine(payload):
        with pytest.raises(error_type) as raised:
            run_handler(handler)
        assert raised.value is error


def test_stop_iteration_from_a_plain_handler_is_its_error_and_not_its_value():
    with pytest.raises(StopIteration):
        run_handler(lambda payload: next(iter([])))


def test_an_error_that_interrupts_the_inline_event_loop_fails_only_its_job(
    start_worker, client, redis_server
):
    handlers = """
        import asyncio, signal

        async def set_alarm(payload):
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            await asyncio.Event().wait()

        HANDLERS = {"set_alarm": set_alarm}
    """
    client.push("q", "set_alarm", max_attempts=1)

    assert start_worker("--queues=q", "--burst", handlers=handlers).wait() == 0

    assert errors_of_failed_jobs(redis_server)["set_alarm"].startswith("ZeroDivisionError")


def test_run_handler_hands_back_a_task_of_the_tests_own_loop():
    async def async_test():
        return await run_handler(lambda payload: asyncio.ensure_future(asyncio.sleep(0, "done")))

    assert asyncio.run(async_test()) == "done"


@pytest.mark.parametrize("job", ["plain", "coroutine"])
def test_what_a_handler_returns_does_not_count_towards_max_memory(start_worker, client, job):
    handlers = """
        async def coroutine(payload):
            return b"x" * 200 * 2**20

        HANDLERS = {"plain": lambda payload: b"x" * 200 * 2**20, "coroutine": coroutine}
    """
    client.push_many("q", job, [{}] * 2)

    worker = start_worker("--queues=q", "--burst", "--max-memory=150Mi", handlers=handlers)

    assert worker.wait() == 0
    assert client.processed_total("q") == 2
    assert "--max-memory" not in worker.log
