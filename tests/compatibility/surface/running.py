"""What only a running worker or operator shows: metrics, probes and handlers' variables."""

import json
import re
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.surface.output import QUEUE, WAITING
from tests.compatibility.versions import PREFIX
from tests.monitoring.samples import get
from tests.support.php_jobs import entry
from tests.support.wait import free_port, wait_until

USERS_LABELS = {"queue", "job_name"}  # every other label has values that we choose
PUSH = f"""
import qwp
for job in "fail", "hold":
    qwp.push({QUEUE!r}, job, {{"system_id": 768}}, max_attempts=1, unique_key=job)
qwp.push("programs", "save_variables")
print("null")
"""


@contextmanager
def busy_worker(version, redis):
    """A worker that has failed jobs of each shape, and holds one. Yields its metrics port."""
    redis.lpush(f"{PREFIX}queue:{QUEUE}:pending", "no job", b"\xff")
    redis.set(f"{PREFIX}queue:broken:pending", "no list")
    redis.lpush(f"{PREFIX}queue:{WAITING}:pending", entry("probe-1"))
    redis.zadd(f"{PREFIX}queue:{WAITING}:delayed", {entry("probe-2"): 2**32})
    version.python("-c", PUSH)
    port = free_port()
    with version.worker(f"--queues={QUEUE}", f"--metrics-port={port}") as worker:
        worker.wait_ready()
        wait_until(lambda: any(run["job"] == "hold" for run in version.runs()), what="the jobs")
        wait_until(lambda: "qwp_jobs_total{" in get(port, "/metrics")[1], what="the metrics")
        yield port


def worker_metrics(port):
    for family in text_string_to_metric_families(get(port, "/metrics")[1]):
        assert family.samples, f"{family.name} has no series, so its labels can't be seen"
        for sample in family.samples:
            name = _metric_name(family.name, family.type)
            yield _metric("worker", name, family.type, sample.labels.keys() - {"le"})
            for label in sample.labels.keys() - USERS_LABELS:
                yield f"worker {name}: has {label}={json.dumps(sample.labels[label])}"


def operator_metrics(version):
    for name, kind, labels in version.internal("operator_metrics"):
        yield _metric("operator", _metric_name(name, kind), kind, labels)


def _metric_name(family, kind):
    return f"{family}_total" if kind == "counter" else family


def _metric(source, name, kind, labels):
    return f"{source} {name}: {kind}, labels ({', '.join(sorted(labels))})"


def worker_routes(port):
    paths = "/metrics", "/healthz", "/readyz"
    return [f"worker: GET {path}" for path in paths if get(port, path)[0] == 200]


def variables_for_programs(version):
    """A worker passes its flags on, so that a program run by `qwp.command` pushes as it would."""
    url = version.environment["QUEUE_REDIS_URL"]
    version.burst(
        *("--queues=programs", f"--redis-url={url}", f"--key-prefix={PREFIX}", "--push-side=right"),
        *("--max-len=1000", "--trim-every=7", "--trim-overflow-pct=7"),
        env={"QUEUE_REDIS_URL": "", "QUEUE_KEY_PREFIX": ""},
    )
    saved = (version.folder / "variables.txt").read_text()
    for name in re.findall(r"^(QUEUE_\w+)=.", saved, re.MULTILINE):
        yield f"{name}: a worker passes its flag on to handlers and their programs"
