"""What only a worker needs. It is a producer too: it trims, and its handlers may push."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from qwp.config.declaration import Count, Period, Positive, Seconds, about
from qwp.config.producer import ProducerSettings

_RATE = r"^(.+?) *= *([1-9][0-9]{0,5}) */ *([1-9][0-9]{0,3})? *(s|sec|second|m|min|minute|h|hour)$"
_COUNT = r"^(.+?) *= *([1-9][0-9]{0,5})$"
_SIZE = r"^([0-9]{1,6}(?:\.[0-9]+)?) *(?:([MmGg])[Ii]?[Bb]?)?$"


class WorkerSettings(ProducerSettings, frozen=True, kw_only=True):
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
        Seconds,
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
        Period,
        about(
            "Seconds after which a job is stopped. No handler may ask for more.",
            "worker.jobTimeoutSeconds",
        ),
    ] = 300
    load_timeout: Annotated[
        Period,
        about(
            "Seconds after which an executor that is still importing the handlers is killed.",
            "worker.loadTimeoutSeconds",
        ),
    ] = 600
    retry_delay: Annotated[
        Seconds,
        about(
            "Seconds before the second attempt, doubling after it. "
            "0 retries at the back of the queue.",
            "worker.retryDelaySeconds",
        ),
    ] = 0
    keep_result: Annotated[
        int,
        Meta(ge=0, le=366 * 86400),
        about(
            "Seconds to keep the record of a job that has no keep_result of its own. 0 keeps none.",
            "worker.keepResultSeconds",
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
    fair_by: Annotated[
        str,
        Meta(pattern=r"^[^.,=\s]{0,100}$"),
        about(
            "The payload's field that names a job's tenant. Tenants then take turns.",
            "worker.fairBy",
            accepts="the name of one top-level field of the payload, such as system_id",
        ),
    ] = ""
    tenant_concurrency: Annotated[
        tuple[Annotated[str, Meta(pattern=_COUNT)], ...],
        about(
            "The most jobs of one tenant that run at once in a queue, as partner=2.",
            "worker.tenantConcurrency",
            accepts="QUEUE=COUNT, such as partner=2,reports=1",
        ),
    ] = ()
    tenant_rate_limit: Annotated[
        tuple[Annotated[str, Meta(pattern=_RATE)], ...],
        about(
            "The most jobs of one tenant that start in a queue, as partner=5/s.",
            "worker.tenantRateLimit",
            accepts="QUEUE=COUNT/s, /m or /h, such as partner=5/s,sms=100/m",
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
        Count, about("Replace an executor after this many jobs. 0 is off.", "worker.maxJobs")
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
        Period, about("Seconds between requeue cycles.", "failedRetry.everySeconds")
    ] = 60
    failed_retry_limit: Annotated[
        Positive,
        about("Jobs moved per queue and cycle, by all workers together.", "failedRetry.limit"),
    ] = 25
    failed_retry_delay: Annotated[
        Seconds,
        about(
            "Seconds that a requeued job waits, doubling with each requeue.",
            "failedRetry.delaySeconds",
        ),
    ] = 60
    failed_retry_max_requeues: Annotated[
        Count, about("Requeues after which a job is exhausted.", "failedRetry.maxRequeues")
    ] = 3

    db_metrics_enabled: Annotated[bool, about("Write totals to the queue_metrics table.")] = False
    db_metrics_url: Annotated[
        str, about("The table's database: mysql://user:password@host:port/db.")
    ] = ""
    db_metrics_flush_every_seconds: Annotated[
        Period, about("Seconds between writes to the table.", "dbMetrics.flushEverySeconds")
    ] = 30
    db_metrics_flush_max_items: Annotated[
        Positive, about("Write sooner at this many buffered items.", "dbMetrics.flushMaxItems")
    ] = 200
    db_metrics_buffer_hard_limit: Annotated[
        Positive,
        about("Drop, and count, what would buffer past this.", "dbMetrics.bufferHardLimit"),
    ] = 5000

    pool: Annotated[str, about("Set by the operator: the worker's pool.", flag=False)] = ""
    pod: Annotated[str, about("Set by the operator: the worker's pod.", flag=False)] = ""

    @property
    def max_memory_bytes(self) -> int:
        number, unit = re.findall(_SIZE, self.max_memory)[0]
        return int(float(number) * (2**30 if unit.lower() == "g" else 2**20))

    @property
    def rate_limits(self) -> dict[str, list[tuple[int, int]]]:
        """Queue -> its limits, as (jobs, per seconds). All of them hold."""
        return _read_rates(self.rate_limit)

    @property
    def tenant_rate_limits(self) -> dict[str, list[tuple[int, int]]]:
        """Like `rate_limits`, for each tenant of the queue."""
        return _read_rates(self.tenant_rate_limit)

    @property
    def tenant_concurrencies(self) -> dict[str, int]:
        """Queue -> the most running jobs of one tenant. Of several, the lowest holds."""
        limits: dict[str, int] = {}
        for queue, count in (re.findall(_COUNT, text)[0] for text in self.tenant_concurrency):
            limits[queue] = min(int(count), limits.get(queue, int(count)))
        return limits


def _read_rates(texts: tuple[str, ...]) -> dict[str, list[tuple[int, int]]]:
    limits: dict[str, list[tuple[int, int]]] = {}
    for queue, count, units, unit in (re.findall(_RATE, text)[0] for text in texts):
        seconds = int(units or 1) * {"s": 1, "m": 60, "h": 3600}[unit[0]]
        limits.setdefault(queue, []).append((int(count), seconds))
    return limits
