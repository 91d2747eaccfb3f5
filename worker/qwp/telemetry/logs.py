"""Logging as text or JSON, with the running job's identity on every line."""

import logging
import re
import sys
from contextvars import ContextVar
from typing import Any, TextIO

from qwp.job import Job

current_job: ContextVar[Job | None] = ContextVar("current_job", default=None)

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_BARE = re.compile(r"[\w.:/@+-]+")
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


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A job's text may imitate a log line, so values are quoted and further lines indented.
        fields = "".join(
            f" {name}={value if _BARE.fullmatch(str(value)) else repr(value)}"
            for name, value in vars(record).items()
            if name not in _STANDARD and value is not None
        )
        return f"{self.formatTime(record)} {record.levelname} {record.message}{fields}"

    def format(self, record: logging.LogRecord) -> str:
        return "\n    ".join(super().format(record).splitlines()).translate(_ESCAPES)


def configure(level: str, form: str, stream: TextIO | None = None, **constant: str) -> None:
    """Send all logging to `stream`, or stderr. `constant` fields go on every line."""

    def add_context(record: logging.LogRecord) -> bool:
        job = current_job.get()
        for name, value in (constant | job_fields(job) if job else constant).items():
            vars(record).setdefault(name, value)
        return True

    handler = logging.StreamHandler(stream or sys.stderr)
    handler.addFilter(add_context)
    if form == "json":
        from pythonjsonlogger.json import JsonFormatter

        renamed = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter(["levelname", "name", "message"], rename_fields=renamed, timestamp="time")
        )
    else:
        handler.setFormatter(_TextFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
