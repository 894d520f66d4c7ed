"""Making a copy again: resizing its source with the filter that was used, and saving it alike."""

from __future__ import annotations

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Encoder

_PILLOW_FILTERS = [
    Image.Resampling[name] for name in ("BICUBIC", "LANCZOS", "BILINEAR", "HAMMING", "BOX")
]
_OPENCV_FILTERS = [cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]
_BAND = 32  # The rows on which the filters are tried: a whole number of any JPEG's blocks.


class Remade(NamedTuple):
    """The source at the copy's size, before it is saved as the copy was and after."""

    resized: np.ndarray
    saved: np.ndarray


def remake(source: np.ndarray, copy: np.ndarray, encoder: Encoder | None) -> Remade:
    """Both are uint8, with the same number of bands. Only a JPEG's saving can be repeated."""
    resized = source if source.shape == copy.shape else _resized(source, copy, encoder)
    return Remade(resized, _saved(resized, encoder))


def _resized(source: np.ndarray, copy: np.ndarray, encoder: Encoder | None) -> np.ndarray:
    """By the filter that best gives the copy's most detailed band."""
    (height, width), image = copy.shape[:2], Image.fromarray(source)
    top = max(range(0, height, _BAND), key=lambda top: _detail(copy[top : top + _BAND]))
    band, zoom = copy[top : top + _BAND], len(source) / height
    box = 0, top * zoom, image.width, min(image.height, (top + len(band)) * zoom)

    def error(rows: np.ndarray) -> float:
        return cv2.norm(to_grey(band), to_grey(_saved(rows, encoder)))

    errors = {
        how: error(np.asarray(image.resize((width, len(band)), how, box)))
        for how in _PILLOW_FILTERS
    }
    least, best = min(errors.values()), None
    for flag in _OPENCV_FILTERS:
        whole = cv2.resize(source, (width, height), interpolation=flag)
        if (own := error(whole[top : top + _BAND])) < least:
            least, best = own, whole
    if best is None:
        return np.asarray(image.resize((width, height), min(errors, key=errors.__getitem__)))
    return best


def _detail(rows: np.ndarray) -> float:
    return cv2.norm(rows[1:], rows[:-1], cv2.NORM_L1)


def _saved(pixels: np.ndarray, encoder: Encoder | None) -> np.ndarray:
    if encoder is None:
        return pixels
    tables, data = [list(table) for table in encoder.tables], io.BytesIO()
    Image.fromarray(pixels).save(data, "JPEG", qtables=tables, subsampling=encoder.subsampling)
    return np.asarray(Image.open(data))
