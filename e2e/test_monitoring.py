"""One run with successes, failures and a rollout, as Prometheus and MariaDB saw it."""

import math
import re
from string import Template

import pymysql
import pytest

from e2e.support.cluster import is_ready, until
from e2e.support.operator import CHART
from e2e.support.prometheus import Prometheus, start_server
from e2e.support.shell import CommandError
from tests.monitoring.dashboards import DASHBOARDS, OF_TENANTS_AND_SCHEDULES, queries


def start_database(ns):
    """MariaDB with no accounts, and the Secret `database` that leads to it."""
    data = {"init.sql": "CREATE DATABASE shop;"}
    ns.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": data})
    flags = ["--datadir=/data", "--socket=/data/socket", "--init-file=/config/init.sql"]
    command = ["/usr/sbin/mariadbd", "--no-defaults", "--skip-grant-tables", *flags]
    pod = start_server(ns, "db", "mariadb-server-core", [*command, "--innodb-use-native-aio=0"])
    until(lambda: "ready for connections" in ns.kubectl("logs", "db"), "MariaDB")
    ns.secret("database", {"url": f"mysql://app@{pod['status']['podIP']}/shop"})


def table_sums(ns):
    with (
        ns.cluster.forward(ns.name, "pod/db", 3306) as forward,
        pymysql.connect(host="127.0.0.1", port=forward.port, user="app") as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute("SELECT status, SUM(events_count) FROM shop.queue_metrics GROUP BY 1")
        return dict(cursor.fetchall())


def apply_pool(ns, version, least):
    # The target fills its row of panels. It goes at the end, so that the pool is quick to shrink.
    target = {"targetWaitSeconds": 30} if least else {}
    ns.apply_pool(
        "mail",
        image=ns.image(version),
        scaling={"minReplicas": least, "maxReplicas": 2, **target},
        # Never by time, so that what reaches the table was flushed because a pod had to go.
        dbMetrics={"urlFrom": {"name": "database", "key": "url"}, "flushEverySeconds": 3600},
    )


def wait_for_pods(ns, version):
    def settled():
        pods = ns.pods("mail")
        images = [pod["spec"]["containers"][0]["image"] for pod in pods if is_ready(pod)]
        return len(pods) == 2 and [image.rpartition(":")[2] for image in images] == [version] * 2

    until(settled, f"two pods of {version}")


def push_a_mix(ns):
    """25 jobs succeed and 4 fail, with 9 retries between them."""
    ns.redis.push("mail", "work", {"seconds": 0.1}, count=20)
    ns.redis.push("mail", "work", {"fail_times": 1}, count=5)
    ns.redis.push("mail", "fail", count=4, max_attempts=2)


def check_panels(prometheus, panels, began):
    """Tiles and tables must have data now, with no pod running; graphs, at some time in the run."""

    def values(target):
        if target.get("instant"):
            return [float(row["value"][1]) for row in prometheus.query(target["expr"])]
        return prometheus.history(target["expr"], began)

    # One slow scrape hides a target's series until the next.
    for key, target in panels.items():
        if key[1] in OF_TENANTS_AND_SCHEDULES:
            assert not values(target), key
            continue
        until(lambda target=target: any(map(math.isfinite, values(target))), f"data in {key}", 10)


def check_variables(prometheus, namespace):
    expected = {"namespace": namespace, "pool": "mail", "queue": "mail"}
    for dashboard in DASHBOARDS.values():
        for variable in dashboard["templating"]["list"][1:]:
            query = Template(variable["query"]).substitute(expected)
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            assert expected[label] in prometheus.api(f"label/{label}/values", **{"match[]": series})


def test_prometheus_and_the_table_agree_with_redis_and_every_panel_has_data(ns, own_operator):
    monitoring = {"scrapeAnnotations": True, "grafanaDashboards": {"enabled": True}}
    own_operator.install({"monitoring": monitoring})
    ns.image("v2")
    start_database(ns)
    apply_pool(ns, "v1", least=2)
    prometheus = Prometheus(ns)
    began, scope = prometheus.value("vector(time())"), f'namespace="{ns.name}", pool="mail"'
    panels = queries(ns.name, "mail", rate_interval="8s")

    def wait_for(query, value):
        until(lambda: prometheus.value(query) == value, f"{query} to be {value}")

    def wait_for_attempts(**counts):
        for status, count in counts.items():
            series = f'qwp_jobs_total{{{scope}, status="{status}", job_name!="hold"}}'
            wait_for(f"sum(max_over_time({series}[1h]))", count)

    def redis_total(name):
        return int(ns.redis.client.get(f"queue:mail:metrics:{name}_total") or 0)

    wait_for_pods(ns, "v1")
    ns.kubectl("exec", "deployment/mail", "--", "qwp", "db-metrics", "--create")
    prometheus.discover()
    push_a_mix(ns)
    wait_for_attempts(success=25, failed_retry=9, failed_terminal=4)

    # A rollout, held open by a running job whose pod may then end without a last scrape.
    ns.redis.push("mail", "hold")
    wait_for(f'sum(qwp_worker_slots{{{scope}, state="busy"}})', 1)
    apply_pool(ns, "v2", least=2)
    wait_for(f"qwp_pool_rollout_in_progress{{{scope}}}", 1)
    ns.redis.release()
    wait_for_pods(ns, "v2")
    prometheus.discover()
    push_a_mix(ns)
    wait_for_attempts(success=50, failed_retry=18, failed_terminal=8)

    # From zero, on a pod that Prometheus never hears of.
    apply_pool(ns, "v2", least=0)
    ns.wait_idle("mail")
    wait_for(panels["qwp-pool", "Throughput now", "A"]["expr"], 0)
    at_zero = prometheus.value("vector(time())")
    ns.redis.push("mail", "work", count=10)
    wait_for(f"qwp_queue_processed_total{{{scope}}}", 61)
    ns.wait_idle("mail")
    wait_for(f'qwp_pool_replicas{{{scope}, state="current"}}', 0)

    assert (redis_total("processed"), redis_total("failed")) == (61, 8)
    assert table_sums(ns) == {"success": 61, "failed_retry": 18, "failed_terminal": 8}
    wait_for(f"qwp_queue_failed_total{{{scope}}}", 8)
    wait_for(f"qwp_pool_rollouts_total{{{scope}}} >= bool 1", 1)

    assert max(prometheus.history(panels["qwp-pool", "Throughput", "A"]["expr"], at_zero)) > 0
    wait_for(panels["qwp-pools", "Failed now", "A"]["expr"], 8)
    failing = prometheus.query(panels["qwp-pools", "Failing jobs", "A"]["expr"])
    assert {row["metric"]["job_name"]: row["value"][1] for row in failing} == {
        "fail": "8",
        "work": "0",
    }
    check_panels(prometheus, panels, began)
    check_variables(prometheus, ns.name)
    rules = prometheus.api("rules")["groups"][0]["rules"]
    assert {rule["health"] for rule in rules} == {"ok"}
    lint = ("exec", "-i", "prometheus", "--", "promtool", "check", "metrics")
    ns.kubectl(*lint, input=own_operator.metrics())


def test_a_monitor_without_the_prometheus_operator_is_refused_with_advice(installed_operator):
    operator = installed_operator
    with pytest.raises(CommandError, match="needs the Prometheus Operator"):
        operator.cluster.helm(
            *("upgrade", operator.name, CHART, f"--namespace={operator.namespace}"),
            *("--dry-run=server", "--set=monitoring.serviceMonitor.enabled=true"),
        )
