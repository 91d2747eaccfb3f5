import pytest

from qwp.dashboard.overview.queue_table import COLUMNS, Order, QueueRow, RecentSeverities, arrange
from qwp.dashboard.overview.throughput import Rate
from qwp.protocol import QueueView

IDLE = Rate(0, 0)


def queue(name, workers=1, rate=IDLE, **view):
    return QueueRow(name, QueueView(**view), workers, {}, rate)


def names(rows, sort="", name_filter="", memory=None, now=0):
    trouble = (memory or RecentSeverities()).update(rows, now)
    return [row.name for row in arrange(rows, name_filter, Order.parse(sort), trouble)]


def test_the_worst_trouble_comes_first_and_the_rest_go_by_name():
    worst_first = [
        queue("z broken", error="WRONGTYPE"),
        queue("y1 long wait", pending=1, oldest_wait=60),
        queue("y2 orphans", processing=1, owned=1, orphaned=1),
        queue("y3 overdue", delayed=1, due=1, overdue=30),
        queue("y4 unserved for who knows how long", workers=0, pending=1, oldest_wait=None),
        queue("x flooded", pending=5000, oldest_wait=2),
        queue("w failing", rate=Rate(0, 1)),
        queue("v no worker", workers=0, pending=1, oldest_wait=2),
        queue("u failed once", exhausted=1),
        queue("a idle", workers=0, rate=None),
        queue("B busy", pending=900, oldest_wait=20),
        queue("c just paused", paused=True, pending=3, oldest_wait=2),
    ]
    assert names(worst_first[::-1]) == [row.name for row in worst_first]


def test_a_queue_that_hovers_at_a_threshold_keeps_its_place_until_it_has_recovered():
    memory = RecentSeverities()

    def first(now, wait):
        rows = [queue("a"), queue("z", pending=1, oldest_wait=wait)]
        return names(rows, memory=memory, now=now)[0]

    assert {first(now, 61 if now % 20 == 0 else 5) for now in range(0, 200, 2)} == {"z"}
    assert first(241, 5) == "a"


@pytest.mark.parametrize("column", COLUMNS)
def test_every_column_sorts_both_ways(column):
    counts = dict.fromkeys(["pending", "processing", "delayed", "failed", "exhausted"], 2)
    rows = [queue("low"), queue("top", 2, Rate(2, 0), paused=True, oldest_wait=2, **counts)]
    assert (names(rows, column), names(rows, f"-{column}")) == (["top", "low"], ["low", "top"])


def test_an_unknown_figure_does_not_sort_as_zero():
    rows = [queue("broken", error="WRONGTYPE"), queue("empty"), queue("full", pending=1)]
    assert names(rows, "-pending") == ["empty", "full", "broken"]


def test_the_filter_ignores_case_and_a_wrong_order_is_the_default():
    rows = [queue("Mail:eu"), queue("mail:us", failed=1), queue("sms")]
    assert names(rows, "queue", "MAIL") == ["Mail:eu", "mail:us"]
    assert names(rows, "-queue") == ["sms", "mail:us", "Mail:eu"]
    assert names(rows, "--nonsense") == ["mail:us", "Mail:eu", "sms"]
