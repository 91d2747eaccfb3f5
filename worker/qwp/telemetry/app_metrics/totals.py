"""The application's metrics, combined over a worker's executors.

Counts arrive as increases, so one total serves every executor that there has been. Gauges are kept
for each executor, until it ends.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable
from operator import add
from typing import TYPE_CHECKING

from qwp.telemetry.app_metrics.messages import (
    CUMULATIVE,
    MAX_SERIES,
    MAX_SERIES_OF_A_METRIC,
    SUFFIXES,
    Family,
    Labels,
    Reading,
    Update,
)

if TYPE_CHECKING:
    from prometheus_client import Metric

log = logging.getLogger("qwp")

MAX_LABELS_LENGTH = 2_000  # characters in one series
_MAX_WARNINGS = 100
_COMBINE: dict[str, Callable[[list[float]], float]] = {"sum": sum, "min": min, "max": max}
_EVERYONE = -1  # in place of an executor, for a count


class _Entry:
    def __init__(self, family: Family) -> None:
        self.family = family
        self.readings: dict[Labels, dict[int, Reading]] = {}  # by labels, then by executor
        self.series = 0


class Totals:
    """Safe to call from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._names: set[str] = set()  # every name that the entries take up on the page
        self._series = 0
        self._warned: set[str] = set()

    def add(self, executor: int, update: Update) -> None:
        with self._lock:
            if update.complete:
                self._remove_gauges(executor, {(r.family.name, r.labels) for r in update.readings})
            for reading in update.readings:
                if problem := self._add(executor, reading):
                    self._warn_once(reading.family.name, problem)

    def forget(self, executor: int) -> None:
        with self._lock:
            self._remove_gauges(executor, keep=set())

    def collect(self) -> list[Metric]:
        """prometheus-client's collector protocol."""
        from prometheus_client import Metric

        with self._lock:
            combined = [
                (entry.family, [_combine(each.values()) for each in entry.readings.values()])
                for entry in self._entries.values()
            ]
        metrics = []
        for family, readings in combined:
            metrics.append(metric := Metric(family.name, family.help, family.type))
            for reading in readings:
                for (suffix, extra), value in zip(reading.samples, reading.values, strict=True):
                    metric.add_sample(family.name + suffix, dict(reading.labels + extra), value)
        return metrics

    def _add(self, executor: int, reading: Reading) -> str | None:
        """Returns why it is left out, if it is."""
        family = reading.family
        entry = self._entries.get(family.name) or _Entry(family)
        if (entry.family.type, entry.family.mode) != (family.type, family.mode):
            return "another metric has its name"
        known = entry.readings.get(reading.labels)
        first = next(iter(known.values())) if known else None
        if not first or first.samples != reading.samples:
            if first and family.type != "info":
                return "its buckets or states have changed"
            if problem := _problem_with_labels(reading):
                return problem
        if not known:
            if problem := self._make_room(entry, len(reading.samples)):
                return problem
            known = entry.readings[reading.labels] = {}
        if family.type in CUMULATIVE:
            executor = _EVERYONE
            if first:
                reading.values = list(map(add, first.values, reading.values))
        known[executor] = reading
        return None

    def _make_room(self, entry: _Entry, series: int) -> str | None:
        names = _names_of(entry.family)
        if any(name.startswith("qwp_") for name in names):
            return "names that begin with qwp_ are the worker's"
        if not entry.readings and names & self._names:
            return "another metric has its name"
        if entry.series + series > MAX_SERIES_OF_A_METRIC:
            return f"a metric may have {MAX_SERIES_OF_A_METRIC} series"
        if self._series + series > MAX_SERIES:
            return f"the application may have {MAX_SERIES} series"
        self._entries[entry.family.name] = entry
        self._names |= names
        entry.series += series
        self._series += series
        return None

    def _remove_gauges(self, executor: int, keep: set[tuple[str, Labels]]) -> None:
        for name, entry in list(self._entries.items()):
            for labels, known in list(entry.readings.items()):
                if executor in known and (name, labels) not in keep:
                    series = len(known.pop(executor).samples)
                    if not known:
                        del entry.readings[labels]
                        entry.series -= series
                        self._series -= series
            if not entry.readings:
                del self._entries[name]
                self._names -= _names_of(entry.family)

    def _warn_once(self, name: str, problem: str) -> None:
        if name not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(name)
            log.warning("leaving series out of /metrics: %s", problem, extra={"metric": name})


def _names_of(family: Family) -> set[str]:
    return {family.name, *(family.name + suffix for suffix in SUFFIXES[family.type])}


def _problem_with_labels(reading: Reading) -> str | None:
    """Prometheus refuses a whole page for one label with a reserved name."""
    reserved = {"histogram": "le", "summary": "quantile"}.get(reading.family.type)
    if any(name == reserved for name, _ in reading.labels):
        return f"the label {reserved} is reserved"
    for _, extra in reading.samples:
        labels = reading.labels + extra
        if any(name.startswith("__") for name, _ in labels):
            return "labels that begin with __ are reserved"
        if sum(len(name) + len(value) for name, value in labels) > MAX_LABELS_LENGTH:
            return f"the labels of a series may have {MAX_LABELS_LENGTH} characters"
    return None


def _combine(of_executors: Iterable[Reading]) -> Reading:
    readings = list(of_executors)
    latest = max(readings, key=lambda reading: reading.changed_at)
    mode = latest.family.mode
    if mode == "mostrecent" or len(readings) == 1:
        return latest
    values = [reading.values[0] for reading in readings]  # a gauge has one sample
    value = _COMBINE[mode](values)
    return Reading(latest.family, latest.labels, latest.samples, [value])
