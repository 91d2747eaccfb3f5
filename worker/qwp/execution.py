"""Running a job's handler. `run_job` is the only code that calls one, in workers and in tests."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from qwp.handlers import Handler
from qwp.job import Job

# What the handler returned, and what it raised. The error travels as a value because it would not
# arrive intact otherwise: a coroutine replaces StopIteration, and SystemExit stops an event loop.
ValueAndError = tuple[Any, BaseException | None]
# Runs a coroutine on an event loop, and blocks the calling thread until it has finished.
RunOnLoop = Callable[[Coroutine[Any, Any, ValueAndError]], ValueAndError]


async def run_job(
    handler: Handler, job: Job, run_on_loop: RunOnLoop | None = None
) -> ValueAndError:
    """Run the handler from start to end, whether it is a `def` or an `async def`.

    On an event loop, await this. Anywhere else, call `run_job_blocking`, which passes
    `run_on_loop`. Either way, it ends in the thread and the context in which it began.
    """
    function = handler.function
    try:
        value = function(job.payload, job) if handler.takes_job else function(job.payload)
        # A plain function can return an awaitable too, as when it decorates an `async def`.
        if value is not None and inspect.isawaitable(value):
            value = _block_on(value, run_on_loop) if run_on_loop else await value
    except BaseException as error:  # sys.exit() in a handler fails its job, not the process
        return None, error
    return value, None


def run_job_blocking(handler: Handler, job: Job, run_on_loop: RunOnLoop) -> ValueAndError:
    """`run_job` for a caller that is not a coroutine. A `def` runs in the caller's thread."""
    try:
        if handler.is_async:
            return run_on_loop(run_job(handler, job))
        # Given `run_on_loop`, the coroutine awaits nothing, so one step runs it to its end.
        run_job(handler, job, run_on_loop).send(None)
    except StopIteration as finished:
        value_and_error: ValueAndError = finished.value
        return value_and_error
    except BaseException as error:  # the handler cancelled its own task, or set an alarm that rang
        return None, error
    raise AssertionError("run_job was suspended outside an event loop")


def _block_on(awaitable: Awaitable[Any], run_on_loop: RunOnLoop) -> Any:
    value, error = run_on_loop(_value_and_error(awaitable))
    if error is not None:
        raise error
    return value


async def _value_and_error(awaitable: Awaitable[Any]) -> ValueAndError:
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error


def without_our_frames(error: BaseException) -> BaseException:
    """Start its traceback at the handler: the frames that called it are the same for every job."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if not module.startswith((__name__, "qwp.runtime.")):
            break
        frames = frames.tb_next
    return error.with_traceback(frames)
