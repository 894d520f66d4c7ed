"""Making a copy again: resizing its source with the filter that was used, and saving it alike."""

from __future__ import annotations

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Encoder

_FILTERS: list[int] = [
    *(Image.Resampling[name] for name in ("BICUBIC", "LANCZOS", "BILINEAR", "HAMMING", "BOX")),
    *(cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC),
]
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

    def rows_by(how: int, start: int, stop: int) -> np.ndarray:
        if not isinstance(how, Image.Resampling):
            return cv2.resize(source, (width, height), interpolation=how)[start:stop]
        box = 0, start * image.height / height, image.width, stop * image.height / height
        return np.asarray(image.resize((width, stop - start), how, box))

    top = max(range(0, height, _BAND), key=lambda top: _detail(copy[top : top + _BAND]))
    band, errors = to_grey(copy[top : top + _BAND]), []
    for how in _FILTERS:
        errors.append(cv2.norm(band, to_grey(_saved(rows_by(how, top, top + len(band)), encoder))))
        if not errors[-1]:
            break
    return rows_by(_FILTERS[np.argmin(errors)], 0, height)


def _detail(rows: np.ndarray) -> float:
    return cv2.norm(rows[1:], rows[:-1], cv2.NORM_L1)


def _saved(pixels: np.ndarray, encoder: Encoder | None) -> np.ndarray:
    if encoder is None:
        return pixels
    tables, data = [list(table) for table in encoder.tables], io.BytesIO()
    Image.fromarray(pixels).save(data, "JPEG", qtables=tables, subsampling=encoder.subsampling)
    return np.asarray(Image.open(data))
