"""The outlines of a label raster's regions, traced a strip at a time.

An outline is made of its corners. Sorted along the rows, a region's corners pair up into its
horizontal edges, and sorted down the columns into its vertical ones. So only the corners of the
regions that are still open need to be kept, and no polygon is ever cut or merged.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpucomp.backends.jit import kernel
from gpucomp.geo.maps.sieving import connected_groups

# `right` and `down` tell which way a corner's two edges leave it.
_PLACE = [("region", "i4"), ("y", "i4"), ("x", "i4")]
_CORNER = np.dtype([*_PLACE, ("label", "u1"), ("right", "?"), ("down", "?"), ("concave", "?")])


class Outlines(NamedTuple):
    """Polygons in ragged arrays.

    Attributes:
        points: The (x, y) of every ring, each closed, in the corners of pixels.
        rings: Where each ring starts among `points`, and where the last ends.
        polygons: Likewise among `rings`. A polygon's first ring is its outside.
    """

    labels: np.ndarray
    points: np.ndarray
    rings: np.ndarray
    polygons: np.ndarray


class TooManyCornersError(MemoryError):
    """The regions that are not yet closed have more corners than were allowed."""


def outlines(strips: Iterable[np.ndarray], most: float = np.inf) -> Iterator[Outlines]:
    """The 4-connected regions of uint8 strips, given from the top down. 0 is no region.

    Args:
        most: How many corners may be kept from one strip to the next.
    """
    from skimage.measure import label

    waiting, top, count = np.empty(0, _CORNER), 0, 1
    above = earlier = np.zeros(1, np.uint8)  # The last row's labels, and their regions.
    for strip in _closed(strips):
        labels = np.zeros((len(strip) + 1, strip.shape[1] + 2), np.uint8)
        labels[0], labels[1:, 1:-1] = above, strip
        regions, found = label(labels, connectivity=1, return_num=True)
        corners = _corners(labels, regions, top)
        # The row that two strips share joins their regions.
        joins = np.stack(np.broadcast_arrays(earlier, regions[0] + count))[:, labels[0] > 0]
        whole = connected_groups(joins, count + found + 1)
        corners["region"] += count
        waiting = np.concatenate([waiting, corners])
        waiting["region"] = whole[waiting["region"]]
        above, earlier, top = labels[-1], whole[regions[-1] + count], top + len(strip)
        count = int(whole.max()) + 1
        is_open = np.zeros(count, bool)
        is_open[earlier[above > 0]] = True
        is_open = is_open[waiting["region"]]
        finished, waiting = waiting[~is_open], waiting[is_open]
        if len(waiting) > most:
            raise TooManyCornersError
        if len(finished):
            yield _linked(finished)


def _closed(strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """With a last row of nothing, which ends every region."""
    for strip in strips:
        yield strip
    yield np.zeros_like(strip[:1])


def _corners(labels: np.ndarray, regions: np.ndarray, top: int) -> np.ndarray:
    """The corners at each point between four pixels."""
    across, down = labels[:, :-1] != labels[:, 1:], labels[:-1] != labels[1:]
    y, x = np.nonzero((across[:-1] | across[1:]) & (down[:, :-1] | down[:, 1:]))
    parts = []
    for low, far in np.ndindex(2, 2):
        own, opposite = labels[y + low, x + far], labels[y + 1 - low, x + 1 - far]
        beside, over = own == labels[y + low, x + 1 - far], own == labels[y + 1 - low, x + far]
        kept = (own > 0) & (beside == over) & ~(beside & (own == opposite))
        part = np.empty(np.count_nonzero(kept), _CORNER)
        part["region"], part["label"] = regions[y[kept] + low, x[kept] + far], own[kept]
        part["y"], part["x"], part["concave"] = y[kept] + top, x[kept], beside[kept]
        part["right"], part["down"] = beside[kept] != far, beside[kept] != low
        parts.append(part)
    return np.concatenate(parts)


def _linked(corners: np.ndarray) -> Outlines:
    corners = corners[np.lexsort([corners[key] for key in ("right", "x", "y", "region")])]
    # Where a region touches itself at a point, its outline must turn outwards, or a ring would
    # touch itself, which is not valid. A hole may touch another ring.
    same = [corners[key][1:] == corners[key][:-1] for key in ("region", "y", "x")]
    twice = np.flatnonzero(np.logical_and.reduce(same))
    for key in "down", "concave":
        corners[key][np.concatenate([twice, twice + 1])] ^= True
    order = np.lexsort([corners[key] for key in ("down", "y", "x", "region")]).astype(np.int32)
    following = np.empty_like(order)
    following[order] = order.reshape(-1, 2)[:, ::-1].ravel()
    along = np.flatnonzero((corners["right"] == corners["down"]) != corners["concave"])
    following[along] = along ^ 1
    path, rings = _cycles(following)
    firsts = corners[path[rings[:-1]]]
    polygons = np.flatnonzero(np.diff(firsts["region"], prepend=-1, append=-1))
    points = np.column_stack([corners["x"][path], corners["y"][path]])
    return Outlines(firsts["label"][polygons[:-1]], points, rings, polygons)


@kernel
def _cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cycle from its least member round to that again, and where each starts in that list."""
    path = np.empty(len(following) * 5 // 4, np.int32)
    starts = np.zeros(len(following) // 4 + 1, np.int64)
    seen, length, count = np.zeros(len(following), np.bool_), 0, 0
    for first in range(len(following)):
        if not seen[first]:
            at = first
            while not seen[at]:
                path[length], seen[at] = at, True
                at, length = following[at], length + 1
            path[length] = first
            length, count = length + 1, count + 1
            starts[count] = length
    return path[:length], starts[: count + 1]
