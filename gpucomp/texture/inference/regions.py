"""The paper's counts of regions found and of false alarms, over a raster that comes in tiles."""

import numpy as np

from gpucomp.geo.boxes import Box
from gpucomp.geo.maps.sieving import connected_groups

#: Regions with fewer scored pixels than a range has are specks, and are not counted.
LEAST_PIXELS = 64


class Regions:
    """The 4-connected regions of one raster of class numbers. Tiles come row by row.

    Each tile's regions are numbered apart; those that meet across an edge are joined at the end.
    """

    def __init__(self, width: int) -> None:
        self.count = 1  # Region 0 is the unlabelled pixels.
        self.tallies = [np.zeros((3, 1), np.int64)]  # Class, scored pixels, pixels that agree.
        self.joins: list[np.ndarray] = [np.zeros((2, 0), np.int64)]
        self.above, self.beside = np.zeros((2, width), np.int64), np.zeros((2, 0), np.int64)

    def add(self, box: Box, classes: np.ndarray, scored: np.ndarray, agreed: np.ndarray) -> None:
        from skimage.measure import label

        regions, count = label(classes, connectivity=1, return_num=True)
        # Tallied by runs of like pixels, which are far fewer than the pixels.
        state = (classes << 1 | scored).astype(np.uint16) << 1 | agreed
        starts = np.ones(classes.shape, bool)
        starts[:, 1:] = state[:, 1:] != state[:, :-1]
        at = np.flatnonzero(starts)
        runs = regions.ravel()[at]
        state = state.ravel()[at]
        lengths = np.diff(at, append=starts.size)
        tally = np.zeros((3, count + 1), np.int64)
        tally[0, runs] = state >> 2
        tally[1:] = [np.bincount(runs, lengths * (state >> bit & 1), count + 1) for bit in (1, 0)]

        def edge(*line: slice | int) -> np.ndarray:
            return np.stack([regions[line] + (self.count - 1), classes[line]]).astype(np.int64)

        meeting = [(self.above[:, box.left : box.right], edge(0))]
        if box.left:
            meeting.append((self.beside, edge(slice(None), 0)))
        for ours, theirs in meeting:
            same = (ours[1] == theirs[1]) & (ours[1] > 0)
            self.joins.append(np.unique([ours[0, same], theirs[0, same]], axis=1))
        self.above[:, box.left : box.right], self.beside = edge(-1), edge(slice(None), -1)
        self.tallies.append(tally[:, 1:])
        self.count += count

    def totals(self, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """For each class, its regions, and those of them in which any pixel agrees."""
        joins, tally = np.concatenate(self.joins, axis=1), np.concatenate(self.tallies, axis=1)
        whole = connected_groups(joins, self.count)
        numbers = np.zeros(whole.max() + 1, np.int64)
        numbers[whole] = tally[0]
        counted = np.bincount(whole, tally[1]) >= LEAST_PIXELS
        touched = np.bincount(whole, tally[2]) > 0
        return (
            np.bincount(numbers[counted], minlength=classes + 1)[1:],
            np.bincount(numbers[counted & touched], minlength=classes + 1)[1:],
        )
