"""What the pages share, and the thread that watches Redis between requests."""

import atexit
import contextlib
import threading
import time
from typing import Any

import flask

from qwp.admin.activity import RunningCache
from qwp.config.settings import Settings
from qwp.dashboard.failed.failure_index import FailureIndex
from qwp.dashboard.following.member_cache import MemberCache
from qwp.dashboard.overview.throughput import SAMPLE_EVERY, ThroughputHistory
from qwp.dashboard.waiting.tasks import Tasks
from qwp.errors import RedisError
from qwp.store import Store


class Site:
    def __init__(self, settings: Settings, password: str, read_only: bool) -> None:
        self.settings, self.password, self.read_only = settings, password, read_only
        self.store = Store(settings)
        self.history = ThroughputHistory()
        self.index = FailureIndex(self.store)
        self.members = MemberCache(self.store)
        self.running: RunningCache = {}
        self.tasks = Tasks()

    def start_watching(self) -> None:
        threading.Thread(target=self._watch, name="watch", daemon=True).start()
        atexit.register(self.tasks.shut_down)

    def _watch(self) -> None:
        scan_at = sample_at = 0.0
        while True:
            with contextlib.suppress(RedisError):  # every page shows the cause
                if (now := time.monotonic()) >= scan_at:
                    scan_at = now + SAMPLE_EVERY  # in case the next line raises
                    scan_at = now + self.store.queues.scan_step()
            with contextlib.suppress(RedisError):
                if (now := time.monotonic()) >= sample_at:
                    sample_at = now + SAMPLE_EVERY
                    self.index.forget_unused()
                    self.tasks.forget_unused()
                    self.history.record(self.store.snapshot())
            time.sleep(max(min(scan_at, sample_at) - time.monotonic(), 0))


def current_site() -> Site:
    site: Site = flask.current_app.extensions["qwp"]
    return site


def link(endpoint: str, **arguments: Any) -> str:
    """A relative URL. Every page is at the top level, so a proxy may put them under any path."""
    given = {name: value for name, value in arguments.items() if value}
    return "." + flask.url_for(endpoint, **given)
