"""Putting a script together from its files in lua/.

Redis has no `require`, so each file says what it takes from where:

    local now = import('clock')           -- from lib/clock.lua, which ends with export(now, time)
    local pending_key = import('keys')    -- one of keys.KEYS, or `prefix`

A linter reads these lines as ordinary Lua. Redis never gets them, so they cost a call nothing: we
put each library's text before the script, and replace each use of a key with its expression.
An import inside a block is put there instead. Redis builds a library's functions anew in every
call, so a script that runs for every job imports what it seldom needs in this way.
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
    at_top = _libraries(IMPORT.sub(lambda line: "" if line["indent"] else line[0], script))

    def in_block(line: re.Match[str]) -> str:
        return "\n".join(text for name, text in _libraries(line[0]).items() if name not in at_top)

    body = "\n".join([*at_top.values(), IMPORT.sub(in_block, script)])
    body = inline_keys(EXPORT.sub("", IMPORT.sub("", body)))
    source = f"{shebang}\n{_DEFINE_PREFIX}\n{body}".encode()
    return hashlib.sha1(source, usedforsecurity=False).hexdigest().encode(), source


def _libraries(source: str) -> dict[str, str]:
    """The text of each library that `source` needs, by name. Each follows those that it imports."""
    needed: dict[str, str] = {}
    for line in IMPORT.finditer(source):
        name = line["library"]
        if name != "keys" and name not in needed:
            text = read(f"lib/{name}")
            needed |= _libraries(text) | {name: text}
    return needed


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
