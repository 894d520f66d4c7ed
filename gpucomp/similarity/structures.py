"""A gallery's search structures: taken from its index, brought up to date, or else built."""

from __future__ import annotations

import numpy as np

from gpucomp.execution import Runtime
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local.inverted import InvertedFile


def inverted_file(gallery: Gallery, runtime: Runtime) -> InvertedFile:
    """The inverted file of the gallery's local features."""

    def build() -> InvertedFile:
        features = gallery.features(runtime)
        arrays, rows = gallery.saved.arrays.get("inverted"), gallery.saved.rows
        if arrays is None:
            return InvertedFile.of(features, runtime.backend)
        found = InvertedFile.from_arrays(arrays)
        if rows is None:
            return found
        kept, new = rows[rows >= 0], np.setdiff1d(np.arange(len(gallery)), rows)
        found = found.subset(np.flatnonzero(rows >= 0))
        found = found.extended((features[row] for row in new.tolist()), runtime.backend)
        return found.subset(np.argsort(np.concatenate([kept, new])))

    return gallery.derived("inverted", build)


def to_save(gallery: Gallery, runtime: Runtime) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of the structures that are worth storing with an index."""
    arrays = {}
    if any(gallery.features(runtime)):
        arrays["inverted"] = inverted_file(gallery, runtime).arrays()
    return arrays
