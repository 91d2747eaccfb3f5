"""What pushing a job needs beyond a connection: whether the queue is on, and trimming."""

from typing import Annotated

from qwp.config.connection import ConnectionSettings
from qwp.config.declaration import Count, Positive, about


class ProducerSettings(ConnectionSettings, frozen=True, kw_only=True):
    enabled: Annotated[
        bool, about("With 0, pushes raise and workers exit without starting. Jobs stay.")
    ] = True
    max_len: Annotated[
        Count,
        about("Drop the oldest jobs of a list that is longer than this. 0 is off.", "trim.maxLen"),
    ] = 0
    trim_every: Annotated[
        Positive, about("Check the lengths once in this many writes.", "trim.every")
    ] = 10
    trim_overflow_pct: Annotated[
        Count,
        about("Trim only once this many percent past the limit.", "trim.overflowPercent"),
    ] = 10
