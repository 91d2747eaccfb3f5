import shutil

import pytest

from benchmarks import harness, report, results
from benchmarks.harness import Bench, BenchmarkError, job_json
from benchmarks.scenarios import records, release


@pytest.fixture
def bench(redis_server, tmp_path):
    bench = Bench(redis_server, tmp_path, rounds=1, quick=True)
    with bench.run():
        yield bench


def test_a_job_that_ran_twice_voids_the_run(bench):
    bench.redis.lpush("queue:bench:pending", *(job_json(n) for n in (0, 1, 1, 2)))
    bench.start_qwp()
    with pytest.raises(BenchmarkError, match="1 of 3 jobs ran more than once"):
        bench.wait_for_jobs(3)


def test_a_job_that_never_ran_voids_the_run(bench, monkeypatch):
    monkeypatch.setattr(harness, "STALL_SECONDS", 0)
    bench.probe.hit(0)
    bench.probe.hit(2)
    with pytest.raises(BenchmarkError, match="waiting for job 1 of 3"):
        bench.wait_for_jobs(3)


def test_a_worker_runs_the_code_that_was_chosen(bench, tmp_path):
    copy = shutil.copytree(harness.ROOT / "worker", tmp_path / "tree/worker")
    (copy / "qwp/__init__.py").write_text("raise SystemExit('the chosen code ran')")
    with bench.using_code(copy.parent):
        bench.start_qwp()
    with pytest.raises(BenchmarkError, match="the chosen code ran"):
        bench.wait_for_jobs(1)


def test_a_tree_without_the_package_is_not_measured_with_the_installed_one(bench, tmp_path):
    with bench.using_code(tmp_path), pytest.raises(BenchmarkError, match="is not the code"):
        bench.produce("qwp", "sync_job", 1)


def test_jobs_that_end_in_waves_get_their_true_rate(bench):
    for number in range(640):
        bench.probe.times[number] = 0.02 * (number // 64)
    assert bench.rate(640) == pytest.approx(64 / 0.02)


def test_the_report_merges_scenarios_and_keeps_the_prose(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "page.md"
    page.write_text(f"Before.\n{report.BEGIN}\nstale\n{report.END}\nAfter.\n")
    for name, figures in (
        ("startup", {"start to first job (s)": [0.1]}),
        ("delayed", {"latest (ms)": [1, 2, 900]}),
        ("startup", {"start to first job (s)": [0.8, 0.9, 0.2]}),
    ):
        results.save(saved, name, results.Result(figures, "a machine", "2030-01-02", 1))
    report.write_page(page, results.load(saved))

    text = " ".join(page.read_text().split())
    assert text.startswith("Before.") and text.endswith("After.") and "stale" not in text
    assert "| 0.80 s | under 0.7 s | MISSED |" in text
    assert "| 2.00 ms | under 100 ms | met |" in text
    assert "| 0.20 to 0.90 |" in text


def test_the_comparison_with_the_release_is_reported_without_the_other_tables(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(others := f"{report.BEGIN}\nThe other tables.\n{report.END}\n")
    figures = {
        measure.figure(side): [value]
        for measure in release.MEASURES
        for side, value in ((release.RELEASED, 100), (release.TODAY, 80))
    } | {measure.share: [80] for measure in release.MEASURES}
    report.write_page(page, {"release": results.Result(figures, "a machine", "2030-01-02", 1)})

    assert page.read_text().startswith(others)
    text = " ".join(page.read_text().split())
    assert "push_many | 80.0% | at least 90% | MISSED |" in text
    assert "start to first job | 80.0% | under 110% | met |" in text


def test_a_run_whose_jobs_left_no_result_does_not_count_as_one_with_records(bench):
    bench.redis.hset("qwp:job:a", mapping={"state": "succeeded", "result": '"export.csv"'})
    bench.redis.hset("qwp:job:b", "state", "pending")
    with pytest.raises(BenchmarkError, match="1 records hold a result, instead of 2"):
        records.check_records(bench, 2)
