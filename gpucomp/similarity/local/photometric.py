"""The photometric check: predicting one picture from another, as a video codec does.

The finer picture is warped onto the coarser. Each cell's detail is then predicted from the other
picture's, with a gain of its own, so that filters cost nothing. A correlation of r saves
−½ log2(1 − r²) bits a sample. A copy is predicted almost wholly wherever nothing covers it, and
another photograph of the same scene is not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.pixels.photometry import CELL, CellMoments, DetailBand, Photometry, warped
from gpucomp.backends.pixels.resampling import resized
from gpucomp.similarity.local.geometry import CORNERS, are_proper, mapped

# The thresholds were chosen on edited copies of Corel's photographs, and UKBench's other views.
_WINDOW_PIXELS = 28_000  # An overlap is compared at about this many pixels, or its own if fewer.
_FAINT, _CLEAR = 0.4, 2.0  # Grey levels of detail: too little to count, and enough to trust.
_UNRELATED = 0.6  # The correlation under which a cell has changed.
_MAX_STEPS, _MIN_GAIN = 4, 0.1  # Of the refinement, and the bits that a step must add.
_WAVES = 8  # Cosines along each side of a displacement field: enough for two folds each way.
_STIFFNESS, _MAX_DEFORMING_STEPS = 1e-5, 6
_HOPELESS_DEFORMED = 1.2  # Bits that a bent copy is far above after one step.
_HOPELESS, _PERFECT = 0.05, 3.6  # Bits beyond which refining cannot change the verdict.


class PhotometricFit(NamedTuple):
    """How well two aligned pictures predict each other.

    Attributes:
        transform: From the first picture to the second, refined on their pixels.
        bits: What the median cell with detail saves, in bits a sample. Each picture has cells with
            detail of its own, such as a caption's, so this is for the better predicted picture.
        cells: The number of those cells.
        changed: The share of the overlap where the two have unrelated detail.
        added: There, the log ratio of the second picture's detail to the first's.
        sharper: The same ratio over the rest.
        replaced: The share of the overlap that is `changed`, and has detail in both.
    """

    transform: np.ndarray
    bits: float = 0.0
    cells: int = 0
    changed: float = 0.0
    added: float = 0.0
    sharper: float = 0.0
    replaced: float = 0.0

    def inverse(self) -> PhotometricFit:
        back = np.linalg.inv(self.transform)
        return self._replace(transform=back, added=-self.added, sharper=-self.sharper)


#: Two grey pictures, and a `Fit.transform` that roughly aligns them.
Aligned = tuple[np.ndarray, np.ndarray, np.ndarray]


def photometric_check(
    first: np.ndarray, second: np.ndarray, transform: np.ndarray
) -> PhotometricFit:
    return photometric_checks([(first, second, transform)], Backend())[0]


def photometric_checks(pairs: Sequence[Aligned], backend: Backend) -> list[PhotometricFit]:
    """Compare each pair, and refine its homography for as long as that helps."""
    windows = [_Window(*pair) for pair in pairs]
    if having := [window for window in windows if window.pixels.size]:
        photometry, going = backend.use(Photometry), np.arange(len(having))
        loaded = photometry.loaded([w.pixels for w in having], [w.finer for w in having])
        for step in range(_MAX_STEPS + 1):
            for at in going if step else ():
                having[at].to_finer = having[at].to_finer @ having[at].cells.gauss_newton_step()
            going = going[are_proper(np.array([having[at].transform for at in going]))]
            if len(going):
                maps = np.array([having[at].to_finer for at in going])
                found = zip(going, photometry.compare(loaded, going.tolist(), maps), strict=True)
                going = going[[having[at].may_improve(moments, step) for at, moments in found]]
            if not len(going):
                break
    return [window.result() for window in windows]


def deformable_check(
    first: np.ndarray, second: np.ndarray, transform: np.ndarray
) -> PhotometricFit:
    """Refine a smooth displacement field, and leave the homography as it is."""
    window = _Window(first, second, transform)
    if min(window.pixels.shape) >= _WAVES * CELL:
        window.best = _deformed(window.pixels, window.finer, window.to_finer, window.best.transform)
    return window.result()


def in_pixels(transform: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A transform between unit squares, as one between the indices of two pictures' pixels."""
    return _to_pixels(second) @ transform @ np.linalg.inv(_to_pixels(first))


def _to_pixels(picture: np.ndarray) -> np.ndarray:
    return np.array([[picture.shape[1], 0, -0.5], [0, picture.shape[0], -0.5], [0, 0, 1]])


def _scale_factors(transform: np.ndarray, first: np.ndarray) -> tuple[float, float]:
    """How many of the second picture's columns, and rows, one pixel of the first spans."""
    middle = np.array(first.shape[1::-1]) / 2
    centre, *beside = mapped(transform, middle + CORNERS[[0, 1, 3]])
    across, down = np.hypot(*(beside - centre))
    return across, down


def downsampled_for(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """`second` with no more pixels than `first` can show of it, so that a warp does not alias."""
    zooms = _scale_factors(in_pixels(transform, first, second), first)
    width, height = (
        max(1, round(side / zoom)) if zoom > 1.2 else side
        for side, zoom in zip(second.shape[1::-1], zooms, strict=True)
    )
    return resized(second, (width, height))


class _Window:
    """The whole cells of the coarser picture that the finer one covers, and the best fit so far."""

    def __init__(self, coarser: np.ndarray, finer: np.ndarray, transform: np.ndarray) -> None:
        self.is_swapped = (
            math.prod(_scale_factors(in_pixels(transform, coarser, finer), coarser)) < 1
        )
        if self.is_swapped:
            coarser, finer, transform = finer, coarser, np.linalg.inv(transform)
        outline = np.clip(mapped(np.linalg.inv(transform), CORNERS), 0, 1)
        start, stop = outline.min(axis=0), outline.max(axis=0)
        length = max(1, max(coarser.shape) / min(coarser.shape) / 2.5)
        if (excess := np.prod(stop - start) * coarser.size / length / _WINDOW_PIXELS) > 1.5:
            width, height = (math.ceil(side / math.sqrt(excess)) for side in coarser.shape[::-1])
            coarser = resized(coarser, (width, height))
        self.finer = finer = downsampled_for(coarser, finer, transform)
        start, stop = np.ceil(start * coarser.shape[::-1] - 0.3), stop * coarser.shape[::-1] + 0.3
        width, height = ((stop - start) // CELL * CELL).clip(0).astype(int).tolist()
        left, top = ((start + stop - (width, height)) // 2).astype(int).tolist()
        shift = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
        self.pixels = np.ascontiguousarray(coarser[top : top + height, left : left + width])
        self.to_window = np.linalg.inv(shift) @ _to_pixels(coarser)
        self.to_finer = in_pixels(transform, coarser, finer) @ shift
        self.from_finer = np.linalg.inv(_to_pixels(finer))
        self.cells, self.best = _Cells(width, height), PhotometricFit(transform)

    @property
    def transform(self) -> np.ndarray:
        return self.from_finer @ self.to_finer @ self.to_window

    def may_improve(self, moments: CellMoments, step: int) -> bool:
        """Take in the warp by `to_finer`, and tell whether another step is worth trying."""
        self.cells.compare(moments, self.finer, self.to_finer)
        found = self.cells.summary(self.transform)
        if (gain := found.bits - self.best.bits) > 0:
            self.best = found
        return (not step or gain >= _MIN_GAIN) and _HOPELESS < self.best.bits < _PERFECT

    def result(self) -> PhotometricFit:
        return self.best.inverse() if self.is_swapped else self.best


def _deformed(
    window: np.ndarray, finer: np.ndarray, to_finer: np.ndarray, transform: np.ndarray
) -> PhotometricFit:
    """Optical flow gives a first displacement field, and Gauss-Newton steps refine it.

    The field is a sum of a few slow cosines. It can follow a bent print, but not the parallax at
    the edges of things in another view.
    """
    cells, detail = _Cells(*window.shape[::-1]), DetailBand(window)
    pixels = np.indices(window.shape, np.float32)[::-1]
    down, across = (
        np.cos(np.outer(np.arange(side) + 0.5, np.arange(_WAVES)) * np.pi / side, dtype=np.float32)
        for side in window.shape
    )
    basis = np.kron(down[CELL // 2 :: CELL], across[CELL // 2 :: CELL])
    # Bending costs a little, so that cells without detail follow their neighbours.
    stiffness = np.diag(
        _STIFFNESS * np.add.outer(*[np.arange(_WAVES) ** 2] * 2).ravel() ** 2 + 1e-6
    )

    ours, theirs = map(cv2.equalizeHist, (window, warped(finer, to_finer, cells.size)))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = search.calc(ours, theirs, np.zeros((*window.shape, 2), np.float32))
    shifts = cv2.resize(flow, cells.grid, interpolation=cv2.INTER_AREA).reshape(-1, 2)
    weighted = basis.T * (detail.variance / (detail.variance + _CLEAR**2))
    amplitudes = np.linalg.solve(weighted @ basis + 10 * stiffness, weighted @ shifts).T

    best = PhotometricFit(transform)
    for step in range(_MAX_DEFORMING_STEPS + 1):
        if step:
            xx, xy, yy, *pulls = cells.normal_equations()
            blocks = [[(basis.T * each) @ basis for each in row] for row in ((xx, xy), (xy, yy))]
            normal = np.block(blocks) + np.kron(np.eye(2), stiffness + 0.01 * np.eye(_WAVES**2))
            pull = (pulls @ basis - amplitudes @ stiffness).ravel()
            amplitudes = amplitudes + np.linalg.solve(normal, pull).reshape(2, -1)
        field = down @ amplitudes.reshape(2, _WAVES, _WAVES).astype(np.float32) @ across.T
        places = cv2.perspectiveTransform(np.dstack(pixels + field), to_finer)
        shown = cv2.remap(finer, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        cells.compare(detail.compared_with(shown), finer, to_finer)
        found = cells.summary(transform)
        gain, best = found.bits - best.bits, found if found.bits > best.bits else best
        if step and (gain < _MIN_GAIN / 2 or best.bits < _HOPELESS_DEFORMED):
            break
    return best


def _median(values: np.ndarray) -> float:
    """The lower median, or 0 of nothing. On so few values, `np.median` is ten times as slow."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0.0


class _Cells:
    """The cells of a window of the coarser picture, compared with one warp after another."""

    def __init__(self, width: int, height: int) -> None:
        self.size, self.grid = (width, height), (width // CELL, height // CELL)
        self.centres = (np.indices(self.grid[::-1]).reshape(2, -1)[::-1].T + 0.5) * CELL - 0.5
        # The cells at the edge are left out of `changed`, as a frame's edge blurs into them.
        self.inner = (np.minimum(self.centres, self.size - self.centres) > CELL).all(axis=1)

    def compare(self, moments: CellMoments, finer: np.ndarray, transform: np.ndarray) -> None:
        self.our_variance, self.their_variance, product, self.gradients = moments
        places = mapped(transform, self.centres)
        # How far each cell's middle lies within the other picture.
        self.depth = np.minimum(places, np.array(finer.shape[::-1]) - 1 - places).min(axis=1)
        self.inside = self.depth > CELL / 4
        self.correlation = product / np.sqrt(self.our_variance * self.their_variance + 1e-6)

    def summary(self, transform: np.ndarray) -> PhotometricFit:
        typical, count = 0.0, 0
        for variance in (self.our_variance, self.their_variance):
            detailed = self.inside & (variance > _FAINT**2)
            if detailed.any():
                clear = detailed & (variance >= min(_CLEAR**2, _median(variance[detailed])))
                typical, count = max(
                    (typical, count), (_median(self.correlation[clear]), clear.sum())
                )
        if not count:
            return PhotometricFit(transform)
        clear = self.inside & (np.maximum(self.our_variance, self.their_variance) > _CLEAR**2)
        changed = clear & self.inner & (self.depth > CELL) & (self.correlation < _UNRELATED)
        ratios = 0.5 * np.log2((self.their_variance + 0.1) / (self.our_variance + 0.1))
        added, sharper = (_median(ratios[chosen]) for chosen in (changed, clear & ~changed))
        bits = -0.5 * math.log2(1 - min(typical, 0.9999) ** 2)
        replaced = changed & (np.minimum(self.our_variance, self.their_variance) > _CLEAR**2 / 4)
        shares = [float(chosen.sum() / self.inside.sum()) for chosen in (changed, replaced)]
        return PhotometricFit(transform, bits, int(count), shares[0], added, sharper, shares[1])

    def normal_equations(self) -> np.ndarray:
        """For each cell's own shift (Lucas and Kanade): xx, xy, yy, and the two right sides."""
        xx, xy, yy, *products = self.gradients()
        gain = np.sqrt((self.their_variance + 1e-3) / (self.our_variance + 1e-3))
        residuals = [gain * products[axis] - products[2 + axis] for axis in (0, 1)]
        weights = self.inside * np.maximum(self.correlation, 0) ** 4 / (self.their_variance + 1)
        return weights * np.array([xx, xy, yy, *residuals])

    def gauss_newton_step(self) -> np.ndarray:
        """One Gauss-Newton step towards the homography that predicts best."""
        xx, xy, yy, *residuals = self.normal_equations()
        unit = max(self.size) / 2
        to_unit = np.array([[1, 0, -self.size[0] / 2], [0, 1, -self.size[1] / 2], [0, 0, unit]])
        x, y = mapped(to_unit, self.centres).T
        one, zero = np.ones_like(x), np.zeros_like(x)
        across = np.array([x, y, one, zero, zero, zero, -x * x, -x * y])
        down = np.array([zero, zero, zero, x, y, one, -x * y, -y * y])
        normal = (across * xx + down * xy) @ across.T
        normal += (across * xy + down * yy) @ down.T
        normal += np.eye(8) * (1e-4 * np.trace(normal) + 1e-9)
        step = np.linalg.solve(normal, across @ residuals[0] + down @ residuals[1])
        change = np.eye(3) + np.append(step, 0).reshape(3, 3) / unit
        return np.linalg.inv(to_unit) @ change @ to_unit
