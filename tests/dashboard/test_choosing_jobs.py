"""Ticks, filters and "all" take the jobs that the person saw and chose, while others fail."""

import json
import re

from playwright.sync_api import expect

from tests.dashboard.browsing import (
    button,
    ids_listed,
    listed,
    new_page,
    notice,
    open_failed,
    press,
)
from tests.support.php_jobs import entry, fill, ids_in


def question(page):
    return expect(page.get_by_role("dialog"))


def agree(page):
    page.get_by_role("dialog").get_by_role("button").last.click()


def test_ticks_stay_with_their_jobs_after_back(page, start_dashboard, redis_server, store, traffic):
    dashboard = start_dashboard("--log-format=json")
    open_failed(page, dashboard.url, store)
    page.get_by_role("table", name="Jobs").hover()
    ticked = ids_listed(page)[:3]
    for job_id in ticked:
        page.get_by_label(f"Select {job_id}").check()
    listed(page).first.get_by_role("link").first.click()
    expect(page.locator("pre.traceback")).to_be_visible()
    traffic.wait_for_failures(2)
    page.go_back()
    expect(page.get_by_text("3 selected")).to_be_visible()
    boxes = listed(page).get_by_role("checkbox")
    states = boxes.evaluate_all("all => all.map(box => [box.ariaLabel, box.checked])")
    assert all(checked == (label.removeprefix("Select ") in ticked) for label, checked in states)

    before = set(ids_in(redis_server, "busy:failed"))
    press(page, "Delete selected")
    question(page).to_contain_text("the 3 jobs of busy")
    agree(page)
    notice(page).to_have_text("Deleted 3 jobs of busy.")
    assert before - set(ids_in(redis_server, "busy:failed")) == set(ticked)
    expect(button(page, "Delete all")).to_be_visible()
    line = json.loads(dashboard.log.splitlines()[-1])
    assert set(line["ids"].split(",")) == set(ticked)
    fields = [line[name] for name in ("action", "queue", "count", "client")]
    assert fields == ["delete", "busy", 3, "127.0.0.1"]


def test_ticks_span_pages_but_not_lists(page, url, redis_server, store, traffic):
    jobs = [entry(f"old{n}") for n in range(100)]
    redis_server.client.rpush("queue:busy:failed", *reversed(jobs))
    fill(redis_server, "busy:exhausted", jobs[:1])
    page.set_viewport_size({"width": 360, "height": 640})
    open_failed(page, url, store)
    listed(page).last.get_by_role("checkbox").check()
    for name in "Retry selected", "Delete selected", "Clear the selection":
        expect(button(page, name)).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("1 selected")).to_be_in_viewport()
    scrolled = page.evaluate("scrollY")
    press(page, "Delete selected")
    page.keyboard.press("Escape")
    assert page.evaluate("scrollY") == scrolled
    press(page, "Clear the selection")
    expect(page.locator(":checked")).to_have_count(0)

    fill(redis_server, "busy:failed", map(entry, range(30)))  # the oldest page's number changes
    page.get_by_role("link", name="Oldest").click()
    page.get_by_label("Select old0", exact=True).check()
    page.get_by_role("link", name="Exhausted").click()
    expect(page.get_by_role("heading", name="Exhausted jobs")).to_be_visible()
    expect(button(page, "Delete all")).to_be_visible()
    expect(page.locator(":checked")).to_have_count(0)
    page.go_back()
    page.get_by_role("link", name="Newest").click()
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_text("Page 2 of")).to_be_visible()
    page.get_by_label("Select this page").check()
    expect(page.get_by_text("26 selected, 1 not on this page")).to_be_visible()
    ticked = {"old0", *ids_listed(page)}

    redis_server.client.lrem("queue:busy:failed", 1, jobs[0])
    before = set(ids_in(redis_server, "busy:failed"))
    press(page, "Delete selected", confirm=True)
    notice(page).to_have_text("Deleted 25 jobs of busy. 1 job had moved meanwhile.")
    notice(page).to_contain_class("warn")
    assert before - set(ids_in(redis_server, "busy:failed")) == ticked - {"old0"}
    assert ids_in(redis_server, "busy:exhausted") == ["old0"]


def test_too_many_ticks_are_refused_and_none_is_dropped(page, url, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, range(30)))
    open_failed(page, url, store)
    keys = json.dumps([f"{n:020}" for n in range(990)])
    page.evaluate("keys => sessionStorage.setItem('/ ticks failed emails', keys)", keys)
    page.get_by_label("Select this page").click()
    notice(page).to_contain_text("At most 1,000 jobs can be selected")
    expect(page.locator(":checked")).to_have_count(0)
    page.get_by_label("Select 29").check()
    press(page, "Retry selected")
    notice(page).to_have_text("Retried 1 job of emails. 990 jobs had moved meanwhile.")


def test_each_copy_of_a_job_has_its_own_box(page, url, redis_server, store):
    fill(redis_server, "emails:failed", [entry("twin")] * 3)
    open_failed(page, url, store)
    for number in 0, 2:
        listed(page).nth(number).get_by_role("checkbox").check()
    press(page, "Retry selected")
    notice(page).to_have_text("Retried 2 jobs of emails.")
    assert ids_in(redis_server, "emails:failed") == ["twin"]


def test_the_filter_that_is_shown_is_the_one_that_applies(page, url, redis_server, store, traffic):
    fill(redis_server, "busy:failed", [entry("other", last_error="KeyError: refused")])
    open_failed(page, url, store)
    search, tenant = page.get_by_label("Error text or job id"), page.get_by_label("system_id")
    tenant.fill("769")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="matching job")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="matching job")).to_have_count(0)
    expect(tenant).to_have_value("")

    search.fill("KeyError")
    press(page, "Delete all")
    notice(page).to_contain_text("not applied yet")
    question(page).to_be_hidden()

    page.get_by_role("link", name="OSError: host # refused").click()
    expect(search).to_have_value("")
    search.fill("KeyError")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No job matches")).to_be_visible()
    expect(page.locator(".filters")).to_contain_text("OSError: host # refused")
    page.get_by_role("link", name="Show every cause").click()
    press(page, "Delete all")
    question(page).to_contain_text('1 matching job of busy, whose error contains "KeyError"')


def test_an_open_question_is_about_what_it_counted(page, url, redis_server, store, traffic):
    open_failed(page, url, store)
    press(page, "Delete all")
    count = int(re.search(r"\d+", page.get_by_role("dialog").inner_text())[0])
    with page.expect_response(lambda response: "x-refresh" in response.request.headers):
        traffic.wait_for_failures(3)
    later = ids_in(redis_server, "busy:failed")[count:]
    agree(page)
    notice(page).to_have_text(f"Deleted {count} jobs of busy.")
    assert ids_in(redis_server, "busy:failed")[: len(later)] == later


def test_three_hundred_queues_leave_the_jobs_in_view(page, url, redis_server, store):
    for n in range(300):
        fill(redis_server, f"queue-{n:03}:failed", [entry(n)] * (2 if n == 150 else 1))
    open_failed(page, url, store)
    expect(page.locator("[aria-current=true]").first).to_contain_text("queue-150")
    expect(listed(page).first).to_be_in_viewport()
    page.set_viewport_size({"width": 360, "height": 640})
    expect(page.get_by_label("Job name", exact=True)).to_be_in_viewport()
    page.get_by_text("All 300 queues").click()
    page.get_by_role("link", name="queue-299").click()
    expect(listed(page)).to_contain_text(["299"])


def test_retrying_works_without_the_script(browser, url, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "abc"))
    with new_page(browser, java_script_enabled=False) as page:
        open_failed(page, url, store)
        press(page, "Retry a")
        notice(page).to_have_text("Retried 1 job of emails: send_invoice a.")
        page.get_by_label("Select c").check()
        page.keyboard.press("Enter")  # which must not press Retry all
        press(page, "Retry selected")
        notice(page).to_have_text("Retried 1 job of emails: send_invoice c.")
    assert ids_in(redis_server, "emails:pending") == ["a", "c"]


def test_a_tenants_link_selects_that_very_tenant(page, url, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a"), entry("b", system_id="768 ")])
    open_failed(page, url, store)
    page.get_by_label("Select a").check()
    listed(page).first.get_by_role("link", name="768").click()
    expect(listed(page)).to_have_count(1)
    assert ids_listed(page) == ["b"]

    press(page, "Delete selected")
    question(page).to_contain_text("Of these, 1 cannot be seen on this page.")
    page.keyboard.press("Escape")
    button(page, "Clear the selection").click()
    press(page, "Delete all", confirm=True)
    notice(page).to_have_text("Deleted 1 job of emails.")
    assert ids_in(redis_server, "emails:failed") == ["a"]
