"""The two passes over an archive: for identical bytes, and for local features."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint, Runtime, as_loaded
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import Rows, resumed
from gpucomp.io.identical import twin_hashes
from gpucomp.io.items import Batch, Collection, report_skipped
from gpucomp.similarity.comparison import opened
from gpucomp.similarity.copies.archive import Archive, Picture, Recent
from gpucomp.similarity.gallery import Gallery, Saved, kept_features
from gpucomp.similarity.gallery.describing import Extras, describe
from gpucomp.similarity.local import features
from gpucomp.similarity.local.inverted import FOR_COPIES
from gpucomp.similarity.local.matching import Matcher
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.nearest.structures import updated

#: An item is tried as a copy if it has this share of the best candidate's votes, and this many.
#: Of 679 edited copies the weakest had 0.76 votes. Nine in ten other candidates had under 0.65.
MIN_VOTE_SHARE, MIN_VOTES = 0.06, 0.6


def contents(archives: Sequence[Archive], runtime: Runtime) -> list[dict[int, str]]:
    """For each archive, hashes that are equal for identical items. A file with no twin has none."""

    def mapped(function: Callable[[Any], Any], values: list[Any]) -> Iterator[Any]:
        return runtime.on_host().map(as_loaded, values, "hashing", load=function, local=True)

    files = {(own, at): file for own in archives for at, file in enumerate(own.files())}
    known = {(own, at): facts for own, at in files if (facts := own.known_content(at))}
    hashes = twin_hashes({key: file for key, file in files.items() if file}, mapped, known)
    arrays = [key for key, file in files.items() if not file]
    hashes.update(zip(arrays, mapped(lambda key: key[0].array_hash(key[1]), arrays), strict=True))
    return [
        {at: key for at in range(len(own)) if (key := hashes.get((own, at)))} for own in archives
    ]


class Described(NamedTuple):
    """Each item's features, and the unreadable items.

    Attributes:
        gallery: That of an index, with `rows` giving the row that has each item's features, or −1.
    """

    values: Sequence[bytes]
    skipped: set[int]
    gallery: Gallery | None
    rows: np.ndarray

    def matcher(self, runtime: Runtime) -> Matcher:
        """Its inverted file is made from the index's own, as far as that goes."""
        saved = self.gallery.saved if self.gallery else Saved()
        if self.gallery and not np.array_equal(self.rows, np.arange(len(self.gallery))):
            saved = saved.renumbered(self.rows, len(self.gallery))
        inverted = updated(saved, self.values, runtime)
        return Matcher(inverted, self.values, FOR_COPIES, MIN_VOTE_SHARE, MIN_VOTES)


def described(
    archive: Archive,
    wanted: np.ndarray,
    runtime: Runtime,
    checkpoint: Checkpoint | None,
    step: str = "features",
) -> Described:
    """An item's features are empty unless it is a picture and is `wanted`.

    Args:
        step: Its name in the `checkpoint`.
    """
    wanted, rows, gallery = wanted & archive.are_pictures, np.full(len(archive), -1), None
    stored: Sequence[bytes] = ()
    if (indexed := archive.indexed) and wanted.any():
        gallery = opened(indexed, Context("context", 0, are_images=True), runtime, check=False)
        stored, row_of = gallery.features(runtime), np.full(len(indexed), -1)
        row_of[gallery.positions] = [row if value else -1 for row, value in enumerate(stored)]
        rows = np.where(wanted, row_of[archive.rows], -1)
        wanted &= [source is not None for source in archive.items.sources]
    missing, reasons = np.flatnonzero(wanted & (rows < 0)), []
    places, count = np.full(len(archive), -1), itertools.count()
    describer = partial(_describe, archive.recent)

    def run(todo: Any) -> Iterator[Rows]:
        items = archive.items.subset(todo, may_skip=True)
        for batch in describe(items, None, runtime, describer, features.READ_PIXELS):
            sizes, joined = np.array(list(map(len, batch.extras)), int), b"".join(batch.extras)
            yield (
                todo[batch.positions],
                np.array(batch.skipped, str),
                sizes,
                np.frombuffer(joined, np.uint8),
            )

    def values() -> Iterator[bytes]:
        parts = resumed(checkpoint, step, missing, run, lambda part: len(part[0]) + len(part[1]))
        for positions, skipped, sizes, joined in parts:
            reasons.extend(skipped.tolist())
            for at, value in zip(positions, np.split(joined, sizes.cumsum()), strict=False):
                places[at] = next(count)
                yield value.tobytes()

    fresh = kept_features(values(), runtime)
    report_skipped(reasons, len(archive))

    def value(at: int) -> bytes:
        return stored[rows[at]] if rows[at] >= 0 else fresh[places[at]] if places[at] >= 0 else b""

    unreadable = set(missing[places[missing] < 0].tolist())
    return Described(Mapped(value, range(len(archive))), unreadable, gallery, rows)


def _describe(recent: Recent, items: Collection, batch: Batch) -> Extras:
    """The pictures are kept for a while, since their copies will be checked against them."""
    pixels = list(map(Backend().download, batch.items))
    pictures = list(map(Picture.awaiting, pixels))

    def keep(at: int, working: np.ndarray) -> None:
        recent.put(items.names[int(batch.positions[at])], pictures[at](working))

    greys = [features.prepared(own, features.COARSE) for own in pixels]
    return partial(features.detect, greys, keep=keep)
