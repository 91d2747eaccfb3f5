"""The reasons that a pool's conditions can give, and making their messages safe to show."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

# A test finds each of these in docs/troubleshooting.md, and mypy allows a condition no other.
Reason = Literal[
    # Nothing is wrong.
    "Running",
    "Idle",
    "Waking",
    "Disabled",
    "Starting",
    "Connected",
    "RollingOut",
    "Draining",
    "UpToDate",
    "NotLimited",
    "Reporting",
    # The spec.
    "InvalidSpec",
    "SecretMissing",
    "DeploymentRejected",
    "DeploymentNotOwned",
    "AtMaximum",
    "QueueShared",
    "ImageConflict",
    "SettingsMismatch",
    "LiteralQueueName",
    # The target wait.
    "Pinned",
    "SlowStart",
    "Saturated",
    # The pods.
    "ImagePullFailed",
    "PodCannotStart",
    "PodNotReady",
    "ContainerCannotStart",
    "ContainerCrashing",
    "OutOfMemory",
    "Unschedulable",
    "QuotaExceeded",
    "PodsRefused",
    "RolloutStalled",
    "WorkerTooOld",
    # Followed jobs.
    "OldImage",
    "OtherWorkers",
    # Redis.
    "RedisUnreachable",
    "RedisAuthFailed",
    "RedisRefused",
    "InvalidRedisSettings",
    "QueueUnreadable",
]

_PASSWORD_PARAMETER = re.compile(r"(?<=password=)[^\s&]+")
_URL_PASSWORD = re.compile(r"(://(?:[^\s:/@]*:)?)\S*@")  # redis://secret@host has no user
_LONGEST_MESSAGE = 900  # an Event's message may hold 1024 bytes


class Problem(NamedTuple):
    reason: Reason
    message: str


def redact(message: str, secrets: Iterable[str] = ()) -> str:
    """One bounded line with no password. Messages quote pods' logs and servers' replies."""
    for secret in secrets:
        # Hiding every "redis" would give that password away, and ruin the message.
        if len(secret) >= 8:
            message = message.replace(secret, "***")
    message = _PASSWORD_PARAMETER.sub("***", message)
    line = " ".join(_URL_PASSWORD.sub(r"\1***@", message).split())
    return line.encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
