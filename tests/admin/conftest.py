from tests.support.import_jobs import imports

__all__ = ["imports"]
