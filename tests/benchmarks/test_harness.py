import shutil
import time

import pytest

from benchmarks import harness
from benchmarks.harness import Bench, BenchmarkError, job_json
from benchmarks.scenarios import records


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


def test_a_deployed_worker_is_a_round_trip_away_and_logs_every_job(bench, monkeypatch):
    monkeypatch.setattr(harness, "ROUND_TRIP_SECONDS", 0.05)
    with bench.as_deployed(), bench.across_a_network() as network, network.pinging():
        bench.produce("qwp", "sync_job", 10, "push_many")
        assert len(bench.redis.lindex("queue:bench:pending", 0)) > 1000
        bench.start_qwp()
        assert bench.drain(10) < 1 / 0.05
        assert network.round_trip(0, time.time()) >= 0.05
    bench.wait(lambda: bench.log_lines() >= 10, "a line for each job")


def test_a_run_whose_jobs_left_no_result_does_not_count_as_one_with_records(bench):
    bench.redis.hset("qwp:job:a", mapping={"state": "succeeded", "result": '"export.csv"'})
    bench.redis.hset("qwp:job:b", "state", "pending")
    with pytest.raises(BenchmarkError, match="1 records hold a result, instead of 2"):
        records.check_records(bench, 2)
