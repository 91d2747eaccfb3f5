"""The operator can be killed, restarted and confined, and it keeps quiet while nothing changes."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

from e2e.support import images
from e2e.support.api_proxy import ApiProxy
from e2e.support.cluster import RESTRICTED, until
from e2e.support.namespace import Namespace
from e2e.support.pools import (
    api_writes,
    assert_ran_once,
    edit,
    event_reasons,
    quota_for_pods,
    staying,
    wait_ready,
    wait_reason,
    wait_runs,
    worker_states,
)
from tests.monitoring.samples import total
from tests.support.worker import clean_environment


def leader_name(operator):
    lease = operator.cluster.get("leases", operator.name, operator.namespace)
    return lease["spec"]["holderIdentity"]


def start_a_shrink_that_must_wait(ns, pool):
    """Two busy pods are pinned to one, so one stands by until its job is released."""
    ns.apply_pool(pool, replicas=2)
    wait_ready(ns, pool, 2)
    ids = ns.redis.push(pool, "hold", count=2)
    wait_runs(ns, ids, "start")
    edit(ns, pool, replicas=1)
    until(lambda: "standby" in worker_states(ns, pool), "the marker")
    return ids


def test_killing_the_leader_during_a_shrink_and_a_rollout(ns, installed_operator):
    ns.cluster.debug_pod(installed_operator.leader()["spec"]["nodeName"])
    new_image = ns.image("v2")
    ns.apply_pool("rolling", replicas=3)
    ids = start_a_shrink_that_must_wait(ns, "shrinking")
    old_pods = wait_ready(ns, "rolling", 3)
    ids += ns.redis.push("rolling", "hold")
    ids += ns.redis.push("rolling", payload={"seconds": 0.5}, count=40)
    edit(ns, "rolling", image=new_image)
    until(lambda: "RestartMarkerSet" in event_reasons(ns, "rolling"), "the rollout's marker")

    killed = leader_name(installed_operator)
    installed_operator.kill_leader()
    until(lambda: leader_name(installed_operator) != killed, "another leader")
    ns.redis.release()

    assert_ran_once(ns, ids)
    wait_ready(ns, "shrinking", 1)
    assert not wait_ready(ns, "rolling", 3) & old_pods
    until(lambda: worker_states(ns, "shrinking") == ["working"], "no one to stand by")
    until(lambda: worker_states(ns, "rolling") == ["working"] * 3, "no one to stand by")
    installed_operator.wait()


def test_a_restart_strands_no_worker_and_neither_shrinks_nor_rolls(ns, operator):
    ns.secret("redis", {"url": ns.redis.pool_url})
    from_secret = {"urlFrom": {"name": "redis", "key": "url"}}
    ns.apply_pool("lately", redis=from_secret, scaling={"scaleDownDelaySeconds": 600})
    ns.apply_pool("idle")
    wait_runs(ns, ns.redis.push("lately", payload={"seconds": 0.05}, count=100))
    pods = wait_ready(ns, "lately", 3)
    ns.wait_idle("idle")
    ids = start_a_shrink_that_must_wait(ns, "shrinking")

    def generations():
        return [
            ns.get("deployments", pool)["metadata"]["generation"] for pool in ("lately", "idle")
        ]

    before = generations()
    operator.scale(0)
    until(lambda: worker_states(ns, "shrinking") == ["working"] * 2, "the marker to lapse")
    ns.redis.release()
    operator.scale(1)

    assert_ran_once(ns, ids)
    wait_ready(ns, "shrinking", 1)
    assert staying(ns, "lately") == pods
    assert generations() == before


def test_a_sigterm_during_start_up_is_not_lost(ns):
    """With no rights, the operator stays in start-up until it gives up and exits with 1."""
    container = {
        "name": "operator",
        "image": ns.cluster.load(images.OPERATOR),
        "args": [f"--lease-namespace={ns.name}", "--lease-name=starting"],
        "securityContext": RESTRICTED,
    }
    spec = {"containers": [container], "restartPolicy": "Never"}
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "starting"}, "spec": spec})

    def state():
        containers = ns.get("pods", "starting")["status"].get("containerStatuses")
        return containers[0]["state"] if containers else {}

    until(lambda: "running" in state(), "the container")
    ns.kubectl("exec", "starting", "--", "sh", "-c", "kill -TERM 1", check=False)
    assert until(lambda: state().get("terminated"), "its end")["exitCode"] == 128 + signal.SIGTERM


def test_it_writes_nothing_while_nothing_changes(ns, installed_operator):
    ns.apply_pool("idle")
    ns.apply_pool("busy")
    wait_runs(ns, ns.redis.push("busy", "hold"), "start")
    ns.wait_idle("idle")
    wait_ready(ns, "busy", 1)
    until(lambda: ns.status("busy").get("processing") == 1, "the status")

    def quiet_for_longer_than_a_resting_pass():
        before = api_writes(ns.cluster)
        time.sleep(7)
        return api_writes(ns.cluster) == before > 0

    # Kubernetes may still be clearing away earlier tests.
    until(quiet_for_longer_than_a_resting_pass, "seven seconds without a write")

    metrics, labels = installed_operator.metrics(), {"namespace": ns.name, "pool": "busy"}
    assert total(metrics, "qwp_pool_replicas", state="busy", **labels) == 1
    assert total(metrics, "qwp_queue_jobs", state="processing", **labels) == 1
    assert total(metrics, "qwp_pool_reconcile_errors_total", namespace=ns.name) == 0


def test_a_thousand_edits_and_errors_leak_nothing(ns, installed_operator):
    pools = [f"pool-{n}" for n in range(20)]
    ns.apply(*(ns.pool_manifest(pool, replicas=0) for pool in pools))
    leader = installed_operator.leader()["metadata"]["name"]

    def in_use():
        listing = installed_operator.kubectl("exec", leader, "--", "ls", "/proc/1/task")
        sockets = total(installed_operator.metrics(), "process_open_fds")
        return len(listing.split()), sockets, len(ns.redis.client.client_list())

    def all_report(reason, words=""):
        """Whether every pool's RedisReachable says this of its latest spec."""
        reporting = [
            pool["metadata"]["name"]
            for pool in ns.list("queueworkerpools")
            if pool.get("status", {}).get("observedGeneration") == pool["metadata"]["generation"]
            for condition in pool["status"]["conditions"]
            if condition["type"] == "RedisReachable"
            if condition["reason"] == reason and words in condition["message"]
        ]
        return sorted(reporting) == sorted(pools)

    def use_database(number):
        changes = {"spec": {"redis": {"url": f"redis://redis:6379/{number}"}}}
        for pool in pools:
            ns.cluster.patch("queueworkerpools", pool, ns.name, changes)

    until(lambda: all_report("Connected"), "every pool to connect")
    before = in_use()
    # The operator acts only on a pool's latest spec, so each edit waits for its outcome.
    for turn in range(25):
        use_database(99)  # Redis has 16
        until(lambda: all_report("RedisRefused", "out of range"), "every pool to meet the error")
        use_database(turn % 16)
        until(lambda: all_report("Connected"), "every pool to connect again")
    # A few more API connections and scrape threads may have been opened, never one per edit.
    until(lambda: all(b <= a + 12 for a, b in zip(before, in_use(), strict=True)), "flat use")

    def pools_in_metrics():
        return total(installed_operator.metrics(), "qwp_pool_condition", namespace=ns.name)

    assert pools_in_metrics()
    ns.kubectl("delete", "qwp", "--all", "--wait=false")
    until(lambda: not pools_in_metrics(), "the loops to end")
    until(lambda: len(ns.redis.client.client_list()) <= 2, "the connections to close")


def test_it_undoes_a_pause_and_the_loss_of_the_label_that_it_watches(ns):
    ns.apply_pool("emails", replicas=0)
    ns.wait_idle("emails")
    ns.kubectl("rollout", "pause", "deployment/emails")
    until(lambda: not ns.get("deployments", "emails")["spec"].get("paused"), "the repair")
    ns.kubectl("label", "deployment/emails", "app.kubernetes.io/managed-by-")
    until(lambda: ns.list("deployments", "app.kubernetes.io/managed-by"), "the label")


def test_with_roles_alone_it_keeps_to_its_namespaces(ns, own_operator):
    own_operator.install({"watchNamespaces": [ns.name]})
    bindings = ns.cluster.kubectl("get", "clusterrolebindings", "--output=wide")
    assert f"{own_operator.namespace}/{own_operator.name}" not in bindings
    with Namespace(ns.cluster) as elsewhere:
        elsewhere.apply_pool("emails", redis={"url": "redis://redis"})
        ns.secret("redis", {"url": ns.redis.pool_url})
        ns.apply_pool("emails", redis={"urlFrom": {"name": "redis", "key": "url"}})
        assert_ran_once(ns, ns.redis.push("emails", count=20))
        ns.wait_idle("emails")
        assert elsewhere.status("emails") == {"observedGeneration": -1}  # so Flux waits
    assert "ReconcileFailed" not in event_reasons(ns, "emails")


def test_without_the_right_to_make_room_the_old_pod_keeps_working(ns, own_operator):
    own_operator.install({"watchNamespaces": [ns.name], "replicaCount": 1})
    role = json.loads(ns.kubectl("get", f"role/{own_operator.name}", "--output=json"))
    (for_replica_sets,) = (rule for rule in role["rules"] if "replicasets" in rule["resources"])
    for_replica_sets["verbs"].remove("patch")
    ns.kubectl("replace", "--filename=-", input=json.dumps(role))
    ns.apply_pool("emails", replicas=1, resources=quota_for_pods(ns, 1))
    wait_ready(ns, "emails", 1)

    edit(ns, "emails", image=ns.image("v2"))
    until(lambda: "ReconcileFailed" in event_reasons(ns, "emails"), "the refusal")
    wait_reason(ns, "emails", "Ready", "QuotaExceeded")
    assert [run["version"] for run in wait_runs(ns, ns.redis.push("emails"))] == ["v1"]


def test_it_carries_on_after_401s_and_an_error_inside_a_watch(ns, own_operator, tmp_path):
    """A second operator runs here, behind a proxy, on a namespace that the first does not watch."""
    own_operator.install({"watchNamespaces": [own_operator.namespace], "replicaCount": 1})
    command = [
        Path(sys.executable).with_name("qwp-operator"),
        *(f"--namespace={ns.name}", f"--lease-namespace={ns.name}", "--lease-name=proxied"),
        "--metrics-port=0",
    ]

    def manages_a_new_pool(name):
        ns.apply_pool(name, replicas=0, redis={"url": ns.redis.url})
        until(lambda: operator.poll() is not None or ns.get("deployments", name), "its Deployment")
        return operator.poll() is None

    with ApiProxy(ns.cluster) as proxy:
        environment = clean_environment(KUBECONFIG=proxy.kubeconfig(tmp_path))
        operator = subprocess.Popen(command, env=environment)
        try:
            assert manages_a_new_pool("first")
            until(lambda: proxy.watches >= 4, "the watches")
            proxy.missing_once.add("/apis/qwp.dev/v1alpha1")  # as from a server that is starting
            proxy.fail_watches(429)
            until(lambda: not proxy.missing_once, "the watches to start again")
            assert manages_a_new_pool("after-429")

            until(lambda: proxy.watches >= 4, "the watches")
            proxy.refusal = 401
            ns.kubectl("delete", "deployment/first")
            until(lambda: any("/first" in path for path in proxy.refused), "a pass to be refused")
            proxy.fail_watches(410)
            until(lambda: any("/leases/" in path for path in proxy.refused), "the election")
            until(lambda: {"/api", "/apis"} & {*proxy.refused}, "the watches to start again")
            proxy.refusal = None
            assert manages_a_new_pool("after-401")
            until(lambda: ns.get("deployments", "first"), "the pass to be made again")

            operator.terminate()
            assert operator.wait(30) == 0
        finally:
            operator.kill()
            operator.wait()
    assert not ns.get("leases", "proxied")["spec"]["holderIdentity"]


def test_the_loss_of_one_watched_namespace_leaves_the_others_running(ns, own_operator):
    with Namespace(ns.cluster) as doomed:
        values = {"watchNamespaces": [doomed.name, ns.name], "replicaCount": 1}
        own_operator.install(values)
    until(lambda: not ns.cluster.get("namespaces", doomed.name), "the namespace to go")

    own_operator.kubectl("delete", "pods", f"--selector={own_operator.selector}")
    own_operator.wait()

    ns.apply_pool("emails")
    assert_ran_once(ns, ns.redis.push("emails"))
    assert f"Leaving out namespace {doomed.name}" in own_operator.logs()

    with Namespace(ns.cluster, doomed.name) as revived:
        own_operator.install(values)
        revived.apply_pool("emails")
        revived.wait_idle("emails")
