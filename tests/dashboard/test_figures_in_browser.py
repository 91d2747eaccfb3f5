"""In Chromium: a figure is right or shown as unknown, and trouble is found among many queues."""

import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from qwp.protocol import WorkerState
from tests.dashboard.browsing import notice, press, row
from tests.dashboard.heartbeats import add_workers, restarting
from tests.support.php_jobs import entry, fill
from tests.support.wait import wait_until

PHONE = {"width": 340, "height": 700}
HANDLERS = """
    import time

    HANDLERS = {"quick": lambda payload: None, "wait": lambda payload: time.sleep(600)}
"""


def names(page):
    return page.get_by_role("table", name="Queues").locator("tbody th a")


def cell(page, queue, label):
    return page.locator(f"tr[data-key='{queue}'] [data-label='{label}']")


def tile(page, label):
    return page.locator(".tile").filter(has=page.get_by_text(label, exact=True))


def options(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def add_queues(client, count):
    for n in range(count):
        client.push(f"tenant-{n:03}", "quick", delay_seconds=3600)


def test_a_new_queues_quick_jobs_are_a_spike_and_an_old_counter_is_none(
    page, url, client, redis_server, start_worker
):
    start_worker(handlers=HANDLERS).wait_ready()
    page.goto(url)
    expect(page.locator(".plot rect").first).to_be_attached()
    redis_server.client.set("queue:old:processed_total", 12_345_678)
    client.push("old", "quick", delay_seconds=3600)
    expect(cell(page, "old", "Jobs/s")).to_have_text("0")
    expect(page.locator(".readings")).not_to_contain_text("peak")

    for _ in range(50):
        client.push("new", "quick")
    wait_until(lambda: client.processed_total("new") == 50)
    page.set_viewport_size(PHONE)
    for path in "", "queue?queue=new":
        page.goto(url + path)
        peak = page.get_by_text(re.compile(r"peak [\d.]+/s at \d\d:\d\d:\d\d UTC"))
        expect(peak).to_be_visible()
    peak.click()
    expect(page.locator(".readings td").first).to_have_text(re.compile(r"\d\d:\d\d:\d\d UTC"))
    expect(page.locator(".readings td").first).to_be_visible()


def test_trouble_comes_first_among_300_queues_under_headings_that_stay(
    page, url, client, store, redis_server, traffic
):
    add_queues(client, 298)
    fill(redis_server, "zebra:pending", [entry(created_at=int(time.time()) - 47 * 60)])
    store.queues.discover()
    page.goto(url)
    expect(names(page)).to_have_count(300)
    order = names(page).all_inner_texts()
    assert order[:3] == ["zebra", "busy", "tenant-000"]
    expect(cell(page, "zebra", "Oldest wait")).to_contain_text("47m")

    failed = cell(page, "busy", "Failed")
    expect(failed).not_to_have_text(failed.inner_text())
    assert names(page).all_inner_texts() == order

    names(page).last.scroll_into_view_if_needed()
    expect(names(page).first).not_to_be_in_viewport()
    heading = page.get_by_role("columnheader", name="Failed")
    expect(heading).to_be_in_viewport(ratio=1)
    heading.get_by_role("link").click()
    expect(names(page).first).to_have_text("busy")
    expect(names(page).first).to_be_in_viewport()
    heading.get_by_role("link").click()
    expect(heading).to_have_attribute("aria-sort", "ascending")
    expect(names(page).last).to_have_text("busy")


def test_sort_filter_and_range_survive_each_other_a_refresh_and_a_pause(page, url, client):
    add_queues(client, 30)
    client.push("tenant-017", "quick", delay_seconds=3600)
    page.set_viewport_size(PHONE)
    page.goto(url)
    page.get_by_role("link", name="1h").click()
    page.wait_for_url(re.compile("span=1h"))
    names(page).last.scroll_into_view_if_needed()
    expect(page.get_by_text("Sort: trouble first")).to_be_in_viewport()
    page.get_by_text("Sort: trouble first").click()
    page.get_by_role("navigation", name="Sort by").get_by_role("link", name="Delayed").click()
    page.wait_for_url(re.compile("sort=delayed"))
    page.get_by_label("Filter queues by name").fill("NT-01")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_count(10)
    chosen = {"span": "1h", "sort": "delayed", "filter": "NT-01"}
    assert options(page) == chosen

    client.push("tenant-01x", "quick", delay_seconds=3600)
    expect(names(page)).to_have_count(11)
    press(page, "Pause tenant-012")
    expect(row(page, "tenant-012")).to_contain_text("paused")
    assert options(page) == chosen
    expect(names(page)).to_have_count(11)
    expect(names(page).first).to_have_text("tenant-017")

    page.get_by_role("link", name="5m").click()
    page.wait_for_url(re.compile("span=5m"))
    page.get_by_role("link", name="Show all").click()
    expect(names(page)).to_have_count(31)
    assert options(page) == {"span": "5m", "sort": "delayed"}


def test_a_broken_queue_has_no_figures_but_can_be_paused(page, url, client, store, redis_server):
    client.push("emails", "quick")
    redis_server.client.set("queue:invoices:pending", "text")
    store.queues.discover()
    page.goto(url)
    expect(names(page).first).to_have_text("invoices")
    expect(row(page, "invoices")).to_contain_text("queue:invoices:pending is a string")
    expect(cell(page, "invoices", "Pending")).to_have_count(0)
    expect(page.get_by_text("Totals leave out 1 broken queue")).to_be_visible()
    press(page, "Pause invoices")
    expect(row(page, "invoices")).to_contain_text("paused")

    page.goto(f"{url}queue?queue=invoices")
    expect(page.locator(".tile strong")).to_have_text(["unknown"] * 6)
    expect(page.locator(".key.processed")).to_contain_text("unknown")
    press(page, "Resume invoices")
    notice(page).to_have_text("Resumed invoices.")
    assert not store.snapshot().queues["invoices"].paused


def test_a_dead_workers_job_is_orphaned_not_running(page, url, client, start_worker, qwp_cli):
    job_id = client.push("emails", "wait")
    worker = start_worker("--consumer-name=doomed", "--lease=4", handlers=HANDLERS)
    page.goto(f"{url}queue?queue=emails")
    expect(page.get_by_role("table", name="Running")).to_contain_text(job_id)
    worker.kill()
    expect(page.get_by_role("table", name="Orphaned")).to_contain_text(job_id)
    expect(page.get_by_role("table", name="Running")).to_have_count(0)
    expect(tile(page, "Processing")).to_contain_text("1 orphaned, 0 workers, 1 silent")
    page.goto(f"{url}workers")
    expect(row(page, "doomed")).to_contain_text("orphaned wait")
    assert f"orphaned: wait {job_id}" in qwp_cli("workers").stdout


def test_a_worker_that_takes_no_jobs_is_not_counted(
    page, url, client, store, redis_server, qwp_cli
):
    statuses = "restarting", "draining", "standby", "starting"
    for status in statuses:
        client.push(status, "quick")
        state = WorkerState.WORKING if status == "restarting" else WorkerState(status)
        add_workers(redis_server, f"only-{status}", queue=status, state=state)
    store.workers.restart("only-restarting")
    add_workers(redis_server, "healthy", queue="served")
    page.goto(url)
    for status in statuses:
        expect(row(page, f"1 worker {status}").locator(".badge")).to_have_text(
            ["no worker", f"1 worker {status}"]
        )
        expect(cell(page, status, "Workers")).to_have_text("0")
    expect(cell(page, "served", "Workers")).to_have_text("1")
    assert re.search(r" 0 +no worker, 1 worker restarting", qwp_cli("stats").stdout)


def test_overdue_and_unknown_waits_are_shown_and_lead_to_the_jobs(
    page, url, store, redis_server, qwp_cli
):
    redis_server.client.zadd("queue:a&b:delayed", {entry("late #1"): time.time() - 47 * 60})
    fill(redis_server, "timeless:pending", [entry(created_at=None)])
    store.queues.discover()
    page.goto(url)
    expect(cell(page, "a&b", "Oldest wait")).to_contain_text("47m")
    expect(row(page, "a&b")).to_contain_text("overdue 47m")
    expect(tile(page, "Delayed")).to_contain_text("1 due, overdue 47m")
    expect(cell(page, "timeless", "Oldest wait")).to_have_text("unknown")
    expect(tile(page, "Pending")).to_contain_text("oldest unknown")
    assert "overdue 47m" in qwp_cli("stats").stdout

    def leads_to(part, address):
        expect(part.get_by_role("link").first).to_have_attribute("href", address)

    delayed = "./waiting?queue=a%26b&kind=delayed"
    leads_to(cell(page, "timeless", "Pending"), "./waiting?queue=timeless&kind=pending")
    leads_to(cell(page, "a&b", "Delayed"), delayed)
    page.get_by_role("link", name="a&b").click()
    leads_to(page.locator("section[data-key=delayed]"), delayed)
    leads_to(tile(page, "Delayed"), delayed)
    page.get_by_role("link", name="late #1").click()
    expect(page.get_by_role("main")).to_contain_text("In a&b")
    page.goto(url + delayed)
    expect(page.get_by_role("heading", name="Delayed jobs of a&b")).to_be_visible()


@pytest.mark.parametrize("width", [340, 720, 1024])
def test_large_numbers_neither_wrap_nor_overflow(page, url, client, width):
    client.push("emails", "quick")
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(url)
    # Lists of that length would take too long to fill, so the numbers are written into the page.
    misfits = page.locator(".tile strong, .queues td.number").evaluate_all("""all => {
        for (const each of all) each.textContent = "12,345,678";
        return all.filter(each => {
            const text = new Range();
            text.selectNodeContents(each);
            const [line, wrapped] = text.getClientRects();
            const right = box => each.closest(box).getBoundingClientRect().right;
            const room = Math.min(right(".tile, td"), right(".tiles, .card"), innerWidth);
            return wrapped || line.right > room;
        }).map(each => each.outerHTML);
    }""")
    assert page.get_by_text("12,345,678").count() == 14
    assert misfits == []


def test_restart_all_restarts_only_the_workers_that_were_listed(page, url, store, redis_server):
    listed = {f"{n:012x}" for n in range(300)}
    add_workers(redis_server, *listed)
    page.goto(f"{url}workers")
    press(page, "Restart all")
    expect(page.get_by_role("dialog")).to_contain_text("Restart 300 workers?")
    add_workers(redis_server, "latecomer")
    page.get_by_role("dialog").get_by_role("button", name="Restart all").click()
    notice(page).to_have_text("Asked 300 workers to restart.")
    assert restarting(store) == listed


def test_restart_all_leaves_out_a_worker_that_held_rows_do_not_show(page, url, store, redis_server):
    add_workers(redis_server, "listed")
    page.goto(f"{url}workers")
    row(page, "listed").hover()
    add_workers(redis_server, "unseen")
    expect(page.get_by_text("2 taking jobs")).to_be_visible()
    expect(row(page, "unseen")).to_have_count(0)
    page.get_by_role("button", name="Restart all").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Restart 1 worker?")
    page.get_by_role("dialog").get_by_role("button", name="Restart all").press("Enter")
    notice(page).to_have_text("Asked 1 worker to restart.")
    assert restarting(store) == {"listed"}


def test_a_short_table_does_not_cut_off_the_sort_menu(page, url, client):
    client.push("emails", "quick")
    page.set_viewport_size(PHONE)
    page.goto(url)
    page.get_by_text("Sort: trouble first").click()
    menu = page.get_by_role("navigation", name="Sort by")
    page.keyboard.press("End")
    expect(menu.get_by_role("link").last).to_be_in_viewport(ratio=0.9)
