"""Retrieval: ranked matches for new items, and for a gallery's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import chain, cycle, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.topk import Nearest, Spool
from gpucomp.io import tables
from gpucomp.io.files import Output, PathLike, publish
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.io.results import Result
from gpucomp.similarity import methods, nearest, verification
from gpucomp.similarity.candidates import nearest_rows
from gpucomp.similarity.comparison import Comparison, find, runtime_for
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local import geometry
from gpucomp.similarity.options import Options

_PATHS = "query", "match"
_ROWS_AT_ONCE = 1 << 16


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
        transforms: (queries, k, 3, 3) maps from a query to its match, in coordinates that run from
            0 to 1 across each. NaN for a match that is not verified, and None if none was tried.
    """

    queries: Gallery = field(repr=False)
    gallery: Gallery = field(repr=False)
    indices: np.ndarray
    scores: np.ndarray
    transforms: np.ndarray | None = field(default=None, repr=False)

    @property
    def verified(self) -> np.ndarray:
        """(queries, k): whether a match's local features agree on where it lies."""
        if self.transforms is None:
            return np.zeros(self.indices.shape, bool)
        return ~np.isnan(self.transforms[..., 0, 0])

    def __iter__(self) -> Iterator[Match]:
        return map(Match._make, self._rows())

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        at_once = spans(len(self.indices), max(1, _ROWS_AT_ONCE // self.indices.shape[1]))
        parts = (Nearest(self.indices[span], self.scores[span]) for span in at_once)
        return _rows(self.queries, self.gallery, parts)

    def collections(self) -> dict[str, Collection]:
        return {"query": self.queries.collection, "match": self.gallery.collection}

    def table(self) -> tables.Table:
        if self.transforms is None:
            return tables.Table(Match._fields, self._rows(), paths=_PATHS)
        verified = self.verified.ravel()
        ways = self.transforms.reshape(-1, 3, 3)[verified]
        in_query, in_match = (map(_box, geometry.boxes(w)) for w in (np.linalg.inv(ways), ways))
        rows = (
            (*match, True, next(in_query), next(in_match)) if sure else (*match, False, "", "")
            for match, sure in zip(self._rows(), verified.tolist(), strict=True)
        )
        return tables.Table((*Match._fields, "verified", "in_query", "in_match"), rows, _PATHS)


def _rows(
    queries: Gallery, gallery: Gallery, parts: Iterable[Nearest]
) -> Iterator[tuple[Any, ...]]:
    """The fields of each `Match`, from the rows and scores of some of the queries at a time."""
    asking = iter(queries.names)

    def rows_of(part: Nearest) -> Iterator[tuple[Any, ...]]:
        count, k = part.rows.shape
        name = gallery.names.__getitem__ if k * len(queries) > len(gallery) else gallery.name
        asked = chain.from_iterable(repeat(query, k) for query in islice(asking, count))
        matches, ranks = map(name, part.rows.ravel().tolist()), cycle(range(1, k + 1))
        return zip(asked, ranks, matches, part.costs.ravel().tolist(), strict=False)

    return chain.from_iterable(map(rows_of, parts))


def _box(edges: np.ndarray) -> str:
    return "{:.3f} {:.3f} {:.3f} {:.3f}".format(*edges.tolist())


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
        output: A file to `save` them to. Finished tiles are kept beside it, so that the same call
            goes on from there after an interruption.
    """
    _check(k)
    source = find(gallery, options.reading).distinct()
    table = Guard(source.documents(), overwrite).table(output)
    with (
        resumable(table, source, options, k) as checkpoint,
        Comparison.open(source, None, options, options.verifies) as comparison,
    ):
        if table and checkpoint and not options.rerank and not comparison.verifies:
            return _written_as_found(comparison, k, checkpoint, table)
        found = matched(comparison, k, checkpoint)
        if table is not None:
            found.save(table)
    return found


def _written_as_found(
    comparison: Comparison, k: int, checkpoint: Checkpoint, output: Output
) -> Matches:
    gallery, spool = comparison.gallery, Spool(comparison.runtime)

    def parts() -> Iterator[Nearest]:
        for rows, costs in nearest_rows(comparison, min(k, _most(comparison)), checkpoint):
            spool.append(part := Nearest(rows, gallery.method.scores(costs)))
            yield part

    draft = checkpoint.folder / f"table{output.suffix}"
    try:
        tables.Table(Match._fields, _rows(gallery, gallery, parts()), _PATHS).write(draft)
        publish(draft, output)
    finally:
        draft.unlink(missing_ok=True)
    return Matches(gallery, gallery, *spool.whole())


def resumable(
    output: PathLike | None, source: Collection, options: Options, *settings: object
) -> AbstractContextManager[Checkpoint | None]:
    """The checkpoint of a job that ends in the table `output`, if there is one."""
    if output is None:
        return nullcontext()
    return Checkpoint.beside(output, source.fingerprint(), options.identity(), *settings)


def _check(k: int) -> None:
    if k < 1:
        raise InputError(f"k must be 1 or more, not {k}")


def _most(comparison: Comparison) -> int:
    """How many matches a query can have."""
    if not (most := len(comparison.gallery) - comparison.within):
        raise InputError(f"{comparison.gallery.name(0)} is the only item, so it has no neighbours")
    return most


def matched(comparison: Comparison, k: int, checkpoint: Checkpoint | None = None) -> Matches:
    """As `ranked`, but with verified matches first if the options and the gallery allow it."""
    if not comparison.verifies:
        return ranked(comparison, k, checkpoint)
    near = ranked(comparison, max(k, verification.LOOK_ALIKES), checkpoint).indices
    rows, scores, transforms = verification.ranking(
        comparison, near, min(k, near.shape[1]), checkpoint
    )
    gallery = comparison.gallery
    return Matches(comparison.queries, gallery, rows, gallery.method.scores(scores), transforms)


def ranked(comparison: Comparison, k: int, checkpoint: Checkpoint | None = None) -> Matches:
    """The best k by the method alone, or as many as the gallery has."""
    queries, gallery, options = comparison.queries, comparison.gallery, comparison.options
    wanted = min(_most(comparison), max(k, options.candidates) if options.rerank else k)
    spool = Spool(comparison.runtime)
    for part in nearest_rows(comparison, wanted, checkpoint):
        spool.append(part)
    found, method = spool.whole(), gallery.method
    if options.rerank:
        found, method = reranked(comparison, found.rows)
    return Matches(queries, gallery, found.rows[:, :k], method.scores(found.costs[:, :k]))


def reranked(comparison: Comparison, rows: np.ndarray) -> tuple[nearest.Nearest, methods.Method]:
    """Candidate `rows` in the order of the second method, which reads only the items involved."""
    options = comparison.options
    method = methods.named(str(options.rerank), options.measure)
    involved, numbers = np.unique(rows, return_inverse=True)
    with runtime_for(method, options) as runtime:
        method = method.fitted(comparison.gallery.collection, runtime)
        gallery, queries = (
            Gallery.read(side.collection.subset(side.positions[chosen]), method, runtime)
            for side, chosen in (
                (comparison.gallery, involved),
                (comparison.queries, slice(None)),
            )
        )
        found = nearest.rescored(queries, gallery, numbers.reshape(rows.shape), runtime)
    return nearest.Nearest(involved[found.rows], found.costs), method
