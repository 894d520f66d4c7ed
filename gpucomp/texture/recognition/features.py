"""What the default recogniser sees: colour, texture and any domains' fit, on a pyramid of cells.

No feature changes when the image is flipped or turned by a right angle. Most are logarithms, so
that a change of exposure only shifts them.
"""

from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import NOISE, Texture, luma_weights
from gpucomp.texture.recognition.matches import DomainMatcher, DomainMatches, richness
from gpucomp.texture.recognition.radiometry import PixelTile

#: Cells of 4, 8 and 16 pixels. Wider views of colour tell one scene from another, not the classes.
LEVELS = 3
#: The classes' scores are pooled further, up to cells of 64 pixels.
CONTEXT_LEVELS = 5
#: Tiles start on multiples of those cells, so that all tiles share one pyramid.
ALIGNMENT = 64
#: No pixel further than this from an aligned tile changes its labels. The widest cells that a
#: label reads end 124 pixels out, the first network's scores there read 44 further, filling
#: no-data 24, and smoothing 28.
HALO = 256

_DARK = 16.0  # Added before a logarithm, so that noise in shadows stays small.
# The differences between cells, in logarithms, that smoothing takes for an edge.
_BRIGHTNESS_EDGE, _COLOUR_EDGE, _ROUGHNESS_EDGE = 0.15, 0.04, 1.2


class Pyramid(NamedTuple):
    """The features of each level as (planes, height, width), and the share of data in its cells."""

    levels: list[Array]
    weights: list[Array]


def colour_planes(bands: int) -> int:
    """Each level starts with brightness and, if there are several bands, each one's ratio to it."""
    return 1 + bands if bands > 1 else 1


def widths(bands: int, matched: int) -> list[int]:
    """The planes in each level of `describe`, where `matched` classes have domains."""
    colours = colour_planes(bands)
    fits = 2 * matched + 1 if matched else 0
    return [colours + 7, *(2 * colours + 7 * (n + 1) + fits for n in range(1, LEVELS))]


def describe(backend: Backend, tile: PixelTile, matcher: DomainMatcher | None) -> Pyramid:
    """Each level has its own scale of texture, and all the finer scales pooled."""
    xp, texture = backend.xp, backend.use(Texture)
    image, means = texture.cells(backend.upload(tile.pixels))
    weights = [backend.upload(tile.weights).astype(np.float32)]
    colours = _colours(xp, means)
    matches = matcher and matcher(image)
    scales: list[Array] = []
    fits: list[Array] = []
    levels = []
    for level in range(LEVELS):
        if level:
            finer = weights[-1]
            colours, coarser = texture.shrink(colours, finer)
            scales, fits = ([texture.shrink(p, finer)[0] for p in some] for some in (scales, fits))
            weights.append(coarser)
        if level == 1 and matcher and matches:
            fits = [_fits(xp, matches, weights[1], max(matcher.counts))]
        moments, image = texture.moments(image)
        # Orientations stay vectors, so that they cancel when pooled unless the edges agree.
        xp.log(moments[6:], out=moments[6:])
        scales.append(moments)
        mean, square = colours[: len(colours) // 2], colours[len(colours) // 2 :]
        spread = [xp.log(xp.maximum(square - mean * mean, 0) + 1e-4)] if level else []
        textures = [part for planes in scales for part in _textures(xp, planes)]
        levels.append(xp.concatenate([mean, *spread, *textures, *fits]))
    return Pyramid(levels, weights)


def with_context(backend: Backend, pyramid: Pyramid, scores: Array) -> list[Array]:
    """The levels again, with a first opinion of the classes' scores pooled at each and beyond."""
    texture, weights, pooled = backend.use(Texture), pyramid.weights[0], [scores]
    for _ in range(1, CONTEXT_LEVELS):
        coarser, weights = texture.shrink(pooled[-1], weights)
        pooled.append(coarser)
    joined = [backend.xp.concatenate(pair) for pair in zip(pyramid.levels, pooled, strict=False)]
    return joined + pooled[LEVELS:]


def guide(xp: Array, finest: Array, bands: int) -> Array:
    """The planes whose edges smoothing keeps to: brightness, the bands' ratios, and roughness."""
    colours = colour_planes(bands)
    ratios = finest[1:colours] * (1 / _COLOUR_EDGE / max(1, bands / 3) ** 0.5)
    roughness = finest[colours + 3 : colours + 4] * (1 / _ROUGHNESS_EDGE)
    return xp.concatenate([finest[:1] * (1 / _BRIGHTNESS_EDGE), ratios, roughness])


def _colours(xp: Array, means: Array) -> Array:
    """Brightness, about zero for mid-grey, and each band's ratio to it; then their squares."""
    bands = len(means)
    count = colour_planes(bands)
    planes = xp.empty((2 * count, *means.shape[1:]), np.float32)
    logs = xp.add(means, _DARK, out=planes[count - bands : count])
    logs *= 1 / 128
    xp.log(logs, out=logs)
    if bands > 1:
        planes[0] = sum(share * logs[n] for n, share in enumerate(luma_weights(bands).tolist()))
        logs -= planes[0]
    xp.square(planes[:count], out=planes[count:])
    return planes


def _textures(xp: Array, planes: Array) -> tuple[Array, Array]:
    """How far the edges are parallel, and how far they are square to each other; then the rest."""
    cos, sin = planes[1:5:2], planes[2:5:2]
    return xp.sqrt(cos * cos + sin * sin) / (planes[0] + NOISE), planes[5:]


def _fits(xp: Array, matches: DomainMatches, weights: Array, most: int) -> Array:
    """The classes' mean error relative to the contrast, and each one's excess and richness."""
    errors, nearest, contrasts = matches
    relative = errors / (contrasts + 1)
    mean: Array = sum(relative) / len(relative)
    rich = richness(xp, errors, nearest, weights, most)
    return xp.concatenate([mean[None], relative - mean, rich])
