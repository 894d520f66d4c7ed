"""A few of the training labels, by which `evaluate` knows them again."""

from typing import NamedTuple

import numpy as np

from gpucomp.geo.boxes import Box


class TrainingPixelSample(NamedTuple):
    """Pixels drawn evenly from the training labels.

    Attributes:
        places: int64 rows of an image's key, a row and a column.
        pixels: How many labelled pixels each stands for.
    """

    places: np.ndarray = np.zeros((0, 3), np.int64)
    pixels: float = 0.0

    def among(self, key: int, box: Box, labelled: np.ndarray) -> float:
        """About how many of the `labelled` pixels in a box of the image `key` were learnt from."""
        places = self.places[self.places[:, 0] == key, 1:] - box[:2]
        inside = places[((places >= 0) & (places < box.shape)).all(axis=1)]
        return self.pixels * int(labelled[*inside.T].sum())
