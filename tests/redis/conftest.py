import contextlib

import pytest

import qwp
from qwp.admin.failures import Filter
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import Selection
from qwp.config.settings import load
from qwp.store import Store
from tests.support.choosing import choose
from tests.support.redis_cluster import RedisCluster
from tests.support.wait import wait_until

HANDLERS = """
    def fail(payload):
        raise ValueError("as asked")

    HANDLERS = {"succeed": lambda payload: None, "fail": fail}
"""


@pytest.fixture
def start_node(tmp_path):
    """Start a cluster of one node, which serves every slot."""
    with contextlib.ExitStack() as stack:

        def start(*options):
            return stack.enter_context(RedisCluster(tmp_path, 1, *options)).nodes[0]

        yield start


@pytest.fixture
def connect(start_worker):
    """Start a worker and make a client, both with these settings. Returns (worker, client)."""
    clients = []

    def start(*flags, **settings):
        variables = {f"QUEUE_{name.upper()}": str(value) for name, value in settings.items()}
        clients.append(qwp.Client(**settings))
        return start_worker(*flags, handlers=HANDLERS, env=variables), clients[-1]

    yield start
    for client in clients:
        client.close()


def run_early_and_delete(client, settings):
    client.push("waiting", "succeed", delay_seconds=900)
    with contextlib.closing(Store(load(settings, environ={}))) as store:
        for kind, action in ("delayed", "run"), ("pending", "delete"):
            jobs, outcome = (
                Selection(store, "waiting", kind, Filter()),
                ActionOutcome(action, "waiting"),
            )
            list(jobs.change(jobs.walk(), action, outcome, choose(jobs)))
            assert outcome.done == 1


def follow_a_batch(client):
    then = "followed", "succeed"
    batch_id = client.push_batch("followed", "succeed", [{}] * 2, delay_seconds=0.2, then=then)
    assert client.wait(f"{batch_id}-then").state == "succeeded"
    assert client.cancel(batch_id) == "too_late"


@pytest.fixture
def run_jobs_every_way(connect):
    """Take jobs down every path: run, delay, retry, fail, requeue, exhaust, follow, delete.

    Returns the worker's log.
    """

    def run(**settings):
        worker, client = connect(
            *("--auto-retry-failed=1", "--failed-retry-every=0.1", "--failed-retry-delay=0"),
            *("--failed-retry-max-requeues=1", "--rate-limit=q=1000/s", "--max-len=100"),
            **settings,
        )
        client.push("q", "succeed", unique_key="once")
        client.push("q", "succeed", delay_seconds=0.1)
        client.push("q", "fail", max_attempts=2)
        wait_until(lambda: client.exhausted_total("q") and client.processed_total("q") == 2)
        assert (client.failed_total("q"), client.exhausted_total("q")) == (2, 1)
        follow_a_batch(client)
        assert worker.stop() == 0
        assert "cannot " not in worker.log
        run_early_and_delete(client, settings)
        return worker.log

    return run
