"""Bringing 16-bit and float pixels to 8 bits, with one scale for a whole collection."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Extent = tuple[float, float]

_LONE = 3  # Times as large as any other value.
_CHUNK = 1 << 18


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
            for bits in range(8, 17):
                if high < 2**bits * (1 + overshoot):
                    return -0.5, 2.0 ** (bits - 8)
    step = (high - low) / 255 or 1.0
    return low - step / 2, step


def _extent(pixels: np.ndarray, counted: Any) -> Extent:
    """The least and the largest value, less a lone one far from all the rest.

    That is a hot pixel or a code for no data, such as 65535 among 12-bit data or -9999.
    """
    first = pixels.flat[np.argmax(counted)]
    low, high = (float(end(where=counted, initial=first)) for end in (pixels.min, pixels.max))
    between = counted & (pixels > low) & (pixels < high)
    if not between.any():
        return low, high
    first = pixels.flat[np.argmax(between)]
    second, last = (float(end(where=between, initial=first)) for end in (pixels.min, pixels.max))
    if high > _LONE * last > 0:
        high = last
    if low < -_LONE * max(abs(second), abs(high)):
        low = second
    return low, high


@dataclass(frozen=True)
class Depth:
    """The range of a collection's integer pixels and of its float pixels, 8-bit images aside.

    Integers are read as the fewest bits, from 8 to 16, that hold the largest, and floats
    as 0 to 1 or else like integers. Any other range is stretched from black to white.
    """

    extents: dict[str, Extent] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Depth:
        if not is_deep(pixels):
            return cls()
        finite = np.isfinite(pixels) if pixels.dtype.kind == "f" else True
        if not np.any(finite):
            return cls()
        return cls({_kind(pixels): _extent(pixels, finite)})

    def __or__(self, other: Depth) -> Depth:
        merged = dict(self.extents)
        for kind, (low, high) in other.extents.items():
            least, most = merged.get(kind, (math.inf, -math.inf))
            merged[kind] = min(low, least), max(high, most)
        return Depth(merged)

    def scales(self) -> dict[str, tuple[float, float]]:
        return {kind: _scale(kind, extent) for kind, extent in self.extents.items()}

    def covers(self, pixels: np.ndarray) -> bool:
        """Whether there is a scale for this kind of pixel."""
        return _kind(pixels) in self.extents

    def serving(self, query: np.ndarray) -> Depth:
        """This gallery's scale, unless the `query` that it `covers` is plainly of another depth."""
        own = Depth.of(query)
        (black, step), kind = self.scales()[_kind(query)], _kind(query)
        low, high = own.extents.get(kind, self.extents[kind])
        return self if low >= black - 128 * step and high <= black + 384 * step else own

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """`pixels` as uint8. NaN becomes black."""
        if not is_deep(pixels):
            return pixels
        black, step = self.scales().get(_kind(pixels), (0.0, 1.0))
        values, levels = pixels.reshape(-1), np.empty(pixels.size, np.uint8)
        for start in range(0, pixels.size, _CHUNK):
            part = (values[start : start + _CHUNK].astype(np.float64) - black) / step
            levels[start : start + _CHUNK] = np.nan_to_num(part, copy=False).clip(0, 255)
        return levels.reshape(pixels.shape)
