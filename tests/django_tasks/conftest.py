"""These tests are the web process of project/. `make test-django` runs them."""

import copy
import json
import os
import sys
from pathlib import Path

import django
import pytest
from django.conf import settings as django_settings
from django.test import override_settings

PROJECT = Path(__file__).with_name("project")

assert django.VERSION >= (6, 0), "django.tasks needs Django 6.0: run `make test-django`"
sys.path.append(str(PROJECT))
os.environ.update(DJANGO_SETTINGS_MODULE="mysite.settings", PYTHONPATH=str(PROJECT))
django.setup()


@pytest.fixture(autouse=True)
def configure(redis_server):
    """Point our backends at the test's Redis. Call it to change the default backend further."""
    tasks, overrides = copy.deepcopy(django_settings.TASKS), []
    for alias in "default", "patient":
        tasks[alias].setdefault("OPTIONS", {})["redis_url"] = redis_server.url

    def configure(params=None, **options):
        default = tasks["default"] | {"OPTIONS": tasks["default"]["OPTIONS"] | options}
        overrides.append(override_settings(TASKS=tasks | {"default": default | (params or {})}))
        overrides[-1].enable()

    configure()
    yield configure
    for override in reversed(overrides):
        override.disable()


@pytest.fixture
def start(start_worker):
    return lambda *flags, **options: start_worker(
        "--handlers=qwp.contrib.django", *flags, **options
    )


@pytest.fixture
def work(start):
    """Run a worker until no job is left, and refresh the results."""

    def work(*results, flags=(), env=None):
        worker = start("--burst", *flags, env=env)
        assert worker.wait() == 0, worker.log
        for result in results:
            result.refresh()
        return worker

    return work


@pytest.fixture
def signals_of(tmp_path):
    """What the project's receiver has seen in workers."""

    def signals_of(result):
        file = tmp_path / "signals.jsonl"
        notes = map(json.loads, file.read_text().split("\n")[:-1] if file.exists() else [])
        return [note for note in notes if note["id"] == result.id]

    return signals_of
