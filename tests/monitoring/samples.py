"""Outcomes to record, and reading Prometheus's text back."""

import subprocess
import urllib.error
import urllib.request
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from qwp.telemetry.outcome import Outcome
from tests.support.tools import find

NOON = datetime(2026, 3, 1, 12, 0, 30, tzinfo=UTC).timestamp()


def outcome(**fields):
    usual = {"queue": "emails", "job_name": "send", "status": "success", "system_id": "768"}
    timing = {"attempt": 1, "duration": 0.25, "wait": 2.0, "finished_at": NOON}
    return Outcome(**usual | timing | fields)


def get(port, path):
    """(status, text), or (None, "") while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as reply:
        with reply:
            return reply.code, reply.read().decode()
    except urllib.error.URLError:
        return None, ""


def series(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    """The sum of the matching series, or None if there is none."""
    values = [
        s.value for s in series(text) if s.name == name and labels.items() <= s.labels.items()
    ]
    return sum(values) if values else None


def promtool(*arguments, input=None):
    done = subprocess.run(
        [find("promtool"), *arguments], input=input, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
