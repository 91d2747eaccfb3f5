"""Which queues an executor looks at."""

from qwp.config.settings import load
from qwp.store.rotation import FEW_QUEUES, Rotation

MANY = [f"q{number:03}" for number in range(200)]


def rotation_of(*queues, **settings):
    return Rotation(load({"queues": queues, **settings}, environ={}), now=0)


def choose(rotation, now):
    return rotation.choose(1, now, backlog=True)


def test_an_empty_queue_rests_for_longer_the_longer_it_has_been_empty():
    rotation = rotation_of("busy", "empty")

    rotation.rest(["empty"], [], now=0)
    assert (choose(rotation, 0.01), choose(rotation, 0.03)) == (["busy"], ["busy", "empty"])
    rotation.rest(["empty"], [], now=3600)
    assert (choose(rotation, 3600.9), choose(rotation, 3601)) == (["busy"], ["busy", "empty"])


def test_strict_order_looks_at_an_empty_queue_in_every_call():
    rotation = rotation_of("urgent", "bulk", queue_order="strict")

    rotation.rest(["urgent"], [], now=3600)
    rotation.served("bulk", now=3600)

    assert choose(rotation, 3600) == ["urgent", "bulk"]


def test_every_one_of_many_busy_queues_gets_its_turn_though_a_call_names_few():
    rotation, served = rotation_of(*MANY), []
    for _ in range(2 * len(MANY)):
        chosen = choose(rotation, 0)
        assert len(chosen) == 4
        rotation.served(chosen[0], 0)
        served.append(chosen[0])

    assert served == MANY * 2


def test_of_many_queues_only_the_most_active_are_watched_and_then_none():
    rotation = rotation_of()
    for now, queue in enumerate(MANY):
        rotation.hear([queue], complete=False, now=now / 100)
        rotation.rest([queue], [], now / 100)
    assert sorted(rotation.watched()) == MANY[-FEW_QUEUES:]

    rotation.hear([], complete=False, now=60)

    assert (rotation.watched(), choose(rotation, 60)) == ([], [])


def test_a_closed_queue_is_not_watched_until_it_is_found_open():
    rotation = rotation_of("a", "b")

    rotation.rest([], ["a"], now=0)
    rotation.rest([], ["b"], now=0)
    assert rotation.watched() == []
    rotation.make_ready("a")
    rotation.rest(["a"], [], now=1)
    assert rotation.watched() == ["a"]


def test_news_of_queues_that_are_not_served_is_ignored():
    named, every = rotation_of(*MANY), rotation_of(forward_unknown_to="php")
    named.rest(MANY, [], now=0)

    named.hear(["other", "q007"], complete=False, now=0)
    every.hear(["php", "q"], complete=True, now=0)

    assert (choose(named, 0), choose(every, 0)) == (["q007"], ["q"])
