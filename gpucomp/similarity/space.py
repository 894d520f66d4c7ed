"""Signatures as points, with the tables weighted to suit one gallery.

Squared distance between signatures is the context distance to second order. Unlike that, it gives
the positive definite kernel that regression needs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.context.tables import FULL_SCALE, starts
from gpucomp.execution import spans
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.signed import Part, Signed

_MEAN_SQUARE = 0.5  # The mean squared distance between a gallery's points.
_SAMPLE = 1024

# Each table's share of that mean, and whether it describes the thumbnail's layout.
_SHARES = {
    "pattern": (3, False),
    "half pattern": (1, False),
    "errors": (3, False),
    "shading": (1.5, False),
    "slopes by grey": (1, True),
    "slopes by row": (1, True),
    "grey by row": (1, True),
    "chroma": (7, False),
    "shapes": (1, True),
    "edges by place": (1.5, True),
    "1-grams": (1, False),
    "2-grams": (5, False),
    "3-grams": (10, False),
    "4-grams": (4, False),
}
# A table that barely varies is not blown up to its share. Chroma does not vary at all in grey.
_LEAST_SPREAD = {"chroma": 0.3}
_ANY_SPREAD = 0.005
# Layout counts in full once a pixel's row saves this share of the bits of its grey level. It saves
# a fifth for objects, faces and scenes, and a twentieth for textures, where layout is chance.
_TELLING_LAYOUT = 0.15
_LEAST_LAYOUT = 0.15


@dataclass(frozen=True)
class Space:
    """The columns in which the gallery varies, with their means and scales."""

    columns: Array
    mean: Array
    scales: Array

    @classmethod
    def of(cls, gallery: Signed, backend: Backend) -> Space:
        method = gallery.method
        assert isinstance(method, Context)
        sample = gallery.part(np.arange(0, len(gallery), -(-len(gallery) // _SAMPLE)))
        roots = sample.signatures(Backend()).astype(np.float32) / FULL_SCALE
        spreads = 2 * np.add.reduceat(roots.var(axis=0), starts(method.tables)[:-1])
        layout = _layout_weight(roots, method) if method.are_images else 1.0
        weights = np.empty(len(spreads))
        for number, table in enumerate(method.tables):
            share, is_layout = _SHARES[table.name]
            least = _LEAST_SPREAD.get(table.name, _ANY_SPREAD)
            weights[number] = share * (layout if is_layout else 1) / max(spreads[number], least)
        weights *= _MEAN_SQUARE / max(float(weights @ spreads), 1.0)
        scales = method.spread(np.sqrt(weights) / FULL_SCALE)
        first = gallery.part(slice(0, 1)).signatures(backend)
        varies = backend.xp.zeros(len(scales), bool)
        for span in spans(len(gallery), _SAMPLE):
            varies |= (gallery.part(span).signatures(backend) != first).any(axis=0)
        columns = np.flatnonzero(backend.download(varies))
        mean = roots.mean(axis=0) * FULL_SCALE
        return cls(columns, mean[columns], scales[columns]).on(backend)

    def on(self, backend: Backend) -> Space:
        return Space(*map(backend.upload, (self.columns, self.mean, self.scales)))

    def points(self, backend: Backend, part: Part) -> Array:
        points = part.signatures(backend).take(self.columns, axis=1) - self.mean
        points *= self.scales
        return points


def _layout_weight(roots: np.ndarray, method: Context) -> float:
    number = [table.name for table in method.tables].index("grey by row")
    table, start = method.tables[number], starts(method.tables)[number]
    joint = np.square(roots[:, start : start + table.size]).reshape(
        -1, table.contexts, table.symbols
    )

    def bits(shares: np.ndarray) -> float:
        return float(-(shares * np.log2(shares + 1e-12)).sum())

    grey = bits(joint.sum(axis=1))
    saved = grey + bits(joint.sum(axis=2)) - bits(joint)
    return float(np.clip((saved / max(grey, 1e-3) / _TELLING_LAYOUT) ** 2, _LEAST_LAYOUT, 1))
