"""The chart's `monitoring` values, rendered by Helm 3 and 4."""

import json
import subprocess

import pytest
import yaml

from tests.monitoring.dashboards import CHART, DASHBOARDS
from tests.monitoring.samples import promtool
from tests.support.manual import block
from tests.support.tools import find

ON = {"enabled": True}


@pytest.fixture(params=["helm", "helm3"])
def render(request):
    def render(*flags, **values):
        """The objects by kind. A refusal raises ValueError."""
        done = subprocess.run(
            [find(request.param), "template", "qwp", CHART, "-n", "ops", "--values=-", *flags],
            input=json.dumps(values),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ValueError(done.stderr)
        objects = {}
        for each in filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader)):
            objects.setdefault(each["kind"], []).append(each)
        return objects

    return render


def test_by_default_nothing_needs_prometheus(render):
    assert not {"ServiceMonitor", "PodMonitor", "PrometheusRule", "ConfigMap"} & set(render())


def test_the_manuals_values_lead_from_the_monitor_to_the_operators_port(render):
    objects = render(**yaml.safe_load(block("docs/monitoring.md", "yaml", "podMonitor:")))
    (monitor,), (service,) = objects["ServiceMonitor"], objects["Service"]
    pod = objects["Deployment"][0]["spec"]["template"]
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert (endpoint["port"], endpoint["honorLabels"]) == (port["name"], True)
    assert port["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    for kind in ("ServiceMonitor", "PodMonitor", "PrometheusRule"):
        assert objects[kind][0]["metadata"]["labels"]["release"] == "kube-prometheus-stack"


def test_workers_are_looked_for_where_the_operator_watches(render):
    def selector(**values):
        monitor = render(monitoring={"podMonitor": ON}, **values)["PodMonitor"][0]
        return monitor["spec"]["namespaceSelector"]

    assert selector() == {"any": True}
    assert selector(watchNamespaces=["a", "b"]) == {"matchNames": ["a", "b"]}


def test_plain_annotations_need_no_prometheus_operator(render):
    objects = render("--api-versions=apps/v1/Deployment", monitoring={"scrapeAnnotations": True})
    annotations = objects["Service"][0]["metadata"]["annotations"]
    assert annotations == {"prometheus.io/scrape": "true", "prometheus.io/port": "9464"}


def test_a_monitor_on_a_cluster_without_its_kind_is_refused_with_advice(render):
    cluster, values = "--api-versions=apps/v1/Deployment", {"podMonitor": ON}
    with pytest.raises(ValueError, match=r"podMonitor\.enabled needs the Prometheus Operator"):
        render(cluster, monitoring=values)
    assert render(cluster + ",monitoring.coreos.com/v1/PodMonitor", monitoring=values)["PodMonitor"]


def test_alerts_can_be_changed_turned_off_and_linked_to_the_runbook(render, tmp_path):
    changes = {
        "QwpRolloutStuck": {"for": "2h", "labels": {"team": "shop"}},
        "QwpJobsTrimmed": {"enabled": False},
    }
    values = ON | {"alerts": changes, "runbookUrl": "https://example.com/runbook"}
    spec = render(monitoring={"prometheusRule": values})["PrometheusRule"][0]["spec"]
    (tmp_path / "rules.json").write_text(json.dumps(spec))
    promtool("check", "rules", tmp_path / "rules.json")
    rules = {rule["alert"]: rule for rule in spec["groups"][0]["rules"]}
    stuck = rules["QwpRolloutStuck"]
    assert (stuck["for"], stuck["labels"]) == ("2h", {"severity": "warning", "team": "shop"})
    assert stuck["annotations"]["runbook_url"] == "https://example.com/runbook#qwprolloutstuck"
    assert "QwpJobsTrimmed" not in rules
    assert rules["QwpOperatorDown"]["for"] == "5m"


def test_a_misspelt_alert_is_refused_with_the_known_names(render):
    with pytest.raises(ValueError, match=r"no alert QwpStuck, only .*QwpRolloutStuck"):
        render(monitoring={"prometheusRule": ON | {"alerts": {"QwpStuck": {"for": "1h"}}}})


def test_dashboards_arrive_unchanged_where_the_sidecar_looks(render):
    values = ON | {"namespace": "grafana", "annotations": {"grafana_folder": "Queues"}}
    flag = "--set=monitoring.grafanaDashboards.labels.grafana_dashboard=1"
    maps = render(flag, monitoring={"grafanaDashboards": values})["ConfigMap"]
    files = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert files == {f"{uid}.json": dashboard for uid, dashboard in DASHBOARDS.items()}
    for metadata in (each["metadata"] for each in maps):
        assert (metadata["namespace"], metadata["labels"]["grafana_dashboard"]) == ("grafana", "1")
        assert metadata["annotations"] == {"grafana_folder": "Queues"}
