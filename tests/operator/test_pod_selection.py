"""Which pods leave, and when."""

from hypothesis import given, settings
from hypothesis import strategies as st

from qwp_operator.policy.pod_selection import choose, safe_size, to_delete_first
from tests.operator.pools import pod, workload


def chosen(pods, desired, held=(), marked=()):
    found = choose(workload(*pods), desired, dict.fromkeys(held, 1), marked)
    return "".join(sorted(one.name for one in found))


def test_a_shrink_marks_idle_pods():
    assert chosen(map(pod, "abcdef"), 2, held="ad") == "bcef"
    assert chosen(map(pod, "ab"), 2) == ""


def test_an_order_to_shrink_keeps_draining_the_same_busy_pod():
    assert chosen(map(pod, "abc"), 2, held="abc", marked="c") == "c"
    assert chosen(map(pod, "abc"), 2, held="ac", marked="c") == "b"


def test_a_pod_that_took_a_job_just_before_its_marker_is_spared():
    pods = pod("a"), pod("b"), pod("c")
    assert to_delete_first(workload(*pods), pods[:2], {"a": 1, "b": 0}) == {"b"}


def test_the_jobs_of_a_crashed_worker_do_not_hold_the_shrink():
    pods = (
        pod("a", ready=False, running=False, exit_reason="Error"),
        pod("restarted", exit_reason="Error"),
    )
    starting = pod("starting", ready=False, running=False)
    held = {"a": 1, "restarted": 1, "starting": 1}
    assert to_delete_first(workload(*pods, starting), (*pods, starting), held) == {"a"}


def test_replicas_fall_only_once_the_costs_are_seen():
    assert safe_size(workload(pod("a"), pod("b"), pod("c")), 1, "ab") == 3
    assert safe_size(workload(pod("a", lowest_cost=True), pod("b"), pod("c")), 1, "ab") == 2


def test_a_cost_left_on_a_busy_pod_holds_the_shrink():
    pods = pod("a", lowest_cost=True), pod("b", lowest_cost=True)
    assert safe_size(workload(*pods), 1, "a") == 2


def test_a_pod_that_works_before_it_is_ready_holds_the_shrink():
    assert safe_size(workload(pod("a", lowest_cost=True), pod("b", ready=False)), 1, "a") == 2


def test_pods_that_were_never_created_go_at_once():
    assert safe_size(workload(pod("a"), replicas=9), 0, "") == 1


def test_a_rollout_marks_one_old_pod_for_each_ready_new_one_idle_first():
    old = [pod(name, "old") for name in "abc"]
    assert chosen([*old, pod("x", ready=False)], 3) == ""
    assert chosen([*old, pod("x")], 3, held="ab") == "c"
    assert chosen([*old, pod("x"), pod("y")], 3, held="a") == "bc"


def test_a_new_pod_that_has_already_replaced_one_does_not_count_again():
    pods = pod("a", "old"), pod("b", "old"), pod("c", "old", stopping=True), pod("x")
    assert chosen([*pods, pod("y", ready=False)], 3) == ""


def test_of_two_earlier_revisions_the_older_goes_first():
    assert chosen([pod("a", "old"), pod("b", "older"), pod("x")], 2, held="b") == "b"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), max_size=7), st.data())
def test_kubernetes_would_never_stop_a_pod_that_is_busy_or_unmarked(states, data):
    pods = [pod(str(n), ready=state[0], lowest_cost=state[1]) for n, state in enumerate(states)]
    held = {one.uid: int(state[2]) for one, state in zip(pods, states, strict=True)}
    desired, current = data.draw(st.integers(0, len(pods))), workload(*pods)
    marked = choose(current, desired, held, ())
    size = safe_size(current, desired, to_delete_first(current, marked, held))
    # The ReplicaSet's order: not ready first, then by cost, then as it likes.
    order = sorted(data.draw(st.permutations(pods)), key=lambda p: (p.ready, not p.lowest_cost))
    assert size >= desired
    for stopped in order[: len(pods) - size]:
        assert stopped in marked
        assert not held[stopped.uid]
