"""A real Prometheus in the cluster, which scrapes what the chart's monitors select.

The Prometheus Operator is not installed and Debian's Prometheus has no Kubernetes discovery, so
`discover` lists the targets. Selectors, ports, relabelling and honorLabels are the chart's.
"""

import json
import re

import requests
import yaml

from e2e.support import images
from e2e.support.cluster import RESTRICTED, is_ready, until
from e2e.support.operator import CHART, Operator


def start_server(ns, name, package, command):
    """Run one of Debian's servers, with the ConfigMap of its name in /config and /data to write."""
    container = {
        "name": name,
        "image": ns.cluster.load(images.debian(package)),
        "command": command,
        "securityContext": RESTRICTED,
        "volumeMounts": [{"name": each, "mountPath": f"/{each}"} for each in ("config", "data")],
    }
    volumes = [{"name": "config", "configMap": {"name": name}}, {"name": "data", "emptyDir": {}}]
    spec = {"containers": [container], "volumes": volumes}
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    return until(lambda: is_ready(pod := ns.get("pods", name)) and pod, name)


def rendered(cluster, template, value):
    text = cluster.helm(
        *("template", Operator.name, CHART, f"--show-only=templates/monitoring/{template}.yaml"),
        f"--set=monitoring.{value}.enabled=true",
    )
    return yaml.safe_load(text)["spec"]


def scrape_config(job, endpoint):
    relabelings = [
        {re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key): value for key, value in rule.items()}
        for rule in endpoint.get("relabelings", [])
    ]
    return {
        "job_name": job,
        "honor_labels": endpoint.get("honorLabels", False),
        "relabel_configs": relabelings,
        "file_sd_configs": [{"files": [f"/data/{job}.json"], "refresh_interval": "1s"}],
    }


def targets(pods, port_name):
    """With the labels that Kubernetes discovery and the Prometheus Operator give them."""
    return [
        {
            "targets": [f"{pod['status']['podIP']}:{port['containerPort']}"],
            "labels": {
                "namespace": pod["metadata"]["namespace"],
                "pod": pod["metadata"]["name"],
                "__meta_kubernetes_pod_container_name": container["name"],
                **{
                    "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value
                    for key, value in pod["metadata"]["labels"].items()
                },
            },
        }
        for pod in filter(is_ready, pods)
        for container in pod["spec"]["containers"]
        for port in container.get("ports", [])
        if port.get("name") == port_name
    ]


class Prometheus:
    """Needs the operator's metrics Service: install the chart with monitoring.scrapeAnnotations."""

    def __init__(self, ns):
        self.ns, self.cluster = ns, ns.cluster
        self._operator = rendered(self.cluster, "servicemonitor", "serviceMonitor")
        self._workers = rendered(self.cluster, "podmonitor", "podMonitor")
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [
                scrape_config("operator", self._operator["endpoints"][0]),
                scrape_config("workers", self._workers["podMetricsEndpoints"][0]),
            ],
        }
        data = {
            "prometheus.yaml": json.dumps(config),
            "alerts.yaml": (CHART / "rules/alerts.yaml").read_text(),
        }
        metadata = {"name": "prometheus"}
        ns.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        flags = ["--config.file=/config/prometheus.yaml", "--storage.tsdb.path=/data/tsdb"]
        start_server(ns, "prometheus", "prometheus", ["prometheus", *flags])
        self._root = f"api/v1/namespaces/{ns.name}/pods/prometheus:9090/proxy"
        until(lambda: self.cluster.request(f"{self._root}/-/ready").ok, "Prometheus to be ready")

    def discover(self):
        """Scrape the pods that are Ready now, and wait until each has been scraped."""

        def selector(labels):
            return ",".join(f"{key}={value}" for key, value in labels.items())

        monitor, namespace = self._operator, Operator.namespace
        (service,) = self.cluster.list(
            "services", namespace, selector(monitor["selector"]["matchLabels"])
        )
        ports = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
        operators = self.cluster.list("pods", namespace, selector(service["spec"]["selector"]))
        (must_exist,) = self._workers["selector"]["matchExpressions"]
        workers = self.ns.list("pods", must_exist["key"])
        found = {
            "operator": targets(operators, ports[monitor["endpoints"][0]["port"]]),
            "workers": targets(workers, self._workers["podMetricsEndpoints"][0]["port"]),
        }
        for job, groups in found.items():
            write = f"cat > /data/new && mv /data/new /data/{job}.json"
            self.ns.kubectl(
                "exec", "-i", "prometheus", "--", "sh", "-c", write, input=json.dumps(groups)
            )
        pods = {group["labels"]["pod"] for groups in found.values() for group in groups}
        until(lambda: pods <= {each["metric"]["pod"] for each in self.query("up == 1")}, "scrapes")

    def api(self, path, **parameters):
        reply = self.cluster.request(f"{self._root}/api/v1/{path}", **parameters)
        if not reply.ok:
            raise requests.HTTPError(f"{parameters}: {reply.text}")
        return reply.json()["data"]

    def query(self, query):
        return self.api("query", query=query)["result"]

    def value(self, query):
        """The one value that the query gives now, or None."""
        (found,) = self.query(query) or [None]
        return found and float(found["value"][1])

    def history(self, query, start):
        """Every value that the query has given since `start`, on Prometheus's clock."""
        now = self.value("vector(time())")
        found = self.api("query_range", query=query, start=start, end=now, step=1)["result"]
        return [float(value) for series in found for _, value in series["values"]]
