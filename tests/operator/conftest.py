import pytest
from kubernetes import client

from tests.support.wait import free_port


@pytest.fixture
def api_port(monkeypatch):
    """The loopback port at which `Kube` expects the API server. Nothing listens there."""
    port = free_port()
    configuration = client.Configuration(host=f"http://127.0.0.1:{port}")
    configuration.proxy = None
    monkeypatch.setattr(client.Configuration, "_default", configuration)
    return port
