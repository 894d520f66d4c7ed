"""Summing up the learnt imagery, so that haze and unknown ground can be told in other imagery."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.texture.recognition import appearance, novelty
from gpucomp.texture.recognition.appearance import Appearance
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.novelty import SPAN, Codebook
from gpucomp.texture.recognition.recognizers import PooledRecognizer
from gpucomp.texture.training.chips import Chip
from gpucomp.texture.training.examples import map_joined
from gpucomp.texture.training.settings import TrainingRun

_APPEARANCE_BLOCKS, _CODEBOOK_ROWS = 6000, 20_000


def fit_codebook(
    model: TextureModel, labelled: Sequence[Chip], unlabelled: Sequence[Chip], run: TrainingRun
) -> Codebook:
    """Classes are drawn by the roots of their areas, so that a rare one is known too.

    The `unlabelled` chips have the classes that the model gives them.
    """
    bands = model.radiometry.bands

    def work(backend: Backend, task: tuple[Chip, bool], rng: np.random.Generator) -> list[Array]:
        (chip, has_labels), ready = task, PooledRecognizer(model, backend)
        pyramid, labels = ready.describe(chip.tile), chip.labels
        if not has_labels:
            last = len(ready.networks) - 1
            scores = ready.class_scores(ready.inputs(pyramid, last), ready.networks[last])
            labels = 1 + backend.download(scores.argmax(axis=0)).astype(np.uint8)
        planes = backend.download(novelty.descriptors(backend.xp, pyramid.levels[-1], bands))
        is_data = backend.download(pyramid.weights[-1]) > 0
        labels = labels.reshape(len(is_data), SPAN, -1, SPAN).max(axis=(1, 3))
        return [planes[:, is_data].T, labels[is_data]]

    tasks = [(chip, True) for chip in labelled] + [(chip, False) for chip in unlabelled]
    rows, labels = map_joined(work, tasks, "describing the known ground", run)
    chances = np.bincount(labels)[labels] ** -0.5
    drawn = run.rng.choice(len(rows), run.scaled(_CODEBOOK_ROWS), p=chances / chances.sum())
    return Codebook.fit(rows[drawn], labels[drawn], bands, run.rng)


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
