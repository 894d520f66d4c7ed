"""The two passes over an archive: for identical bytes, and for local features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local.detection import WorkingCopies
from gpucomp.errors import UnreadableError
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.execution.blobs import Blobs
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import Rows, resumed
from gpucomp.io.items import report_skipped
from gpucomp.similarity.copies.archive import Archive, Picture
from gpucomp.similarity.local import features
from gpucomp.similarity.local.inverted import FOR_COPIES, InvertedFile
from gpucomp.similarity.local.matching import Matcher
from gpucomp.similarity.nearest.structures import updated

_FEATURE_SHARE = 0.2  # Of the memory budget.
# Of 679 edited copies the weakest had 0.76 votes. Nine in ten other candidates had under 0.65.
_MIN_VOTE_SHARE, _MIN_VOTES = 0.06, 0.6


def tiles_of(positions: np.ndarray, most: int) -> list[np.ndarray]:
    """Small jobs have small tiles, so that every thread gets some."""
    return [positions[span] for span in spans(len(positions), min(most, len(positions) // 64 + 1))]


def contents(archives: Sequence[Archive], runtime: Runtime) -> list[dict[int, str]]:
    """For each archive, the hashes of the items that might have an identical twin in any.

    A file is read only if another has its size. Empty files are copies of nothing.
    """
    sizes = [list(map(archive.size, range(len(archive)))) for archive in archives]
    counts = Counter(size for own in sizes for size in own)
    found = []
    for archive, own in zip(archives, sizes, strict=True):
        wanted = np.flatnonzero([size != 0 and counts[size] > 1 for size in own])
        tiles = tiles_of(wanted, 64)
        parts = runtime.on_host().map(partial(_hashes, archive), tiles, "hashing", local=True)
        found.append({at: value for part in parts for at, value in part if value})
    return found


def _hashes(archive: Archive, backend: Backend, tile: np.ndarray) -> list[tuple[int, str]]:
    return [(position, archive.content(position)) for position in tile.tolist()]


class Described(NamedTuple):
    """Each item's features, and the index's entry that had them or −1; and the unreadable items."""

    values: Sequence[bytes]
    rows: np.ndarray
    skipped: set[int]


def described(
    archive: Archive,
    wanted: np.ndarray,
    runtime: Runtime,
    checkpoint: Checkpoint | None,
    as_queries: bool = False,
) -> Described:
    """An item's features are empty unless it is a picture and is `wanted`."""
    wanted, rows = wanted & archive.are_pictures, np.full(len(archive), -1)
    stored = Blobs.blank(0)
    if archive.indexed is not None and archive.rows is not None:
        stored = archive.indexed.contents.features
        rows = np.where(wanted & (stored.places[archive.rows, 1] > 0), archive.rows, -1)
    missing = np.flatnonzero(wanted & (rows < 0))
    if archive.indexed is not None:
        missing = missing[[archive.items.sources[at] is not None for at in missing.tolist()]]
    work = partial(_describe, archive, as_queries, runtime.host_memory / 2)
    run = partial(runtime.on_host().map, work, label="reading")
    skipped: dict[int, str] = {}

    def values() -> Iterator[bytes]:
        name = "queries" if as_queries else "features"
        for sizes, joined, unread, reasons in resumed(checkpoint, name, tiles_of(missing, 16), run):
            skipped.update(zip(unread.tolist(), reasons.tolist(), strict=True))
            yield from (part.tobytes() for part in np.split(joined, sizes.cumsum()[:-1]))

    fresh = Blobs.of(values(), int(_FEATURE_SHARE * runtime.host_memory))
    report_skipped(list(skipped.values()), len(archive))
    places = np.full(len(archive), -1)
    places[missing] = np.arange(len(missing))

    def value(at: int) -> bytes:
        return stored[rows[at]] if rows[at] >= 0 else fresh[places[at]] if places[at] >= 0 else b""

    return Described(Mapped(value, range(len(archive))), rows, set(skipped))


def _describe(
    archive: Archive, as_queries: bool, memory: float, backend: Backend, tile: np.ndarray
) -> Rows:
    items, skipped = archive.items, {}
    pictures: list[WorkingCopies | None] = []
    detail = features.STORED._replace(thumbnails=True) if as_queries else features.COARSE
    for position in tile.tolist():
        try:
            pixels = items.read(position, features.READ_PIXELS, memory)
        except UnreadableError as error:
            if items.reading.strict or (archive.file(position) or "") not in items.skippable:
                raise
            pictures.append(None)
            skipped[position] = str(error)
            continue
        pictures.append(copies := features.prepared(pixels, detail))
        archive.recent.put(position, Picture.of(pixels, copies and copies.coarse))
    values = features.detect(pictures, backend)
    joined = np.frombuffer(b"".join(values), np.uint8)
    unread = np.array(list(skipped), int), np.array(list(skipped.values()), str)
    return np.array(list(map(len, values))), joined, *unread


def matcher(archive: Archive, found: Described, runtime: Runtime) -> Matcher:
    """Its inverted file is made from the index's own, as far as that goes."""
    values, rows, _ = found
    if archive.indexed is None:
        return Matcher(
            InvertedFile.of(values, runtime.backend),
            values,
            FOR_COPIES,
            _MIN_VOTE_SHARE,
            _MIN_VOTES,
        )
    saved, count = archive.indexed.contents.saved, len(archive.indexed.contents.entries)
    if not np.array_equal(rows, np.arange(count)):
        saved = saved.renumbered(rows, count)
    return Matcher(
        updated(saved, values, runtime.backend), values, FOR_COPIES, _MIN_VOTE_SHARE, _MIN_VOTES
    )
