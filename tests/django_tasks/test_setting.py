"""The TASKS setting, its system check, and the manual's example."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core import checks
from django.tasks import task_backends
from django.tasks.exceptions import InvalidTaskBackend
from shop import tasks

import qwp
from qwp.testing import capture_pushes
from tests.support.manual import Terminal, block


def test_a_good_setting_passes_the_checks_without_redis(redis_server):
    redis_server.stop()

    assert checks.run_checks() == []


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"OPTIONS": {"max_attempt": 2}}, "no option 'max_attempt'; there are max_attempts, keep"),
        ({"OPTIONS": {"concurrency": 2}}, "no option 'concurrency'"),
        ({"OPTIONS": {"max_attempts": 0}}, "max_attempts must be a whole number from 1"),
        ({"OPTIONS": {"max_attempts": True}}, "not True"),
        ({"OPTIONS": {"max_attempts": 2, "MAX_ATTEMPTS": 3}}, "max_attempts is given twice"),
        ({"OPTIONS": {"keep_result": "1h"}}, "from 1 to 31622400, not '1h'"),
        ({"OPTIONS": {"keep_result": 0}}, "keep_result must be"),
        ({"OPTIONS": {"redis_url": ["redis://:hunter2@localhost"]}}, "text or a number, not list"),
        ({"OPTIONS": {"redis_url": "http://:hunter2@localhost"}}, "redis://"),
        ({"OPTIONS": {"push_side": "up"}}, "left or right, not 'up'"),
        ({"OPTIONS": ["max_attempts"]}, "must be a dict, not list"),
        ({"LOCATION": "redis://:hunter2@localhost"}, "BACKEND, QUEUES, OPTIONS, not 'LOCATION'"),
    ],
)
def test_a_bad_setting_is_named_by_the_check_and_by_enqueue(configure, params, message):
    configure(params)

    [error] = checks.run_checks()
    with pytest.raises(InvalidTaskBackend) as raised:
        tasks.echo.enqueue()

    assert (error.id, error.level, error.msg) == ("qwp.E001", checks.ERROR, str(raised.value))
    assert error.msg.startswith("TASKS['default']") and message in error.msg
    assert "hunter2" not in error.msg


def test_queues_as_text_is_not_taken_for_letters(configure):
    configure({"QUEUES": "default"})

    with pytest.raises(InvalidTaskBackend, match="must be a list, not 'default'"):
        task_backends["default"]


def test_a_worker_does_not_start_with_a_bad_setting(start):
    worker = start(env={"MORE_OF_THE_DEFAULT_BACKEND": '{"OPTIONS": {"retries": 2}}'})

    assert worker.wait() == 1
    assert "TASKS['default']['OPTIONS']: there is no option 'retries'" in worker.log


@pytest.mark.parametrize(
    "options",
    [
        {"max_attempts": 2, "keep_result": 3600, "key_prefix": "shop:"},
        {"MAX_ATTEMPTS": " 2", "KEEP_RESULT": 3600.0, "KEY_PREFIX": "shop:"},
        {"max_attempts": "2", "keep_result": timedelta(hours=1), "key_prefix": "shop:"},
    ],
)
def test_options_as_people_write_them(configure, redis_server, options):
    configure(**options)

    tasks.echo.enqueue()

    job = json.loads(redis_server.client.lindex("shop:queue:default:pending", 0))
    assert (job["max_attempts"], job["keep_result"]) == (2, 3600)


def test_a_worker_warns_if_it_reads_another_place_than_the_setting_names(work, configure):
    configure(key_prefix="shop:")
    result = tasks.echo.enqueue()
    env = {"MORE_OF_THE_DEFAULT_BACKEND": '{"OPTIONS": {"key_prefix": "shop:"}}'}

    elsewhere = work(env=env)
    there = work(result, env=env, flags=["--key-prefix=shop:"])

    assert "with the key prefix 'shop:', and this worker reads" in elsewhere.log
    assert "TASKS['default'] enqueues" not in there.log
    assert result.status == "SUCCESSFUL"


def test_each_threads_backend_shares_the_connections(redis_server):
    tasks.echo.enqueue()
    before = redis_server.client.info()["total_connections_received"]

    for _ in range(10):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(tasks.echo.enqueue).result()

    assert redis_server.client.info()["total_connections_received"] == before


def test_a_disabled_queue_refuses_tasks(configure):
    configure(enabled=False)

    with pytest.raises(qwp.QueueDisabledError):
        tasks.echo.enqueue()


def test_capture_pushes_sees_tasks(redis_server):
    with capture_pushes() as pushes:
        tasks.echo.enqueue(word="tea")

    assert [(push.job, push.payload) for push in pushes] == [("shop.tasks.echo", {"word": "tea"})]
    assert redis_server.client.keys() == []


def test_the_manuals_example_in_a_new_project(redis_server, tmp_path):
    variables = {"QUEUE_REDIS_URL": redis_server.url, "PYTHONPATH": ""}
    run = Terminal(tmp_path, **variables).run
    run(
        f"{sys.executable} -m django startproject mysite . && mkdir shop", DJANGO_SETTINGS_MODULE=""
    )
    with (tmp_path / "mysite/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["shop"]\n' + block("docs/django.md", "python", "TASKS"))
    (tmp_path / "shop/tasks.py").write_text(block("docs/django.md", "python", "@task"))
    shell = f"{sys.executable} manage.py shell -v0 -c 'from shop.tasks import add; print(%s)'"

    result_id = run(shell % "add.enqueue(2, 3).id").strip()
    run(block("docs/django.md", "sh").strip() + " --burst")

    assert run(shell % f'add.get_result("{result_id}").return_value') == "5\n"
    assert "no issues" in run(f"{sys.executable} manage.py check")
