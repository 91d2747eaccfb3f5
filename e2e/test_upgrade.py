"""From each release to today's code, under load: first the chart, then the pool's workers."""

import contextlib
import hashlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from e2e.support.cluster import until
from e2e.support.pools import (
    edit,
    event_reasons,
    names,
    staying,
    wait_ready,
    wait_runs,
    worker_states,
)
from e2e.support.shell import ROOT
from tests.monitoring.samples import total
from tests.support.releases import RELEASES

POOL = "emails"
TODAY = "v1"
# Many fields are set, because each is a way for the new operator to build another pod template.
SPEC = {
    "redis": {"urlFrom": {"name": "redis", "key": "url"}},
    "scaling": {"minReplicas": 2, "maxReplicas": 2},
    "worker": {
        "concurrency": 16,
        "jobTimeoutSeconds": 600,
        "retryDelaySeconds": 0.5,
        "maxMemory": "512Mi",
        "rateLimit": [f"{POOL}=1000/s"],
    },
    "failedRetry": {"enabled": True, "maxRequeues": 2},
    "trim": {"maxLen": 100_000},
    "handlers": "/app/jobs.py",
    "env": [{"name": "SHOP", "value": "Lisbon"}],
    "resources": {"requests": {"memory": "64Mi"}},
    "template": {"metadata": {"labels": {"team": "shop"}}},
}


@pytest.fixture(params=RELEASES, ids=str)
def release(request, ns, own_operator):
    """A release, installed from its own chart in place of today's operator."""
    own_operator.install_release(request.param)
    assert_operator_is_from(request.param.root, own_operator)
    return request.param


@pytest.fixture
def old_image(release, ns):
    return ns.released_image(release)


def test_an_upgrade_rolls_no_pod_and_the_rollout_after_it_runs_each_job_once(
    ns, own_operator, release, old_image
):
    new_image = ns.image(TODAY)
    ns.secret("redis", {"url": ns.redis.pool_url})
    ns.apply_pool(POOL, image=old_image, **SPEC)
    old_pods = wait_ready(ns, POOL, 2)
    for pod in old_pods:
        assert_runs_code(ns, pod, release.root / "worker/qwp")

    with steady_load(ns) as short_jobs:
        long_jobs = hold_a_job_on_each(ns, old_pods)
        upgrade_the_chart(ns, own_operator)
        stand_one_worker_by_and_recall_it(ns)

        edit(ns, POOL, image=new_image)
        until(lambda: not staying(ns, POOL) & old_pods, "the old pods to be told to stop", 180)
        assert old_pods <= names(ns.pods(POOL)), "each old pod still has a job to finish"
        ns.redis.release()
        new_pods = wait_ready(ns, POOL, 2)

    for pod in new_pods:
        assert_runs_code(ns, pod, ROOT / "worker/qwp")
    assert_each_ran_once(ns, long_jobs + short_jobs)
    starts = ns.redis.runs("start")
    old = [run["at"] for run in starts if run["version"] == str(release)]
    new = [run["at"] for run in starts if run["version"] == TODAY]
    assert min(old) < min(new) < max(old) < max(new), "both versions took jobs, side by side"
    until(lambda: "RolloutComplete" in event_reasons(ns, POOL), "the Event")


def upgrade_the_chart(ns, operator):
    """`helm upgrade`, which must leave the pool and its workers as they are."""
    pool, workers = ns.get("queueworkerpools", POOL), what_a_rollout_changes(ns)
    old_operators = names(operator.pods())

    operator.install()

    def reported(metric, **labels):
        return total(operator.metrics(), metric, namespace=ns.name, pool=POOL, **labels)

    assert not names(operator.pods()) & old_operators
    assert_operator_is_from(ROOT, operator)
    # A leader reports on a pool only at the end of a pass, after it has applied the Deployment.
    until(lambda: reported("qwp_pool_replicas", state="busy"), "the new leader's first pass")
    assert what_a_rollout_changes(ns) == workers
    assert not {"RolloutStarted", "RestartMarkerSet"} & set(event_reasons(ns, POOL))
    assert reported("qwp_pool_condition", condition="Ready") == 1
    assert reported("qwp_pool_replicas", state="busy") == 2
    assert reported("qwp_pool_reconcile_errors_total") == 0
    # Today's schema may fill in the defaults of new fields, but must drop and change nothing.
    assert lasting_fields(pool).items() <= lasting_fields(ns.get("queueworkerpools", POOL)).items()


def stand_one_worker_by_and_recall_it(ns):
    """Both pods are busy, so a shrink can only mark one of them and wait."""
    workers = what_a_rollout_changes(ns)
    edit(ns, POOL, replicas=1)
    until(lambda: worker_states(ns, POOL) == ["standby", "working"], "a worker to stand by")
    seen = len(ns.redis.runs("start"))
    until(lambda: len(ns.redis.runs("start")) >= seen + 20, "twenty more jobs")
    assert len({run["pod"] for run in ns.redis.runs("start")[seen + 5 :]}) == 1
    edit(ns, POOL, replicas=None)
    until(lambda: worker_states(ns, POOL) == ["working", "working"], "the marker to be lifted")
    assert what_a_rollout_changes(ns) == workers


@contextlib.contextmanager
def steady_load(ns):
    """Push ten short jobs a second until the block ends. Yields the growing list of their ids."""
    ids, done = [], threading.Event()

    def push():
        while not done.wait(0.1):
            ids.extend(ns.redis.push(POOL, payload={"seconds": 0.5}))

    with ThreadPoolExecutor() as threads:
        pushing = threads.submit(push)
        try:
            yield ids
        finally:
            done.set()
        pushing.result()


def hold_a_job_on_each(ns, pods):
    ids, holders = [], set()
    while holders != pods:
        ids += ns.redis.push(POOL, "hold")
        holders = {run["pod"] for run in wait_runs(ns, ids, "start")}
    return ids


def what_a_rollout_changes(ns):
    deployment = ns.get("deployments", POOL)
    return {
        "template": deployment["spec"]["template"],
        "revision": deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"],
        "replica sets": names(ns.list("replicasets")),
        "pods that stay": staying(ns, POOL),
        "restarts": {
            pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"]
            for pod in ns.pods(POOL)
            if "containerStatuses" in pod["status"]
        },
    }


def lasting_fields(pool):
    """What of a pool should never change by itself, as {path: value}."""

    def flatten(path, value):
        if not isinstance(value, dict):
            return {path: value}
        return {k: v for key in value for k, v in flatten(f"{path}.{key}", value[key]).items()}

    return (
        flatten("spec", pool["spec"])
        | {key: pool["metadata"][key] for key in ("uid", "generation")}
        | {key: pool["status"].get(key) for key in ("revision", "readyRevision", "selector")}
    )


def assert_each_ran_once(ns, ids):
    client, queue = ns.redis.client, f"queue:{POOL}"
    waiting = [f"{queue}:{state}" for state in ("pending", "processing", "delayed")]
    until(lambda: not client.exists(*waiting), "the queue to drain")
    for event in ("start", "finish"):
        runs = Counter(run["id"] for run in ns.redis.runs(event))
        assert not Counter(ids) - runs, f"jobs with no {event}"
        assert not runs - Counter(ids), f"jobs with a second {event}"
    assert int(client.get(f"{queue}:metrics:processed_total")) == len(ids)


def assert_operator_is_from(root, operator):
    """The cluster's CRD and the leader's code are those of the tree at `root`."""
    written = yaml.safe_load((root / "crds/queueworkerpools.yaml").read_text())
    served = operator.cluster.get("customresourcedefinitions", written["metadata"]["name"])
    schemas = [[each["schema"] for each in crd["spec"]["versions"]] for crd in (served, written)]
    assert schemas[0] == schemas[1]
    assert_runs_code(
        operator, operator.leader()["metadata"]["name"], root / "operator/qwp_operator"
    )


def assert_runs_code(scope, pod, package):
    """The modules installed in the pod are those in the folder `package`, byte for byte."""
    find = "find", "/opt/qwp", "-path", f"*/site-packages/{package.name}/*.py"
    listing = scope.kubectl("exec", pod, "--", *find, "-exec", "sha256sum", "{}", "+")
    installed = [line.split()[0] for line in listing.splitlines()]
    sources = [hashlib.sha256(file.read_bytes()).hexdigest() for file in package.rglob("*.py")]
    assert Counter(installed) == Counter(sources) != {}, f"{pod} does not run {package}"
