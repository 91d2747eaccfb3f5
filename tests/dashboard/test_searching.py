"""The search box, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import button, listed, press, row, wait_for_refreshes
from tests.dashboard.floods import (
    FLOOD,
    HTML,
    cells,
    delay,
    flood,
    heading,
    progress,
    said,
    slow_down,
    speed_up,
    start_behind,
)
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.proxy import Proxy

HANDLERS = """
    import pathlib, time

    def wait(payload):
        while not pathlib.Path("go").exists():
            time.sleep(0.02)

    HANDLERS = {"wait": wait}
"""


def search(page, text):
    box = page.get_by_role("searchbox", name="Find a job")
    box.fill(text)
    with page.expect_navigation():
        box.press("Enter")


def the_job(page):
    return expect(page.get_by_role("region", name="The job"))


def test_an_id_is_found_in_every_state_with_the_buttons_that_fit(
    page, url, redis_server, store, client, start_worker, traffic
):
    fill(redis_server, "emails:pending", [entry("first"), entry("Pending-1", system_id=HTML)])
    delay(redis_server, "emails", [entry("delayed-1"), entry("other")])
    fill(redis_server, "sms:exhausted", [entry("exhausted-1", last_error="OSError: no route")])
    running = client.push("slow", "wait", {"to": "ann@example.org"})
    start_worker("--queues=slow", "--consumer-name=holder", handlers=HANDLERS)
    store.queues.discover()
    page.goto(url)
    expect(row(page, "slow").locator("[data-label=Pending]")).to_have_text("0")

    search(page, f' "{running[:12].upper()}", ')
    the_job(page).to_contain_text(re.compile("running.*on holder.*ann@example.org", re.DOTALL))
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    search(page, "pending-1")
    the_job(page).to_contain_text("In emails: behind 1 job")
    the_job(page).to_contain_text("<script>alert(2)</script>")
    expect(button(page, "Run Pending-1 now")).to_have_count(0)
    address = page.url
    press(page, "Delete Pending-1", confirm=True)
    said(page).to_contain_text("Deleted 1 pending job of emails: send_invoice Pending-1.")
    page.goto(address)
    the_job(page).to_contain_text("deleted since")

    search(page, "delayed-1")
    the_job(page).to_contain_text("In emails: due in")
    address = page.url
    press(page, "Run delayed-1 now")
    said(page).to_contain_text("Queued 1 delayed job of emails to run now")
    page.goto(address)
    the_job(page).to_contain_text("queued since")
    assert ids_in(redis_server, "emails:pending") == ["first", "delayed-1"]
    page.get_by_role("link", name="Search again").click()
    the_job(page).to_contain_text("behind 1 job")

    search(page, "exhausted-1")
    the_job(page).to_contain_text("In sms: OSError: no route")
    page.get_by_role("link", name="Open it to retry or delete").click()
    expect(button(page, "Retry")).to_be_visible()


@pytest.mark.parametrize(("text", "field"), [(HTML, "job"), ("acme ltd", "system_id")])
def test_a_name_or_a_tenant_leads_to_each_list_filtered(
    page, url, redis_server, store, traffic, text, field
):
    def jobs(count, state):
        return [*(entry(f"{state}{n}", HTML, "acme ltd") for n in range(count)), entry("other")]

    fill(redis_server, "emails:pending", [*jobs(40, "p"), f"not JSON: {text}"])
    delay(redis_server, "emails", jobs(3, "d"))
    fill(redis_server, "sms:failed", jobs(2, "f"))
    store.queues.discover()
    page.goto(url)
    search(page, text)
    progress(page).to_contain_text("Searched")
    lists = ["emails pending 40", "emails delayed 3", "sms failed 2"]
    assert cells(page, f"Lists with this {field}") == lists
    assert len(cells(page, f"Jobs with this {field}")) == 25

    for name, count in ("delayed in emails", 3), ("failed in sms", 2):
        page.get_by_role("link", name=name).click()
        expect(listed(page)).to_have_count(count)
        expect(page.locator(f"main input[name={field}]")).to_have_value(text)
        page.go_back()


def test_an_id_that_starts_others_and_a_start_that_several_share(page, url, redis_server, store):
    fill(redis_server, "emails:pending", [entry(f"job{n}", "send", "job") for n in range(1, 31)])
    store.queues.discover()
    page.goto(f"{url}search?q=job1")
    the_job(page).to_contain_text("next in line")
    expect(page.get_by_role("table")).to_have_count(0)

    search(page, "jo")
    heading(page, "30 jobs whose id starts with this").to_be_visible()
    expect(page.get_by_text("The first 25 that were found. Give more of the id.")).to_be_visible()
    # The job fails before its row is clicked.
    redis_server.client.rpop("queue:emails:pending")
    fill(redis_server, "emails:failed", [entry("job1", last_error="late")])
    page.get_by_role("link", name="send").first.click()
    the_job(page).to_contain_text("In emails: late")


def test_bad_text_broken_queues_and_nothing_found(page, url, redis_server, store):
    fill(redis_server, "emails:pending", [entry("a")])
    fill(redis_server, "broken:failed", [entry("b")])
    store.queues.discover()
    redis_server.client.set("queue:broken:pending", "no list")
    main = expect(page.get_by_role("main"))
    page.goto(url)
    search(page, ' "" ')
    main.to_contain_text("There is nothing to search for.")
    search(page, "x" * 20_000)
    main.to_contain_text("That text has 20,000 characters, and the most is 500.")
    search(page, HTML)
    main.to_contain_text("broken could not be searched")
    main.to_contain_text("No job in 1 queue has this id")
    main.to_contain_text("A job that has succeeded leaves no record")


def test_a_long_search_shows_progress_and_can_be_stopped_when_read_only(
    page, start_dashboard, redis_server, store
):
    flood(redis_server, store)
    with Proxy(redis_server.port) as proxy:
        url = start_behind(proxy, start_dashboard, "--read-only").url
        slow_down(proxy)
        page.goto(f"{url}search?q=junk")
        progress(page).to_contain_text(re.compile(rf"Searching… Read [1-9][\d,]+ of {FLOOD:,}"))
        heading(page, re.compile(r"At least [\d,]+ jobs of this tenant")).to_be_visible()
        address = page.url
        for again in address, f"{url}search?q=junk":
            page.goto(again)
            assert page.url == address
        assert page.request.get(f"{url}workers").ok
        press(page, "Stop")
        progress(page).to_contain_text("Partial. It was stopped after reading")
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

        speed_up(proxy)
        page.get_by_role("link", name="Search again").click()
        heading(page, f"{FLOOD // 2:,} jobs of this tenant").to_be_visible()
        page.go_back()
        wait_for_refreshes(page)
        assert page.url == address
        progress(page).to_contain_text(re.compile(r"Partial.*Searched [1-9].* ago", re.DOTALL))


def test_a_waiting_copy_of_a_failed_job_is_found_too(page, url, redis_server, store):
    job = entry("twin")
    for kind in "pending", "failed":
        fill(redis_server, f"emails:{kind}", [job])
    store.queues.discover()
    page.goto(f"{url}search?q=twin")
    heading(page, "2 jobs with this id").to_be_visible()
