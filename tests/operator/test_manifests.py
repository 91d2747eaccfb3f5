"""From a pool's spec to its pods."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from qwp.config import settings
from qwp.errors import SettingError
from qwp_operator.policy import manifests
from tests.operator.pools import pool

CRD = yaml.safe_load((Path(__file__).parents[2] / "crds/queueworkerpools.yaml").read_text())
SCHEMA = CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
SECRET = {"name": "redis", "key": "url"}


def pod_template(**spec):
    return manifests.deployment(pool(**spec))["spec"]["template"]


def pod_spec(**spec):
    return pod_template(**spec)["spec"]


def environment(**spec):
    variables = pod_spec(**spec)["containers"][0]["env"]
    return {one["name"]: one.get("value", one.get("valueFrom")) for one in variables}


def test_pods_get_only_the_settings_that_were_given():
    assert environment(worker={"concurrency": 1}) == {
        "QUEUE_CONCURRENCY": "1",
        "QUEUE_METRICS_PORT": "9464",
        "QUEUE_POD": {"fieldRef": {"fieldPath": "metadata.uid"}},
        "QUEUE_POOL": "shop/emails",
        "QUEUE_QUEUES": "emails",
        "QUEUE_REDIS_URL": "redis://redis",
    }


def another_value(setting):
    special = {"rate_limit": ["emails=2/s"], "max_memory": "1Gi", "queues": ["a", "b:c"]}
    special |= {"push_side": "right", "queue_order": "strict"}
    special |= {"tenant_concurrency": ["emails=2"], "tenant_rate_limit": ["emails=2/s"]}
    special |= {"log_level": "error", "log_format": "json"}
    by_kind = {bool: True, int: 7, float: 7.5, str: "other"}
    return special.get(setting.name) or by_kind[setting.kind]


@pytest.mark.parametrize(
    "setting", [s for s in settings.DECLARATIONS if s.resource_field], ids=lambda s: s.name
)
def test_each_setting_reaches_the_worker(setting):
    value, spec = another_value(setting), {"redis": {"url": "redis://redis"}}
    section, _, name = setting.resource_field.rpartition(".")
    (spec.setdefault(section, {}) if section else spec)[name] = value
    if section == "dbMetrics":
        spec[section]["urlFrom"] = SECRET
    if name.startswith("tenant"):
        spec[section]["fairBy"] = "system_id"
    plain = {name: text for name, text in environment(**spec).items() if isinstance(text, str)}
    read = getattr(settings.load(environ=plain), setting.name)
    assert (list(read) if isinstance(read, tuple) else read) == value != setting.default

    node = SCHEMA["properties"]["spec"]
    for step in setting.resource_field.split("."):
        node = node["properties"][step]
    assert "default" not in node


def test_every_field_is_described_and_the_crd_fits_kubectl_apply():
    def undescribed(node, path):
        for name, child in node.get("items", node).get("properties", {}).items():
            if not child.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(child, f"{path}.{name}")

    assert not list(undescribed(SCHEMA, ""))
    assert len(json.dumps(CRD)) < 256 * 1024 / 2


def test_secrets_are_referred_to_and_text_stays_text():
    found = environment(
        redis={"urlFrom": SECRET, "passwordFrom": SECRET, "keyPrefix": "$(HOME)"},
        dbMetrics={"urlFrom": SECRET},
    )
    for name in ("QUEUE_REDIS_URL", "QUEUE_REDIS_PASSWORD", "QUEUE_DB_METRICS_URL"):
        assert found[name] == {"secretKeyRef": SECRET}
    assert found["QUEUE_DB_METRICS_ENABLED"] == "1"
    assert found["QUEUE_KEY_PREFIX"] == "$$(HOME)"


def test_a_template_is_merged_by_name():
    worker = {
        "name": "worker",
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": SECRET}}],
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        "securityContext": {"readOnlyRootFilesystem": False},
        "livenessProbe": {"exec": {"command": ["true"]}},
    }
    template = {
        "containers": [{"name": "proxy", "image": "proxy:1"}, worker],
        "volumes": [{"name": "files", "emptyDir": {}}],
        "serviceAccountName": "shop",
    }
    pod = pod_spec(env=[{"name": "A", "value": "1"}], template={"spec": template})
    ours, sidecar = pod["containers"]
    assert ours["image"] == "worker:1"
    assert ours["env"][0] == worker["env"][0]
    assert [mount["mountPath"] for mount in ours["volumeMounts"]] == ["/tmp", "/files"]
    assert ours["securityContext"] == sidecar["securityContext"] | worker["securityContext"]
    assert "httpGet" not in ours["livenessProbe"]
    assert [volume["name"] for volume in pod["volumes"]] == ["qwp-tmp", "files"]
    assert "automountServiceAccountToken" not in pod


@pytest.mark.parametrize(("asked", "grace"), [(5, 151), (900, 900)])
def test_the_grace_period_always_covers_the_job_timeout(asked, grace):
    template = {"spec": {"terminationGracePeriodSeconds": asked}}
    pod = pod_spec(worker={"jobTimeoutSeconds": 120.5}, template=template)
    assert pod["terminationGracePeriodSeconds"] == grace


def test_a_template_cannot_set_what_the_operator_must_know():
    worker = {"name": "worker", "env": [{"name": "QUEUE_JOB_TIMEOUT", "value": "900"}]}
    with pytest.raises(SettingError, match="QUEUE_JOB_TIMEOUT"):
        pool(template={"spec": {"containers": [worker]}})


def test_istios_sidecar_waits_for_the_worker_unless_the_template_configures_it():
    name = "proxy.istio.io/config"
    config = yaml.safe_load(pod_template()["metadata"]["annotations"][name])
    assert config == {"proxyMetadata": {"EXIT_ON_ZERO_ACTIVE_CONNECTIONS": "true"}}
    own = pod_template(template={"metadata": {"annotations": {name: "concurrency: 1"}}})
    assert own["metadata"]["annotations"][name] == "concurrency: 1"


def test_values_are_taken_as_the_flags_take_them():
    given = {"maxMemory": 512, "logLevel": "DEBUG"}
    read = pool(worker=given).settings
    assert (read.max_memory_bytes, read.log_level) == (512 * 2**20, "debug")
    assert environment(worker={"maxMemory": 0})["QUEUE_MAX_MEMORY"] == "0"


def test_sizing_fields_roll_no_pod():
    scaling = dict.fromkeys(SCHEMA["properties"]["spec"]["properties"]["scaling"]["properties"], 99)
    scaling["windows"] = [{"start": "0 8 * * *", "end": "0 19 * * *", "minReplicas": 3}]
    others = {"rollout": {"strategy": "Recreate"}, "disruption": {"protectBusyPods": False}}
    edited = replace(pool(scaling=scaling, replicas=4, enabled=False, **others), generation=2)
    assert manifests.deployment(edited)["spec"]["template"] == pod_template()


def test_upgrading_the_operator_rolls_no_pod():
    """If this fails, the change would restart every user's workers. See _LATER_DEFAULTS."""
    full = pool(
        redis={"urlFrom": SECRET, "passwordFrom": SECRET, "tlsSecretName": "tls"},
        worker={"concurrency": 4, "jobTimeoutSeconds": 60},
        dbMetrics={"urlFrom": SECRET},
    )
    manifest = manifests.deployment(full, "digest", manifests.TLS_SETTINGS, later_defaults=False)
    template = manifest["spec"]["template"]
    assert (
        hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:12]
        == "44474537cbc0"
    )
