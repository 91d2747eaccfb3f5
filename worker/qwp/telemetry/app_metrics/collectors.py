"""Reading a collector that runs the application's code, and so may fail or give anything."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from prometheus_client.utils import floatToGoString

from qwp.telemetry.app_metrics.messages import (
    CUMULATIVE,
    MAX_SERIES_OF_A_METRIC,
    SUFFIXES,
    Labels,
    Reading,
)
from qwp.telemetry.app_metrics.readings import family_of, increases, labels_of

LastValues = dict[tuple[str, Labels], list[float]]  # by a metric's name and labels


def read(collector: Any, multiprocess_mode: str, counts: LastValues) -> list[Reading]:
    """Of cumulative types, the increases over `counts`, which it updates unless it raises."""
    found = {
        (reading.family.name, reading.labels): reading
        for metric in collector.collect()
        if metric.type in SUFFIXES
        for reading in islice(_readings(metric, multiprocess_mode), MAX_SERIES_OF_A_METRIC + 1)
    }
    for key, reading in found.items():
        if reading.family.type in CUMULATIVE:
            before, counts[key] = counts.get(key, []), reading.values
            reading.values = increases((s for s, _ in reading.samples), before, reading.values)
    return list(found.values())


def _readings(metric: Any, multiprocess_mode: str) -> Iterator[Reading]:
    family = family_of(metric.name, metric.type, metric.documentation, multiprocess_mode)
    suffixes = {metric.name + suffix: suffix for suffix in SUFFIXES[metric.type]}
    groups: dict[Labels, dict[tuple[str, Labels], float]] = defaultdict(dict)
    for sample in metric.samples:
        suffix = suffixes.get(sample.name)
        if suffix is None:  # a time of creation or a quantile, which cannot be added up
            continue
        labels = dict(sample.labels)
        extra: Labels = ()
        if suffix == "_bucket":
            extra = (("le", floatToGoString(labels.pop("le"))),)  # type: ignore[no-untyped-call]
        elif metric.type == "stateset":
            extra = labels_of([(metric.name, labels.pop(metric.name))])
        groups[labels_of(labels.items())][suffix, extra] = float(sample.value)
    for shared, samples in groups.items():
        yield Reading(family, shared, tuple(samples), list(samples.values()))
