"""What a person does and sees on the pages, and the jobs that arrive meanwhile."""

import contextlib
import threading

from playwright.sync_api import Error, expect

from tests.support.wait import wait_until

PATIENCE = 60_000  # milliseconds


@contextlib.contextmanager
def new_page(browser, **options):
    """A page with cookies of its own."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE)
        try:
            yield context.new_page()
        finally:
            for tab in context.pages:
                leave(tab)


def leave(page):
    """Closing a page in the middle of a navigation can hang Playwright for good."""

    def has_left():
        with contextlib.suppress(Error):  # the page's own navigation may interrupt ours
            page.goto("about:blank", timeout=10_000)
            return True

    wait_until(has_left)


def button(page, name):
    return page.get_by_role("main").get_by_role("button", name=name, exact=True)


def press(page, name, confirm=False):
    button(page, name).click()
    if confirm:
        page.get_by_role("dialog").get_by_role("button").last.click()
    page.mouse.move(0, 0)  # resting on a table, the pointer would keep its rows as they are


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def notice(page):
    """Expectations about the newest notice. Its class is its tone: good, warn or bad."""
    return expect(page.locator(".notices [role=status]").last)


def listed(page):
    return page.get_by_role("table", name="Jobs").locator("tbody tr")


def open_failed(page, url, store):
    store.queues.discover()
    page.goto(f"{url}failed")


class Traffic:
    """Pushes ten jobs a second, for five minutes at most. Every second one fails."""

    HANDLERS = """
        def fail(payload):
            raise OSError(f"host {10_000 + payload['n']} refused")

        HANDLERS = {"quick": lambda payload: None, "fail": fail}
    """

    def __init__(self, client, queue):
        self.queue, self._client = queue, client
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._push, daemon=True)

    def _push(self):
        for n in range(3000):
            payload = {"n": n, "system_id": 768 + n % 3}
            self._client.push(self.queue, "fail" if n % 2 else "quick", payload, max_attempts=1)
            if self._stopped.wait(0.1):
                return

    def wait_for_failures(self, count):
        """Return when `count` more jobs have failed."""
        target = self._client.failed_total(self.queue) + count
        wait_until(lambda: self._client.failed_total(self.queue) >= target)

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def wait_for_refreshes(page, count=1):
    """Return when the page has asked for itself so often, and has dealt with the answers."""
    for _ in range(count + 1):  # it asks again only when it is done with the last answer
        page.wait_for_event("request", lambda request: "x-refresh" in request.headers)


def ids_listed(page):
    return listed(page).locator("th small").all_inner_texts()
