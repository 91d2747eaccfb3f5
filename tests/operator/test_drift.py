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
        ("spec", {"replicas": 7}, False),  # the plan sees to the size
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


def test_only_a_deployment_that_the_pool_owns_is_written():
    assert ownership_problem(None, "pool-uid") is None
    assert ownership_problem(MANIFEST, "pool-uid") is None
    assert ownership_problem(MANIFEST, "a pool of the same name").reason == "DeploymentNotOwned"
