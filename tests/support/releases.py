"""Released versions, taken from git history, for tests and benchmarks to run beside today's."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.tools import CACHE

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Release:
    commit: str

    def __str__(self):
        return self.commit[:7]

    @property
    def root(self):
        """Its files, unpacked into the cache on first use."""
        folder = CACHE / "releases" / self.commit
        if not folder.exists():
            self._unpack(folder)
        return folder

    @property
    def environment(self):
        """Variables that make `qwp`, or this Python, import the release instead of our code."""
        return {"PYTHONPATH": f"{self.root / 'worker'}:{self.root / 'operator'}"}

    def _unpack(self, folder):
        archive = subprocess.run(["git", "archive", self.commit], cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, (
            f"release {self} is not in this clone's history: run git fetch --unshallow"
        )
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unpacked = Path(scratch, "files")
            unpacked.mkdir()
            subprocess.run(["tar", "-xf", "-", "-C", unpacked], input=archive.stdout, check=True)
            try:
                unpacked.rename(folder)
            except OSError:
                assert folder.exists()  # a test in another process was quicker


# Oldest first. Each is tested against today's code.
RELEASES = [
    Release("2dc57234b9db5b4486e4a4c9281f494ac8c9d1ec"),
]
