"""Giving a label raster's small regions to their neighbours, a strip at a time.

A first pass finds the regions' sizes and shared borders, and a second relabels them. So memory
follows the number of regions, and not of pixels.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np


def connected_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` things, the number of the group that (2, joins) `pairs` put it in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _numbered(strips: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, slice]]:
    """Each strip, its 4-connected regions from 0, and their numbers among those of all strips."""
    from skimage.measure import label

    start = 0
    for strip in strips:
        regions, count = label(strip, connectivity=1, return_num=True)
        yield strip, regions, slice(start, start := start + count + 1)


def _borders(pairs: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
    """(3, borders): each different pair of regions, and its total length."""
    keys, at = np.unique(pairs[0].astype(np.int64) << 32 | pairs[1], return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF, np.bincount(at, lengths).astype(np.int64)])


def sieve(strips: Callable[[], Iterable[np.ndarray]], least: int) -> Iterator[np.ndarray]:
    """The uint8 `strips`, with each region of under `least` pixels given to a neighbour.

    That is the one with which it shares the longest border. 0 is no data, and stays as it is.
    """
    labels, sizes, borders, above = [], [], [], None
    for strip, regions, span in _numbered(strips()):
        sizes.append(np.bincount(regions.ravel()))
        labels.append(np.zeros(len(sizes[-1]), np.uint8))
        labels[-1][regions] = strip
        for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
            differs = strip[before] != strip[after]
            pairs = np.stack([regions[before][differs], regions[after][differs]])
            borders.append(_borders(pairs[:, sizes[-1][pairs].min(axis=0) < least] + span.start))
        if above is not None:
            borders.append(_borders(np.stack([above, regions[0] + span.start])))
        above = regions[-1] + span.start
    final = _merged(np.concatenate(labels), np.concatenate(sizes), np.hstack(borders), least)
    for _, regions, span in _numbered(strips()):
        yield final[span][regions]


def _merged(labels: np.ndarray, sizes: np.ndarray, borders: np.ndarray, least: int) -> np.ndarray:
    """Each region's label in the end. Small regions that join each other take the largest's."""
    borders = borders[:, (labels[borders[:2]] > 0).all(axis=0)]
    borders = np.hstack([borders, borders[[1, 0, 2]]])
    groups, joins = np.arange(len(labels)), borders[:2, labels[borders[0]] == labels[borders[1]]]
    while True:
        whole, order = connected_groups(joins, len(labels)), np.argsort(sizes, kind="stable")
        largest = np.zeros(whole.max() + 1, int)
        np.maximum.at(largest, whole[order], np.arange(len(order)))
        groups, labels, sizes = whole[groups], labels[order[largest]], np.bincount(whole, sizes)
        pairs = whole[borders[:2]]
        kept = (pairs[0] != pairs[1]) & (sizes[pairs[0]] < least)
        if not kept.any():
            return np.asarray(labels[groups])
        borders = _borders(pairs[:, kept], borders[2, kept])
        borders = borders[:, np.lexsort([-borders[2], borders[0]])]
        joins = borders[:2, np.diff(borders[0], prepend=-1) > 0]
