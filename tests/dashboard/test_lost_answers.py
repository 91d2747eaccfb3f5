"""When Redis, the network or the dashboard fails, the page says what is known and what is not."""

import contextlib
import re
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import button, listed, notice, open_failed, press
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.proxy import Proxy


class DropsFirstAnswerToPost(Proxy):
    def __init__(self, port):
        super().__init__(port)
        self.posts = 0
        self.drop_replies(1)

    def _requests(self, client, server, awaited):
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                if data.startswith(b"POST"):
                    self.posts += 1
                    if self.posts == 1:
                        awaited.set()
                server.sendall(data)


class DropsAnswersToMoves(Proxy):
    """Redis runs every move of failed jobs, but the answers to these ones, from 1, are lost."""

    def __init__(self, port, lost):
        super().__init__(port)
        self._lost, self._moves = lost, 0
        self.drop_replies(1)

    def _requests(self, client, server, awaited):
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                if b'"moves"' in data and b"EVALSHA" in data:
                    self._moves += 1
                    if self._moves in self._lost:
                        awaited.set()
                server.sendall(data)


@contextlib.contextmanager
def hanging(dashboard):
    dashboard.process.send_signal(signal.SIGSTOP)
    yield
    dashboard.process.send_signal(signal.SIGCONT)


def test_a_request_that_chromium_resends_gets_its_first_answer(page, url, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")] * 2)
    with DropsFirstAnswerToPost(urlsplit(url).port) as proxy:
        open_failed(page, f"http://127.0.0.1:{urlsplit(proxy.url).port}/", store)
        button(page, "Retry a").first.click()
        notice(page).to_have_text("Retried 1 job of emails: send_invoice a.")
        assert (proxy.posts, proxy.dropped) == (2, 1)
    assert ids_in(redis_server, "emails:pending") == ["a"]


def test_a_retry_whose_answer_redis_lost_is_counted(page, start_dashboard, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "ab"))
    with DropsAnswersToMoves(redis_server.port, lost={2}) as proxy:
        open_failed(page, start_dashboard(f"--redis-url={proxy.url}").url, store)
        for job_id in "ab":  # the first only loads the script
            press(page, f"Retry {job_id}")
            notice(page).to_have_text(f"Retried 1 job of emails: send_invoice {job_id}.")
        assert proxy.dropped == 1
    assert ids_in(redis_server, "emails:pending") == ["a", "b"]


def test_delete_all_says_how_far_it_got(page, start_dashboard, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, range(1000)))
    with DropsAnswersToMoves(redis_server.port, lost={3, 4}) as proxy:  # a batch, and its resend
        dashboard = start_dashboard(f"--redis-url={proxy.url}")
        open_failed(page, dashboard.url, store)
        press(page, "Delete all", confirm=True)
        said = "Deleted 500 jobs of emails. It is unknown what became of 250 more jobs."
        notice(page).to_contain_text(said)
        notice(page).to_contain_class("bad")
    assert len(ids_in(redis_server, "emails:failed")) == 250
    assert re.search(f"{said}.* action=delete-all .*count=500 in_doubt=250", dashboard.log)


@pytest.mark.parametrize(
    "answer",
    [
        lambda route: route.abort(),
        lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"),
        lambda route: route.fulfill(status=200, body="<h1>Welcome to the hotel's network</h1>"),
    ],
    ids=["none", "proxy", "portal"],
)
def test_without_our_answer_the_outcome_is_unknown(page, url, redis_server, store, answer):
    fill(redis_server, "emails:failed", [entry("a")])
    open_failed(page, url, store)
    page.route(re.compile("/retry"), answer)
    page.get_by_label("Select a").check()
    press(page, "Retry selected")
    notice(page).to_contain_text('It is unknown whether "Retry selected" was done.')
    notice(page).to_contain_class("bad")
    expect(page.get_by_label("Select a")).to_be_checked()


def test_trouble_stays_in_its_own_tab_until_dismissed(page, url, redis_server, store):
    fill(redis_server, "emails:failed", map(entry, "ab"))
    page.clock.install()
    open_failed(page, url, store)
    page.get_by_role("button", name="Live").click()
    redis_server.client.rpop("queue:emails:failed")
    press(page, "Retry a")
    notice(page).to_contain_text("Job a is no longer among the failed jobs of emails")
    press(page, "Retry b")
    notice(page).to_contain_class("good")
    other = page.context.new_page()
    other.goto(url)
    expect(other.get_by_role("status")).to_have_count(0)

    page.clock.run_for(60_000)
    expect(page.get_by_role("status")).to_have_count(1)
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("heading", name="No workers")).to_be_visible()
    notice(page).to_contain_class("warn")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("status")).to_have_count(0)


def test_refusals_and_outages_are_not_called_done(page, start_dashboard, client, redis_server):
    client.push("emails", "quick")
    page.goto(start_dashboard(password="secret").url)
    page.get_by_label("Password").fill("secret")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Live").click()  # or a refresh would find out first

    page.locator("main [name=csrf]").first.evaluate("field => field.value = 'old'")
    press(page, "Pause emails")
    notice(page).to_contain_text("out of date, so nothing was changed")
    notice(page).to_contain_class("bad")

    redis_server.stop()
    press(page, "Pause emails")
    notice(page).to_contain_text('It is unknown whether "Pause emails" was done')
    expect(page.get_by_text("is unavailable").first).to_be_visible()  # a warning, if rows are held
    redis_server.start()

    page.reload()
    page.context.clear_cookies()
    press(page, "Pause emails")
    expect(page.get_by_label("Password")).to_be_visible()
    notice(page).to_have_text('You were signed out, so "Pause emails" was not done.')
    assert not redis_server.client.keys("*paused*")


@pytest.mark.parametrize("state", ["live", "held", "stopped"])
def test_a_dashboard_that_hangs_gets_a_warning_in_view(
    page, start_dashboard, redis_server, store, traffic, state
):
    fill(redis_server, "busy:failed", map(entry, range(30)))
    dashboard = start_dashboard()
    open_failed(page, dashboard.url, store)
    if state == "stopped":
        page.get_by_role("button", name="Live").click()
    page.keyboard.press("End")
    if state == "held":
        listed(page).last.get_by_role("checkbox").check()
    warning = page.locator("#offline")
    with hanging(dashboard):
        expect(warning).to_contain_text(re.compile(r"not answering.* are \d+s old"), timeout=25_000)
        expect(warning).to_be_in_viewport(ratio=1)
        expect(page.locator("#live")).not_to_contain_class("on")
    expect(warning).to_be_hidden()


def test_a_tab_that_was_hidden_is_not_live_until_it_has_been_answered(page, start_dashboard):
    dashboard = start_dashboard()
    page.clock.install()
    page.goto(dashboard.url)
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
        return document.querySelector("#live").textContent;
    }"""
    page.evaluate(set_hidden, True)
    with hanging(dashboard):
        page.clock.fast_forward(600_000)
        assert page.evaluate(set_hidden, False) != "Live"
        expect(page.locator("#offline")).to_contain_text("Its figures are 10m")
    expect(page.locator("#live")).to_have_text("Live")


def test_a_late_answer_replaces_the_doubt(page, start_dashboard, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")])
    dashboard = start_dashboard()
    open_failed(page, dashboard.url, store)
    with hanging(dashboard):
        press(page, "Retry a")
        notice(page).to_contain_text("no answer yet, so it is unknown whether it is done")
    expect(page.get_by_role("status")).to_have_text(["Retried 1 job of emails: send_invoice a."])


def test_a_page_sets_its_own_pace_and_ends_its_refreshes(page, url):
    paces = ["0.1", "0.1", "off"]

    def with_next_pace(route):
        html = route.fetch().text()
        marked = f'<main id="main"><p data-refresh="{paces.pop(0)}"></p>'
        route.fulfill(body=html.replace('<main id="main">', marked), content_type="text/html")

    page.route(f"{url}workers", with_next_pace)
    page.clock.install()
    page.goto(f"{url}workers")
    expect(page.locator("[data-refresh=off]")).to_be_attached()
    page.clock.run_for(10_000)  # a further request would find no pace left
    for name in "#live", "#held", "#offline":
        expect(page.locator(name)).to_be_hidden()
