"""Items as vectors, for the tools that know only Euclidean distance.

The squared distance of two vectors is their items' context distance to second order. A vector
depends on its item alone, so those of different runs can be mixed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import spans
from gpucomp.io import npy
from gpucomp.io.files import PathLike, replacing
from gpucomp.io.items import Items
from gpucomp.io.outputs import Guard
from gpucomp.similarity import methods
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.nearest.shortlist.structure import embedded
from gpucomp.similarity.options import Options

#: What a file of vectors is marked as.
KIND = "embedding"

_ROWS_AT_ONCE = 512


class Embedding(NamedTuple):
    """The items that could be read, and their float32 vectors as rows."""

    names: list[str]
    vectors: np.ndarray


def embed(items: Items, options: Options = Options()) -> Embedding:
    """A vector for each of `items`, which may be an index.

    >>> embed([b"le chat dort", b"the cat sleeps"]).vectors.shape
    (2, 12544)
    """
    gallery = _gallery(items, options)
    vectors = np.empty(gallery.signatures.shape, np.float32)
    for span, rows in _vectors(gallery):
        vectors[span] = rows
    return Embedding(gallery.names, vectors)


def write_embedding(
    items: Items, output: PathLike, options: Options = Options(), *, overwrite: bool = False
) -> list[str]:
    """Write the vectors to a `.npy` file, a few at a time, and return the names of its rows."""
    source = find(items, options.reading)
    output = Guard(source.paths(), overwrite).claim(output, KIND, [".npy"])
    gallery = _gallery(source, options)
    with replacing(output) as partial, partial.open("wb") as file:
        npy.write_header(file, "<f4", tuple(gallery.signatures.shape))
        for _, rows in _vectors(gallery):
            file.write(rows.astype("<f4", copy=False).data)
    return gallery.names


def _gallery(items: Items, options: Options) -> Gallery:
    if methods.named(options.method).specification is None:
        raise InputError(f"only the context method gives vectors, and not {options.method!r}")
    with Comparison.open(items, None, options) as comparison:
        return comparison.gallery


def _vectors(gallery: Gallery) -> Iterator[tuple[slice, np.ndarray]]:
    specification, host = gallery.method.specification, Backend()
    assert specification is not None
    for span in spans(len(gallery), _ROWS_AT_ONCE):
        yield span, embedded(specification, gallery.block(span).signatures(host), host)
