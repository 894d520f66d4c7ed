"""Opening a gallery, which is items or an index, and reading queries to suit it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gpucomp.backends.ranking import Ranking
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.execution.rows import resident
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.io.labels import Labels, labels_for
from gpucomp.similarity import methods
from gpucomp.similarity.index import catalogue
from gpucomp.similarity.index.snapshot import Snapshot
from gpucomp.similarity.options import Options
from gpucomp.similarity.signed import Signed, sign


@dataclass(frozen=True)
class Source:
    """Items that have been found and not yet read. An index also brings what it has stored."""

    collection: Collection
    stored: Snapshot | None = None

    @classmethod
    def of(cls, items: Items, reading: Reading = Reading()) -> Source:
        if isinstance(items, Source):
            return items
        only = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
        if isinstance(only, str | os.PathLike) and catalogue.is_index(only):
            stored = Snapshot.of(only)
            return cls(stored.collection(reading), stored)
        return cls(Collection.of(items, reading))

    def queries(self, items: Items) -> Source:
        """Items to compare with this gallery, read as its own are."""
        gallery = self.collection
        found = Source.of(items, replace(gallery.reading, images=gallery.are_images))
        if found.collection.are_images != gallery.are_images:
            image, other = gallery.names[0], found.collection.names[0]
            image, other = (image, other) if gallery.are_images else (other, image)
            raise InputError(
                f"cannot compare images ({image}) with other files ({other}); "
                "--bytes takes every file as plain bytes"
            )
        if found.collection is not gallery and found.stored is None:
            return Source(found.collection.scaled(gallery.scale))
        return found

    def labels(self, source: Labels = None) -> list[str]:
        """A label for each item: as given, from a file, or else its folder's name."""
        if self.stored is not None:
            return self.stored.labels(source)
        return labels_for(self.collection.names, source)

    def paths(self) -> list[str]:
        """The files that no output may replace."""
        return self.stored.paths() if self.stored else list(self.collection.paths())

    def fingerprint(self) -> str:
        """Changes whenever a result computed from these items might."""
        if self.stored is not None:
            return repr((self.stored.fingerprint(), self.collection.reading))
        return self.collection.fingerprint()

    def signed(self, method: methods.Method, runtime: Runtime) -> Signed:
        """The items' signatures. An index's are used where they are the ones needed."""
        stored = self.stored
        if stored and method.name == "context" and stored.serves(self.collection.reading):
            store = resident(stored.signatures, runtime)
            return Signed(self.collection, np.arange(len(store)), method, store)
        return sign(self.collection, method, runtime)


@dataclass(frozen=True)
class Comparison:
    """A signed gallery and its signed queries, which are the gallery itself if there are none."""

    gallery: Signed
    queries: Signed
    runtime: Runtime
    options: Options

    @property
    def within(self) -> bool:
        return self.queries is self.gallery

    @classmethod
    @contextmanager
    def open(cls, gallery: Items, queries: Items | None, options: Options) -> Iterator[Comparison]:
        method = methods.named(options.method, options.measure)
        if options.rerank is not None:
            methods.named(options.rerank)
        source = Source.of(gallery, options.reading)
        asked = None if queries is None else source.queries(queries)
        with runtime_for(method, options) as runtime:
            method = method.fitted(source.collection, runtime)
            signed = source.signed(method, runtime)
            yield cls(signed, asked.signed(method, runtime) if asked else signed, runtime, options)


@contextmanager
def runtime_for(method: methods.Method, options: Options) -> Iterator[Runtime]:
    """The device that was asked for must work even if the method then has no use for it."""
    with Runtime.open(
        options.resources, () if method.on_host else (*method.needs, Ranking)
    ) as runtime:
        yield runtime.on_host() if method.on_host else runtime
