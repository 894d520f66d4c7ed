"""Rasters that lie on one grid: which of them adjoin, and what they share."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpucomp.geo.boxes import Box
from gpucomp.geo.rasters import Raster


class Sheet(NamedTuple):
    """A raster, and where it lies in its mosaic."""

    raster: Raster
    box: Box


def _on_grids(rasters: Sequence[Raster]) -> list[list[Sheet]]:
    """The rasters in groups that are in one folder, with the same system, pixel size and bands."""
    kinds: dict[Any, list[Raster]] = {}
    for raster in rasters:
        kind: Any = raster
        if raster.files and raster.place.transform:
            steps = tuple(f"{step:.6g}" for step in raster.place.matrix[:2, :2].ravel() + 0.0)
            kind = raster.files[0].parent, str(raster.place.crs), steps, raster.dtype, raster.count
        kinds.setdefault(kind, []).append(raster)

    def placed(raster: Raster, first: Raster) -> Sheet:
        left = top = 0
        if raster is not first:
            left, top, _ = np.linalg.solve(first.place.matrix, raster.place.matrix[:, 2])
        return Sheet(raster, Box.whole(raster.shape).moved(round(top), round(left)))

    return [[placed(raster, alike[0]) for raster in alike] for alike in kinds.values()]


def _shared(boxes: np.ndarray, box: Sequence[int]) -> np.ndarray:
    """(boxes, 2): the height and the width that each shares with `box`, negative across a gap."""
    return np.asarray(np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]))


def mosaics(rasters: Sequence[Raster]) -> list[list[Sheet]]:
    """The rasters in groups that touch, each on a grid that starts at its own top left corner.

    Two that mostly cover the same ground are different flights.
    """
    found = []
    for sheets in _on_grids(rasters):
        boxes, areas = np.array([box for _, box in sheets]), np.array([b.area for _, b in sheets])
        free = np.ones(len(sheets), bool)
        while free.any():
            members = [int(free.argmax())]
            free[members] = False
            for at in members:  # It grows as it is walked.
                shared = _shared(boxes, boxes[at])
                touching = (shared >= 0).all(axis=1)
                touching &= 2 * shared.prod(axis=1) <= np.minimum(areas, areas[at])
                members += np.flatnonzero(touching & free).tolist()
                free &= ~touching
            shift = (-boxes[members, :2].min(axis=0)).tolist()
            found.append([Sheet(sheets[at].raster, sheets[at].box.moved(*shift)) for at in members])
    return found


def with_outer_collars(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Only the collars of a value that also lies on the mosaic's rim.

    Any other is a white roof or a cloud that happens to lie where sheets meet.
    """
    boxes, outer = np.array([box for _, box in sheets]), set()
    for raster, box in sheets:
        for (y, x), value in raster.collar.seeds.items() if raster.collar else ():
            around = (Box(-1, -1, 0, 0).moved(y + a, x + b) for a, b in product((0, 1), repeat=2))
            if not all(
                (_shared(boxes, one.moved(*box[:2])) > 0).all(axis=1).any() for one in around
            ):
                outer.add(value)
    return [
        Sheet(raster.without_collar(outer), box)
        if raster.collar and not outer.issuperset(raster.collar.seeds.values())
        else Sheet(raster, box)
        for raster, box in sheets
    ]
