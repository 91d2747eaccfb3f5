from tests.support.imports import imports

__all__ = ["imports"]
