"""Putting a script together from its files in lua/.

Redis has no `require`, so each file says what it takes from where:

    local now = import('clock')           -- from lib/clock.lua, which ends with export(now, time)
    local pending_key = import('keys')    -- one of keys.KEYS, or `prefix`

A linter reads these lines as ordinary Lua. Redis never gets them, so they cost a call nothing: we
put each library's text in the place of its import, and replace each use of a key with its
expression. Redis builds a library's functions anew in every call, so code that runs for every job
imports what it seldom needs inside the block that needs it.
scripts/check_lua.py checks that the result means what the lines say.
"""

import functools
import hashlib
import re
from importlib.resources import files

from qwp.store import keys

IMPORT = re.compile(
    r"^(?P<indent> *)local (?P<names>[\w, ]+) = import\('(?P<library>\w+)'\)$", re.M
)
EXPORT = re.compile(r"^export\((?P<names>[\w, ]+)\)$", re.M)
_KEY_USE = re.compile(r"\b(?P<kind>[a-z_]+)_key\b(?:\((?P<argument>[\w.]+)\))?")
_DEFINE_PREFIX = f"local prefix = string.sub(KEYS[1], 1, -{len(keys.DECLARED_KEY) + 1})"


def read(file: str) -> str:
    return (files(__package__) / "lua" / f"{file}.lua").read_text(encoding="utf-8")


@functools.cache
def load(name: str) -> tuple[bytes, bytes]:
    """The SHA-1 digest and the source of lua/<name>.lua, as Redis gets it."""
    shebang, _, script = read(name).partition("\n")
    body = inline_keys(EXPORT.sub("", _with_libraries(script, {"keys"})))
    source = f"{shebang}\n{_DEFINE_PREFIX}\n{body}".encode()
    return hashlib.sha1(source, usedforsecurity=False).hexdigest().encode(), source


def _with_libraries(source: str, in_scope: set[str]) -> str:
    """Replace each import with its library, unless that is `in_scope`, which grows to match."""

    def library(line: re.Match[str]) -> str:
        name, scope = line["library"], set(in_scope) if line["indent"] else in_scope
        if name in scope:
            return ""
        scope.add(name)
        return _with_libraries(read(f"lib/{name}"), scope)

    return IMPORT.sub(library, source)


def inline_keys(source: str) -> str:
    """Replace `pending_key(queue)` with `(prefix .. 'queue:' .. queue .. ':pending')`, and so on.

    If these were Lua functions, Redis would build and collect them anew on every call of a script.
    """

    def expression(use: re.Match[str]) -> str:
        template = keys.KEYS.get(use["kind"])
        if template is None or ("{}" in template) != bool(use["argument"]):
            return use[0]
        filled = template.format(f"' .. {use['argument']} .. '")
        return f"(prefix .. '{filled}')".replace(" .. ''", "")

    return _KEY_USE.sub(expression, source)
