"""Fills queues, starts workers and checks that every job ran. Scenarios are written with this."""

import compileall
import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.network import Network
from benchmarks.probe import Probe
from tests.support.redis_server import RedisServer
from tests.support.wait import free_port
from tests.support.worker import QWP, clean_environment

ROOT = Path(__file__).parent.parent
STALL_SECONDS = 30
SLOW_MICROSECONDS = 1000
WARM_UP = 0.1  # the share of each run's jobs that is left out of its rate
ROUND_TRIP_SECONDS, DEPLOYED_PADDING = 0.001, 1000

Figures = Generator[tuple[str, float], None, None]


class BenchmarkError(Exception):
    """A run went wrong, so it has no figure."""


def job_json(number: int, job: str = "sync_job", queue: str = "bench", padding: int = 0) -> str:
    """A job as PHP writes it."""
    text = f',"text":"{"x" * padding}"' if padding else ""
    return (
        f'{{"id":"{number:032x}","queue":"{queue}","job":"{job}","payload":{{"n":{number}{text}}},'
        f'"attempts":0,"max_attempts":3,"created_at":{int(time.time())}}}'
    )


class Bench:
    def __init__(self, server: RedisServer, folder: Path, rounds: int, quick: bool) -> None:
        self.redis = server.client
        self.url = server.url
        self._port = server.port
        self.rounds = range(rounds)
        self.quick = quick
        self.probe = Probe(folder / "probe")
        self._log = folder / "workers.log"
        self._environment = clean_environment(
            QUEUE_REDIS_URL=server.url,
            BENCH_REDIS_URL=server.url,
            BENCH_PROBE=str(folder / "probe"),
            **peers.ENVIRONMENT,
        )
        # Images ship compiled bytecode, so start-up is measured with it.
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log_readers: list[subprocess.Popen[bytes]] = []

    def scaled(self, count: int) -> int:
        return max(1, count // 10) if self.quick else count

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        """One measurement: it begins with an empty Redis and ends with no process left."""
        self.redis.flushall()
        self.probe.clear()
        self._log.write_text("")
        try:
            yield
        finally:
            processes = self._family()
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            while self._processes:
                self._processes.pop().wait()
            while self._log_readers:
                reader = self._log_readers.pop()
                reader.kill()
                reader.wait()

    @contextlib.contextmanager
    def using_code(self, root: Path) -> Iterator[None]:
        """Workers and producers that start meanwhile import `qwp` from the tree at `root`."""
        folder = str(root / "worker")
        compileall.compile_dir(folder, quiet=1)
        with self._variables(PYTHONPATH=folder, BENCH_CODE=folder):
            yield

    def as_deployed(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile producers push 1 KB, and workers log as they do by default, into a pipe."""
        return self._variables(BENCH_PADDING=str(DEPLOYED_PADDING), BENCH_DEFAULT_LOGGING="1")

    @contextlib.contextmanager
    def across_a_network(self) -> Iterator[Network]:
        """Workers and producers that start meanwhile are 1 ms from Redis."""
        with (
            contextlib.closing(Network(self._port, ROUND_TRIP_SECONDS)) as network,
            self._variables(QUEUE_REDIS_URL=network.url, BENCH_REDIS_URL=network.url),
        ):
            yield network

    @contextlib.contextmanager
    def _variables(self, **variables: str) -> Iterator[None]:
        usual = self._environment
        self._environment = usual | variables
        try:
            yield
        finally:
            self._environment = usual

    @property
    def _default_logging(self) -> bool:
        return "BENCH_DEFAULT_LOGGING" in self._environment

    def fill(
        self,
        count: int,
        job: str = "sync_job",
        queues: Sequence[str] = ("bench",),
        padding: int = 0,
    ) -> None:
        """LPUSH jobs 0 to count - 1, dealt out over `queues`."""
        batch = 50 if padding > 10_000 else 5000
        for offset, queue in enumerate(queues):
            numbers = range(offset, count, len(queues))
            for start in range(0, len(numbers), batch):
                jobs = [job_json(n, job, queue, padding) for n in numbers[start : start + batch]]
                self.redis.lpush(f"queue:{queue}:pending", *jobs)

    def produce(self, contender: str, job: str, count: int, *more: str) -> float:
        """Push with the contender's own client, in a process of its own. Returns jobs a second."""
        python = sys.executable if contender == "qwp" else peers.PYTHON
        result = subprocess.run(
            [python, "-m", peers.module(contender), job, str(count), *more],
            env=self._environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if result.returncode:
            raise BenchmarkError(f"{contender}'s producer failed:\n{result.stderr[-3000:]}")
        return float(result.stdout)

    def start(self, command: Sequence[str], concurrency: int = 1, job: str = "sync_job") -> None:
        variables = {"BENCH_CONCURRENCY": str(concurrency), "BENCH_JOB": job}
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command,
                env=self._environment | variables,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if self._default_logging else log,
                stderr=subprocess.STDOUT,
            )
            if process.stdout:  # as a container's runtime does
                with process.stdout as pipe:
                    self._log_readers.append(subprocess.Popen(["cat"], stdin=pipe, stdout=log))
        self._processes.append(process)

    def start_qwp(
        self,
        concurrency: int = 1,
        job: str = "sync_job",
        queues: Sequence[str] = ("bench",),
        more_flags: Sequence[str] = (),
    ) -> None:
        """The shipped worker, with leases, timeouts and metrics on. No queues means discovery."""
        flags = [
            f"--handlers={peers.module('qwp')}",
            f"--queues={','.join(queues)}",
            f"--concurrency={concurrency}",
            f"--metrics-port={free_port()}",
            *(() if self._default_logging else ["--log-level=warning"]),
            *more_flags,
        ]
        self.start([QWP, "worker", *flags], concurrency, job)

    def start_peer(self, peer: str, concurrency: int) -> None:
        self.start(peers.worker_command(peer, concurrency, self._default_logging), concurrency)

    def log_lines(self) -> int:
        return self._log.read_bytes().count(b"\n")

    def wait_for_jobs(self, count: int) -> None:
        """Wait until jobs 0 to count - 1 have run, and check that none ran twice."""
        reached = self.probe.first_not_run()
        while reached < count:
            self.wait(lambda: self.probe.runs[reached], f"job {reached} of {count}")  # noqa: B023
            reached = self.probe.first_not_run(reached)
        if repeated := count - self.probe.runs[:count].count(1):
            raise BenchmarkError(f"{repeated} of {count} jobs ran more than once")

    def wait_for_acknowledgements(self, count: int, queues: Sequence[str] = ("bench",)) -> None:
        keys = [f"queue:{queue}:metrics:processed_total" for queue in queues]
        self.wait(
            lambda: sum(int(total or 0) for total in self.redis.mget(keys)) == count,
            f"processed_total to be {count}",
        )

    def drain(self, count: int, queues: Sequence[str] = ("bench",)) -> float:
        """Wait until the jobs have run and been acknowledged. Returns jobs a second."""
        self.wait_for_jobs(count)
        self.wait_for_acknowledgements(count, queues)
        return self.rate(count)

    def rate(self, count: int) -> float:
        # The clock starts as the warm-up's last job ends, so jobs that end in waves count fairly.
        times = sorted(self.probe.times[:count])[round(count * WARM_UP) - 1 :]
        return (len(times) - 1) / (times[-1] - times[0])

    def wait(self, condition: Callable[[], object], what: str, interval: float = 0.05) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while not condition():
            crashed = any(process.poll() for process in self._processes)
            if crashed or time.monotonic() > deadline:
                cause = "a worker exited" if crashed else "timed out"
                log = self._log.read_text(errors="replace")[-3000:]
                raise BenchmarkError(f"{cause} while waiting for {what}\n{log}")
            time.sleep(interval)

    def pss_mib(self) -> float:
        """Without the probe's file, of which a worker touches nine more bytes with every job."""
        maps = (each for process in self._family() for each in process.memory_maps())
        return (
            sum(each.pss for each in maps if each.path != self._environment["BENCH_PROBE"]) / 2**20
        )

    def redis_cpu_seconds(self) -> float:
        cpu = self.redis.info("cpu")
        return float(cpu["used_cpu_sys"] + cpu["used_cpu_user"])

    def reset_slow_log(self) -> None:
        self.redis.config_set("slowlog-log-slower-than", SLOW_MICROSECONDS)
        self.redis.config_set("slowlog-max-len", 1_000_000)
        self.redis.slowlog_reset()

    def longest_command_ms(self) -> float:
        """Since `reset_slow_log`. If no command was slow enough to be logged, the threshold."""
        durations = (each["duration"] for each in self.redis.slowlog_get(-1))
        return max(durations, default=SLOW_MICROSECONDS) / 1000

    def _family(self) -> list[psutil.Process]:
        parents = [psutil.Process(p.pid) for p in self._processes if p.poll() is None]
        return [*parents, *(child for p in parents for child in p.children(recursive=True))]
