"""A script, which no job may get imported."""

from pathlib import Path

Path("wiped").touch()
