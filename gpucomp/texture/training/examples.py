"""A network's training examples: the features of cells drawn from the chips."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import enlarge
from gpucomp.texture.recognition.radiometry import PixelTile
from gpucomp.texture.training.augmentation import augment
from gpucomp.texture.training.chips import Chip, class_counts
from gpucomp.texture.training.settings import TrainingRun

T = TypeVar("T")

_EXAMPLES = 120_000
_LEAST_VIEWS = 32  # Of each class.
_LEAST_CELLS, _MOST_ROUNDS = 700_000, 4  # Small views are all repeated, to about this many cells.


class Examples(NamedTuple):
    """Rows of features, each one's class counted from 0, and the area that it is from."""

    inputs: np.ndarray
    classes: np.ndarray
    areas: np.ndarray


def class_weights(classes: np.ndarray, shown: np.ndarray | None = None) -> np.ndarray:
    """Weights that sum to one in each class, and are zero for examples that are not `shown`."""
    shown = np.ones(len(classes), bool) if shown is None else shown
    return np.asarray(shown / np.bincount(classes, shown).clip(1)[classes])


def map_joined(
    work: Callable[[Backend, T, np.random.Generator], Sequence[np.ndarray]],
    items: Sequence[T],
    label: str,
    run: TrainingRun,
) -> list[np.ndarray]:
    """The arrays that `work` gives for each item, joined. Each has a generator of its own."""
    tasks = zip(items, run.rng.spawn(len(items)), strict=True)
    parts = run.runtime.map(lambda backend, task: work(backend, *task), tasks, label)
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def draw(
    chips: Sequence[Chip],
    count: int,
    describe: Callable[[Backend, PixelTile], list[Array]],
    run: TrainingRun,
) -> Examples:
    """About as many cells of each of `count` classes, from variations of the chips.

    Args:
        describe: Gives a tile's levels of features, each of half the size of the last.
    """
    cells = class_counts(chips, count)
    holds = cells[:, 1:] > 0
    # However few and small the chips that hold a class, it is seen in many ways.
    repeats = (holds * -(-run.scaled(_LEAST_VIEWS) // holds.sum(axis=0))).max(axis=1)
    repeats *= np.clip(run.scaled(_LEAST_CELLS) // (repeats @ cells).sum(), 1, _MOST_ROUNDS)
    views = [chip for chip, times in zip(chips, repeats, strict=True) for _ in range(times)]
    rates = np.minimum(_EXAMPLES / count / np.maximum(repeats @ cells, 1), 1).astype(np.float32)
    rates[0] = 0

    def work(backend: Backend, chip: Chip, rng: np.random.Generator) -> Examples:
        chip = augment(chip, rng)
        rows, columns = np.nonzero(rng.random(chip.labels.shape, np.float32) < rates[chip.labels])
        levels = [backend.download(level) for level in describe(backend, chip.tile)]
        coarser = len(chip.labels) // levels[0].shape[1]
        inputs = interpolated(levels, rows // coarser, columns // coarser)
        return Examples(
            inputs, chip.labels[rows, columns].astype(np.intp) - 1, chip.areas[rows, columns]
        )

    return Examples(*map_joined(work, views, "drawing examples", run))


def interpolated(levels: Sequence[np.ndarray], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """All the levels at some of the finest cells, a row to each, as `Texture.outputs` sees them."""
    from scipy.sparse import csr_array

    parts = [levels[0][:, rows, columns].T]
    for level, planes in enumerate(levels[1:], 1):
        (down, across) = (_taps(size, level) for size in levels[0].shape[1:])
        places = down[0][rows, :, None] * planes.shape[2] + across[0][columns, None]
        shares = down[1][rows, :, None] * across[1][columns, None]
        starts = np.arange(len(rows) + 1) * shares.shape[1] * shares.shape[2]
        matrix = csr_array((shares.ravel(), places.ravel(), starts), (len(rows), planes[0].size))
        parts.append(matrix @ planes.reshape(len(planes), -1).T)
    return np.concatenate(parts, axis=1)


@functools.lru_cache(256)
def _taps(size: int, level: int) -> tuple[Any, Any]:
    """For each of `size` finest cells in a line, three cells of `level` and their shares in it."""
    sizes = [(size + (1 << finer) - 1) >> finer for finer in range(level + 1)]
    impulses = np.eye(sizes.pop(), dtype=np.float32)[..., None]
    for finer in reversed(sizes):
        impulses = enlarge(np, impulses, (finer, 1))
    shares = impulses[..., 0].T
    places = np.argsort(-shares, axis=1)[:, :3]
    return places, np.take_along_axis(shares, places, axis=1)
