"""Small pictures of a raster of any size and of its labels, gathered while the tiles go by."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpucomp.fractal.texture.tiling import Labels, preview_step, shown
from gpucomp.io.boxes import Box
from gpucomp.io.classes import Classes

_OPACITY = 0.45


class Preview(NamedTuple):
    """Every `step`-th row and column of the image as RGB, of its labels, and of its truth."""

    image: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    step: int

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> Preview:
        step = preview_step(shape)
        size = -(-shape[0] // step), -(-shape[1] // step)
        labels, truth = np.zeros((2, *size), np.uint8)
        return cls(np.zeros((*size, 3), np.uint8), labels, truth, step)

    def add(self, box: Box, labels: Labels, truth: np.ndarray | None = None) -> None:
        source, target = shown(box, self.step)
        self.image[target], self.labels[target] = labels.picture, labels.planes[0][source]
        if truth is not None:
            self.truth[target] = truth[source]

    def overlay(self, classes: Classes) -> np.ndarray:
        """The labels' colours over the image."""
        colours = np.array([(0, 0, 0), *classes.colours()], np.float32)[self.labels]
        return ((1 - _OPACITY) * self.image + _OPACITY * colours).astype(np.uint8)
