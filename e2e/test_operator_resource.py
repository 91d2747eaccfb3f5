"""`kubectl apply` refuses the less obvious mistakes too, and says why."""

import json

import pytest

from e2e.support.shell import CommandError

GOOD = {"image": "example.com/worker:1", "queues": ["emails"], "redis": {"url": "redis://redis"}}


def apply(operator, spec, name="emails"):
    kind = {"apiVersion": "qwp.dev/v1alpha1", "kind": "QueueWorkerPool"}
    body = json.dumps(kind | {"metadata": {"name": name}, "spec": GOOD | spec})
    flags = "--namespace=default", "--dry-run=server", "--output=json", "--filename=-"
    return json.loads(operator.cluster.kubectl("apply", *flags, input=body))


def containers(*items):
    return {"template": {"spec": {"containers": items}}}


def window(**changes):
    usual = {"start": "0 8 * * *", "end": "0 19 * * *", "minReplicas": 3}
    return {"scaling": {"windows": [usual | changes]}}


def schedule(**changes):
    return {"schedules": [{"cron": "0 2 * * *", "queue": "emails", "job": "digest"} | changes]}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"worker": {"concurency": 3}}, 'unknown field "spec.worker.concurency"'),
        ({"resources": {"limit": {"cpu": 1}}}, 'unknown field "spec.resources.limit"'),
        ({"env": [{"name": "A", "valeu": "1"}]}, "valeu"),
        ({"template": {"spec": {"toleration": []}}}, "spec.template.spec.toleration"),
        (containers({"name": "worker", "volumeMount": []}), "volumeMount"),
        (containers({"name": "workers"}), "our container is named worker"),
        ({"redis": {"url": "redis:6379"}}, "url must start with redis://"),
        ({"queues": ["a,b"]}, "each queue as its own item"),
        ({"queues": ["*", "a"]}, "already means every queue"),
        ({"worker": {"jobTimeoutSeconds": 0}}, "greater than 0"),
        ({"worker": {"rateLimit": ["emails=fast"]}}, "spec.worker.rateLimit[0]"),
        ({"worker": {"rateLimit": ["email=1/s"]}}, "names a queue that is not in queues"),
        ({"worker": {"forwardUnknownTo": "emails"}}, "forward jobs to itself"),
        ({"env": [{"name": "QUEUE_JOB_TIMEOUT", "value": "9"}]}, "use the pool's own field"),
        ({"worker": {"maxMemory": -1}}, "spec.worker.maxMemory"),
        ({"worker": {"maxMemory": "lots"}}, "spec.worker.maxMemory"),
        (window(start="08:00"), "needs five fields"),
        (window(end="0 8 * * *"), "start and end must differ"),
        (window(minReplicas=11), "minReplicas of every window"),
        (schedule(cron="0 0 2 * * *"), "schedules[0].cron"),
        ({"worker": {"tenantConcurrency": ["emails=2"]}}, "tenantConcurrency needs fairBy"),
        (
            {"worker": {"fairBy": "system_id", "tenantRateLimit": ["email=2/s"]}},
            "tenantRateLimit names a queue that is not in queues",
        ),
    ],
)
def test_a_mistake_is_refused(installed_operator, spec, words):
    with pytest.raises(CommandError) as refusal:
        apply(installed_operator, spec)
    assert words in str(refusal.value)


def test_a_name_too_long_for_a_label_is_refused(installed_operator):
    with pytest.raises(CommandError, match="at most 63 characters"):
        apply(installed_operator, {}, name="a" * 64)


def test_scaling_gets_defaults_and_worker_settings_do_not(installed_operator):
    given = {
        "worker": {"rateLimit": ["emails=10/s"], "jobTimeoutSeconds": 1.5, "maxMemory": "512Mi"},
        "resources": {"requests": {"cpu": 0.5, "memory": "64Mi"}},
    }
    spec = apply(installed_operator, given)["spec"]
    assert spec["scaling"]["targetPendingPerReplica"] == 10
    assert given.items() <= spec.items()


def test_values_are_taken_as_the_flags_take_them(installed_operator):
    worker = {"maxMemory": 0, "logLevel": "DEBUG"}
    assert apply(installed_operator, {"worker": worker} | window())["spec"]["worker"] == worker


@pytest.mark.parametrize("cron", ["@daily", " 0 8, 12  * * mon-fri"])
def test_a_schedule_is_taken_as_the_code_takes_it(installed_operator, cron):
    [taken] = apply(installed_operator, schedule(cron=cron, payload=[1, {}]))["spec"]["schedules"]
    assert (taken["payload"], taken["timeZone"]) == ([1, {}], "UTC")
