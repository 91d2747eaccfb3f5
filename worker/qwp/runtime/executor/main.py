"""An executor process: tie its life to the supervisor's, load the handlers, run the loop."""

import fcntl
import functools
import logging
import os
import signal
import sys
import threading

import msgspec

from qwp.config.settings import PRODUCER_DECLARATIONS, Settings
from qwp.errors import HandlerLoadError
from qwp.handlers import load_handlers
from qwp.runtime.executor.loop import Executor
from qwp.runtime.ipc.messages import ExecutorConfig, Report, send
from qwp.telemetry import logs

log = logging.getLogger("qwp")

_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


def _die_with_supervisor(lifeline: int) -> None:
    """Have the kernel kill our process group when the pipe closes, whatever a handler is doing."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _drain_on_signals(executor: Executor) -> None:
    """systemd signals every process of a unit, not only the supervisor."""

    def restore() -> None:  # so that multiprocessing can terminate a handler's children
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: executor.stop("a signal"))
    os.register_at_fork(after_in_child=restore)


def _export_for_pushes(settings: Settings) -> None:
    """A handler's `qwp.push` reads variables, and must reach the queues that our flags name."""
    for setting in PRODUCER_DECLARATIONS:
        if setting.name != "enabled" and not setting.secret:
            value = getattr(settings, setting.name)
            if value != setting.default or setting.variable in os.environ:
                os.environ[setting.variable] = str(value)


def main(config_descriptor: int) -> None:
    pipe = os.fdopen(config_descriptor, "rb")
    config = msgspec.json.decode(pipe.readline(), type=ExecutorConfig)
    settings = config.settings
    _die_with_supervisor(config.lifeline_descriptor)
    for descriptor in config_descriptor, config.reports_descriptor, config.slots_descriptor:
        os.set_inheritable(descriptor, False)
    report = functools.partial(send, config.reports_descriptor)
    logs.configure(settings.log_level, settings.log_format, worker=config.name)

    _export_for_pushes(settings)
    try:
        handlers = load_handlers(settings.handlers, settings.job_timeout)
    except HandlerLoadError as error:
        log.debug("the handlers did not load", exc_info=True)
        report(Report(load_error=str(error)))
        os._exit(1)  # an ordinary exit would wait for any thread that the import started

    executor = Executor(config, handlers, report)
    _drain_on_signals(executor)

    def drain_when_told() -> None:
        os.read(config_descriptor, 1)
        executor.stop("the supervisor")

    threading.Thread(target=drain_when_told, daemon=True).start()
    report(Report(handlers=executor.retry_delays))
    try:
        report(Report(exit_reason=executor.run()))
    except BaseException:
        log.exception("the executor cannot go on")
        os._exit(1)  # else a handler's thread could keep it alive, holding jobs under a live lease


if __name__ == "__main__":
    main(int(sys.argv[1]))
