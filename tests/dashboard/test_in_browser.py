"""The pages in Chromium, against real workers."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import listed, notice, open_failed, press, row
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.wait import wait_until

HTML = '"><img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>'
HANDLERS = f"""
    import pathlib, time

    def wait(payload):
        while not pathlib.Path("go").exists():
            time.sleep(0.02)

    def fragile(payload):
        if not pathlib.Path("mended").exists():
            raise ValueError(payload["error"])

    HANDLERS = {{"wait": wait, "quick": lambda payload: None, {HTML!r}: fragile}}
"""


def test_restart_one_worker_and_then_all(page, url, client, start_worker, tmp_path):
    job_id = client.push("slow", "wait")
    one, two, three = (
        start_worker(f"--consumer-name={name}", f"--queues={queue}", handlers=HANDLERS).wait_ready()
        for name, queue in [("first", "slow"), ("second", "other"), ("third", "other")]
    )
    page.goto(f"{url}workers")
    expect(row(page, "first")).to_contain_text(f"wait {job_id[:8]}")

    press(page, "Restart first", confirm=True)
    expect(row(page, "first")).to_contain_text("restarting")
    (tmp_path / "go").touch()
    assert one.wait() == 0
    assert client.processed_total("slow") == 1
    expect(row(page, "first")).to_have_count(0)
    expect(row(page, "second")).to_contain_text("idle")

    press(page, "Restart all", confirm=True)
    notice(page).to_have_text("Asked 2 workers to restart.")
    assert (two.wait(), three.wait()) == (0, 0)
    expect(page.get_by_role("heading", name="No workers")).to_be_visible()


def test_a_killed_worker_turns_silent(page, url, start_worker):
    worker = start_worker("--consumer-name=doomed", "--lease=4", handlers=HANDLERS).wait_ready()
    page.goto(f"{url}workers")
    expect(row(page, "doomed")).to_contain_text("idle")
    worker.kill()
    expect(row(page, "doomed")).to_contain_text("silent")
    expect(row(page, "doomed").get_by_role("button")).to_have_count(0)


def test_pause_and_resume_with_a_live_plot(page, start_dashboard, client, start_worker, store):
    start_worker("--queues=emails", handlers=HANDLERS)
    wait_until(store.queues.known)
    page.goto(start_dashboard().url)
    press(page, "Pause emails")
    expect(row(page, "emails")).to_contain_text("paused")
    for _ in range(7):
        client.push("emails", "quick")
    expect(page.locator("[data-label=Pending]")).to_have_text("7")
    expect(page.locator(".plot rect").first).to_be_attached()
    assert client.processed_total("emails") == 0

    press(page, "Resume emails")
    wait_until(lambda: client.processed_total("emails") == 7)
    busy = page.locator(".plot rect").filter(has_not_text=": 0/s processed")
    expect(busy.first).to_be_attached()


def test_html_stays_text_from_failure_to_retry(page, url, client, start_worker, tmp_path):
    queue = f"a/../{HTML}&x=1#"
    payload = {"error": HTML, "system_id": HTML}
    client.push(queue, HTML, payload, max_attempts=1)
    client.push(queue, HTML, payload, delay_seconds=3600)
    start_worker(f"--consumer-name={HTML}", handlers=HANDLERS)
    wait_until(lambda: client.failed_total(queue))

    def shows_text_only():
        expect(page.get_by_role("main")).to_contain_text(HTML)
        assert page.locator("main img, main script, b:text('bold')").count() == 0

    for path in "workers", "":
        page.goto(url + path)
        shows_text_only()
    page.get_by_role("link", name=queue).click()
    expect(page.get_by_role("table", name="Delayed")).to_be_visible()
    shows_text_only()
    page.get_by_role("main").get_by_role("link", name="Failed").click()
    page.get_by_role("table", name="Causes").get_by_role("link").click()
    expect(page.get_by_role("heading", name="1 matching job")).to_be_visible()
    shows_text_only()
    listed(page).get_by_role("link").first.click()
    expect(page.locator("pre.traceback")).to_contain_text(f"ValueError: {HTML}")
    expect(page.locator("pre.payload")).to_contain_text("<script>alert(2)</script>")
    shows_text_only()

    (tmp_path / "mended").touch()
    press(page, "Retry")
    notice(page).to_contain_text(f"Retried 1 job of {queue}: {HTML}")
    wait_until(lambda: client.processed_total(queue) == 1)


def test_filter_by_cause_and_system_and_retry_all(page, url, redis_server, store):
    def failure(n):
        error = f"OSError: host {1000 + n} refused" if n % 3 else "KeyError: 'to'"
        return entry(n, system_id=768 + n % 2, last_error=error)

    fill(redis_server, "emails:failed", map(failure, range(120)))
    open_failed(page, url, store)
    expect(row(page, "OSError: host # refused")).to_contain_text("80")
    page.get_by_role("link", name="Oldest").click()
    expect(listed(page)).to_have_count(20)

    page.get_by_role("link", name="OSError: host # refused").click()
    expect(page.get_by_role("heading", name="80 matching jobs")).to_be_visible()
    page.get_by_label("system_id").fill(" 769 ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="40 matching jobs")).to_be_visible()
    press(page, "Retry all", confirm=True)
    notice(page).to_have_text("Retried 40 jobs of emails.")
    assert ids_in(redis_server, "emails:pending") == [str(n) for n in range(120) if n % 6 in (1, 5)]


def test_delete_one_some_and_all_that_were_shown(page, url, redis_server, store):
    fill(redis_server, "emails:exhausted", [b"\xff", *map(entry, "abcde")])
    open_failed(page, url, store)
    press(page, "Delete a")
    page.keyboard.press("Escape")
    press(page, "Delete b", confirm=True)
    notice(page).to_have_text("Deleted 1 job of emails: send_invoice b.")

    page.get_by_label("Select c").check()
    page.get_by_label("Select d").check()
    press(page, "Delete selected", confirm=True)
    notice(page).to_have_text("Deleted 2 jobs of emails.")

    page.get_by_label("Select this page").check()
    press(page, "Retry selected")
    notice(page).to_contain_text("Retried 2 jobs of emails. Left 1 unreadable job")
    assert ids_in(redis_server, "emails:pending") == ["a", "e"]

    press(page, "Delete all")
    fill(redis_server, "emails:exhausted", [entry("late")])
    page.get_by_role("dialog").get_by_role("button", name="Delete all").click()
    notice(page).to_have_text("Deleted 1 job of emails.")
    assert ids_in(redis_server, "emails:exhausted") == ["late"]


def test_a_refresh_keeps_typed_text_and_checked_boxes(page, url, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")])
    open_failed(page, url, store)
    page.get_by_label("Job name", exact=True).fill("half typ")
    fill(redis_server, "emails:failed", [entry("b", job="other", last_error="new cause")])
    expect(listed(page)).to_have_count(2)
    expect(page.get_by_label("Job name", exact=True)).to_be_focused()
    expect(page.get_by_label("Job name", exact=True)).to_have_value("half typ")

    page.get_by_label("Select a").check()
    fill(redis_server, "emails:failed", [entry("c")])
    expect(page.locator("#live")).to_have_text("On hold")
    press(page, "Retry selected")
    notice(page).to_contain_text("Retried 1 job")
    assert ids_in(redis_server, "emails:pending") == ["a"]


def test_sign_in_and_delete_by_keyboard_alone(page, start_dashboard, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "ab"))
    dashboard = start_dashboard(password="sésame ouvre-toi\n")

    def type_password(text):
        expect(page.get_by_label("Password")).to_be_focused()
        page.keyboard.type(f"{text}\n")

    open_failed(page, dashboard.url, store)
    type_password("wrong guess")
    expect(page.get_by_role("alert")).to_have_text("That is not the password.")
    type_password("sésame ouvre-toi")
    expect(listed(page)).to_have_count(2)
    page.wait_for_load_state()

    focused = page.locator("[aria-label='Delete a']:focus")
    wait_until(lambda: page.keyboard.press("Tab") or focused.count())
    for key in "Enter", "Tab", "Enter":
        page.keyboard.press(key)
    notice(page).to_have_text("Deleted 1 job of emails: send_invoice a.")
    assert ids_in(redis_server, "emails:failed") == ["b"]

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(re.compile("sign-in"))
    page.goto(dashboard.url)
    expect(page.get_by_label("Password")).to_be_visible()
    assert "wrong password" in dashboard.log
    assert "guess" not in dashboard.log


def test_an_outage_is_shown_and_the_page_recovers_after_it(
    page, start_dashboard, client, redis_server
):
    dashboard = start_dashboard()
    client.push("emails", "quick")
    page.goto(dashboard.url)
    redis_server.stop()
    expect(page.get_by_role("main")).to_contain_text("is unavailable")
    redis_server.start()
    expect(row(page, "emails")).to_be_visible()

    dashboard.process.terminate()
    assert dashboard.process.wait(60) == 0
    expect(page.get_by_role("alert")).to_contain_text("out of date")


@pytest.mark.parametrize("width", [340, 1024])
def test_long_names_fit_the_screen(page, url, redis_server, store, start_worker, width):
    long = "w" * 200
    job = entry(long, long, long, last_error=long, traceback=long, failed_at=time.time())
    for kind in "pending", "failed":
        fill(redis_server, f"{long}:{kind}", [job])
    store.queues.set_paused(long, True)
    start_worker(f"--consumer-name={long}", f"--queues={long}", handlers=HANDLERS).wait_ready()
    page.set_viewport_size({"width": width, "height": 700})
    open_failed(page, url, store)
    job_page = listed(page).get_by_role("link").first.get_attribute("href")
    for path in "", "workers", f"queue?queue={long}", "failed", job_page:
        page.goto(url + path)
        edges = page.locator("main, table, button, a").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().right)"
        )
        assert max(edges) <= width, path


def test_a_failure_shows_its_exact_time_on_a_phone(page, url, store, traffic):
    page.set_viewport_size({"width": 340, "height": 700})
    open_failed(page, url, store)
    expect(listed(page).first.get_by_text(re.compile(r"^\d\d:\d\d:\d\d UTC$"))).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_in_viewport(ratio=1)
