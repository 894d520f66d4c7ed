"""Making a copy again: resizing its source with the filter that was used, and saving it alike."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Traits

_PILLOW_FILTERS = "BICUBIC", "LANCZOS", "BILINEAR", "HAMMING", "BOX", "NEAREST"
_FILTERS: list[int] = [
    *(Image.Resampling[name] for name in _PILLOW_FILTERS),
    *(cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4),
]
# The rows on which the filters are tried: a whole number of any JPEG's blocks. Other formats cannot
# be saved a band at a time, and need more rows to tell the filters apart through their noise.
_JPEG_BAND, _BAND = 32, 256
_FAINT = 6  # Levels of curvature that an encoder may smooth away.
_WEBP_QUALITIES = range(5, 101, 5)  # Those that people choose.
_MOST_WEBP_PIXELS = 1 << 21  # Finding the quality of a larger one would take seconds.


class Remade(NamedTuple):
    """The source at the copy's size, before it is saved as the copy was and after."""

    resized: np.ndarray
    saved: np.ndarray


def remake(source: np.ndarray, copy: np.ndarray, traits: Traits) -> Remade:
    """Both are uint8 with the same bands, as the copy is stored, and the `traits` are the copy's.

    The saving of a JPEG and of a WebP can be repeated.
    """
    resized = source if source.shape == copy.shape else _resized(source, copy, traits)
    if traits.format == "WEBP" and traits.pixels <= _MOST_WEBP_PIXELS and traits.pages == 1:
        return Remade(resized, _as_webp(resized, copy))
    return Remade(resized, _as_jpeg(resized, traits) if traits.encoder else resized)


def _resized(source: np.ndarray, copy: np.ndarray, traits: Traits) -> np.ndarray:
    """By the filter that best gives the edges in the copy's most detailed band."""
    (height, width), image = copy.shape[:2], Image.fromarray(source)

    def rows_by(how: int, start: int, stop: int) -> np.ndarray:
        if not isinstance(how, Image.Resampling):
            return cv2.resize(source, (width, height), interpolation=how)[start:stop]
        box = 0, start * image.height / height, image.width, stop * image.height / height
        return np.asarray(image.resize((width, stop - start), how, box))

    rows = _JPEG_BAND if traits.encoder else _BAND
    top = max(range(0, height, rows), key=lambda top: _detail(copy[top : top + rows]))
    band, errors = to_grey(copy[top : top + rows]).astype(np.float32), []
    edges = 1 + np.maximum(0, abs(cv2.Laplacian(band, -1)) - _FAINT)
    for how in _FILTERS:
        made = rows_by(how, top, top + len(band))
        made = _as_jpeg(made, traits) if traits.encoder else made
        errors.append(np.vdot((band - to_grey(made)) ** 2, edges))
        if not errors[-1]:
            break
    return rows_by(_FILTERS[np.argmin(errors)], 0, height)


def _detail(rows: np.ndarray) -> float:
    return cv2.norm(rows[1:], rows[:-1], cv2.NORM_L1)


def _as_jpeg(pixels: np.ndarray, traits: Traits) -> np.ndarray:
    assert traits.encoder is not None
    tables, subsampling = traits.encoder
    return _round_trip(pixels, "JPEG", qtables=list(map(list, tables)), subsampling=subsampling)


def _as_webp(pixels: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """At the quality that loses as much as the copy has, found by bisection."""
    loss = cv2.norm(pixels, copy)
    best, qualities = (loss, pixels), _WEBP_QUALITIES
    at = qualities.index(80)  # The default of most programs.
    while qualities and best[0]:
        saved = _round_trip(pixels, "WEBP", quality=qualities[at])
        surplus = cv2.norm(pixels, saved) - loss
        best = min(best, (abs(surplus), saved), key=lambda tried: tried[0])
        qualities = qualities[at + 1 :] if surplus > 0 else qualities[:at]
        at = len(qualities) * 2 // 3
    return best[1]


def _round_trip(pixels: np.ndarray, kind: str, **options: Any) -> np.ndarray:
    Image.fromarray(pixels).save(data := io.BytesIO(), kind, **options)
    return np.asarray(Image.open(data))
