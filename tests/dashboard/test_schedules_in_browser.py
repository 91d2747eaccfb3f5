"""In Chromium: the schedules, and Run now."""

from playwright.sync_api import expect

from qwp.schedules import Schedule
from tests.dashboard.browsing import notice, press, row
from tests.support.declared import RARELY, declare
from tests.support.php_jobs import ids_in
from tests.support.ticks import move_tick

NIGHTLY = Schedule.parse(RARELY, "reports", "nightly", {"full": True}, "Europe/Lisbon")
RUN_NOW = f"Run now: nightly {NIGHTLY.id}"
HANDLERS = """
    import qwp

    @qwp.handler("nightly")
    def nightly(payload):
        raise qwp.PermanentError("no data")
"""


def test_run_now_queues_one_job_and_the_row_follows_it(
    page, url, store, redis_server, start_worker
):
    page.goto(url)
    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_role("heading", name="No schedules")).to_be_visible()
    [view] = declare(store, NIGHTLY)
    for text in RARELY, "Europe/Lisbon", "shop/pool (spec)", "never", '{"full":true}', "-02-29":
        expect(row(page, "nightly")).to_contain_text(text)

    press(page, RUN_NOW, confirm=True)
    notice(page).to_contain_text("Queued nightly in reports as job")
    [job_id] = ids_in(redis_server, "reports:pending")
    expect(row(page, "nightly")).to_contain_text("run by hand, job waiting")
    press(page, RUN_NOW, confirm=True)
    notice(page).to_contain_text(f"Nothing was queued: the last nightly, job {job_id}, still waits")
    assert ids_in(redis_server, "reports:pending") == [job_id]
    assert store.schedules.get(view.id).next_tick == view.next_tick

    start_worker("--queues=reports", handlers=HANDLERS)
    expect(row(page, "nightly")).to_contain_text("job failed")
    row(page, "nightly").get_by_role("link", name=job_id[:8]).click()
    expect(page.get_by_role("main")).to_contain_text("no data")


def test_run_now_says_why_it_could_not(page, url, store, redis_server):
    declare(store, NIGHTLY)
    redis_server.client.set("queue:reports:pending", "text")
    page.goto(f"{url}schedules")
    page.get_by_role("button", name="Live").click()
    press(page, RUN_NOW, confirm=True)
    notice(page).to_contain_text("Nothing was queued, since the queue is broken")
    declare(store)
    press(page, RUN_NOW, confirm=True)
    notice(page).to_contain_text("has been edited or removed, so nothing was queued")


def test_an_overdue_tick_comes_first_and_is_no_delayed_job(page, url, store, redis_server):
    _, view = declare(store, Schedule.parse(RARELY, "emails", "digest"), NIGHTLY)
    move_tick(redis_server.client, view, -7200)
    page.goto(url)
    expect(page.locator(".queues tbody th").first).to_have_text("reports schedule overdue 2h 0m")
    page.get_by_role("link", name="reports").click()
    expect(page.locator(".tile").filter(has_text="Delayed").locator("small")).to_have_text("0 due")
    page.get_by_role("link", name="the schedules").click()
    expect(page.locator(".schedules tbody tr").first).to_contain_text("overdue 2h 0m")
    store.schedules.fire_due()
    expect(row(page, "nightly")).to_contain_text("queued, job waiting")
    expect(page.get_by_role("main")).not_to_contain_text("overdue")


def test_read_only_on_a_phone_shows_names_as_text(page, start_dashboard, store):
    hostile = "<img src=x onerror=alert(1)>"
    declare(store, Schedule.parse(RARELY, hostile, hostile + "x" * 200, [hostile * 50]))
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{start_dashboard('--read-only').url}schedules")
    expect(page.get_by_role("link", name=hostile)).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
