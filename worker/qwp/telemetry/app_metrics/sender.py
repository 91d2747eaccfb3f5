"""Sending an executor's metrics: the changes after each job, and everything now and then."""

import logging
import os
import threading
import time
from collections import defaultdict
from contextvars import Context
from typing import Any

from prometheus_client import GCCollector, PlatformCollector, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector

from qwp.telemetry.app_metrics import collectors, instruments
from qwp.telemetry.app_metrics.messages import MAX_SERIES_OF_A_METRIC, Reading, Update, send

log = logging.getLogger("qwp")

# Well within a scrape interval, yet rare enough for a collector that queries a database.
_FIRST_AFTER, _INTERVAL = 1.0, 5.0
# The first three describe one process. The last reports other processes, and ours a second time.
_LEFT_OUT = GCCollector, PlatformCollector, ProcessCollector, MultiProcessCollector


class Sender:
    def __init__(self, descriptor: int, changed: set[Any]) -> None:
        self._descriptor, self._changed = descriptor, changed
        # Held from reading an instrument until that is sent, and never over the application's code.
        self._sending = threading.Lock()
        self._collecting = threading.Lock()
        self._counts: dict[Any, collectors.LastValues] = defaultdict(dict)
        self._broken: set[type] = set()

    def start(self) -> None:
        instruments.track_updates(self._changed)
        # Otherwise a handler's child could inherit an instrument that our thread has locked.
        lock = self._sending
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        # An empty context, or its lines could name the job that imported the library.
        run, arguments = Context().run, [self._send_periodically]
        threading.Thread(target=run, args=arguments, name="qwp-metrics", daemon=True).start()

    def send_changes(self) -> None:
        with self._sending:
            changed = [self._changed.pop() for _ in range(len(self._changed))]
            if readings := self._read([each for each in changed if instruments.is_served(each)]):
                send(self._descriptor, Update(readings, complete=False))

    def send_everything(self) -> None:
        with self._collecting:
            readings: list[Reading] = []
            plain: list[Any] = []
            for collector in instruments.registered_collectors():
                if (found := instruments.instruments_of(collector)) is not None:
                    plain += found[: MAX_SERIES_OF_A_METRIC + 1]  # one more, so that it is noticed
                elif not isinstance(collector, _LEFT_OUT):
                    readings += self._collect(collector)
            with self._sending:
                send(self._descriptor, Update(readings + self._read(plain), complete=True))

    def _send_periodically(self) -> None:
        time.sleep(_FIRST_AFTER)
        while True:
            self.send_everything()
            time.sleep(_INTERVAL)

    def _read(self, plain: list[Any]) -> list[Reading]:
        readings = []
        for instrument in plain:
            try:
                readings.append(instruments.read(instrument))
            except Exception:  # such as an Info whose keys are not text
                self._warn_once(instrument)
        return readings

    def _collect(self, collector: Any) -> list[Reading]:
        try:
            mode = instruments.multiprocess_mode(collector)
            return collectors.read(collector, mode, self._counts[collector])
        except Exception:
            self._warn_once(collector)
            return []

    def _warn_once(self, collector: Any) -> None:
        if (kind := type(collector)) not in self._broken:
            self._broken.add(kind)
            fields = {"collector": kind.__qualname__}
            log.warning("cannot collect a metric of the application", extra=fields, exc_info=True)
