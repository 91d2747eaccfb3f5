"""scripts/check_lua.py finds each mistake that would pass luacheck and then fail in Redis."""

import shutil
from importlib.resources import files

import pytest

from scripts.check_lua import check


@pytest.mark.parametrize(
    ("file", "right", "wrong", "message"),
    [
        ("pause.lua", "paused_key", "pased_key", "'keys' does not export pased_key"),
        ("pause.lua", "import('request')", "import('clock')", "'clock' does not export request"),
        ("pause.lua", "import('request')", 'import "request"', "write this import on one line"),
        ("pause.lua", "paused_key, ", "paused_key(request.queue), ", "takes no argument"),
        ("owned_jobs.lua", "owners_key(queue)", "owners_key(owned[1])", "takes one variable"),
        ("pause.lua", "request.paused", "request.pause", "pause is used, but is not among"),
        ("pause.lua", "request.paused", "true", "paused is among the Inputs, but is not used"),
        ("pause.lua", "-- Guarantee:", "--", "open this with Guarantee"),
        ("lib/reply.lua", "field, item)", "field, item, more)", "more is used, but is not among"),
        ("lib/owners.lua", "tokens_by_queue", "time", "'clock' defines time too"),
    ],
)
def test_a_mistake_is_reported_with_its_file(tmp_path, file, right, wrong, message):
    shutil.copytree(files("qwp.store") / "lua", tmp_path, dirs_exist_ok=True)
    edited = tmp_path / file
    edited.write_text(edited.read_text().replace(right, wrong))

    assert any(line.startswith(f"{edited}:") and message in line for line in check(tmp_path))
