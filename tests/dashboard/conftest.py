import re
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.browsing import PATIENCE, Traffic, new_page
from tests.support.import_jobs import imports
from tests.support.tools import find
from tests.support.wait import wait_until
from tests.support.worker import QWP, clean_environment

__all__ = ["imports"]

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]


class Dashboard:
    """A real `qwp dashboard` on a free port."""

    def __init__(self, flags, environment, log_file):
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [QWP, "dashboard", "--port=0", *flags], env=environment, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def url(self):
        wait_until(lambda: "\n" in self.log)
        found = re.search(r"Dashboard: (\S+)", self.log)
        assert found, self.log
        return found[1]


@pytest.fixture
def start_dashboard(redis_server, tmp_path):
    started = []

    def start(*flags, password=""):
        environment = clean_environment(
            QUEUE_REDIS_URL=redis_server.url, QUEUE_DASHBOARD_PASSWORD=password
        )
        started.append(Dashboard(flags, environment, tmp_path / f"dashboard_{len(started)}.log"))
        return started[-1]

    yield start
    for dashboard in started:
        dashboard.process.kill()
        dashboard.process.wait()
    for dashboard in started:
        assert "Traceback" not in dashboard.log, dashboard.log


@pytest.fixture
def url(start_dashboard):
    return start_dashboard().url


@pytest.fixture
def traffic(client, start_worker):
    """Jobs keep arriving in the queue `busy`, where a real worker fails every second one."""
    start_worker("--queues=busy", "--consumer-name=traffic", handlers=Traffic.HANDLERS)
    with Traffic(client, "busy") as traffic:
        traffic.wait_for_failures(5)
        yield traffic


# While Playwright runs, no other test in this process can start an event loop. So stop it after
# each module, not at the end of the session.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a CSP violation, or a request to another host."""
    faults, requests = [], []
    with new_page(browser) as page:
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert not faults
    assert all(request.startswith("http://127.0.0.1:") for request in requests)
