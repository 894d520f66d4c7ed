"""The two passes over an archive: for identical bytes, and for local features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import UnreadableError
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.execution.blobs import Blobs
from gpucomp.execution.resuming import Rows, resumed
from gpucomp.io.items import report_skipped
from gpucomp.similarity.copies.archive import Archive, Picture
from gpucomp.similarity.local import features
from gpucomp.similarity.local.inverted import InvertedFile
from gpucomp.similarity.structures import updated

_FEATURE_SHARE = 0.2  # Of the memory budget.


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


def described(
    archive: Archive,
    wanted: np.ndarray,
    runtime: Runtime,
    checkpoint: Checkpoint | None,
    as_queries: bool = False,
) -> tuple[Sequence[bytes], np.ndarray]:
    """The features of every item, which are empty unless it is a picture and is `wanted`.

    Also gives the entry of the archive's index from which each item's were taken, or −1.
    """
    wanted, rows = wanted & archive.are_pictures, np.full(len(archive), -1)
    stored = Blobs.of([b""], 0)
    if archive.indexed is not None and archive.rows is not None:
        stored = archive.indexed.contents.features
        rows = np.where(wanted & (stored.places[archive.rows, 1] > 0), archive.rows, -1)
    missing = np.flatnonzero(wanted & (rows < 0))
    if archive.indexed is not None:
        missing = missing[[archive.items.sources[at] is not None for at in missing.tolist()]]
    work = partial(_describe, archive, as_queries, runtime.host_memory / 2)
    run = partial(runtime.on_host().map, work, label="reading")
    skipped: list[str] = []

    def values() -> Iterator[bytes]:
        name = "queries" if as_queries else "features"
        for sizes, joined, reasons in resumed(checkpoint, name, tiles_of(missing, 16), run):
            skipped.extend(reasons.tolist())
            yield from (part.tobytes() for part in np.split(joined, sizes.cumsum()[:-1]))

    fresh = Blobs.of(values(), int(_FEATURE_SHARE * runtime.host_memory))
    report_skipped(skipped, len(archive))
    places = np.full(len(archive), -1)
    places[missing] = np.arange(len(missing))
    return _Merged((stored, rows), (fresh, places)), rows


def _describe(
    archive: Archive, as_queries: bool, memory: float, backend: Backend, tile: np.ndarray
) -> Rows:
    items, values, skipped = archive.items, [], []
    for position in tile.tolist():
        try:
            pixels = archive.pixels(position, memory)
        except UnreadableError as error:
            if items.reading.strict or (archive.file(position) or "") not in items.skippable:
                raise
            values.append(b"")
            skipped.append(str(error))
            continue
        working = features.working_copy(pixels)
        values.append(
            features.describe_query(pixels, working) if as_queries else features.detect(working)
        )
        archive.recent.put(position, Picture.of(pixels, working))
    joined = np.frombuffer(b"".join(values), np.uint8)
    return np.array(list(map(len, values))), joined, np.array(skipped, str)


class _Merged(Sequence[bytes]):
    """Values from several sources, each with every item's place in it or −1."""

    def __init__(self, *sources: tuple[Sequence[bytes], np.ndarray]) -> None:
        self.sources = sources

    def __len__(self) -> int:
        return len(self.sources[0][1])

    def __getitem__(self, at: Any) -> Any:
        return next((values[places[at]] for values, places in self.sources if places[at] >= 0), b"")


def inverted_file(
    archive: Archive, values: Sequence[bytes], rows: np.ndarray, backend: Backend
) -> InvertedFile:
    """That of the `described` items, made from the index's own as far as it goes."""
    if archive.indexed is None:
        return InvertedFile.of(values, backend)
    stored = archive.indexed.contents
    rows_now = np.full(len(stored.entries), -1)
    rows_now[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    unchanged = np.array_equal(rows_now, np.arange(len(values)))
    return updated(
        stored.saved if unchanged else stored.saved.renumbered(rows_now), values, backend
    )
