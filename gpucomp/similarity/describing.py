"""The one pass that reads a collection and describes each of its items."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.local import features
from gpucomp.similarity.methods.base import Method

_MOST_A_BATCH = 4096
_BATCH_BYTES = 4 << 20
_SIZED = 3

#: Gives something more for each item of a batch. It runs on the threads that read.
Describer: TypeAlias = Callable[[Collection, Batch], list[Any]]


class Described(NamedTuple):
    """A batch's readable items, their signatures, what a `Describer` gave, and why some failed."""

    positions: np.ndarray
    signatures: Array | None
    more: list[Any]
    skipped: list[str]


def local_features(collection: Collection, batch: Batch) -> list[bytes]:
    """Thumbnails and files that are not images have none, and cost nothing."""
    return [
        b""
        if item.ndim == 1 or features.is_thumbnail(item)
        else features.describe(Backend().download(item))
        for item in batch.items
    ]


def describe(
    collection: Collection, method: Method | None, runtime: Runtime, more: Describer | None = None
) -> Iterator[Described]:
    """Batches in order. On a GPU, the threads decode the next ones while one is signed."""
    max_pixels = method.max_pixels(collection) if method else collection.reading.max_pixels
    # Sizes may vary, so go by the largest of a few, and by no less than a small photograph.
    sample = range(0, len(collection), -(-len(collection) // _SIZED))
    each = max([1 << 14, *(collection.size_of(position, max_pixels) for position in sample)])
    timely = method.batch_bytes(runtime.backend) if method else _BATCH_BYTES
    room = min(timely, runtime.host_memory / runtime.threads / 16)
    size = fitting(room, each, min(_MOST_A_BATCH, -(-len(collection) // runtime.threads)))
    job = _Job(collection, method, more, 2 * room, max_pixels, runtime.host_memory / 2)
    # Workers read files themselves. Items in memory would take longer to send than to describe.
    local = not (runtime.cluster and collection.paths())
    return runtime.map(
        job.sign, spans(len(collection), size), "reading", load=job.load, local=local
    )


class _Loaded(NamedTuple):
    """`rest` is what is left of a span whose items proved too large to hold together."""

    batch: Batch
    more: list[Any]
    rest: slice


@dataclass(frozen=True)
class _Job:
    collection: Collection
    method: Method | None
    more: Describer | None
    room: float
    max_pixels: float
    decoding_memory: float

    def load(self, span: slice) -> _Loaded:
        batch = self.collection.read_batch(span, self.room, self.max_pixels, self.decoding_memory)
        rest = slice(span.start + len(batch.positions) + len(batch.skipped), span.stop)
        return _Loaded(batch, self.more(self.collection, batch) if self.more else [], rest)

    def sign(self, backend: Backend, loaded: _Loaded) -> Described:
        positions, signatures, more, skipped = [], [], [], []
        while True:
            batch = loaded.batch
            positions.append(batch.positions)
            more += loaded.more
            skipped += batch.skipped
            if self.method and len(batch.positions):
                names = [self.collection.names[position] for position in batch.positions.tolist()]
                signatures.append(self.method.sign(backend, batch.items, names))
            if loaded.rest.start == loaded.rest.stop:
                break
            loaded = self.load(loaded.rest)
        joined = backend.xp.concatenate(signatures) if signatures else None
        return Described(np.concatenate(positions), joined, more, skipped)
