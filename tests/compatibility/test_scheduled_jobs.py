"""A pool's schedules work with a release's image, since the operator fires them."""

from contextlib import closing

from qwp.config.settings import load
from qwp.schedules import Schedule
from qwp.store import Store
from tests.compatibility.versions import POOL, PREFIX


def test_a_releases_worker_runs_a_scheduled_job_and_makes_way_for_the_next(released, redis_server):
    settings = load({"redis_url": redis_server.url, "key_prefix": PREFIX}, environ={})
    schedule = Schedule.parse("0 0 29 2 *", "q", "ok")
    with closing(Store(settings)) as store:
        store.schedules.declare_spec(POOL, [schedule])
        fired = store.schedules.run_now(schedule.id)
        released.burst("--queues=q")
        assert [run["id"] for run in released.runs()] == [fired.job_id]
        assert store.schedules.get(schedule.id).job_state == "started"
        assert store.schedules.run_now(schedule.id).outcome == "queued"
