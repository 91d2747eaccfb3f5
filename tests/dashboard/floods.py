"""Waiting jobs, and a dashboard whose Redis is slow enough that reading them takes long."""

import json
import time

from playwright.sync_api import expect

from tests.support.php_jobs import entry, fill
from tests.support.wait import wait_until

HTML = '"><img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>'
FLOOD = 60_000  # 10 MB: at the slow speed, 40 s to read


def delay(redis_server, queue, entries, seconds=3600):
    due = time.time() + seconds
    scores = {data: due + n for n, data in enumerate(entries)}
    redis_server.client.zadd(f"queue:{queue}:delayed", scores)


def flood(redis_server, store):
    """Every second job of `emails` is of the tenant `junk`."""
    tenants = "junk", "good"
    fill(redis_server, "emails:pending", (entry(n, "send", tenants[n % 2]) for n in range(FLOOD)))
    store.queues.discover()


def start_behind(proxy, start_dashboard, *flags):
    return start_dashboard(f"--redis-url={proxy.url}", "--log-format=json", *flags)


def slow_down(proxy):
    proxy.limit_bandwidth(megabits_per_second=2)


def speed_up(proxy):
    proxy.limit_bandwidth(megabits_per_second=0)


def progress(page):
    return expect(page.get_by_role("region", name="Progress"))


def said(page):
    """What an action did: in a notice, or on the action's own page if it took long."""
    return expect(page.locator("body"))


def heading(page, name):
    return expect(page.get_by_role("heading", name=name, exact=True))


def cells(page, table):
    """The texts of a table's rows."""
    rows = page.get_by_role("table", name=table, exact=True).locator("tbody tr")
    return [" ".join(text.split()) for text in rows.all_inner_texts()]


def logged(dashboard, action):
    lines = [json.loads(line) for line in dashboard.log.splitlines() if line.startswith("{")]
    return [line for line in lines if line.get("action") == action]


def end_of_delete(dashboard):
    """The one line of the log that says what a delete did."""
    [end] = wait_until(lambda: [e for e in logged(dashboard, "delete-waiting") if "count" in e])
    return end
