"""The chart's dashboard, in Chromium through `kubectl port-forward`, acting on a real pool."""

import pytest
from playwright.sync_api import expect, sync_playwright

from e2e.support import images
from e2e.support.cluster import until
from e2e.support.namespace import Namespace
from e2e.support.pools import assert_ran_once, stays, store, wait_ready
from tests.dashboard.browsing import listed, row
from tests.dashboard.conftest import OFFLINE, PATIENCE
from tests.dashboard.signing_in import PASSWORD, sign_in
from tests.support.tools import find


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find("chromium"), args=OFFLINE)
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


def install_dashboard(ns, operator):
    """Returns a port-forward to it."""
    Namespace(ns.cluster, operator.namespace).secret("dashboard", {"password": PASSWORD})
    dashboard = {
        "enabled": True,
        "image": images.jobs("v1").values,  # built on the worker's image, and loaded already
        "passwordFrom": {"name": "dashboard"},
        "redis": {"url": f"redis://{ns.redis.name}.{ns.name}.svc:6379/0"},
    }
    operator.install({"dashboard": dashboard})
    name = f"{operator.name}-dashboard"
    operator.kubectl("rollout", "status", f"deployment/{name}", "--timeout=3m")
    return ns.cluster.forward(operator.namespace, f"service/{name}", 8080)


def live_workers(ns):
    with store(ns) as opened:
        return {key for key, worker in opened.snapshot().workers.items() if worker.live}


def test_pause_resume_restart_and_retry(ns, operator, page):
    ns.apply_pool("emails", scaling={"minReplicas": 1, "maxReplicas": 1})
    [failing] = ns.redis.push("emails", "fail", max_attempts=1)
    with install_dashboard(ns, operator) as forward:
        url = f"http://127.0.0.1:{forward.port}/"
        [pod] = wait_ready(ns, "emails", 1)
        until(lambda: ns.redis.client.llen("queue:emails:failed"), "the job to fail")
        page.goto(url)
        sign_in(page)

        row(page, "emails").get_by_role("button", name="Pause").click()
        resume = row(page, "emails").get_by_role("button", name="Resume")
        expect(resume).to_be_visible()
        held_back = ns.redis.push("emails", count=3)
        stays(lambda: ns.redis.client.llen("queue:emails:pending") == 3, seconds=3)
        resume.click()
        assert_ran_once(ns, held_back)

        wait_ready(ns, "emails", 1)
        before = until(lambda: live_workers(ns), "a heartbeat")
        page.goto(f"{url}workers")
        row(page, pod).get_by_role("button", name="Restart").click()
        page.get_by_role("dialog").get_by_role("button", name="Restart").click()
        until(lambda: (now := live_workers(ns)) and now.isdisjoint(before), "a new worker")
        assert wait_ready(ns, "emails", 1) == {pod}
        assert ns.get("pods", pod)["status"]["containerStatuses"][0]["restartCount"] == 0

        page.goto(f"{url}failed?queue=emails")
        listed(page).get_by_role("button", name="Retry").click()
        until(lambda: [run["id"] for run in ns.redis.runs()].count(failing) == 2, "a second run")

    logs = operator.kubectl("logs", f"deployment/{operator.name}-dashboard")
    for words in "signed in", "Paused emails", "Resumed emails", "to restart", "Retried":
        assert words in logs
