"""Pictures that are blank, too dark, too bright or blurred.

A picture is faulty only if it passes a fixed limit and is also unlike the rest of its data set, so
that a set of night skies or of soft micrographs is not all flagged. The limits lie beyond 99% of
every other photograph of Corel-1k, and of samples of UKBench, Oxford and Caltech-101.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import cv2
import numpy as np

from gpucomp.io.images import to_grey

BLANK, DARK, BRIGHT, BLURRED = "blank", "dark", "bright", "blurred"

#: What `measure` gives. Levels run from 0 to 255, and `edge_width` is in pixels.
QUALITY = np.dtype(
    [(name, "<f4") for name in ("spread", "shadows", "highlights", "burnt", "edge_width")]
)

_TONE_PIXELS = 96 * 96  # Few enough to average grain away.
_EDGE_PIXELS = 640 * 480  # Blur that does not show at this size does no harm to a model.
_FINE, _COARSE = 0.7, 2.0  # Deviations of the two Gaussians. The first hides a JPEG's blocks.
_STRONGEST_EDGES = 0.01  # Only these count, so that a soft background makes no picture blurred.
_CLIPPED = 250

_MAX_BLANK_SPREAD = 6
_DARK_HIGHLIGHTS, _BRIGHT_SHADOWS, _BURNT_SHARE, _BLURRED_WIDTH = 80, 160, 0.5, 1.6
_UNUSUAL = 2.25  # How many times worse than the median picture a faulty one is.
# White grounds look burnt out too, so they count as usual once a tenth of the pictures have one.
_USUAL_BURNT_QUANTILE = 0.9


def measure(pixels: np.ndarray) -> np.ndarray:
    """The `QUALITY` of a uint8 image."""
    pixels = _at_most(pixels, _EDGE_PIXELS)
    small = _at_most(pixels, _TONE_PIXELS).reshape(-1, 1 if pixels.ndim == 2 else 3)
    shadows = np.percentile(small.min(axis=1), 1)
    highlights = np.percentile(small.max(axis=1), 99)
    spread = np.ptp(np.percentile(small, (0.1, 99.9), axis=0), axis=0).max()
    burnt = np.mean(small.max(axis=1) >= _CLIPPED)
    return np.array((spread, shadows, highlights, burnt, _edge_width(to_grey(pixels))), QUALITY)


def _at_most(pixels: np.ndarray, count: int) -> np.ndarray:
    if (zoom := math.sqrt(count / math.prod(pixels.shape[:2]))) >= 1:
        return np.ascontiguousarray(pixels)
    size = [max(1, round(zoom * side)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _edge_width(grey: np.ndarray) -> float:
    """The deviation of the blur in its softest direction, as after Zhuo and Sim (2011).

    An edge of width w has a gradient of 1 / √(w² + s²) after a Gaussian of s. So the ratio of the
    gradients after two Gaussians gives w, whatever the contrast.
    """
    if min(grey.shape) < 3:
        return 0.0
    peaks = []
    for deviation in (_FINE, _COARSE):
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), deviation)
        across, down = (
            cv2.Sobel(smooth, -1, *order, ksize=1)[::2, ::2].ravel() for order in ((1, 0), (0, 1))
        )
        gradients = abs(np.array([across, down, across + down, across - down]))
        weaker = int(gradients.shape[1] * (1 - _STRONGEST_EDGES))
        peaks.append(np.partition(gradients, weaker)[:, weaker:].mean(axis=1) + 1e-6)
    ratio = max(1.001, float((peaks[0] / peaks[1]).min())) ** 2
    return math.sqrt(max(0, (_COARSE**2 - ratio * _FINE**2) / (ratio - 1)))


def faults(quality: np.ndarray) -> Iterator[tuple[int, str, str]]:
    """Each faulty picture's row, its worst fault, and the figure in words."""
    is_blank = quality["spread"] <= _MAX_BLANK_SPREAD
    for row in np.flatnonzero(is_blank).tolist():
        yield row, BLANK, f"one shade, near level {quality['highlights'][row]:.0f}"
    if is_blank.all():
        return
    rest = quality[~is_blank]
    shadows, highlights = quality["shadows"], quality["highlights"]
    burnt, width = quality["burnt"], quality["edge_width"]
    darkest = min(_DARK_HIGHLIGHTS, np.median(rest["highlights"]) / _UNUSUAL)
    palest = max(_BRIGHT_SHADOWS, 255 - (255 - np.median(rest["shadows"])) / _UNUSUAL)
    most_burnt = max(_BURNT_SHARE, _UNUSUAL * np.quantile(rest["burnt"], _USUAL_BURNT_QUANTILE))
    widest = max(_BLURRED_WIDTH, _UNUSUAL * np.median(rest["edge_width"]))
    tests = (
        (DARK, highlights < darkest, highlights, "its highlights reach only level {:.0f}"),
        (BRIGHT, shadows > palest, shadows, "its shadows are at level {:.0f}"),
        (BRIGHT, burnt > most_burnt, burnt, "{:.0%} of it is burnt out"),
        (BLURRED, width > widest, width, "its sharpest edges are blurred by {:.1f} pixels"),
    )
    found = is_blank
    for issue, failed, values, words in tests:
        for row in np.flatnonzero(failed & ~found).tolist():
            yield row, issue, words.format(values[row])
        found = found | failed
