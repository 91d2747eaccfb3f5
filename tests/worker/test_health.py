"""When the supervisor drains an executor, and when it kills one."""

import pytest

from qwp.runtime.ipc.slots import BusySlot
from qwp.runtime.supervisor.health import Vitals, examine

NOW = 100.0
HEALTHY = BusySlot("healthy", since=90, deadline=400)
HEALTHY_ON_LOOP = HEALTHY._replace(on_loop=True)
HUNG = BusySlot("hung", since=90, deadline=99.9, at_fault=True)
CANCELLED = BusySlot("cancelled", since=90, deadline=96, on_loop=True, cancelled=True)
NOT_CANCELLED = CANCELLED._replace(cancelled=False)

CASES = {
    "idle": ([], {}, None),
    "busy": ([HEALTHY], {}, None),
    "hung alone": ([HUNG], {}, "kill"),
    "hung beside a healthy job": ([HUNG, HEALTHY], {}, "drain"),
    "hung while a result waits for Redis": ([HUNG], {"last_unsettled_finish": 95}, "drain"),
    "just overdue, and not judged yet": ([HUNG._replace(at_fault=False)], {}, None),
    "running its finally": ([CANCELLED], {}, None),
    "ignoring its cancellation": ([CANCELLED._replace(deadline=94)], {}, "kill"),
    "GIL held, with slots to spare": ([HEALTHY], {"pulse": 96}, "drain"),
    "GIL held, with every slot in use": ([HEALTHY] * 4, {"pulse": 96}, None),
    "GIL held, so the neighbour cannot finish": ([HUNG, HEALTHY], {"pulse": 96}, "kill"),
    "GIL held by a thread that no job owns": ([], {"pulse": 89}, "kill"),
    "loop blocked": ([HEALTHY_ON_LOOP], {"loop_blocked_since": 96}, "drain"),
    "loop blocked for all": ([NOT_CANCELLED, HEALTHY_ON_LOOP], {"loop_blocked_since": 96}, "kill"),
    "loop blocked, but a def goes on": (
        [NOT_CANCELLED, HEALTHY],
        {"loop_blocked_since": 96},
        "drain",
    ),
    "main thread stuck": ([HEALTHY], {"stuck_for": 11}, "kill"),
}


@pytest.mark.parametrize(("running", "vitals", "expected"), CASES.values(), ids=CASES)
def test_what_is_done(running, vitals, expected):
    finding = examine(Vitals(running, concurrency=4, **{"pulse": NOW} | vitals), NOW)

    assert (finding and ("kill" if finding.kill else "drain")) == expected
