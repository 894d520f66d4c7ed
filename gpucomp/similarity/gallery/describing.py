"""The one pass that reads a collection and describes each of its items."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.execution.runtime import FEEDERS
from gpucomp.io import identical
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.local import features
from gpucomp.similarity.methods.base import Method

_MOST_A_BATCH = 4096
_BATCH_BYTES = 4 << 20  # On the CPU.
_SIZED = 3
_WORTH_HASHING = 1 << 19  # Bytes of pixels. Decoding so many takes far longer than hashing a file.

#: Gives an extra descriptor for each item of a batch. It runs on the threads that read, and may
#: leave the rest of its work to the backend, as a function.
Extras: TypeAlias = list[Any] | Callable[[Backend], list[Any]]
Describer: TypeAlias = Callable[[Collection, Batch], Extras]


class Descriptors(NamedTuple):
    """A batch's readable items, their signatures, what a `Describer` gave, and why some failed."""

    positions: np.ndarray
    signatures: Array | None
    extras: list[Any]
    skipped: list[str]


def local_features(
    collection: Collection, batch: Batch, detail: features.Detail = features.STORED
) -> Callable[[Backend], list[bytes]]:
    """Thumbnails and files that are not images have none, and cost nothing."""
    return partial(features.detect, [features.prepared(item, detail) for item in batch.items])


def with_features(extra: Describer, collection: Collection, batch: Batch) -> Extras:
    """For each item, its local features and what `extra` gives."""
    parts = local_features(collection, batch), extra(collection, batch)
    return lambda backend: list(
        zip(*(p(backend) if callable(p) else p for p in parts), strict=True)
    )


def describe(
    collection: Collection,
    method: Method | None,
    runtime: Runtime,
    describer: Describer | None = None,
    max_pixels: float | None = None,
    feeders: int = FEEDERS,
) -> Iterator[Descriptors]:
    """Batches in order. While a GPU computes one's signatures, the threads decode the next.

    Args:
        feeders: As in `Runtime.map`.
    """
    if max_pixels is None:
        max_pixels = method.max_pixels(collection) if method else collection.reading.max_pixels
    # Sizes may vary, so go by the largest of a few, and by no less than a small photograph.
    sample = range(0, len(collection), -(-len(collection) // _SIZED))
    each = max([1 << 14, *(collection.size_of(position, max_pixels) for position in sample)])
    # A thread holds an item about three times over, so huge ones leave room for fewer threads.
    runtime = replace(runtime, threads=fitting(runtime.host_memory, 3 * each, runtime.threads))
    timely = (
        method.batch_bytes(runtime.backend)
        if method
        else _BATCH_BYTES * runtime.backend.tile_flops / Backend.tile_flops
    )
    room = min(timely, runtime.host_memory / runtime.threads / 16)
    size = fitting(room, each, min(_MOST_A_BATCH, -(-len(collection) // runtime.threads)))
    # Workers read files themselves. Items in memory would take longer to send than to describe.
    local = not (runtime.cluster and any(collection.paths()))

    def batches(items: Collection) -> Iterator[Descriptors]:
        job = _Reader(items, method, describer, 2 * room, max_pixels, runtime.host_memory / 2)
        return runtime.map(
            job.compute_signatures,
            spans(len(items), size),
            "reading",
            load=job.load,
            local=local,
            feeders=feeders if describer else 1,
        )

    # Decoding goes through the whole of a file, however far the picture is reduced.
    if not collection.is_stack and max(map(collection.size_of, sample)) >= _WORTH_HASHING:
        files = {at: path for at, path in enumerate(collection.sources) if isinstance(path, str)}
        if originals := identical.originals(files, runtime.threads):
            return _once_each(collection, originals, batches, runtime.backend)
    return batches(collection)


def _once_each(
    collection: Collection,
    originals: dict[int, int],
    batches: Callable[[Collection], Iterator[Descriptors]],
    backend: Backend,
) -> Iterator[Descriptors]:
    """The same batches, but a file that repeats an earlier one gets that one's descriptors.

    Only the distinct files are read. Each of their batches stands for a span of the collection,
    which runs up to the next batch's first file.
    """
    starts = np.setdiff1d(np.arange(len(collection) + 1), list(originals))
    distinct, repeated, done = starts[:-1], set(originals.values()), 0
    known: dict[int, tuple[Array | None, list[Any]]] = {}
    for batch in batches(collection.subset(distinct, may_skip=True)):
        for row, position in enumerate(distinct[batch.positions].tolist()):
            signature = None if batch.signatures is None else batch.signatures[row].copy()
            known[position] = signature, batch.extras[row : row + 1]
        first, done = done, done + len(batch.positions) + len(batch.skipped)
        span = range(starts[first], starts[done])
        found = {at: known[source] for at in span if (source := originals.get(at, at)) in known}
        # The repeats of an unreadable file are tried too, so that each is named.
        failed = collection.read_batch([at for at in span if at in originals and at not in found])
        rows = [signature for signature, _ in found.values() if signature is not None]
        signatures = backend.xp.stack(rows) if rows else None
        extras = [value for _, values in found.values() for value in values]
        yield Descriptors(
            np.array([*found], int), signatures, extras, batch.skipped + failed.skipped
        )
        for position in set(span) - repeated:
            known.pop(position, None)


class _LoadedBatch(NamedTuple):
    """`rest` is what is left of a span whose items proved too large to hold together."""

    batch: Batch
    extras: Extras
    rest: slice


@dataclass(frozen=True)
class _Reader:
    collection: Collection
    method: Method | None
    describer: Describer | None
    room: float
    max_pixels: float
    decoding_memory: float

    def load(self, span: slice) -> _LoadedBatch:
        batch = self.collection.read_batch(span, self.room, self.max_pixels, self.decoding_memory)
        rest = slice(span.start + len(batch.positions) + len(batch.skipped), span.stop)
        return _LoadedBatch(
            batch, self.describer(self.collection, batch) if self.describer else [], rest
        )

    def compute_signatures(self, backend: Backend, loaded: _LoadedBatch) -> Descriptors:
        positions, signatures, extras, skipped = [], [], [], []
        while True:
            batch = loaded.batch
            positions.append(batch.positions)
            extras += loaded.extras(backend) if callable(loaded.extras) else loaded.extras
            skipped += batch.skipped
            if self.method and len(batch.positions):
                names = [self.collection.names[position] for position in batch.positions.tolist()]
                signatures.append(self.method.compute_signatures(backend, batch.items, names))
            if loaded.rest.start == loaded.rest.stop:
                break
            loaded = self.load(loaded.rest)
        joined = backend.xp.concatenate(signatures) if signatures else None
        return Descriptors(np.concatenate(positions), joined, extras, skipped)
