"""A gallery's search structures: taken from its index, brought up to date, or else built."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from gpucomp.execution import Runtime
from gpucomp.similarity.gallery import Gallery, Saved
from gpucomp.similarity.local.inverted import InvertedFile
from gpucomp.similarity.nearest.shortlist import building
from gpucomp.similarity.nearest.shortlist.searching import ShortlistSearch
from gpucomp.similarity.nearest.shortlist.structure import Shortlist

log = logging.getLogger(__name__)

#: A gallery of up to this many items is searched exactly, and its index stores no shortlist.
EXACT_ITEMS = 30_000


def inverted_file(gallery: Gallery, runtime: Runtime) -> InvertedFile:
    """The inverted file of the gallery's local features."""

    def build() -> InvertedFile:
        return updated(gallery.saved, gallery.features(runtime), runtime)

    return gallery.derived("inverted", build)


def shortlist(gallery: Gallery, runtime: Runtime) -> ShortlistSearch:
    """The search through the gallery's shortlist."""

    def ready() -> ShortlistSearch:
        return ShortlistSearch.of(gallery, _shortlist(gallery, runtime), runtime.backend)

    return gallery.derived(f"shortlist on {type(runtime.backend)}", ready)


def _shortlist(gallery: Gallery, runtime: Runtime, may_rebuild: bool = False) -> Shortlist:
    saved = gallery.saved.structure("shortlist", Shortlist.from_arrays, len(gallery))
    rows = gallery.saved.rows
    if saved is not None:
        if rows is None:
            return saved
        if not (may_rebuild and building.is_outgrown(saved, rows, gallery)):
            return building.updated(saved, rows, gallery, runtime)
    found = building.built(gallery, runtime)
    log.info(
        "the shortlist found %.1f%% of the exact ten nearest, on a sample; `exact=True` finds all",
        100 * found.recall[0],
    )
    return found


def updated(saved: Saved, features: Sequence[bytes], runtime: Runtime) -> InvertedFile:
    """The inverted file of these features, made from the saved one as far as that goes."""
    found = saved.structure("postings", InvertedFile.from_arrays, len(features))
    if found is None:
        return InvertedFile.of(features, runtime)
    return found if saved.rows is None else found.updated(saved.rows, features, runtime)


def to_save(gallery: Gallery, runtime: Runtime) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of the structures that are worth storing with an index."""
    arrays = {}
    if gallery.has_features(runtime):
        arrays["postings"] = inverted_file(gallery, runtime).arrays()
    if len(gallery) > EXACT_ITEMS:
        arrays["shortlist"] = _shortlist(gallery, runtime, may_rebuild=True).arrays()
    return arrays
