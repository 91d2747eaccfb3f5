"""The peers: their virtual environment, and how each one's worker starts."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.tools import CACHE

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
VENV = CACHE / "bench" / "peers"
PYTHON = str(VENV / "bin" / "python")

# Each peer, with the kinds of handler that it is quick at.
PEERS = {
    "Taskiq": ("sync", "async"),
    "BullMQ": ("async",),
    "Celery": ("sync",),
    "Dramatiq": ("sync",),
}
# By default Dramatiq fetches two messages a thread and then sleeps, which short jobs wait out.
ENVIRONMENT = {"dramatiq_queue_prefetch": "1000"}
# What makes each log only warnings. Celery and BullMQ do so by default.
QUIET = {"Taskiq": ["--log-level=WARNING"], "Dramatiq": ["--skip-logging"]}


def install() -> None:
    stamp = VENV / "installed.txt"
    wanted = sys.version + REQUIREMENTS.read_text()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the peers in {VENV} ...", flush=True)
    subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    pip = [PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    subprocess.run([*pip, "--requirement", os.fspath(REQUIREMENTS)], check=True)
    stamp.write_text(wanted)


def versions() -> dict[str, str]:
    pins = dict(line.split("==") for line in REQUIREMENTS.read_text().splitlines() if "==" in line)
    return {peer: pins[peer.lower()] for peer in PEERS}


def module(peer: str) -> str:
    return f"benchmarks.contenders.with_{peer.lower()}"


def worker_command(peer: str, concurrency: int, default_logging: bool) -> list[str]:
    """One process each. Celery's solo pool is its quickest for one job at a time."""
    app = module(peer)
    commands = {
        "Taskiq": f"taskiq worker {app}:broker --workers=1 --max-async-tasks={concurrency}"
        f" --max-threadpool-threads={concurrency} --max-prefetch=100 --no-parse"
        " --ack-type=when_executed",
        "BullMQ": app,
        "Celery": f"celery --app={app} --quiet worker --concurrency={concurrency}"
        f" --pool={'solo' if concurrency == 1 else 'threads'}"
        " --without-gossip --without-mingle --without-heartbeat",
        "Dramatiq": f"dramatiq {app} --processes=1 --threads={concurrency}",
    }
    quiet = [] if default_logging else QUIET.get(peer, [])
    return [PYTHON, "-m", *commands[peer].split(), *quiet]
