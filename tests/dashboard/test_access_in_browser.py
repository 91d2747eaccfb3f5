"""Older tabs, restarts, Back and wrong addresses, in Chromium."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import notice, row
from tests.dashboard.signing_in import PASSWORD, expect_signed_in, sign_in, sign_out
from tests.support.php_jobs import entry, fill


@pytest.fixture(autouse=True)
def failed_job(redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")])
    store.queues.discover()


@pytest.fixture
def restart(start_dashboard):
    def start_again(dashboard, password=PASSWORD):
        url = dashboard.url
        dashboard.process.terminate()
        dashboard.process.wait(60)
        again = start_dashboard(f"--port={urlsplit(url).port}", password=password)
        assert again.url == url
        return again

    return start_again


def stop_refreshing(page):
    """As in a tab that is in the background."""
    page.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")


def paused(store):
    return store.snapshot().queues["emails"].paused


def test_back_after_signing_out_shows_no_jobs(page, start_dashboard):
    dashboard = start_dashboard(password=PASSWORD)
    page.goto(dashboard.url)
    sign_in(page)
    page.goto(f"{dashboard.url}failed")
    expect(page.get_by_role("main")).to_contain_text("send_invoice")
    page.goto(f"{dashboard.url}workers")
    sign_out(page)
    for _ in range(2):
        page.go_back()
        assert "send_invoice" not in page.content()
        expect(page.get_by_label("Password")).to_be_visible()
    assert re.findall(r"dashboard: (signed \w+)", dashboard.log) == ["signed in", "signed out"]


def test_an_older_tab_signs_in_and_out(page, start_dashboard):
    url = start_dashboard(password=PASSWORD).url
    older = page.context.new_page()
    stop_refreshing(older)
    for tab in older, page:
        tab.goto(url)
    sign_in(page)
    sign_in(older)  # signed in already

    sign_out(page)
    sign_in(page)
    sign_out(older)  # its token is that of the sign-in before
    page.goto(url)
    sign_in(page)
    sign_out(page)
    sign_in(older)

    page.goto(url)
    sign_out(page)
    sign_out(older)  # signed out already
    expect(older.get_by_role("main")).not_to_contain_text("nothing was changed")


def test_buttons_and_forms_after_a_restart(page, start_dashboard, restart, store):
    dashboard = start_dashboard(password=PASSWORD)
    url = f"{dashboard.url}queue?queue=emails"
    stop_refreshing(page)
    page.goto(url)
    sign_in(page)

    dashboard = restart(dashboard)
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_label("Password")).to_be_visible()
    notice(page).to_contain_text("was not done")
    assert not paused(store)

    restart(dashboard)
    sign_in(page)
    expect(page).to_have_url(url)
    assert not paused(store)
    assert len(page.context.cookies()) == 1


def test_without_a_password_a_page_from_before_a_restart_works_at_the_second_try(
    page, start_dashboard, restart, store
):
    dashboard = start_dashboard()
    stop_refreshing(page)
    page.goto(dashboard.url)
    old_token = page.locator("main [name=csrf]").first.input_value()
    restart(dashboard, password="")
    pause = row(page, "emails").get_by_role("button", name="Pause")
    pause.click()
    notice(page).to_contain_text("out of date, so nothing was changed")
    notice(page).to_have_class(re.compile(r"\bbad\b"))
    assert not paused(store)
    expect(page.locator("main [name=csrf]").first).not_to_have_value(old_token)
    pause.click()
    notice(page).to_contain_text("Paused emails")
    assert len(page.context.cookies()) == 1


@pytest.mark.parametrize("action", ["pause?queue=emails", "sign-out"])
def test_a_form_on_another_port_is_refused_even_with_the_token(
    page, start_dashboard, store, action
):
    url = start_dashboard(password=PASSWORD).url
    page.goto(url)
    sign_in(page)
    token = page.locator("[name=csrf]").first.input_value()
    form = f"<form method=post action={url}{action}><button name=csrf value={token}>Go</button>"
    elsewhere = "http://127.0.0.1:8/"  # Playwright answers for it
    page.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=form))
    page.goto(elsewhere)
    page.get_by_role("button").click()
    expect(page.get_by_role("main")).to_contain_text("Another site sent that request")
    assert not paused(store)
    page.goto(url)
    expect_signed_in(page)


def test_unknown_addresses_get_a_styled_page_whose_links_work(page, url):
    for path in "typo", "a/b/c", "failed/x/", "static/gone.css", "static//x", "a%2Fb", "pause/":
        assert page.goto(url + path).status == 404
        expect(page.get_by_role("heading")).to_have_css("color", "rgb(194, 44, 53)")
        page.get_by_role("link", name="Back to the queues").click()
        expect(page).to_have_url(url)
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/"]
    page.goto(f"{url}failed/")
    expect(page.get_by_role("main")).to_contain_text("send_invoice")
