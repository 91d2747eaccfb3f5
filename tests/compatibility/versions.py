"""Today's code or a release's, run in processes of its own, as a user runs it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.releases import ROOT
from tests.support.worker import QWP, Worker, clean_environment

JOBS = Path(__file__).with_name("jobs.py")
INTERNALS = Path(__file__).with_name("internals")
PREFIX = "shop:"
POOL = "shop/pool"


def in_pod(pod):
    """The variables that the operator gives a worker."""
    return {"QUEUE_POOL": POOL, "QUEUE_POD": pod}


class Version:
    """`release`, or today's code if that is None, pointed at one Redis and working in `folder`."""

    def __init__(self, release, redis_server, folder):
        self.name = str(release or "today")
        self.root = release.root if release else ROOT
        self.folder = folder
        self.environment = clean_environment(
            QUEUE_REDIS_URL=redis_server.url,
            QUEUE_KEY_PREFIX=PREFIX,
            **(release.environment if release else {}),
        )
        # Dozens of processes start from these files, and compiling them is half of each start.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(self, *command, env=None, cwd=None):
        done = subprocess.run(
            command,
            env=self.environment | (env or {}),
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{self.name}: {command}\n{done.stdout}{done.stderr}"
        return done

    def qwp(self, *arguments):
        return self.run(QWP, *arguments).stdout

    def json(self, *arguments):
        return json.loads(self.qwp(*arguments, "--json"))

    def python(self, *arguments, cwd=None):
        """Run a program that prints JSON."""
        return json.loads(self.run(sys.executable, *arguments, cwd=cwd).stdout)

    def internal(self, function, *arguments):
        """Call a function of internals/current.py, as that file was in this version."""
        file = self.root / INTERNALS.relative_to(ROOT) / "current.py"
        if not file.exists():
            file = INTERNALS / "first_release.py"
        call = f"runpy.run_path({str(file)!r})[{function!r}](*{arguments!r})"
        return self.python("-c", f"import json, runpy; print(json.dumps({call}))")

    @contextmanager
    def worker(self, *flags, env=None):
        """A worker with the handlers of jobs.py, named after this version. It ends by SIGKILL."""
        log_file = self.folder / f"worker_{len(list(self.folder.glob('worker_*.log')))}.log"
        flags = f"--handlers={JOBS}", f"--consumer-name={self.name}", *flags
        worker = Worker(flags, self.environment | (env or {}), log_file)
        try:
            yield worker
        finally:
            worker.kill()
            print(f"--- {self.name}: {log_file.name}\n{worker.log[-3000:]}")

    def burst(self, *flags, env=None):
        with self.worker("--burst", *flags, env=env) as worker:
            assert worker.wait() == 0

    @contextmanager
    def dashboard(self):
        """It discovers queues, as a worker without --queues does, but takes no job."""
        with subprocess.Popen([QWP, "dashboard", "--port=0"], env=self.environment) as process:
            try:
                yield
            finally:
                process.kill()

    def runs(self):
        """What jobs.py has noted of the jobs that this version's code ran, in order."""
        file = self.folder / "runs.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        package = self.root / "worker/qwp/__init__.py"
        return [run for run in map(json.loads, lines) if package.samefile(run["imported"])]
