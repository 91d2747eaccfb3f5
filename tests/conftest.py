import subprocess
import textwrap

import pytest

import qwp
from qwp.config.settings import load
from qwp.store import Store
from tests.support.redis_server import RedisServer
from tests.support.worker import QWP, Worker, clean_environment


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def settings(redis_server):
    return load({"redis_url": redis_server.url}, environ={})


@pytest.fixture
def store(settings):
    store = Store(settings)
    yield store
    store.close()


@pytest.fixture
def client(redis_server):
    with qwp.Client(redis_server.url) as client:
        yield client


@pytest.fixture
def start_worker(redis_server, tmp_path):
    """Start `qwp worker` in tmp_path, with `handlers` as the text of its handlers file."""
    workers = []

    def start(*flags, handlers=None, env=None, **streams):
        if handlers:
            file = tmp_path / f"handlers_{len(workers)}.py"
            file.write_text(textwrap.dedent(handlers))
            flags = (f"--handlers={file}", *flags)
        environment = clean_environment(QUEUE_REDIS_URL=redis_server.url) | (env or {})
        log_file = tmp_path / f"worker_{len(workers)}.log"
        workers.append(Worker(flags, environment, log_file, **streams))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        print(f"--- {worker.log_file.name}\n{worker.log[-6000:]}")


@pytest.fixture
def qwp_cli(redis_server, tmp_path):
    """Run a `qwp` command to its end, and return the CompletedProcess."""

    def run(*arguments, env=None, input=None):
        return subprocess.run(
            [QWP, *arguments],
            env=clean_environment(QUEUE_REDIS_URL=redis_server.url) | (env or {}),
            cwd=tmp_path,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run
