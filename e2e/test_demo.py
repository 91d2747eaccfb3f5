"""The shop example on the chart's own Redis, and the chart's dashboard: what `make demo` runs."""

import re

import pytest
import requests

from e2e import demo


@pytest.fixture
def farewell(own_operator):
    yield demo.show(own_operator.cluster)
    own_operator.cluster.kubectl("delete", "--filename=examples/shop/pool.yaml")


def test_the_demo_runs_the_shop_and_its_dashboard(farewell, own_operator):
    assert re.search(r"All 300 jobs ran, on up to [2-9] pods", farewell)
    stats = own_operator.kubectl("exec", f"deploy/{demo.DASHBOARD}", "--", "qwp", "stats")
    assert re.search(r"orders .*\b300\b", stats)

    password = re.search(r"the password is (\w+)", farewell)[1]
    service = f"service/{demo.DASHBOARD}"
    with own_operator.cluster.forward(own_operator.namespace, service, 8080) as forward:
        browser = requests.Session()
        sign_in = browser.get(f"http://127.0.0.1:{forward.port}/", timeout=30)
        assert "orders" not in sign_in.text
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', sign_in.text)
        queues = browser.post(sign_in.url, dict(hidden, password=password), timeout=30)
        assert "orders" in queues.text
