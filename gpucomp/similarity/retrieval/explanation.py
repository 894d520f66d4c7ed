"""Why two images match: where each costs more bits under the other's model than under its own."""

from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.context import symbols
from gpucomp.errors import InputError
from gpucomp.io.images import describe
from gpucomp.similarity import methods
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.retrieval.pair import Pair, code_lengths

#: Finding the symbols takes about 70 bytes a pixel.
MOST_PIXELS = 26_000_000
#: The map of a larger image holds the means over boxes of its pixels.
LONGEST_SIDE = 1024

_LINES_AT_ONCE = 256


class Costs(NamedTuple):
    """Maps of one image in bits a sample, both of the same (height, width).

    Attributes:
        own: Each pixel's cost under the image's own model. Its mean is the pair's size `a`.
        other: The cost under the other image's model. Its mean is the pair's size `a|b`.
    """

    own: np.ndarray
    other: np.ndarray

    @property
    def extra(self) -> np.ndarray:
        """The means of the two images' extra bits add up to their distance."""
        return self.other - self.own


def explain(pair: Pair) -> list[Costs]:
    """The costs of each of two images that the context method has compared.

    >>> from gpucomp.io.samples import photograph
    >>> from gpucomp.similarity import compare
    >>> pair = compare(photograph("brick"), photograph("grass"))
    >>> brick, grass = explain(pair)
    >>> bool(np.isclose(brick.extra.mean() + grass.extra.mean(), pair.distance, rtol=1e-3))
    True
    """
    method = methods.named(pair.method)
    if not isinstance(method, Context):
        raise InputError(
            f"{method.name} gives no cost for each pixel; only the context method can be mapped"
        )
    for name, item in zip(pair.names, pair.items, strict=True):
        if item.ndim == 1:
            raise InputError(f"{name}: not read as an image, so it has no pixels to map")
        if item.shape[0] * item.shape[1] > MOST_PIXELS:
            raise InputError(
                f"{name}: {describe(item)} is over the {MOST_PIXELS:,} pixels that can be mapped; "
                "give `resize`"
            )
    lengths = code_lengths(method.sign(Backend(), pair.items, pair.names), method)
    return [_costs(pair.items[0], lengths, method), _costs(pair.items[1], lengths[::-1], method)]


def _costs(image: np.ndarray, lengths: np.ndarray, method: Context) -> Costs:
    """`lengths` has the bits of each symbol under the image's own model, then under the other's."""
    scale = min(1, LONGEST_SIDE / max(image.shape[:2]))
    height, width = (max(1, round(scale * extent)) for extent in image.shape[:2])
    maps = np.zeros((2, height, width))
    planes = symbols.of_image(np, image)
    for plane, weight, start in zip(
        planes, method.specification.weights, method.specification.starts, strict=False
    ):
        for total, bits in zip(maps, lengths[:, start:], strict=True):
            total += weight * _resampled(_resampled(bits[plane], width).T, height).T
    return Costs(*maps.astype(np.float32))


def _resampled(lines: np.ndarray, length: int) -> np.ndarray:
    """Each line as the means over `length` equal stretches of it, which keeps its own mean."""
    extent = lines.shape[1]
    cuts = np.arange(length + 1) * extent / length
    cells = np.minimum(cuts.astype(int), extent - 1)
    parts = []
    for block in np.split(lines, range(_LINES_AT_ONCE, len(lines), _LINES_AT_ONCE)):
        integral = block.cumsum(axis=1, dtype=float)[:, cells]
        integral -= block[:, cells] * (cells + 1 - cuts)
        parts.append(np.diff(integral) * length / extent)
    return np.concatenate(parts)
