"""What status says when a pool's pods contradict its spec."""

import pytest

from qwp_operator.policy import conflicts, manifests
from qwp_operator.spec import Status
from tests.operator.passes import Passes, worker
from tests.operator.pools import pod, pool

UNTRIED = Status(revision="new")
MISMATCH = "False", "SettingsMismatch"


def with_containers(*containers):
    return {"template": {"spec": {"containers": containers}}}


def reporting(name, **changes):
    return {name: worker(name, **{"job_timeout": 300.0, "queues": ("emails",)} | changes)}


def message(passes):
    return passes.status.condition("Ready").message


def test_an_image_in_the_template_still_runs_and_is_named():
    passes = Passes(pod("a"), **with_containers({"name": "worker", "image": "worker:0"}))
    assert passes.run(pending=30) == 3
    assert (
        passes.condition("Ready") == passes.condition("Progressing") == ("False", "ImageConflict")
    )
    assert "run worker:0" in message(passes) and "(worker:1)" in message(passes)
    template = manifests.deployment(passes.pool)["spec"]["template"]
    assert template["spec"]["containers"][0]["image"] == "worker:0"


def test_the_same_image_or_a_sidecars_is_no_conflict():
    same, sidecar = {"name": "worker", "image": "worker:1"}, {"name": "proxy", "image": "proxy:1"}
    passes = Passes(pod("a"), **with_containers(same, sidecar))
    passes.run()
    assert passes.condition("Ready") == ("True", "Running")


@pytest.mark.parametrize(
    ("reported", "words"),
    [
        ({"job_timeout": 900.0}, "QUEUE_JOB_TIMEOUT is 900, but the operator counts on 300"),
        ({"job_timeout": 0.5}, "set worker.jobTimeoutSeconds"),
        ({"settings": {"later": "1", "push_side": "right"}}, "QUEUE_PUSH_SIDE is right"),
        ({"settings": {"auto_retry_failed": True}}, "is 1, but the operator counts on 0"),
        ({"settings": {"rate_limit": "emails=1/s"}}, "set worker.rateLimit"),
        ({"settings": {"tenant_concurrency": "emails=2"}}, "set worker.tenantConcurrency"),
        ({"queues": ()}, "QUEUE_QUEUES is empty, but the operator counts on emails"),
    ],
)
def test_a_setting_from_elsewhere_is_named(reported, words):
    passes = Passes(pod("a"), pod("b"))
    passes.workers = reporting("a") | reporting("b", **reported)
    passes.run()
    assert passes.condition("Ready") == MISMATCH
    assert words in message(passes)
    assert "SettingsMismatch" in passes.event_reasons


def test_old_revisions_old_releases_rounding_and_order_are_no_mismatch():
    pods = pod("a"), pod("b"), pod("c", "old")
    passes = Passes(*pods, queues=["b", "a"], worker={"jobTimeoutSeconds": 100 / 3})
    passes.workers = (
        reporting("a", job_timeout=33.333333333333, queues=("a", "b"))
        | reporting("b", job_timeout=0.0)
        | reporting("c")
    )
    passes.run()
    assert passes.condition("Ready") == ("True", "Running")


def test_a_first_pod_in_other_keys_is_named_and_stays_named_at_zero():
    passes = Passes(pod("a", ready=False), status=Status())
    passes.workers = {}
    passes.run(5)
    assert passes.condition("Ready") == ("False", "Starting")

    passes.set_pods(pod("a"))
    passes.run()
    assert passes.condition("Ready") == MISMATCH
    assert "QUEUE_KEY_PREFIX" in message(passes)

    passes.set_pods(replicas=0)
    passes.run(5, readable=False)
    passes.change_leader()
    passes.run(5)
    assert passes.condition("Ready") == MISMATCH


def test_a_pod_that_the_users_own_probe_finds_ready_may_not_have_reached_redis_yet():
    probe = {"name": "worker", "readinessProbe": {"exec": {"command": ["true"]}}}
    passes = Passes(pod("a"), status=UNTRIED, **with_containers(probe))
    passes.workers = {}
    passes.run(3)
    passes.set_pods(replicas=0)
    passes.run(3)
    assert passes.condition("Ready") != MISMATCH
    assert "SettingsMismatch" not in passes.event_reasons


@pytest.mark.parametrize("revision", ["new", "newer"])
def test_a_good_worker_or_a_new_revision_ends_the_verdict(revision):
    passes = Passes(pod("a"), status=UNTRIED)
    passes.workers = {}
    passes.run()
    assert passes.condition("Ready") == MISMATCH
    passes.set_pods(pod("b", revision, ready=False), revision=revision)
    passes.workers = reporting("b") if revision == "new" else {}
    passes.run()
    assert passes.condition("Ready") != MISMATCH


def test_a_flush_or_a_pod_that_is_stopping_raises_no_alarm():
    passes = Passes(pod("a"), scaling={"minReplicas": 1})
    passes.run()
    passes.workers = {}
    passes.run(10)
    passes.set_pods(pod("a", stopping=True))
    passes.run(60)
    assert "SettingsMismatch" not in passes.event_reasons


def test_a_later_pod_is_named_after_thirty_seconds_of_readable_redis():
    passes = Passes(pod("a"), pod("b"), scaling={"minReplicas": 2})
    passes.workers = reporting("a")
    passes.run(20)
    passes.run(readable=False)
    passes.run(30)
    assert "SettingsMismatch" not in passes.event_reasons
    passes.run()
    assert passes.condition("Ready") == MISMATCH
    assert message(passes).startswith("Pod b is ready")


def test_a_pattern_among_the_queues_earns_one_warning_and_the_pool_stays_ready():
    passes = Passes(queues=["emails", "mail-*"])
    passes.run(5)
    assert passes.condition("ScalingLimited") == ("True", "LiteralQueueName")
    assert passes.condition("Ready") == ("True", "Idle")
    [event] = passes.events
    assert event.type == "Warning" and '"mail-*"' in event.message


@pytest.mark.parametrize("name", ["*", "{mail}:high", "mail[eu]"])
def test_the_wildcard_and_names_with_brackets_earn_none(name):
    assert conflicts.likely_mistake(pool(queues=[name])) is None
