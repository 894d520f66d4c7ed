"""Small pictures of a raster of any size and of its labels, gathered while the tiles go by."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpucomp.geo.boxes import Box
from gpucomp.geo.classes import Classes

_OPACITY = 0.45
_SIDE = 1600


def as_rgb(bands: np.ndarray) -> np.ndarray:
    """The first three of (bands, height, width), or else the first in grey."""
    return np.moveaxis(bands[[0, 1, 2] if len(bands) >= 3 else [0, 0, 0]], 0, 2)


def shown(box: Box, shape: tuple[int, int]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Which of a box's pixels the picture of a raster of `shape` shows, and where it has them."""
    step, spans = -(-max(shape) // _SIDE), ((box.top, box.bottom), (box.left, box.right))
    return (
        tuple(slice(-start % step, None, step) for start, _ in spans),
        tuple(slice(-(-start // step), -(-stop // step)) for start, stop in spans),
    )


class Preview(NamedTuple):
    """Every so many rows and columns of a raster of `shape`: as RGB, its labels and its truth."""

    image: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> Preview:
        size = [part.stop for part in shown(Box.whole(shape), shape)[1]]
        labels, truth = np.zeros((2, *size), np.uint8)
        return cls(np.zeros((*size, 3), np.uint8), labels, truth, shape)

    def add(
        self, box: Box, picture: np.ndarray, labels: np.ndarray, truth: np.ndarray | None = None
    ) -> None:
        source, target = shown(box, self.shape)
        self.image[target], self.labels[target] = picture, labels[source]
        if truth is not None:
            self.truth[target] = truth[source]

    def overlay(self, classes: Classes) -> np.ndarray:
        """The labels' colours over the image."""
        colours = np.array([(0, 0, 0), *classes.colours()], np.float32)[self.labels]
        opacity = np.float32(_OPACITY) * (self.labels > 0)[..., None]
        return (self.image + opacity * (colours - self.image)).astype(np.uint8)
