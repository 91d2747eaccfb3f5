"""examples/django, from its own Dockerfile and pool.yaml, against MariaDB."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.support import images
from e2e.support.cluster import RESTRICTED, is_ready, until
from e2e.support.mariadb_pod import mariadb
from e2e.support.newsletter import FOLDER, Database, Site, addresses
from e2e.support.pools import edit, names, store, wait_ready

POOL = "newsletter"


@pytest.fixture
def database(ns):
    with ThreadPoolExecutor(1) as builder:  # the example is built while MariaDB is set up
        builder.submit(images.build, images.DJANGO)
        with mariadb(ns) as connection:
            builder.shutdown()
            database = Database(connection)
            database.create()
            yield database


@pytest.fixture
def site(ns, database):
    """The example's image again, migrating and then serving. It shares the pool's Secret."""
    login = {"DB_HOST": "mariadb", "DB_USER": "worker", "DB_PASSWORD": "worker"}
    ns.secret("django", login | {"DJANGO_SECRET_KEY": "for tests"})
    own = {"DB_USER": "site", "DB_PASSWORD": "site", "QUEUE_REDIS_URL": ns.redis.pool_url}
    container = {
        "name": "site",
        "image": ns.cluster.load(images.DJANGO),
        "command": ["sh", "-ec"],
        "args": ["python manage.py migrate; exec waitress-serve mysite.wsgi:application"],
        "envFrom": [{"secretRef": {"name": "django"}}],
        "env": [{"name": name, "value": value} for name, value in own.items()],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        "securityContext": RESTRICTED,
    }
    spec = {"containers": [container]}
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "site"}, "spec": spec})
    until(lambda: is_ready(ns.get("pods", "site")), "the site's pod")
    with ns.cluster.forward(ns.name, "pod/site", 8080) as forward:
        yield Site(forward.port)


def wait_processed(ns, count):
    with store(ns) as opened:

        def reached():
            queue = opened.snapshot([POOL]).queues[POOL]
            assert queue.failed_total == 0
            return queue.processed_total == count

        until(reached, f"{count} jobs to succeed")


def test_the_example_wakes_reconnects_and_continues_an_import_over_a_rollout(ns, site, database):
    ns.kubectl("apply", f"--filename={FOLDER / 'pool.yaml'}")
    ns.wait_idle(POOL)

    assert site.subscribe("first@example.com").status_code == 201
    until(lambda: database.served() == ["first@example.com"], "the first subscriber's jobs")
    edit(ns, POOL, scaling={"minReplicas": 1, "maxReplicas": 1})  # one pod, and the same throughout
    (pod,) = wait_ready(ns, POOL, 1)

    processed = 2
    for name in ("send_welcome", "look_up_company"):  # a `def` and an `async def`
        for drop in (False, True):
            if drop:
                assert database.kill_worker_connections() > 0
            ns.redis.push(POOL, name, {"subscriber_id": 1}, count=10, max_attempts=1)
            processed += 10
            wait_processed(ns, processed)

    emails = addresses(20_000)
    with database.recording_inserts() as inserted:
        with database.slow_inserts():
            site.upload("email", *emails)
            until(inserted, "the import to begin")
            edit(ns, POOL, env=[{"name": "RELEASE", "value": "2"}])
            until(lambda: pod not in names(ns.pods(POOL)), "the old pod to end")
            assert len(inserted()) < len(emails)
        wait_processed(ns, processed + 1)
        assert inserted() == emails
    assert database.sql("SELECT imported_at IS NOT NULL, error FROM newsletter_upload") == [(1, "")]
