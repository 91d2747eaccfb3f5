from tests.support.calls import calls
from tests.support.harness import harness
from tests.support.tenants import consumer, lpush

__all__ = ["calls", "consumer", "harness", "lpush"]
