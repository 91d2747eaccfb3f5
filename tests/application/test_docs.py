"""The code and commands of the pages on hooks, tracing and Celery, run as they stand."""

import pytest

from tests.application.receiver import Receiver
from tests.support.manual import Terminal, block, unpack


@pytest.fixture
def shell(redis_server, tmp_path):
    return Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url).run


def test_hooks(shell, tmp_path):
    output = shell(unpack("docs/hooks.md", tmp_path))
    assert "giving up on order 12: tenant 768 has no carrier" in output
    unpack("docs/testing.md", tmp_path)
    assert "2 passed" in shell("python -m pytest -p no:cacheprovider test_app.py")


def test_coming_from_celery(shell, tmp_path, harness):
    output = shell(unpack("docs/celery.md", tmp_path))
    assert "charged order 7 on attempt 1" in output
    assert "charge failed: no such order" in output
    [(job, _)] = harness.delayed("billing")
    assert (job["payload"], job["max_attempts"]) == ({"order_id": 8}, 5)


def test_tracing(app, tmp_path, redis_server):
    unpack("docs/tracing.md", tmp_path)
    redis_server.client.lpush("queue:q:pending", block("docs/tracing.md", "json"))
    code = """
        import traced
        from opentelemetry import trace

        @qwp.handler("send_invoice")
        def send_invoice(payload):
            raise qwp.PermanentError(f"{trace.get_current_span().get_span_context().trace_id:032x}")
    """
    with Receiver() as receiver:
        app.run(code, env=receiver.variables)

    [event] = receiver.events
    assert event["exception"]["values"][-1]["value"] == "0af7651916cd43dd8448eb211c80319c"
