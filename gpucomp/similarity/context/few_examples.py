"""Making the most of a small gallery of images.

Each example is joined by altered copies of itself, and every picture is described by its invariants
as well as its signature. Which copies help depends on how the pictures were taken, so the kind is
chosen by leaving each example out, with its copies, and labelling it from the rest.
"""

from __future__ import annotations

import logging
import math
import zlib
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.context import Contexts
from gpucomp.backends.context.signature import IMAGES
from gpucomp.execution import Runtime
from gpucomp.execution.rows import ALL, Collector
from gpucomp.io import images
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.block import Block
from gpucomp.similarity.context import invariants, ridge
from gpucomp.similarity.context.augmentation import AUGMENTATIONS
from gpucomp.similarity.context.space import MEAN_SQUARE, Space, signature_scales
from gpucomp.similarity.describing import describe
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.votes import LISTED, calibrated, log_losses

log = logging.getLogger(__name__)

#: A gallery of more examples is left as it is.
MOST_EXAMPLES = 512
#: The width of a view: a signature, and then the invariants.
WIDTH = IMAGES.width + invariants.WIDTH

_MOST_PIXELS = 320_000  # A larger picture is halved. 640 × 480 stays whole.
_LEAST_SIDE = 16
_SIZED = 5  # How many examples are read to learn their size.
_INVARIANT_SHARE = 0.5
_GOOD_ENOUGH = 0.05  # At this loss, no further kind of copies is tried.
# The usual number of copies of each example, as far as the totals for a gallery allow.
_MOST_COPIES, _LEAST_COPIES = 8, 2
_TOTAL_COPIES, _TOTAL_PIXELS = 1024, 200e6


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
    return max(map(min, _some_shapes(gallery))) >= _LEAST_SIDE


def augmented(gallery: Gallery, classes: np.ndarray, kind: str, runtime: Runtime) -> Augmented:
    """The gallery with copies of one `kind`, or for `auto` of the kind that labels it best."""

    def of_kind(kind: str) -> Augmented:  # Kept, as the copies outlast a change of labels.
        return gallery.derived(("copies", kind), partial(_with_copies, gallery, kind, runtime))

    if kind != "auto":
        return of_kind(kind)
    if np.bincount(classes).max() == 1:  # A class that is left out cannot be found.
        return of_kind(next(iter(AUGMENTATIONS)))
    losses: dict[Augmented, float] = {}
    for examples in map(of_kind, AUGMENTATIONS):
        losses[examples] = loss = _left_out_loss(examples, classes, runtime.backend)
        log.debug("with %s copies, the left-out loss is %.3f", examples.kind, loss)
        if loss < _GOOD_ENOUGH:
            break
    return min(losses, key=losses.__getitem__)


def _with_copies(gallery: Gallery, kind: str, runtime: Runtime) -> Augmented:
    pictures = gallery.collection.subset(gallery.positions)
    pixels = len(gallery) * np.mean([height * width for height, width in _some_shapes(gallery)])
    affordable = min(_TOTAL_COPIES / len(gallery), _TOTAL_PIXELS / pixels)
    copies = int(AUGMENTATIONS[kind].effort * np.clip(affordable, _LEAST_COPIES, _MOST_COPIES))
    batches = describe(pictures, None, runtime, partial(_views, kind, copies))
    return Augmented(kind, np.stack([views for batch in batches for views in batch.more]))


def _some_shapes(gallery: Gallery) -> list[tuple[int, ...]]:
    pictures, positions = gallery.collection, gallery.positions[:: -(-len(gallery) // _SIZED)]
    return [pictures.read(at, _most_pixels(pictures)).shape[:2] for at in positions.tolist()]


def _left_out_loss(examples: Augmented, classes: np.ndarray, backend: Backend) -> float:
    """The mean log loss. Among few examples it tells more than the count of mistakes does."""
    votes = ridge.left_out(examples.space.on(backend), examples.block, classes, LISTED, backend)
    has_classmates = np.bincount(classes)[classes] > 1
    votes, truth = votes[has_classmates], classes[has_classmates]
    return float(log_losses(votes, truth, calibrated(votes, truth, ridge.TEMPERATURE)).mean())


def views_of(queries: Gallery, runtime: Runtime) -> Block:
    """A view of each query as it is. The queries are read again."""
    collector = Collector(runtime, len(queries))
    pictures = queries.collection.subset(queries.positions)
    for batch in describe(pictures, None, runtime, partial(_views, None, 0)):
        collector.append(np.concatenate(batch.more))
    return Block(collector.store(), ALL)


def _most_pixels(pictures: Collection) -> float:
    return math.inf if pictures.reading.full_size else _MOST_PIXELS


def _views(kind: str | None, copies: int, pictures: Collection, batch: Batch) -> list[np.ndarray]:
    """For each picture, the (1 + copies, `WIDTH`) views. A picture seeds its own copies."""
    host, found = Backend(), []
    for item in batch.items:
        pixels = host.upload(images.reduced(host.download(item), _most_pixels(pictures)))
        shown = [pixels]
        if kind is not None:
            shown += AUGMENTATIONS[kind].copies(pixels, copies, zlib.crc32(pixels.data))
        statistics = [invariants.describe(view) for view in shown]
        found.append(np.hstack([host.use(Contexts).sign_images(shown), statistics]))
    return found
