"""Bringing 16-bit and float pixels to 8 bits, with one scale for a whole collection."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

Extent = tuple[float, float]


def is_deep(pixels: np.ndarray) -> bool:
    return pixels.dtype != np.uint8


def _kind(pixels: np.ndarray) -> str:
    return "float" if pixels.dtype.kind == "f" else "integer"


def _scale(kind: str, extent: Extent) -> tuple[float, float]:
    """The value that becomes black, and the width of one 8-bit level."""
    low, high = extent
    overshoot = 0.25 if kind == "float" else 0.0  # Resampled floats ring past their range.
    if low >= -overshoot * high:
        if kind == "float" and 1 / 32 <= high <= 1 + overshoot:
            return -0.5 / 255, 1 / 255
        if kind == "integer" or high >= 32:
            for bits in (8, 10, 12, 14, 16):
                if high < 2**bits * (1 + overshoot):
                    return -0.5, 2.0 ** (bits - 8)
    step = (high - low) / 255 or 1.0
    return low - step / 2, step


@dataclass(frozen=True)
class Depth:
    """The range of a collection's integer pixels and of its float pixels, 8-bit images aside.

    Integers are read as the least of 8, 10, 12, 14 and 16 bits that holds the largest, and floats
    as 0 to 1 or else like integers. Any other range is stretched from black to white.
    """

    extents: dict[str, Extent] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Depth:
        if not is_deep(pixels):
            return cls()
        finite = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
        if not finite.size:
            return cls()
        return cls({_kind(pixels): (float(finite.min()), float(finite.max()))})

    def __or__(self, other: Depth) -> Depth:
        merged = dict(self.extents)
        for kind, (low, high) in other.extents.items():
            least, most = merged.get(kind, (math.inf, -math.inf))
            merged[kind] = min(low, least), max(high, most)
        return Depth(merged)

    def scales(self) -> dict[str, tuple[float, float]]:
        return {kind: _scale(kind, extent) for kind, extent in self.extents.items()}

    def serving(self, queries: Depth) -> Depth:
        """This gallery's scale for `queries`, unless they are plainly of another depth."""
        extents = dict(queries.extents)
        for kind, (black, step) in self.scales().items():
            low, high = extents.get(kind, self.extents[kind])
            if low >= black - 128 * step and high <= black + 384 * step:
                extents[kind] = self.extents[kind]
        return Depth(extents)

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """`pixels` as uint8. NaN becomes black."""
        if not is_deep(pixels):
            return pixels
        black, step = self.scales().get(_kind(pixels), (0.0, 1.0))
        levels = np.nan_to_num((pixels.astype(np.float64) - black) / step, copy=False)
        return np.clip(levels, 0, 255, out=levels).astype(np.uint8)
