"""The README's walk on a cluster, from its own blocks."""

import os
import re

import pytest

from e2e.support import images
from e2e.support.cluster import until
from e2e.support.pools import wait_ready
from tests.support.manual import ROOT, Terminal, block, commands, save
from tests.support.wait import free_port

README = "README.md"


@pytest.fixture
def terminal(own_operator, ns, tmp_path):
    """In the clone, with the cluster as `make demo` leaves it."""
    own_operator.cluster.load(images.REDIS)
    own_operator.install({"redis": {"enabled": True, "image": images.REDIS.values}})
    own_operator.kubectl("rollout", "status", "deployment", "--timeout=3m")
    ours = {
        "~/greeter": tmp_path,
        "6381": free_port(),
        "make ": "make --old-file=.venv/.installed ",  # no reinstalling under a running test
    }
    return Terminal(
        ROOT,
        ours,
        KUBECONFIG=ns.kubeconfig(tmp_path),
        QWP_E2E_CLUSTER=os.environ.get("QWP_E2E_CLUSTER") or "e2e",
    )


def test_a_job_fails_in_a_pool_and_succeeds_once_its_handler_is_mended(terminal, ns, tmp_path):
    save(block(README, "python"), tmp_path)
    save(block(README, "dockerfile"), tmp_path)
    (tmp_path / "pool.yaml").write_text(block(README, "yaml"))
    terminal.run(block(README, "sh", "kubectl apply"))
    ns.wait_idle("greetings")

    forward, export, *pushes = commands(block(README, "sh", "port-forward"))
    with terminal.running(forward.partition(">")[0], tmp_path / "forward.log") as output:
        until(lambda: "Forwarding" in output(), "the port-forward")
        terminal.export(export)
        terminal.run("\n".join(pushes))
        looks = block(README, "sh", "qwp failed list")
        until(lambda: ns.status("greetings").get("failed") == 1, "the job to fail")
        wait_ready(ns, "greetings", 1)  # a worker takes jobs before Kubernetes serves its log
        seen = terminal.run(looks)
        assert "Hello, Rui" in seen
        assert re.search(r"greet .* KeyError: 'name'", seen)

        wrong, right = (line[1:] for line in block(README, "diff").splitlines())
        handlers = tmp_path / "handlers.py"
        handlers.write_text(handlers.read_text().replace(wrong, right))
        terminal.run(block(README, "sh", "qwp failed retry"))
        stats = "qwp stats greetings --json"
        until(lambda: '"processed_total": 2' in terminal.run(stats), "the retried job to succeed")
        wait_ready(ns, "greetings", 1)
        assert "Hello, stranger" in terminal.run(looks)
