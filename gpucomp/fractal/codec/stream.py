"""Quadtrees as arithmetic-coded integers: the roots, then each level's modes, details and maps.

Contexts depend only on integers that were read before, so every machine parses a file alike.
"""

import numpy as np

from gpucomp.backends.fractal import BLOCKS
from gpucomp.backends.fractal.arithmetic import ArithmeticDecoder, ArithmeticEncoder
from gpucomp.fractal.codec.pyramid import upsampled
from gpucomp.fractal.codec.tree import (
    ABSENT,
    CONTRAST_LEVELS,
    MAPPED,
    SIDES,
    SPLIT,
    Level,
    Quadtree,
)

# Each level has its own contexts: 12 for modes, 18 for details, 4 for maps. The last is the roots'.
_DETAILS, _MAPS, _EACH_LEVEL = 12, 30, 34
CONTEXTS = _EACH_LEVEL * len(SIDES) + 1


def _zigzag(values: np.ndarray) -> np.ndarray:
    """0, 1, −1, 2, −2 … as 0, 1, 2, 3, 4 …"""
    return 2 * np.abs(values) - (values > 0)


def _from_zigzag(values: np.ndarray) -> np.ndarray:
    return np.where(values & 1, values + 1, -values) >> 1


def _neighbour_counts(mask: np.ndarray) -> np.ndarray:
    """How many of the 3 × 3 cells around each are set."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.int8)
    padded[1:-1, 1:-1] = mask
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


class _Contexts:
    """A level's contexts: a node is busier where its parent and its neighbours are."""

    def __init__(self, shape: tuple[int, ...], above: list[Level]) -> None:
        self.first = _EACH_LEVEL * len(above)
        self.present = upsampled(above[-1].modes == SPLIT) if above else np.ones(shape, bool)
        self.parents = upsampled(np.abs(above[-1].details)) if above else np.zeros((3, *shape), int)

    def of_modes(self) -> np.ndarray:
        crowding = (_neighbour_counts(self.present)[self.present] // 3 - 1).clip(0)
        energy = (self.parents.sum(axis=0)[self.present] + 1) // 2
        return self.first + 3 * np.minimum(energy, 3) + crowding

    def of_details(self, split: np.ndarray) -> np.ndarray:
        crowding = (_neighbour_counts(split)[split] - 1).astype(int) // 3
        diagonal = np.array([[0], [0], [9]])
        return (
            self.first + _DETAILS + diagonal + 3 * np.minimum(self.parents[:, split], 2) + crowding
        )

    def of_maps(self, count: int) -> np.ndarray:
        return np.tile(self.first + _MAPS + np.arange(4), (count, 1))


def write_tree(writer: ArithmeticEncoder, tree: Quadtree) -> None:
    roots = np.diff(np.diff(tree.roots, axis=0, prepend=0), axis=1, prepend=0)
    writer.write(np.full(roots.shape, CONTEXTS - 1), _zigzag(roots))
    for depth, (modes, details, maps) in enumerate(tree.levels):
        contexts, split = _Contexts(roots.shape, tree.levels[:depth]), modes == SPLIT
        writer.write(contexts.of_modes(), modes[contexts.present])
        writer.write(contexts.of_details(split), _zigzag(details[:, split]))
        # A domain's place is counted from its range's, the short way round the tile.
        places = np.array(modes.shape) - 1
        offsets = (maps[:, 2:] - np.argwhere(modes == MAPPED) + places // 2) % places - places // 2
        fields = np.column_stack([_zigzag(maps[:, 0]), maps[:, 1], _zigzag(offsets)])
        writer.write(contexts.of_maps(len(maps)), fields)


def read_tree(reader: ArithmeticDecoder, shape: tuple[int, int], step: float) -> Quadtree:
    """The next tree, which covers `shape` pixels. Raises ValueError if it cannot be one."""
    grid = tuple(-(-extent // SIDES[0]) for extent in shape)
    roots = _from_zigzag(reader.read(np.full(grid, CONTEXTS - 1))).cumsum(axis=0).cumsum(axis=1)
    levels: list[Level] = []
    for side in SIDES:
        contexts = _Contexts(grid, levels)
        modes = np.full(contexts.present.shape, ABSENT, np.int8)
        most = MAPPED if side in BLOCKS else SPLIT
        modes[contexts.present] = _within(reader.read(contexts.of_modes()), most)
        split, details = modes == SPLIT, np.zeros((3, *modes.shape), np.int16)
        details[:, split] = _from_zigzag(reader.read(contexts.of_details(split)))
        nodes = np.argwhere(modes == MAPPED)
        maps = reader.read(contexts.of_maps(len(nodes)))
        _within(maps[:, :2], (2 * CONTRAST_LEVELS, 7))
        maps[:, 0] = _from_zigzag(maps[:, 0])
        maps[:, 2:] = (nodes + _from_zigzag(maps[:, 2:])) % (np.array(modes.shape) - 1)
        levels.append(Level(modes, details, maps))
    return Quadtree(step, roots, levels)


def _within(values: np.ndarray, most: int | tuple[int, ...]) -> np.ndarray:
    if (values > most).any():
        raise ValueError("a coded value is out of range")
    return values
