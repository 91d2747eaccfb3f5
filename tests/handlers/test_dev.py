import http.client
import re
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

import qwp
from tests.handlers.processes import has_ended
from tests.support.tools import find
from tests.support.wait import free_port, wait_until
from tests.support.worker import QWP, clean_environment

HANDLERS = """
import pathlib, time
import qwp
from words import WORD

@qwp.handler("say")
def say(payload):
    print(f"said {WORD} {payload['n']}")

@qwp.handler("hold")
def hold(payload):
    print("holding")
    while not pathlib.Path("release").exists():
        time.sleep(0.02)
    print(f"released {WORD}")
"""


class Dev:
    def __init__(self, folder, flags, env):
        self.log_file, self.port = folder / "dev.log", free_port()
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [QWP, "dev", f"--port={self.port}", *flags],
                cwd=folder,
                env=clean_environment(**env),
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def url(self):
        return wait_until(lambda: re.search(r"QUEUE_REDIS_URL=(\S+)\n", self.log))[1]

    def wait_for_log(self, text, times=1):
        wait_until(lambda: self.log.count(text) >= times, what=text)

    def push(self, job, **payload):
        with qwp.Client(self.url) as client:
            client.push("default", job, payload)

    def descendants(self):
        return [child.pid for child in psutil.Process(self.process.pid).children(recursive=True)]


@pytest.fixture
def start_dev(tmp_path):
    started = []

    def start(*flags, **env):
        started.append(Dev(tmp_path, flags, {"TMPDIR": str(tmp_path), **env}))
        return started[-1]

    yield start
    for dev in started:
        dev.process.kill()
        dev.process.wait()
        print(dev.log)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "handlers.py").write_text(HANDLERS)
    (tmp_path / "words.py").write_text("WORD = 'one'")
    return tmp_path


def test_in_an_empty_folder_the_printed_instructions_work(start_dev, tmp_path, redis_server):
    dev = start_dev(QUEUE_REDIS_URL=redis_server.url, QUEUE_REDIS_PASSWORD="of-another-redis")
    dev.wait_for_log("worker ready")
    printed = re.search(r"export .*\n +qwp push .*\n", dev.log)[0]
    path = f"{Path(QWP).parent}:/usr/bin:/bin"
    subprocess.run(["sh", "-ec", printed], env=clean_environment(PATH=path), check=True)
    dev.wait_for_log("content=Hello")
    assert redis_server.client.dbsize() == 0

    assert f"Dashboard  http://127.0.0.1:{dev.port}" in dev.log
    page = http.client.HTTPConnection("127.0.0.1", dev.port)
    page.request("GET", "/")
    assert "default" in page.getresponse().read().decode()
    page.close()

    (tmp_path / "words.py").write_text("WORD = 'new'")
    (tmp_path / "handlers.py").write_text(HANDLERS)
    dev.wait_for_log("worker ready", 2)
    dev.push("say", n=1)
    dev.wait_for_log("said new 1")

    descendants = dev.descendants()
    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(60) == 0
    wait_until(lambda: all(map(has_ended, descendants)))
    assert not list(tmp_path.glob("qwp-dev-*"))


def test_it_survives_a_syntax_error_and_a_restart(start_dev, project, qwp_cli):
    dev = start_dev()
    dev.wait_for_log("worker ready")
    dev.push("say", n=1)
    dev.wait_for_log("said one 1")

    (project / "words.py").write_text("WORD = 'two")
    dev.wait_for_log("SyntaxError")
    dev.wait_for_log("it starts again when you save")
    dev.push("say", n=2)
    (project / "words.py").write_text("WORD = 'two'")
    dev.wait_for_log("said two 2")

    dev.wait_for_log("worker ready", 2)
    qwp_cli("worker", "--restart", env={"QUEUE_REDIS_URL": dev.url})
    dev.wait_for_log("worker ready", 3)


def test_neither_a_reload_nor_ctrl_c_interrupts_a_job(start_dev, project):
    dev = start_dev("--handlers=handlers")
    dev.push("hold")
    dev.wait_for_log("holding")
    (project / "words.py").write_text("WORD = 'two'")
    dev.wait_for_log("reloading")
    dev.push("say", n=1)
    dev.wait_for_log("said two 1")

    dev.process.send_signal(signal.SIGINT)
    dev.wait_for_log("Waiting for the running jobs")
    (project / "release").touch()
    assert dev.process.wait(60) == 0
    assert (dev.log.count("holding"), dev.log.count("released one")) == (1, 1)


def test_killing_qwp_dev_leaves_no_process_running(start_dev, tmp_path):
    (tmp_path / "valkey-server").symlink_to(find("valkey-server"))
    dev = start_dev(PATH=str(tmp_path))
    dev.wait_for_log("worker ready")
    descendants = dev.descendants()
    assert any("valkey" in psutil.Process(pid).name() for pid in descendants)
    dev.process.kill()
    wait_until(lambda: all(map(has_ended, descendants)))


def test_a_failure_to_start_gives_a_one_line_error(qwp_cli, tmp_path):
    no_redis = qwp_cli("dev", env={"PATH": str(tmp_path)})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        no_port = qwp_cli("dev", f"--port={taken.getsockname()[1]}")
    for result, cause in ((no_redis, "apt install redis-server"), (no_port, "is in use")):
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and cause in line
