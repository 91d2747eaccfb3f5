"""All the settings together, and reading them. Flags, resource fields and docs derive from here."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from qwp.config.declaration import Declaration, declare, parse
from qwp.config.producer import ProducerSettings
from qwp.config.worker import WorkerSettings
from qwp.errors import SettingError


class Settings(WorkerSettings, frozen=True, kw_only=True):
    """Every setting: those of the connection, of a producer and of a worker."""


# --help and the manual list the settings as they are declared, except for these.
_LISTED_BEFORE = {
    "enabled": "redis_url",
    "max_len": "db_metrics_enabled",
    "trim_every": "db_metrics_enabled",
    "trim_overflow_pct": "db_metrics_enabled",
}


def _declarations() -> tuple[Declaration, ...]:
    declared = {
        f.name: declare(f.name, f.type, f.default) for f in msgspec.structs.fields(Settings)
    }
    names = [name for name in declared if name not in _LISTED_BEFORE]
    for name, following in _LISTED_BEFORE.items():
        names.insert(names.index(following), name)
    return tuple(declared[name] for name in names)


DECLARATIONS = _declarations()
# The connection's are among them.
PRODUCER_DECLARATIONS = tuple(
    setting for setting in DECLARATIONS if setting.name in ProducerSettings.__struct_fields__
)


def load(
    overrides: Mapping[str, object] | None = None, environ: Mapping[str, str] = os.environ
) -> Settings:
    """Read the settings. An override, as text or typed, beats a variable; None is no override."""
    overrides = overrides or {}
    if unknown := set(overrides) - set(Settings.__struct_fields__):
        raise SettingError(f"there is no setting named {', '.join(sorted(unknown))}")
    values: dict[str, Any] = {}
    for setting in DECLARATIONS:
        given = overrides.get(setting.name)
        if given is None:
            given = environ.get(setting.variable)
        if (value := parse(setting, given)) is not None:
            values[setting.name] = value
    queues = values.get("queues", ())
    values["queues"] = () if "*" in queues else tuple(dict.fromkeys(queues))
    return Settings(**values)


def load_for_producer(overrides: Mapping[str, object]) -> Settings:
    """Like `load`, but a worker's variables are not read, so a wrong one cannot stop a push."""
    variables = (setting.variable for setting in PRODUCER_DECLARATIONS)
    return load(overrides, {name: os.environ[name] for name in variables if name in os.environ})


def check_for_worker(settings: Settings) -> None:
    """Refuse combinations that a worker could not honour."""
    if settings.forward_unknown_to in settings.queues:
        raise SettingError(
            f"--forward-unknown-to={settings.forward_unknown_to} is one of --queues: "
            "the worker would forward jobs to itself"
        )
    tenant_limits = {
        "--tenant-concurrency": set(settings.tenant_concurrencies),
        "--tenant-rate-limit": set(settings.tenant_rate_limits),
    }
    for flag, queues in ({"--rate-limit": set(settings.rate_limits)} | tenant_limits).items():
        if settings.queues and (unserved := queues - set(settings.queues)):
            raise SettingError(f"{flag} names {', '.join(sorted(unserved))}, not in --queues")
    for flag, queues in tenant_limits.items():
        if "*" in queues:
            raise SettingError(f"{flag} takes each queue by its name, not *")
        if queues and not settings.fair_by:
            raise SettingError(f"{flag} needs --fair-by, the payload's field that names a tenant")
    if settings.db_metrics_enabled and not settings.db_metrics_url:
        raise SettingError(
            "QUEUE_DB_METRICS_ENABLED=1 needs --db-metrics-url (QUEUE_DB_METRICS_URL)"
        )


def unknown_variables(environ: Mapping[str, str] = os.environ) -> list[str]:
    """The QUEUE_* variables that are no setting of this version."""
    known = {setting.variable for setting in DECLARATIONS}
    return sorted(name for name in environ if name.startswith("QUEUE_") and name not in known)
