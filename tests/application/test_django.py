"""Setting Django up, however it is imported. test_django_example.py has a whole project."""

import sys
import textwrap

import django
import pytest

from tests.support.manual import Terminal

PROJECT = {
    "settings.py": """
        INSTALLED_APPS = ["shop", "plain"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
        DATABASES["default"]["TEST"] = {"NAME": "test.sqlite3"}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
    """,
    "plain/__init__.py": "",
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models
        from qwp.contrib.django import push_on_commit

        class Order(models.Model):
            def ship(self):
                return push_on_commit("q", "count", {"order": self.pk})
    """,
    "shop/jobs.py": """
        import qwp
        from shop.models import Order

        @qwp.handler("count")
        def count(payload):
            return Order.objects.count()

        qwp.handler("name")(lambda payload: print("the model is", Order._meta.label))
    """,
    "shop/tests.py": """
        import qwp
        from django.db import transaction
        from django.test import TestCase
        from qwp.contrib.django import push_on_commit
        from qwp.testing import capture_pushes, run_handler
        from shop.jobs import count
        from shop.models import Order

        class Jobs(TestCase):
            def test_the_tests_transaction_survives_a_job(self):
                Order.objects.create()
                assert run_handler(count) == Order.objects.count() == 1

            def test_what_is_pushed_is_the_payload_as_it_was(self):
                with capture_pushes() as pushes, self.captureOnCommitCallbacks(execute=True):
                    push_on_commit("q", "count", payload := {"n": 1})
                    payload["n"] = 2
                    assert pushes == []
                assert [push.payload for push in pushes] == [{"n": 1}]

            def test_an_invalid_job_rolls_the_transaction_back(self):
                with self.assertRaises(qwp.InvalidJobError), transaction.atomic():
                    push_on_commit("q", "count", {"order": Order.objects.create()})
                assert Order.objects.count() == 0
    """,
}


@pytest.fixture
def project(tmp_path):
    for name, code in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(code))
    return {"DJANGO_SETTINGS_MODULE": "settings"}


@pytest.mark.parametrize(
    "handlers",
    [
        None,
        "import qwp.contrib.django\nfrom shop.models import Order",
        "import django\ndjango.setup()",  # the models import us, while Django is loading
    ],
)
def test_a_worker_finds_each_apps_jobs(project, start_worker, client, handlers):
    client.push("q", "name")
    flags = [] if handlers else ["--handlers=qwp.contrib.django"]

    worker = start_worker("--burst", *flags, handlers=handlers, env=project)

    assert worker.wait() == 0
    assert "the model is shop.Order" in worker.log


@pytest.mark.parametrize(
    ("module", "message"),
    [("", "needs DJANGO_SETTINGS_MODULE"), ("missing", "No module named 'missing'")],
)
def test_settings_that_cannot_be_found_are_named(start_worker, module, message):
    worker = start_worker("--handlers=qwp.contrib.django", env={"DJANGO_SETTINGS_MODULE": module})

    assert worker.wait() == 1
    assert message in worker.log


def test_an_error_in_a_jobs_file_is_not_hidden(project, start_worker, tmp_path):
    (tmp_path / "plain/jobs.py").write_text("import not_installed")

    worker = start_worker("--handlers=qwp.contrib.django", env=project)

    assert worker.wait() == 1
    assert "No module named 'not_installed'" in worker.log


def test_djangos_own_test_cases_can_run_handlers(project, tmp_path):
    output = Terminal(tmp_path, **project).run(f"{sys.executable} -m django test shop")

    assert "Ran 3 tests" in output


def test_a_thread_keeps_its_cache_client_from_job_to_job(app, client, redis_server):
    code = """
        from django.conf import settings
        from django.core.cache import cache, caches
        import qwp.contrib.django

        backend = "django.core.cache.backends.redis.RedisCache"
        default = {"BACKEND": backend, "LOCATION": os.environ["QUEUE_REDIS_URL"]}
        settings.configure(CACHES={"default": default, "broken": {"BACKEND": "no.Such"}})
        kept = []

        qwp.on_startup(lambda: cache.set("key", "value"))

        @qwp.handler("read")
        def read(payload):
            kept.append(caches["default"])
            note("read", cache.get("key"), threading.get_ident(), id(caches["default"]))
    """
    client.push_many("q", "read", [{}] * 30)

    app.run(code, "--concurrency=4")

    values, threads, backends = zip(*app.notes("read"), strict=True)
    assert values == ("value",) * 30
    assert len(set(zip(threads, backends, strict=True))) == len(set(threads)) == len(set(backends))


def test_a_variable_that_the_settings_lack_is_shown_at_its_line(project, start_worker, tmp_path):
    (tmp_path / "settings.py").write_text("import os\nSECRET_KEY = os.environ['SHOP_SECRET']")

    worker = start_worker("--handlers=qwp.contrib.django", env=project)

    assert worker.wait() == 1
    assert f"KeyError: 'SHOP_SECRET' ({tmp_path}/settings.py, line 2)" in worker.log


def test_a_job_pushed_on_commit_has_its_record_from_then_on(project, tmp_path, redis_server):
    (tmp_path / "push.py").write_text(
        "import qwp\n"
        "from django.db import transaction\n"
        "from qwp.contrib.django import push_on_commit\n"
        "with transaction.atomic():\n"
        "    job_id = push_on_commit('q', 'count', keep_result=60)\n"
        "    print(qwp.status(job_id).state)\n"
        "print(qwp.status(job_id).state)"
    )
    terminal = Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url, **project)

    assert terminal.run(f"{sys.executable} push.py").split() == ["unknown", "pending"]


def test_the_backend_for_tasks_says_which_django_it_needs(tmp_path):
    (tmp_path / "load.py").write_text(
        "import qwp.contrib.django\n"
        "try: print(qwp.contrib.django.TaskBackend.__name__)\n"
        "except ImportError as error: print(error)"
    )

    output = Terminal(tmp_path).run(f"{sys.executable} load.py")

    too_old = f"qwp.contrib.django.TaskBackend needs Django 6.0, not {django.get_version()}"
    assert output.strip() == (too_old if django.VERSION < (6, 0) else "TaskBackend")
