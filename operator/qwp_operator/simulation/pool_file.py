"""Reads the pool to simulate from a manifest, with the checks that the API server would make."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from qwp.config import settings
from qwp.errors import SettingError
from qwp_operator.spec import KIND, Json, Model, Pool, Spec, read_pool

# A simulation needs none of these, so a manifest may leave them out.
_OPTIONAL = {"image": "simulated", "queues": ["*"], "redis": {}}


class _Variable(Model, frozen=True, forbid_unknown_fields=True):
    name: str
    value: Any = None
    value_from: Json | None = None


class _VariableSource(Model, frozen=True, forbid_unknown_fields=True):
    prefix: str | None = None
    config_map_ref: Json | None = None
    secret_ref: Json | None = None


class _Container(Model, frozen=True):
    name: str
    env: tuple[_Variable, ...] = ()


class _PodSpec(Model, frozen=True):
    containers: tuple[_Container, ...] = ()


class _Template(Model, frozen=True):
    spec: _PodSpec = _PodSpec()


class _PodFields(Model, frozen=True):
    """The parts that `Spec` leaves to Kubernetes to check, as far as the operator reads them."""

    env: tuple[_Variable, ...] = ()
    env_from: tuple[_VariableSource, ...] = ()
    template: _Template = _Template()


def read_pool_file(path: Path) -> Pool:
    """The file may hold other objects too."""
    try:
        documents = [one for one in yaml.safe_load_all(path.read_bytes()) if isinstance(one, dict)]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # Its own text quotes the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f": {problem} in line {mark.line + 1}" if mark else ""
        raise SettingError(f"it is not valid YAML{where}") from None
    objects = [item for one in documents for item in _items(one)]
    specs = [one.get("spec") for one in objects if one.get("kind") == KIND]
    if len(specs) != 1:
        raise SettingError(f"it must hold one {KIND}, and holds {len(specs)}")
    if not isinstance(specs[0], dict):
        raise SettingError("the pool has no spec")

    given = _checked_fields(specs[0], inspect.type_info(Spec), "spec")
    try:
        env = msgspec.convert(given, _PodFields).env
    except msgspec.ValidationError as error:
        raise SettingError(str(error).replace("`$", "`spec")) from None
    metadata = {"namespace": "simulated", "name": "simulated", "uid": "", "generation": 1}
    pool = read_pool({"metadata": metadata, "spec": _OPTIONAL | given})
    spec, scaling = pool.spec, pool.spec.scaling
    if scaling.min_replicas > scaling.max_replicas:
        raise SettingError("scaling.maxReplicas must be at least minReplicas")
    if not spec.enabled or (scaling.max_replicas if spec.replicas is None else spec.replicas) == 0:
        raise SettingError("the pool is disabled or may have no pods, so no job would ever start")
    variables = {one.name: str(one.value) for one in env if one.value is not None}
    no_tenants = {"tenant_concurrency": (), "tenant_rate_limit": ()}  # a trace names none
    return replace(pool, settings=settings.load(pool.given | no_tenants, environ=variables))


def _items(document: Json) -> list[Json]:
    items = document.get("items")  # as `kubectl get` writes several
    return (
        [one for one in items if isinstance(one, dict)] if isinstance(items, list) else [document]
    )


def _checked(value: object, kind: inspect.Type | None, path: str) -> object:
    if isinstance(kind, inspect.Metadata):
        return _checked(value, kind.type, path)
    if isinstance(kind, inspect.UnionType):  # a type or None
        return _checked(value, kind.types[0], path)
    if isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        return [_checked(item, kind.item_type, f"{path}[{n}]") for n, item in enumerate(value)]
    if isinstance(kind, inspect.StructType) or _settings_below(path):
        return _checked_fields(value, kind, path)
    return value


def _checked_fields(section: object, kind: inspect.Type | None, path: str) -> Json:
    """Without its empty fields. A misspelt one would otherwise simulate another pool."""
    if not isinstance(section, dict):
        raise SettingError(f"{path} must have fields below it")
    known: dict[str, inspect.Type | None] = dict.fromkeys(_settings_below(path))
    if isinstance(kind, inspect.StructType):
        known |= {field.encode_name: field.type for field in kind.fields}
    given = {name: value for name, value in section.items() if value is not None}
    if unknown := [name for name in given if name not in known]:
        raise SettingError(f"a pool has no field {path}.{unknown[0]}")
    return {name: _checked(value, known[name], f"{path}.{name}") for name, value in given.items()}


def _settings_below(path: str) -> set[str]:
    """The fields there that are worker settings or hold some, which `Spec` does not list."""
    paths = (f"spec.{one.resource_field}" for one in settings.DECLARATIONS if one.resource_field)
    below = (one.removeprefix(f"{path}.") for one in paths if one.startswith(f"{path}."))
    return {one.partition(".")[0] for one in below}
