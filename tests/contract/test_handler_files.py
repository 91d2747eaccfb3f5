"""What `--handlers` accepts, and what a handler receives."""

import json

import pytest

from tests.support.harness import entry


def test_a_map_in_a_module_takes_handlers_of_one_or_two_arguments(harness, qwp_cli):
    (harness.folder / "shop").mkdir()
    (harness.folder / "shop/jobs.py").write_text("""if True:
        import json

        class Simulation:
            @staticmethod
            def run(payload):
                print(json.dumps(payload))

        def both(payload, job=None):
            print(json.dumps([payload, job.id, job.queue, job.job, job.max_attempts, job.raw]))

        HANDLERS = {"one": Simulation.run, "two": both}
    """)
    second = entry("b", "two", payload={"n": 2}, tenant="eu")
    harness.redis.lpush("queue:q:pending", entry("a", "one", payload={"n": 1}), second)

    done = qwp_cli("worker", "--burst", "--handlers=shop.jobs")

    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"n": 1},
        [{"n": 2}, "b", "q", "two", 3, json.loads(second)],
    ]


def test_a_handler_that_changes_its_payload_is_retried_with_the_original(
    harness, client, start_worker
):
    client.push("q", "spoil", {"items": [1, 2]}, max_attempts=2)
    handlers = "HANDLERS = {'spoil': lambda payload: payload['items'].pop() / 0}"

    assert start_worker("--burst", handlers=handlers).wait() == 0

    assert harness.jobs("failed")[0]["payload"] == {"items": [1, 2]}


def test_a_handler_pushes_to_the_queues_of_its_workers_flags(harness, start_worker):
    harness.redis.rpush("shop:queue:q:pending", entry("a", "chain"))
    harness.redis.rpush("shop:queue:next:pending", entry("earlier"))
    handlers = "import qwp\nHANDLERS = {'chain': lambda payload: qwp.push('next', 'follow_up')}"
    flags = "--burst", "--queues=q", "--key-prefix=shop:", "--push-side=right"

    assert start_worker(*flags, handlers=handlers).wait() == 0

    waiting = map(json.loads, harness.redis.lrange("shop:queue:next:pending", 0, -1))
    assert [job["job"] for job in waiting] == ["ok", "follow_up"]


def test_a_file_saved_on_windows_and_named_like_a_standard_module_loads(harness, client, qwp_cli):
    source = "import queue\r\nHANDLERS = {'olá': lambda payload: queue.Queue()}\r\n"
    (harness.folder / "queue.py").write_bytes(source.encode("utf-8-sig"))
    client.push("q", "olá")

    assert qwp_cli("worker", "--burst", "--handlers=queue.py").returncode == 0

    assert client.processed_total("q") == 1


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("jobs.py", "import not_installed", "No module named 'not_installed' ("),
        ("jobs.py", "x = 1", "has no handlers"),
        ("jobs.py", "HANDLERS = {'a': 'Class::run'}", "cannot be called"),
        ("jobs.py", "HANDLERS = {7: lambda payload: 1}", "has the key 7"),
        ("jobs.py", "HANDLERS = {'a': lambda: 1}", "must take (payload) or (payload, job)"),
        ("jobs.py", "import qwp\nqwp.handler('a', timeout=301)(lambda p: 1)", "--job-timeout=300"),
        ("Handlers.php", "<?php return [];", "qwp.command"),
    ],
    ids=["import", "empty", "not callable", "name", "arguments", "timeout", "php"],
)
def test_unusable_handlers_are_refused_with_the_cause(harness, qwp_cli, name, source, cause):
    (harness.folder / name).write_text(source)

    done = qwp_cli("worker", "--burst", f"--handlers={name}")

    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (".", ". is a folder; name a file"),
        ("shop", "shop is a folder; name a file"),
        ("./shop/", "./shop/ is a folder; name a file"),
        (".jobs", "there is no file at"),
    ],
)
def test_what_is_neither_a_file_nor_a_module_is_refused(harness, qwp_cli, given, cause):
    (harness.folder / "shop").mkdir()
    (harness.folder / "shop/jobs.py").write_text("HANDLERS = {'a': print}")

    done = qwp_cli("worker", "--burst", f"--handlers={given}")

    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]


def test_a_handler_replaces_a_bundled_one_that_came_by_a_star_import(client, start_worker):
    client.push("q", "send_email_struct")
    handlers = """
        import qwp
        from qwp.builtin import *

        qwp.handler("send_email_struct")(lambda payload: None)
    """

    assert start_worker("--burst", handlers=handlers).wait() == 0

    assert client.processed_total("q") == 1
