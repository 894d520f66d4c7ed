"""Bringing a gallery up to date, by reading only the items that are new or have changed."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from gpucomp.errors import UnreadableError
from gpucomp.execution import Runtime
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.rows import Spliced, copied
from gpucomp.io.files import stamp
from gpucomp.io.items import Collection
from gpucomp.similarity.gallery import Gallery, kept_features
from gpucomp.similarity.methods.base import Method


def revised(
    old: Gallery, items: Collection, rows: np.ndarray, changed: np.ndarray, runtime: Runtime
) -> Gallery:
    """The gallery of `items`, which refers to the descriptors of `old` and copies none.

    Args:
        rows: Each item's row in `old`, or −1 if it has none.
        changed: The positions, among those with no row, that are to be read. The rest are left out.
    """
    fresh, rows = old, rows.copy()
    if len(changed):
        try:
            fresh = Gallery.read(items.subset(changed, True), old.method, runtime, local=True)
            rows[changed[fresh.positions]] = len(old) + np.arange(len(fresh))
        except UnreadableError:  # None of them can be read, but the other items may do.
            if items.reading.strict:
                raise
            items.report(items.read_batch(changed).skipped)
    positions = np.flatnonzero(rows >= 0)
    rows, count = rows[positions], len(old)
    held, new = old.features(runtime), fresh.features(runtime)
    features = Mapped(lambda row: held[row] if row < count else new[row - count], rows)
    signatures = Spliced(old.signatures, fresh.signatures, rows)
    saved = old.saved.renumbered(rows, count)
    return Gallery(items, positions, old.method, signatures, features, saved)


class Rereader:
    """Reads collections in turn, with their local features, but no unchanged file twice."""

    def __init__(self) -> None:
        self._last: tuple[Gallery, dict[Hashable, int]] | None = None

    def read(self, items: Collection, method: Method, runtime: Runtime) -> Gallery:
        if items.is_stack or not all(isinstance(source, str) for source in items.sources):
            return Gallery.read(items, method, runtime, local=True)
        how = repr((method, items.reading, items.scale))
        states = [(how, path, stamp(path)) for path in items.sources]
        old, known = self._last or (None, {})
        rows = np.array([known.get(state, -1) for state in states])
        if old is None or rows.max() < 0:
            gallery = Gallery.read(items, method, runtime, local=True)
        else:
            gallery = revised(old, items, rows, np.flatnonzero(rows < 0), runtime)
            gallery = replace(  # Otherwise each gallery would keep all the earlier ones alive.
                gallery,
                signatures=copied(gallery.signatures, runtime),
                known_features=kept_features(gallery.features(runtime), runtime),
            )
        self._last = gallery, {state: row for row, state in enumerate(gallery.chosen(states))}
        return gallery
