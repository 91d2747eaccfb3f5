"""Which of a queue's tenants a page lists, and where their names lead."""

import re
from typing import NamedTuple

from qwp.admin.tenants import Tenant, TenantReport, read_tenants, warnings_about_turns
from qwp.dashboard.waiting.waiting_query import WaitingQuery
from qwp.protocol import Snapshot, TenantsView
from qwp.store import Store

# A page that refreshes reads only those that have waited longest, which one call can do.
_READ_LIVE, _ROWS_LIVE = 200, 10
_ROWS_OF_ALL = 1000
_CUT_NAME = re.compile(rb".{150}~[0-9a-f]{40}", re.DOTALL)  # by lua/lib/tenant_names.lua


class TenantTable(NamedTuple):
    queue: str
    report: TenantReport
    rows: list[Tenant]
    totals: TenantsView
    warnings: list[str]

    @property
    def jobs_left_out(self) -> int:
        return max(self.totals.jobs - sum(tenant.waiting for tenant in self.rows), 0)

    def link_to_jobs(self, tenant: Tenant) -> str | None:
        """None unless the Waiting page's filter, which takes a whole system_id, would find them."""
        whole = tenant.name.encode() == tenant.key and not _CUT_NAME.fullmatch(tenant.key)
        if self.report.field == "system_id" and tenant.key and tenant.waiting and whole:
            return WaitingQuery(self.queue, "pending", system_id=tenant.name).link()
        return None


def read_table(store: Store, snapshot: Snapshot, queue: str, live: bool) -> TenantTable:
    report = read_tenants(store, snapshot, queue, _READ_LIVE if live else None)
    rows = report.tenants[: _ROWS_LIVE if live else _ROWS_OF_ALL]
    totals = snapshot.queues[queue].tenants or TenantsView(report.field)
    warnings = warnings_about_turns(snapshot, queue) if rows else []
    return TenantTable(queue, report, rows, totals, warnings)
