"""Retrieval: ranked matches for new items, and for a gallery's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, cycle, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.threads import handed_over
from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.resuming import Rows
from gpucomp.execution.rows import Spool
from gpucomp.io import tables
from gpucomp.io.files import PathLike, publish
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.io.tables.results import Result
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.graph import expansion, verification
from gpucomp.similarity.graph.candidates import nearest_rows, reranked
from gpucomp.similarity.local.geometry import Fits
from gpucomp.similarity.options import Options

_ROWS_AT_ONCE = 1 << 16
_PLACES = "verified", "in_query", "in_match", "partial", "indirect"


class Match(NamedTuple):
    query: str
    rank: int
    match: str
    score: float


@dataclass(frozen=True)
class Matches(Result):
    """Each query's best matches. Iterating gives one `Match` after another, ranked from 1.

    Attributes:
        indices: (queries, k) positions in `gallery.names`, the best first.
        scores: (queries, k) distances or similarities.
        fits: For each match, how the query maps onto it. None if no match was tried.
        by_paths: The flags of `indirect`, or None likewise.
    """

    queries: Gallery = field(repr=False)
    gallery: Gallery = field(repr=False)
    indices: np.ndarray
    scores: np.ndarray
    fits: Fits | None = field(default=None, repr=False)
    by_paths: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(cls, queries: Gallery, gallery: Gallery, arrays: Rows) -> Matches:
        """From indices and scores, and then any `indirect` and the fields of `fits`."""
        more = (Fits(*arrays[3:]), arrays[2]) if len(arrays) > 2 else (None, None)
        return cls(queries, gallery, arrays[0], arrays[1], *more)

    @property
    def verified(self) -> np.ndarray:
        """(queries, k): whether local features agree over much of the query or of its match."""
        return np.zeros(self.indices.shape, bool) if self.fits is None else self.fits.verified

    @property
    def partial(self) -> np.ndarray:
        """(queries, k): whether they agree only in a small part of both, such as a logo."""
        return np.zeros(self.indices.shape, bool) if self.fits is None else self.fits.partial

    @property
    def indirect(self) -> np.ndarray:
        """(queries, k): whether a match is not verified, but matches of matches lead to it."""
        return np.zeros(self.indices.shape, bool) if self.by_paths is None else self.by_paths

    @property
    def transforms(self) -> np.ndarray | None:
        """(queries, k, 3, 3) maps from a query to its match, where that is verified or partial.

        Coordinates run from 0 to 1 across each picture. Any other match has NaN.
        """
        fits = self.fits
        return fits and np.where(fits.matched[..., None, None], fits.transforms, np.nan)

    @property
    def regions(self) -> np.ndarray | None:
        """(queries, k, 2, 4): likewise, the boxes of what is shared, in the query and its match."""
        fits = self.fits
        return fits and np.where(fits.matched[..., None, None], fits.regions, np.nan)

    def __iter__(self) -> Iterator[Match]:
        parts = [(self.indices, self.scores)]
        return map(Match._make, _table(self.queries, self.gallery, parts, False).rows)

    def collections(self) -> dict[str, Collection]:
        return {"query": self.queries.collection, "match": self.gallery.collection}

    def table(self) -> tables.Table:
        parts = [(self.indices, self.scores, self.indirect, *(self.fits or ()))]
        return _table(self.queries, self.gallery, parts, self.fits is not None)


def _table(
    queries: Gallery, gallery: Gallery, parts: Iterable[Rows], verified: bool
) -> tables.Table:
    """The table of some `Matches`, whose arrays may come in `parts`."""
    asking = iter(queries.names)

    def rows_of(part: Rows) -> Iterator[tuple[Any, ...]]:
        count, k = part[0].shape
        name = gallery.names.__getitem__ if k * len(queries) > len(gallery) else gallery.name
        asked = chain.from_iterable(repeat(query, k) for query in islice(asking, count))
        matches, scores = map(name, part[0].ravel().tolist()), part[1].ravel().tolist()
        places = _places(Fits(*part[3:]), part[2]) if verified else ()
        return zip(asked, cycle(range(1, k + 1)), matches, scores, *places, strict=False)

    pieces = (
        tuple(array[span] for array in part)
        for part in parts
        for span in spans(len(part[0]), max(1, _ROWS_AT_ONCE // part[0].shape[1]))
    )
    header = (*Match._fields, *_PLACES) if verified else Match._fields
    return tables.Table(header, chain.from_iterable(map(rows_of, pieces)), ("query", "match"))


def _places(fits: Fits, indirect: np.ndarray) -> list[list[Any]]:
    """The `_PLACES` of each match."""
    matched, boxes = fits.matched.ravel().tolist(), []
    for side in (0, 1):
        cells = map(tables.BoxCell.of, fits.regions[fits.matched][:, side].tolist())
        boxes.append([next(cells) if sure else tables.BoxCell() for sure in matched])
    return [
        fits.verified.ravel().tolist(),
        *boxes,
        fits.partial.ravel().tolist(),
        indirect.ravel().tolist(),
    ]


def search(gallery: Items, queries: Items, k: int = 10, options: Options = Options()) -> Matches:
    """The k best matches in `gallery`, which may be an index, for each of `queries`.

    >>> found = search([b"le chat dort", b"the cat sleeps"], [b"the dog sleeps"], k=1)
    >>> found.indices.tolist()
    [[1]]
    """
    _check(k)
    with Comparison.open(gallery, queries, options, options.verifies, check=False) as comparison:
        found = matched(comparison, k)
        again = comparison.refreshed(found.indices)
        return matched(again, k) if again else found


def neighbors(
    gallery: Items,
    k: int = 10,
    options: Options = Options(),
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Matches:
    """Each item's k nearest other items.

    Args:
        output: A file to `save` them to. It is written as they are found. Finished tiles are
            kept beside it, so that the same call goes on from there after an interruption.
    """
    _check(k)
    source = find(gallery, options.reading).distinct()
    table = Guard(source.documents(), overwrite).table(output)
    with Comparison.resumable(source, options, table, k, local=options.verifies) as job:
        comparison, checkpoint = job
        if table is None or checkpoint is None:
            return matched(comparison, k)
        items, verifies, spool = comparison.gallery, comparison.verifies, Spool(comparison.runtime)
        parts = map(spool.append, _matched(comparison, k, checkpoint))
        draft = checkpoint.folder / f"table{table.suffix}"  # So that a kill leaves no stray file.
        try:
            handed_over(parts, lambda own: _table(items, items, own, verifies).write(draft))
            publish(draft, table)
        finally:
            draft.unlink(missing_ok=True)
        return Matches.of(items, items, spool.filled())


def _check(k: int) -> None:
    if k < 1:
        raise InputError(f"k must be 1 or more, not {k}")


def matched(comparison: Comparison, k: int) -> Matches:
    """As `ranked`, but with verified matches first if the options and the gallery allow it."""
    found = Spool(comparison.runtime).filled(_matched(comparison, k, None))
    return Matches.of(comparison.queries, comparison.gallery, found)


def ranked(comparison: Comparison, k: int, checkpoint: Checkpoint | None = None) -> Matches:
    """The best k by the method alone, or as many as the gallery has."""
    found = Spool(comparison.runtime).filled(_ranked(comparison, k, checkpoint))
    return Matches.of(comparison.queries, comparison.gallery, found)


def _matched(comparison: Comparison, k: int, checkpoint: Checkpoint | None) -> Iterator[Rows]:
    """The arrays of `matched`, for one chunk of the queries after another."""
    if not comparison.verifies:
        return _ranked(comparison, k, checkpoint)
    near = ranked(comparison, max(k, verification.LOOK_ALIKES), checkpoint).indices
    parts = expansion.rankings(comparison, near, min(k, near.shape[1]), checkpoint)
    method = comparison.gallery.method
    return ((rows, method.scores(costs), indirect, *fits) for rows, costs, indirect, fits in parts)


def _ranked(comparison: Comparison, k: int, checkpoint: Checkpoint | None) -> Iterator[Rows]:
    gallery, options = comparison.gallery, comparison.options
    if not (most := len(gallery) - comparison.within):
        raise InputError(f"{gallery.name(0)} is the only item, so it has no neighbours")
    if not options.rerank:
        found = nearest_rows(comparison, min(k, most), checkpoint)
        return ((rows, gallery.method.scores(costs)) for rows, costs in found)
    found = nearest_rows(comparison, min(max(k, options.candidates), most), checkpoint)
    parts = reranked(comparison, Spool(comparison.runtime).filled(found)[0], checkpoint)
    return ((rows[:, :k], scores[:, :k]) for rows, scores in parts)
