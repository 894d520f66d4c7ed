"""Blobs in a Gaussian scale space, and the histograms of gradients around them (Lowe 2004).

This is SIFT with the determinant of the Hessian as its detector. It is written here because
OpenCV's SIFT alone takes longer than finding duplicates may take in all.

The octaves of a batch lie end to end in one array, each as (LEVELS, height, width). A table has a
row for each: its start, height and width, its picture, and log2 of its pixel's size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.local.layout import FeatureBatch, Kernels, chunks, packed_places

#: The levels of an octave in which blobs are sought. One more lies below them and one above.
STEPS = 3
LEVELS = STEPS + 2
#: The blur of each level, in its octave's pixels.
SIGMAS = 1.2 * 2 ** (np.arange(LEVELS) / STEPS)
#: They make the responses of all levels comparable.
GAINS = (SIGMAS**4).astype(np.float32)
#: No blob lies within this many pixels of an octave's edge.
MARGIN = 2
#: The determinant, in squared grey levels, under which a blob is taken for noise.
MIN_RESPONSE = 0.05
#: A histogram has 4 × 4 cells of 8 directions.
CELLS, DIRECTIONS = 4, 8
#: Gradients along a side of the patch that a histogram counts, and of the one that gives an angle.
PATCH, ROUND_PATCH = 16, 12
ANGLE_BINS = 32
START, HEIGHT, WIDTH, PICTURE, OCTAVE = range(5)

_PHOTO_SIGMA = 0.5  # The blur that any sharp picture has already (Lowe).
_MIN_SIDE = 12
_REACH = 6.0  # A patch covers this many times its blob's scale to each side, as SIFT's does.
# Blobs rank by contrast times a power of their size. Large ones outlast shrinking and blurring, so
# the coarse features, which find copies, take the power 1. The rest take ½, which found most of
# both landmarks and small pasted covers. In each cell of a 6 × 6 grid the n-th coarse blob is held
# back by n^0.4, so that a caption or a page of text cannot take every place.
_FINE_SIZE_POWER, _GRID, _CROWDING_POWER = 0.5, 6, 0.4


def _gaussian(sigma: float) -> np.ndarray:
    """The centre and one side of a Gaussian of nine taps."""
    taps = np.exp(-0.5 * (np.arange(5) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


def _cell_weights() -> np.ndarray:
    """(patch, cells): each row or column is shared between two cells, and fades outwards."""
    places = (np.arange(PATCH) + 0.5) / PATCH - 0.5
    centres = ((np.arange(CELLS) + 0.5) / CELLS - 0.5) * 0.86
    shares = np.maximum(0, 1 - abs(places[:, None] - centres) * CELLS / 0.86)
    return (shares * np.exp(-2 * places[:, None] ** 2)).astype(np.float32)


def _round_window() -> np.ndarray:
    side = np.exp(-0.5 * ((np.arange(ROUND_PATCH) - (ROUND_PATCH - 1) / 2) / 2.6) ** 2)
    window = np.outer(side, side)
    return (window * (window > 0.07)).astype(np.float32)


#: What takes each level to the next, the first from the picture itself.
TAPS = np.array([_gaussian(s) for s in np.diff(SIGMAS**2, prepend=_PHOTO_SIGMA**2) ** 0.5])
CELL_WEIGHTS, ROUND_WINDOW = _cell_weights(), _round_window()


class WorkingCopies(NamedTuple):
    """A picture as it is described.

    Attributes:
        coarse: uint8 grey. Places and scales are measured in its pixels.
        fine: The same at twice the size, for one finer octave, or None.
        whole: A float32 patch of (PATCH + 2)² that stands for the whole picture.
        coarse_count: How many features, the whole one included, come first and from `coarse` alone.
        max_count: The most features in all.
    """

    coarse: np.ndarray
    fine: np.ndarray | None
    whole: np.ndarray
    coarse_count: int
    max_count: int


class Detection(Kernels, Primitives):
    cuda = "gpucomp.backends.local.cuda:CudaDetection"
    source = "detection"
    tolerance = 5e-3
    most_at_once = 1 << 17  # Pixels. One picture's scale space fills a CPU's cache.

    def features(self, pictures: Sequence[WorkingCopies], projection: np.ndarray) -> FeatureBatch:
        """Each picture's features. One without any blob has none, not even its whole.

        Args:
            projection: 128 hyperplanes as columns, with their thresholds in a last row.
        """
        xp, planes, parts = self.xp, self.backend.upload(projection), []
        sizes = np.array([picture.coarse.shape[::-1] for picture in pictures])
        pixels = sizes.prod(axis=1) * [1 if picture.fine is None else 5 for picture in pictures]
        for span in chunks(pixels, self.at_once()):
            counts, points, histograms = self.describe(pictures[span])
            bits = root_sift(xp, histograms) @ planes[:-1] > planes[-1]
            codes = np.packbits(self.backend.download(bits), axis=1, bitorder="little").view("<u8")
            places = packed_places(self.backend.download(points), sizes[span].repeat(counts, 0))
            parts.append((codes, places, counts, sizes[span]))
        return FeatureBatch(*map(np.concatenate, zip(*parts, strict=True)))

    def describe(self, pictures: Sequence[WorkingCopies]) -> tuple[np.ndarray, Array, Array]:
        """The number of each picture's features, four columns of their points, and histograms."""
        xp, upload = self.xp, self.backend.upload
        levels, table = self.scale_space(pictures)
        rows, blobs = self.blobs(levels, table, [picture.max_count for picture in pictures])
        octaves = upload(table)[rows]
        zoom = xp.exp2(octaves[:, OCTAVE].astype(np.float32))[:, None]
        points = xp.zeros((len(rows), 4), np.float32)
        points[:, :2] = blobs[:, :2] * zoom + xp.minimum(zoom, 1) / 2
        points[:, 2] = octaves[:, OCTAVE] + blobs[:, 2] / STEPS + math.log2(SIGMAS[0])
        chosen = self._strongest(pictures, octaves, points, blobs[:, 3])
        octaves, blobs, points = octaves[chosen], blobs[chosen], points[chosen]

        # A patch is sampled from the level below its blob's, which is blurred enough for its steps.
        below = xp.maximum(blobs[:, 2] - 0.5, 0).astype(np.int64)
        octaves[:, START] += below * octaves[:, HEIGHT] * octaves[:, WIDTH]
        step = xp.exp2(blobs[:, 2] / STEPS) * np.float32(SIGMAS[0] * 2 * _REACH / PATCH)
        blobs[:, 2], blobs[:, 3] = step, 0
        points[:, 3] = angles = self.angles(self.patches(levels, octaves, blobs, ROUND_PATCH + 2))
        blobs[:, 2], blobs[:, 3] = step * xp.cos(angles), step * xp.sin(angles)
        histograms = self.histograms(self.patches(levels, octaves, blobs, PATCH + 2))

        counts = np.bincount(self.backend.download(octaves[:, PICTURE]), minlength=len(pictures))
        having = np.flatnonzero(counts)
        wholes = self.backend.upload_joined([picture.whole for picture in pictures])
        wholes = self.histograms(wholes.reshape(-1, PATCH + 2, PATCH + 2))
        firsts = (counts.cumsum() - counts)[having]
        order = upload(np.insert(np.arange(len(points)), firsts, len(points) + having))
        points = xp.concatenate([points, xp.zeros((len(wholes), 4), np.float32)])
        return counts + (counts > 0), points[order], xp.concatenate([histograms, wholes])[order]

    def scale_space(self, pictures: Sequence[WorkingCopies]) -> tuple[Array, np.ndarray]:
        """The octaves and their table. A picture's coarse octaves follow one another in it."""
        rows, greys, start = [], [], 0
        for number, picture in enumerate(pictures):
            for octave, grey in ((-1, picture.fine), (0, picture.coarse)):
                if grey is not None and min(grey.shape) >= _MIN_SIDE:
                    greys.append(grey)
                    height, width = grey.shape
                    while min(height, width) >= _MIN_SIDE:
                        rows.append((start, height, width, number, octave))
                        start += LEVELS * height * width
                        if octave < 0:
                            break
                        height, width, octave = (height + 1) // 2, (width + 1) // 2, octave + 1
        levels, table = self.xp.empty(start, np.float32), np.array(rows, np.int64).reshape(-1, 5)
        if greys:
            self._blur_octaves(greys, levels, table)
        return levels, table

    def _blur_octaves(self, greys: list[np.ndarray], levels: Array, table: np.ndarray) -> None:
        """Octaves up to 0 start from the next of `greys`, and the others from the one before."""
        blur, sources = self.numba.blur, iter(greys)
        line, halved = np.empty(table[:, WIDTH].max() + 8, np.float32), levels
        for row in table:
            octave = _octave(levels, row)
            if row[OCTAVE] > 0:
                octave[0] = halved
            else:
                octave[1] = self.backend.download(next(sources))
                blur(octave[1], TAPS[0], line, octave[0])
            for level in range(1, LEVELS):
                blur(octave[level - 1], TAPS[level], line, octave[level])
            halved = octave[STEPS, ::2, ::2]

    def blobs(
        self, levels: Array, table: np.ndarray, wanted: Sequence[int] | None = None
    ) -> tuple[Array, Array]:
        """Each blob's row of the table, and its x, y, level and response in that octave.

        Args:
            wanted: For each picture. A fine blob may be left out if so many others outrank it.
        """

        def found_in(row: np.ndarray, least: float) -> np.ndarray:
            _, height, width = (octave := _octave(levels, row)).shape
            responses = np.zeros((LEVELS, 3, width + 32), np.float32)
            out = np.empty((height * width // 2, 4), np.float32)
            return out[: self.numba.find_blobs(octave, np.float32(least), responses, out)]

        is_fine = table[:, OCTAVE] < 0
        found = {at: found_in(table[at], MIN_RESPONSE) for at in np.flatnonzero(~is_fine).tolist()}
        for at in np.flatnonzero(is_fine).tolist():
            picture = table[at, PICTURE]
            coarse = np.flatnonzero(~is_fine & (table[:, PICTURE] == picture))
            rivals = [_as_fine(found[row], table[row, OCTAVE]) for row in coarse.tolist()]
            bars = np.sort(np.concatenate([np.empty(0), *rivals]))
            bar = bars[-wanted[picture]] if wanted and len(bars) >= wanted[picture] else 0
            found[at] = found_in(table[at], max(MIN_RESPONSE, bar))
        parts = [np.empty((0, 4), np.float32), *(found[at] for at in range(len(table)))]
        counts = np.array([len(part) for part in parts[1:]], int)
        return np.repeat(np.arange(len(table)), counts), np.concatenate(parts)

    def _strongest(
        self, pictures: Sequence[WorkingCopies], octaves: Array, points: Array, responses: Array
    ) -> Array:
        """The blobs to keep, by picture: the coarse ones and then the rest, each the best first."""
        xp, owners = self.xp, octaves[:, PICTURE]
        rules = [(_GRID / math.sqrt(p.coarse.size), p.coarse_count, p.max_count) for p in pictures]
        per_cell, coarse_count, count = self.backend.upload(np.array(rules).T)
        contrast, scales = 0.5 * xp.log2(responses).astype(np.float64), points[:, 2]

        def ranked(groups: Array, merits: Array) -> tuple[Array, Array]:
            """The order by group and then by merit, and in that order each one's rank."""
            order = xp.argsort(groups * 256.0 - merits)
            groups = groups[order]
            return order, xp.arange(len(order)) - xp.searchsorted(groups, groups)

        at = xp.flatnonzero(octaves[:, OCTAVE] >= 0)
        column, row = (points[at, :2] * per_cell[owners[at], None]).astype(np.int64).T
        order, crowd = ranked((owners[at] << 22) + (row << 11) + column, contrast[at] + scales[at])
        at = at[order]
        merits = contrast[at] + scales[at] - _CROWDING_POWER * xp.log2(1 + crowd)
        order, ranks = ranked(owners[at], merits)
        first = order[ranks + 1 < coarse_count[owners[at[order]]]]
        overall = contrast + _FINE_SIZE_POWER * scales
        overall[at[first]] = 128 + merits[first]
        order, ranks = ranked(owners, overall)
        return order[ranks + 1 < count[owners[order]]]

    def patches(self, levels: Array, planes: Array, frames: Array, side: int) -> Array:
        """(n, side, side) bilinear samples around some points, with edges repeated.

        Args:
            planes: Rows like the table's, whose starts are those of a level.
            frames: Rows of x and y, and of the step from one column of a patch to the next.
        """
        out = self.xp.empty((len(frames), side**2), np.float32)
        grid = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2).astype(np.float32)
        self.run(
            "sample", frames, planes, levels, self.backend.upload(grid), np.int32(side**2), out
        )
        return out.reshape(-1, side, side)

    def angles(self, patches: Array) -> Array:
        """The dominant direction of each patch's gradients, in radians."""
        out = self.xp.empty(len(patches), np.float32)
        self.run(
            "orient",
            patches.reshape(-1, (ROUND_PATCH + 2) ** 2),
            self.backend.upload(ROUND_WINDOW),
            out,
        )
        return out

    def histograms(self, patches: Array) -> Array:
        """Each patch's gradients, by row of cells, column of cells and direction."""
        out = self.xp.zeros((len(patches), CELLS * CELLS * DIRECTIONS), np.float32)
        self.run("count_gradients", patches, self.backend.upload(CELL_WEIGHTS), out)
        return out

    def probe(self) -> list[Array]:
        y, x = np.indices((56, 72)) / 2
        spots = ((9, 8, 1.2, 150), (24, 10, 2.4, 110), (14, 19, 1.7, 70))
        grey = 3 * x + sum(
            h * np.exp(-(np.hypot(x - a, y - b) ** 2) / s**2 / 2) for a, b, s, h in spots
        )
        fine, whole = grey.astype(np.uint8), grey[:18, :18].astype(np.float32)
        counts, points, histograms = self.describe(
            [
                WorkingCopies(fine[::2, ::2], fine, whole, 2, 4),
                WorkingCopies(fine, None, whole, 3, 3),
            ]
        )
        return [counts, points[:, :3], histograms]


def _octave(levels: np.ndarray, row: np.ndarray) -> np.ndarray:
    start, height, width = row[:3].tolist()
    return levels[start : start + LEVELS * height * width].reshape(LEVELS, height, width)


def _as_fine(blobs: np.ndarray, octave: int) -> np.ndarray:
    """The response with which the largest of fine blobs would rank as each of these does."""
    return blobs[:, 3] * 4 ** (_FINE_SIZE_POWER * (octave + (blobs[:, 2] - 0.5) / STEPS))


def root_sift(xp: Array, histograms: Array) -> Array:
    """The square roots of each row's shares (Arandjelović and Zisserman 2012)."""
    return xp.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-9)))
