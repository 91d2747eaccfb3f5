"""A pool's size follows its queues, and a shrink removes only idle pods."""

import json

from e2e.support.cluster import until
from e2e.support.pools import (
    assert_ran_once,
    edit,
    names,
    staying,
    stays,
    wait_ready,
    wait_reason,
    wait_runs,
)
from e2e.support.redis_pod import php_job


def test_ten_shrinks_remove_no_busy_pod(ns):
    ns.apply_pool("emails", scaling={"maxReplicas": 6, "scaleDownDelaySeconds": 0})
    for size in (6, *[4] * 9):
        edit(ns, "emails", scaling={"minReplicas": size})
        wait_ready(ns, "emails", size)
        ns.redis.client.delete("e2e:release")
        long_jobs = ns.redis.push("emails", "hold", count=2)
        busy = {run["pod"] for run in wait_runs(ns, long_jobs, "start")}

        edit(ns, "emails", scaling={"minReplicas": 0})
        until(lambda: len(staying(ns, "emails")) <= 2, "the idle pods to go")
        assert staying(ns, "emails") == busy

        edit(ns, "emails", scaling={"minReplicas": 2})
        ns.redis.release()
        assert_ran_once(ns, long_jobs)


def test_a_wildcard_pool_wakes_for_a_new_queue_and_for_a_due_requeue(ns):
    retry = {"enabled": True, "everySeconds": 1, "delaySeconds": 0}
    ns.apply_pool("all", queues=["*"], failedRetry=retry, worker={"forwardUnknownTo": "php"})
    ns.redis.push("php", "stays_in_php")
    ns.wait_idle("all")

    assert_ran_once(ns, ns.redis.push("billing:eu"))
    ns.wait_idle("all")

    failed = php_job("billing:eu") | {"attempts": 3}
    ns.redis.client.lpush("queue:billing:eu:failed", json.dumps(failed))
    assert_ran_once(ns, [failed["id"]])
    assert ns.redis.client.llen("queue:php:pending") == 1


def test_pods_that_are_stopped_as_they_start_do_not_linger(ns):
    """A container's first process loses a SIGTERM that comes before it can handle one."""
    ns.apply_pool("emails", replicas=6)
    until(lambda: len(ns.pods("emails")) == 6, "the pods to be created")
    edit(ns, "emails", replicas=0)
    ns.wait_idle("emails")


def test_a_horizontal_pod_autoscaler_sizes_a_pool_and_spares_its_busy_pod(ns):
    """With no metrics server it still enforces its bounds, through the scale subresource."""

    def bound(least, most):
        target = {"apiVersion": "qwp.dev/v1alpha1", "kind": "QueueWorkerPool", "name": "emails"}
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
        ns.apply(kind | {"metadata": {"name": "emails"}, "spec": spec})

    ns.apply_pool("emails", replicas=1)
    bound(3, 4)
    pods = wait_ready(ns, "emails", 3)
    selector = ns.get("queueworkerpools", "emails/scale")["status"]["selector"]
    assert names(ns.list("pods", selector)) == pods

    long_job = ns.redis.push("emails", "hold")
    busy = wait_runs(ns, long_job, "start")[0]["pod"]
    bound(1, 1)
    assert wait_ready(ns, "emails", 1) == {busy}
    ns.redis.release()
    assert_ran_once(ns, long_job)


def test_pinning_reapplying_and_disabling(ns):
    manifest = ns.pool_manifest("emails", scaling={"scaleDownDelaySeconds": 600})
    ns.apply(manifest)
    wait_runs(ns, ns.redis.push("emails", payload={"seconds": 0.05}, count=100))
    pods = wait_ready(ns, "emails", 3)

    generation = ns.get("deployments", "emails")["metadata"]["generation"]
    manifest["metadata"]["labels"] = {"app.kubernetes.io/instance": "gitops"}
    ns.apply(manifest)
    ns.kubectl("apply", "--server-side", "--force-conflicts", "-f-", input=json.dumps(manifest))
    stays(lambda: names(ns.pods("emails")) == pods, 2)
    deployment = ns.get("deployments", "emails")["metadata"]
    assert deployment["generation"] == generation
    assert "app.kubernetes.io/instance" not in deployment["labels"]

    long_job = ns.redis.push("emails", "hold")
    busy = wait_runs(ns, long_job, "start")[0]["pod"]
    ns.kubectl("scale", "qwp/emails", "--replicas=1")
    assert wait_ready(ns, "emails", 1) == {busy}
    assert ns.get("queueworkerpools", "emails/scale")["status"]["replicas"] == 1

    edit(ns, "emails", enabled=False)
    until(lambda: ns.status("emails")["desiredReplicas"] == 0, "the pool to be disabled")
    ns.redis.push("emails", count=5)
    ns.redis.release()
    assert_ran_once(ns, long_job)
    wait_reason(ns, "emails", "Ready", "Disabled")
    assert ns.redis.client.llen("queue:emails:pending") == 5
