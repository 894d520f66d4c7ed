"""Small pictures of a raster of any size and of its labels, gathered while the tiles go by."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpucomp.geo.bands import true_colour
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import Classes

_OPACITY = 0.45
_SIDE = 1600


def as_rgb(bands: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
    """Of (bands, height, width): those named red, green and blue, the first three, or the first."""
    if len(names) == len(bands) and (colours := true_colour(names)):
        return np.moveaxis(bands[colours], 0, 2)
    return np.moveaxis(bands[[0, 1, 2] if len(bands) >= 3 else [0, 0, 0]], 0, 2)


def shown(box: Box, shape: tuple[int, int]) -> tuple[tuple[slice, slice], Box]:
    """Which of a box's pixels the picture of a raster of `shape` shows, and where it has them."""
    return box.thinned(-(-max(shape) // _SIDE))


class MapPreview(NamedTuple):
    """Every so many rows and columns of a raster of `shape`: as RGB, its labels and its truth."""

    image: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> MapPreview:
        size = shown(Box.whole(shape), shape)[1].shape
        labels, truth = np.zeros((2, *size), np.uint8)
        return cls(np.zeros((*size, 3), np.uint8), labels, truth, shape)

    def add(
        self, box: Box, picture: np.ndarray, labels: np.ndarray, truth: np.ndarray | None = None
    ) -> None:
        source, target = shown(box, self.shape)
        self.image[target.slices], self.labels[target.slices] = picture, labels[source]
        if truth is not None:
            self.truth[target.slices] = truth[source]

    def overlay(self, classes: Classes) -> np.ndarray:
        """The labels' colours over the image."""
        colours = np.array([(0, 0, 0), *classes.colours()], np.float32)[self.labels]
        opacity = np.float32(_OPACITY) * (self.labels > 0)[..., None]
        return (self.image + opacity * (colours - self.image)).astype(np.uint8)

    def with_legend(self, classes: Classes) -> np.ndarray:
        """The `overlay`, above a white strip with each class's colour and name."""
        overlay = Image.fromarray(self.overlay(classes))
        size = max(12, overlay.width // 55)
        font = ImageFont.truetype(_font_file(), size)
        widths = [3 * size + int(font.getlength(name)) for name in classes.names]
        width, x, y, corners = max(overlay.width, *widths), 0, overlay.height + size // 2, []
        for own in widths:
            x, y = (0, y + 3 * size // 2) if x + own > width else (x, y)
            corners.append((x + size // 2, y))
            x += own
        picture = Image.new("RGB", (width, y + 3 * size // 2), "white")
        picture.paste(overlay)
        draw = ImageDraw.Draw(picture)
        for (x, y), name, colour in zip(corners, classes.names, classes.colours(), strict=True):
            draw.rectangle((x, y, x + size, y + size), colour, "grey")
            draw.text((x + 1.4 * size, y + size / 2), name, "black", font, "lm")
        return np.asarray(picture)


def _font_file() -> Path:
    """Matplotlib's font has far more letters than Pillow's, but importing Matplotlib is slow."""
    package = find_spec("matplotlib")
    assert package
    return Path(str(package.origin)).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
