from tests.support.harness import harness
from tests.support.records import work
from tests.support.tenants import consumer, lpush

__all__ = ["consumer", "harness", "lpush", "work"]
