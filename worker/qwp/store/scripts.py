"""Putting a script together from its files in lua/."""

import functools
import hashlib
import re
from importlib.resources import files

from qwp.store import keys


def read(file: str) -> str:
    return (files(__package__) / "lua" / f"{file}.lua").read_text(encoding="utf-8")


@functools.cache
def load(name: str) -> tuple[bytes, bytes]:
    """The digest and source of lua/<name>.lua, with its `-- include` lines and keys filled in."""
    shebang, _, body = read(name).partition("\n")
    body = re.sub(r"^-- include (\w+)$", lambda line: read(f"lib/{line[1]}"), body, flags=re.M)
    source = f"{shebang}\n{keys.inline_keys(body)}".encode()
    return hashlib.sha1(source, usedforsecurity=False).hexdigest().encode(), source
