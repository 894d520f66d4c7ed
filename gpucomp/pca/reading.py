"""Turning a collection of same-size images into the rows of a matrix."""

from __future__ import annotations

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime, as_loaded, fitting, spans
from gpucomp.execution.rows import Collector, FileRows
from gpucomp.io.images.stacks import StackFile
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.pca import solvers
from gpucomp.pca.layout import Layout
from gpucomp.pca.matrix import Rows

_TILE_BYTES = 8 << 20
_TILE_IMAGES = 128
_VOTERS = 5


class ImageRows(NamedTuple):
    """A row for each readable image, and that image's position in its collection."""

    rows: Rows
    positions: np.ndarray
    layout: Layout

    def names(self, collection: Collection) -> list[str]:
        return [collection.names[position] for position in self.positions.tolist()]


class _Decoded(NamedTuple):
    vectors: np.ndarray
    positions: np.ndarray
    skipped: list[str]


class _ColourFoundError(Exception):
    """A collection that began in grey has a colour image, so all must be read in colour."""


def read_rows(
    collection: Collection, runtime: Runtime, layout: Layout | None = None, spectrum: bool = False
) -> ImageRows:
    """The images as uint8 rows, in a model's `layout` or else in their own, as spectra if asked.

    Files are decoded once. What does not fit the memory budget goes to a temporary file,
    and a plain uint8 `.npy` stack is read in place.
    """
    if not collection.are_images:
        raise InputError(f"{collection.names[0]}: not an image, and PCA works on images only")
    if layout is not None:
        return _read(collection.scaled(layout.depth), runtime, layout, may_be_colour=False)
    resize = collection.reading.size is not None
    layout = Layout(_usual_shape(collection), resize, spectrum, collection.scale)
    may_be_colour = len(layout.shape) == 2 and not spectrum
    try:
        return _read(collection, runtime, layout, may_be_colour)
    except _ColourFoundError:
        return _read(collection, runtime, replace(layout, shape=(*layout.shape, 3)), False)


def images_of(items: Items, reading: Reading = Reading()) -> Collection:
    """The collection of `items`, in which NaN is refused: as black it would pass for a feature."""
    return Collection.of(items, replace(reading, finite=True, images=not reading.raw))


def runtime_for(resources: Resources, *images: Collection) -> AbstractContextManager[Runtime]:
    """A runtime that suits the work of fitting components to these images, or projecting them."""
    values = sum(len(collection) * collection.first()[1].size for collection in images)
    return Runtime.open(resources, solvers.NEEDS, values * solvers.SECONDS_A_VALUE)


def _usual_shape(collection: Collection) -> tuple[int, ...]:
    """The commonest among the first few, so that an odd first image is the one that is named."""
    start, _ = collection.first()
    voters = collection.read_batch(slice(start, start + _VOTERS)).items
    return Counter(tuple(pixels.shape) for pixels in voters).most_common(1)[0][0]


def _read(
    collection: Collection, runtime: Runtime, layout: Layout, may_be_colour: bool
) -> ImageRows:
    count, width = len(collection), layout.width
    if (plain := _in_place(collection, layout)) is not None:
        return ImageRows(plain, np.arange(count), layout)
    memory = min(_TILE_BYTES, runtime.host_memory // runtime.threads // 8)
    size = fitting(memory, width, _TILE_IMAGES)
    load = partial(_decode, collection, layout, may_be_colour, runtime.host_memory / 2)
    collector = Collector(runtime.on_host(), count)
    positions, skipped = [], []
    for tile in runtime.map(as_loaded, spans(count, size), "reading images", load=load):
        collector.append(tile.vectors)
        positions.append(tile.positions)
        skipped += tile.skipped
    collection.report(skipped)
    rows, kept = Rows(collector.store()), np.concatenate(positions)
    return ImageRows(rows, kept, layout)


def _in_place(collection: Collection, layout: Layout) -> Rows | None:
    """A stack that is already the matrix."""
    stack = collection.sources
    if not collection.is_stack or stack.dtype != np.uint8 or stack.shape[1:] != layout.shape:
        return None
    if layout.spectrum or collection.first()[1].shape != layout.shape:
        return None
    if not isinstance(stack, StackFile):
        return Rows.of(stack)
    return stack_rows(stack) if stack.whole().flags.c_contiguous else None


def stack_rows(stack: StackFile) -> Rows:
    """The samples in a `.npy` or IDX file, in their own units."""
    rows = Rows.of(whole := stack.whole())
    if isinstance(whole, np.memmap) and whole.dtype == np.uint8 and whole.flags.c_contiguous:
        return Rows(FileRows(stack.path, np.uint8, rows.width, np.arange(len(rows)), whole.offset))
    return rows


def _decode(
    collection: Collection, layout: Layout, may_be_colour: bool, memory: float, span: slice
) -> _Decoded:
    batch = collection.read_batch(span, memory=memory)
    vectors = np.empty((len(batch.positions), layout.width), np.uint8)
    for vector, position, item in zip(vectors, batch.positions, batch.items, strict=True):
        pixels = Backend().download(item)
        vector[:] = layout.vector(pixels, collection.names[position])
        if may_be_colour and pixels.ndim == 3 and (pixels != pixels[..., :1]).any():
            raise _ColourFoundError
    return _Decoded(vectors, batch.positions, batch.skipped)
