"""Copies of an example as it might look in another photograph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Augmentation:
    """The most by which a copy differs from its example. Factors are given by their logarithms.

    Attributes:
        crop: The share of each side that may be cropped away.
        rotation: Degrees, either way. Copies that turn all the way round may be mirrored too.
        tilt: The stretch along one axis against the other, as a slanted view gives.
        blur: The share of the finest detail that is taken away or added.
        multiplier: How many times the usual number of copies it takes to cover the range.
    """

    crop: float = 0.0
    rotation: float = 0.0
    zoom: float = 0.0
    tilt: float = 0.0
    light: float = 0.0
    blur: float = 0.0
    multiplier: int = 1

    def copies(self, pixels: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
        """Random copies of a uint8 image. Their angles are spread evenly over the range."""
        rng = np.random.default_rng(seed)
        for number in range(count):
            copy = self._cropped(pixels, rng)
            if self.rotation:
                rotation = self.rotation * (2 * (number + rng.random()) / count - 1)
                copy = self._warped(copy, math.radians(rotation), rng)
            yield self._relit(self._refocused(copy, rng), rng)

    def _cropped(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sides = np.array(pixels.shape[:2])
        height, width = kept = np.ceil(sides * (1 - self.crop * rng.random())).astype(int)
        top, left = rng.integers(sides - kept + 1)
        return np.ascontiguousarray(pixels[top : top + height, left : left + width])

    def _warped(self, pixels: np.ndarray, angle: float, rng: np.random.Generator) -> np.ndarray:
        """What comes in from beyond the border is the picture's own reflection."""
        import cv2

        axis = rng.uniform(0, math.pi)
        zoom, stretch = _factor(self.zoom, rng), _factor(self.tilt / 2, rng)
        mirror = rng.choice([1, -1]) if self.rotation == 180 else 1
        scales = zoom * np.diag([mirror * stretch, 1 / stretch])
        matrix = _rotation(angle + mirror * axis) @ scales @ _rotation(-axis)
        size = pixels.shape[1::-1]
        centre = (np.array(size) - 1) / 2
        affine = np.column_stack([matrix, centre - matrix @ centre])
        warp = partial(cv2.warpAffine, M=affine, dsize=size, borderMode=cv2.BORDER_REFLECT)
        if pixels.ndim == 2:
            return warp(pixels, flags=cv2.INTER_CUBIC)
        # A cubic warp is slow, and fine detail is looked for only in the brightness.
        planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
        warped = warp(planes, flags=cv2.INTER_NEAREST)
        warped[..., 0] = warp(planes[..., 0], flags=cv2.INTER_CUBIC)
        return cv2.cvtColor(warped, cv2.COLOR_YCrCb2RGB)

    def _refocused(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        import cv2

        if not self.blur:
            return pixels
        share = rng.uniform(-self.blur, self.blur)
        return cv2.addWeighted(pixels, 1 - share, cv2.GaussianBlur(pixels, (0, 0), 1), share, 0)

    def _relit(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        import cv2

        contrast, gain = _factor(0.7 * self.light, rng), _factor(self.light, rng)
        mean = pixels[::4, ::4].mean()
        levels = gain * (mean + contrast * (np.arange(256) - mean))
        return cv2.LUT(pixels, levels.round().clip(0, 255).astype(np.uint8))


def _factor(most: float, rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(-most, most))


def _rotation(angle: float) -> np.ndarray:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


#: The first suits most galleries.
AUGMENTATIONS = {
    "tilted": Augmentation(crop=0.1, rotation=10, zoom=0.12, tilt=0.2, light=0.15),
    "relit": Augmentation(crop=0.5, light=0.3, blur=0.5),
    "turned": Augmentation(rotation=180, zoom=0.5, tilt=0.35, light=0.3, blur=0.6, multiplier=2),
}
