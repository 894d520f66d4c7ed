"""Retrieval: ranked matches for new items, and for a gallery's own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint
from gpucomp.io import tables
from gpucomp.io.files import PathLike
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.io.results import Result
from gpucomp.similarity import methods, nearest, verification
from gpucomp.similarity.comparison import Comparison, find, runtime_for
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local import geometry
from gpucomp.similarity.options import Options

#: Up to here a search is exact by default: the neighbours of 200,000 items, or a few queries of any
#: gallery. It depends on no machine, so that the same command gives the same answer everywhere.
AFFORDABLE_PAIRS = 2e10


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
        many = self.indices.size > len(self.gallery)
        name = self.gallery.names.__getitem__ if many else self.gallery.name
        for query, row, scores in zip(self.queries.names, self.indices, self.scores, strict=True):
            for rank, (index, score) in enumerate(zip(row.tolist(), scores.tolist(), strict=True)):
                yield Match(query, rank + 1, name(index), score)

    def table(self) -> tables.Table:
        if self.transforms is None:
            return tables.Table(Match._fields, self, paths=("query", "match"))
        places = map(_places, self.transforms.reshape(-1, 3, 3))
        rows = ((*match, *place) for match, place in zip(self, places, strict=True))
        header = *Match._fields, "verified", "in_query", "in_match"
        return tables.Table(header, rows, paths=("query", "match"))


def _places(transform: np.ndarray) -> tuple[bool, str, str]:
    """Whether a match is verified, and `left top right bottom` of what it shares, on each side."""
    if np.isnan(transform[0, 0]):
        return False, "", ""
    in_query, in_match = (
        " ".join(f"{edge:.3f}" for edge in geometry.box(way))
        for way in (np.linalg.inv(transform), transform)
    )
    return True, in_query, in_match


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
    output = Guard(source.paths(), overwrite).table(output)
    with (
        resumable(output, source, options, k) as checkpoint,
        Comparison.open(source, None, options, options.verifies) as comparison,
    ):
        found = matched(comparison, k, checkpoint)
        if output is not None:
            found.save(output)
    return found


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


def matched(comparison: Comparison, k: int, checkpoint: Checkpoint | None = None) -> Matches:
    """As `ranked`, but with verified matches first if the options and the gallery allow it."""
    if not comparison.options.verifies or not verification.has_features(comparison):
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
    most = len(gallery) - comparison.within
    if not most:
        raise InputError(f"{gallery.names[0]} is the only item, so it has no neighbours")
    wanted = min(most, max(k, options.candidates) if options.rerank else k)
    if is_exact(comparison):
        found = nearest.exact(queries, gallery, wanted, comparison.runtime, checkpoint)
    else:
        from gpucomp.similarity import shortlist

        found = shortlist.search(queries, gallery, wanted, comparison.runtime, checkpoint)
    method = gallery.method
    if options.rerank:
        found, method = reranked(comparison, found.rows)
    return Matches(queries, gallery, found.rows[:, :k], method.scores(found.costs[:, :k]))


def is_exact(comparison: Comparison) -> bool:
    asked = comparison.options.exact
    has_shortlist = comparison.gallery.method.specification is not None
    if asked is False and not has_shortlist:
        raise InputError("`exact=False` needs the context method; for others, see `rerank`")
    pairs = len(comparison.queries) * len(comparison.gallery) / (1 + comparison.within)
    return not has_shortlist or pairs <= AFFORDABLE_PAIRS if asked is None else asked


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
