"""The commands run where a worker could not: among an application's variables, and on Windows."""

import subprocess
import sys

import pytest

import qwp
from tests.support.php_jobs import entry, fill
from tests.support.worker import clean_environment

# What Kubernetes sets in every pod of a namespace that has a Service named queue-metrics.
SERVICE_LINK = {"QUEUE_METRICS_PORT": "tcp://127.0.0.1:9464"}
COMMANDS = [
    "push emails write_content_log",
    "stats",
    "workers",
    "pause emails",
    "resume emails",
    "pending delete emails --job=none",
    "delayed run emails",
    "failed list emails",
    "failed retry emails --limit=1",
    "failed delete emails --yes",
    "reclaim emails --yes",
    "worker --restart",
    "db-metrics",
    "--help",
]

# Not Windows itself: this Python, less what Windows lacks. Libraries that would reach for Windows's
# own modules are imported first.
AS_ON_WINDOWS = """
import asyncio, os, select, signal, socket, ssl, sys, urllib.request, uuid
import click, click._termui_impl, redis

for module, names in {
    signal: "pthread_sigmask pthread_kill alarm setitimer SIG_BLOCK SIG_UNBLOCK SIGKILL SIGHUP "
    "SIGALRM SIGCHLD SIGCONT SIGSTOP SIGPIPE SIGQUIT SIGUSR1 SIGUSR2",
    os: "fork register_at_fork killpg setsid getpgid getuid geteuid uname WNOHANG O_NONBLOCK "
    "O_NOFOLLOW O_DIRECTORY O_CLOEXEC",
    socket: "AF_UNIX TCP_NOTSENT_LOWAT",
    select: "poll epoll",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
sys.platform = "win32"

from qwp.cli import main
main(prog_name="qwp")
"""


@pytest.fixture(autouse=True)
def jobs(redis_server):
    fill(
        redis_server,
        "emails:failed",
        [entry(n, "write_content_log", last_error="失敗") for n in "ab"],
    )
    fill(redis_server, "emails:processing", [entry("c", "write_content_log")])


@pytest.fixture
def on_windows(redis_server, tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", AS_ON_WINDOWS, *arguments],
            env=clean_environment(QUEUE_REDIS_URL=redis_server.url, PYTHONIOENCODING="cp1252"),
            cwd=tmp_path,
            capture_output=True,
            encoding="cp1252",
        )

    return run


def test_a_workers_wrong_variable_stops_no_producer_or_command(qwp_cli, redis_server, monkeypatch):
    monkeypatch.setenv(*next(iter(SERVICE_LINK.items())))
    with qwp.Client(redis_server.url) as client:
        client.push("emails", "send_invoice")
    for command in COMMANDS:
        done = qwp_cli(*command.split(), env=SERVICE_LINK)
        assert done.returncode == 0, (command, done.stderr)


def test_doctor_reports_a_workers_wrong_variable_and_goes_on(qwp_cli):
    done = qwp_cli("doctor", env=SERVICE_LINK)
    assert done.returncode == 1
    assert "QUEUE_METRICS_PORT" in done.stdout
    assert "qwp reclaim emails" in done.stdout


def test_doctor_reports_variables_that_a_worker_refuses_together(qwp_cli):
    done = qwp_cli("doctor", env={"QUEUE_DB_METRICS_ENABLED": "1"})
    assert done.returncode == 1
    assert "needs --db-metrics-url" in done.stdout


def test_a_command_still_refuses_a_wrong_variable_of_its_own(qwp_cli):
    for command, variable in ("stats", "PUSH_SIDE"), ("doctor", "JOB_TIMEOUT"), ("dev", "LEASE"):
        done = qwp_cli(command, env={f"QUEUE_{variable}": "wrong"})
        assert (done.returncode, variable in done.stderr) == (2, True)


def test_pushing_and_the_commands_need_nothing_that_windows_lacks(on_windows):
    for command in [*COMMANDS, "doctor"]:
        done = on_windows(*command.split())
        assert done.returncode == 0, (command, done.stdout, done.stderr)


@pytest.mark.parametrize(
    ("command", "advice"),
    [("worker", "use WSL"), ("dev", "use WSL"), ("stats --redis-url=unix:///s", "use redis://")],
)
def test_what_windows_cannot_do_says_what_to_use(on_windows, command, advice):
    done = on_windows(*command.split())
    assert done.returncode != 0
    assert advice in done.stderr
    assert "Traceback" not in done.stderr
