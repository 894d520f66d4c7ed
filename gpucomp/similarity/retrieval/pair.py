"""One pair in detail."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.context.signature import FULL_SCALE, SMOOTHING
from gpucomp.errors import InputError
from gpucomp.io.items import Collection, Items
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.local.features import is_thumbnail
from gpucomp.similarity.methods.compressors import Compressor
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.options import Options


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
        """In words, how one image lies in the other, if that is verified. Thumbnails never are."""
        if self.items[0].ndim == 1 or all(map(is_thumbnail, self.items)):
            return None
        from gpucomp.similarity.copies.alignment import align

        if (found := align(self.items[0], self.items[1])) is None:
            return None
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
