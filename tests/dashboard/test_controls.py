"""What Pause, Resume and Restart do and say, also when Redis is cut off."""

import logging
import re

import pytest

from qwp.config.settings import load
from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from tests.dashboard.heartbeats import add_workers, restarting
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


@pytest.fixture
def site(proxy, client):
    client.push("emails", "quick")
    site = Site(load({"redis_url": proxy.url}, environ={}), "", False)
    yield site
    site.store.close()


@pytest.fixture
def visitor(site):
    return create_app(site).test_client()


@pytest.fixture
def send(visitor):
    csrf = re.search(r'name="csrf" value="(.+?)"', visitor.get("/").text)[1]
    return lambda path, **form: visitor.post(path, data={"csrf": csrf, **form})


@pytest.fixture
def post(visitor, send, caplog):
    """Returns the notice's tone and text, having checked that the log has the same."""
    caplog.set_level(logging.INFO, "qwp")

    def post(path, **form):
        caplog.clear()
        assert send(path, **form).status_code == 303
        with visitor.session_transaction() as session:
            [(tone, text)] = session.pop("_flashes")
        assert text in caplog.text
        return tone, text

    return post


@pytest.fixture
def lose_replies(proxy, monkeypatch):
    """From its call number `after` on, a method of the store reaches Redis but hears nothing."""

    def lose_replies(owner, method, after=0):
        real, calls = getattr(owner, method), []

        def cut_off(*arguments):
            proxy.drop_replies(len(calls) >= after)
            calls.append(arguments)
            return real(*arguments)

        monkeypatch.setattr(owner, method, cut_off)

    return lose_replies


def test_a_pause_that_changes_nothing_says_so(post, store):
    assert post("/resume?queue=emails") == ("warn", "emails was not paused.")
    assert post("/pause?queue=emails") == ("good", "Paused emails. Running jobs will finish.")
    assert post("/pause?queue=emails") == ("warn", "emails was already paused.")
    assert post("/pause?queue=e") == ("bad", "There is no queue named e, so nothing was paused.")
    assert not store.snapshot(["e"]).queues["e"].paused


def test_a_queue_that_was_paused_before_its_first_job_can_be_resumed(post, store):
    store.queues.set_paused("future", True)
    assert post("/resume?queue=future") == ("good", "Resumed future.")


def test_a_pause_that_is_sent_twice_is_still_this_visitors(post, site, monkeypatch):
    send = site.store.queues.set_paused
    monkeypatch.setattr(site.store.queues, "set_paused", lambda *what: send(*what) and send(*what))
    assert post("/pause?queue=emails")[0] == "good"


def test_without_redis_restart_all_asks_none(post, redis_server):
    redis_server.stop()
    tone, text = post("/restart-all", workers="a")
    assert tone == "bad"
    assert text.startswith("Stopped after asking 0 of 1 worker to restart. Redis")


def test_restart_says_what_it_found(post, redis_server, store):
    add_workers(redis_server, "a", "b")
    assert post("/restart?worker=") == ("warn", "That worker is no longer running.")
    assert post("/restart?worker=a") == ("good", "Asked a to restart.")
    assert post("/restart?worker=a") == ("warn", "a is already restarting.")
    assert restarting(store) == {"a"}


def test_restart_all_restarts_those_that_it_names_or_else_all(post, redis_server, store):
    add_workers(redis_server, "a", "b", "c")
    assert post("/restart-all", workers="") == ("warn", "Asked 0 workers to restart.")
    partly = "Asked 1 worker to restart. 1 worker had stopped meanwhile."
    assert post("/restart-all", workers="a gone a") == ("warn", partly)
    assert restarting(store) == {"a"}
    assert post("/restart-all") == ("good", "Asked 3 workers to restart.")
    assert restarting(store) == {"a", "b", "c"}


def test_restart_all_says_how_far_it_got(post, redis_server, site, store, lose_replies):
    add_workers(redis_server, *"abcde")
    lose_replies(site.store.workers, "restart", after=2)
    tone, text = post("/restart-all", workers="a b c d e")
    assert tone == "bad"
    assert text.startswith(
        "Stopped after asking 2 of 5 workers to restart. It is unknown whether one more was asked."
    )
    assert restarting(store) == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("path", "part", "method"),
    [("/pause?queue=emails", "queues", "set_paused"), ("/restart?worker=a", "workers", "restart")],
)
def test_a_change_whose_reply_is_lost_is_called_unknown(
    send, site, redis_server, lose_replies, caplog, path, part, method
):
    add_workers(redis_server, "a")
    lose_replies(getattr(site.store, part), method)
    assert "unknown whether" in send(path).text
    assert f"unknown whether {path} was done" in caplog.text
