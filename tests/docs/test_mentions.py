"""The commands, flags, variables and make targets that the manual names all exist."""

import re

import click
import pytest

from qwp.cli import main
from qwp.config.settings import DECLARATIONS
from tests.support.manual import FENCE, PAGES, ROOT, blocks, commands

VARIABLES = {setting.variable for setting in DECLARATIONS} | {"QUEUE_DASHBOARD_PASSWORD"}
TARGETS = set(re.findall(r"^([\w-]+):.*##", (ROOT / "Makefile").read_text(), re.MULTILINE))


def code(page):
    """What stands between backticks, and each line of the shell blocks."""
    inline = re.findall(r"`([^`]+)`", FENCE.sub("", (ROOT / page).read_text()))
    return [*inline, *commands("".join(blocks(page, "sh")))]


def exists(line):
    command, words = main, line.split()[1:]
    while command and words and isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    flags = {word.partition("=")[0] for word in words if word.startswith("--")}
    return command and flags <= {flag for option in command.params for flag in option.opts}


@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_names_exists(page):
    lines = code(page)
    text = "\n".join(lines)
    assert [line for line in lines if line.startswith("qwp ") and not exists(line)] == []
    assert set(re.findall(r"\bQUEUE_(?!SMTP_)[A-Z_]+", text)) <= VARIABLES
    assert set(re.findall(r"\bmake ([a-z][\w-]*)", text)) <= TARGETS
