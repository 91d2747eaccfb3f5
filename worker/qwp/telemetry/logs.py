"""Logging as text or JSON, with the running job's identity on every line."""

import logging
import re
import sys
import time
from contextvars import ContextVar
from typing import Any, TextIO

from qwp.job import Job

current_job: ContextVar[Job | None] = ContextVar("current_job", default=None)

WRITTEN = "_qwp_written"  # a record's attribute, with which app_logging.py writes it only once

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", WRITTEN}
_is_bare = re.compile(r"[\w.:/@+-]+").fullmatch
_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in b"\t\n"
}


def job_fields(job: Job) -> dict[str, Any]:
    return {
        "job_id": job.id,
        "queue": job.queue,
        "job_name": job.job,
        "attempt": job.attempts + 1,
        "system_id": job.system_id,
    }


def fields_as_text(record: logging.LogRecord) -> str:
    return as_text({name: value for name, value in vars(record).items() if name not in _STANDARD})


def as_text(fields: dict[str, Any]) -> str:
    # A job's text may imitate a log line, so values are quoted and further lines indented.
    return "".join(
        [
            f" {name}={value if _is_bare(str(value)) else repr(value)}"
            for name, value in fields.items()
            if value is not None
        ]
    )


def time_as_text(moment: float) -> str:
    # Django sets the time zone of its process, so one worker's lines may be in two zones.
    form = f"%Y-%m-%d %H:%M:%S,{int(moment % 1 * 1000):03d}%z"
    return time.strftime(form, time.localtime(moment))


def is_custom(formatter: logging.Formatter | None) -> bool:
    """True if it is code and not just a format string, so that it may redact what it is given."""
    return formatter is not None and type(formatter) is not logging.Formatter


class _TextFormatter(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return time_as_text(record.created)

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = fields_as_text(record)
        return f"{self.formatTime(record)} {record.levelname} {record.message}{fields}"

    def format(self, record: logging.LogRecord) -> str:
        return "\n    ".join(super().format(record).splitlines()).translate(_ESCAPES)


def _json_formatter() -> logging.Formatter:
    from pythonjsonlogger.json import JsonFormatter

    renamed = {"levelname": "level", "name": "logger"}
    fields = "%(levelname)s %(name)s %(message)s"
    return JsonFormatter(fields, rename_fields=renamed, timestamp="time")


class LineHandler(logging.StreamHandler[TextIO]):
    """Writes our form of line, even if an application gives it another format string."""

    def __init__(self, form: str, stream: TextIO, constant: dict[str, str]) -> None:
        super().__init__(stream)
        self.own_formatter = _json_formatter() if form == "json" else _TextFormatter()
        self.formatter = self.own_formatter
        self.form, self.constant = form, constant

    def add_fields(self, record: logging.LogRecord) -> None:
        """A field that the call gave in `extra` keeps its value."""
        job, fields = current_job.get(), vars(record)
        for name, value in (self.constant | job_fields(job) if job else self.constant).items():
            fields.setdefault(name, value)

    def format(self, record: logging.LogRecord) -> str:
        self.add_fields(record)
        if is_custom(self.formatter):
            return super().format(record)
        return self.own_formatter.format(record)


def configure(level: str, form: str, stream: TextIO | None = None, **constant: str) -> LineHandler:
    """Send all logging to `stream`, or stderr. `constant` fields go on every line."""
    handler = LineHandler(form, stream or sys.stderr, constant)
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    return handler
