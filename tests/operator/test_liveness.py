"""The operator's health follows its pools' loops."""

import socket

from qwp_operator.controller import pool_loop
from qwp_operator.controller.pool_manager import PoolManager
from qwp_operator.kube.client import Kube
from tests.support.wait import wait_until


def test_a_loop_that_is_stuck_makes_the_operator_unhealthy(api_port, monkeypatch):
    with socket.create_server(("127.0.0.1", api_port)):  # it never answers
        manager = PoolManager(Kube(timeout=120))
        manager.pool_changed(("shop", "emails"), ("uid", 1), idle=False)
        manager.lead(True)
        assert manager.healthy()

        monkeypatch.setattr(pool_loop, "_STUCK_AFTER", 0.1)
        wait_until(lambda: not manager.healthy())

        manager.lead(False)
        assert manager.healthy()
