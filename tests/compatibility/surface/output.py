"""What the commands print for programs to read: --json, and the SQL of `qwp db-metrics`."""

import json
from pathlib import Path

from click.testing import CliRunner

from tests.compatibility.surface import scenes

JOBS = Path(__file__).parents[1] / "jobs.py"
TRACE, POOL = Path(__file__).with_name("trace.csv"), Path(__file__).with_name("pool.yaml")
QUEUE = "orders"  # the one that running.busy_worker serves
WAITING = "unserved"  # it has a pending and a delayed job, whose ids start with "probe"
IN_SCENES = f"--key-prefix={scenes.PREFIX}"
# What a command needs in Redis. A scene may return further arguments, for ids that it has made.
SCENES = {
    "qwp tenants": scenes.tenants,
    "qwp schedules": scenes.schedules,
    "qwp job": scenes.records,
    "qwp cancel": scenes.to_cancel,
}
# Each command that has --json, with the arguments for each shape that it prints.
JSON_COMMANDS = {
    "qwp doctor": [[f"--handlers={JOBS}", f"--queues={QUEUE}"]],
    "qwp stats": [[]],
    "qwp workers": [[]],
    "qwp tenants": [[queue, IN_SCENES] for queue in ("limited", "free", "plain")],
    "qwp schedules": [
        [IN_SCENES],
        ["--run", "nightly", IN_SCENES],
        ["--remove", "weekly", IN_SCENES],
    ],
    "qwp job": [["probe"]],
    "qwp cancel": [],
    "qwp pending list": [[WAITING], [WAITING, "--group"]],
    "qwp pending delete": [[WAITING, "--dry-run"]],
    "qwp pending merge": [[WAITING]],
    "qwp delayed list": [[WAITING], [WAITING, "--group"]],
    "qwp delayed delete": [[WAITING, "--dry-run"]],
    "qwp delayed run": [[WAITING, "--dry-run"]],
    "qwp failed list": [[QUEUE], [QUEUE, "--group"]],
    "qwp failed retry": [[QUEUE, "--dry-run"]],
    "qwp failed delete": [[QUEUE, "--dry-run"]],
    "qwp reclaim": [[QUEUE, "--dry-run"]],
    "qwp push": [[QUEUE, "ok"]],
    "qwp-operator simulate": [[str(TRACE), f"--pool={POOL}"]],
}
JSON_TYPES = {dict: "object", list: "list", str: "text", bool: "boolean", type(None): "null"}


def json_keys(programs, commands):
    uncovered = set(commands) - set(JSON_COMMANDS)
    assert not uncovered, f"{uncovered} has --json: add it to JSON_COMMANDS in {__file__}"
    for command in commands:
        program, *words = command.split()
        more = SCENES[command]() if command in SCENES else None
        for arguments in JSON_COMMANDS[command] + (more or []):
            printed = json.loads(_run(programs[program], *words, *arguments, "--json"))
            name = " ".join(
                [command, *(flag for flag in ("--group", "--run", "--remove") if flag in arguments)]
            )
            yield from (f"{name} --json {line}" for line in _shape("$", printed))


def table(main):
    for line in _run(main, "db-metrics").splitlines():
        yield " ".join(line.split()).removesuffix(",")


def _run(main, *arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{arguments}: {result.output}"
    return result.stdout


def _shape(path, value):
    yield f"{path}: {JSON_TYPES.get(type(value), 'number')}"
    if isinstance(value, list):
        for item in value:
            yield from _shape(f"{path}[]", item)
    elif isinstance(value, dict) and not path.endswith(".payload"):
        for key, item in value.items():
            yield from _shape(f"{path}.{'*' if path == '$.queues' else key}", item)
