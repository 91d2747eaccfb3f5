"""`qwp tenants`."""

import shlex
from typing import Any

import click

from qwp.admin.display import counted, duration
from qwp.admin.tenants import (
    Tenant,
    TenantReport,
    read_tenants,
    stranded_jobs,
    warnings_about_turns,
)
from qwp.cli.filters import LISTED
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_groups, say_json
from qwp.cli.queue_names import look_up_readable
from qwp.config.settings import Settings
from qwp.protocol import Snapshot
from qwp.store import Store


@click.command()
@click.argument("queue")
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="At most N tenants.")
@json_option
@with_settings(*REDIS)
def tenants(settings: Settings, queue: str, limit: int | None, as_json: bool) -> None:
    """Show which tenants of a queue are waiting, running and limited.

    Those with the most waiting jobs come first. The table stops at 50 unless --limit is given.
    """
    store = Store(settings)
    look_up_readable(store, queue)
    snapshot = store.snapshot([queue])
    report = read_tenants(store, snapshot, queue)
    if as_json:
        say_json(_as_data(snapshot, queue, report, limit))
    elif report.field:
        _say_tenants(report, limit or LISTED)
        say(*(f"Warning: {each}" for each in warnings_about_turns(snapshot, queue)), err=True)
    else:
        say(
            f"No live worker of {queue} has --fair-by, so its tenants do not take turns.",
            f"To count its jobs by system_id: qwp pending list {shlex.quote(queue)} --group",
        )


def _say_tenants(report: TenantReport, limit: int) -> None:
    say(report.rules_in_words)
    if not report.tenants:
        say("No tenant has a job in its list, or running.")
    else:
        waiting = sum(bool(tenant.waiting) for tenant in report.tenants)
        running = sum(bool(tenant.running) for tenant in report.tenants)
        limited = sum(bool(tenant.limited_by) for tenant in report.tenants)
        in_all = counted(len(report.tenants), "tenant")
        say(f"{in_all}: {waiting:,} waiting, {running:,} running, {limited:,} limited.")
    if report.unsorted:
        say(f"Not sorted by tenant yet: {counted(report.unsorted, 'pending job')}.")
    if report.tenants:
        say("")
        rows = [_row(tenant, report.field) for tenant in report.tenants]
        say_groups(("tenant", "waiting", "running", "oldest", "limited by"), rows, limit)


def _row(tenant: Tenant, field: str) -> list[str | int]:
    wait = "-" if tenant.oldest_wait is None else duration(tenant.oldest_wait)
    return [tenant.label(field), tenant.waiting, tenant.running, wait, tenant.limit_in_words or "-"]


def _as_data(
    snapshot: Snapshot, queue: str, report: TenantReport, limit: int | None
) -> dict[str, Any]:
    rules = report.rules
    return {
        "time": snapshot.now,
        "field": report.field or None,
        "limits": rules
        and {
            "concurrency": rules.concurrency,
            "rates": [{"jobs": jobs, "seconds": ms // 1000} for jobs, ms in rules.rates],
        },
        "unsorted": report.unsorted,
        "stranded": stranded_jobs(snapshot, queue),
        "tenants": [_tenant_as_data(tenant, snapshot.now) for tenant in report.tenants[:limit]],
    }


def _tenant_as_data(tenant: Tenant, now: float) -> dict[str, Any]:
    wait, opens_in = tenant.oldest_wait, tenant.rate_opens_in
    return {
        "name": tenant.name,
        "waiting": tenant.waiting,
        "running": tenant.running,
        "oldest_wait_seconds": None if wait is None else round(wait, 3),
        "limited_by": tenant.limited_by,
        "limited_until": None if opens_in is None else round(now + opens_in, 3),
    }
