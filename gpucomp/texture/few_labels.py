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
from gpucomp.texture import augmentation, examples, features, network
from gpucomp.texture.chips import Chip
from gpucomp.texture.examples import Examples
from gpucomp.texture.features import Pyramid
from gpucomp.texture.held_out import Split
from gpucomp.texture.model import TextureModel
from gpucomp.texture.recognizers import Pooled

#: The spacing, in cells, of each pass of the filter that smooths the scores.
SMOOTHING = (1, 2, 4, 8, 4, 2, 1)

_TEACHER_STEPS, _STUDENT_STEPS = 600, 1200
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


def cropped(chips: Sequence[Chip]) -> list[Chip]:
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
    split: Split,
    runtime: Runtime,
    rng: np.random.Generator,
) -> list[Network]:
    """A network that learns from all the areas, and then one without each fold."""
    count = len(model.classes)
    drawn = _grown(model, crops, runtime, rng)
    inputs = _mixed(model, drawn.inputs, rng)
    shown = [examples.balanced(drawn.classes, own) for own in split.shown(drawn.areas)]
    steps = _TEACHER_STEPS if unlabelled else _STUDENT_STEPS
    teachers = [network.train(inputs, drawn.classes, own, count, steps, rng) for own in shown]
    if not unlabelled:
        return teachers

    pool = _described(model, unlabelled, runtime, rng)
    opinions = _opinions(model, teachers, pool, runtime)
    opinions[0] = opinions.mean(axis=0)  # Only the final network may hear all the teachers.
    inputs = np.concatenate([inputs, _mixed(model, np.concatenate([p.inputs for p in pool]), rng)])
    students = []
    for weights, scores in zip(shown, opinions, strict=True):
        priors = np.bincount(scores.argmax(axis=0), minlength=count).clip(1) ** _PRIOR_POWER
        guessed = (scores * priors[:, None]).argmax(axis=0)
        classes = np.concatenate([drawn.classes, guessed])
        weights = np.concatenate([weights, examples.balanced(guessed)]) * priors[classes]
        students.append(network.train(inputs, classes, weights, count, _STUDENT_STEPS, rng))
    return students


def _grown(
    model: TextureModel, crops: Sequence[Chip], runtime: Runtime, rng: np.random.Generator
) -> Examples:
    """Examples from variations of the crops. Each area gives as many, however large it is."""
    views = np.clip(_VIEWED_CELLS // sum(crop.labels.size for crop in crops), 1, _MOST_VIEWS)
    each = max(4, _LABELLED_ROWS // (views * len(crops)))

    def work(backend: Backend, crop: Chip, rng: np.random.Generator) -> Examples:
        chip = augmentation.augmented(crop, rng)
        pyramid = _moved(backend.download, Pooled(model, backend).describe(chip.tile))
        starts = [
            rng.choice(np.argwhere(chip.labels == number), each)
            for number in np.unique(chip.labels[chip.labels > 0])
        ]
        cells = np.concatenate([np.empty((0, 2), int), *starts]).T
        ends = _walked(
            features.guide(np, pyramid.levels[0], model.radiometry.bands), chip, cells, rng
        )
        inputs = examples.interpolated(pyramid.levels, *ends)
        return Examples(inputs, chip.labels[*cells].astype(np.intp) - 1, chip.areas[*cells])

    return Examples(*examples.gathered(work, [*crops] * views, "drawing examples", runtime, rng))


def _walked(
    guide: np.ndarray, chip: Chip, cells: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Where random walks from (2, count) `cells` end, if each step is drawn as smoothing weighs it.

    They seldom cross an edge, so they fill the field or the roof that an area lies in.
    """
    moves, last = (
        np.mgrid[-1:2, -1:2].reshape(2, 9, 1),
        np.array(chip.labels.shape)[:, None, None] - 1,
    )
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


def _mixed(model: TextureModel, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row moved towards another, the coarse levels furthest, as they are near a border.

    Areas never show where two classes meet. From them alone, a network would learn that the wide
    context is always right, and would lose every road and small roof.
    """
    most = np.repeat(np.array(_MIXING, np.float32), model.widths)
    shares = rng.random((len(inputs), 1), np.float32) * most
    return np.asarray(inputs + shares * (inputs[rng.permutation(len(inputs))] - inputs))


def _moved(move: Callable[[Array], Array], pyramid: Pyramid) -> Pyramid:
    return Pyramid(*([move(planes) for planes in part] for part in pyramid))


def _described(
    model: TextureModel, chips: Sequence[Chip], runtime: Runtime, rng: np.random.Generator
) -> list[_Unlabelled]:
    rate = _UNLABELLED_ROWS / sum(chip.labels.size for chip in chips)

    def work(backend: Backend, task: tuple[Chip, np.random.Generator]) -> _Unlabelled:
        (tile, *_), rng = task
        describe = Pooled(model, backend).describe
        cells = np.argwhere(tile.weights & (rng.random(tile.weights.shape) < rate)).T
        relit = _moved(backend.download, describe(augmentation.relit(tile, rng)))
        inputs = examples.interpolated(relit.levels, *cells)
        return _Unlabelled(_moved(backend.download, describe(tile)), cells, inputs)

    tasks = zip(chips, rng.spawn(len(chips)), strict=True)
    return list(runtime.map(work, tasks, "describing unlabelled pixels"))


def _opinions(
    model: TextureModel, teachers: list[Network], pool: list[_Unlabelled], runtime: Runtime
) -> np.ndarray:
    """(teachers, classes, cells): the smoothed scores of the cells drawn."""

    def work(backend: Backend, chip: _Unlabelled) -> np.ndarray:
        ready, pyramid = Pooled(model, backend), _moved(backend.upload, chip.pyramid)
        scores = [ready.opinion(pyramid.levels, Network(*map(backend.upload, t))) for t in teachers]
        smoothed = backend.download(ready.smoothed(backend.xp.concatenate(scores), pyramid))
        return smoothed[:, *chip.cells].reshape(len(teachers), len(model.classes), -1)

    return np.concatenate(list(runtime.map(work, pool, "labelling them")), axis=2)
