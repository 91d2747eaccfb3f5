"""Every setting, declared once: flags, variables, resource fields and docs derive from here."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from qwp.config.declaration import about, declare, parse
from qwp.errors import SettingError

_RATE = r"^(.+?) *= *([1-9][0-9]{0,5}) */ *([1-9][0-9]{0,3})? *(s|sec|second|m|min|minute|h|hour)$"
_SIZE = r"^([0-9]{1,6}(?:\.[0-9]+)?) *(?:([MmGg])[Ii]?[Bb]?)?$"
_YEAR = 366 * 86400


_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_Seconds = Annotated[float, Meta(ge=0, le=_YEAR)]
_Period = Annotated[float, Meta(gt=0, le=_YEAR)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    enabled: Annotated[
        bool, about("With 0, pushes raise and workers exit without starting. Jobs stay.")
    ] = True
    redis_url: Annotated[
        str,
        about("Redis: redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://."),
    ] = "redis://localhost:6379/0"
    redis_password: Annotated[
        str, about("The Redis password, in place of one in the URL.", flag=False, secret=True)
    ] = ""
    redis_ca_file: Annotated[str, about("The authority that signed Redis's certificate.")] = ""
    redis_cert_file: Annotated[str, about("Our client certificate for Redis.")] = ""
    redis_key_file: Annotated[str, about("The key of our client certificate.")] = ""
    key_prefix: Annotated[
        str, about("The prefix that producers put before every key.", "redis.keyPrefix")
    ] = ""
    push_side: Annotated[
        Literal["left", "right"],
        about("The end of the pending list that producers push to.", "redis.pushSide"),
    ] = "left"

    queues: Annotated[
        tuple[str, ...], about("The queues to serve. None, or *, means every queue.", "queues")
    ] = ()
    handlers: Annotated[
        str,
        about("The module or file that holds the handlers. Default: the bundled ones.", "handlers"),
    ] = ""
    consumer_name: Annotated[
        str, about("The worker's name in logs. Default: hostname-pid-four hex digits.")
    ] = ""
    sleep: Annotated[
        _Seconds,
        about(
            "The longest idle wait, in seconds. A push wakes the worker sooner.",
            "worker.sleepSeconds",
        ),
    ] = 1
    queue_order: Annotated[
        Literal["fair", "strict"],
        about("fair takes turns; strict empties earlier queues first.", "worker.queueOrder"),
    ] = "fair"
    processes: Annotated[
        int, Meta(ge=1, le=256), about("Executor processes.", "worker.processes")
    ] = 1
    concurrency: Annotated[
        int, Meta(ge=1, le=1000), about("Jobs at once in each process.", "worker.concurrency")
    ] = 1
    job_timeout: Annotated[
        _Period,
        about(
            "Seconds after which a job is killed. No handler may ask for more.",
            "worker.jobTimeoutSeconds",
        ),
    ] = 300
    retry_delay: Annotated[
        _Seconds,
        about(
            "Seconds before the second attempt, doubling after it. "
            "0 retries at the back of the queue.",
            "worker.retryDelaySeconds",
        ),
    ] = 0
    lease: Annotated[
        float,
        Meta(ge=1, le=3600),
        about(
            "Seconds of silence after which a worker's jobs are recovered.", "worker.leaseSeconds"
        ),
    ] = 15
    rate_limit: Annotated[
        tuple[Annotated[str, Meta(pattern=_RATE)], ...],
        about(
            "The most jobs that all workers together start, as emails=10/s or sms=100/m.",
            "worker.rateLimit",
            accepts="QUEUE=COUNT/s, /m or /h, such as emails=10/s,sms=100/m",
        ),
    ] = ()
    forward_unknown_to: Annotated[
        str,
        about(
            "A queue for jobs that have no handler here. Spends no attempt.",
            "worker.forwardUnknownTo",
        ),
    ] = ""
    max_jobs: Annotated[
        _Count, about("Replace an executor after this many jobs. 0 is off.", "worker.maxJobs")
    ] = 0
    max_memory: Annotated[
        str,
        Meta(pattern=_SIZE),
        about(
            "Replace an executor, between jobs, above this memory, such as 512Mi. 0 is off.",
            "worker.maxMemory",
            accepts="a size such as 512Mi or 2Gi; a bare number is MiB",
        ),
    ] = "0"
    metrics_port: Annotated[
        int, Meta(ge=0, le=65535), about("The port of /metrics, /healthz and /readyz. 0 is off.")
    ] = 0
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        about("info logs a line per job.", "worker.logLevel"),
    ] = "info"
    log_format: Annotated[
        Literal["text", "json"], about("The form of log lines.", "worker.logFormat")
    ] = "text"
    burst: Annotated[bool, about("Exit once nothing is pending, due or running.")] = False

    auto_retry_failed: Annotated[
        bool, about("Requeue failed jobs automatically.", "failedRetry.enabled")
    ] = False
    failed_retry_every: Annotated[
        _Period, about("Seconds between requeue cycles.", "failedRetry.everySeconds")
    ] = 60
    failed_retry_limit: Annotated[
        _Positive,
        about("Jobs moved per queue and cycle, by all workers together.", "failedRetry.limit"),
    ] = 25
    failed_retry_delay: Annotated[
        _Seconds,
        about(
            "Seconds that a requeued job waits, doubling with each requeue.",
            "failedRetry.delaySeconds",
        ),
    ] = 60
    failed_retry_max_requeues: Annotated[
        _Count, about("Requeues after which a job is exhausted.", "failedRetry.maxRequeues")
    ] = 3

    max_len: Annotated[
        _Count,
        about("Drop the oldest jobs of a list that is longer than this. 0 is off.", "trim.maxLen"),
    ] = 0
    trim_every: Annotated[
        _Positive, about("Check the lengths once in this many writes.", "trim.every")
    ] = 10
    trim_overflow_pct: Annotated[
        _Count,
        about("Trim only once this many percent past the limit.", "trim.overflowPercent"),
    ] = 10

    db_metrics_enabled: Annotated[bool, about("Write totals to the queue_metrics table.")] = False
    db_metrics_url: Annotated[
        str, about("The table's database: mysql://user:password@host:port/db.")
    ] = ""
    db_metrics_flush_every_seconds: Annotated[
        _Period, about("Seconds between writes to the table.", "dbMetrics.flushEverySeconds")
    ] = 30
    db_metrics_flush_max_items: Annotated[
        _Positive, about("Write sooner at this many buffered items.", "dbMetrics.flushMaxItems")
    ] = 200
    db_metrics_buffer_hard_limit: Annotated[
        _Positive,
        about("Drop, and count, what would buffer past this.", "dbMetrics.bufferHardLimit"),
    ] = 5000

    pool: Annotated[str, about("Set by the operator: the worker's pool.", flag=False)] = ""
    pod: Annotated[str, about("Set by the operator: the worker's pod.", flag=False)] = ""

    def __repr__(self) -> str:
        return "Settings(...)"  # URLs hold passwords, and reprs reach logs

    @property
    def max_memory_bytes(self) -> int:
        number, unit = re.findall(_SIZE, self.max_memory)[0]
        return int(float(number) * (2**30 if unit.lower() == "g" else 2**20))

    @property
    def rate_limits(self) -> dict[str, tuple[int, int]]:
        """Queue -> (jobs, per seconds)."""
        limits = (re.findall(_RATE, text)[0] for text in self.rate_limit)
        return {
            queue: (int(count), int(units or 1) * {"s": 1, "m": 60, "h": 3600}[unit[0]])
            for queue, count, units, unit in limits
        }


DECLARATIONS = tuple(declare(f.name, f.type, f.default) for f in msgspec.structs.fields(Settings))


def load(
    overrides: Mapping[str, object] | None = None, environ: Mapping[str, str] = os.environ
) -> Settings:
    """Read the settings. An override, as text or typed, beats a variable; None is no override."""
    overrides = overrides or {}
    if unknown := set(overrides) - set(Settings.__struct_fields__):
        raise SettingError(f"there is no setting named {', '.join(sorted(unknown))}")
    values: dict[str, Any] = {}
    for setting in DECLARATIONS:
        given = overrides.get(setting.name)
        if given is None:
            given = environ.get(setting.variable)
        if (value := parse(setting, given)) is not None:
            values[setting.name] = value
    queues = values.get("queues", ())
    values["queues"] = () if "*" in queues else tuple(dict.fromkeys(queues))
    return Settings(**values)


def check_for_worker(settings: Settings) -> None:
    """Refuse combinations that a worker could not honour."""
    if settings.forward_unknown_to in settings.queues:
        raise SettingError(
            f"--forward-unknown-to={settings.forward_unknown_to} is one of --queues: "
            "the worker would forward jobs to itself"
        )
    if settings.queues and (unserved := set(settings.rate_limits) - set(settings.queues)):
        raise SettingError(f"--rate-limit names {', '.join(sorted(unserved))}, not in --queues")
    if settings.db_metrics_enabled and not settings.db_metrics_url:
        raise SettingError(
            "QUEUE_DB_METRICS_ENABLED=1 needs --db-metrics-url (QUEUE_DB_METRICS_URL)"
        )


def unknown_variables(environ: Mapping[str, str] = os.environ) -> list[str]:
    """The QUEUE_* variables that are no setting of this version."""
    known = {setting.variable for setting in DECLARATIONS}
    return sorted(name for name in environ if name.startswith("QUEUE_") and name not in known)
