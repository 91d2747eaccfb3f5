"""Nothing moves under a pointer, a finger or the focus, and a double click acts once."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import (
    button,
    centre,
    ids_listed,
    listed,
    notice,
    open_failed,
    press,
    row,
    wait_for_refreshes,
)
from tests.support.php_jobs import entry, fill, ids_in


def retry_under(page, point):
    """The id of the job whose Retry is at that point."""
    label = page.evaluate("([x, y]) => document.elementFromPoint(x, y).ariaLabel", point)
    assert label.startswith("Retry ")
    return label.removeprefix("Retry ")


def posts_of(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    return posts


def test_rows_stay_under_a_resting_pointer(page, url, redis_server, store, traffic):
    open_failed(page, url, store)
    point = centre(listed(page).nth(2).get_by_role("button", name="Retry"))
    page.mouse.move(*point)
    job_id, count = retry_under(page, point), page.locator(".choices h2").inner_text()
    fill(redis_server, "busy:failed", [entry("a", last_error="a new cause, in the table above")])
    expect(page.locator(".choices h2")).not_to_have_text(count)
    expect(page.locator("#held")).to_contain_text("The list is")
    wait_for_refreshes(page, 2)
    assert retry_under(page, point) == job_id
    expect(page.locator("#live")).to_have_text("On hold")

    shown = ids_listed(page)
    page.mouse.click(*point)
    notice(page).to_have_text(f"Retried 1 job of busy: fail {job_id}.")
    expect(row(page, job_id)).to_have_attribute("aria-disabled", "true")
    assert (ids_listed(page), retry_under(page, point)) == (shown, job_id)
    page.mouse.move(0, 0)
    expect(page.locator("#live")).to_have_text("Live")
    assert ids_listed(page) != shown


def test_a_page_whose_top_would_grow_is_held_whole(page, url, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")])
    open_failed(page, url, store)
    point = centre(button(page, "Retry a"))
    page.mouse.move(*point)
    for n in range(9):  # a line appears that leads to all queues
        fill(redis_server, f"queue{n}:failed", [entry()])
    store.queues.discover()
    expect(page.locator("#held")).to_contain_text("on hold while you use it. Its figures are")
    assert retry_under(page, point) == "a"

    redis_server.stop()
    expect(page.get_by_role("alert")).to_contain_text("is unavailable")
    assert retry_under(page, point) == "a"


@pytest.mark.parametrize("means", ["focus", "finger"])
def test_rows_stay_under_the_focus_and_a_finger(page, url, store, traffic, means):
    open_failed(page, url, store)
    target = listed(page).first.get_by_role("button", name="Retry")
    if means == "focus":
        page.keyboard.press("Tab")
        target.focus()
    else:
        x, y = centre(target)
        touch = {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]}
        page.context.new_cdp_session(page).send("Input.dispatchTouchEvent", touch)
    shown = ids_listed(page), target.bounding_box()
    traffic.wait_for_failures(1)
    wait_for_refreshes(page)
    assert (ids_listed(page), target.bounding_box()) == shown
    expect(page.locator("#live")).to_have_text("On hold")


def test_a_double_click_pauses_one_queue_and_the_page_stays(page, url, client, store, traffic):
    for n in range(30):
        client.push(f"queue{n:02}", "quick")
    page.goto(f"{url}?span=1h")
    pause, posts = button(page, "Pause queue20"), posts_of(page)
    point = centre(pause)
    page.mouse.move(*point)
    page.mouse.down()
    page.mouse.up()
    resume = button(page, "Resume queue20")
    expect(resume).to_be_enabled()
    page.mouse.down(click_count=2)  # however slow the system lets a double click be
    page.mouse.up(click_count=2)
    notice(page).to_contain_text("Paused queue20")
    wait_for_refreshes(page)
    assert len(posts) == 1
    assert [name for name, view in store.snapshot().queues.items() if view.paused] == ["queue20"]
    expect(resume).to_be_focused()
    assert page.url == f"{url}?span=1h"
    assert abs(centre(resume)[1] - point[1]) < 4

    store.queues.set_paused("queue20", False)
    expect(pause).to_be_visible()
    expect(page.get_by_text("Paused queue20")).to_have_count(0)


def test_a_second_click_presses_nothing_that_the_first_brought(page, url, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "abc"))
    open_failed(page, url, store)
    posts = posts_of(page)
    button(page, "Retry c").dblclick(delay=60)
    notice(page).to_contain_text("send_invoice c")

    press(page, "Delete all")
    page.mouse.move(*centre(page.get_by_role("dialog").get_by_role("button").last))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")

    button(page, "Retry b").focus()
    expect(button(page, "Retry b")).to_be_enabled()
    for _ in range(2):
        page.keyboard.press("Enter")
    notice(page).to_contain_text("send_invoice b")
    assert len(posts) == 2
    assert ids_in(redis_server, "emails:failed") == ["a"]


def test_a_filter_can_be_applied_while_buttons_are_paused(page, url, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "ab"))
    open_failed(page, url, store)
    page.get_by_label("Error text or job id").fill("b")
    page.get_by_role("main").evaluate("main => main.ariaDisabled = 'true'")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="1 matching job")).to_be_visible()
