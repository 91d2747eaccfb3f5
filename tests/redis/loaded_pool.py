"""A pool under steady load on a cluster: workers, Python and PHP producers, and the operator."""

import collections
import contextlib
import itertools
import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import qwp
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget, redis_problem
from tests.support.harness import PHP_EXAMPLES, SHORT_LEASE, UNRULY_HANDLERS_FILE
from tests.support.manual import block
from tests.support.tools import find
from tests.support.wait import wait_until
from tests.support.worker import Worker, clean_environment

PAUSE = 0.02  # between two pushes of a producer
MIX = [
    ("ok", {}),
    ("ok_async", {"keep_result": 600}),
    ("nap_async", {"payload": {"seconds": 0.1}}),
    ("ok", {"delay_seconds": 0.2}),
    ("fail_once", {}),
    ("fail", {"max_attempts": 2}),
    ("permanent", {}),
]
BAD = {"fail", "permanent", "crash"}
# One web request. It ends at the first push that fails, and the next request connects anew.
PHP_REQUEST = f"""
require $argv[1];
for ($n = 0; $n < 25; $n++) {{
    echo queue_push($redis, $argv[2], 'ok', delaySeconds: $n % 5 ? 0 : 1), "\\n";
    usleep({PAUSE * 1e6:.0f});
}}
"""


class LoadedPool(contextlib.ExitStack):
    """Its one queue has the name of its prefix's tag."""

    def __init__(self, cluster, queue, folder, size, sleep):
        super().__init__()
        self.queue, self.prefix, self.folder = queue, f"{{{queue}}}:", folder / queue
        self.folder.mkdir()
        self.client = self.enter_context(qwp.Client(cluster.url, key_prefix=self.prefix))
        self.operator = PoolRedis(RedisTarget(cluster.url, key_prefix=self.prefix), lambda: None)
        self.callback(self.operator.close)
        self.push_errors, self.php_errors, self.operator_problems = [], [], set()
        self._cluster, self._pushed, self._stopping = cluster, [], threading.Event()
        self._threads = ThreadPoolExecutor()
        self.callback(self._threads.shutdown, wait=False)
        self.callback(self._stopping.set)
        self.workers = [self._start_worker(number, sleep) for number in range(size)]

    def _start_worker(self, number, sleep):
        flags = [
            *(f"--redis-url={self._cluster.url}", f"--key-prefix={self.prefix}"),
            *(f"--handlers={UNRULY_HANDLERS_FILE}", f"--queues={self.queue}", "--concurrency=32"),
            *(f"--lease={SHORT_LEASE}", f"--sleep={sleep}"),
        ]
        worker = Worker(flags, clean_environment(), self.folder / f"worker-{number}.log")
        self.callback(lambda: print(*re.findall(".*WARNING (?!job failed).*\n", worker.log)[-30:]))
        self.callback(worker.kill)
        return worker

    def start_load(self):
        for worker in self.workers:
            worker.wait_ready()
        loops = self._produce, self._produce_in_php, self._observe
        self._loops = [self._threads.submit(loop) for loop in loops]

    def _produce_in_php(self):
        connect = block("docs/sharding.md", "php").replace("{mail}:", self.prefix)
        for number, node in enumerate(self._cluster.primaries, 1):
            connect = connect.replace(f"n{number}:6379", node.address)
        php = find("php"), "-d", "display_errors=0", "-r", connect + PHP_REQUEST
        with (self.folder / "php.log").open("a") as log:
            for _ in range(2000):
                if self._stopping.wait(0.1):
                    return
                arguments = PHP_EXAMPLES / "producer.php", self.queue
                done = subprocess.run(
                    [*php, *arguments], stdout=log, stderr=subprocess.PIPE, timeout=60
                )
                if done.returncode:
                    self.php_errors.append(done.stderr)

    def _produce(self):
        for job, options in itertools.islice(itertools.cycle(MIX), 20_000):
            if self._stopping.wait(PAUSE):
                return
            try:
                self.push(job, **options)
            except qwp.RedisError as error:
                self.push_errors.append(error)

    def _observe(self):
        while not self._stopping.wait(0.25):
            try:
                self.view()
            except qwp.RedisError as error:
                self.operator_problems.add(redis_problem(error).reason)

    def push(self, job, **options):
        self._pushed.append(job_id := self.client.push(self.queue, job, **options))
        return job_id

    def crash_an_executor(self):
        return self.push("crash", payload={"seconds": 0}, max_attempts=1)

    def start_long_job(self):
        """It runs until `finish`, while a producer blocks in `wait` for it."""
        job_id = self.push("hold", keep_result=600)
        wait_until(lambda: self.client.status(job_id).state == "running")
        return self._threads.submit(self.client.wait, job_id, timeout=120)

    def view(self):
        """The queue as the operator sees it, on a connection that it keeps."""
        return self.operator.snapshot([self.queue], 0, "").queues[self.queue]

    def wait_for_progress(self):
        """Return once both producers have pushed more, and workers have run more."""

        def counts():
            return len(self._pushed), len(self.pushed_by_php()), len(self.runs())

        before = counts()
        wait_until(lambda: all(now > then + 20 for now, then in zip(counts(), before, strict=True)))

    def finish(self):
        """Stop pushing, and let the queue drain."""
        self._stopping.set()
        for loop in self._loops:
            loop.result(60)
        (self.folder / "gate").touch()

        def is_empty():
            view = self.view()
            return not (view.pending or view.delayed or view.processing)

        wait_until(is_empty, what=f"{self.queue} to drain")
        assert all(worker.process.poll() is None for worker in self.workers)

    def _lines(self, name):
        file = self.folder / name
        return file.read_text().split("\n")[:-1] if file.exists() else []

    def pushed_by_php(self):
        return self._lines("php.log")

    def accepted(self):
        """The ids of the jobs whose push has returned."""
        return {*self._pushed, *self.pushed_by_php()}

    def runs(self):
        return [json.loads(line) for line in self._lines("runs.jsonl")]

    def received_by(self, *nodes):
        """Id -> handler, of every job that has reached these nodes: by their append-only files."""
        job = rf'"id":"(\w+)",(?:"keep_result":\d+,)?"queue":"{self.queue}","job":"(\w+)"'
        files = (file for node in nodes for file in node.folder.glob("appendonlydir/*incr*"))
        return dict(re.findall(job, "".join(file.read_text("latin-1") for file in files)))

    def audit(self, jobs, primary):
        """Each of these jobs has ended once, as it should, and no other job has."""
        bad = {job_id for job_id, handler in jobs.items() if handler in BAD}
        runs = self.runs()
        assert jobs.keys() <= {run["id"] for run in runs}, "a job never ran"
        failed = primary.client.lrange(f"{self.prefix}queue:{self.queue}:failed", 0, -1)
        assert sorted(json.loads(entry)["id"] for entry in failed) == sorted(bad)
        assert self.view().processed_total == len(jobs) - len(bad)
        for run in runs:
            spent = run["raw"]["job"] in ("fail", "fail_once")
            assert run["attempts"] <= spent, f"a job was blamed: {run}"

    def repeats(self, since=0):
        """The jobs that ran an attempt twice, but for runs in an executor that a job crashed."""
        runs = self.runs()
        crashed = {run["pid"] for run in runs if run["raw"]["job"] == "crash"}
        counts = collections.Counter(
            (run["id"], run["attempts"])
            for run in runs
            if run["pid"] not in crashed and run["time"] >= since
        )
        return {job_id for (job_id, _), count in counts.items() if count > 1}

    def disturbances(self):
        """Every error that a worker, a producer or the operator has had from Redis."""
        logged = [line for worker in self.workers for line in re.findall("cannot .*", worker.log)]
        return [*logged, *self.php_errors, *self.push_errors, *self.operator_problems]
