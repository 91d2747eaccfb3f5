"""What an executor sends about its metrics: MessagePack, since JSON has no NaN or infinity."""

from collections.abc import Iterator
from typing import BinaryIO, Literal

import msgspec

from qwp.pipes import write_all

MAX_SERIES = 10_000
MAX_SERIES_OF_A_METRIC = 5_000  # so that one runaway label leaves room for the other metrics

# The types that we serve, and what each adds to a metric's name in its samples.
SUFFIXES = {
    "counter": ("_total",),
    "histogram": ("_bucket", "_count", "_sum"),
    "summary": ("_count", "_sum"),
    "gauge": ("",),
    "unknown": ("",),
    "stateset": ("",),
    "info": ("_info",),
}
CUMULATIVE = ("counter", "histogram", "summary")

Labels = tuple[tuple[str, str], ...]
Mode = Literal["sum", "min", "max", "mostrecent"]


class Family(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: str
    type: str
    help: str
    mode: Mode  # how the executors' values are combined


class Reading(msgspec.Struct, array_like=True, gc=False):
    """The samples of one metric with one set of labels, such as a histogram's buckets and sum."""

    family: Family
    labels: Labels
    samples: tuple[tuple[str, Labels], ...]  # each one's suffix and further labels, such as `le`
    values: list[float]  # of a cumulative type, an update holds the increases
    changed_at: float = 0.0  # by the monotonic clock, which a machine's processes share


class Update(msgspec.Struct, array_like=True, gc=False):
    readings: list[Reading]
    complete: bool  # if so, a gauge that it leaves out has been removed


_LENGTH_BYTES = 4
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Update).decode


def send(descriptor: int, update: Update) -> None:
    body = _encode(update)
    write_all(descriptor, len(body).to_bytes(_LENGTH_BYTES) + body)


def read_updates(stream: BinaryIO) -> Iterator[Update]:
    while length := int.from_bytes(stream.read(_LENGTH_BYTES)):
        body = stream.read(length)
        if len(body) < length:  # the executor was killed as it wrote
            return
        yield _decode(body)
