"""Opening a gallery, which is items or an index, and reading queries to suit it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gpucomp.execution import Checkpoint, Runtime
from gpucomp.io.files import PathLike
from gpucomp.io.finding import Listing, mixed
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.similarity import methods, workload
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.gallery.describing import Describer
from gpucomp.similarity.index.contents import IndexedItems, contents_of
from gpucomp.similarity.options import Options


def find(items: Items, reading: Reading = Reading()) -> Collection:
    """As `Collection.of`, but `items` may be an index."""
    contents = contents_of(items)
    return contents.collection(reading) if contents else Collection.of(items, reading)


def find_queries(gallery: Collection, queries: Items) -> Collection:
    """Items to compare with `gallery`, read as its own are."""
    reading = replace(gallery.reading, images=gallery.are_images)
    if queries is gallery:
        found = gallery
    elif contents := contents_of(queries):
        found = contents.collection(reading)
    else:
        found = Collection.of(queries, reading, gallery.scale)
    if found.are_images != gallery.are_images:
        image, other = (gallery, found) if gallery.are_images else (found, gallery)
        raise mixed(image.names[0], other.names[0])
    return found


def find_both(
    gallery: Items, queries: Items | None, reading: Reading
) -> tuple[Collection, Collection | None]:
    """A gallery and its queries, if any. If either is of images, so are the other's items."""
    if queries is None:
        return find(gallery, reading), None
    if isinstance(gallery, Collection):
        found = gallery
    elif contents := contents_of(gallery):
        found = contents.collection(reading)
    else:
        listing = Listing(gallery, reading)
        if listing.has_images and not listing.are_images:
            queries = find(queries, reading)
            listing.reading = replace(reading, images=queries.are_images)
        found = Collection.of(listing, reading)
    asked = find_queries(found, queries)
    if (
        isinstance(asked, IndexedItems)
        and asked.reading.conversions() != found.reading.conversions()
    ):
        found = find(gallery, asked.reading)  # An index of queries brings its own way of reading.
    return found, asked


def opened(
    items: Collection,
    method: methods.Method,
    runtime: Runtime,
    local: bool = False,
    check: bool = True,
    extra: Describer | None = None,
) -> Gallery:
    """The gallery of `items`. An index's signatures are used where they are the ones needed.

    Args:
        local: Find a folder's local features while it is read.
        check: Look now for the files of an index that have changed. See `Comparison.refreshed`.
        extra: As in `Gallery.read`.
    """
    if isinstance(items, IndexedItems) and items.serves(method):
        return items.contents.gallery(items.checked(None if check else ()), method, runtime)
    return Gallery.read(items, method, runtime, local, extra)


@dataclass(frozen=True)
class Comparison:
    """One job: a gallery and its queries, which are the gallery itself if there are none."""

    gallery: Gallery
    queries: Gallery
    runtime: Runtime
    options: Options

    @property
    def within(self) -> bool:
        return self.queries is self.gallery

    @property
    def verifies(self) -> bool:
        """Whether the options ask for verified matches, and the gallery has the features for it."""
        return self.options.verifies and self.gallery.has_features(self.runtime)

    @classmethod
    @contextmanager
    def open(
        cls,
        gallery: Items,
        queries: Items | None,
        options: Options,
        local: bool = False,
        check: bool = True,
        extra: Describer | None = None,
    ) -> Iterator[Comparison]:
        """`local`, `check` and `extra` are as in `opened`, for the gallery."""
        method = methods.named(options.method, options.measure)
        if options.rerank is not None:
            methods.named(options.rerank)
        items, asked = find_both(gallery, queries, options.reading)
        work = workload.describing(items, local) + workload.searching(items, asked, local)
        with runtime_for(method, options, work) as runtime:
            method = method.fitted(items, runtime)
            known = opened(items, method, runtime, local, check, extra)
            # An index may give the same object twice, which would mean that there are no queries.
            others = known if asked is None else replace(opened(asked, method, runtime))
            yield cls(known, others, runtime, options)

    @classmethod
    @contextmanager
    def resumable(
        cls,
        items: Collection,
        options: Options,
        output: PathLike | None,
        *settings: object,
        local: bool = False,
    ) -> Iterator[tuple[Comparison, Checkpoint | None]]:
        """A job among `items` and, if it ends in an `output`, its checkpoint.

        Args:
            settings: What else the result depends on, besides the items and the options.
        """
        with ExitStack() as stack:
            checkpoint = None
            if output is not None:
                identity = items.fingerprint(), options.identity(), *settings
                beside = Checkpoint.beside(output, *identity, tuning=options.resources.tuning)
                checkpoint = stack.enter_context(beside)
            # An index's fingerprint has already looked at its files.
            opening = cls.open(items, None, options, local, check=output is None)
            yield stack.enter_context(opening), checkpoint

    def refreshed(self, rows: np.ndarray) -> Comparison | None:
        """The job on an index's files as they are now, if one at these rows has changed or gone."""
        items, method = self.gallery.collection, self.gallery.method
        if not isinstance(items, IndexedItems) or not items.serves(method):
            return None
        now = items.checked(self.gallery.positions[np.unique(rows)].tolist())
        if now.stale == items.stale:
            return None
        return replace(self, gallery=items.contents.gallery(now, method, self.runtime))


@contextmanager
def runtime_for(method: methods.Method, options: Options, work: float) -> Iterator[Runtime]:
    """The device that was asked for must work even if the method then has no use for it."""
    with Runtime.open(options.resources, workload.needs(method), work) as runtime:
        yield runtime.on_host() if method.on_host else runtime
