"""The executor's event loop waits for a timer in two steps, to be on time."""

import asyncio
import contextlib
import os
import resource
import select
import socket
import time

import pytest

from qwp.runtime.executor.timers import make_punctual


@contextlib.contextmanager
def punctual_loop():
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        make_punctual(loop)
        yield loop


@pytest.mark.parametrize("seconds", [0.0003, 0.002, 0.0021, 0.02])
def test_a_timer_is_never_early(seconds):
    with punctual_loop() as loop:
        began = time.monotonic()
        loop.run_until_complete(asyncio.sleep(seconds))
        assert time.monotonic() - began >= seconds


def test_the_last_step_is_not_rounded_and_a_socket_ends_it(monkeypatch):
    waits, real_select = [], select.select

    def patiently(readers, writers, others, timeout):
        waits.append(timeout)
        return real_select(readers, writers, others, 60)

    monkeypatch.setattr(select, "select", patiently)
    ours, theirs = socket.socketpair()
    with ours, theirs, punctual_loop() as loop:
        loop.add_reader(ours, print)
        theirs.send(b"x")
        [(ready, _)] = loop._selector.select(0.0003)

        assert (ready.fd, waits) == (ours.fileno(), [0.0003])


def test_a_process_with_thousands_of_open_files_still_has_timers():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1024):
            stack.callback(os.close, os.dup(2))
        with punctual_loop() as loop:
            assert loop.run_until_complete(asyncio.sleep(0.001, "woken")) == "woken"
