"""Checks of the dashboards that need no Grafana. The cluster tests run them on real data."""

import json
import re

import pytest

from qwp.telemetry.prometheus import Metrics
from qwp_operator.controller.metrics import PoolCollector
from tests.monitoring.dashboards import CHART, DASHBOARDS, OF_TENANTS_AND_SCHEDULES, panels, queries
from tests.monitoring.samples import promtool

QUERIES = {key: target["expr"] for key, target in queries("shop", "mail").items()}


def exported():
    families = [*Metrics().collect(), *PoolCollector(lambda: True, list).collect()]
    return {family.name + ("_total" if family.type == "counter" else "") for family in families}


def named_in(text):
    return {name.removesuffix("_bucket") for name in re.findall(r"\bqwp_\w+", text)}


def evaluate(tmp_path, series, query, expected):
    """Check a query's result at the end of an hour of samples, a minute apart."""
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "60m", "exp_samples": samples}],
    }
    (tmp_path / "test.json").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.json")


def test_every_query_parses(tmp_path):
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(QUERIES.values())]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.json")


def test_dashboards_and_alerts_use_only_metrics_that_are_exported():
    assert (
        named_in(json.dumps(DASHBOARDS) + (CHART / "rules/alerts.yaml").read_text()) <= exported()
    )


def test_the_manual_lists_exactly_the_metrics_that_are_exported():
    manual = (CHART.parents[1] / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(qwp_\w+)`", manual, re.MULTILINE)) == exported()


@pytest.mark.parametrize("uid", ["qwp-pools", "qwp-pool"])
def test_panels_are_described_and_follow_the_variables(uid):
    dashboard = DASHBOARDS[uid]
    variables = [variable["name"] for variable in dashboard["templating"]["list"]]
    assert variables == ["datasource", "namespace", "pool", "queue"]
    for panel in panels(dashboard):
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        for target in panel["targets"]:
            assert "$pool" in target["expr"] or "qwp_operator_leader" in target["expr"]


def test_failing_jobs_counts_a_pod_that_was_scraped_once_and_no_old_failures(tmp_path):
    def failed(pod, job):
        scope = 'namespace="shop", pool="mail", queue="q", status="failed_terminal"'
        return f'qwp_jobs_total{{{scope}, pod="{pod}", job_name="{job}"}}'

    series = {
        failed("brief", "send"): "_x50 7 stale",
        failed("old", "send"): "100x45 102x14",
        failed("old", "mended"): "40x60",
        failed("missed-a-scrape", "mended"): "9x28 stale _ 9x29",
    }
    query = queries("shop", "mail", span="30m")["qwp-pool", "Failing jobs", "A"]["expr"]
    evaluate(tmp_path, series, f"round({query})", {'{queue="q", job_name="send"}': 9})


def test_the_target_row_shows_the_share_in_time_and_the_wait_as_a_share_of_the_target(tmp_path):
    scope = 'namespace="shop", pool="mail"'
    series = {
        f'qwp_pool_job_starts_total{{{scope}, within_target="true"}}': "0+180x60",
        f'qwp_pool_job_starts_total{{{scope}, within_target="false"}}': "0+60x60",
        f"qwp_pool_target_wait_seconds{{{scope}}}": "30x60",
        f"qwp_pool_wait_seconds{{{scope}}}": "45x60",
    }
    targets = queries("shop", "mail", rate_interval="4m")
    for title, value in ("Started in time", 0.75), ("Wait against the target", 1.5):
        evaluate(
            tmp_path, series, targets["qwp-pools", title, "A"]["expr"], {f"{{{scope}}}": value}
        )


def test_the_row_of_tenants_and_schedules_shows_only_the_chosen_pools(tmp_path):
    scope, tick = 'namespace="shop", pool="mail"', 'queue="unserved", job_name="digest"'
    series = {
        f'qwp_queue_tenants{{{scope}, queue="q", state="limited"}}': "3x60",
        f'qwp_queue_tenant_limited_jobs{{{scope}, queue="q"}}': "500x60",
        f"qwp_schedule_overdue_seconds{{{scope}, {tick}}}": "90x60",
        f"qwp_schedule_skipped_ticks_total{{{scope}, {tick}}}": "0+30x60",
    }
    shown = [
        {'{queue="q", state="limited"}': 3},
        {'{queue="q"}': 500},
        {'{job_name="digest"}': 90},
        {'{job_name="digest"}': 0.5},
    ]
    for title, expected in zip(OF_TENANTS_AND_SCHEDULES, shown, strict=True):
        for pool in "mail", "plain":
            query = queries("shop", pool, "q", rate_interval="4m")["qwp-pool", title, "A"]["expr"]
            evaluate(tmp_path, series, query, expected if pool == "mail" else {})


def test_two_operator_pods_that_report_one_queue_do_not_double_it(tmp_path):
    scope = 'namespace="shop", pool="mail", state="pending"'
    series = {
        f'qwp_queue_jobs{{{scope}, queue="{queue}", pod="{pod}"}}': "10x60"
        for queue in ("a", "b")
        for pod in ("was-leader", "leader")
    }
    evaluate(tmp_path, series, QUERIES["qwp-pools", "Waiting now", "A"], {"{}": 20})


def test_one_queue_whose_wait_is_unknown_is_not_hidden_by_an_empty_one(tmp_path):
    def of(metric, pool, queue):
        return f'qwp_queue_{metric}{{namespace="shop", pool="{pool}", queue="{queue}"}}'

    series = {
        of("paused", "mail", "timeless"): "0x60",
        of("paused", "mail", "empty"): "0x60",
        of("oldest_pending_seconds", "mail", "empty"): "0x60",
        of("paused", "other", "slow"): "0x60",
        of("oldest_pending_seconds", "other", "slow"): "90x60",
    }
    for pools, panel, expected in [
        (".*", "Oldest wait now", {}),
        ("other", "Oldest wait now", {"{}": 90}),
        (".*", "Oldest wait", {'{namespace="shop", pool="other"}': 90}),
    ]:
        evaluate(
            tmp_path, series, queries("shop", pools)["qwp-pools", panel, "A"]["expr"], expected
        )
