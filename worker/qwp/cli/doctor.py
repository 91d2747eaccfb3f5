"""`qwp doctor`."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator

import click

from qwp.admin import activity
from qwp.admin.diagnosis import queues, server, waiting_jobs
from qwp.admin.diagnosis.finding import Finding
from qwp.admin.display import counted, printable
from qwp.admin.schedules import set_ticks_apart
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_json
from qwp.config.settings import Settings, check_for_worker, load
from qwp.errors import (
    HandlerLoadError,
    RedisAuthError,
    RedisError,
    RedisUnavailableError,
    SettingError,
)
from qwp.handlers import load_handlers
from qwp.store import Store
from qwp.store.connection import ClusterSettingsError
from qwp.store.inspector import Inspector

_MAX_ENTRIES_READ = 100_000  # entries of each list
_FLAGS = *REDIS, "queues", "handlers", "job_timeout", "forward_unknown_to"
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@json_option
@with_settings(*_FLAGS)
def doctor(settings: Settings, as_json: bool) -> None:
    """Check Redis, the waiting jobs and the handlers.

    Give it the flags or variables of the worker. It runs no job and moves none.
    It exits 1 if it finds an error, and 0 if it finds only warnings.
    """
    levels: Counter[str] = Counter()
    findings = []
    for finding in _examine(settings):
        levels[finding.level] += 1
        findings.append(finding._asdict())
        if not as_json:
            level = click.style(f"{finding.level:8}", fg=_COLOURS[finding.level])
            click.echo(f"{level}{finding.check:13}{printable(finding.message)}")
            if finding.advice:
                say(f"{'':21}-> {finding.advice}")
    if as_json:
        say_json(findings)
    else:
        say(f"{counted(levels['error'], 'error')}, {counted(levels['warning'], 'warning')}.")
    sys.exit(1 if levels["error"] else 0)


def _examine(settings: Settings) -> Iterator[Finding]:
    store = Store(settings)
    if not settings.enabled:
        advice = "Set it to 1 for pushes to be accepted and workers to start."
        yield Finding("warning", "settings", "QUEUE_ENABLED is 0", advice)
    try:
        check_for_worker(load({name: getattr(settings, name) for name in _FLAGS}))
    except SettingError as error:
        yield Finding("error", "settings", str(error), "Mend that: no worker can start with it.")
    handled = None
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what they print must not spoil our JSON
            handled = set(load_handlers(settings.handlers, settings.job_timeout))
        source = settings.handlers or "qwp.builtin"
        yield Finding("ok", "handlers", f"loaded {counted(len(handled), 'handler')} from {source}")
    except HandlerLoadError as error:
        yield Finding("error", "handlers", str(error), "Mend that: no worker can start with them.")
    try:
        with contextlib.closing(Inspector(settings)) as inspector:
            yield from _examine_redis(settings, store, inspector, handled)
    except RedisAuthError as error:
        advice = "Check QUEUE_REDIS_PASSWORD, and the user and password in --redis-url."
        yield Finding("error", "connection", str(error), advice)
    except ClusterSettingsError as error:
        advice = "Make the same change in every producer and worker."
        yield Finding("error", "connection", str(error), advice)
    except RedisError as error:
        advice = (
            "Check that --redis-url names a primary that is up, and lets this user run scripts."
        )
        yield Finding("error", "connection", str(error), advice)


def _server_info(store: Store) -> dict[str, str]:
    """Empty if Redis refuses INFO, as an ACL or a proxy may. The queue works without it."""
    try:
        return store.server_info()
    except (RedisAuthError, RedisUnavailableError, ClusterSettingsError):
        raise
    except RedisError:
        return {}


def _examine_redis(
    settings: Settings, store: Store, inspector: Inspector, handled: set[str] | None
) -> Iterator[Finding]:
    info = _server_info(store)
    yield Finding("ok", "connection", f"Redis at {store.address} answers")
    if info:
        yield (version := server.version(info))
        yield from server.memory(info)
        yield server.persistence(info, inspector.takes_snapshots())
        if version.level == "error":
            return
    else:
        yield server.INFO_REFUSED
    known = store.queues.discover()
    if info.get("cluster_enabled") == "1" and (shard := inspector.shard()):
        yield from server.cluster(settings.key_prefix, shard, inspector.requires_full_coverage())
    snapshot = set_ticks_apart(store.snapshot(settings.queues))
    yield queues.releases(snapshot)
    if not known:
        yield server.no_queues(info, inspector.prefixes())
        return
    findings, read = [], 0
    for queue, view in sorted(snapshot.queues.items()):
        if queue not in known:
            message = f"{queue} is in --queues, but holds no job and has had no worker"
            findings.append(Finding("warning", "queues", message, "See the names in `qwp stats`."))
        findings += queues.queue_state(queue, view, activity.serving(snapshot, queue))
        if view.error:
            continue
        findings += queues.tenants(snapshot, queue)
        tally = waiting_jobs.WaitingJobsTally(
            inspector.pending(queue, _MAX_ENTRIES_READ),
            inspector.delayed(queue, _MAX_ENTRIES_READ),
            snapshot.now,
            inspector.in_tenants_lists(queue, _MAX_ENTRIES_READ) if view.tenants else (),
        )
        read += tally.size
        findings += waiting_jobs.wire_format(queue, tally, settings.push_side)
        if handled is not None:
            findings += waiting_jobs.missing_handlers(queue, tally, handled, settings)
    waiting = sum(view.pending + view.delayed for view in snapshot.queues.values())
    sampled = f"read {read:,} of {counted(max(waiting, read), 'waiting job')}"
    all_clear = {
        "queues": f"found {counted(len(snapshot.queues), 'queue')}",
        "ownerless": "every job in processing has an owner",
        "format": f"{sampled}: as assumed" if read else "no job is waiting, so none was checked",
    }
    if read and handled is not None:
        all_clear["handlers"] = f"{sampled}: each has a handler"
    for check in "queues", "tenants", "ownerless", "format", "handlers":
        if found := [finding for finding in findings if finding.check == check]:
            yield from found
        elif check in all_clear:
            yield Finding("ok", check, all_clear[check])
