"""Summing up the learnt imagery, so that haze and unknown ground can be told in other imagery."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends import Backend
from gpucomp.texture.recognition import appearance, features, novelty
from gpucomp.texture.recognition.appearance import Appearance
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.novelty import SPAN, Codebook
from gpucomp.texture.training.chips import Chip
from gpucomp.texture.training.examples import map_joined
from gpucomp.texture.training.settings import TrainingRun

_APPEARANCE_BLOCKS, _CODEBOOK_ROWS = 6000, 20_000


def fit_codebook(chips: Sequence[Chip], bands: int, run: TrainingRun) -> Codebook:
    """Classes are drawn by the roots of their areas, so that a rare one is known too."""

    def work(backend: Backend, chip: Chip, rng: np.random.Generator) -> list[np.ndarray]:
        pyramid = features.describe(backend, chip.tile, None)
        planes = backend.download(novelty.descriptors(backend.xp, pyramid.levels[-1], bands))
        is_data = backend.download(pyramid.weights[-1]) > 0
        labels = chip.labels.reshape(len(is_data), SPAN, -1, SPAN).max(axis=(1, 3))
        return [planes[:, is_data].T, labels[is_data]]

    rows, labels = map_joined(work, chips, "describing the known ground", run)
    chances = np.bincount(labels)[labels] ** -0.5
    drawn = run.rng.choice(len(rows), run.scaled(_CODEBOOK_ROWS), p=chances / chances.sum())
    return Codebook.fit(rows[drawn], bands, run.rng)


def fit_appearance(
    model: TextureModel, labelled: Sequence[Chip], unlabelled: Sequence[Chip], run: TrainingRun
) -> Appearance:
    def rows(chips: Sequence[Chip], marks: Sequence[np.ndarray], total: int) -> np.ndarray:
        counts = np.array([own.sum() for own in marks])
        shares = np.ceil(total * counts / counts.sum()).astype(int).tolist()
        parts = zip(chips, marks, shares, strict=True)
        found = [appearance.blocks(c.tile.pixels, own, n, run.rng) for c, own, n in parts if n]
        return appearance.block_statistics(np.concatenate(found, axis=1))

    chips = [*labelled, *unlabelled]
    everything = rows(chips, [chip.tile.weights for chip in chips], run.scaled(_APPEARANCE_BLOCKS))
    classes = [
        rows(labelled, _insides(labelled, number), 256)
        for number in range(1, len(model.classes) + 1)
    ]
    names = () if model.radiometry.grey else model.imagery.names
    return Appearance.fit(everything, classes, names, model.options.seed)


def _insides(chips: Sequence[Chip], number: int) -> list[np.ndarray]:
    """The cells of a class that are clear of its borders, or all of them if it is too thin."""
    from scipy.ndimage import minimum_filter

    marks = [chip.labels == number for chip in chips]
    insides = [minimum_filter(own, 5) if own.any() else own for own in marks]
    return insides if any(own.any() for own in insides) else marks
