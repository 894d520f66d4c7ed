"""Cross-validation by whole areas: an honest accuracy, and a calibration of the scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucomp.geo.sieving import components
from gpucomp.texture.chips import SQUARE_CELLS, Chip

_FOLDS = 4
_ENOUGH = 16  # Images, or else chips, to hold out whole. Fewer are cut into this many blocks.
_TEMPERATURES = np.geomspace(0.02, 10, 80)
_CALIBRATING_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """How the labelled areas were labelled by models that had not learnt from them.

    Attributes:
        confusion: Pixels, with a row for each true class and a column for each class found.
        areas: Each class's areas. One with a single area cannot be held out, and its row is empty.
    """

    names: tuple[str, ...]
    confusion: np.ndarray
    areas: tuple[int, ...]

    @property
    def recall(self) -> list[float | None]:
        rows = enumerate(self.confusion.tolist())
        return [row[at] / sum(row) if any(row) else None for at, row in rows]

    @property
    def accuracy(self) -> float | None:
        """The mean recall, from 0 to 1, of the classes that could be held out."""
        known = [recall for recall in self.recall if recall is not None]
        return sum(known) / len(known) if known else None

    def confused(self) -> list[tuple[str, str, float]]:
        """Each class that loses a twentieth or more to another, the other, and that share."""
        shares = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1)
        pairs = [(a, b) for a, b in np.argwhere(shares >= 0.05).tolist() if a != b]
        pairs.sort(key=lambda pair: -shares[pair])
        return [(self.names[a], self.names[b], float(shares[a, b])) for a, b in pairs]

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "recall": dict(zip(self.names, self.recall, strict=True)),
            "areas": dict(zip(self.names, self.areas, strict=True)),
            "confusion": self.confusion.tolist(),
        }


@dataclass(frozen=True)
class Split:
    """For each area, counted from 1: its class number, and its fold; fold 0 is never held out."""

    classes: np.ndarray
    folds: np.ndarray

    def shown(self, areas: np.ndarray) -> list[np.ndarray]:
        """Which examples of `areas` each model learns from: all, and then all but each fold."""
        folds = self.folds[areas]
        return [
            np.ones(len(areas), bool),
            *(folds != fold for fold in range(1, self.folds.max() + 1)),
        ]


def by_areas(chips: Sequence[Chip], rng: np.random.Generator) -> tuple[list[Chip], Split]:
    """Number the separate areas that were drawn, and deal each class's to the folds in turn."""
    from scipy.spatial import KDTree
    from skimage.measure import label

    planes, edges, count, images = [], [], 1, dict[str, int]()
    for chip in chips:
        own, found = label(chip.labels, return_num=True)
        planes.append(np.where(own, own + (count - 1), 0))
        count += found
        # An area may go on in the next square of its image, so the cells on the edges are kept.
        cells = np.argwhere(own)
        places = cells + np.array(chip.box[:2]) // 4
        outer = ((places + 1) % SQUARE_CELLS < 2).any(axis=1)
        kinds = 512 * images.setdefault(chip.name, len(images)) + 2 * chip.labels[*cells.T].astype(
            int
        )
        edges.append(np.column_stack([places, kinds, planes[-1][*cells.T]])[outer])
    rim = np.concatenate(edges)
    joins = rim[:, 3][KDTree(rim[:, :3]).query_pairs(1.5, output_type="ndarray")]
    whole = components(joins.T, count)
    numbered = [
        c._replace(areas=whole[own].astype(np.int32)) for c, own in zip(chips, planes, strict=True)
    ]
    classes = _classes(numbered, whole.max() + 1)
    folds, turn = np.zeros(len(classes), np.uint8), 0
    for number in np.unique(classes[1:]):
        own = rng.permutation(np.flatnonzero(classes == number))
        folds[own] = 1 + (turn + np.arange(len(own))) % _FOLDS
        turn += len(own)
    return numbered, _split(classes, folds)


def by_blocks(
    chips: Sequence[Chip], count: int, rng: np.random.Generator
) -> tuple[list[Chip], Split]:
    """For full masks: an area is one of `count` classes in an image, a chip, or a block of one."""
    images = {name: at for at, name in enumerate(dict.fromkeys(chip.name for chip in chips))}
    numbered, blocks = [], 0
    for at, chip in enumerate(chips):
        block: Any = images[chip.name] if len(images) >= _ENOUGH else at
        if len(chips) < _ENOUGH:
            rows, columns = (4 * np.arange(size) // size for size in chip.labels.shape)
            block = _ENOUGH * at + 4 * rows[:, None] + columns
        areas = (count * block + chip.labels.astype(np.int32)) * (chip.labels > 0)
        numbered.append(chip._replace(areas=areas.astype(np.int32)))
        blocks = max(blocks, int(np.max(block)) + 1)
    folds = np.repeat(1 + rng.permutation(blocks) % _FOLDS, count)
    return numbered, _split(_classes(numbered, 1 + count * blocks), np.insert(folds, 0, 0))


def _classes(chips: Sequence[Chip], areas: int) -> np.ndarray:
    classes = np.zeros(areas, np.uint8)
    for chip in chips:
        classes[chip.areas] = chip.labels
    return classes


def _split(classes: np.ndarray, folds: np.ndarray) -> Split:
    """A class that lies in one fold alone could not be learnt without it."""
    for number in np.unique(classes):
        if not number or len(set(folds[classes == number])) < 2:
            folds[classes == number] = 0
    return Split(classes, folds)


def temperature(scores: np.ndarray, truths: np.ndarray, areas: int) -> float:
    """The T under which `scores` ** (1 / T), as shares, are likeliest. `truths` count from 0.

    A few areas that are all right do not prove certainty, so the targets are softened as in
    Platt's scaling.
    """
    step = 1 + len(truths) // _CALIBRATING_CELLS
    logs, truths = np.log(scores[:, ::step].clip(1e-6)), truths[::step]
    doubt = 1 / (areas + 2)
    fitting = (1 - doubt) * logs[truths, np.arange(len(truths))].mean() + doubt * logs.mean()
    losses = [np.logaddexp.reduce(logs / t, axis=0).mean() - fitting / t for t in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)])
