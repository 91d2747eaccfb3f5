"""When the operator writes a pool's Deployment."""

import copy

import pytest

from qwp_operator.policy import manifests
from qwp_operator.policy.drift import blocked, manifest_to_apply, ownership_problem
from qwp_operator.policy.observed import Accepted, DeploymentView, Observed, Rejected, SecretsView
from qwp_operator.policy.problems import Problem
from qwp_operator.spec import Status
from tests.operator.pools import pool

MANIFEST = manifests.deployment(pool())
WITH_DEFAULTS = MANIFEST | {"spec": MANIFEST["spec"] | {"progressDeadlineSeconds": 600}}
ACCEPTED = Accepted(MANIFEST, WITH_DEFAULTS)
REJECTED = Rejected(
    manifests.deployment(pool(image="bad")), Problem("DeploymentRejected", "No."), 0
)


def observe(live=WITH_DEFAULTS, accepted=ACCEPTED, rejected=None, secrets=None, **spec):
    deployment = DeploymentView(live, accepted=accepted, rejected=rejected)
    return Observed(pool(**spec), Status(), "", deployment, None, secrets=secrets or SecretsView())


def test_a_new_leader_a_new_spec_a_new_secret_and_a_deletion_each_apply_it():
    assert manifest_to_apply(observe(), 1) is None
    assert manifest_to_apply(observe(accepted=None), 1) == MANIFEST
    assert manifest_to_apply(observe(live=None), 1) == MANIFEST
    assert manifest_to_apply(observe(image="worker:2"), 1) not in (None, MANIFEST)
    assert manifest_to_apply(observe(secrets=SecretsView(digest="new")), 1) not in (None, MANIFEST)


@pytest.mark.parametrize(
    ("part", "edit", "undone"),
    [
        ("spec", {"paused": True}, True),
        ("metadata", {"labels": {}}, True),
        ("spec", {"replicas": 7}, False),  # the plan corrects the size
        ("metadata", {"labels": MANIFEST["metadata"]["labels"] | {"team": "shop"}}, False),
    ],
)
def test_edits_by_hand(part, edit, undone):
    live = copy.deepcopy(WITH_DEFAULTS)
    live[part] |= edit
    assert bool(manifest_to_apply(observe(live), 1)) == undone


def test_a_rejected_manifest_is_tried_again_after_a_while_or_once_it_is_edited():
    observed = observe(rejected=REJECTED, image="bad")
    assert blocked(observed) == REJECTED.problem
    assert manifest_to_apply(observed, 29) is None
    assert manifest_to_apply(observed, 30) == REJECTED.manifest
    assert manifest_to_apply(observe(rejected=REJECTED, image="worker:2"), 1)


def test_undoing_a_rejected_edit_ends_the_problem_without_a_write():
    assert blocked(observe(rejected=REJECTED)) is None
    assert manifest_to_apply(observe(rejected=REJECTED), 99) is None


def test_a_missing_secret_leaves_the_pods_as_they_are():
    missing = Problem("SecretMissing", "There is none.")
    observed = observe(secrets=SecretsView(missing), image="worker:2")
    assert manifest_to_apply(observed, 1) is None
    assert blocked(observed) == missing


def with_metadata(deployment, **changes):
    return deployment | {"metadata": deployment["metadata"] | changes}


def template(manifest):
    return manifest["spec"]["template"]


OURS = MANIFEST["metadata"]["ownerReferences"][0]
STALE = OURS | {"uid": "before the restore"}
ORPHAN = with_metadata(WITH_DEFAULTS, ownerReferences=[])


@pytest.mark.parametrize(
    "live",
    [
        with_metadata(ORPHAN, labels={}),
        with_metadata(ORPHAN, labels=manifests.selector("another")),
        with_metadata(ORPHAN, ownerReferences=[STALE | {"name": "another"}]),
        with_metadata(ORPHAN, ownerReferences=[STALE | {"apiVersion": "example.com/v1"}]),
        with_metadata(ORPHAN, deletionTimestamp="2026-01-05T08:00:00Z"),
        ORPHAN | {"spec": {"selector": {"matchLabels": {"app": "theirs"}}}},
    ],
)
def test_a_strangers_deployment_is_refused(live):
    assert ownership_problem(live, "pool-uid").reason == "DeploymentNotOwned"


def test_our_deployment_without_an_owner_is_adopted():
    assert ownership_problem(ORPHAN, "pool-uid") is None
    assert manifest_to_apply(observe(ORPHAN), 1) == MANIFEST


def test_a_stale_owner_is_demoted_and_then_dropped():
    live = with_metadata(WITH_DEFAULTS, ownerReferences=[STALE])
    assert ownership_problem(live, "pool-uid") is None
    first = manifest_to_apply(observe(live, accepted=None), 1)
    assert first["metadata"]["ownerReferences"] == [OURS, STALE | {"controller": False}]
    assert manifest_to_apply(observe(first, Accepted(first, first)), 2) == MANIFEST


def test_adopted_pods_keep_their_digest_until_a_secret_changes():
    restored = with_metadata(manifests.deployment(pool(), "old salt"), ownerReferences=[])
    same = SecretsView(digest="new salt")
    adopted = manifest_to_apply(observe(restored, accepted=None, secrets=same), 1)
    assert template(adopted) == template(restored)
    assert manifest_to_apply(observe(adopted, accepted=None, secrets=same), 2) == adopted

    rotated = observe(adopted, Accepted(adopted, adopted), secrets=SecretsView(digest="rotated"))
    assert manifest_to_apply(rotated, 3) == manifests.deployment(pool(), "rotated")


def test_a_new_default_waits_for_the_pools_next_rollout():
    released = manifests.deployment(pool(), later_defaults=False)
    assert template(released) != template(MANIFEST)
    assert manifest_to_apply(observe(released, accepted=None), 1) == released

    upgraded = {"live": released, "accepted": Accepted(released, released)}
    assert manifest_to_apply(observe(**upgraded, scaling={"maxReplicas": 3}), 2) is None
    rollout = manifest_to_apply(observe(**upgraded, image="worker:2"), 3)
    assert rollout == manifests.deployment(pool(image="worker:2"))
    assert manifest_to_apply(observe(rollout, accepted=None, image="worker:2"), 4) == rollout


def test_reloaders_annotations_reach_the_deployment_and_are_put_back():
    ours = {"secret.reloader.stakater.com/reload": "smtp"}
    spec = {"template": {"metadata": {"annotations": ours | {"team": "shop"}}}}
    manifest = manifest_to_apply(observe(**spec), 1)
    assert manifest["metadata"]["annotations"] == ours
    stripped = with_metadata(manifest, annotations={})
    assert manifest_to_apply(observe(stripped, Accepted(manifest, manifest), **spec), 2) == manifest
