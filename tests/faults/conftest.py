from tests.support.calls import calls
from tests.support.harness import harness

__all__ = ["calls", "harness"]
