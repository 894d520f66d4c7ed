"""Learning from a few small areas, with the help of the pixels that have no labels.

Areas are drawn well inside their classes, and there are few of them. So each is grown along the
image's own colours, the wide context is mixed with that of other places, and a first network's
smoothed labels for the unlabelled pixels train a second one (self-training).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import CELL, Network
from gpucomp.execution import Runtime
from gpucomp.texture.recognition import features
from gpucomp.texture.recognition.features import Pyramid
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import PooledRecognizer
from gpucomp.texture.training import augmentation, examples, network
from gpucomp.texture.training.chips import Chip
from gpucomp.texture.training.examples import Examples
from gpucomp.texture.training.folds import Folds
from gpucomp.texture.training.settings import TrainingRun

#: The spacing, in cells, of each pass of the filter that smooths the scores.
SMOOTHING = (1, 2, 4, 8, 4, 2, 1)

_VIEWED_CELLS, _MOST_VIEWS, _MOST_CROPS = 1_500_000, 48, 500
_LABELLED_ROWS, _UNLABELLED_ROWS = 80_000, 80_000
_MARGIN = 16  # Cells around an area.
_MIXING = (0.16, 0.48, 0.8)  # The most that each level of features is mixed with another place's.
# A network that has seen all classes equally often finds too much of the rare ones. Its counts,
# to this power, are the priors.
_PRIOR_POWER = 0.65


class _Unlabelled(NamedTuple):
    """A chip's features, the cells drawn from it, and their rows under another light."""

    pyramid: Pyramid
    cells: np.ndarray
    inputs: np.ndarray


def crop_areas(chips: Sequence[Chip]) -> list[Chip]:
    """A small chip for each area, unless they are many."""
    from scipy.ndimage import find_objects

    found = [
        (chip, area, place)
        for chip in chips
        for area, place in enumerate(find_objects(chip.areas), 1)
        if place
    ]
    if len(found) > _MOST_CROPS:
        return list(chips)
    crops = []
    for chip, area, place in found:
        cells = [
            slice(max(0, s.start - _MARGIN) // 4 * 4, (s.stop + _MARGIN + 3) // 4 * 4)
            for s in place
        ]
        pixels = chip.tile.pixels[:, *(slice(CELL * s.start, CELL * s.stop) for s in cells)]
        tile = chip.tile._replace(pixels=pixels.copy(), weights=chip.tile.weights[*cells].copy())
        own = chip.areas[*cells] == area
        crops.append(Chip(tile, chip.labels[*cells] * own, chip.areas[*cells] * own, chip.view))
    return crops


def train(
    model: TextureModel,
    crops: Sequence[Chip],
    unlabelled: Sequence[Chip],
    split: Folds,
    run: TrainingRun,
) -> list[Network]:
    """A network that learns from all the areas, and then one without each fold."""
    count, rng, steps = len(model.classes), run.rng, run.settings.steps
    drawn = _grow_regions(model, crops, run)
    inputs = _mixup(model, drawn.inputs, rng)
    shown = [examples.class_weights(drawn.classes, own) for own in split.shown(drawn.areas)]
    first = steps // 2 if unlabelled else steps
    teachers = [network.train(inputs, drawn.classes, own, count, first, rng) for own in shown]
    if not unlabelled:
        return teachers

    pool = _describe_unlabelled(model, unlabelled, run)
    teacher_scores = _teacher_scores(model, teachers, pool, run.runtime)
    teacher_scores[0] = teacher_scores.mean(
        axis=0
    )  # Only the final network may hear all the teachers.
    inputs = np.concatenate([inputs, _mixup(model, np.concatenate([p.inputs for p in pool]), rng)])
    students = []
    for weights, scores in zip(shown, teacher_scores, strict=True):
        priors = np.bincount(scores.argmax(axis=0), minlength=count).clip(1) ** _PRIOR_POWER
        pseudo_labels = (scores * priors[:, None]).argmax(axis=0)
        classes = np.concatenate([drawn.classes, pseudo_labels])
        weights = np.concatenate([weights, examples.class_weights(pseudo_labels)]) * priors[classes]
        students.append(network.train(inputs, classes, weights, count, steps, rng))
    return students


def _grow_regions(model: TextureModel, crops: Sequence[Chip], run: TrainingRun) -> Examples:
    """Examples from variations of the crops. Each area gives as many, however large it is."""
    affordable = _VIEWED_CELLS // sum(crop.labels.size for crop in crops)
    views = np.clip(affordable, 1, run.scaled(_MOST_VIEWS))
    each = max(4, run.scaled(_LABELLED_ROWS) // (views * len(crops)))

    def work(backend: Backend, crop: Chip, rng: np.random.Generator) -> Examples:
        chip = augmentation.augment(crop, rng)
        pyramid = _moved(backend.download, PooledRecognizer(model, backend).describe(chip.tile))
        starts = [
            rng.choice(np.argwhere(chip.labels == number), each)
            for number in np.unique(chip.labels[chip.labels > 0])
        ]
        cells = np.concatenate([np.empty((0, 2), int), *starts]).T
        ends = _random_walk(
            features.guide(np, pyramid.levels[0], model.radiometry.bands), chip, cells, rng
        )
        inputs = examples.interpolated(pyramid.levels, *ends)
        return Examples(inputs, chip.labels[*cells].astype(np.intp) - 1, chip.areas[*cells])

    return Examples(*examples.map_joined(work, [*crops] * views, "drawing examples", run))


def _random_walk(
    guide: np.ndarray, chip: Chip, cells: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Where random walks from (2, count) `cells` end, if each step is drawn as smoothing weighs it.

    They seldom cross an edge, so they fill the field or the roof that an area lies in.
    """
    moves = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    last = np.array(chip.labels.shape)[:, None, None] - 1
    walkers = np.arange(cells.shape[1])
    for step in SMOOTHING:
        around = cells[:, None] + step * moves
        inside = around.clip(0, last)
        gaps = np.square(guide[:, *inside] - guide[:, *cells][:, None]).sum(axis=0)
        chances = (around == inside).all(axis=0) * chip.tile.weights[*inside] / np.square(1 + gaps)
        chances[4] = 1
        totals = chances.cumsum(axis=0)
        cells = inside[:, (totals < rng.random(len(walkers)) * totals[-1]).sum(axis=0), walkers]
    return cells


def _mixup(model: TextureModel, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row moved towards another, the coarse levels furthest, as they are near a border.

    Areas never show where two classes meet. From them alone, a network would learn that the wide
    context is always right, and would lose every road and small roof.
    """
    most = np.repeat(np.array(_MIXING, np.float32), model.widths)
    shares = rng.random((len(inputs), 1), np.float32) * most
    return np.asarray(inputs + shares * (inputs[rng.permutation(len(inputs))] - inputs))


def _moved(move: Callable[[Array], Array], pyramid: Pyramid) -> Pyramid:
    return Pyramid(*([move(planes) for planes in part] for part in pyramid))


def _describe_unlabelled(
    model: TextureModel, chips: Sequence[Chip], run: TrainingRun
) -> list[_Unlabelled]:
    rate = run.scaled(_UNLABELLED_ROWS) / sum(chip.labels.size for chip in chips)

    def work(backend: Backend, task: tuple[Chip, np.random.Generator]) -> _Unlabelled:
        (tile, *_), rng = task
        describe = PooledRecognizer(model, backend).describe
        cells = np.argwhere(tile.weights & (rng.random(tile.weights.shape) < rate)).T
        jittered = _moved(backend.download, describe(augmentation.jitter_colours(tile, rng)))
        inputs = examples.interpolated(jittered.levels, *cells)
        return _Unlabelled(_moved(backend.download, describe(tile)), cells, inputs)

    tasks = zip(chips, run.rng.spawn(len(chips)), strict=True)
    return list(run.runtime.map(work, tasks, "describing unlabelled pixels"))


def _teacher_scores(
    model: TextureModel, teachers: list[Network], pool: list[_Unlabelled], runtime: Runtime
) -> np.ndarray:
    """(teachers, classes, cells): the smoothed scores of the cells drawn."""

    def work(backend: Backend, chip: _Unlabelled) -> np.ndarray:
        ready, pyramid = PooledRecognizer(model, backend), _moved(backend.upload, chip.pyramid)
        scores = [
            ready.class_scores(pyramid.levels, Network(*map(backend.upload, t))) for t in teachers
        ]
        smoothed = backend.download(ready.smoothed(backend.xp.concatenate(scores), pyramid))
        return smoothed[:, *chip.cells].reshape(len(teachers), len(model.classes), -1)

    return np.concatenate(list(runtime.map(work, pool, "labelling them")), axis=2)
