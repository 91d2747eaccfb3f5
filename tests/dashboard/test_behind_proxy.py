"""Chromium, through a real nginx."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import new_page, notice, press, row
from tests.dashboard.nginx import nginx
from tests.dashboard.signing_in import PASSWORD, expect_signed_in, sign_in, sign_out
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.wait import free_port

EXAMPLE = Path(__file__).parents[2] / "examples/nginx/dashboard.conf"


@pytest.fixture
def tls_page(browser):
    with new_page(browser, ignore_https_errors=True) as page:
        yield page


def example(port, dashboard):
    """The documented configuration, with only its addresses and its certificate changed."""
    text = EXAMPLE.read_text()
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/nginx/tls/": "",
        "http://127.0.0.1:8080/": dashboard.url,
    }.items():
        assert theirs in text
        text = text.replace(theirs, ours)
    return text


def test_sign_in_and_act_through_tls_under_a_prefix(tls_page, start_dashboard, redis_server, store):
    fill(redis_server, "emails:failed", [entry("a")])
    store.queues.discover()
    page, port, requests, missing = tls_page, free_port(), [], []
    prefix = f"https://127.0.0.1:{port}/jobs"
    page.on("request", lambda request: requests.append(request.url))
    page.on("response", lambda answer: answer.status >= 400 and missing.append(answer.url))

    with nginx(example(port, start_dashboard(password=PASSWORD)), port):
        page.goto(prefix)
        sign_in(page)
        expect(page).to_have_url(f"{prefix}/")
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/jobs")

        row(page, "emails").get_by_role("button", name="Pause").click()
        notice(page).to_contain_text("Paused emails")
        assert store.snapshot().queues["emails"].paused

        page.goto(f"{prefix}/no/such/page/")
        expect(page.get_by_role("heading")).to_have_text("Not found")
        page.get_by_role("link", name="Back to the queues").click()
        expect(row(page, "emails")).to_be_visible()

        page.goto(f"{prefix}/failed/?queue=emails")
        press(page, "Retry a")
        notice(page).to_contain_text("Retried")
        assert ids_in(redis_server, "emails:pending") == ["a"]

        sign_out(page)
        assert not any(each["secure"] for each in page.context.cookies())
        page.context.add_cookies([cookie])
        page.goto(f"{prefix}/")
        expect(page.get_by_label("Password")).to_be_visible()

    assert [url for url in requests if not url.startswith(f"{prefix}/")] == [prefix]
    assert missing == [f"{prefix}/not-found"]


@pytest.mark.parametrize(
    ("second_port", "paths", "host"),
    [
        pytest.param(True, ("/", "/"), "$http_host", id="two ports, as port-forwards give"),
        pytest.param(True, ("/", "/"), "pod:8080", id="two ports, and the proxy hides them"),
        pytest.param(False, ("/a/", "/b/"), "$http_host", id="two prefixes"),
        pytest.param(False, ("/", "/b/"), "$http_host", id="one below the other"),
    ],
)
def test_two_dashboards_on_one_host_keep_their_sign_ins(
    page, start_dashboard, second_port, paths, host
):
    # Like two pods, they have the same port, Redis and password.
    first = start_dashboard(password=PASSWORD)
    port = urlsplit(first.url).port
    second = start_dashboard("--host=::1", f"--port={port}", password=PASSWORD)
    ports = [free_port()] * 2
    if second_port:
        ports[1] = free_port()
    locations = dict.fromkeys(ports, "")
    for dashboard, port, path in zip((first, second), ports, paths, strict=True):
        locations[port] += f"location {path} {{ proxy_pass {dashboard.url}; }}"
    servers = "".join(
        f"server {{ listen 127.0.0.1:{port}; proxy_set_header Host {host}; {text} }}"
        for port, text in locations.items()
    )
    one, other = (f"http://127.0.0.1:{p}{path}" for p, path in zip(ports, paths, strict=True))

    with nginx(servers, ports[1]):
        for url in one, other:
            page.goto(url)
            sign_in(page)
        for leaving, staying in (one, other), (other, one):
            page.goto(leaving)
            sign_out(page)
            page.goto(staying)
            expect_signed_in(page)
            page.goto(leaving)
            sign_in(page)
