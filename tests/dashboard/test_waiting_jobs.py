"""Counting, deleting and running a queue's waiting jobs, in Chromium."""

import re
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import button, listed, notice, press, row
from tests.dashboard.floods import (
    FLOOD,
    HTML,
    cells,
    delay,
    end_of_delete,
    flood,
    heading,
    logged,
    progress,
    said,
    slow_down,
    speed_up,
    start_behind,
)
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.proxy import Proxy
from tests.support.wait import wait_until

JUNK = FLOOD // 2


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


def confirm_and_follow(page):
    """An action on many jobs leads to another page. Closing the browser on the way can hang."""
    with page.expect_navigation():
        page.get_by_role("dialog").get_by_role("button").last.click()
    page.mouse.move(0, 0)


def request_of(page, name):
    """A function that sends what this button would, as often as it is called."""
    form = button(page, name).locator("..")
    url = urljoin(page.url, form.get_attribute("action"))
    fields = {"csrf": form.locator("[name=csrf]").input_value()}
    return lambda: page.request.post(url, form=fields)


def start_long_delete(page, start_dashboard, proxy, redis_server, store):
    flood(redis_server, store)
    dashboard = start_behind(proxy, start_dashboard)
    page.goto(f"{dashboard.url}waiting?queue=emails&system_id=junk")
    progress(page).to_contain_text("Counted")
    slow_down(proxy)
    press(page, f"Delete these {JUNK:,}")
    confirm_and_follow(page)
    progress(page).to_contain_text(re.compile(rf"Deleted [1-9][\d,]* of {JUNK:,} so far"))
    return dashboard


def deleted(redis_server):
    return FLOOD - redis_server.client.llen("queue:emails:pending")


def test_delete_takes_the_jobs_that_were_counted_and_no_later_ones(
    page, start_dashboard, redis_server, traffic
):
    tenant = f" {HTML} "
    jobs = [entry(n, HTML, tenant) if n % 3 else entry(n) for n in range(30)]
    fill(redis_server, "emails:pending", [*jobs, entry("30", "report", tenant)])
    dashboard = start_dashboard("--log-format=json")
    page.goto(f"{dashboard.url}waiting?queue=emails&kind=pending")
    progress(page).to_contain_text("Counted")
    assert cells(page, "By name") == [f"{HTML} 20", "send_invoice 10", "report 1"]
    assert cells(page, "By tenant") == [f"{HTML} 21", "768 10"]

    page.get_by_role("table", name="By tenant").get_by_role("link").first.click()
    heading(page, "21 matching jobs").to_be_visible()
    page.get_by_role("table", name="By name").get_by_role("link").first.click()
    heading(page, "20 matching jobs").to_be_visible()
    fill(redis_server, "emails:pending", [entry("late", HTML, tenant)])
    redis_server.client.lrem("queue:emails:pending", 1, jobs[1])  # as when a worker takes it
    page.reload()
    progress(page).to_contain_text("Counted")
    expect(page.locator("#live")).to_have_text("Not live")
    button(page, "Delete these 20").click()
    question = page.get_by_role("dialog")
    expect(question).to_contain_text(f'20 pending jobs of emails, whose name is "{HTML}" and')
    confirm_and_follow(page)
    said(page).to_contain_text("Deleted 19 pending jobs of emails. 1 job had moved meanwhile.")
    assert ids_in(redis_server, "emails:pending") == [*map(str, range(0, 31, 3)), "late"]

    start, end = logged(dashboard, "delete-waiting")[0], end_of_delete(dashboard)
    assert "count" not in start
    assert (start["queue"], start["kind"], start["asked"]) == ("emails", "pending", 20)
    assert (end["task"], end["client"], end["count"]) == (start["task"], "127.0.0.1", 19)


def test_what_is_shown_is_what_applies(page, url, redis_server):
    errors = "OSError: Connection refused", "KeyError: 'to'"
    delay(redis_server, "emails", [entry(n, last_error=errors[n % 2]) for n in range(5)])
    page.goto(f"{url}waiting?queue=emails&kind=delayed")
    page.get_by_label("Error text").fill(" connection REFUSED ")
    press(page, "Delete these 5")
    notice(page).to_contain_text("the filter that you typed is not applied yet")
    page.get_by_label("Error text").press("Enter")
    heading(page, "3 matching jobs").to_be_visible()
    page.go_back()
    heading(page, "5 jobs").to_be_visible()
    expect(page.get_by_label("Error text")).to_have_value("")

    page.goto(f"{page.url}&id='3'")  # the address still names the count of all five
    heading(page, "1 matching job").to_be_visible()
    page.goto(f"{url}waiting?queue=emails&kind=pending&id=3")
    page.get_by_role("link", name="Search every queue and list for 3").click()
    expect(page.get_by_role("region", name="The job")).to_contain_text("delayed")


def test_run_one_delayed_job_and_then_the_rest(page, url, redis_server, store, traffic):
    delay(redis_server, "emails", [entry(name) for name in ("a", "b", "c", "d")])
    redis_server.client.zadd("queue:emails:delayed", {entry("never", "other"): "+inf"})
    page.goto(f"{url}waiting?queue=emails&kind=delayed")
    expect(listed(page)).to_have_count(5)
    page.goto(f"{url}waiting?queue=emails&kind=delayed&job=send_invoice")
    address = page.url
    press(page, "Run c now")
    said(page).to_contain_text("Queued 1 delayed job of emails to run now: send_invoice c.")

    page.goto(address)
    expect(listed(page).nth(2)).to_contain_text("queued since")
    delay(redis_server, "emails", [entry("late")], seconds=600)
    redis_server.client.zpopmax("queue:emails:delayed", 2)  # the jobs "never" and "d"
    store.queues.set_paused("emails", True)
    press(page, "Run these 3 now")
    confirm_and_follow(page)
    said(page).to_contain_text(
        "Queued 2 delayed jobs of emails to run now. 1 job had moved meanwhile. The queue is paused"
    )
    assert ids_in(redis_server, "emails:pending") == ["c", "a", "b"]
    assert redis_server.client.zcard("queue:emails:delayed") == 1


def test_unreadable_entries_are_counted_shown_and_deleted(page, url, redis_server):
    fill(redis_server, "emails:pending", [entry("a"), b"\xff<b>junk</b>", b"[]"])
    page.goto(f"{url}waiting?queue=emails")
    progress(page).to_contain_text("Counted")
    assert cells(page, "By name") == ["unreadable 2", "send_invoice 1"]
    listed(page).get_by_role("link", name="unreadable").first.click()
    expect(page.locator("pre.raw")).to_have_text(r"\xff<b>junk</b>")
    press(page, re.compile("^Delete"), confirm=True)
    said(page).to_contain_text("Deleted 1 pending job of emails: unreadable")
    assert redis_server.client.llen("queue:emails:pending") == 2
    assert redis_server.client.lindex("queue:emails:pending", 0) == b"[]"


def test_a_repeated_request_does_not_take_an_identical_job(page, url, redis_server):
    twin = entry("twin")
    fill(redis_server, "emails:pending", [entry("a"), twin])
    page.goto(f"{url}waiting?queue=emails")
    for name, left in ("Delete twin", ["a", "twin"]), ("Delete this one", ["twin"]):
        send = request_of(page, name)
        assert send().ok
        wait_until(lambda: len(ids_in(redis_server, "emails:pending")) == 1)
        if name == "Delete twin":
            fill(redis_server, "emails:pending", [twin])
        assert "had already been started" in send().text()
        assert ids_in(redis_server, "emails:pending") == left
        page.reload()
    expect(page.get_by_role("main").get_by_role("button", name="Delete")).to_have_count(0)
    expect(page.get_by_text("this count is out of date")).to_be_visible()


def test_a_forgotten_count_deletes_nothing(page, start_dashboard, redis_server):
    fill(redis_server, "emails:pending", [entry("a"), entry("b")])
    first = start_dashboard()
    page.goto(f"{first.url}waiting?queue=emails")
    send = request_of(page, "Delete these 2")
    address = page.url
    page.goto("about:blank")
    for n in range(45):
        assert page.request.get(f"{first.url}waiting?queue=emails&id={n}").ok
    assert "Nothing was done. That page was too old" in send().text()

    page.goto(address)
    button(page, "Delete these 2").click()
    first.process.kill()
    first.process.wait()
    assert start_dashboard(f"--port={urlsplit(first.url).port}").url == first.url
    page.get_by_role("dialog").get_by_role("button").last.click()
    page.mouse.move(0, 0)
    notice(page).to_contain_text("nothing was changed")
    heading(page, "This count is forgotten").to_be_visible()
    assert ids_in(redis_server, "emails:pending") == ["a", "b"]


def test_read_only_shows_no_changing_button_and_refuses(page, start_dashboard, redis_server):
    delay(redis_server, "emails", [entry("a")])
    url = start_dashboard("--read-only").url
    page.goto(f"{url}waiting?queue=emails&kind=delayed")
    expect(listed(page)).to_have_count(1)
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Filter"])
    task = urlsplit(page.url).query.partition("task=")[2]
    for path in "delete-waiting", "run-waiting", "stop-action":
        refusal = page.request.post(f"{url}{path}?task={task}&row=0")
        assert (refusal.status, "read-only, so nothing" in refusal.text()) == (403, True)
    assert redis_server.client.zcard("queue:emails:delayed") == 1


def test_bad_addresses(page, url, redis_server):
    redis_server.client.set("queue:broken:pending", "no list")
    for address, status, words in [
        ("waiting", 400, "“queue” is missing"),
        ("waiting?queue=typo", 404, "There is no queue named typo."),
        ("waiting?queue=broken", 409, "This queue cannot be read."),
        ("waiting?queue=broken&kind=failed", 400, "must be pending or delayed"),
        (f"waiting?queue=broken&job={'x' * 501}", 400, "at most 500 characters"),
        ("action?task=0", 404, "log says what it did"),
    ]:
        answer = page.request.get(url + address)
        assert (answer.status, words in answer.text()) == (status, True), address


def test_a_stopped_count_is_partial_and_only_its_jobs_are_deleted(
    page, start_dashboard, proxy, redis_server, store
):
    flood(redis_server, store)
    url = start_behind(proxy, start_dashboard).url
    page.goto(url)
    page.get_by_role("button", name="Live").click()  # progress is shown all the same
    slow_down(proxy)
    page.goto(f"{url}waiting?queue=emails")
    expect(row(page, "junk").first).to_be_visible()
    expect(button(page, re.compile("^Delete these"))).to_have_count(0)
    press(page, "Stop")
    progress(page).to_contain_text("Partial. It was stopped")
    speed_up(proxy)
    count = button(page, re.compile("^Delete these")).inner_text().split()[-1]
    heading(page, f"At least {count} jobs").to_be_visible()
    press(page, f"Delete these {count}")
    confirm_and_follow(page)
    said(page).to_contain_text(f"Deleted {count} pending jobs")
    assert f"{deleted(redis_server):,}" == count != f"{FLOOD:,}"


def test_a_long_delete_goes_on_unwatched_and_is_found_again(
    page, start_dashboard, proxy, redis_server, store
):
    dashboard = start_long_delete(page, start_dashboard, proxy, redis_server, store)
    page.goto("about:blank")
    speed_up(proxy)
    assert end_of_delete(dashboard)["count"] == JUNK
    assert ids_in(redis_server, "emails:pending") == [str(n) for n in range(1, FLOOD, 2)]
    page.goto(f"{dashboard.url}waiting?queue=emails")
    page.get_by_role("list", name="Actions").get_by_role("link").click()
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text(f"Deleted {JUNK:,} pending jobs of emails.")


def test_a_long_delete_can_be_stopped(page, start_dashboard, proxy, redis_server, store):
    dashboard = start_long_delete(page, start_dashboard, proxy, redis_server, store)
    press(page, "Stop")
    result = expect(page.get_by_role("region", name="Result"))
    result.to_contain_text("Stopped before the end.")
    result.to_contain_text(f"Deleted {deleted(redis_server):,} pending jobs of emails. The rest")
    assert deleted(redis_server) < JUNK
    wait_until(lambda: logged(dashboard, "stop-action"))
    assert end_of_delete(dashboard)["count"] == deleted(redis_server)


def test_redis_is_cut_during_a_delete(page, start_dashboard, proxy, redis_server, store):
    dashboard = start_long_delete(page, start_dashboard, proxy, redis_server, store)
    proxy.drop_replies(1.0)
    result = expect(page.get_by_role("region", name="Result"))
    result.to_contain_text(re.compile("Stopped before the end.*is unavailable"))
    end = end_of_delete(dashboard)
    result.to_contain_text(f"Deleted {end['count']:,} pending jobs")
    assert end["count"] <= deleted(redis_server) <= end["count"] + end["in_doubt"]


def test_redis_is_cut_during_a_count(page, start_dashboard, proxy, redis_server, store):
    flood(redis_server, store)
    url = start_behind(proxy, start_dashboard).url
    slow_down(proxy)
    page.goto(f"{url}waiting?queue=emails")
    expect(listed(page)).to_have_count(25)
    proxy.drop_replies(1.0)
    progress(page).to_contain_text(re.compile("Partial.*It failed.*is unavailable", re.DOTALL))
    heading(page, re.compile(r"At least [\d,]+ jobs")).to_be_visible()


@pytest.mark.parametrize("redis_answers", [True, False])
def test_sigterm_during_a_delete_is_logged(
    page, start_dashboard, proxy, redis_server, store, redis_answers
):
    dashboard = start_long_delete(page, start_dashboard, proxy, redis_server, store)
    if not redis_answers:
        proxy.go_silent()
    dashboard.process.terminate()
    assert dashboard.process.wait(60) == 0
    end = end_of_delete(dashboard)
    assert "Stopped before the end." in end["message"]
    assert 0 < end["count"] <= deleted(redis_server) <= end["count"] + end["in_doubt"]
