from qwp.dashboard.throughput import COLUMNS, ThroughputHistory, plot, rate
from qwp.protocol import QueueView, Snapshot


def samples(*readings):
    """From readings of (time, {queue: processed_total})."""
    history = ThroughputHistory()
    for now, totals in readings:
        queues = {name: QueueView(processed_total=total) for name, total in totals.items()}
        history.record(Snapshot(now, queues, {}))
    return history.since(0)


def test_rates_are_per_second_for_one_queue_or_all():
    taken = samples((10, {"a": 100, "b": 0}), (12, {"a": 120, "b": 4}), (14, {"a": 140, "b": 4}))
    assert (rate(taken, "a").processed, rate(taken).processed) == (10, 11)


def test_a_reset_or_newly_found_counter_causes_no_spike():
    assert rate(samples((10, {"a": 500}), (12, {"a": 0, "old": 10**6}))).processed == 0


def test_an_outage_leaves_a_gap_and_the_axis_ends_at_a_round_number():
    times = [*range(1000, 1020, 2), *range(1100, 1120, 2)]
    drawn = plot(samples(*((now, {"a": 53 * now}) for now in times)), 1118, 300, None)
    assert drawn.top == 60
    assert len(drawn.stretches) == 2
    assert drawn.stretches[-1][-1].x == COLUMNS
    assert {column.rate.processed for stretch in drawn.stretches for column in stretch} == {53}
