"""Few-shot classification: data augmentation for a small gallery of images.

Each example is joined by altered copies of itself, and every picture is described by its invariants
as well as its signature. Which copies help depends on how the pictures were taken, so the kind is
chosen by leaving each example out, with its copies, and labelling it from the rest.
"""

from __future__ import annotations

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.context import Contexts
from gpucomp.backends.context.signature import IMAGES
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.execution.rows import ALL, Collector
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.classification import invariants, ridge
from gpucomp.similarity.classification.augmentation import AUGMENTATIONS
from gpucomp.similarity.classification.ridge import MEAN_SQUARE, Space, signature_scales
from gpucomp.similarity.classification.scores import LABEL_NOISE, LISTED, fit_temperature
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.gallery.describing import Extras, describe
from gpucomp.similarity.methods.block import Block

log = logging.getLogger(__name__)

#: A gallery of more examples is left as it is.
MOST_EXAMPLES = 512
#: The width of a view: a signature, and then the invariants.
WIDTH = IMAGES.width + invariants.WIDTH

_MOST_PIXELS = 320_000  # A larger picture is halved. 640 × 480 stays whole.
_LEAST_SIDE = 16
_BATCH_BYTES = 4 << 20
_SIZED = 5  # How many examples are read to learn their size.
_INVARIANT_SHARE = 0.5


class CopyBudget(NamedTuple):
    """The usual number of copies of each example, as far as the totals for a gallery allow."""

    least: int = 2
    most: int = 8
    total_copies: int = 1024
    total_pixels: float = 200e6
    trial_share: float = 1 / 8  # Of those totals, which is enough to tell the kinds apart.


BUDGET = CopyBudget()


@dataclass(frozen=True, eq=False)
class Augmented:
    """A gallery's examples with their copies.

    Attributes:
        kind: One of `AUGMENTATIONS`.
        views: (examples, 1 + copies, `WIDTH`) uint16. An example's first view is itself.
    """

    kind: str
    views: np.ndarray

    @property
    def block(self) -> Block:
        return Block(self.views.reshape(-1, WIDTH), ALL)

    @cached_property
    def space(self) -> Space:
        """Its tables are weighted by the examples alone, so that all kinds of copies compare."""
        signatures, statistics = np.hsplit(self.views[:, 0], [IMAGES.width])
        scales = np.concatenate(
            [
                math.sqrt(1 - _INVARIANT_SHARE) * signature_scales(signatures, IMAGES),
                math.sqrt(_INVARIANT_SHARE * MEAN_SQUARE) * invariants.scales(statistics),
            ]
        )
        return Space.spanning(self.block, self.views[:, 0].mean(axis=0), scales, Backend())


def suits(gallery: Gallery) -> bool:
    """Whether this is a small gallery of pictures that are large enough to turn."""
    if not gallery.collection.are_images or len(gallery) > MOST_EXAMPLES:
        return False
    return _some_shapes(gallery).min(axis=1).max() >= _LEAST_SIDE


def augmented(gallery: Gallery, classes: np.ndarray, kind: str, runtime: Runtime) -> Augmented:
    """The gallery with copies of one `kind`, or for `auto` of the kind that labels it best."""
    pixels = _some_shapes(gallery).prod(axis=1).mean()
    affordable = min(BUDGET.total_copies, BUDGET.total_pixels / pixels) / len(gallery)
    if kind == "auto" and np.bincount(classes).max() == 1:  # No class could be found again.
        kind = next(iter(AUGMENTATIONS))
    elif kind == "auto":
        few = int(np.clip(BUDGET.trial_share * affordable, 1, BUDGET.most / 2))
        trials = _with_copies(gallery, tuple(AUGMENTATIONS), few, runtime)
        losses = {each.kind: _left_out_loss(each, classes, runtime.backend) for each in trials}
        log.debug("the left-out losses are %s", losses)
        kind = min(losses, key=losses.__getitem__)
    usual = float(np.clip(affordable, BUDGET.least, BUDGET.most))
    return _with_copies(gallery, (kind,), usual, runtime)[0]


def _with_copies(
    gallery: Gallery, kinds: Sequence[str], usual: float, runtime: Runtime
) -> list[Augmented]:
    """The gallery with each kind of copies, from one pass over its files."""
    counts = {kind: int(AUGMENTATIONS[kind].multiplier * usual) for kind in kinds}
    views = np.concatenate(list(_views(gallery, counts, runtime)))
    own, *copies = np.split(views, np.cumsum([1, *counts.values()])[:-1], axis=1)
    return [Augmented(k, np.hstack([own, part])) for k, part in zip(kinds, copies, strict=True)]


def _some_shapes(gallery: Gallery) -> np.ndarray:
    """The heights and widths of a few examples."""
    pictures, positions = gallery.collection, gallery.positions[:: -(-len(gallery) // _SIZED)]
    shapes = (pictures.read(at, _most_pixels(pictures)).shape[:2] for at in positions.tolist())
    return gallery.derived("some shapes", lambda: np.array(list(shapes)))


def _left_out_loss(examples: Augmented, classes: np.ndarray, backend: Backend) -> float:
    """The mean log loss. Among few examples it tells more than the count of mistakes does."""
    votes = ridge.leave_one_out(
        examples.space.on(backend), examples.block, classes, LISTED, backend
    )
    has_positives = np.bincount(classes)[classes] > 1
    votes, truth = votes[has_positives], classes[has_positives]
    temperature = fit_temperature(votes, truth, ridge.TEMPERATURE)
    return float(votes.logits(truth).log_losses(temperature, LABEL_NOISE).mean())


def views_of(queries: Gallery, runtime: Runtime) -> Block:
    """A view of each query as it is. The queries are read again, once."""

    def read() -> Block:
        collector = Collector(runtime, len(queries))
        for views in _views(queries, {}, runtime):
            collector.append(views[:, 0])
        return Block(collector.store(), ALL)

    return queries.derived(f"views on {type(runtime.backend)}", read)


def _most_pixels(pictures: Collection) -> float:
    return math.inf if pictures.reading.full_size else _MOST_PIXELS


def _views(items: Gallery, counts: dict[str, int], runtime: Runtime) -> Iterator[np.ndarray]:
    """(items, 1 + copies, `WIDTH`) for some items at a time, given the count of each kind."""
    pictures = items.collection.subset(items.positions)
    describer = partial(_describe_views, counts)
    for batch in describe(
        pictures, None, runtime, describer, _most_pixels(pictures), feeders=runtime.threads
    ):
        yield np.array(batch.extras)


def _describe_views(counts: dict[str, int], pictures: Collection, batch: Batch) -> Extras:
    return partial(_compute_views, counts, list(map(Backend().upload, batch.items)))


def _compute_views(
    counts: dict[str, int], originals: list[np.ndarray], backend: Backend
) -> list[np.ndarray]:
    """A picture seeds its own copies. Only a batch of them is held at once."""

    def views(pixels: np.ndarray) -> Iterator[np.ndarray]:
        yield pixels
        for kind, count in counts.items():
            yield from AUGMENTATIONS[kind].copies(pixels, count, zlib.crc32(pixels.data))

    each, found = 1 + sum(counts.values()), []
    largest = max((pixels.nbytes for pixels in originals), default=1)
    at_once = fitting(_BATCH_BYTES, each * largest, len(originals))
    for span in spans(len(originals), at_once):
        shown = [view for pixels in originals[span] for view in views(pixels)]
        signatures = backend.use(Contexts).image_signatures(shown)
        statistics = invariants.describe(shown)  # Meanwhile a GPU counts.
        found += list(
            np.hstack([backend.download(signatures), statistics]).reshape(-1, each, WIDTH)
        )
    return found
