"""The buffer and the table, against real servers."""

import random
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from select import select

import pytest
import trustme

from qwp.config.settings import load
from qwp.errors import SettingError
from qwp.telemetry import db_metrics
from qwp.telemetry.db_metrics_table import DatabaseError, Row, Table, connection_options
from tests.monitoring.database import only_mariadb, only_mysql
from tests.monitoring.samples import NOON, outcome
from tests.support.manual import block
from tests.support.wait import free_port, wait_until


class RecordingBuffer(db_metrics.DbMetricsBuffer):
    """Records its flushes and drops. By default it flushes only when told to."""

    def __init__(self, url, **options):
        self.flushes, self.drops = [], []
        options = {"url": url, "flush_every_seconds": 3600, **options}
        settings = load({f"db_metrics_{name}": value for name, value in options.items()}, {})
        super().__init__(settings, self.flushes.append, self.drops.append)

    def flush(self, *outcomes):
        before = len(self.flushes)
        self.record(outcomes)
        self.flush_soon()
        return wait_until(lambda: self.flushes[before:])[0]


@pytest.fixture
def buffer():
    made = []
    yield lambda url, **options: made.append(RecordingBuffer(url, **options)) or made[-1]
    for each in made:
        each.close()


def test_a_row_sums_its_utc_minute(database, buffer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        metrics = buffer(database.url)
        assert metrics.flush(outcome(), outcome(attempt=3, duration=1.5, finished_at=NOON + 29))
        assert metrics.flush(outcome(), outcome(finished_at=NOON + 30, status="failed_terminal"))
    time.tzset()
    columns = "minute_bucket, queue_name, job_name, system_id, status"
    sums = "events_count, duration_ms_total, attempts_total"
    assert database.select(f"{columns}, {sums}", "ORDER BY 1") == [
        (datetime(2026, 3, 1, 12, 0), "emails", "send", "768", "success", 3, 2000, 5),
        (datetime(2026, 3, 1, 12, 1), "emails", "send", "768", "failed_terminal", 1, 250, 1),
    ]


def test_the_manuals_query_finds_the_failing_system(database, buffer):
    query = block("docs/db-metrics.md", "sql")
    failed = outcome(status="failed_terminal", finished_at=time.time())
    assert buffer(database.url).flush(failed, failed, outcome(finished_at=time.time()))
    assert database.sql(query.replace("queue_metrics", "shop.queue_metrics")) == [("768", 2)]


@only_mariadb
def test_jobs_shorter_than_a_millisecond_still_add_up(database, buffer):
    assert buffer(database.url).flush(*[outcome(duration=0.0002)] * 1000)
    assert database.select("duration_ms_total") == [(200,)]


def test_jobs_with_no_system_id_share_one_row_across_flushes(database, buffer):
    metrics = buffer(database.url)
    for _ in range(3):
        assert metrics.flush(outcome(system_id=None), outcome(system_id=""), outcome())
    assert database.select("system_id, events_count", "ORDER BY 1") == [(None, 6), ("768", 3)]


def test_names_longer_than_their_columns_are_shortened_and_stay_distinct(database, buffer):
    fields = ("queue", "job_name", "system_id")
    long = [outcome(**{field: "📦" * 300 + end}) for field in fields for end in "ab"]
    assert buffer(database.url).flush(*long, *long, outcome(job_name="j" * 190))
    assert sorted(database.select("events_count")) == [(1,)] + [(2,)] * 6
    assert database.select("job_name", "WHERE events_count = 1") == [("j" * 190,)]


@pytest.mark.parametrize("system_id", ["768", None])
def test_names_that_the_collation_holds_equal_share_a_row(database, buffer, system_id):
    spellings = ("emails", "Emails", "émails", "emails ")
    assert buffer(database.url).flush(*(outcome(queue=q, system_id=system_id) for q in spellings))
    assert database.select("events_count, duration_ms_total") == [(4, 1000)]


def test_odd_text_and_absurd_attempts_are_stored(database, buffer):
    name = "'); DROP TABLE queue_metrics; -- %s \\ \0"
    odd = [outcome(job_name=name, system_id=None, attempt=10**30), outcome(attempt=-5)]
    assert buffer(database.url).flush(*odd)
    assert sorted(database.select("job_name")) == [(name,), ("send",)]


@only_mariadb
def test_it_flushes_by_time(database, buffer):
    buffer(database.url, flush_every_seconds=0.05).record([outcome()])
    wait_until(lambda: database.events() == 1)


@only_mariadb
def test_it_flushes_by_size_counting_rows_and_not_jobs(database, buffer):
    metrics = buffer(database.url, flush_max_items=3)
    metrics.record([outcome(system_id="1"), outcome(system_id="2")] * 50)
    assert database.events() == 0
    metrics.record([outcome(system_id="3")])
    wait_until(lambda: metrics.flushes)
    assert (metrics.flushes, database.events()) == ([True], 101)


@only_mariadb
def test_past_the_hard_limit_new_rows_are_dropped_and_counted(database, buffer, caplog):
    metrics = buffer(database.url, buffer_hard_limit=2500)
    assert metrics.flush(*[outcome(system_id=str(n)) for n in range(3000)] * 2)
    assert (database.events(), metrics.drops) == (5000, [1000])
    wait_until(lambda: "dropped 1000 outcomes" in caplog.text)


@only_mariadb
def test_what_is_recorded_during_a_flush_waits_for_the_next(database, buffer):
    metrics = buffer(database.url)
    with database.connect() as blocker:
        blocker.query("LOCK TABLES shop.queue_metrics WRITE")
        metrics.record([outcome()])
        metrics.flush_soon()
        wait_until(lambda: "metadata lock" in str(database.sql("SHOW PROCESSLIST")))
        metrics.record([outcome(attempt=2)])
    metrics.flush_soon()
    wait_until(lambda: database.select("events_count, attempts_total") == [(2, 3)])


def test_the_buffer_outlives_a_restart_of_the_server(database, buffer):
    metrics = buffer(database.url)
    assert metrics.flush(outcome())
    database.stop()
    try:
        assert not metrics.flush(outcome(), outcome(system_id=None))
    finally:
        database.start()
    wait_until(lambda: database.events() == 3)
    assert metrics.drops == []


def test_wait_timeout_between_flushes_costs_nothing(database, buffer):
    database.sql("SET GLOBAL wait_timeout = 3")
    try:
        metrics = buffer(database.url)
        assert metrics.flush(outcome())
        with database.connect() as idle:
            listed = f"SELECT 1 FROM information_schema.PROCESSLIST WHERE id = {idle.thread_id()}"
            wait_until(lambda: not database.sql(listed))
    finally:
        database.sql("SET GLOBAL wait_timeout = DEFAULT")
    assert metrics.flush(outcome())
    assert database.events() == 2


def test_a_missing_table_is_named_and_the_rows_wait_for_it(empty_database, buffer, caplog):
    metrics = buffer(empty_database.url)
    assert not metrics.flush(outcome())
    assert "the table queue_metrics does not exist" in caplog.text
    assert "qwp db-metrics --create" in caplog.text
    Table(empty_database.url).create()
    wait_until(lambda: empty_database.events() == 1)


def test_writers_that_race_for_the_same_new_rows_lose_and_double_nothing(database):
    writers, minutes = 6, 8
    barrier = threading.Barrier(writers, timeout=60)

    def write(seed):
        table, rng = Table(database.url), random.Random(seed)
        for minute in range(minutes):
            rows = [
                Row(f"2026-03-01 12:0{minute}:00", "q", job, system_id, "success", 1, 10, 1)
                for job in "abc"
                for system_id in (None, "1")
            ]
            barrier.wait()
            table.add(rng.sample(rows, len(rows)))

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(writers)))
    assert database.select("events_count") == [(writers,)] * (minutes * 6)


def relay(listener, port, cut_after=None):
    """Relay one connection, cutting it in place of the server's reply to `cut_after`."""
    listener.settimeout(60)
    with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
        cut = False
        while data := (source := select([client, server], [], [])[0][0]).recv(65536):
            if source is client:
                cut = cut_after is not None and cut_after in data
                server.sendall(data)
            elif cut:
                return
            else:
                client.sendall(data)


@only_mariadb
@pytest.mark.parametrize(("statement", "in_doubt"), [(b"INSERT", 0), (b"\x03COMMIT", 1)])
def test_a_lost_reply_never_counts_a_job_twice(database, buffer, statement, in_doubt):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        metrics = buffer(database.url_through(listener.getsockname()[1]))
        metrics.record([outcome()])
        metrics.flush_soon()
        relay(listener, database.port, cut_after=statement)
        wait_until(lambda: metrics.flushes)
        if not in_doubt:
            relay(listener, database.port)
        metrics.close()
    assert (database.events(), sum(metrics.drops)) == (1, in_doubt)
    assert metrics.flushes == ([False] if in_doubt else [False, True])


@only_mariadb
def test_rows_that_the_table_refuses_do_not_block_later_ones(database, buffer):
    database.sql("ALTER TABLE shop.queue_metrics MODIFY system_id VARCHAR(3)")
    metrics = buffer(database.url)
    assert not metrics.flush(outcome(system_id="1047"))
    assert metrics.flush(outcome())
    assert (database.events(), metrics.drops) == (1, [1])


@only_mariadb
def test_closing_gives_up_on_a_silent_server_and_says_so(database, buffer, caplog, monkeypatch):
    monkeypatch.setattr(db_metrics, "CLOSE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        metrics = buffer(database.url_through(silent.getsockname()[1]))
        metrics.record([outcome(), outcome()])
        metrics.close()
        assert (metrics.flushes, metrics.drops) == ([], [2])
    assert "stopping with 2 outcomes" in caplog.text


@only_mysql
def test_ssl_ca_verifies_the_server(database, tmp_path):
    assert Table(f"{database.url}?ssl_ca={database.ca_file}").create() is False
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with pytest.raises(DatabaseError, match="certificate verify failed"):
        Table(f"{database.url}?ssl_ca={tmp_path / 'other.pem'}").create()
    with pytest.raises(SettingError, match=r"absent\.pem"):
        Table(f"{database.url}?ssl_ca={tmp_path / 'absent.pem'}")


def test_an_absent_server_is_named_without_the_password(buffer, caplog):
    port = free_port()
    assert not buffer(f"mysql://app:hunter2@127.0.0.1:{port}/shop").flush(outcome())
    assert f"127.0.0.1:{port}/shop" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "",
        "db:3306/shop",
        "postgres://app:hunter2@db/shop",
        "mysql://app:hunter2@db",
        "mysql://app:hunter2@db:port/shop",
        "mysql://app:12/hunter2@db/shop",
        "mysql://app:hunter2#x@db/shop",
        "mysql://app:hunter2@db/shop?ssl-mode=REQUIRED",
    ],
)
def test_a_wrong_url_shows_the_right_form_and_no_password(url):
    with pytest.raises(SettingError, match="mysql://user:password@host:port/database") as error:
        Table(url)
    assert "hunter2" not in str(error.value)


def test_a_url_as_people_write_it():
    options = connection_options("mariadb://app:p@ss:w@[::1]/shop/?charset=utf8mb4")
    assert options == {
        "host": "::1",
        "port": 3306,
        "user": "app",
        "password": b"p@ss:w",
        "database": "shop",
    }


def test_without_pymysql_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(SettingError, match="the mysql extra"):
        Table("mysql://app@127.0.0.1/shop")
