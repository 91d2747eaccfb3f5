"""The pools, kubectl commands and Dockerfiles that the manual shows."""

import json
import re

import pytest
import yaml

from e2e.support import images
from e2e.support.cluster import until
from e2e.support.pools import wait_ready
from e2e.support.shell import run
from tests.support.manual import PAGES, ROOT, Terminal, block, blocks

WHOLE = yaml.safe_load(block("README.md", "yaml"))
POOLS = [
    pytest.param(document, id=page)
    for page in PAGES
    for document in map(yaml.safe_load, blocks(page, "yaml", "spec:"))
]


@pytest.mark.parametrize("shown", POOLS)
def test_a_pool_or_a_part_of_one_is_accepted(installed_operator, shown):
    pool = WHOLE | shown | {"spec": WHOLE["spec"] | shown["spec"]}
    flags = "--namespace=default", "--dry-run=server", "--validate=strict", "--filename=-"
    assert "dry run" in installed_operator.cluster.kubectl("apply", *flags, input=json.dumps(pool))


def test_the_kubectl_commands_do_what_the_pages_say(ns, tmp_path):
    terminal = Terminal(tmp_path, KUBECONFIG=ns.kubeconfig(tmp_path))
    table = (ROOT / "docs/scaling.md").read_text().partition("## Setting the size yourself")[2]
    pin, unpin, disable = re.findall(r"\| `(kubectl .*)` \|", table)
    ns.apply_pool("emails")
    terminal.run(block("docs/rollouts.md", "sh"))
    assert ns.status("emails")["readyRevision"] == ns.status("emails")["revision"]
    assert "queueworkerpool" in terminal.run(block("docs/runbook.md", "sh", "kubectl"))

    terminal.run(pin)
    wait_ready(ns, "emails", 3)  # `kubectl logs` fails on a pod that is coming or going
    assert "RedisReachable" in terminal.run(block("docs/troubleshooting.md", "sh"))
    terminal.run(unpin)
    until(lambda: ns.replicas("emails") == 0, "the operator's own size")
    terminal.run(disable)
    until(
        lambda: ns.condition("emails", "Ready")["reason"] == "Disabled", "the pool to be disabled"
    )


def test_the_install_pages_dockerfile_gives_handlers_their_packages(tmp_path):
    images.build(images.WORKER)
    shown = "".join(blocks("docs/install.md", "dockerfile"))
    ours = shown.replace("example.com/qwp-worker:0.1.0", images.WORKER.tag)
    proof = 'RUN test "$(id -u)" = 65532 && python "$QUEUE_HANDLERS"'
    (tmp_path / "Dockerfile").write_text(ours + proof)
    (tmp_path / "jobs.py").write_text("import qwp, requests")
    run(*images.builder(), "--tag=localhost/qwp-manual:dev", tmp_path)
