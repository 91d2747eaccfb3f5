"""Real workers with the handlers of scripted_handlers.py, and what they leave in Redis."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.tools import find
from tests.support.wait import wait_until

HANDLERS_FILE = Path(__file__).with_name("scripted_handlers.py")
UNRULY_HANDLERS_FILE = Path(__file__).with_name("unruly_handlers.py")
PHP_EXAMPLES = Path(__file__).parents[2] / "examples/php"
SHORT_LEASE = 5  # seconds; any shorter, and it could lapse just because the machine is busy


class Harness:
    """Starts workers, and reads what their handlers recorded and what is in Redis."""

    def __init__(self, redis_server, store, start_worker, folder):
        self.redis, self.folder = redis_server.client, folder
        self._port, self._store, self._start_worker = redis_server.port, store, start_worker

    def start(self, *flags, env=None):
        return self._start_worker(f"--handlers={HANDLERS_FILE}", *flags, env=env)

    def start_unruly(self, *flags, **options):
        """A worker for the queue `q` that has the handlers of unruly_handlers.py too."""
        handlers = f"--handlers={UNRULY_HANDLERS_FILE}"
        return self._start_worker(handlers, "--queues=q", *flags, **options)

    def run_burst(self, *flags, env=None):
        """Run a worker until no job is left."""
        worker = self.start("--burst", *flags, env=env)
        assert worker.wait(120) == 0, worker.log
        return worker

    def runs(self, job_id=None):
        """What the handlers have recorded, oldest first: of every job, or of one."""
        file = self.folder / "runs.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [run for run in map(json.loads, lines) if job_id in (None, run["id"])]

    def run_ids(self):
        """The id of each run, in order."""
        return [run["id"] for run in self.runs()]

    def attempts_seen(self, job_ids):
        """Every value of `attempts` that a run of these jobs began with."""
        return {run["attempts"] for run in self.runs() if run["id"] in job_ids}

    def wait_for_runs(self, count):
        wait_until(lambda: len(self.runs()) >= count, what=f"{count} runs")
        return self.runs()

    def open_gate(self, name="gate"):
        """Let the `hold` handlers that wait for this gate finish."""
        (self.folder / name).touch()

    def close_gate(self, name="gate"):
        (self.folder / name).unlink()

    def view(self, queue="q"):
        return self._store.snapshot([queue]).queues[queue]

    def wait_for(self, queue="q", **counts):
        """Wait until the queue has these counts, such as `pending=0`."""

        def reached():
            view = self.view(queue)
            return all(getattr(view, name) == count for name, count in counts.items())

        wait_until(reached, what=f"{queue} to show {counts}")

    def wait_for_endings(self, count, timeout=60):
        """Wait until so many jobs have succeeded or failed. Returns those that failed, by id."""

        def reached():
            view = self.view()
            return view.processed_total + view.failed_total >= count

        wait_until(reached, timeout, what=f"{count} jobs to end")
        return {job["id"]: job for job in self.jobs("failed")}

    def jobs(self, kind, queue="q"):
        """The jobs of a list, oldest first."""
        entries = self.redis.lrange(f"queue:{queue}:{kind}", 0, -1)
        return [json.loads(entry) for entry in reversed(entries)]

    def delayed(self, queue="q"):
        """(job, due time), soonest first."""
        entries = self.redis.zrange(f"queue:{queue}:delayed", 0, -1, withscores=True)
        return [(json.loads(entry), due) for entry, due in entries]

    def now(self):
        """Redis's clock, to the millisecond as the scripts read it."""
        seconds, microseconds = self.redis.time()
        return seconds + microseconds // 1000 / 1000

    def workers(self):
        return {worker.name: worker for worker in self._store.snapshot().workers.values()}

    def wait_for_heartbeats_after(self, seconds):
        """Return once every live worker has sent a heartbeat `seconds` from now."""
        then = self.now() + seconds

        def passed():
            beats = [worker.seen_at for worker in self.workers().values() if worker.live]
            return beats and min(beats) > then

        wait_until(passed, what="heartbeats")

    def php(self, code):
        """Run PHP with `$redis` and the example producer. Returns the JSON that it prints."""
        preamble = (
            "require $argv[1]; $redis = new Redis(); $redis->connect('127.0.0.1', +$argv[2]);"
        )
        arguments = PHP_EXAMPLES / "producer.php", str(self._port)
        done = subprocess.run(
            [find("php"), "-r", preamble + code, *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout or "null")


def entry(job_id, job="ok", **fields):
    """A job's JSON, as another producer would write it."""
    defaults = {"queue": "q", "payload": [], "attempts": 0, "max_attempts": 3}
    return json.dumps({"id": job_id, "job": job, **defaults, **fields})


@pytest.fixture
def harness(redis_server, store, start_worker, tmp_path):
    return Harness(redis_server, store, start_worker, tmp_path)
