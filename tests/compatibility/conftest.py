from contextlib import closing

import pytest

import qwp
from qwp.config.settings import load
from qwp.store import Store
from tests.compatibility.versions import PREFIX, Version
from tests.support.releases import RELEASES


@pytest.fixture(scope="session", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture
def released(release, redis_server, tmp_path):
    return Version(release, redis_server, tmp_path)


@pytest.fixture
def today(redis_server, tmp_path):
    return Version(None, redis_server, tmp_path)


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def client(redis_server):
    with qwp.Client(redis_server.url, key_prefix=PREFIX) as client:
        yield client


@pytest.fixture
def store(redis_server):
    given = {"redis_url": redis_server.url, "key_prefix": PREFIX}
    with closing(Store(load(given, environ={}))) as store:
        yield store
