"""A Redis job queue whose keys and JSON are shared with PHP producers."""

from qwp.client import Client, apush, apush_many, push, push_many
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
    "apush",
    "apush_many",
    "around_job",
    "command",
    "handler",
    "on_failure",
    "on_shutdown",
    "on_startup",
    "push",
    "push_many",
    "schedule",
]
