"""An executor process: tie its life to the supervisor's, load the handlers, run the loop."""

import contextlib
import fcntl
import functools
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator

import msgspec

from qwp.config.settings import PRODUCER_DECLARATIONS, Settings
from qwp.errors import HandlerLoadError
from qwp.handlers.scheduling import collect_schedules
from qwp.runtime.executor import application
from qwp.runtime.executor.event_loop import EventLoop
from qwp.runtime.executor.loop import Executor
from qwp.runtime.ipc.messages import ExecutorConfig, Report, send
from qwp.telemetry import app_logging, logs
from qwp.telemetry.app_metrics import export
from qwp.telemetry.success_log import success_log

log = logging.getLogger("qwp")

_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
_FIRST_PROGRESS_AFTER, _PROGRESS_AT_LEAST_EVERY = 5.0, 30.0


def _die_with_supervisor(lifeline: int) -> None:
    """The supervisor holds the other end of the `lifeline` pipe, which closes if it dies.

    Have the kernel then kill our process group, whatever a handler is doing.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _drain_on_signals(executor: Executor) -> None:
    """systemd sends its stop signal to executors too, and that must not interrupt their jobs."""

    def restore() -> None:  # so that multiprocessing can terminate a handler's children
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: executor.stop_with_worker("a signal"))
    os.register_at_fork(after_in_child=restore)


def _export_for_pushes(settings: Settings) -> None:
    """A handler's `qwp.push` sees variables but not our flags, so copy those into variables."""
    for setting in PRODUCER_DECLARATIONS:
        if setting.name != "enabled" and not setting.secret:
            value = getattr(settings, setting.name)
            if value != setting.default or setting.variable in os.environ:
                os.environ[setting.variable] = str(value)


@contextlib.contextmanager
def _logging_slow_import() -> Iterator[None]:
    """While the block runs, say now and then which line it is at."""
    done, importer, began = threading.Event(), threading.get_ident(), time.monotonic()

    def log_progress() -> None:
        pause = _FIRST_PROGRESS_AFTER
        while not done.wait(pause):
            frames = traceback.extract_stack(sys._current_frames()[importer])
            modules = [f for f in frames if f.name == "<module>"]
            places = dict.fromkeys(f"{f.filename}:{f.lineno}" for f in (*modules[1:], frames[-1]))
            fields = {"seconds": round(time.monotonic() - began), "at": " > ".join(places)}
            log.warning("still loading the handlers", extra=fields)
            pause = min(2 * pause, _PROGRESS_AT_LEAST_EVERY)

    threading.Thread(target=log_progress, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def main(config_descriptor: int) -> None:
    pipe = os.fdopen(config_descriptor, "rb")
    config = msgspec.json.decode(pipe.readline(), type=ExecutorConfig)
    settings = config.settings
    _die_with_supervisor(config.lifeline_descriptor)
    inherited = config.reports_descriptor, config.slots_descriptor, config.failures_descriptor
    for descriptor in config_descriptor, *inherited:
        os.set_inheritable(descriptor, False)
    report = functools.partial(send, config.reports_descriptor)
    log_handler = logs.configure(settings.log_level, settings.log_format, worker=config.name)
    app_logging.share(log_handler)
    success_log.may_bypass_logging(log_handler)
    export.start(config.metrics_descriptor)

    _export_for_pushes(settings)
    loop = EventLoop(config.concurrency)
    with _logging_slow_import():
        try:
            handlers = application.start(settings, loop)
            schedules = collect_schedules()
        except HandlerLoadError as error:
            log.debug("the handlers did not load", exc_info=True)
            in_hook = isinstance(error, application.StartupError)
            report(Report(startup_error=str(error)) if in_hook else Report(load_error=str(error)))
            os._exit(1)  # an ordinary exit would wait for any thread that the import started

    executor = Executor(config, handlers, loop, report)
    _drain_on_signals(executor)
    executor.start_watchdog(config_descriptor)
    hooks = application.kinds_of_hook()
    report(Report(handlers=executor.retry_delays, hooks=hooks, schedules=schedules))
    try:
        report(Report(exit_reason=executor.run()))
    except BaseException:
        with contextlib.suppress(ValueError):  # a handler has closed stderr
            log.exception("the executor cannot go on")
        # An ordinary exit waits for any thread that a handler started. Meanwhile the supervisor
        # would renew the lease, and nobody would recover our jobs.
        os._exit(1)
    application.shut_down(loop)
    export.finish()


if __name__ == "__main__":
    main(int(sys.argv[1]))
