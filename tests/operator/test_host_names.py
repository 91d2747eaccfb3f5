"""Host names in a pool's Redis URL."""

import pytest

from qwp_operator.queues.host_names import qualify


@pytest.mark.parametrize(
    ("url", "qualified"),
    [
        ("redis://redis", "redis://redis.shop.svc"),
        (" redis://u:p/@s@redis:1/2\n", "redis://u:p/@s@redis.shop.svc:1/2"),
        ("redis://redis?db=1", "redis://redis.shop.svc?db=1"),
        ("redis+sentinel://a:1,b:2/main", "redis+sentinel://a.shop.svc:1,b.shop.svc:2/main"),
        ('"redis://redis"', "redis://redis.shop.svc"),
        (
            "redis+sentinel://a/main?sentinel_password=p@ss",
            "redis+sentinel://a.shop.svc/main?sentinel_password=p@ss",
        ),
        ("redis://redis-0.headless", "redis://redis-0.headless.shop.svc"),
        ("redis://:redis@redis", "redis://:redis@redis.shop.svc"),
        ("redis+cluster://a, b:2", "redis+cluster://a.shop.svc,b.shop.svc:2"),
        ("redis://localhost:6379", None),
        ("redis://not a host", None),
        ("redis:6379", None),
        ("redis://redis.other", None),
        ("rediss://cache.example.com:6380", None),
        ("redis://10.0.0.1:6379", None),
        ("redis://[fd00::1]:6379", None),
    ],
)
def test_host_names_mean_what_they_mean_in_the_pools_namespace(url, qualified):
    assert qualify(url, "shop", {"redis-0.headless.shop.svc"}.__contains__) == (qualified or url)
