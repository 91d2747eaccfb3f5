import json
import os

SECRET_KEY = "test"
INSTALLED_APPS = ["django.contrib.contenttypes", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
TIME_ZONE = "Asia/Tokyo"
TASKS = {
    "default": {"BACKEND": "qwp.contrib.django.TaskBackend", "QUEUES": ["default", "emails"]},
    "patient": {"BACKEND": "qwp.contrib.django.TaskBackend", "OPTIONS": {"max_attempts": 3}},
    "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
}
TASKS["default"] |= json.loads(os.environ.get("MORE_OF_THE_DEFAULT_BACKEND", "{}"))
