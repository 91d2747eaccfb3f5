"""The line for each job that succeeds.

Through `logging` that line takes longer than all else that a worker does for a job. So while no
code of the application would see the record, we make none, and write the same text ourselves.
"""

import contextlib
import json
import logging
import operator
import select
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from types import FunctionType
from typing import Any

from qwp.telemetry.logs import LineHandler, as_text, time_as_text

log = logging.getLogger("qwp")

_MESSAGE = "job success"
_encode_json = json.JSONEncoder(check_circular=False).encode


class SuccessLog:
    def __init__(self) -> None:
        self._handler: LineHandler | None = None
        self._own_route: tuple[object, ...] = ()
        # A launcher such as opentelemetry-instrument joins in before any code of ours runs. Look
        # for that now, since app_logging.py is about to wrap some of the same functions.
        self._began_untouched = (
            not (log.filters or log.handlers)
            and logging.getLogRecordFactory() is logging.LogRecord
            and all(map(_is_unwrapped, _functions()))
        )

    def may_bypass_logging(self, handler: LineHandler) -> None:
        """Call once `handler` is the only one, and before the application is imported."""
        if self._began_untouched:
            self._handler, self._own_route = handler, _route(handler)

    def write(self, jobs: Sequence[dict[str, Any]]) -> None:
        """A line for each job's fields. The caller has checked that the level is INFO or lower."""
        handler = self._handler
        if handler is None or not _are_identical(_route(handler), self._own_route):
            _through_logging(jobs)
            return
        try:
            lines = (_json_lines if handler.form == "json" else _text_lines)(jobs, handler.constant)
        except ValueError:  # a producer's number is too long to print; only that line is lost
            _through_logging(jobs)
            return
        handler.acquire()
        try:
            with contextlib.suppress(Exception):  # as in `logging`: stderr may be closed, or None
                for text in _whole_writes(lines):
                    handler.stream.write(text)
                    handler.stream.flush()
        finally:
            handler.release()


def _through_logging(jobs: Sequence[dict[str, Any]]) -> None:
    for fields in jobs:
        log.info("job %s", "success", extra=fields)


def _route(handler: LineHandler) -> tuple[object, ...]:
    """All that a record of ours passes."""
    return (
        *log.filters, *log.handlers, log.propagate, *logging.root.handlers,
        *handler.filters, handler.formatter, handler.level, logging.getLogRecordFactory(),
        *_functions(),
    )  # fmt: skip


def _functions() -> tuple[object, ...]:
    """Those of `logging` that error trackers, tracers and redactors wrap."""
    logger = type(log)
    return (
        logger.info, logger._log, logger.makeRecord, logger.handle, logger.callHandlers,
        LineHandler.handle, LineHandler.emit, logging.Formatter.format,
    )  # fmt: skip


def _is_unwrapped(function: object) -> bool:
    return type(function) is FunctionType and function.__globals__ is vars(logging)


def _are_identical(these: tuple[object, ...], those: tuple[object, ...]) -> bool:
    """Tracers wrap functions with the wrapt package, whose wrappers are `==` to what they wrap."""
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _text_lines(jobs: Sequence[dict[str, Any]], constant: dict[str, str]) -> list[str]:
    start, end = f"{time_as_text(time.time())} INFO {_MESSAGE}", as_text(constant)
    return [f"{start}{as_text(fields)}{end}\n" for fields in jobs]


def _json_lines(jobs: Sequence[dict[str, Any]], constant: dict[str, str]) -> list[str]:
    start = {"level": "INFO", "logger": log.name, "message": _MESSAGE}
    end = constant | {"time": datetime.now(UTC).isoformat()}
    return [_encode_json(start | fields | end) + "\n" for fields in jobs]


def _whole_writes(lines: list[str]) -> Iterator[str]:
    """The lines, joined into writes so short that a pipe lets no other process's into them."""
    text, room = "", select.PIPE_BUF
    for line in lines:
        size = len(line.encode(errors="backslashreplace"))
        if text and size > room:
            yield text
            text, room = "", select.PIPE_BUF
        text, room = text + line, room - size
    yield text


success_log = SuccessLog()
