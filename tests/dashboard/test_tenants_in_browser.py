"""In Chromium: a queue's tenants."""

import re

import pytest
from playwright.sync_api import expect

from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from tests.dashboard.browsing import ids_listed, listed, row
from tests.dashboard.heartbeats import add_workers
from tests.support.command_log import CommandLog
from tests.support.harness import entry
from tests.support.tenants import consumer, job_of, jobs_of, lpush

__all__ = ["consumer", "lpush"]


def card(page):
    return page.locator("section[data-key=tenants]")


def names(page):
    return card(page).locator("tbody th")


def test_the_panel_follows_the_tenants_and_leads_to_their_jobs(page, url, consumer, lpush):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of(768, 3), *jobs_of("b", 2))
    page.goto(f"{url}queue?queue=q")
    expect(page.get_by_role("heading", name="Pending")).to_be_visible()
    expect(card(page)).to_have_count(0)

    worker.take(1)
    lpush(entry("unsorted"))
    expect(card(page)).to_contain_text("2 waiting, 1 running, 1 limited · 1 job not sorted yet")
    expect(card(page)).to_contain_text("by system_id. Each may run 1 job at once.")
    cells = row(card(page), "768").get_by_role("cell")
    expect(cells).to_have_text(["2", "1", re.compile(r"\d+s"), "concurrency, until a job ends"])
    expect(page.get_by_role("table", name="Pending").locator("tbody tr")).to_have_count(5)

    card(page).get_by_role("link", name="768").click()
    expect(listed(page)).to_have_count(2)
    assert ids_listed(page) == ["7681", "7682"]


def test_names_stay_text_and_fit_a_phone(page, url, consumer, lpush):
    hostile = '"><img src=x onerror=alert(1)>&kind=delayed'
    lpush(job_of(hostile, "1"), job_of("a\u202eb", "2"), job_of("x" * 5000, "3"), entry("4"))
    lpush(job_of("@", "5").encode().replace(b"@", b"caf\xe9"))
    consumer().sort()
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{url}queue?queue=q")
    shown = ["(no system_id)", f'"{hostile}"', r"a\u202eb", r"caf\xe9", "x" * 52 + "...~43fbf22a"]
    expect(names(page)).to_have_text(shown)
    expect(names(page).get_by_role("link")).to_have_text(shown[1:3])  # the filter finds no other
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    names(page).get_by_role("link").first.click()
    expect(listed(page)).to_have_count(1)
    assert ids_listed(page) == ["1"]


def test_another_field_has_no_links_and_stranded_jobs_show_the_way_out(
    page, url, redis_server, consumer, lpush
):
    worker = consumer(fair_by="shop")
    lpush(entry("1", payload={"shop": "lisbon"}))
    worker.sort()
    worker.store.workers.leave(worker.id)
    add_workers(redis_server, "old", queue="q")
    page.goto(f"{url}queue?queue=q")
    expect(names(page)).to_have_text(["lisbon"])
    expect(names(page).get_by_role("link")).to_have_count(0)
    expect(card(page)).to_contain_text("To let them run: qwp pending merge q")
    page.goto(url)
    expect(row(page, "1 stranded")).to_be_visible()


def test_a_late_flood_is_one_click_away(page, url, consumer, lpush):
    lpush(*(job_of(number, str(number), created_at=10**9) for number in range(1500)))
    lpush(*jobs_of("flood", 300))
    consumer().sort()
    page.goto(f"{url}queue?queue=q")
    expect(card(page)).to_contain_text("1,501 waiting")
    expect(card(page)).to_contain_text("waited longest. The others have 1,790 jobs waiting.")
    page.get_by_role("link", name="All tenants").click()
    expect(names(page).first).to_have_text("flood")
    expect(card(page)).to_contain_text("the 1,000 largest. The others have 501 jobs waiting.")


@pytest.fixture
def refresh(settings, redis_server):
    """Gives the commands that Redis runs for the page of the queue `q`."""
    site, log = Site(settings, "", False), CommandLog(redis_server.client)
    visitor = create_app(site).test_client()

    def refresh():
        for _ in range(2):  # the first loads the scripts
            log.clear()
            assert visitor.get("/queue?queue=q").status_code == 200
        return [command for call in log.take(own=True) for command in call.commands]

    yield refresh
    site.store.close()


def test_a_refresh_costs_nothing_without_tenants_and_no_more_with_many(refresh, consumer, lpush):
    lpush(entry("a"))
    without = refresh()
    assert not [words for words in without if b"qwp:ten" in b" ".join(words)]
    assert not [words for words in without if words[0] in (b"HKEYS", b"ZSCAN")]
    worker, costs = consumer(), []
    for tenants in range(300), range(300, 10_000):
        lpush(*(job_of(number, str(number)) for number in tenants))
        worker.sort()
        costs.append(len(refresh()))
    assert len(without) < costs[0] == costs[1]
