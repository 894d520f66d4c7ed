"""One pair in detail."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.context import symbols
from gpucomp.backends.context.signature import FULL_SCALE, SMOOTHING
from gpucomp.errors import InputError
from gpucomp.io.images import describe
from gpucomp.io.items import Collection, Items
from gpucomp.similarity import methods
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.local.features import is_thumbnail
from gpucomp.similarity.methods.compressors import Compressor
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.options import Options

#: Finding the symbols takes about 70 bytes a pixel.
MOST_PIXELS = 26_000_000
#: The map of a larger image holds the means over boxes of its pixels.
LONGEST_SIDE = 1024

_LINES_AT_ONCE = 256


class Pair(NamedTuple):
    """Two items compared.

    Attributes:
        sizes: For a compressor, the bits of `a`, `b` and their join `ab`. For the context coder,
            the bits a sample of `a` and `b` under their own models, and of `a|b` and `b|a` under
            each other's. Empty for the other methods.
        items: The two items as they were read.
    """

    names: list[str]
    method: str
    sizes: dict[str, float]
    similarity: float
    distance: float
    items: list[np.ndarray]

    def match(self) -> str | None:
        """In words, how one image lies in the other, if they match. Thumbnails never do."""
        if self.items[0].ndim == 1 or all(map(is_thumbnail, self.items)):
            return None
        from gpucomp.similarity.copies.alignment import align

        if (found := align(self.items[0], self.items[1])) is None:
            return None
        if found.partial:
            return "partial: the two share only a small part"
        return f"verified, a copy: {found.edit}" if found.edit else "verified, another view"


def compare(a: Items, b: Items, options: Options = Options()) -> Pair:
    """The sizes, the similarity and the distance of two items.

    >>> pair = compare(b"the cat sleeps", b"the cat sits", Options("gzip"))
    >>> pair.similarity == pair.sizes["a"] + pair.sizes["b"] - pair.sizes["ab"]
    True
    """
    both = Collection.of([a, b], replace(options.reading, strict=True))
    if len(both) != 2:
        raise InputError(f"compare takes two items, not {len(both)}; for folders, use matrix")
    with Comparison.open(both, None, options) as comparison:
        gallery, backend = comparison.gallery, comparison.runtime.backend
        scores = {}
        for measure in ("similarity", "distance"):
            method = replace(gallery.method, measure=measure)
            cost = method.paired(backend, gallery.block(slice(0, 1)), gallery.block(slice(1, 2)))
            scores[measure] = float(method.scores(backend.download(cost))[0, 0])
        signatures = gallery.block(slice(0, 2)).signatures(Backend())
    sizes: dict[str, float] = {}
    if isinstance(method, Compressor):
        first, second = method.sizes(signatures, signatures[::-1]).tolist()
        sizes = {"a": first, "b": second, "ab": first + second - round(scores["similarity"])}
    elif isinstance(method, Context):
        weights = method.specification.spread(method.specification.weights)
        bits = (np.square(signatures / FULL_SCALE) * weights) @ code_lengths(signatures, method).T
        (own_a, a_given_b), (b_given_a, own_b) = bits.tolist()
        sizes = {"a": own_a, "b": own_b, "a|b": a_given_b, "b|a": b_given_a}
    items = [both.read(position, method.max_pixels(both)) for position in (0, 1)]
    name = method.name if options.verifies else options.method
    return Pair(list(both.names), name, sizes, **scores, items=items)


def code_lengths(signatures: np.ndarray, method: Context) -> np.ndarray:
    """The bits that each symbol costs under the model of each signature."""
    totals = method.specification.spread(1 + SMOOTHING * np.diff(method.specification.starts))
    return -np.log2((np.square(signatures / FULL_SCALE) + SMOOTHING) / totals)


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
    lengths = code_lengths(method.compute_signatures(Backend(), pair.items, pair.names), method)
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
