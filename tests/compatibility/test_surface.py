"""The public surface is what the lists in recorded/ say, and they hold all that was released."""

import ast
import functools
import re
from pathlib import Path

import pytest

from tests.compatibility.surface.extract import extract
from tests.compatibility.versions import Version
from tests.support.redis_server import RedisServer
from tests.support.releases import RELEASES, ROOT

RECORDED = Path(__file__).with_name("recorded")


@pytest.fixture(scope="module")
def surface_of(tmp_path_factory):
    @functools.cache
    def surface_of(release):
        folder = tmp_path_factory.mktemp("surface")
        with RedisServer(folder / "redis") as server:
            return extract(Version(release, server, folder), server.client)

    return surface_of


def recorded():
    return {file.stem: set(file.read_text().splitlines()) for file in RECORDED.glob("*.txt")}


def missing(wanted, found):
    """The lines of `wanted` that `found` lacks, under the name of their file."""
    report = ""
    for name, lines in sorted(wanted.items()):
        if lacking := sorted(lines - found.get(name, set())):
            report += "\n".join(["", "", f"{RECORDED.relative_to(ROOT) / name}.txt", *lacking])
    return report


def test_nothing_public_is_removed_or_changed(surface_of):
    today = surface_of(None)
    if gone := missing(recorded(), today):
        instead = missing(today, recorded())
        pytest.fail(
            f"This breaks users: what these lines record was removed or changed. Put it back.{gone}"
            + (instead and f"\n\nThe code now has:{instead}"),
            pytrace=False,
        )


def test_whatever_is_public_is_recorded(surface_of):
    if new := missing(surface_of(None), recorded()):
        pytest.fail(
            "These are new, and once released they are kept for ever. "
            f"If they are meant to be public, add the lines to their file.{new}",
            pytrace=False,
        )


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_no_line_of_a_release_is_taken_off_the_lists(surface_of, release):
    if gone := missing(surface_of(release), recorded()):
        pytest.fail(
            f"This breaks users: release {release} has these, so their lines must stay.{gone}",
            pytrace=False,
        )


def test_every_variable_that_the_source_names_is_recorded():
    """The list comes from watching the code start, which would miss a variable read later."""
    named = {
        name
        for folder in ("worker", "operator")
        for file in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for name in re.findall(r"\bQUEUE_[A-Z_]*[A-Z]\b", node.value)
    }
    known = {line.partition(":")[0] for line in recorded()["variables"]}
    assert "QUEUE_DASHBOARD_PASSWORD" in named
    assert not named - known, "make start_everything in surface/variables.py reach these"
