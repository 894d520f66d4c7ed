"""A few of the training labels, by which `evaluate` knows them again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpucomp.backends.texture import CELL
from gpucomp.geo.boxes import Box
from gpucomp.texture.chips import Sampled, Sampler

_MOST = 512


class Witnesses(NamedTuple):
    """Pixels drawn evenly from the training labels.

    Attributes:
        places: int64 rows of an image's key, a row and a column.
        pixels: How many labelled pixels each stands for.
    """

    places: np.ndarray = np.zeros((0, 3), np.int64)
    pixels: float = 0.0

    @classmethod
    def of(cls, sampled: Sampled, sampler: Sampler, rng: np.random.Generator) -> Witnesses:
        counts = np.array([np.count_nonzero(chip.labels) for chip in sampled.chips])
        places = []
        for chip, count in zip(
            sampled.chips, rng.multinomial(_MOST, counts / counts.sum()), strict=True
        ):
            assert chip.view
            middles = CELL * rng.choice(np.argwhere(chip.labels), count) + CELL // 2 + chip.box[:2]
            own = ((middles + 0.5) * chip.view.scale).astype(np.int64)
            places.append(np.insert(own, 0, sampler.keys[chip.name], axis=1))
        return cls(np.concatenate(places), float(CELL**2 * sampled.cells[1:].sum() / _MOST))

    def among(self, key: int, box: Box, labelled: np.ndarray) -> float:
        """About how many of the `labelled` pixels in a box of the image `key` were learnt from."""
        places = self.places[self.places[:, 0] == key, 1:] - box[:2]
        inside = places[((places >= 0) & (places < box.shape)).all(axis=1)]
        return self.pixels * int(labelled[*inside.T].sum())
