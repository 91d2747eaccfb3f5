"""The code and the table of expressions on the page about schedules."""

import re

from qwp.schedules import Schedule
from tests.support.manual import ROOT, Terminal, unpack
from tests.support.wait import wait_until

PAGE = "docs/schedules.md"


def test_the_example(redis_server, store, tmp_path):
    terminal = Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url)
    with terminal.running(unpack(PAGE, tmp_path), tmp_path / "worker.log") as output:
        [view] = wait_until(lambda: store.schedules.all().schedules)
        store.schedules.run_now(view.id)
        wait_until(lambda: "full report" in output())


def test_every_expression_is_accepted():
    found = re.findall(r"`(@\w+|[\d*]\S*(?: [^\s`]+){4})`", (ROOT / PAGE).read_text())
    assert len({Schedule.parse(expression, "q", "j") for expression in found}) >= 10
