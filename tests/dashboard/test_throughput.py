import pytest

from qwp.dashboard.overview.throughput import COLUMNS, ThroughputHistory, plot, rate
from qwp.protocol import QueueView, Snapshot, WorkerView

BROKEN = None


def view_of(total):
    return QueueView(error="WRONGTYPE") if total is BROKEN else QueueView(processed_total=total)


def history_of(*readings, worker=None):
    """From readings of (time, {queue: processed_total}). By default a worker is always busy."""
    history = ThroughputHistory()
    for now, totals in readings:
        queues = {name: view_of(total) for name, total in totals.items()}
        history.record(Snapshot(now, queues, {"w": worker or WorkerView(active_at=now)}))
    return history


def samples(*readings):
    return history_of(*readings).since(0)


def test_rates_are_per_second_for_one_queue_or_all():
    taken = samples((10, {"a": 100, "b": 0}), (12, {"a": 120, "b": 4}), (14, {"a": 140, "b": 4}))
    assert (rate(taken, "a").processed, rate(taken).processed) == (10, 11)


def test_a_new_queue_that_is_done_before_it_is_first_seen_makes_a_spike():
    taken = samples((10, {}), (12, {"new": 50}))
    assert rate(taken, "new").processed == rate(taken).processed == 25


@pytest.mark.parametrize(
    ("total", "worker"),
    [
        (10**6, WorkerView(active_at=14)),
        (50, WorkerView(active_at=11)),
        (50, WorkerView(active_at=14, queues=("other",))),
    ],
    ids=["too many jobs", "no worker was busy", "only another queue's was"],
)
def test_an_old_queue_that_is_newly_found_has_an_unknown_past(total, worker):
    history = history_of((10, {}), (12, {}), (14, {"old": total}), worker=worker)
    assert rate(history.since(0)).processed == 0
    assert history.since(0, "old") == []


def test_the_total_is_unknown_while_a_queue_may_be_either_old_or_very_fast():
    assert samples((10, {}), (12, {"fast or old": 5000})) == []


@pytest.mark.parametrize("totals", [(500, 0), (500, BROKEN), (BROKEN, 500)])
def test_the_rate_of_a_reset_or_broken_queue_is_unknown(totals):
    taken = samples((10, {"a": totals[0], "b": 0}), (12, {"a": totals[1], "b": 6}))
    assert (rate(taken, "a"), rate(taken).processed) == (None, 3)


def test_the_rate_is_unknown_at_the_start_and_after_an_outage():
    assert rate(samples((10, {"a": 0}))) is None
    assert rate(history_of((10, {"a": 0}), (12, {"a": 2}), (90, {"a": 900})).since(80)) is None


@pytest.mark.parametrize("span", [300, 3600])
def test_an_outage_leaves_a_gap_and_the_axis_ends_at_a_round_number(span):
    times = [*range(1000, 1020, 2), *range(1100, 1120, 2)]
    drawn = plot(samples(*((now, {"a": 53 * now}) for now in times)), 1118, span, None)
    assert drawn.top == 60
    assert len(drawn.stretches) == 2
    assert drawn.stretches[-1][-1].x == COLUMNS
    assert {column.rate.processed for stretch in drawn.stretches for column in stretch} == {53}


def test_a_slow_sample_leaves_no_gap_and_the_peak_has_its_time():
    taken = samples((1000, {"a": 0}), (1002, {"a": 0}), (1011, {"a": 90}), (1013, {"a": 92}))
    drawn = plot(taken, 1013, 300, "a")
    assert len(drawn.stretches) == 1
    assert (drawn.peak.time, drawn.peak.rate.processed) == (1008, 10)
