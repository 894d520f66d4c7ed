"""A folder's gallery, kept up to date in memory as an index is on disk."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from gpucomp.errors import UnreadableError
from gpucomp.execution import Runtime
from gpucomp.execution.rows import Collector, windows
from gpucomp.io.files import stamp
from gpucomp.io.items import Collection
from gpucomp.similarity.gallery import Gallery, kept_features
from gpucomp.similarity.methods.base import Method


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
            gallery = _merged(old, rows, items, runtime)
        self._last = gallery, {state: row for row, state in enumerate(gallery.chosen(states))}
        return gallery


def _merged(old: Gallery, rows: np.ndarray, items: Collection, runtime: Runtime) -> Gallery:
    """The gallery of `items`, of which those with one of the `rows` of `old` are not read."""
    is_new, fresh = rows < 0, old
    if len(new := np.flatnonzero(is_new)):
        try:
            fresh = Gallery.read(items.subset(new, may_skip=True), old.method, runtime, local=True)
            rows[new[fresh.positions]] = np.arange(len(fresh))
        except UnreadableError:
            if items.reading.strict:
                raise
            items.report(items.read_batch(new).skipped)
    positions = np.flatnonzero(rows >= 0)
    rows, is_new = rows[positions], is_new[positions]

    collector = Collector(runtime, len(rows))
    for span in windows(old.signatures, len(rows)):
        block = np.empty((len(rows[span]), old.signatures.shape[1]), old.signatures.dtype)
        for source, wanted in ((old, ~is_new[span]), (fresh, is_new[span])):
            if wanted.any():
                taken = source.block(rows[span][wanted]).signatures(runtime.backend)
                block[wanted] = runtime.backend.download(taken)
        collector.append(block)
    sources = old.features(runtime), fresh.features(runtime)
    values = (sources[new][row] for new, row in zip(is_new.tolist(), rows.tolist(), strict=True))
    features = kept_features(values, runtime)
    return Gallery(items, positions, old.method, collector.store(), features)
