"""Write the chart's two Grafana dashboards."""

import itertools
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DashboardLinkType
from grafana_parts import SOURCE, Column, graph, table, tile, timeline, variable
from grafana_queries import POOL, Queries, rate

FOLDER = Path(__file__).resolve().parents[1] / "charts/queueworkerpool/dashboards"
TAG = "queueworkerpool"
NAME = "{{namespace}}/{{pool}}"
POOL_LINK = (
    "/d/qwp-pool?var-namespace=${__data.fields.namespace}&var-pool=${__data.fields.pool}"
    "&${datasource:queryparam}&${__url_time_range}"
)
ONE_IS_GOOD: dict[float | None, str] = {None: "red", 1: "green"}
IN_VIEW: Any = None  # the SDK's default placement hides a control in a menu
YES_OR_NO = {"0": "No", "1": "Yes"}
PERCENTILES = {"median": 0.5, "95th": 0.95, "99th": 0.99}

BACKLOG = "Pending jobs, and on the right-hand axis the pods that run them."
OLDEST = (
    "The longest wait of a pending or overdue job. It keeps growing in a paused queue. "
    "There is no figure while the wait of a chosen queue is unknown."
)
THROUGHPUT = "Jobs that succeeded, by Redis's counters: right however briefly a pod lives."
FAILURES = "Failed attempts a second, retried or not, for the job names that have any."
DURATION = "How long attempts ran, estimated from buckets. Blank while no job finishes."
WAIT = "How long jobs waited to start, estimated from buckets. Blank while no job finishes."
SLOTS = "A pod has processes x concurrency slots. Blank while there are no pods."
POOL_SLOTS = "As the operator sees them, so also on pods too brief to be scraped."
NEEDS_TARGET = "Only for a pool with scaling.targetWaitSeconds."
WITHIN_TARGET = f"The share of jobs that started in time, which should be 95%. {NEEDS_TARGET}"
TARGET_ROW = "Target wait and slots"


def job_tiles(q: Queries, width: int) -> list[Any]:
    slow: dict[float | None, str] = {None: "green", 60: "orange", 300: "red"}
    failed: dict[float | None, str] = {None: "green", 1: "orange"}
    done = rate(q.of_queues("qwp_queue_processed_total"))
    kept = "Jobs that are out of attempts and kept in Redis. See `qwp failed list`."
    return [
        tile("Waiting", "Jobs that could run now.", q.jobs("pending"), width=width),
        tile("Oldest wait", OLDEST, q.oldest(), "s", colors=slow, width=width),
        tile("Throughput", THROUGHPUT, done, "ops", width=width),
        tile("Failed", kept, q.jobs("failed|exhausted"), colors=failed, width=width),
    ]


def failing_jobs(q: Queries, labels: list[str], width: int, link: str | None = None) -> Any:
    def count(title: str, status: str) -> Column:
        by = ", ".join(labels)
        failing = q.attempts_in_range("failed_retry|failed_terminal", by)
        return Column(title, f"{q.attempts_in_range(status, by)} and ({failing} > 0)")

    return table(
        "Failing jobs",
        "Attempts in the time range, for each job name that failed, on pods now gone too.",
        labels,
        [
            count("Failed", "failed_terminal"),
            count("Retried", "failed_retry"),
            count("OK", "success"),
        ],
        sort_by="Failed",
        width=width,
        pool_link=link,
    )


def failure_rate(q: Queries, by: str) -> str:
    failures = rate(q.of_queues("qwp_jobs_total", 'status!="success"'), by)
    return f"{failures} > 0"


def all_pools(q: Queries) -> list[Any]:
    busy = q.of_pools("qwp_worker_slots", 'state="busy"')
    slot_use = f"sum by ({POOL}) ({busy}) / sum by ({POOL}) ({q.of_pools('qwp_worker_slots')})"
    return [
        *job_tiles(q, width=4),
        tile(
            "Pools not ready",
            "`kubectl describe qwp` names the cause.",
            f"sum(1 - {q.condition('Ready')})",
            colors={None: "green", 1: "red"},
        ),
        tile(
            "Operator leading",
            "While no operator leads, pools keep their size and the queue panels are blank.",
            "max(qwp_operator_leader) or vector(0)",
            colors=ONE_IS_GOOD,
            words=YES_OR_NO,
        ),
        table(
            "Pools",
            "Each pool now, with the reason for its size. Click a name for its dashboard.",
            ["namespace", "pool", "reason"],
            [
                Column(None, q.reason()),
                Column("Ready", q.condition("Ready"), "bool_yes_no"),
                Column("Pods", q.pods("ready", POOL)),
                Column("Max", q.pods("max", POOL)),
                Column("Waiting", q.jobs("pending", POOL)),
                Column("Oldest", q.oldest(POOL), "s"),
            ],
            sort_by="Oldest",
            width=13,
            pool_link=POOL_LINK,
        ),
        failing_jobs(q, ["namespace", "pool", "job_name"], 11, POOL_LINK),
        graph(
            "Backlog and pods",
            BACKLOG,
            "short",
            {f"{NAME} waiting": q.jobs("pending", POOL), f"{NAME} pods": q.pods("ready", POOL)},
        ),
        graph("Oldest wait", OLDEST, "s", {NAME: q.oldest(POOL)}),
        graph(
            "Throughput",
            THROUGHPUT,
            "ops",
            {NAME: rate(q.of_queues("qwp_queue_processed_total"), POOL)},
        ),
        graph(
            "Failures by job",
            FAILURES,
            "ops",
            {NAME + " {{job_name}}": failure_rate(q, f"{POOL}, job_name")},
        ),
        graph(
            "Duration, 95th percentile",
            DURATION,
            "s",
            {NAME: q.percentile(0.95, "qwp_job_duration_seconds", POOL)},
        ),
        graph(
            "Wait, 95th percentile",
            WAIT,
            "s",
            {NAME: q.percentile(0.95, "qwp_job_wait_seconds", POOL)},
        ),
        graph("Slot use", f"The share that runs a job. {SLOTS}", "percentunit", {NAME: slot_use}),
        timeline("Rollouts", "When new pods replaced old ones.", {NAME: f"{q.rolling()} == 1"}),
        graph(
            "Reconcile errors",
            "Passes in which the operator failed to act on a pool. Its log has the cause.",
            "ops",
            {NAME: rate(q.of_pools("qwp_pool_reconcile_errors_total"), POOL)},
        ),
    ]


def one_pool(q: Queries) -> list[Any]:
    def percentiles(histogram: str) -> dict[str, str]:
        return {name: q.percentile(share, histogram) for name, share in PERCENTILES.items()}

    def condition(title: str, name: str, description: str) -> Any:
        query = q.condition(name)
        return tile(title, description, query, colors=ONE_IS_GOOD, words=YES_OR_NO, width=3)

    why = "`kubectl get qwp -o wide` gives the reason as a sentence."
    decisions = rate(q.of_pools("qwp_pool_scaling_decisions_total"), "direction")
    return [
        *job_tiles(q, width=3),
        tile("Why this size", why, q.reason(), label="{{reason}}", width=6),
        condition("Ready", "Ready", "If not, `kubectl describe qwp` names the cause."),
        condition("Redis reachable", "RedisReachable", "While it is not, the pool never shrinks."),
        graph(
            "Backlog and pods",
            BACKLOG,
            "short",
            {"{{queue}} waiting": q.jobs("pending", "queue")}
            | {f"{state} pods": q.pods(state) for state in ("desired", "ready", "max")},
        ),
        timeline("Reason for the size", why, {"{{reason}}": q.reason()}),
        failing_jobs(q, ["queue", "job_name"], 8),
        graph("Oldest wait", OLDEST, "s", {"{{queue}}": q.oldest("queue")}),
        graph(
            "Throughput",
            "Jobs that succeeded or ran out of attempts, by Redis's counters.",
            "ops",
            {
                "{{queue}} " + end: rate(q.of_queues(f"qwp_queue_{end}_total"), "queue")
                for end in ("processed", "failed")
            },
        ),
        graph("Failures by job", FAILURES, "ops", {"{{job_name}}": failure_rate(q, "job_name")}),
        graph("Duration", DURATION, "s", percentiles("qwp_job_duration_seconds")),
        graph("Wait", WAIT, "s", percentiles("qwp_job_wait_seconds")),
        graph(
            "Slot use",
            SLOTS,
            "short",
            {"{{state}}": f"sum by (state) ({q.of_pools('qwp_worker_slots')})"},
        ),
        graph(
            "Duration by job, 95th percentile",
            DURATION,
            "s",
            {"{{job_name}}": q.percentile(0.95, "qwp_job_duration_seconds", "job_name")},
        ),
        graph(
            "Other jobs in Redis",
            "Running, delayed, out of attempts (failed) and out of requeues (exhausted).",
            "short",
            {state: q.jobs(state) for state in ("processing", "delayed", "failed", "exhausted")},
        ),
        graph(
            "Rollouts",
            "A rollout is over when every pod is up to date and the old ones have drained.",
            "short",
            {"all": q.pods("current"), "up to date": q.pods("updated"), "rolling": q.rolling()},
        ),
        graph(
            "Interrupted and dropped jobs",
            "Timed out, crashed, put back after a worker died, dropped by trimming, or cancelled.",
            "ops",
            {
                "timed out": rate(q.of_queues("qwp_job_timeouts_total")),
                "crashed": rate(q.of_queues("qwp_job_crashes_total")),
                "recovered": rate(q.of_queues("qwp_jobs_recovered_total")),
                "trimmed": rate(q.of_queues("qwp_queue_trimmed_total")),
                "cancelled": rate(q.of_queues("qwp_queue_cancelled_total")),
            },
        ),
        graph(
            "Operator",
            "Changes of size, and passes in which the operator failed to act on this pool.",
            "ops",
            {
                "scaled {{direction}}": decisions,
                "errors": rate(q.of_pools("qwp_pool_reconcile_errors_total")),
            },
        ),
        graph(
            "DB metrics",
            "Flushes to queue_metrics, and outcomes that missed it. Zero without spec.dbMetrics.",
            "ops",
            {
                "flush {{result}}": rate(q.of_pools("qwp_db_metrics_flushes_total"), "result"),
                "dropped": rate(q.of_pools("qwp_db_metrics_dropped_total")),
            },
        ),
    ]


def targets_of_all_pools(q: Queries) -> list[Any]:
    wait, target = q.gauge("qwp_pool_wait_seconds"), q.gauge("qwp_pool_target_wait_seconds")
    busy, free = q.slots("busy"), q.slots("free")
    return [
        graph(
            "Wait against the target",
            f"The oldest job that a pod could start. Above 100% it is late. {NEEDS_TARGET}",
            "percentunit",
            {NAME: f"{wait} / {target}"},
        ),
        graph("Started in time", WITHIN_TARGET, "percentunit", {NAME: q.share_within_target()}),
        graph(
            "Busy and free slots",
            POOL_SLOTS,
            "short",
            {f"{NAME} busy": busy, f"{NAME} free": free},
        ),
    ]


def target_of_one_pool(q: Queries) -> list[Any]:
    return [
        graph(
            "Wait against the target",
            "The oldest job that a pod could start, and how long a pod takes to start. The "
            "percentile is the workers' estimate, and includes waits for a pause or a rate limit. "
            + NEEDS_TARGET,
            "s",
            {
                "target": q.gauge("qwp_pool_target_wait_seconds"),
                "oldest job": q.gauge("qwp_pool_wait_seconds"),
                "95th percentile": q.percentile(0.95, "qwp_job_wait_seconds"),
                "a pod's start": q.gauge("qwp_pool_pod_start_seconds"),
            },
        ),
        graph("Started in time", WITHIN_TARGET, "percentunit", {"share": q.share_within_target()}),
        graph(
            "Busy and free slots",
            POOL_SLOTS,
            "short",
            {"busy": q.slots("busy"), "free": q.slots("free"), "ready pods": q.pods("ready")},
        ),
    ]


def tenants_and_schedules(q: Queries) -> list[Any]:
    tenants = f"max by (queue, state) ({q.of_queues('qwp_queue_tenants')})"
    held_back = f"max by (queue) ({q.of_queues('qwp_queue_tenant_limited_jobs')})"
    # A schedule's queue need not be one that the pool serves, so $queue does not apply.
    overdue = f"max by (job_name) ({q.of_pools('qwp_schedule_overdue_seconds')})"
    skipped = rate(q.of_pools("qwp_schedule_skipped_ticks_total"), "job_name")
    return [
        graph(
            "Tenants",
            "Those with jobs waiting, and those of them at a limit. Only with worker.fairBy.",
            "short",
            {"{{queue}} {{state}}": tenants},
            width=6,
        ),
        graph(
            "Jobs at their tenants' limits",
            "More pods would not start these sooner. Only for a queue with tenants' limits.",
            "short",
            {"{{queue}}": held_back},
            width=6,
        ),
        graph(
            "Overdue ticks",
            "How long a tick has been due and not fired. Only for a pool with schedules.",
            "s",
            {"{{job_name}}": overdue},
            width=6,
        ),
        graph(
            "Skipped ticks",
            "A tick is skipped while its last job still waits. Only for a pool with schedules.",
            "ops",
            {"{{job_name}}": skipped},
            width=6,
        ),
    ]


def frame(title: str, description: str, q: Queries, *, many: bool) -> dashboard.Dashboard:
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    link = dashboard.DashboardLink("Queues").type(DashboardLinkType.DASHBOARDS).tags([TAG])
    board = (
        dashboard.Dashboard(f"QueueWorkerPool / {title}")
        .description(description)
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(link.keep_time(True).placement(IN_VIEW))
        .with_variable(source)
        .with_variable(variable("namespace", "qwp_pool_replicas", many=many))
        .with_variable(variable("pool", 'qwp_pool_replicas{namespace=~"$namespace"}', many=many))
        .with_variable(variable("queue", q.of_pools("qwp_queue_jobs"), many=True))
    )
    if not many:
        marks = dashboard.AnnotationQuery().name("Rollouts").datasource(SOURCE).placement(IN_VIEW)
        board.annotation(
            marks.enable(True)
            .icon_color("blue")
            .title_format("Rollout")
            .expr(f"{q.rolling()} == 1")
        )
    return board


def write(uid: str, board: dashboard.Dashboard, rows: dict[str, list[Any]]) -> None:
    """`rows` maps a heading to its panels. The first has none."""
    ids = itertools.count(1)
    for heading, panels in rows.items():
        if heading:
            board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    text = JSONEncoder(sort_keys=True, indent=2).encode(board.uid(uid).build())
    (FOLDER / f"{uid}.json").write_text(text + "\n")


if __name__ == "__main__":
    several, one = Queries("=~"), Queries("=")
    about = "Whether jobs are waiting, why each pool has its size, and which jobs fail."
    board = frame("All pools", about, several, many=True)
    write("qwp-pools", board, {"": all_pools(several), TARGET_ROW: targets_of_all_pools(several)})
    about = "One pool's queues, jobs, pods and rollouts."
    rows = {
        "": one_pool(one),
        TARGET_ROW: target_of_one_pool(one),
        "Tenants and schedules": tenants_and_schedules(one),
    }
    write("qwp-pool", frame("One pool", about, one, many=False), rows)
