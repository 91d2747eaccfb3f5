"""Pending jobs that are in tenants' lists, or on their way there, in Chromium."""

from playwright.sync_api import expect

from tests.dashboard.browsing import press
from tests.dashboard.floods import HTML, cells, heading, progress, said
from tests.support.php_jobs import entry, fill
from tests.support.tenants import FAIR
from tests.support.wait import wait_until

FLOOD = 60_000


def test_a_flood_is_searched_counted_and_deleted_while_a_worker_sorts_it(
    page, url, redis_server, store, start_worker
):
    def view():
        return store.snapshot(["emails"]).queues["emails"]

    def flood(name):
        """All at once, so that the page's reading starts while the worker sorts."""
        wait_until(lambda: not redis_server.client.exists("queue:emails:pending"))
        jobs = (entry(f"{name}-{n}-", "send", "768" if n % 100 else HTML) for n in range(FLOOD))
        fill(redis_server, "staged", jobs)
        redis_server.client.rename("queue:staged", "queue:emails:pending")

    # Each tenant uses up its rate, so that no later job runs.
    fill(redis_server, "emails:pending", [entry(n, "send", n) for n in ("768", HTML)])
    start_worker(
        "--queues=emails",
        FAIR,
        "--tenant-rate-limit=emails=1/h",
        handlers="HANDLERS = {'send': lambda payload: None}",
    )
    wait_until(lambda: view().processed_total == 2)

    flood("first")
    page.goto(f"{url}search?q=first-30000-")
    the_job = expect(page.get_by_role("region", name="The job"))
    progress(page).to_contain_text("Searched")
    the_job.to_contain_text("first-30000-")
    press(page, "Delete first-30000-", confirm=True)
    said(page).to_contain_text("Deleted 1 pending job of emails")

    flood("second")
    page.goto(f"{url}waiting?queue=emails")
    progress(page).to_contain_text("Counted")
    assert cells(page, "By tenant") == ["768 118,800", f"{HTML} 1,199"]
    heading(page, "Tenant by tenant").to_be_visible()

    page.get_by_role("table", name="By tenant").get_by_role("link", name="768").click()
    heading(page, "118,800 matching jobs").to_be_visible()
    flood("third")
    press(page, "Delete these 118,800", confirm=True)
    said(page).to_contain_text("Deleted 118,800 pending jobs of emails.")
    assert view().pending == 1199 + FLOOD

    page.goto(f"{url}queue?queue=emails")
    expect(page.get_by_role("table", name="Pending")).to_contain_text("first-0-")
