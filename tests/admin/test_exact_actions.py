"""A command changes the jobs that it asked about, and says what it did even if it is cut off."""

import signal

import pytest

from qwp.admin.failures import BulkChange, Filter
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import Selection
from qwp.config.settings import load
from qwp.errors import RedisUnavailableError
from qwp.store import Store
from qwp.store.connection import RedisConnection
from tests.support.choosing import choose
from tests.support.php_jobs import entry, fill
from tests.support.proxy import Proxy
from tests.support.pseudo_terminal import PseudoTerminal
from tests.support.wait import wait_until


class Jobs:
    def __init__(self, redis_server, kind):
        self._server, self._redis, self.kind = redis_server, redis_server.client, kind
        self._key = f"queue:emails:{kind}"

    def add(self, entries):
        if self.kind == "delayed":
            self._redis.zadd(self._key, dict.fromkeys(entries, 2**32))
        else:
            fill(self._server, f"emails:{self.kind}", entries)

    def take_one(self):
        (self._redis.zpopmin if self.kind == "delayed" else self._redis.rpop)(self._key)

    def all(self):
        read = self._redis.zrange if self.kind == "delayed" else self._redis.lrange
        return sorted(data.decode() for data in read(self._key, 0, -1))

    def count(self):
        return (self._redis.zcard if self.kind == "delayed" else self._redis.llen)(self._key)

    def deleting(self, store, outcome):
        if self.kind == "failed":
            return BulkChange("failed", "delete", lambda _: True, outcome).run(store)
        selection = Selection(store, "emails", self.kind, Filter())
        return selection.change(selection.walk(), "delete", outcome, choose(selection))


@pytest.fixture(params=["pending", "delayed", "failed"])
def jobs(request, redis_server):
    return Jobs(redis_server, request.param)


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


def test_jobs_that_come_after_the_question_are_spared(jobs, redis_server):
    jobs.add(map(entry, "bcd"))
    command = jobs.kind, "delete", "emails", "--job=send_invoice"
    assert PseudoTerminal(redis_server.url, *command).finish("n\n")[0] == 1
    assert jobs.count() == 3

    terminal = PseudoTerminal(redis_server.url, *command)
    terminal.wait_for(f"Delete 3 {jobs.kind} jobs of emails for good?")
    jobs.take_one()
    jobs.add(later := [entry("a"), entry("e")])
    code, shown = terminal.finish("y\n")

    assert (code, jobs.all()) == (0, later)
    assert f"Deleted 2 {jobs.kind} jobs of emails." in shown
    assert "1 job had moved meanwhile." in shown


def test_reclaim_spares_a_job_that_php_starts_after_the_question(redis_server):
    processing = Jobs(redis_server, "processing")
    processing.add(map(entry, "ab"))
    terminal = PseudoTerminal(redis_server.url, "reclaim", "emails")
    terminal.wait_for("Requeue 2 jobs?")
    processing.take_one()
    processing.add(started := [entry("c")])
    assert "Moved 1 job" in terminal.finish("y\n")[1]
    assert processing.all() == started


@pytest.mark.parametrize("lost", [1, 2], ids=["answered again", "never answered"])
def test_a_reply_that_is_lost(jobs, proxy, monkeypatch, lost):
    jobs.add([entry("twin")] * 3000 if jobs.kind != "delayed" else map(entry, range(3000)))
    store, outcome = (
        Store(load({"redis_url": proxy.url}, environ={})),
        ActionOutcome("delete", "emails"),
    )
    steps, send = jobs.deleting(store, outcome), RedisConnection._send
    next(steps)
    before = outcome.done

    def losing_replies_to_changes(self, connection, command, meanwhile):
        proxy.drop_replies(b'"sender"' in command and proxy.dropped < lost)
        return send(self, connection, command, meanwhile)

    monkeypatch.setattr(RedisConnection, "_send", losing_replies_to_changes)
    if lost == 1:
        list(steps)
        assert (outcome.done, outcome.in_doubt, jobs.count()) == (3000, 0, 0)
    else:
        with pytest.raises(RedisUnavailableError):
            list(steps)
        assert (outcome.done, outcome.in_doubt) == (before, 3000 - before - jobs.count())
        assert f"unknown what became of {before:,} more jobs" in " ".join(outcome.cut_off())
    assert proxy.dropped == lost
    store.close()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_delete_that_is_stopped_says_how_far_it_got(jobs, proxy, stop):
    jobs.add(map(entry, range(6000)))
    proxy.limit_bandwidth(8)
    terminal = PseudoTerminal(proxy.url, jobs.kind, "delete", "emails", "--yes")
    wait_until(lambda: jobs.count() < 5000)
    terminal.process.send_signal(stop)
    code, shown = terminal.finish()

    assert code == 1
    assert "Stopped before the end. Deleted " in shown
    assert "/6000" in shown  # the progress bar
    assert 0 < int(shown.split("Deleted ")[1].split()[0].replace(",", "")) <= 6000 - jobs.count()
