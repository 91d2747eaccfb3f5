"""`qwp-operator simulate`, with the files that users give it."""

import json

import pytest
from click.testing import CliRunner

from qwp_operator.cli import main
from qwp_operator.simulation.pods import Conditions
from qwp_operator.simulation.replay import Replay
from qwp_operator.simulation.trace import Job
from tests.operator import pools
from tests.simulation.replays import Watched, steady

HEADER = "arrival_seconds,duration_seconds\n"
SEMICOLONS = HEADER.replace(",", ";")
TRACE = HEADER + "0,2.5\n0.5,10\n1200.25,0.125\n"
MONDAY_AT_SEVEN = 1767596400  # 2026-01-05, in UTC


def manifest(spec):
    return f"apiVersion: qwp.dev/v1alpha1\nkind: QueueWorkerPool\nspec: {spec}\n"


@pytest.fixture
def simulate(tmp_path):
    def run(trace=TRACE, pool=manifest("{scaling: {targetWaitSeconds: 30}}"), *flags):  # noqa: B008
        (tmp_path / "t.csv").write_bytes(trace if isinstance(trace, bytes) else trace.encode())
        (tmp_path / "p.yaml").write_text(pool)
        arguments = ["simulate", str(tmp_path / "t.csv"), f"--pool={tmp_path / 'p.yaml'}", *flags]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def figures(simulate):
    def run(trace=TRACE, spec="{scaling: {targetWaitSeconds: 30}}", *flags):
        result = simulate(trace, manifest(spec), "--json", *flags)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def test_a_pinned_pool_gives_the_figures_that_can_be_worked_out_by_hand(figures):
    # Two slots take the jobs at 0, 20 and 40 s.
    trace = HEADER + "0,20\n" * 6
    assert figures(trace, "{replicas: 1, worker: {concurrency: 2}}", "--pod-start-seconds=5") == {
        "pod_seconds": 60,
        "floor_pod_seconds": 60,
        "within_target": 4 / 6,
        "p95_wait_seconds": 40,
        "pod_starts": 1,
        "max_pods": 1,
    }


@pytest.mark.parametrize(
    "spec",
    [
        "{replicas: 2}",
        "{scaling: {minReplicas: 2, targetWaitSeconds: 5}}",
        "{scaling: {windows: [{start: 0 6 * * *, end: 0 9 * * *, minReplicas: 2}]}}",
    ],
)
def test_the_pods_that_need_no_jobs_are_ready_and_paid_for_from_the_start(figures, spec):
    found = figures(HEADER + f"{MONDAY_AT_SEVEN},3\n" * 2, spec)
    assert (found["p95_wait_seconds"], found["pod_seconds"], found["max_pods"]) == (0, 6, 2)


def test_a_pool_that_begins_with_pods_knows_how_long_one_takes_to_start():
    replay = Watched([(0, 1)] * 2000, start=60, target=120, scaling={"minReplicas": 1})
    replay.until(10)
    assert "given 60 s to start a pod" in replay.passes.decision.reason


def test_a_pool_without_a_target_is_paid_for_through_its_scale_down_delay(figures):
    found = figures(HEADER + "0,1\n", "{scaling: {scaleDownDelaySeconds: 100}}")
    assert found["pod_seconds"] == pytest.approx(10 + 1 + 100, abs=2)


def test_tenants_limits_and_schedules_are_left_out(figures):
    trace, limits = HEADER + "0,5\n" * 100, "{fairBy: id, tenantConcurrency: [default=1]}"
    schedule = "{cron: '@daily', queue: q, job: j, payload: [1]}"
    assert figures(trace, f"{{worker: {limits}, schedules: [{schedule}]}}") == figures(trace, "{}")


def test_bounds_and_slots_are_the_pools(figures):
    spec = """{scaling: {targetWaitSeconds: 30, minReplicas: 2, maxReplicas: 3},
               worker: {processes: 2}, env: [{name: QUEUE_CONCURRENCY, value: "5"}]}"""
    found = figures(HEADER + "100,60\n" * 100, spec)
    assert (found["max_pods"], found["pod_starts"], found["floor_pod_seconds"]) == (3, 3, 600)
    assert found["within_target"] == 0.3


def test_a_window_opens_at_the_traces_time_of_day(figures, simulate):
    spec = "{scaling: {windows: [{start: 0 8 * * *, end: 0 9 * * *, minReplicas: 3}]}}"
    found = figures(f"{HEADER}{MONDAY_AT_SEVEN},1\n{MONDAY_AT_SEVEN + 3 * 3600},1\n", spec)
    assert found["pod_seconds"] == pytest.approx(3 * 3600 + 2 * 71, abs=30)
    assert "must be Unix times" in simulate(TRACE, manifest(spec)).output


def test_the_policy_does_not_see_the_future():
    past = steady(5, 1, 200)
    futures = Watched(past + steady(1, 1, 50, since=200)), Watched(past + [(200, 500)] * 400)
    for replay in futures:
        replay.until(199.9)
    assert futures[0].passes.timeline == futures[1].passes.timeline
    assert len({moment.pods for moment in futures[0].passes.timeline}) > 2


def replay_of(jobs, **spec):
    jobs = [Job(*job, "emails") for job in jobs]
    return Replay(pools.pool(**spec), jobs, Conditions(lambda: 10), MONDAY_AT_SEVEN)


@pytest.mark.parametrize("scaling", [{}, {"targetWaitSeconds": 30, "minReplicas": 2}])
def test_a_week_of_idle_time_takes_few_passes(scaling):
    replay = replay_of([(0, 1), (7 * 86400, 1)], queues=["*"], scaling=scaling)
    assert replay.run().within_target == 1
    assert len(replay.passes.timeline) < 2000


@pytest.mark.parametrize("queues", [["*"], ["emails"]])
@pytest.mark.parametrize(
    "scaling",
    [
        {},
        {"targetWaitSeconds": 30},
        {"targetWaitSeconds": 8, "minReplicas": 2},
        {"windows": [{"start": "5 7 * * *", "end": "12 7 * * *", "minReplicas": 3}]},
    ],
)
def test_skipping_idle_time_changes_nothing(queues, scaling):
    jobs = steady(3, 1, 20) + steady(4, 2, 20, since=900.3)
    skipping, stepping = (replay_of(jobs, queues=queues, scaling=scaling) for _ in range(2))
    for second in range(1000):  # only time in which nothing is due is skipped
        stepping.clock.at(second, lambda: None)
    assert skipping.run() == stepping.run()
    assert skipping.queues.waits == stepping.queues.waits
    assert set(skipping.passes.timeline) < set(stepping.passes.timeline)


def test_the_table_and_the_plot(simulate, tmp_path):
    result = simulate(TRACE, manifest("{}"), f"--plot={tmp_path / 'plot.svg'}")
    assert result.stdout.split("\n")[1].split() == ["started", "within", "30", "s", "100.0%"]
    assert "longest wait" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TRACE.replace("\n", "\r\n"),
        TRACE.replace(",", ";").replace(".", ","),
        "sep=;\n" + TRACE.replace(",", ";"),
        TRACE.replace(",", "\t"),
        'Orders, Monday,\n,,\n"Arrival seconds", Duration (seconds),\n0,2.5,\n,,\n.5,1E1,\n'
        '"1,200.25",0.125,\n,,\n',
        'name;duration_seconds;arrival_seconds\nb;0,125;1.200,25\na;2,5;0\n"c;";10;0,5\n',
        HEADER
        + "".join(
            f"{MONDAY_AT_SEVEN + a},{d}\n" for a, d in [(0, 2.5), (0.5, 10), (1200.25, 0.125)]
        ),
    ],
)
def test_a_trace_as_a_spreadsheet_saves_it_gives_the_same_figures(figures, saved):
    assert figures(saved) == figures(TRACE)


@pytest.mark.parametrize(
    ("trace", "work"),
    [
        (HEADER + "0,1.200\n", 1.2),
        (SEMICOLONS + "0;1.200\n0.500;0\n", 1.2),
        (SEMICOLONS + "0;1.200\n0,5;0\n", 1200),
    ],
)
def test_the_rest_of_the_file_settles_what_a_point_means(figures, trace, work):
    assert figures(trace)["floor_pod_seconds"] == work


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (HEADER + "0,1\n\n5,soon\n", "line 4: duration_seconds is 'soon'"),
        (HEADER + "0,1\n5\n", "line 3: duration_seconds is empty"),
        (HEADER + "-1,1\n", "line 2: arrival_seconds is '-1'"),
        (HEADER + "0,nan\n", "line 2: duration_seconds is 'nan'"),
        (HEADER + "0,1e999\n", "line 2: the job ends over 8 days"),
        (HEADER + "1767596400000,1\n", "Times must be in seconds"),
        (HEADER + "0,1,5\n", "line 2: it has 3 cells, and the header has 2"),
        (HEADER + '"1,200",1\n', 'line 2: the comma in "1,200" may mark decimals or thousands'),
        (SEMICOLONS + "500;2\n1.200;3\n", 'line 3: the point in "1.200" may mark decimals or'),
        (HEADER + '0.5,1\n"2,5",1\n', "line 3: arrival_seconds is '2,5'"),
        (HEADER, "it has no jobs"),
        ("0,1\n", "it has no header with the columns"),
        (TRACE.encode("utf-16"), "save it as CSV UTF-8"),
        ("queue," + HEADER + "sms,0,1\n", "line 2: the pool does not serve the queue 'sms'"),
    ],
)
def test_a_bad_trace_is_refused_by_its_line(simulate, trace, message):
    result = simulate(trace, manifest("{queues: [emails]}"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "t.csv: " in result.stderr
    assert message in result.stderr


def test_the_pool_is_found_among_other_objects(simulate):
    pool = "kind: Secret\n---\n" + manifest("{replicas: 2, scaling: }") + "---\n"
    assert json.loads(simulate(TRACE, pool, "--json").stdout)["max_pods"] == 2


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        (manifest("{scaling: {targetWaitSecond: 5}}"), "no field spec.scaling.targetWaitSecond"),
        (manifest("{scaling: {targetWaitSeconds: 30s}}"), "spec.scaling.targetWaitSeconds"),
        (manifest("{worker: {concurrency: 0}}"), "concurrency"),
        (manifest("{scaling: {minReplicas: 11}}"), "must be at least minReplicas"),
        (manifest("{replicas: 0}"), "no job would ever start"),
        (manifest("{env: [{value: x}]}"), "missing required field `name` - at `spec.env[0]`"),
        (manifest("{env: [{name: A, valeu: x}]}"), "unknown field `valeu` - at `spec.env[0]`"),
        (manifest("{template: {spec: {containers: [{}]}}}"), "spec.template.spec.containers[0]"),
        (manifest("{template: {spec: 1}}"), "spec.template.spec"),
        (manifest("{redis: {urlFrom: {nam: a}}}"), "no field spec.redis.urlFrom.nam"),
        (manifest("{redis: 4}"), "spec.redis must have fields"),
        (
            manifest("{scaling: {windows: [{start: 0 8 * * *, timezone: Asia/Tokyo}]}}"),
            "no field spec.scaling.windows[0].timezone",
        ),
        (manifest("{worker: 4}"), "spec.worker must have fields"),
        (manifest("{redis: {url: 'redis://:hunter2@host}}"), "not valid YAML"),
        ("kind: Deployment", "must hold one QueueWorkerPool, and holds 0"),
    ],
)
def test_a_bad_pool_is_refused_by_its_cause(simulate, pool, message):
    result = simulate(TRACE, pool)
    assert result.exit_code == 1
    assert message in result.stderr
    assert "hunter2" not in result.output


def test_the_operator_itself_still_needs_its_lease():
    result = CliRunner().invoke(main, ["--lease-name=qwp"])
    assert (result.exit_code, "--lease-namespace" in result.stderr) == (2, True)
