"""Scoring each fold's model on its own areas, which gives a model its accuracy and calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucomp.backends import Backend
from gpucomp.calibration import Logits
from gpucomp.execution import Runtime
from gpucomp.texture.recognition.held_out import HeldOut
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import recognizer
from gpucomp.texture.training.chips import Chip, class_counts
from gpucomp.texture.training.examples import map_joined
from gpucomp.texture.training.folds import Folds
from gpucomp.texture.training.settings import TrainingRun

_SCORED_CELLS, _CALIBRATING_CELLS = 200_000, 20_000
_TEMPERATURES = np.geomspace(0.02, 10, 80)


def cross_validate(
    models: Sequence[TextureModel],
    chips: Sequence[Chip],
    split: Folds,
    unlabelled: Sequence[Chip],
    run: TrainingRun,
) -> TextureModel:
    """The first model, with how the others labelled their folds and a temperature to match.

    A few areas are drawn where their class is plainest, so they flatter the map. What the
    calibrated model expects to get wrong in the `unlabelled` chips, with their borders and mixed
    ground, errs the other way. The estimate for the whole map is the mean of the two.
    """
    names = models[0].classes.names
    count = len(names)
    rate = min(1, _SCORED_CELLS / class_counts(chips, count)[:, 1:].sum())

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
        pairs, scores, truths = map_joined(work, tasks, "cross-validating", run)
        confusion = model.imagery.cell**2 * pairs.sum(axis=0).reshape(count, count)
        tested = int(np.count_nonzero(split.folds))
        model = replace(model, temperature=fit_temperature(scores.T, truths, tested))
    measured = HeldOut(
        names, confusion, tuple(np.bincount(split.classes, None, count + 1)[1:].tolist())
    )
    if tasks and unlabelled:
        expected = _expected(model, unlabelled, run.runtime) * confusion.sum(axis=1, keepdims=True)
        estimate = replace(measured, confusion=confusion + expected).accuracy
        measured = replace(measured, map_estimate=estimate)
    return replace(model, held_out=measured)


def _expected(model: TextureModel, chips: Sequence[Chip], runtime: Runtime) -> np.ndarray:
    """The confusion, as shares of each row, if the model's probabilities are right."""

    def work(backend: Backend, chip: Chip) -> np.ndarray:
        probabilities = backend.download(recognizer(model, backend).probabilities(chip.tile))
        probabilities = probabilities[:, chip.tile.weights]
        return np.array(
            [
                np.bincount(probabilities.argmax(axis=0), own, len(probabilities))
                for own in probabilities
            ]
        )

    confusion = np.sum(list(runtime.map(work, chips, "estimating the accuracy")), axis=0)
    return np.asarray(confusion / confusion.sum(axis=1, keepdims=True).clip(1e-9))


def fit_temperature(scores: np.ndarray, truths: np.ndarray, areas: int) -> float:
    """The T under which `scores` ** (1 / T), as shares, are likeliest. `truths` count from 0.

    A few areas that are all right do not prove certainty, so the targets are softened as in
    Platt's scaling.
    """
    step = 1 + len(truths) // _CALIBRATING_CELLS
    logs, truths = np.log(scores[:, ::step].clip(1e-6)), truths[::step]
    doubt = 1 / (areas + 2)
    true = (1 - doubt) * logs[truths, np.arange(len(truths))] + doubt * logs.mean(axis=0)
    return Logits(logs.T, true).fit_temperature(_TEMPERATURES)
