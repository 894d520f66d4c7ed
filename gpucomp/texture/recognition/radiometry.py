"""From a raster's own values to grey levels. The model fixes the scale for every tile."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends.texture import CELL
from gpucomp.errors import InputError
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.io.images import LUMA
from gpucomp.io.images.depth import kind_of, natural_levels
from gpucomp.texture.recognition.appearance import Exposure

log = logging.getLogger(__name__)

#: Tiles are padded to whole blocks of this side, and no-data is filled a block at a time.
BLOCK = 16

_PERCENTILES = 0.5, 99.5
_STRETCHED = 24, 208  # Where those go, leaving room for darker and brighter scenes.
_ENOUGH_LEVELS = 48
_FAR_LEVELS = 1024
_DARK, _TOO_DARK = 1 / 8, 1 / 200  # Shares of mid-grey. Deep water can be as dark as the first.
_SAMPLED_PIXELS = 1_000_000
_LUMA = np.array(LUMA, np.uint32)


class PixelTile(NamedTuple):
    """Pixels ready for a recogniser.

    Attributes:
        pixels: uint8 of (bands, height, width) in whole blocks, with no-data filled in.
        weights: For each cell, whether it holds any data.
    """

    pixels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, levels: Patch) -> PixelTile:
        """From grey levels whose corner is on the raster's grid of blocks."""
        pixels, valid = levels
        (height, width), padding = pixels.shape[1:], [(0, -n % BLOCK) for n in pixels.shape[1:]]
        if height % BLOCK or width % BLOCK:
            pixels = np.pad(pixels, [(0, 0), *padding], mode="symmetric")
        weights = np.zeros((pixels.shape[1] // CELL, pixels.shape[2] // CELL), bool)
        weights[: -(-height // CELL), : -(-width // CELL)] = True
        if valid is not None:
            valid = np.pad(valid, padding, mode="symmetric")
            pixels = _filled(pixels, valid)
            weights &= _sums(valid, CELL) > 0
        return cls(np.ascontiguousarray(pixels), weights)


#: For each depth, a type that holds any of its values.
DEPTHS = {"8-bit": "u1", "16-bit or wider": "i4", "floating-point": "f4"}


def depth_of(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "floating-point"
    return "8-bit" if dtype == np.uint8 else "16-bit or wider"


@dataclass(frozen=True)
class Radiometry:
    """The pixels that a model was learnt on. A band's grey level is `(value - black) / step`.

    Attributes:
        grey: Whether the bands are reduced to brightness first. Any number of them then fits.
        exposure: For one raster, what is done to its levels to even out haze and exposure.
    """

    depth: str
    grey: bool
    blacks: tuple[float, ...]
    steps: tuple[float, ...]
    exposure: Exposure | None = None

    @classmethod
    def fit(cls, patches: Sequence[Patch], grey: bool) -> Radiometry:
        """Deep pixels keep their natural scale if they fill it, and else each band is stretched."""
        dtype = patches[0].pixels.dtype
        if dtype == np.uint8:
            bands = 1 if grey else len(patches[0].pixels)
            return cls(depth_of(dtype), grey, (0.0,) * bands, (1.0,) * bands)
        step = 1 + sum(patch.pixels[0].size for patch in patches) // _SAMPLED_PIXELS
        values = np.concatenate([_data(patch, grey)[:, ::step] for patch in patches], axis=1)
        lows, highs = np.percentile(values.astype(np.float64), _PERCENTILES, axis=1)
        low, high = np.array([lows.min(), highs.max()]).astype(dtype).tolist()
        black, width = natural_levels(kind_of(dtype), (low, high))
        blacks, steps = np.full(len(values), black), np.full(len(values), width)
        if (highs - lows).min() < _ENOUGH_LEVELS * width:
            steps = np.where(highs > lows, (highs - lows) / np.ptp(_STRETCHED), width)
            blacks = lows - _STRETCHED[0] * steps
        return cls(depth_of(dtype), grey, tuple(blacks.tolist()), tuple(steps.tolist()))

    @property
    def bands(self) -> int:
        return len(self.steps)

    def check_kind(self, raster: Raster) -> None:
        """Refuse a raster that is not of the kind that was learnt."""
        if not self.grey and len(raster.order or range(raster.count)) != self.bands:
            raise InputError(
                f"{raster.name}: it has {raster.count} band(s), but the model was learnt on "
                f"{self.bands}; learn a model on these bands, or one with `grey=True`"
            )
        depth = depth_of(raster.value_type)
        if depth != self.depth:
            raise InputError(
                f"{raster.name}: its pixels are {depth} ({raster.dtype}), but the model was learnt "
                f"on {self.depth} pixels; learn a model at this bit depth, or convert the raster"
            )

    def check_range(self, probes: Sequence[Patch], name: str) -> None:
        """One data type holds many scales: 12 or 16 bits, reflectances up to 1 or to 10,000.

        A cloud or a lake is off the scale too, so one place that fits is enough.
        """
        if self.depth == "8-bit":
            return
        middles = np.add(self.blacks, np.multiply(128, self.steps))
        typical, all_far = None, True
        for patch in probes:
            values = _data(patch, self.grey)
            if not values.size or values.min() == values.max():
                continue
            distances = np.abs(np.median(values, axis=1) - middles) / self.steps
            brightest = np.abs(values.astype(np.float64)).max() / max(np.abs(middles).min(), 1e-30)
            is_far = distances.min() > _FAR_LEVELS or brightest < _TOO_DARK
            if not is_far and brightest >= _DARK:
                return
            typical, all_far = np.median(values), all_far and is_far
        if typical is None:
            return
        contrast = (
            f"{name}: its values, about {typical:.4g}, are far from the "
            f"{middles.mean():.4g} or so that the model was learnt on"
        )
        if all_far:
            raise InputError(f"{contrast}; learn a model at this bit depth, or rescale the raster")
        log.warning("%s; check that it has the same bit depth", contrast)

    def unclipped(self, pixels: np.ndarray) -> np.ndarray:
        """The float32 levels of (bands, ...) values."""
        pixels = _brightness(pixels) if self.grey else pixels
        return np.stack([self._scaled(band, at) for at, band in enumerate(pixels)])

    def _scaled(self, band: np.ndarray, at: int) -> np.ndarray:
        black = np.result_type(band, np.float32).type(self.blacks[at])
        scaled = (band - black) / np.float32(self.steps[at])
        if self.exposure:
            scaled *= self.exposure.gain
            scaled += 128.5 - 128 * self.exposure.gain + self.exposure.shifts[at]
        return np.asarray(scaled)

    def levels(self, patch: Patch) -> np.ndarray:
        """The patch's bands as uint8."""
        pixels = _brightness(patch.pixels) if self.grey else patch.pixels
        if self.depth == "8-bit" and not self.exposure:
            return pixels
        levels = np.empty(pixels.shape, np.uint8)
        with np.errstate(invalid="ignore", over="ignore"):  # No-data is overwritten later.
            for at, band in enumerate(pixels):
                scaled = self._scaled(band, at)
                levels[at] = np.clip(scaled, 0, 255, out=scaled)
        return levels

    def tile(self, patch: Patch) -> PixelTile:
        return PixelTile.of(Patch(self.levels(patch), patch.valid))


def _brightness(pixels: np.ndarray) -> np.ndarray:
    if len(pixels) < 3:
        return pixels[:1]
    if pixels.dtype != np.uint8:
        with np.errstate(invalid="ignore", over="ignore"):
            red, green, blue = _LUMA / 65536
            return red * pixels[:1] + green * pixels[1:2] + blue * pixels[2:3]
    luma = np.full(pixels[:1].shape, 1 << 15, np.uint32)
    for band, share in zip(pixels[:3], _LUMA, strict=True):
        luma += band * share
    return (luma >> 16).astype(np.uint8)


def _data(patch: Patch, grey: bool) -> np.ndarray:
    pixels = _brightness(patch.pixels) if grey else patch.pixels
    return pixels.reshape(len(pixels), -1) if patch.valid is None else pixels[:, patch.valid]


def _sums(plane: np.ndarray, side: int) -> np.ndarray:
    rows = plane.reshape(-1, side, plane.shape[1]).sum(axis=1, dtype=np.uint16)
    return rows.reshape(len(rows), -1, side) @ np.ones(side, np.int32)


def _filled(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """No-data takes the mean of the 3 × 3 blocks around it, to make no strong edge."""

    def around(plane: np.ndarray) -> np.ndarray:
        sums = np.pad(_sums(plane, BLOCK), 1)
        sums = sums[:-2] + sums[1:-1] + sums[2:]
        return sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]

    counts, missing, filled = np.maximum(around(valid), 1), ~valid, pixels * valid
    for band in filled:
        means = (around(band) // counts).astype(np.uint8)
        band += means.repeat(BLOCK, axis=1).repeat(BLOCK, axis=0) * missing
    return filled
