"""Signatures as points, with the tables weighted to suit one gallery.

Squared distance between signatures is the context distance to second order. Unlike that, it gives
the positive definite kernel that regression needs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.context.signature import FULL_SCALE, IMAGES, Specification
from gpucomp.execution import spans
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.block import Block

#: The mean squared distance between a gallery's points.
MEAN_SQUARE = 0.5
_SAMPLE = 1024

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
    def of(cls, gallery: Gallery, backend: Backend) -> Space:
        assert gallery.method.specification is not None
        sample = gallery.block(np.arange(0, len(gallery), -(-len(gallery) // _SAMPLE)))
        signatures = sample.signatures(Backend())
        scales = signature_scales(signatures, gallery.method.specification)
        return cls.spanning(gallery.block(), signatures.mean(axis=0), scales, backend)

    @classmethod
    def spanning(
        cls, items: Block, mean: np.ndarray, scales: np.ndarray, backend: Backend
    ) -> Space:
        """Without the columns in which all of `items` are equal."""
        first = items[:1].signatures(backend)
        varies = backend.xp.zeros(len(scales), bool)
        for span in spans(len(items), _SAMPLE):
            varies |= (items[span].signatures(backend) != first).any(axis=0)
        columns = np.flatnonzero(backend.download(varies))
        return cls(columns, mean[columns].astype(np.float32), scales[columns]).on(backend)

    def on(self, backend: Backend) -> Space:
        return Space(*map(backend.upload, (self.columns, self.mean, self.scales)))

    def points(self, backend: Backend, part: Block) -> Array:
        points = part.signatures(backend).take(self.columns, axis=1) - self.mean
        points *= self.scales
        return points


def signature_scales(signatures: np.ndarray, spec: Specification) -> np.ndarray:
    """A factor for each column, which gives each table its share of the signatures' spread."""
    roots = signatures.astype(np.float32) / FULL_SCALE
    spreads = 2 * np.add.reduceat(roots.var(axis=0), spec.starts[:-1])
    layout = _layout_weight(roots) if spec == IMAGES else 1.0
    weights = np.empty(len(spreads))
    for number, table in enumerate(spec.tables):
        share = table.share * (layout if table.is_layout else 1)
        weights[number] = share / max(spreads[number], table.least_spread)
    weights *= MEAN_SQUARE / max(float(weights @ spreads), 1.0)
    return spec.spread(np.sqrt(weights) / FULL_SCALE)


def _layout_weight(roots: np.ndarray) -> float:
    table = next(table for table in IMAGES.tables if table.name == "grey by row")
    start = IMAGES.start(table.name)
    joint = np.square(roots[:, start : start + table.size]).reshape(
        -1, table.contexts, table.symbols
    )

    def bits(shares: np.ndarray) -> float:
        return float(-(shares * np.log2(shares + 1e-12)).sum())

    grey = bits(joint.sum(axis=1))
    saved = grey + bits(joint.sum(axis=2)) - bits(joint)
    return float(np.clip((saved / max(grey, 1e-3) / _TELLING_LAYOUT) ** 2, _LEAST_LAYOUT, 1))
