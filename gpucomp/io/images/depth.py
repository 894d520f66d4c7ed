"""Bringing 16-bit and float pixels to 8 bits, on one scale that odd files cannot move."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any

import numpy as np

from gpucomp.errors import InputError

#: The least and the largest value of some pixels.
Extent = tuple[float, float]

#: An extent is measured on no more values, as measuring copies them several times.
MOST_VALUES = 1 << 22
_NO_DATA = 3  # One value this many times as large as any other is a code for no data.
_HOT_SHARE, _HOT_PIXELS = 0.001, 8  # An image may have this many hot pixels, whichever is more.
_OVERSHOOT = 0.25  # Resampled floats ring past their range.
_FEWEST_LEVELS = 4
_CHUNK = 1 << 18


def is_deep(pixels: Any) -> bool:
    return pixels.dtype not in (np.uint8, bool)


def box_reduced(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The means of the blocks of `factor` × `factor` pixels, at the pixels' own depth.

    >>> box_reduced(np.array([[0, 1000, 7], [1000, 2000, 9]], np.uint16), 2)
    array([[1000,    8]], dtype=uint16)
    """
    if factor == 1:
        return pixels
    starts = np.arange(0, pixels.shape[1], factor)
    widths = np.diff(starts, append=pixels.shape[1]).reshape(-1, *[1] * (pixels.ndim - 2))
    strips = (pixels[top : top + factor] for top in range(0, len(pixels), factor))
    rows = (np.add.reduceat(strip.mean(axis=0), starts) / widths for strip in strips)
    return np.stack([row.astype(pixels.dtype) for row in rows])


def kind_of(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else "integer"


def natural_levels(kind: str, extent: Extent) -> tuple[float, float]:
    """The value that becomes black, and the width of one 8-bit level.

    Integers are read as the fewest bits, from 8 to 16, that hold the largest, and floats as 0 to 1
    or else like integers. Any other range is stretched from black to white.
    """
    high = extent[1]
    overshoot = _OVERSHOOT if kind == "float" else 0.0
    if not _is_signed(kind, extent):
        if kind == "float" and 1 / 32 <= high <= 1 + overshoot:
            return _stretched((0, 1))
        if kind == "integer" or high >= 32:
            for bits in range(8, 17):
                if high < 2**bits * (1 + overshoot):
                    return -0.5, 2.0 ** (bits - 8)
    return _stretched(extent)


def _stretched(extent: Extent) -> tuple[float, float]:
    step = (extent[1] - extent[0]) / 255 or 1.0
    return extent[0] - step / 2, step


def _is_signed(kind: str, extent: Extent) -> bool:
    return extent[0] < (-_OVERSHOOT * extent[1] if kind == "float" else 0)


def extent_of(pixels: np.ndarray) -> Extent:
    """The range of the finite values, less a code for no data and a few hot pixels."""
    pixels = pixels[:: 1 + (pixels.size - 1) // MOST_VALUES]
    values = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels.ravel()
    if not values.size:
        return 0.0, 0.0
    low, high = float(values.min()), float(values.max())
    between = values[(values > low) & (values < high)]
    if not between.size:
        return low, high
    if high > _NO_DATA * float(between.max()) > 0:
        values, high = values[values < high], float(between.max())
    if low < -_NO_DATA * max(abs(float(between.min())), abs(high)):
        values = values[values > low]

    hot = min(max(_HOT_PIXELS, int(_HOT_SHARE * values.size)), values.size // 16)
    least, most = np.partition(values, [hot, -1 - hot])[[hot, -1 - hot]].tolist()
    if least < most:
        reach = max(abs(least), abs(most))
        values = values[(values >= least - reach) & (values <= most + reach)]
    return float(values.min()), float(values.max())


def union(extents: Iterable[Extent]) -> Extent:
    lows, highs = zip(*extents, strict=True)
    return min(lows), max(highs)


def _usual(kind: str, extents: list[Extent]) -> Extent:
    """The range of the files that have the majority's sign and are within twice the median."""
    signed = 2 * sum(_is_signed(kind, extent) for extent in extents) >= len(extents)
    alike = [extent for extent in extents if signed or not _is_signed(kind, extent)]
    sizes = [max(map(abs, extent)) for extent in alike]
    limit = 2 * median_high(sizes)
    return union(extent for extent, size in zip(alike, sizes, strict=True) if size <= limit)


@dataclass(frozen=True)
class Scale:
    """How deep pixels become 8-bit ones. It is chosen once, and stored with an index or a model.

    Attributes:
        extents: The range of a collection's `integer` pixels and of its `float` pixels.
        given: Whether the user gave that range. It is then stretched from black to white, and
            serves every image. Otherwise an image that does not fit has a scale of its own.
        dark: Whether rows of a stack are almost black on it. Being as dark is then no sign that
            an image is of another depth.
    """

    extents: Mapping[str, Extent] = field(default_factory=dict)
    given: bool = False
    dark: bool = False

    @classmethod
    def spanning(cls, extent: Extent) -> Scale:
        return cls({"integer": extent, "float": extent}, given=True)

    @classmethod
    def chosen(cls, images: Iterable[np.ndarray]) -> Scale:
        """The scale that suits most of the deep ones among `images`."""
        found: dict[str, list[Extent]] = {}
        for pixels in filter(is_deep, images):
            found.setdefault(kind_of(pixels.dtype), []).append(extent_of(pixels))
        return cls({kind: _usual(kind, extents) for kind, extents in found.items()})

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> Scale:
        """The scale whose `asdict` was stored."""
        pairs = dict(meta["extents"]).items()
        extents = {kind: (float(low), float(high)) for kind, (low, high) in pairs}
        return cls(extents, bool(meta.get("given")), bool(meta.get("dark")))

    def levels(self, dtype: np.dtype) -> tuple[float, float]:
        """The value that becomes black, and the width of one 8-bit level."""
        kind = kind_of(dtype)
        extent = self.extents[kind]
        return _stretched(extent) if self.given else natural_levels(kind, extent)

    def serving(self, dtype: np.dtype, extent: Extent, may_be_black: bool = False) -> Scale:
        """This scale, unless it would clip a file of that `extent` or leave it almost black."""
        if self.given:
            return self
        if kind_of(dtype) in self.extents:
            black, step = self.levels(dtype)
            low, high = ((value - black) / (256 * step) for value in extent)
            is_seen = may_be_black or self.dark or high >= _FEWEST_LEVELS / 256
            if is_seen and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
                return self
        return replace(self, extents={kind_of(dtype): extent})

    def suiting(self, blocks: Iterable[np.ndarray]) -> Scale:
        """This scale, and `dark` if need be, so that it serves each row of a stack on its own."""
        dark = replace(self, dark=True)
        for block in () if self.given or self.dark else blocks:
            for row in block[self._may_be_dark(block)]:
                file = row.dtype, extent_of(row)
                if any(file[1]) and self.serving(*file) is not self and dark.serving(*file) is dark:
                    return dark
        return self

    def _may_be_dark(self, block: np.ndarray) -> np.ndarray:
        """For each row, whether `extent_of` might leave out all its values that can be seen."""
        (black, step), values = self.levels(block.dtype), block.reshape(len(block), -1)
        seen = (values >= black + _FEWEST_LEVELS * step) & (values < values.max(axis=1)[:, None])
        return np.asarray(seen.sum(axis=1) <= max(_HOT_PIXELS, _HOT_SHARE * values.shape[1]))

    def to_bytes(self, pixels: np.ndarray, may_be_black: bool = False) -> np.ndarray:
        """One image as uint8, on this scale or on its own."""
        if not is_deep(pixels):
            return pixels
        return self.serving(pixels.dtype, extent_of(pixels), may_be_black).applied(pixels)

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        """Deep pixels as uint8 on this very scale. NaN becomes black."""
        black, step = self.levels(pixels.dtype)
        values, levels = pixels.reshape(-1), np.empty(pixels.size, np.uint8)
        for start in range(0, pixels.size, _CHUNK):
            part = (values[start : start + _CHUNK].astype(np.float64) - black) / step
            levels[start : start + _CHUNK] = np.nan_to_num(part, copy=False).clip(0, 255)
        return levels.reshape(pixels.shape)


def parse_range(text: str) -> Extent:
    """The values of black and of white.

    >>> parse_range("0:4095"), parse_range("-1,1"), parse_range("0-255")
    ((0.0, 4095.0), (-1.0, 1.0), (0.0, 255.0))
    """
    number = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?)"
    match = re.fullmatch(rf"{number}\s*(?:[:, -]|\.\.)\s*{number}", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a range: write black:white, as in 0:4095")
    return float(match[1]), float(match[2])


def check_range(extent: Extent) -> None:
    if len(extent) != 2 or not -math.inf < extent[0] < extent[1] < math.inf:
        raise InputError(f"a range is the value of black and a larger one of white, not {extent}")
