import pytest

from tests.compatibility.versions import Version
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
