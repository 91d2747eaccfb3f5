"""The limits on the dashboard's background tasks."""

import html
import re
import threading
import time

import pytest

from qwp.admin.pasted import unwrapped
from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from qwp.dashboard.waiting import waiting_pages
from qwp.dashboard.waiting.tasks import BULK_CHANGES, READS, BusyError, Task, Tasks
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.wait import wait_until


class Endless(Task):
    def __init__(self, lane=READS):
        super().__init__()
        self.lane = lane

    def _steps(self):
        while True:
            time.sleep(0.01)
            yield


@pytest.fixture
def tasks():
    tasks = Tasks()
    yield tasks
    tasks.shut_down()


def start(tasks, task):
    tasks.start(task)
    return task


def test_a_read_that_nobody_looks_at_stops_and_a_change_goes_on(tasks):
    change = start(tasks, Endless(BULK_CHANGES))
    read = start(tasks, Endless(READS._replace(unwatched_seconds=0.1)))
    assert read.wait(60)
    assert (read.status().state, change.status().state) == ("unwatched", "running")


def test_a_full_lane_refuses_and_leaves_the_others_free(tasks):
    first, _ = (start(tasks, Endless(BULK_CHANGES)) for _ in range(2))
    with pytest.raises(BusyError, match="limit for actions on many jobs: 2 at a time"):
        tasks.start(Endless(BULK_CHANGES))
    assert start(tasks, Endless()).running
    first.stop()
    assert first.wait(60)
    assert start(tasks, Endless(BULK_CHANGES)).running


def test_a_read_whose_page_was_left_gives_way_to_a_new_one(tasks):
    watched, left, also_watched = (start(tasks, Endless()) for _ in range(3))
    wait_until(lambda: left.unwatched_for() > 2)
    for task in watched, also_watched:
        tasks.get(task.id, Task)
    tasks.start(Endless())
    assert left.wait(60)
    assert [watched.running, also_watched.running] == [True, True]


def test_reads_that_cannot_stop_are_bounded_too(tasks):
    answered = threading.Event()

    class Hung(Task):
        def _steps(self):
            answered.wait(60)
            yield

    for _ in range(6):
        start(tasks, Hung()).stop()
    with pytest.raises(BusyError):
        tasks.start(Hung())
    answered.set()


def test_large_counts_are_forgotten_sooner(tasks):
    class Large(Task):
        jobs_kept = 1_000_000

        def _steps(self):
            yield

    counts = []
    for _ in range(8):
        counts.append(start(tasks, Large()))
        assert counts[-1].wait(60)
    assert tasks.all(Task) == counts[:1:-1]


def test_an_action_takes_only_the_jobs_that_a_count_could_keep(redis_server, settings, monkeypatch):
    monkeypatch.setattr(waiting_pages, "MOST_CHOSEN", 2100)
    fill(redis_server, "emails:pending", map(entry, range(2500)))
    site = Site(settings, password="", read_only=False)
    visitor = create_app(site).test_client()
    address = visitor.get("/waiting?queue=emails").location[1:]
    assert site.tasks.all(Task)[0].wait(60)
    page = visitor.get(address).text
    for words in "2,500 jobs", "One action takes 2,100 at most.", "Delete the first 2,100":
        assert words in page

    action, token = re.search(r'action="\.(/delete-waiting.*?)".*?value="(.*?)"', page).groups()
    visitor.post(html.unescape(action), data={"csrf": token})
    assert site.tasks.all(Task)[0].wait(60)
    assert ids_in(redis_server, "emails:pending") == [str(n) for n in range(2100, 2500)]
    site.store.close()


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("\u00a0 abc\u200b\n", "abc"),
        (' "abc", ', "abc"),
        ("`' abc '`", "abc"),
        ("\u201cacme ltd\u201d", "acme ltd"),
        ("o'brien'", "o'brien'"),
        ("a,", "a,"),
        ('"', '"'),
    ],
)
def test_pasted_text(pasted, meant):
    assert unwrapped(pasted) == meant
