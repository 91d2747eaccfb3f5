"""Which jobs the Failed page finds, and which its buttons take after the list has changed."""

import html
import re

import pytest

from qwp.dashboard.app import create_app
from qwp.dashboard.failed.failed_actions import MOST_TICKS
from qwp.dashboard.failed.failure_index import FailureIndex
from qwp.dashboard.site import Site
from tests.support.php_jobs import entry, fill, ids_in

KEY = "queue:emails:failed"


class Visitor:
    def __init__(self, site):
        self.site, self.client = site, create_app(site).test_client()

    def open(self, parameters=""):
        self.site.store.queues.discover()
        self.page = self.client.get(f"/failed?queue=emails&{parameters}").text
        return self.page

    def link(self, name):
        return html.unescape(re.search(rf'"\.(/{name}\?.*?)"', self.page)[1])

    def post(self, path, **form):
        form["csrf"] = re.search(r'name="csrf" value="(.+?)"', self.page)[1]
        return html.unescape(self.client.post(path, data=form, follow_redirects=True).text)

    def delete_all(self):
        return self.post(self.link("delete-all"))


@pytest.fixture
def visitor(settings):
    site = Site(settings, "", False)
    yield Visitor(site)
    site.store.close()


def test_delete_all_spares_a_later_copy_of_a_counted_job(visitor, redis_server):
    jobs = [*map(entry, "ab")]
    fill(redis_server, "emails:failed", jobs)
    visitor.open()
    fill(redis_server, "emails:failed", [entry("late"), *jobs])
    assert "Deleted 2 jobs of emails." in visitor.delete_all()
    assert ids_in(redis_server, "emails:failed") == ["late", "a", "b"]


@pytest.mark.parametrize("retried", range(3))
def test_delete_all_spares_a_job_that_was_retried_and_failed_again(visitor, redis_server, retried):
    jobs = [*map(entry, "abc")]
    fill(redis_server, "emails:failed", jobs)
    visitor.open()
    redis_server.client.lrem(KEY, 1, jobs[retried])
    fill(redis_server, "emails:failed", [entry("late"), jobs[retried]])
    assert "Deleted 2 jobs of emails. 1 job had moved meanwhile." in visitor.delete_all()
    assert ids_in(redis_server, "emails:failed") == ["late", "abc"[retried]]


def test_delete_all_takes_what_was_counted_as_jobs_cross_the_limit(visitor, redis_server):
    visitor.site.index = FailureIndex(visitor.site.store, limit=3)
    jobs = [*map(entry, "abcde")]
    fill(redis_server, "emails:failed", jobs)
    visitor.open()
    fill(redis_server, "emails:failed", map(entry, "fg"))  # they push c and d out
    assert "Deleted 3 jobs of emails." in visitor.delete_all()
    assert ids_in(redis_server, "emails:failed") == [*"abfg"]

    visitor.open()
    redis_server.client.lpop(KEY)  # that brings a in
    assert "Deleted 2 jobs of emails." in visitor.delete_all()
    assert ids_in(redis_server, "emails:failed") == ["a"]


def test_delete_all_is_refused_once_the_count_is_forgotten(visitor, redis_server):
    fill(redis_server, "emails:failed", [entry("a")])
    visitor.open()
    visitor.site.index = FailureIndex(visitor.site.store)
    assert re.search(r'"notice bad".*nothing was done', visitor.delete_all())
    assert ids_in(redis_server, "emails:failed") == ["a"]


def test_a_search_for_an_id_does_not_turn_into_one_for_an_error(visitor, redis_server):
    fill(redis_server, "emails:failed", [entry("p1"), entry("child", last_error="p1 failed")])
    visitor.open("search=p1")
    redis_server.client.rpop(KEY)
    assert "Deleted 0 jobs" in visitor.delete_all()
    assert ids_in(redis_server, "emails:failed") == ["child"]


@pytest.mark.parametrize(
    ("search", "found"), [("503", ["b"]), ("503A", ["503abcdef0"]), ("503abcde", ["503abcdef0"])]
)
def test_the_start_of_an_id_is_found_but_not_by_chance(visitor, redis_server, search, found):
    fill(redis_server, "emails:failed", [entry("503abcdef0"), entry("b", last_error="HTTP 503")])
    assert re.findall(r'"Retry (\w+)"', visitor.open(f"search={search}")) == found


def test_a_job_that_is_not_here_leads_to_the_search(visitor, redis_server):
    fill(redis_server, "emails:failed", [entry("a&b")])
    assert 'href="./search?q=x%26y"' in visitor.open("search=x%26y")

    visitor.open()
    job_page = visitor.link("job")
    redis_server.client.rpoplpush(KEY, "queue:emails:exhausted")
    assert "has moved from failed to exhausted" in visitor.client.get(job_page).text
    redis_server.client.delete("queue:emails:exhausted")
    assert 'href="./search?q=a%26b"' in visitor.client.get(job_page).text
    fill(redis_server, "emails:failed", [entry("a&b", last_error="again")])
    assert "a job with the same id" in visitor.client.get(job_page).text


def test_every_tick_counts_up_to_the_limit(visitor, redis_server):
    fill(redis_server, "emails:failed", [*map(entry, range(700)), *[entry("twin")] * 301])
    keys = [
        key
        for page in range(1, 42)
        for key in re.findall(r'name="key" value="(.+?)"', visitor.open(f"page={page}"))
    ]
    assert "At most 1,000 jobs" in visitor.post("/delete?queue=emails", key=keys)
    assert "Deleted 1,000 jobs" in visitor.post("/delete?queue=emails", key=keys[:MOST_TICKS])
    assert ids_in(redis_server, "emails:failed") == ["0"]
