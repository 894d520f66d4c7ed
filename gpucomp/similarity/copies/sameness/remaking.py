"""Making a copy again: resizing its source with the filter that was used, and saving it alike."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Traits

Size: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[float, float, float, float]

_LEVELS = np.arange(256, dtype=np.float32) / 255
_LIGHT = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)  # sRGB.
_LEVEL_OF = np.rint(np.interp(np.linspace(0, 1, 1 << 13), _LIGHT, range(256))).astype(np.uint8)
# The rows on which the filters are tried: a whole number of any JPEG's blocks. Other formats cannot
# be saved a band at a time, and need more rows to tell the filters apart through their noise.
_JPEG_BAND, _BAND = 32, 128
_FAINT = 6  # Levels of curvature that an encoder may smooth away.
_USUAL_WEBP_QUALITY = 80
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


def _by_pillow(how: Image.Resampling, source: np.ndarray, size: Size, rows: range) -> np.ndarray:
    part, box = _part_for(source, size, rows)
    return np.asarray(Image.fromarray(part).resize((size[0], len(rows)), how, box))


def _by_nearest(source: np.ndarray, size: Size, rows: range) -> np.ndarray:
    """Of the whole, as a part would break the ties between two pixels in another way."""
    whole = Image.fromarray(source).resize(size, Image.Resampling.NEAREST)
    return np.asarray(whole.crop((0, rows.start, size[0], rows.stop)))


def _by_opencv(how: int, source: np.ndarray, size: Size, rows: range) -> np.ndarray:
    return cv2.resize(source, size, interpolation=how)[rows.start : rows.stop]


def _in_light(how: Image.Resampling, source: np.ndarray, size: Size, rows: range) -> np.ndarray:
    """Photo editors average light, where most libraries average levels."""
    part, box = _part_for(source, size, rows)

    def resized(band: np.ndarray) -> np.ndarray:
        light = Image.fromarray(cv2.LUT(band, _LIGHT)).resize((size[0], len(rows)), how, box)
        steps = np.rint(np.asarray(light).clip(0, 1) * (len(_LEVEL_OF) - 1))
        return _LEVEL_OF[steps.astype(np.uint16)]

    return cv2.merge(list(map(resized, cv2.split(part))))


def _part_for(source: np.ndarray, size: Size, rows: range) -> tuple[np.ndarray, Box]:
    """The source's rows that a filter reads for these of the copy, and where these lie in them."""
    top, bottom = (row * len(source) / size[1] for row in (rows.start, rows.stop))
    reach = 4 * max(1, len(source) / size[1])
    first = max(0, int(top - reach))
    return source[first : int(bottom + reach)], (0, top - first, source.shape[1], bottom - first)


_FILTERS: list[Callable[[np.ndarray, Size, range], np.ndarray]] = [
    *(
        partial(_by_pillow, Image.Resampling[name])
        for name in ("BICUBIC", "LANCZOS", "BILINEAR", "HAMMING", "BOX")
    ),
    *(partial(_by_opencv, how) for how in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC)),
    _by_nearest,
    *(partial(_in_light, Image.Resampling[name]) for name in ("BICUBIC", "LANCZOS", "HAMMING")),
]


def _resized(source: np.ndarray, copy: np.ndarray, traits: Traits) -> np.ndarray:
    """By the filter that best gives the edges in the copy's most detailed band."""
    (height, width), count = copy.shape[:2], _JPEG_BAND if traits.encoder else _BAND
    top = max(range(0, height, count), key=lambda top: _detail(copy[top : top + count]))
    band, errors = to_grey(copy[top : top + count]).astype(np.float32), []
    edges = 1 + np.maximum(0, abs(cv2.Laplacian(band, -1)) - _FAINT)
    for resize in _FILTERS:
        made = resize(source, (width, height), range(top, top + len(band)))
        made = _as_jpeg(made, traits) if traits.encoder else made
        errors.append(np.vdot((band - to_grey(made)) ** 2, edges))
        if not errors[-1]:
            break
    return _FILTERS[np.argmin(errors)](source, (width, height), range(height))


def _detail(rows: np.ndarray) -> float:
    return cv2.norm(rows[1:], rows[:-1], cv2.NORM_L1)


def _as_jpeg(pixels: np.ndarray, traits: Traits) -> np.ndarray:
    assert traits.encoder is not None
    tables, subsampling = traits.encoder
    return _round_trip(pixels, "JPEG", qtables=list(map(list, tables)), subsampling=subsampling)


def _as_webp(pixels: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """At the quality that loses as much as the copy has, by bisection, with round numbers first."""
    loss = cv2.norm(pixels, copy)
    best, low, high, quality = (loss, pixels), 0, 100, _USUAL_WEBP_QUALITY
    while low <= high and best[0]:
        saved = _round_trip(pixels, "WEBP", quality=quality)
        surplus = cv2.norm(pixels, saved) - loss
        best = min(best, (abs(surplus), saved), key=lambda tried: tried[0])
        low, high = (quality + 1, high) if surplus > 0 else (low, quality - 1)
        quality = (low + high) // 2
        quality = rounded if low <= (rounded := 5 * round(quality / 5)) <= high else quality
    return best[1]


def _round_trip(pixels: np.ndarray, kind: str, **options: Any) -> np.ndarray:
    Image.fromarray(pixels).save(data := io.BytesIO(), kind, **options)
    return np.asarray(Image.open(data))
