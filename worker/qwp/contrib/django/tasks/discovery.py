"""Finding the project's tasks. Nothing is ever imported because a job or a record names it."""

import importlib
import logging
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from django.apps import apps
from django.conf import settings
from django.tasks import Task
from django.utils.module_loading import autodiscover_modules

from qwp.errors import summarize

log = logging.getLogger("qwp")

_USES_TASKS = re.compile(rb"django\.tasks|from django import .*\btasks\b")
_ALIAS = re.compile(rb"\btask +as +(\w+)")
_NEVER_IMPORTED = re.compile(r"tests?|test_.*|.*_tests?|conftest|migrations|__main__")
_NOT_SOURCE = "__pycache__", "locale", "media", "node_modules", "static", "templates"

_tasks: dict[str, "Task[..., Any]"] = {}  # by module_path
_searched = False


def remember(task: "Task[..., Any]") -> None:
    """Keep the task as it was declared, and not a copy that `using` has made."""
    known = _tasks.get(task.module_path)
    if known is None or known.func is not task.func:
        _tasks[task.module_path] = task


def find(path: str) -> "Task[..., Any] | None":
    if path not in _tasks and not _searched:
        find_all()
    return _tasks.get(path)


def find_all() -> dict[str, "Task[..., Any]"]:
    global _searched
    autodiscover_modules("tasks")
    for name in _modules_with_tasks():
        _import(name)
    # A task of another backend never reaches `remember`, yet `using(backend=...)` can send it here.
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            for value in list(vars(module).values()):
                if issubclass(type(value), Task):  # isinstance would evaluate a lazy object
                    _tasks.setdefault(value.module_path, value)
    _searched = True
    return dict(_tasks)


def _import(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:
        if apps.get_containing_app_config(name):
            raise
        # It may belong to an app that is not installed, whose models cannot be imported.
        log.warning("leaving out the tasks of %s: %s", name, summarize(error))


def _modules_with_tasks() -> Iterator[str]:
    """Django does not require the name tasks.py, so read the project's source for `@task`."""
    names: dict[Path, str] = {}
    for name, file in _source_files():
        names.setdefault(file.resolve(), name)  # if it has two names, its app knows the right one
    for file, name in sorted(names.items()):
        if name not in sys.modules and _declares_a_task(file.read_bytes()):
            yield name


def _declares_a_task(source: bytes) -> bool:
    """At its top level, by `@task` or `name = task(...)`, under whatever name it imports that."""
    if not _USES_TASKS.search(source):
        return False
    names = b"|".join([b"task", *_ALIAS.findall(source)])
    return bool(re.search(rb"(?m)^(@|\w+ *(:[^=\n]+)?= *)(\w+\.)*(%b)\b" % names, source))


def _source_files() -> Iterator[tuple[str, Path]]:
    for app in apps.get_app_configs():
        if not app.name.startswith("django."):
            yield from _files_of_package(app.name, Path(app.path))
    module = sys.modules.get(settings.SETTINGS_MODULE or "")
    if not (module and module.__file__):
        return
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    root, own_package = Path(module.__file__).parents[depth], module.__name__.partition(".")[0]
    if root == Path(sysconfig.get_path("purelib")):  # installed, so its neighbours are libraries
        yield from _files_of_package(own_package, root / own_package)
        return
    for entry in root.iterdir():
        if entry.name == "tasks.py":  # any other file beside manage.py may be a script
            yield "tasks", entry
        elif entry.name == own_package or _is_package(entry):
            yield from _files_of_package(entry.name, entry)


def _files_of_package(package: str, folder: Path) -> Iterator[tuple[str, Path]]:
    for entry in folder.glob("*"):
        if entry.suffix == ".py" and _may_import(entry.stem) and entry.is_file():
            yield f"{package}.{entry.stem}".removesuffix(".__init__"), entry
        elif (_is_package(entry) or _is_namespace(entry)) and not _links_back(entry):
            yield from _files_of_package(f"{package}.{entry.name}", entry)


def _is_package(entry: Path) -> bool:
    return _may_import(entry.name) and any(entry.glob("__init__.py"))  # False if it is unreadable


def _is_namespace(entry: Path) -> bool:
    """Python needs no __init__.py, and management/commands seldom has one."""
    return _may_import(entry.name) and entry.name not in _NOT_SOURCE and entry.is_dir()


def _links_back(folder: Path) -> bool:
    """Whether it is a link to a folder that it is in, which would lead round in a circle."""
    return folder.is_symlink() and any(
        above.resolve().is_relative_to(folder.resolve()) for above in folder.parents
    )


def _may_import(name: str) -> bool:
    return name.isidentifier() and not _NEVER_IMPORTED.fullmatch(name)
