"""The gallery: items that have been read once, with their descriptors and what follows from them.

Folders, stacks, an index and a fitted classifier all become one, and so do queries.
"""

from __future__ import annotations

import logging
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Runtime
from gpucomp.execution.blobs import Blobs
from gpucomp.execution.rows import ALL, Collector, Selection, Store, resident, take, windows
from gpucomp.io.items import Collection
from gpucomp.io.labels import Labels
from gpucomp.similarity.gallery.describing import Describer, describe, local_features, with_features
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block

log = logging.getLogger(__name__)

T = TypeVar("T")

_OPERAND_SHARE, _FEATURE_SHARE = 0.25, 0.1  # Of the memory budget.


def kept_features(values: Iterable[bytes], runtime: Runtime) -> Blobs:
    """A gallery's local features, in memory as far as their share of the budget goes."""
    return Blobs.of(values, int(_FEATURE_SHARE * runtime.host_memory))


class Saved(NamedTuple):
    """The arrays of the search structures that an index has stored, by the structure's name.

    Attributes:
        rows: For each item that they were made from, its row in the gallery now, or −1 if it has
            gone or changed. None if they were made from the gallery as it is.
    """

    arrays: Mapping[str, Mapping[str, np.ndarray]] = {}
    rows: np.ndarray | None = None

    def structure(self, name: str, parse: Callable[..., T], count: int) -> T | None:
        """A stored structure of a gallery that now has `count` items, unless absent or damaged.

        Args:
            parse: Takes its arrays and the number of items that they were made from. It raises
                `ValueError` for any number or shape that would lead a kernel out of bounds.
        """
        if (arrays := self.arrays.get(name)) is None:
            return None
        try:
            return parse(arrays, count if self.rows is None else len(self.rows))
        except (ValueError, LookupError, TypeError, zlib.error):
            log.warning("the index's %s files are damaged; `index add` writes them again", name)
            return None

    def renumbered(self, sources: np.ndarray, count: int) -> Saved:
        """For a gallery whose rows are these `sources` among the present `count`, or else new."""
        rows, kept = np.full(count, -1), (sources >= 0) & (sources < count)
        rows[sources[kept]] = np.flatnonzero(kept)
        return Saved(self.arrays, rows if self.rows is None else np.append(rows, -1)[self.rows])


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """The readable items of a collection, with a signature for each. It never changes.

    Attributes:
        positions: Where each is in the collection. They differ from 0, 1, 2… after a skip.
        known_features: The items' local features, if they were stored or found while reading.
        extras: What the `extra` describer gave for each item, if `read` had one.
    """

    collection: Collection
    positions: np.ndarray
    method: Method
    signatures: Store
    known_features: Sequence[bytes] | None = None
    saved: Saved = field(default_factory=Saved)
    extras: Sequence[Any] = ()
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _building: dict[Hashable, threading.Lock] = field(default_factory=dict, init=False)

    @classmethod
    def read(
        cls,
        collection: Collection,
        method: Method,
        runtime: Runtime,
        local: bool = False,
        extra: Describer | None = None,
    ) -> Gallery:
        """Read every item once. Unreadable files found in folders are named and left out.

        Args:
            local: Find the local features in the same pass.
            extra: Gives a further descriptor in that pass too. It needs `local`.
        """

        def job(runtime: Runtime) -> Gallery:
            collector, positions, skipped = Collector(runtime, len(collection)), [], []

            describer, extras = local_features if local else None, list[Any]()

            def gathered() -> Iterator[bytes]:
                for batch in describe(
                    collection,
                    method,
                    runtime,
                    partial(with_features, extra) if extra else describer,
                ):
                    positions.append(batch.positions)
                    skipped.extend(batch.skipped)
                    if len(batch.positions):
                        collector.append(batch.signatures)
                    extras.extend(value for _, value in (batch.extras if extra else ()))
                    yield from (own[0] if extra else own for own in batch.extras)

            features = kept_features(gathered(), runtime)
            collection.report(skipped)
            kept = np.concatenate(positions)
            known = features if local else None
            return cls(collection, kept, method, collector.store(), known, extras=extras)

        return runtime.retry_on_out_of_memory(job)

    def __len__(self) -> int:
        return len(self.positions)

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` gives, made once for each `key`, however many threads ask, and then kept."""
        if key not in self._derived:
            with self._building.setdefault(key, threading.Lock()):
                if key not in self._derived:
                    self._derived[key] = build()
        return self._derived[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}, "_building": {}}

    @property
    def names(self) -> list[str]:
        """Every item's name. In a large index, `name` is quicker for a few."""
        return self.derived("names", lambda: self.chosen(self.collection.names))

    def name(self, row: int) -> str:
        known = self._derived.get("names")
        return known[row] if known else self.collection.names[int(self.positions[row])]

    def labels(self, given: Labels = None) -> list[str]:
        """Every item's label: as given, from a file, as stored, or else its folder's name."""
        return self.chosen(self.collection.labels(given))

    def chosen(self, values: Sequence[T]) -> list[T]:
        """From a value for each item of the collection, those of the readable items."""
        return [values[position] for position in self.positions.tolist()]

    def features(self, runtime: Runtime) -> Sequence[bytes]:
        """Every item's local features. If they are not known, the items are read again."""

        def found() -> Iterator[bytes]:
            items = self.collection.subset(self.positions)
            for batch in describe(items, None, runtime, local_features):
                yield from batch.extras

        if self.known_features is not None:
            return self.known_features
        return self.derived("features", lambda: kept_features(found(), runtime))

    def has_features(self, runtime: Runtime) -> bool:
        """Whether any item has local features. Thumbnails and text have none."""
        if not self.collection.are_images:
            return False
        found = self.features(runtime)
        return self.derived(
            "has features", found.any if isinstance(found, Blobs) else lambda: any(found)
        )

    def item(self, row: int) -> np.ndarray:
        return self.collection.read(int(self.positions[row]))

    def block(self, rows: Selection = ALL) -> Block:
        return Block(self.signatures, rows, self.item if self.method.rereads else None)

    def resident(self, runtime: Runtime) -> Gallery:
        """With its signatures in the fastest memory that holds them, to be read many times."""
        key = f"signatures on {type(runtime.backend)}"
        store = self.derived(key, lambda: resident(self.signatures, runtime))
        return self if store is self.signatures else replace(self, signatures=store)

    def prepared(self, runtime: Runtime) -> Block:
        """Every item with its operand, which is kept for the next query if there is room."""
        block, backend = self.block(), runtime.backend
        size = 4 * len(self) * self.method.terms(block)
        if (
            self.method.specification is None
            or runtime.cluster
            or size > _OPERAND_SHARE * runtime.memory
        ):
            return block

        def operands() -> Store:
            collector = Collector(runtime, len(self))
            for span in windows(self.signatures, len(self)):
                collector.append(self.method.operands(backend, block[span]))
            return collector.store()

        return replace(block, operands=self.derived(f"operands on {type(backend)}", operands))

    def subset(self, rows: np.ndarray, backend: Backend) -> Gallery:
        """Some of the items, with their signatures on `backend`."""
        signatures = take(self.signatures, rows, backend)
        known = self.known_features
        features = None if known is None else [known[row] for row in rows.tolist()]
        return Gallery(self.collection, self.positions[rows], self.method, signatures, features)
