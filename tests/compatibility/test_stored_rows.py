"""A release's queue_metrics table stays whole, and today's worker adds to its rows."""

import pytest

import qwp
from tests.compatibility.versions import PREFIX
from tests.monitoring.database import DatabaseServer

KEY = "queue_name, job_name, system_id, status"
COUNTS = "events_count, duration_ms_total, attempts_total"
# Too long for its column, so both versions must shorten it alike.
LONG_SYSTEM_ID = "ação-" * 20


@pytest.fixture(scope="module")
def database_server(tmp_path_factory):
    with DatabaseServer("mariadb", tmp_path_factory.mktemp("mariadb")) as server:
        yield server


@pytest.fixture
def database(database_server):
    database_server.sql("DROP DATABASE IF EXISTS shop")
    database_server.sql("CREATE DATABASE shop")
    return database_server


def test_todays_worker_adds_to_the_releases_rows(released, today, database, redis_server):
    url = f"--db-metrics-url={database.url}"

    def run_jobs(version, *queues):
        with qwp.Client(redis_server.url, key_prefix=PREFIX) as client:
            for queue in queues:
                for system_id in 768, None, LONG_SYSTEM_ID:
                    client.push(queue, "ok", {"system_id": system_id})
                client.push(queue, "fail", {"system_id": 768}, max_attempts=2)
        version.burst(f"--queues={','.join(queues)}", "--db-metrics-enabled", url)

    def totals():
        sums = "SUM(events_count), SUM(attempts_total)"
        rows = database.select(f"{KEY}, {sums}", f"WHERE queue_name = 'both' GROUP BY {KEY}")
        return {row[:4]: row[4:] for row in rows}

    released.qwp("db-metrics", "--create", url)
    run_jobs(released, "both", "earlier")
    one_round = totals()
    assert sorted(one_round.values()) == [(1, 1)] * 4 + [(1, 2)]
    # A row is for one minute, and today's worker may run in a later one. Copy the rows into those.
    database.sql(
        f"INSERT INTO shop.queue_metrics (minute_bucket, {KEY}, {COUNTS})"
        f" SELECT minute_bucket + INTERVAL later MINUTE, {KEY}, {COUNTS} FROM shop.queue_metrics,"
        " (SELECT 1 AS later UNION SELECT 2 UNION SELECT 3) AS minutes"
    )
    rows = database.select(f"id, minute_bucket, {KEY}, created_at", "ORDER BY id")
    untouched = database.select("*", "WHERE queue_name = 'earlier' ORDER BY id")
    before = totals()

    assert "already exists" in today.qwp("db-metrics", "--create", url)
    run_jobs(today, "both")

    assert database.select(f"id, minute_bucket, {KEY}, created_at", "ORDER BY id") == rows
    assert database.select("*", "WHERE queue_name = 'earlier' ORDER BY id") == untouched
    added = {
        key: (events - before[key][0], attempts - before[key][1])
        for key, (events, attempts) in totals().items()
    }
    assert added == one_round
