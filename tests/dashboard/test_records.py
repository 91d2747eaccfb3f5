"""The pages of followed jobs and batches, in a real browser and with real workers."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.dashboard.browsing import button, notice, press, row
from tests.dashboard.test_lost_answers import DropsFirstAnswerToPost
from tests.support.import_jobs import QUEUE

MARKUP = "<img src=x onerror=alert(1)></pre>"


def search_for(page, text):
    page.get_by_role("searchbox").first.fill(text)
    page.keyboard.press("Enter")


def state(page):
    return expect(page.locator(".heading .badge").first)


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_job_is_followed_from_its_queue_to_its_result(page, url, imports):
    imports.start_worker()
    job_id = imports.running()
    for path in "workers", f"queue?queue={QUEUE}":
        page.goto(url + path)
        expect(row(page, "40%, row 4,000").get_by_role("progressbar")).to_have_attribute(
            "value", "0.4"
        )
    page.get_by_role("link", name=job_id).click()
    state(page).to_have_text("running")
    expect(page.get_by_role("region", name="The record")).to_contain_text("importer")

    imports.let_finish()
    state(page).to_have_text("succeeded")
    expect(page.locator("pre")).to_contain_text('"rows": 10000')
    expect(button(page, "Cancel job")).to_have_count(0)

    page.goto(url)
    search_for(page, f' "{job_id.upper()}"')
    state(page).to_have_text("succeeded")
    page.get_by_role("link", name="Search the lists").click()
    expect(page.get_by_role("main")).to_contain_text("No job found")


def test_a_running_job_is_cancelled_once_though_the_request_is_resent(
    page, start_dashboard, imports, client
):
    dashboard = start_dashboard()
    imports.start_worker()
    job_id = imports.running()
    with DropsFirstAnswerToPost(urlsplit(dashboard.url).port) as proxy:
        page.goto(f"http://127.0.0.1:{urlsplit(proxy.url).port}/record?id={job_id}")
        button(page, "Cancel job").click()
        page.get_by_role("dialog").get_by_role("button", name="Keep it").click()
        assert proxy.posts == 0

        press(page, "Cancel job", confirm=True)
        notice(page).to_contain_text(f"Told job {job_id}, which is running, to stop.")
        state(page).to_have_text("cancelled")
        assert proxy.posts == 2
    assert client.status(job_id).state == "cancelled"
    assert dashboard.log.count("dashboard: Told job") == 1


def test_a_cancel_that_comes_too_late_says_so(page, url, imports):
    imports.start_worker()
    job_id = imports.running()
    page.goto(f"{url}record?id={job_id}")
    button(page, "Cancel job").click()
    imports.let_finish()
    imports.wait_for(job_id, state="succeeded")
    page.get_by_role("dialog").get_by_role("button", name="Cancel job").click()
    notice(page).to_have_text(f"Too late: job {job_id} has already succeeded.")
    state(page).to_have_text("succeeded")


def test_a_cancelled_job_is_marked_wherever_it_is_still_listed(page, url, imports, store):
    job_id, other = imports.push(), imports.push()
    page.goto(f"{url}record?id={job_id}")
    press(page, "Cancel job", confirm=True)
    notice(page).to_contain_text("which was waiting. It will never start.")
    for path in f"queue?queue={QUEUE}", f"waiting?queue={QUEUE}&kind=pending", "search?q=chunk":
        page.goto(url + path)
        expect(row(page, job_id).locator(".badge")).to_have_text("cancelled")
        expect(row(page, other)).not_to_contain_text("cancelled")
    row(page, job_id).get_by_role("link").click()
    expect(page.get_by_role("region", name="The job")).to_contain_text("until a worker drops it")
    page.get_by_role("link", name="Follow it").click()
    state(page).to_have_text("cancelled")


def test_a_batch_is_followed_and_cancelled(page, url, imports):
    batch = imports.push_batch([{}, {"error": MARKUP}, {"hold": True}, {"hold": True}])
    imports.start_worker()
    imports.wait_for(batch, succeeded=1, failed=1)
    page.goto(f"{url}queue?queue={QUEUE}")
    batches = page.get_by_role("table", name="Open batches")
    expect(batches).to_contain_text("50%")
    batches.get_by_role("link").click()
    expect(page.get_by_role("main")).to_contain_text("2 of 4 jobs ended")
    expect(page.locator("[data-key=then]")).to_contain_text("once they have all ended")
    expect(row(page, f"{batch}-1")).to_contain_text(MARKUP)

    page.go_back()
    press(page, f"Cancel batch {batch}", confirm=True)
    notice(page).to_contain_text(f"Cancelled batch {batch}")
    expect(batches).to_have_count(0)
    expect(page.locator(".tiles")).to_contain_text("besides 2 cancelled")

    search_for(page, batch)
    state(page).to_have_text("cancelled")
    expect(page.get_by_role("table").locator(".badge")).to_have_text(["failed", *["cancelled"] * 2])
    expect(page.locator("[data-key=then]")).to_contain_text("finish succeeded")
    page.get_by_role("link", name="Failed jobs of this name").click()
    row(page, batch).get_by_role("link", name="chunk").click()
    page.get_by_role("link", name="Its progress and batch").click()
    expect(page.locator(".notice.error")).to_contain_text(MARKUP)
    page.get_by_role("link", name=batch, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Batch of chunk")


def test_a_member_that_left_unreported_is_unknown(page, url, imports, redis_server):
    batch = imports.push_batch([{}], then_queue="reports")
    redis_server.client.rpop(f"queue:{QUEUE}:pending")

    page.goto(f"{url}record?id={batch}")
    state(page).to_have_text("failed")
    page.get_by_role("link", name=f"{batch}-0").click()

    state(page).to_have_text("unknown")
    expect(page.get_by_role("main")).to_contain_text("as when PHP or an older worker takes a job")
    expect(button(page, "Cancel job")).to_have_count(0)


def test_a_batch_says_that_it_waits_for_a_broken_then_queue(page, url, imports, redis_server):
    redis_server.client.set("queue:reports:pending", "not a list")
    imports.start_worker()
    batch = imports.wait_for(imports.push_batch([{}], then_queue="reports"), succeeded=1)

    page.goto(f"{url}record?id={batch}-then")

    expect(page.get_by_role("heading", level=1)).to_have_text("Batch of chunk")
    expect(page.locator("[data-key=explanation]")).to_contain_text("waits for the queue reports")
    expect(page.locator("[data-key=then]")).to_contain_text("once that queue is mended")
    expect(button(page, "Cancel batch")).to_have_count(0)


def test_users_text_stays_text_and_within_the_page(page, url, imports):
    imports.start_worker()
    large = imports.ended(result=[MARKUP, "x" * (2**20 - 100)])
    running = imports.running(message=MARKUP + "W" * 900)
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 800})
        for path in f"record?id={running}", "workers", f"queue?queue={QUEUE}", f"record?id={large}":
            assert len(page.goto(url + path).body()) < 150_000
            expect(page.get_by_role("main")).to_contain_text(MARKUP)
            assert fits_its_window(page), (width, path)
        assert page.evaluate("document.documentElement.scrollHeight") < 1500
    expect(page.get_by_role("main")).to_contain_text("cut short")


def test_read_only_shows_records_and_has_no_cancel(page, start_dashboard, imports):
    url = start_dashboard("--read-only").url
    job_id, batch = imports.push(), imports.push_batch([{}])
    for path in f"record?id={job_id}", f"record?id={batch}", f"queue?queue={QUEUE}":
        page.goto(url + path)
        expect(page.get_by_role("main")).to_contain_text("chunk")
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)


def test_an_id_without_a_record_leads_to_the_search(page, url, client, store):
    job_id = client.push(QUEUE, "chunk")
    for text in "", "%FF%00", "x" * 5000, job_id:
        assert page.goto(f"{url}record?id={text}").status == 404
    page.get_by_role("link", name="Search every queue").click()
    expect(page.get_by_role("region", name="The job")).to_contain_text("next in line")
