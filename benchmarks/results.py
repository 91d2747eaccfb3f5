"""Saved figures, and the machine that they were measured on."""

import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median

import msgspec
import psutil

from benchmarks import peers


class Result(msgspec.Struct):
    """One scenario's run: each figure's value in every round."""

    figures: dict[str, list[float]]
    machine: str
    date: str
    seconds: float

    @property
    def medians(self) -> dict[str, float]:
        return {name: median(values) for name, values in self.figures.items()}


def load(path: Path) -> dict[str, Result]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Result]) if path.exists() else {}


def save(path: Path, name: str, result: Result) -> None:
    """Replace one scenario's result and keep the others."""
    merged = load(path) | {name: result}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(merged)) + b"\n")


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def describe_machine(redis_version: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    software = {
        "Python": platform.python_version(),
        "redis-py": version("redis"),
        "hiredis": version("hiredis"),
        **peers.versions(),
    }
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()},"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, Linux;"
        f" Redis {redis_version} without persistence; "
        + ", ".join(f"{name} {number}" for name, number in software.items())
    )
