"""Giving a label raster's small regions to their neighbours, in memory that follows its width.

A first pass goes down the strips with a graph of the regions that may still grow or are still to
be placed, and writes to disk what becomes of each strip's. That is read backwards for the regions'
last labels, and a second pass applies those.
"""

from collections.abc import Callable, Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

#: Labels of uint8, in which 0 is no data, and the area of each of their pixels or of them all.
Strip = tuple[np.ndarray, np.ndarray | float]


class _Graph(NamedTuple):
    """Regions, and for each that is small its borders with others.

    Attributes:
        pairs: (2, borders): a small region and its neighbour, whose border has one of `lengths`.
    """

    labels: np.ndarray
    areas: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray


def connected_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` things, the number of the group that (2, joins) `pairs` put it in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def sieve(strips: Callable[[], Iterable[Strip]], least: float) -> Iterator[np.ndarray]:
    """The labels of `strips`, with each region of an area under `least` given to a neighbour.

    That is the one with which it shares the longest border. 0 stays as it is.
    """
    with TemporaryFile() as file:
        steps = [(_written(file, fates), len(fates), n) for fates, n in _fates(strips(), least)]
        carried, places = np.zeros(1, np.uint8), []
        for start, count, inherited in reversed(steps):
            fates = _read(file, start, count, np.int32)
            labels = np.where(fates < 0, ~fates, carried[fates.clip(0)]).astype(np.uint8)
            carried = np.append(labels[:inherited], np.uint8(0))
            places.append((_written(file, labels[inherited:]), count - inherited))
        for labels, _ in strips():
            yield _read(file, *places.pop(), np.uint8)[_regions(labels)[0]]


def _written(file: IO[bytes], values: np.ndarray) -> int:
    start = file.seek(0, 2)
    file.write(values.tobytes())
    return start


def _read(file: IO[bytes], start: int, count: int, dtype: type) -> np.ndarray:
    file.seek(start)
    return np.frombuffer(file.read(count * np.dtype(dtype).itemsize), dtype)


def _regions(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """The 4-connected regions, of which all no-data is number 0, and how many there are."""
    from skimage.measure import label

    regions, count = label(labels, connectivity=1, return_num=True)
    return regions, count + 1


def _fates(strips: Iterable[Strip], least: float) -> Iterator[tuple[np.ndarray, int]]:
    """For each strip and then for the end, what becomes of the regions, and how many were older.

    The older ones come first. A region's fate is its number among those that go on to the next
    strip, or else the complement of its last label.
    """
    graph = _Graph(np.empty(0, np.uint8), np.empty(0), np.empty((2, 0), np.int64), np.empty(0))
    above = np.empty(0, np.int64)  # The regions in the last row.
    for labels, areas in strips:
        older = len(graph.labels)
        graph, joins, below = _extended(graph, above, labels, areas)
        graph, fates = _settled(graph, joins, below, least)
        above = fates[below]
        yield fates, older
    yield _settled(graph, np.empty((2, 0), int), above[:0], least)[1], len(graph.labels)


def _extended(
    graph: _Graph, above: np.ndarray, strip: np.ndarray, pixel_areas: np.ndarray | float
) -> tuple[_Graph, np.ndarray, np.ndarray]:
    """With a strip's regions; the pairs that are one across the seam; and those of its last row."""
    regions, count = _regions(strip)
    labels = np.zeros(count, np.uint8)
    labels[regions] = strip
    areas = np.bincount(regions.ravel(), np.broadcast_to(pixel_areas, strip.shape).ravel(), count)
    labels, regions = np.append(graph.labels, labels), regions + np.int64(len(graph.labels))
    seam = np.stack([above, regions[0, : len(above)]])
    same = labels[seam[0]] == labels[seam[1]]
    borders = [seam[:, ~same]]
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        differs = strip[before] != strip[after]
        borders.append(np.stack([regions[before][differs], regions[after][differs]]))
    pairs = np.hstack(borders)
    pairs = pairs[:, (labels[pairs] > 0).all(axis=0)]
    lengths = np.append(graph.lengths, np.ones(2 * pairs.shape[1]))
    pairs = np.hstack([graph.pairs, pairs, pairs[::-1]])
    return _Graph(labels, np.append(graph.areas, areas), pairs, lengths), seam[:, same], regions[-1]


def _settled(
    graph: _Graph, joins: np.ndarray, below: np.ndarray, least: float
) -> tuple[_Graph, np.ndarray]:
    """What must go on to the next strip, and each region's fate. Those `below` may still grow."""
    groups = np.arange(len(graph.labels))
    while True:
        graph, joined = _contracted(graph, joins, least)
        groups = joined[groups]
        is_open = np.zeros(len(graph.labels), bool)
        is_open[groups[below]] = True
        # The borders are sorted by their first region, so each region's longest is one reduction.
        starts = np.flatnonzero(np.diff(graph.pairs[0], prepend=-1))
        count = len(graph.lengths)
        best = np.maximum.reduceat(graph.lengths * count + np.arange(count), starts) % max(count, 1)
        joins = graph.pairs[:, best.astype(int)]
        # A small region that may still grow is in no position to take another.
        undecided = is_open & (graph.areas < least)
        if not (joins := joins[:, ~undecided[joins].any(axis=0)]).size:
            break
    is_open[graph.pairs.ravel()] = True
    numbers = np.cumsum(is_open) - 1
    fates = np.where(is_open, numbers, ~graph.labels.astype(np.int32)).astype(np.int32)
    going_on = graph.labels[is_open], graph.areas[is_open], numbers[graph.pairs], graph.lengths
    return _Graph(*going_on), fates[groups]


def _contracted(graph: _Graph, joins: np.ndarray, least: float) -> tuple[_Graph, np.ndarray]:
    """With the regions of each of `joins` as one, of the largest's label; and their new numbers."""
    groups = connected_groups(joins, len(graph.labels)).astype(np.int64)
    areas = np.bincount(groups, graph.areas)
    largest, labels = np.zeros(len(areas)), np.zeros(len(areas), np.uint8)
    np.maximum.at(largest, groups, graph.areas)
    leads = graph.areas == largest[groups]
    labels[groups[leads]] = graph.labels[leads]
    pairs = groups[graph.pairs]
    kept = (pairs[0] != pairs[1]) & (areas[pairs[0]] < least)
    keys, at = np.unique((pairs[0] << 32 | pairs[1])[kept], return_inverse=True)
    pairs = np.stack([keys >> 32, keys & 0xFFFFFFFF])
    return _Graph(labels, areas, pairs, np.bincount(at, graph.lengths[kept])), groups
