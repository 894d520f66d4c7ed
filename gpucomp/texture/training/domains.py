"""Section 3 on labelled chips: each class's ranges and domains, and the choice among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpucomp.backends.texture import CELL, luma_weights
from gpucomp.fractal import learning
from gpucomp.texture.recognition.matches import RANGE
from gpucomp.texture.training.chips import Chip, class_counts
from gpucomp.texture.training.settings import TrainingRun

_CANDIDATES = 6000  # Of ranges and of domains. The paper's samples have 4,000 to 18,000 domains.


class DomainOrigin(NamedTuple):
    """Where a domain came from.

    Attributes:
        chip: The piece of raster, whose `name` and `box` say which.
        top, left: The corner of the domain's 16 × 16 window in the chip.
        score: The ranges that it was the first to encode.
    """

    chip: Chip
    top: int
    left: int
    score: int


class ClassDomains(NamedTuple):
    """One class's domains as (count, 8, 8), where they came from, and how they were chosen."""

    blocks: np.ndarray
    origins: list[DomainOrigin]
    selection: learning.Selection


def choose(
    chips: Sequence[Chip], count: int, options: learning.Learning, run: TrainingRun
) -> list[ClassDomains]:
    """The domains of each of `count` classes."""
    cells = class_counts(chips, count)
    samples, corners = [], []
    for number in range(1, count + 1):
        rate = 2 * run.scaled(_CANDIDATES) / cells[:, number].sum()
        holding = np.flatnonzero(cells[:, number])
        ranges, _ = _windows(chips, holding, number, RANGE, rate, run)
        windows, places = _windows(chips, holding, number, 2 * RANGE, rate, run)
        samples.append(learning.Samples(ranges, _halved(windows)))
        corners.append(places)
    chosen = []
    selections = learning.learn(samples, options, run.runtime)
    for own, places, selection in zip(samples, corners, selections, strict=True):
        found = zip(places[selection.domains].tolist(), selection.scores.tolist(), strict=True)
        origins = [
            DomainOrigin(chips[chip], top, left, score) for (chip, top, left), score in found
        ]
        chosen.append(ClassDomains(own.domains[selection.domains], origins, selection))
    return chosen


def _halved(blocks: np.ndarray) -> np.ndarray:
    rows = blocks[:, ::2] + blocks[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _windows(
    chips: Sequence[Chip],
    holding: np.ndarray,
    number: int,
    side: int,
    rate: float,
    run: TrainingRun,
) -> tuple[np.ndarray, np.ndarray]:
    """Windows of brightness inside one class, and each one's chip, top and left.

    They are the purer half of those drawn, so that a class as thin as a road has some too.
    """
    span, drawn, rng = side // CELL, [], run.rng
    for at in holding.tolist():
        labels, weights = chips[at].labels, chips[at].tile.weights
        cells = np.flatnonzero(labels == number)
        cells = rng.choice(cells, rng.binomial(len(cells), min(1, rate)), replace=False)
        corner = np.stack(np.divmod(cells, labels.shape[1]), axis=1) - span // 2
        rows, columns = np.clip(corner, 0, np.subtract(labels.shape, span)).T
        own = sliding_window_view(labels, (span, span))[rows, columns] == number
        data = sliding_window_view(weights, (span, span))[rows, columns].all(axis=(1, 2))
        purity = own.sum(axis=(1, 2)) * data
        drawn.append(
            np.stack([np.full(len(rows), at), CELL * rows, CELL * columns, purity], axis=1)
        )
    places = rng.permutation(np.concatenate(drawn))
    places = places[places[:, 3] >= np.median(places[:, 3])][: run.scaled(_CANDIDATES), :3]
    blocks = np.empty((len(places), side, side), np.float32)
    for at in np.unique(places[:, 0]).tolist():
        own, pixels = places[:, 0] == at, chips[at].tile.pixels
        windows = sliding_window_view(pixels[:3], (side, side), axis=(1, 2))[:, *places[own, 1:].T]
        blocks[own] = np.tensordot(luma_weights(len(pixels)), windows, 1)
    return blocks, places
