"""A Redis job queue whose keys and JSON are shared with PHP producers."""

from qwp.client import Client
from qwp.command import command
from qwp.errors import (
    InvalidJobError,
    JobCrashedError,
    JobTimeoutError,
    PermanentError,
    QueueDisabledError,
    QueueError,
    RedisError,
    Retry,
)
from qwp.handlers import handler, schedule
from qwp.hooks import around_job, on_failure, on_shutdown, on_startup
from qwp.job import Job
from qwp.records import Status
from qwp.shortcuts import (
    acancel,
    apush,
    apush_batch,
    apush_many,
    astatus,
    await_job,
    cancel,
    push,
    push_batch,
    push_many,
    status,
    wait,
)

__all__ = [
    "Client",
    "InvalidJobError",
    "Job",
    "JobCrashedError",
    "JobTimeoutError",
    "PermanentError",
    "QueueDisabledError",
    "QueueError",
    "RedisError",
    "Retry",
    "Status",
    "acancel",
    "apush",
    "apush_batch",
    "apush_many",
    "around_job",
    "astatus",
    "await_job",
    "cancel",
    "command",
    "handler",
    "on_failure",
    "on_shutdown",
    "on_startup",
    "push",
    "push_batch",
    "push_many",
    "schedule",
    "status",
    "wait",
]
