"""Dealing whole labelled areas to the folds of a spatial cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucomp.geo.maps.sieving import connected_groups
from gpucomp.texture.training.chips import SQUARE_CELLS, Chip
from gpucomp.texture.training.settings import TrainingRun

_ENOUGH = 16  # Images, or else chips, to hold out whole. Fewer are cut into this many blocks.


@dataclass(frozen=True)
class Folds:
    """For each area, counted from 1: its class number, and its fold; fold 0 is never held out."""

    classes: np.ndarray
    folds: np.ndarray

    def shown(self, areas: np.ndarray) -> list[np.ndarray]:
        """Which examples of `areas` each model learns from: all, and then all but each fold."""
        folds = self.folds[areas]
        return [(folds != fold) | (fold == 0) for fold in range(self.folds.max() + 1)]


def by_areas(chips: Sequence[Chip], run: TrainingRun) -> tuple[list[Chip], Folds]:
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
        image = images.setdefault(chip.name, len(images))
        kinds = 512 * image + 2 * chip.labels[*cells.T].astype(int)
        edges.append(np.column_stack([places, kinds, planes[-1][*cells.T]])[outer])
    rim = np.concatenate(edges)
    joins = rim[:, 3][KDTree(rim[:, :3]).query_pairs(1.5, output_type="ndarray")]
    whole = connected_groups(joins.T, count)
    numbered = [
        c._replace(areas=whole[own].astype(np.int32)) for c, own in zip(chips, planes, strict=True)
    ]
    classes = _classes(numbered, whole.max() + 1)
    folds, turn = np.zeros(len(classes), np.uint8), 0
    for number in np.unique(classes[1:]):
        own = run.rng.permutation(np.flatnonzero(classes == number))
        folds[own] = 1 + (turn + np.arange(len(own))) % run.settings.folds
        turn += len(own)
    return numbered, _split(classes, folds)


def by_blocks(chips: Sequence[Chip], count: int, run: TrainingRun) -> tuple[list[Chip], Folds]:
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
    folds = np.repeat(1 + run.rng.permutation(blocks) % run.settings.folds, count)
    return numbered, _split(_classes(numbered, 1 + count * blocks), np.insert(folds, 0, 0))


def _classes(chips: Sequence[Chip], areas: int) -> np.ndarray:
    classes = np.zeros(areas, np.uint8)
    for chip in chips:
        classes[chip.areas] = chip.labels
    return classes


def _split(classes: np.ndarray, folds: np.ndarray) -> Folds:
    """A class that lies in one fold alone could not be learnt without it."""
    for number in np.unique(classes):
        if not number or len(set(folds[classes == number])) < 2:
            folds[classes == number] = 0
    return Folds(classes, folds)
