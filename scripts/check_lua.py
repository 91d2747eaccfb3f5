"""Check what luacheck cannot: the scripts' imports, and the comments that open them.

luacheck reads each file alone, and takes `local now = import('clock')` on trust. How the files are
then put together is in qwp/store/scripts.py. Each script, and each function in lib/, opens with:

    -- Guarantee: what a caller can rely on
    -- Inputs:
    --   name: what it is, with its unit
    -- Result: what it returns

Usage: check_lua.py FOLDER
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from qwp.store.keys import KEYS
from qwp.store.scripts import EXPORT, IMPORT, inline_keys

Problem = tuple[int, str]  # a line's number, and what is wrong there

CONTRACT = re.compile(
    r"^-- Guarantee: .+\n(?:--   .+\n)*-- Inputs:\n(?P<inputs>(?:--   .+\n)*)-- Result: .+", re.M
)
FUNCTION = re.compile(r"^(?P<comment>(?:--.*\n)*)local function \w+\((?P<parameters>[^)]*)\)", re.M)
TOP_LEVEL_LOCAL = re.compile(r"^local (?:function )?(?P<names>\w+(?:, \w+)*)", re.M)
UNPACKED_REQUEST = re.compile(r"^local ([\w,\s]+) =\s+cmsgpack\.unpack\(ARGV\[2\]\)", re.M)
KEY_NAMES = {f"{kind}_key" for kind in KEYS}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.end()) + 1


def code_of(text: str) -> str:
    """Without its comments, imports and exports, but with every line in its place."""
    return re.sub(r"--.*", "", EXPORT.sub("", IMPORT.sub("", text)))


def check_imports(text: str, exports: dict[str, set[str]]) -> Iterator[Problem]:
    for line in IMPORT.finditer(text):
        for name in sorted(words(line["names"]) - exports.get(line["library"], set())):
            yield line_of(line), f"'{line['library']}' does not export {name}"
    # Redis would get whatever is found here, and take it for an undefined global.
    for use in re.finditer(r"(?<!\w\.)\b\w+", inline_keys(code_of(text))):
        if use[0] in ("import", "export"):
            yield line_of(use), f"write this {use[0]} on one line, as the other files do"
        elif use[0] in KEY_NAMES:
            takes_name = "{}" in KEYS[use[0].removesuffix("_key")]
            yield line_of(use), f"{use[0]} takes {'one variable' if takes_name else 'no argument'}"


def check_contract(comment: str, inputs: set[str], line: int) -> Iterator[Problem]:
    contract = CONTRACT.search(comment)
    if not contract:
        yield line, "open this with Guarantee, Inputs and Result"
        return
    described = set(re.findall(r"^--   (\w+): ", contract["inputs"], re.M))
    for name in sorted(inputs - described):
        yield line, f"{name} is used, but is not among the Inputs"
    for name in sorted(described - inputs):
        yield line, f"{name} is among the Inputs, but is not used"


def check_script(text: str) -> Iterator[Problem]:
    code = code_of(text)
    inputs = set(re.findall(r"\brequest\.(\w+)", code))
    if unpacked := UNPACKED_REQUEST.search(code):
        inputs |= words(unpacked[1])
    if "ARGV" in code:
        inputs.add("bodies")
    yield from check_contract(text.partition("\n\n")[0], inputs, 1)


def check_library(text: str, others: dict[str, str]) -> Iterator[Problem]:
    for function in FUNCTION.finditer(text):
        parameters = words(function["parameters"])
        yield from check_contract(function["comment"], parameters, line_of(function))
    # In a script all libraries share one scope, where a second local would hide the first.
    taken = {"prefix": "keys"}
    for other, other_text in others.items():
        for names in TOP_LEVEL_LOCAL.findall(code_of(other_text)):
            taken |= dict.fromkeys(words(names), other)
    for local in TOP_LEVEL_LOCAL.finditer(code_of(text)):
        for name in sorted(words(local["names"]) & taken.keys()):
            yield line_of(local), f"'{taken[name]}' defines {name} too"


def check(folder: Path) -> Iterator[str]:
    libraries = {file.stem: file.read_text() for file in folder.glob("lib/*.lua")}
    exports = {name: words(" ".join(EXPORT.findall(text))) for name, text in libraries.items()}
    exports["keys"] = KEY_NAMES | {"prefix"}
    for file in sorted(folder.rglob("*.lua")):
        text = file.read_text()
        problems = list(check_imports(text, exports))
        if file.parent == folder:
            problems += check_script(text)
        else:
            others = {name: other for name, other in libraries.items() if name != file.stem}
            problems += check_library(text, others)
        yield from (f"{file}:{line}: {message}" for line, message in sorted(problems))


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(sys.argv[1]))) or None)
