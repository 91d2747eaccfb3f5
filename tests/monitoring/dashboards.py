"""The chart's dashboards, and their queries as Grafana would send them."""

import json
from pathlib import Path
from string import Template

CHART = Path(__file__).resolve().parents[2] / "charts/queueworkerpool"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in CHART.glob("dashboards/*.json")}
# These panels are blank for a pool that has neither.
OF_TENANTS_AND_SCHEDULES = (
    "Tenants",
    "Jobs at their tenants' limits",
    "Overdue ticks",
    "Skipped ticks",
)


def panels(dashboard):
    """Without the headings of rows."""
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def queries(namespace, pool, queue=".*", span="1h", rate_interval="1m"):
    """(dashboard, panel title, refId) -> the target, with its variables filled in."""
    values = {"namespace": namespace, "pool": pool, "queue": queue}
    values |= {"__range": span, "__rate_interval": rate_interval}
    found = {}
    for uid, dashboard in DASHBOARDS.items():
        for panel in panels(dashboard):
            for target in panel["targets"]:
                # A tile and a graph may share a title.
                title = panel["title"] + (" now" if panel["type"] == "stat" else "")
                found[uid, title, target["refId"]] = target
        for marks in dashboard["annotations"].get("list", []):
            found[uid, "annotation", marks["name"]] = marks
    return {
        key: target | {"expr": Template(target["expr"]).substitute(values)}
        for key, target in found.items()
    }
