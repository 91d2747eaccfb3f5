"""Handlers that harm the jobs beside them, and healthy ones for them to harm."""

import asyncio
import contextlib
import ctypes
import logging
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import psutil
from scripted_handlers import SUPERVISOR_PID, leaked, record_run, wait_for_gate

import qwp

FOR_EVER = 600
RUNNING = Path("running")
libc = ctypes.PyDLL(None)  # calls through PyDLL keep the GIL


@contextlib.contextmanager
def recorded(job):
    """Record the run, with how many handlers are running in all processes, this one included."""
    RUNNING.mkdir(exist_ok=True)
    marker = RUNNING / f"{os.getpid()}-{os.urandom(4).hex()}"
    marker.touch()
    # A killed handler leaves its marker behind. Listing first and checking afterwards counts only
    # those that were all running at one moment.
    running = [each for each in list(RUNNING.iterdir()) if still_running(each)]
    record_run(job, running=len(running))
    try:
        yield
    finally:
        marker.unlink()


def still_running(marker):
    try:
        process = psutil.Process(int(marker.name.partition("-")[0]))
        return process.status() != psutil.STATUS_ZOMBIE and marker.exists()
    except psutil.NoSuchProcess:
        return False


async def await_gate(payload):
    while not Path(payload.get("gate", "gate")).exists():
        await asyncio.sleep(0.02)


# Healthy


@qwp.handler("nap")
def nap(payload, job):
    with recorded(job):
        time.sleep(payload["seconds"])


@qwp.handler("nap_async")
async def nap_async(payload, job):
    with recorded(job):
        await asyncio.sleep(payload["seconds"])


@qwp.handler("nap_in_steps")
def nap_in_steps(payload, job):
    """Needs the GIL back a hundred times, as a job that makes many small queries does."""
    with recorded(job):
        for _ in range(100):
            time.sleep(payload["seconds"] / 100)


@qwp.handler("wait")
def wait(payload, job):
    with recorded(job):
        wait_for_gate(payload)


@qwp.handler("wait_async")
async def wait_async(payload, job):
    with recorded(job):
        await await_gate(payload)


@qwp.handler("resolve", timeout=1)
async def resolve(payload, job):
    record_run(job)
    await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 0)  # in the loop's pool of threads


@qwp.handler("nap_in_a_thread", timeout=2)
async def nap_in_a_thread(payload, job):
    record_run(job)
    await asyncio.to_thread(time.sleep, payload["seconds"])


async def abortable_request(payload, job):
    record_run(job)
    try:
        await await_gate(payload)
    except asyncio.CancelledError:
        raise ConnectionError("request aborted") from None


@qwp.handler("wait_in_a_task_group")
async def wait_in_a_task_group(payload, job):
    async with asyncio.TaskGroup() as group:
        group.create_task(abortable_request(payload, job))


@qwp.handler("wait_behind_a_decorator")
def wait_behind_a_decorator(payload, job):
    return abortable_request(payload, job)


@qwp.handler("fail_in_a_task_group")
async def fail_in_a_task_group(payload, job):
    async def fail():
        await asyncio.sleep(0.01)
        raise ValueError("out of stock")

    record_run(job)
    async with asyncio.TaskGroup() as group:
        group.create_task(fail())


@qwp.handler("give_up_after_a_task_group")
async def give_up_after_a_task_group(payload, job):
    try:
        await fail_in_a_task_group(payload, job)
    except ExceptionGroup as error:
        raise qwp.PermanentError("cannot be ordered") from error


@qwp.handler("push_another")
def push_another(payload, job):
    qwp.push("next", "ok")


@qwp.handler("push_another_and_wrap_errors")
async def push_another_and_wrap_errors(payload, job):
    try:
        await asyncio.to_thread(qwp.push, "next", "ok")
    except qwp.RedisError as error:
        raise RuntimeError("cannot order the invoice") from error


# Too slow


@qwp.handler("hang", timeout=1)
def hang(payload, job):
    with recorded(job):
        time.sleep(FOR_EVER)


@qwp.handler("hang_async", timeout=1)
async def hang_async(payload, job):
    with recorded(job):
        try:
            await asyncio.sleep(FOR_EVER)
        finally:
            await asyncio.sleep(0.01)
            Path(f"cleaned-up-{job.attempts}").touch()


@qwp.handler("hang_in_a_thread", timeout=1)
async def hang_in_a_thread(payload, job):
    record_run(job, left_running=os.getpid())
    await asyncio.to_thread(time.sleep, FOR_EVER)


@qwp.handler("hang_in_a_program", timeout=1)
async def hang_in_a_program(payload, job):
    program = await asyncio.create_subprocess_exec("sleep", str(FOR_EVER))
    record_run(job, left_running=program.pid)
    await program.wait()


@qwp.handler("return_late", timeout=1)
def return_late(payload, job):
    with recorded(job):
        time.sleep(1.5)
    Path("returned").touch()


@qwp.handler("swallow_cancellation", timeout=1)
async def swallow_cancellation(payload, job):
    with recorded(job), contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(FOR_EVER)


@qwp.handler("refuse_to_stop", timeout=1)
async def refuse_to_stop(payload, job):
    with recorded(job):
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(FOR_EVER)
            Path("cancelled").touch()


@qwp.handler("own_timeout")
async def own_timeout(payload, job):
    async with asyncio.timeout(0.01):
        await asyncio.sleep(FOR_EVER)


# Holding up the process


@qwp.handler("backtrack")
def backtrack(payload, job):
    with recorded(job):
        re.match("(a+)+$", "a" * 40 + "b")


@qwp.handler("spin")
def spin(payload, job):
    with recorded(job):
        until = time.monotonic() + 30
        while time.monotonic() < until:
            libc.usleep(50_000)  # a step of a computation, without the CPU that it would use


@qwp.handler("block_gil")
def block_gil(payload, job):
    with recorded(job):
        libc.system(b"until [ -e unblock ]; do sleep 0.1; done")


@qwp.handler("block_loop")
async def block_loop(payload, job):
    with recorded(job):
        wait_for_gate({"gate": "unblock"})


@qwp.handler("block_loop_then_return", timeout=2)
async def block_loop_then_return(payload, job):
    with recorded(job):
        time.sleep(3)


@qwp.handler("take_every_thread")
async def take_every_thread(payload, job):
    calls = [asyncio.ensure_future(asyncio.to_thread(wait_for_gate, payload)) for _ in range(64)]
    await asyncio.sleep(0)
    record_run(job)
    await asyncio.gather(*calls)


@qwp.handler("take_every_thread_briefly")
async def take_every_thread_briefly(payload, job):
    asyncio.get_running_loop().call_later(payload["seconds"], Path("gate").touch)
    await take_every_thread(payload, job)


@qwp.handler("raise_unprintable")
def raise_unprintable(payload, job):
    class Unprintable(Exception):
        def __str__(self):
            time.sleep(FOR_EVER)

    record_run(job)
    raise Unprintable


@qwp.handler("keep_logging_lock")
def keep_logging_lock(payload, job):
    def keep():
        logging.getLogger().handlers[0].acquire()
        held.set()
        time.sleep(FOR_EVER)

    held = threading.Event()
    threading.Thread(target=keep, daemon=True).start()
    held.wait()
    record_run(job)


@qwp.handler("shout")
def shout(payload, job):
    record_run(job)
    print("x" * 2**18, file=sys.stderr)  # four times what a pipe holds


# Breaking the process


@qwp.handler("crash")
def crash(payload, job):
    with recorded(job):
        time.sleep(payload["seconds"])
        os.kill(os.getpid(), signal.SIGKILL)


@qwp.handler("crash_async")
async def crash_async(payload, job):
    with recorded(job):
        await asyncio.sleep(payload["seconds"])
        os._exit(3)


@qwp.handler("wait_then_kill_the_worker")
def wait_then_kill_the_worker(payload, job):
    with recorded(job):
        wait_for_gate(payload)
        os.kill(SUPERVISOR_PID, signal.SIGKILL)
        time.sleep(FOR_EVER)


@qwp.handler("cancel_all_tasks")
async def cancel_all_tasks(payload, job):
    record_run(job)
    for task in asyncio.all_tasks():
        if payload["itself_too"] or task is not asyncio.current_task():
            task.cancel()
    await asyncio.sleep(0.01)


@qwp.handler("close_stderr")
def close_stderr(payload, job):
    sys.stderr.close()
    record_run(job)


@qwp.handler("stop_loop")
async def stop_loop(payload, job):
    asyncio.get_running_loop().stop()
    record_run(job)


@qwp.handler("exhaust_threads")
def exhaust_threads(payload, job):
    threading.stack_size(2**60)  # no thread can start now, yet no real resource is used up
    record_run(job)


# Leaking


@qwp.handler("leak_much")
def leak_much(payload, job):
    with recorded(job):
        leaked.append(b"x" * 100 * 2**20)


@qwp.handler("fork_daemon")
def fork_daemon(payload, job):
    if not (daemon := os.fork()):
        os.setsid()
        time.sleep(FOR_EVER)
        os._exit(0)
    record_run(job, daemon=daemon)
    while os.getsid(daemon) != daemon:
        time.sleep(0.01)
