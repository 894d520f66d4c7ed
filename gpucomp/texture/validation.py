"""Scoring each fold's model on its own areas, which gives a model its accuracy and calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.texture import CELL
from gpucomp.execution import Runtime
from gpucomp.texture import held_out
from gpucomp.texture.chips import Chip, census
from gpucomp.texture.examples import gathered
from gpucomp.texture.held_out import HeldOut, Split
from gpucomp.texture.model import TextureModel
from gpucomp.texture.recognizers import recognizer

_SCORED_CELLS = 200_000


def cross_validated(
    models: Sequence[TextureModel],
    chips: Sequence[Chip],
    split: Split,
    unlabelled: Sequence[Chip],
    runtime: Runtime,
    rng: np.random.Generator,
) -> TextureModel:
    """The first model, with how the others labelled their folds and a temperature to match.

    A few areas are drawn where their class is plainest, so alone they flatter. What the calibrated
    model expects to get wrong in the `unlabelled` chips, with their borders and mixed ground, errs
    the other way. The estimate is the mean of the two.
    """
    names = models[0].classes.names
    count = len(names)
    rate = min(1, _SCORED_CELLS / census(chips, count)[:, 1:].sum())

    def work(
        backend: Backend, task: tuple[Chip, int], rng: np.random.Generator
    ) -> list[np.ndarray]:
        chip, fold = task
        own = split.folds[chip.areas] == fold
        scores = backend.download(recognizer(models[fold], backend).scores(chip.tile))[:, own]
        truths = chip.labels[own].astype(np.intp) - 1
        pairs = np.bincount(count * truths + scores.argmax(axis=0), minlength=count**2)
        kept = rng.random(len(truths)) < rate
        return [pairs[None], scores[:, kept].T, truths[kept]]

    tasks = [(chip, fold) for chip in chips for fold in np.unique(split.folds[chip.areas]) if fold]
    model, confusion = replace(models[0], temperature=1.0), np.zeros((count, count), np.int64)
    if tasks:
        pairs, scores, truths = gathered(work, tasks, "cross-validating", runtime, rng)
        confusion = CELL**2 * pairs.sum(axis=0).reshape(count, count)
        tested = int(np.count_nonzero(split.folds))
        model = replace(model, temperature=held_out.temperature(scores.T, truths, tested))
    if tasks and unlabelled:
        expected = _expected(model, unlabelled, runtime) * confusion.sum(axis=1, keepdims=True)
        confusion = np.rint((confusion + expected) / 2).astype(np.int64)
    areas = tuple(np.bincount(split.classes, minlength=count + 1)[1:].tolist())
    return replace(model, held_out=HeldOut(names, confusion, areas))


def _expected(model: TextureModel, chips: Sequence[Chip], runtime: Runtime) -> np.ndarray:
    """The confusion, as shares of each row, if the model's probabilities are right."""

    def work(backend: Backend, chip: Chip) -> np.ndarray:
        shares = backend.download(recognizer(model, backend).shares(chip.tile))
        shares = shares[:, chip.tile.weights]
        return np.array([np.bincount(shares.argmax(axis=0), own, len(shares)) for own in shares])

    confusion = np.sum(list(runtime.map(work, chips, "estimating the accuracy")), axis=0)
    return np.asarray(confusion / confusion.sum(axis=1, keepdims=True).clip(1e-9))
