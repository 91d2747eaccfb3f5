from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.support import images, providers
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator


@pytest.fixture(scope="session")
def cluster():
    """With the images that most tests need. They are built while it starts and loads them."""
    with ThreadPoolExecutor(1) as builder:  # one at a time, since they share their first layers
        usual = images.OPERATOR, images.REDIS, images.jobs("v1")
        builds = {image: builder.submit(images.build, image) for image in usual}
        with providers.cluster("e2e") as cluster:
            for image, build in builds.items():
                build.result()
                cluster.load(image)
            yield cluster


@pytest.fixture(scope="session")
def installed_operator(cluster):
    operator = Operator(cluster)
    operator.install()
    return operator


@pytest.fixture
def operator(installed_operator):
    """For a test that disturbs the operator: the usual installation is restored afterwards."""
    yield installed_operator
    installed_operator.install()


@pytest.fixture
def own_operator(installed_operator):
    """For a test that begins by installing the chart in its own way.

    Such tests run after all the others, so the usual installation need not be restored.
    """
    return installed_operator


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "own_operator" in item.fixturenames)


@pytest.fixture
def ns(installed_operator):
    with Namespace(installed_operator.cluster) as namespace:
        yield namespace


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and "ns" in item.funcargs:
        report.sections.append(("the namespace", item.funcargs["ns"].diagnostics()))
        report.sections.append(("the operator", item.funcargs["installed_operator"].logs()))
    return report
