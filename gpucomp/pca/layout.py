"""How an image becomes a vector, and a vector a picture."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from gpucomp.errors import InputError
from gpucomp.io import images
from gpucomp.io.images.depth import Scale

_BANDS = 64


def spectrum_of(grey: np.ndarray) -> np.ndarray:
    """An image's power in 64 × 64 bands of frequency, as a uint8 picture with zero in the middle.

    It stays the same when the image is moved, or its brightness or contrast changes. The fourth
    root keeps the strongest bands from deciding every distance, and is at most 64^½ = 8.
    """
    power = np.fft.fftshift(abs(np.fft.fft2(grey - grey.mean())) ** 2).astype(np.float32)
    bands = np.asarray(Image.fromarray(power).resize((_BANDS, _BANDS), Image.Resampling.BILINEAR))
    return np.rint(255 / 8 * (bands / (bands.mean() or 1)) ** 0.25).astype(np.uint8)


@dataclass(frozen=True)
class Layout:
    """A model keeps its layout, so that queries are read as its own images were.

    Attributes:
        shape: (height, width) for grey or (height, width, 3) for colour. Others are converted.
        resize: Whether images of another size are resized. If not, they are refused.
        spectrum: Whether an image's `spectrum_of` takes the place of its pixels.
        depth: The scale that brought 16-bit and float images to 8 bits.
    """

    shape: tuple[int, ...]
    resize: bool = False
    spectrum: bool = False
    depth: Scale = field(default_factory=Scale)

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return (_BANDS, _BANDS) if self.spectrum else self.shape

    @property
    def width(self) -> int:
        return math.prod(self.picture_shape)

    def vector(self, pixels: np.ndarray, name: str) -> np.ndarray:
        """A uint8 image as `width` bytes. `name` is for the message if its size is wrong."""
        height, width = self.shape[:2]
        if pixels.shape[:2] != (height, width) and not self.resize:
            raise InputError(
                f"{name} is {pixels.shape[1]} × {pixels.shape[0]} and the others are {width} × "
                f"{height}: PCA needs one size; give `resize='{width}x{height}'`"
            )
        convert = images.to_grey if len(self.picture_shape) == 2 else images.to_colour
        pixels = images.resize(convert(pixels), height, width)
        return (spectrum_of(pixels) if self.spectrum else pixels).reshape(-1)

    def picture(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors of grey levels, (..., width), as uint8 images."""
        pixels = np.rint(vectors).clip(0, 255).astype(np.uint8)
        return pixels.reshape(*vectors.shape[:-1], *self.picture_shape)

    @classmethod
    def from_meta(cls, meta: dict[str, Any]) -> Layout:
        """The layout whose `asdict` was stored."""
        shape = tuple(int(side) for side in meta["shape"])
        if len(shape) < 2 or shape[2:] not in ((), (3,)) or min(shape) < 1:
            raise ValueError(f"no image has the shape {shape}")
        depth = Scale.from_meta(meta["depth"])
        return cls(shape, bool(meta["resize"]), bool(meta["spectrum"]), depth)
