"""Items that have been read once and reduced to signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.execution.rows import Collector, Selection, Store, take
from gpucomp.io.items import Batch, Collection

if TYPE_CHECKING:
    from gpucomp.similarity.methods.base import Method

_MOST_A_BATCH = 4096
_SIZED = 3
_HASHED_AT_ONCE = 512


@dataclass(frozen=True)
class Signed:
    """The readable items of a collection, with a signature for each.

    Attributes:
        positions: Where each is in the collection. They differ from 0, 1, 2… after a skip.
    """

    collection: Collection
    positions: np.ndarray
    method: Method
    store: Store

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def names(self) -> list[str]:
        return self.chosen(self.collection.names)

    def chosen(self, values: Sequence[Any]) -> list[Any]:
        """From a value for each item of the collection, those of the readable items."""
        return [values[position] for position in self.positions.tolist()]

    def subset(self, rows: np.ndarray, backend: Backend) -> Signed:
        return replace(self, positions=self.positions[rows], store=take(self.store, rows, backend))

    def part(self, rows: Selection) -> Part:
        return Part(self, rows)


class Part:
    """Some rows of a `Signed`, fetched by the thread that needs them.

    Pickled for a Dask worker, it carries its own data and not the whole collection's.
    """

    def __init__(self, signed: Signed, rows: Selection) -> None:
        self.signed, self.rows = signed, rows

    def __len__(self) -> int:
        return len(self.signed.positions[self.rows])

    def __getitem__(self, span: slice) -> Part:
        if not isinstance(self.rows, slice):
            return Part(self.signed, self.rows[span])
        chosen = range(len(self.signed))[self.rows][span]
        return Part(self.signed, slice(chosen.start, chosen.stop))

    def at(self, offsets: np.ndarray) -> Part:
        rows = self.rows
        return Part(self.signed, rows.start + offsets if isinstance(rows, slice) else rows[offsets])

    def signatures(self, backend: Backend) -> Array:
        return take(self.signed.store, self.rows, backend)

    def hashes(self) -> np.ndarray:
        """A number for each row, the same for equal signatures."""
        parts = (self[span].signatures(Backend()) for span in spans(len(self), _HASHED_AT_ONCE))
        digests = (blake2b(row.data, digest_size=8).digest() for part in parts for row in part)
        return np.frombuffer(b"".join(digests), np.int64)

    def items(self) -> list[np.ndarray]:
        """The items themselves, read again."""
        positions = self.signed.positions[self.rows].tolist()
        return [self.signed.collection.read(position) for position in positions]

    def __reduce__(self) -> tuple[Any, ...]:
        items = self.items() if self.signed.method.rereads else [b""]
        detached = replace(
            self.signed,
            collection=Collection.of(items),
            positions=np.arange(len(self)),
            store=self.signatures(Backend()),
        )
        return Part, (detached, slice(0, len(self)))


class SignedBatch(NamedTuple):
    positions: np.ndarray
    signatures: Array
    skipped: list[str]


def sign_batches(collection: Collection, method: Method, runtime: Runtime) -> Iterator[SignedBatch]:
    """Signatures in order. On a GPU, the threads decode the next batches meanwhile."""
    # Sizes may vary, so go by the largest of a few, and by no less than a small photograph.
    max_pixels = method.max_pixels(collection)
    sample = range(0, len(collection), -(-len(collection) // _SIZED))
    each = max([1 << 14, *(collection.size_of(position, max_pixels) for position in sample)])
    room = min(method.batch_bytes(runtime.backend), runtime.host_memory // runtime.threads // 16)
    size = fitting(room, each, min(_MOST_A_BATCH, -(-len(collection) // runtime.threads)))
    load = partial(_read, collection, 2 * room, max_pixels, runtime.host_memory / 2)
    work = partial(_sign, collection, method, load)
    return runtime.map(work, spans(len(collection), size), "reading", load=load)


def _read(
    collection: Collection, room: float, max_pixels: float, memory: float, span: slice
) -> tuple[Batch, slice]:
    """A batch, and what is left of `span` if its items proved too large to hold together."""
    batch = collection.read_batch(span, room, max_pixels, memory)
    return batch, slice(span.start + len(batch.positions) + len(batch.skipped), span.stop)


def _sign(
    collection: Collection,
    method: Method,
    load: Callable[[slice], tuple[Batch, slice]],
    backend: Backend,
    loaded: tuple[Batch, slice],
) -> SignedBatch:
    positions, signatures, skipped = [], [], []
    while True:
        batch, rest = loaded
        positions.append(batch.positions)
        skipped += batch.skipped
        if names := [collection.names[position] for position in batch.positions.tolist()]:
            signatures.append(method.sign(backend, batch.items, names))
        if rest.start == rest.stop:
            break
        loaded = load(rest)
    joined = backend.xp.concatenate(signatures) if signatures else None
    return SignedBatch(np.concatenate(positions), joined, skipped)


def sign(collection: Collection, method: Method, runtime: Runtime) -> Signed:
    """Read every item once. Unreadable files found in folders are named and left out."""

    def job(runtime: Runtime) -> Signed:
        collector, positions, skipped = Collector(runtime, len(collection)), [], []
        for batch in sign_batches(collection, method, runtime):
            positions.append(batch.positions)
            skipped += batch.skipped
            if len(batch.positions):
                collector.append(batch.signatures)
        collection.report(skipped)
        return Signed(collection, np.concatenate(positions), method, collector.store())

    return runtime.shrinking(job)
