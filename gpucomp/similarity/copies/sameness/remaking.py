"""Making a copy again: resizing its source with the filter that was used, and saving it alike."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Traits

Size: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[float, float, float, float]
Resize: TypeAlias = Callable[[np.ndarray, Size, range], np.ndarray]

_LEVELS = np.arange(256, dtype=np.float32) / 255
_LIGHT = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)  # sRGB.
_LEVEL_OF = np.rint(np.interp(np.linspace(0, 1, 1 << 13), _LIGHT, range(256))).astype(np.uint8)
# The rows on which the filters are tried: a whole number of any JPEG's blocks. Other formats cannot
# be saved a band at a time, and need more rows to tell the filters apart through their noise.
_JPEG_BAND, _BAND = 32, 128
_FAINT = 6  # Levels of curvature that an encoder may smooth away.
# The qualities at which a copy may have been a JPEG before, and the share of the squared error
# that may be left if it was. An encoder that zeroes coefficients, as mozjpeg does, left over half.
_EARLIER_QUALITIES, _EARLIER_ERROR = range(20, 100, 5), 0.5
_PATCH = 128  # The columns on which those qualities are tried.
_USUAL_WEBP_QUALITIES = 80, 75  # The defaults of Pillow and of libwebp.
# Saving a WebP is slow. Beyond these numbers of pixels we try only those qualities, and then none.
_MOST_SEARCHED_PIXELS, _MOST_WEBP_PIXELS = 1 << 21, 1 << 24


class Remade(NamedTuple):
    """What the copy's encoder was given, as far as the source shows it, and what it made of it."""

    resized: np.ndarray
    saved: np.ndarray


def remake(source: np.ndarray, copy: np.ndarray, traits: Traits) -> Remade:
    """Both are uint8 with the same bands, as the copy is stored, and the `traits` are the copy's.

    The saving of a JPEG and of a WebP can be repeated. So can an earlier saving as a JPEG at the
    copy's size, whose noise would otherwise hide a retouch.
    """
    resize, earlier = _recipe(source, copy, traits)
    resized = _at_quality(resize(source, copy.shape[1::-1], range(len(copy))), earlier)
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


_FILTERS: list[Resize] = [
    *(
        partial(_by_pillow, Image.Resampling[name])
        for name in ("BICUBIC", "LANCZOS", "BILINEAR", "HAMMING", "BOX")
    ),
    *(partial(_by_opencv, how) for how in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC)),
    _by_nearest,
    *(
        partial(_in_light, Image.Resampling[name])
        for name in ("BICUBIC", "LANCZOS", "BILINEAR", "HAMMING")
    ),
]


def _unresized(source: np.ndarray, size: Size, rows: range) -> np.ndarray:
    return source[rows.start : rows.stop]


def _recipe(source: np.ndarray, copy: np.ndarray, traits: Traits) -> tuple[Resize, int | None]:
    """The filter, and any earlier quality, that best give the copy's most detailed band."""
    (height, width), count = copy.shape[:2], _JPEG_BAND if traits.encoder else _BAND
    top = max(range(0, height, count), key=lambda top: _detail(copy[top : top + count]))
    band, bands, errors = copy[top : top + count], [], []
    filters = [_unresized] if source.shape == copy.shape else _FILTERS
    for resize in filters:
        bands.append(resize(source, (width, height), range(top, top + len(band))))
        errors.append(_errors(bands[-1:], band, traits)[0])
        if not errors[-1]:
            return resize, None
    at, earlier = _likeliest_earlier(bands, band, traits)
    if _errors([bands[at]], band, traits, earlier)[0] < _EARLIER_ERROR * min(errors):
        return filters[at], earlier
    return filters[np.argmin(errors)], None


def _likeliest_earlier(
    bands: list[np.ndarray], copy: np.ndarray, traits: Traits
) -> tuple[int, int]:
    """The band and the quality that give the copy best together. A patch of each is enough."""
    lefts = range(0, copy.shape[1], _PATCH)
    left = max(lefts, key=lambda left: _detail(copy[:_JPEG_BAND, left : left + _PATCH]))
    copy, *patches = (pixels[:_JPEG_BAND, left : left + _PATCH] for pixels in (copy, *bands))
    errors = cache(partial(_errors, patches, copy, traits))
    rough = min(_EARLIER_QUALITIES, key=lambda quality: errors(quality).min())
    near = (rough + by for by in sorted(range(-4, 5), key=abs))
    best = min(near, key=lambda quality: errors(quality).min())
    return int(errors(best).argmin()), best


def _errors(
    parts: list[np.ndarray], copy: np.ndarray, traits: Traits, earlier: int | None = None
) -> np.ndarray:
    """The squared error of each, most of all at edges. They are saved as one, in whole blocks."""
    rows = np.minimum(np.arange(len(copy) + -len(copy) % 16), len(copy) - 1)
    made = _at_quality(np.concatenate([part[rows] for part in parts]), earlier)
    made = to_grey(_as_jpeg(made, traits) if traits.encoder else made)
    shades = to_grey(np.ascontiguousarray(copy)).astype(np.float32)
    edges = 1 + np.maximum(0, abs(cv2.Laplacian(shades, -1)) - _FAINT)
    errors = made.reshape(len(parts), len(rows), -1)[:, : len(copy)] - shades
    return (errors**2 * edges).sum(axis=(1, 2))


def _detail(rows: np.ndarray) -> float:
    return cv2.norm(rows[1:], rows[:-1], cv2.NORM_L1)


def _at_quality(pixels: np.ndarray, quality: int | None) -> np.ndarray:
    return pixels if quality is None else _round_trip(pixels, "JPEG", quality=quality)


def _as_jpeg(pixels: np.ndarray, traits: Traits) -> np.ndarray:
    assert traits.encoder is not None
    tables, subsampling = traits.encoder
    return _round_trip(pixels, "JPEG", qtables=list(map(list, tables)), subsampling=subsampling)


def _as_webp(pixels: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """At the quality that loses as much as the copy has, by bisection, with round numbers first."""
    loss, is_small = cv2.norm(pixels, copy), copy.shape[0] * copy.shape[1] <= _MOST_SEARCHED_PIXELS
    best, low, high = (loss, pixels), 0, 100
    while low <= high and best[0]:
        usual = [quality for quality in _USUAL_WEBP_QUALITIES if low <= quality <= high]
        if not (usual or is_small):
            break
        middle = (low + high) // 2
        quality = next(q for q in (*usual, 5 * round(middle / 5), middle) if low <= q <= high)
        saved = _round_trip(pixels, "WEBP", quality=quality)
        surplus = cv2.norm(pixels, saved) - loss
        best = min(best, (abs(surplus), saved), key=lambda tried: tried[0])
        low, high = (quality + 1, high) if surplus > 0 else (low, quality - 1)
    return best[1]


def _round_trip(pixels: np.ndarray, kind: str, **options: Any) -> np.ndarray:
    Image.fromarray(pixels).save(data := io.BytesIO(), kind, **options)
    return np.asarray(Image.open(data))
