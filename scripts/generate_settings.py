"""Write docs/settings.md from the declarations."""

from pathlib import Path

from qwp.config.declaration import Declaration
from qwp.config.settings import DECLARATIONS

HEAD = """\
<!-- Written by `make generate` from worker/qwp/config/. -->
# Settings

[Running a worker](workers.md) and [the life of a job](jobs.md) explain what most of these do.

A flag beats its variable, and an empty value means the default. On and off are `1` and `0`, or
`true`, `false`, `yes`, `no`, `on` and `off`; such a flag on its own means on. Lists are separated
by commas. A wrong value stops the command with exit code 2 and says what the setting accepts.

`qwp worker` takes every flag. The other commands take those for Redis, and `qwp.Client` takes any
setting as a keyword (`key_prefix="shop:"`). In a pool, set the field under `spec`; see
[the resource](resource.md) for Redis's address and credentials. Mail has
[settings of its own](email.md).

| flag and variable | default | pool field | meaning |
| --- | --- | --- | --- |
"""

FOOT = """
`qwp worker --restart` starts no worker. It asks the running ones to finish their jobs and restart:
all of them, or the one that `--consumer-name` names.

The worker image sets `QUEUE_METRICS_PORT=9464` and `QUEUE_LOG_FORMAT=json`.
"""


def row(setting: Declaration) -> str:
    names = "<br>".join(f"`{name}`" for name in (setting.flag, setting.variable) if name)
    default = int(setting.default) if setting.kind is bool else setting.default
    shown = "" if default in ("", ()) else f"`{default}`"
    field = f"`{setting.resource_field}`" if setting.resource_field else ""
    meaning = setting.description.replace("*", r"\*")
    return f"| {names} | {shown} | {field} | {meaning} |\n"


if __name__ == "__main__":
    page = Path(__file__).parents[1] / "docs/settings.md"
    page.write_text(HEAD + "".join(map(row, DECLARATIONS)) + FOOT, encoding="utf-8")
