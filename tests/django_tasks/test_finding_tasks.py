"""A worker runs every task that the project declares, and nothing else."""

import json
import sys
import textwrap

import pytest
from django.tasks import default_task_backend, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from shop import tasks

NAMELESS = [lambda: None]
TASK = "from django.tasks import task\n\n@task\ndef run():\n    return __name__\n"
TRAP = "open('imported', 'w').close()\n"


@pytest.fixture
def project(tmp_path):
    """Write a project where the worker starts, and return its variables."""

    def project(files, backend="qwp.contrib.django.TaskBackend"):
        settings = f"INSTALLED_APPS = ['blog']\nTASKS = {{'default': {{'BACKEND': {backend!r}}}}}"
        for name, code in {
            "config/settings/prod.py": settings,
            "blog/__init__.py": "",
            **files,
        }.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_text(textwrap.dedent(code))
        return {"DJANGO_SETTINGS_MODULE": "config.settings.prod", "PYTHONPATH": ""}

    return project


def test_tasks_are_found_wherever_the_project_declares_them(project, work, client):
    files = {
        "tasks.py": TASK,
        "config/chores.py": TASK,
        "blog/feeds/__init__.py": TASK,
        "blog/feeds/rss.py": "from django import tasks\n@tasks.task()\ndef run(): return __name__",
        "blog/tasks.py": "from blog.feeds import task as job\n@job\ndef run(): return __name__",
        "blog/models.py": "import blog.tasks",  # so the backend is needed while Django is loading
        "lib/__init__.py": "",
        "lib/mail.py": TASK,
        "retired/__init__.py": "",
        "retired/tasks.py": f"import not_installed\n{TASK}",
        "script.py": TRAP + TASK,
        "blog/tests.py": TRAP + TASK,
        "blog/celery_work.py": TRAP + TASK.replace("django.tasks", "celery"),
    }
    modules = ["tasks", "config.chores", "blog.feeds", "blog.feeds.rss", "blog.tasks", "lib.mail"]
    ids = [client.push("default", f"{module}.run", keep_result=60) for module in modules]

    worker = work(env=project(files))

    assert [client.status(job_id).result for job_id in ids] == modules
    assert "leaving out the tasks of retired.tasks: ModuleNotFoundError" in worker.log
    assert not (worker.log_file.parent / "imported").exists()


def test_a_task_needs_no_init_file_and_no_particular_spelling(project, work, client, tmp_path):
    body = "def run(): return __name__\n"
    files = {
        "blog/management/commands/nightly.py": TASK,
        "blog/alias.py": f"from django.tasks import task as background\n@background\n{body}",
        "blog/typed.py": f"from django.tasks import Task, task\n{body}later: Task = task(run)",
        "blog/media/upload.py": TRAP + TASK,
    }
    env = project(files)
    (tmp_path / "blog/management/up").symlink_to("..")
    modules = ["blog.management.commands.nightly", "blog.alias", "blog.typed"]
    ids = [client.push("default", f"{module}.run", keep_result=60) for module in modules]

    work(env=env)

    assert [client.status(job_id).result for job_id in ids] == modules
    assert not (tmp_path / "imported").exists()


def test_a_subclass_of_the_backend_works_too(project, work, client):
    subclass = "from qwp.contrib.django import TaskBackend\nclass Ours(TaskBackend): pass"
    job_id = client.push("default", "blog.tasks.run", keep_result=60)

    work(env=project({"blog/backend.py": subclass, "blog/tasks.py": TASK}, "blog.backend.Ours"))

    assert client.status(job_id).result == "blog.tasks"


def test_without_the_backend_no_tasks_file_is_imported(project, work, tmp_path):
    files = {"blog/tasks.py": TRAP, "blog/jobs.py": "import qwp\nqwp.handler('a')(lambda p: p)"}

    work(env=project(files, "django.tasks.backends.dummy.DummyBackend"))

    assert not (tmp_path / "imported").exists()


def test_an_error_in_an_apps_tasks_stops_the_worker(project, start):
    worker = start(env=project({"blog/mail.py": f"import not_installed\n{TASK}"}))

    assert worker.wait() == 1
    assert "No module named 'not_installed'" in worker.log and "mail.py, line 1" in worker.log


def test_a_job_can_call_nothing_but_a_declared_task(work, client, tmp_path):
    names = ["shop.tasks.not_a_task", "os.mkdir", "shop.wipe.Path", "shop.tasks.echo.func"]
    ids = [client.push("default", name, {"*args": ["made"]}, 1, keep_result=60) for name in names]

    work()

    for job_id in ids:
        assert client.status(job_id).error.startswith("no handler for")
        with pytest.raises(TaskResultDoesNotExist, match="which is no task"):
            default_task_backend.get_result(job_id)
    assert not (tmp_path / "made").exists() and not (tmp_path / "wiped").exists()
    assert "shop.wipe" not in sys.modules


def test_any_producer_can_push_a_task(work, client, redis_server):
    from_php = {"id": "php", "job": "shop.tasks.with_context", "payload": {"word": "tea"}}
    redis_server.client.lpush("queue:default:pending", json.dumps(from_php))
    empty = {"id": "empty", "job": "shop.tasks.echo", "payload": [], "keep_result": 60}
    redis_server.client.lpush("queue:default:pending", json.dumps(empty))
    followed = client.push("default", "shop.tasks.echo", {"*args": [1], "a": 2}, keep_result=60)
    malformed = client.push("default", "shop.tasks.echo", {"*args": 1}, keep_result=60)

    work()

    assert client.processed_total("default") == 3
    assert tasks.echo.get_result("empty").return_value == [[], {}]
    assert tasks.echo.get_result(followed).return_value == [[1], {"a": 2}]
    [error] = tasks.echo.get_result(malformed).errors
    assert "an object of keyword arguments" in error.traceback


def test_keyword_arguments_are_the_payloads_fields(redis_server):
    tasks.echo.enqueue(1, system_id=768)

    job = json.loads(redis_server.client.lindex("queue:default:pending", 0))
    assert (job["job"], job["payload"]) == ("shop.tasks.echo", {"*args": [1], "system_id": 768})


def test_a_task_that_no_worker_could_find_is_refused():
    script = {"__name__": "__main__"}
    exec(TASK, script)

    with pytest.raises(InvalidTask, match="from a script or a shell"):
        script["run"].enqueue()
    with pytest.raises(InvalidTask, match="must have a name"):
        task(NAMELESS[0])
