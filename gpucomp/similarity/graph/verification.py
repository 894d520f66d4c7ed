"""Ranking by local features and the context signature together, with verified matches first.

With d the context distance, a verified match scores x / (1 + x), where x = 10 √d / support, and
so under 1. Any other item scores 1 + d, with d discounted for its votes and for any lesser fit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.resuming import Rows, joined, resumed
from gpucomp.execution.runtime import FEEDERS
from gpucomp.similarity import nearest
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.gallery import kept_features
from gpucomp.similarity.gallery.describing import describe, local_features
from gpucomp.similarity.local import features
from gpucomp.similarity.local.geometry import MIN_SUPPORT, Fits
from gpucomp.similarity.local.inverted import FOR_NEIGHBOURS, FOR_SEARCH
from gpucomp.similarity.local.matching import TILE, Candidates, Matcher, tile_size
from gpucomp.similarity.nearest.structures import inverted_file

#: The nearest items by the context distance that are candidates too.
LOOK_ALIKES = 8
#: The items with the most votes that are candidates: in a search, among neighbours, and at most.
VOTED, VOTED_WITHIN, MAX_VOTED = 40, 16, 500

# A look-alike's distance is divided by (1 + votes / 0.7)^0.6, and by e^(0.3 support), counting only
# the votes and the support beyond what unrelated pictures have. A steeper discount gains a little
# on Oxford's buildings, and loses on UKBench's objects and Corel's classes.
_CHANCE_VOTES, _VOTES_UNIT, _VOTES_POWER = 0.4, 0.7, 0.6
_CHANCE_SUPPORT, _SUPPORT_RATE = 2.0, 0.3


class RankedRows(NamedTuple):
    """(queries, k) rows of the gallery, their scores, and the fit to each."""

    rows: np.ndarray
    scores: np.ndarray
    fits: Fits


def query_candidates(
    comparison: Comparison, near: np.ndarray, k: int, checkpoint: Checkpoint | None = None
) -> Iterator[Candidates]:
    """Enough for the best k of each query, given the rows `near` it by the context distance."""
    everyone, voted = np.arange(len(comparison.queries)), min(max(k, VOTED), MAX_VOTED)
    asked = _query_features(comparison, everyone, features.QUERY)
    return candidates(comparison, everyone, asked, voted, near[:, :LOOK_ALIKES], checkpoint)


def candidates(
    comparison: Comparison,
    rows: np.ndarray,
    asked: Sequence[bytes],
    voted: int,
    also: np.ndarray,
    checkpoint: Checkpoint | None = None,
) -> Iterator[Candidates]:
    """Tile by tile, the `voted` items with the most votes from each query, and its row of `also`.

    Args:
        rows: The queries, by which the result names them.
        asked: Their features.
    """
    gallery, runtime = comparison.gallery, comparison.runtime
    effort = FOR_NEIGHBOURS if comparison.within else FOR_SEARCH
    values, screens = gallery.features(runtime), comparison.within
    matcher = Matcher(inverted_file(gallery, runtime), values, effort, screens=screens)
    work = partial(_match_tile, matcher, voted, comparison.within)

    def run(todo: Sequence[slice]) -> Iterator[Rows]:
        tiles = ((rows[at], asked[at], also[at]) for at in todo)
        # Shipping the inverted file to a worker takes longer than a few tiles.
        local = len(todo) < runtime.tuning.min_remote_tiles
        return runtime.map(work, tiles, "verifying", total=len(todo), local=local, feeders=FEEDERS)

    size = min(
        tile_size(TILE, runtime), runtime.tuning.max_chunk, -(-len(rows) // runtime.backend.lanes)
    )
    parts = resumed(checkpoint, f"candidates-{voted}-{size}", spans(len(rows), size), run)
    return map(Candidates.from_arrays, parts)


def _match_tile(
    matcher: Matcher,
    voted: int,
    within: bool,
    backend: Backend,
    tile: tuple[np.ndarray, Sequence[bytes], np.ndarray],
) -> Rows:
    rows, queries, also = tile
    found = matcher.candidates(backend, queries, voted, also, excluded=rows if within else None)
    return found._replace(queries=rows[found.queries]).arrays()


def ranking(
    comparison: Comparison, span: slice, found: Candidates, near: np.ndarray, k: int
) -> RankedRows:
    """The best k for a span of the queries, of their candidates and of the rows `near` them."""
    # A table with a row for each query. Its cells point into `found`, or at a last, empty fit.
    queries = found.queries - span.start
    columns = np.arange(len(queries)) - np.searchsorted(queries, queries)
    cells = np.full((len(near), columns.max(initial=-1) + 1 + near.shape[1]), len(queries))
    rows = np.pad(near, [(0, 0), (cells.shape[1] - near.shape[1], 0)], mode="edge")
    cells[queries, columns], rows[queries, columns] = np.arange(len(queries)), found.items
    order = np.argsort(rows, axis=1, kind="stable")
    rows, cells = (np.take_along_axis(table, order, 1) for table in (rows, cells))
    by_cost, costs = nearest.rescored(
        comparison.queries.block(span), comparison.gallery, rows, comparison.runtime
    )
    distances = np.take_along_axis(costs, np.argsort(by_cost, axis=1), 1)
    fits = Fits(*joined([found.fits, Fits.none(1)])).at(cells)
    scores = _scores(distances, np.append(found.votes, 0)[cells], fits)
    scores[:, 1:][rows[:, 1:] == rows[:, :-1]] = np.inf  # A row counts where it came first.
    best = np.arange(len(rows))[:, None], np.argsort(scores, axis=1, kind="stable")[:, :k]
    fits, equal = fits.at(best), scores[best] == 0
    # Equal items match as wholes, however few features they have.
    fits.supports[equal] = np.maximum(fits.supports[equal], MIN_SUPPORT)
    fits.transforms[equal], fits.regions[equal], fits.coverage[equal] = np.eye(3), (0, 0, 1, 1), 1
    return RankedRows(rows[best], scores[best], fits)


def _weights(fits: Fits) -> np.ndarray:
    """A fit's support, less for inliers far from the query's middle, where its subject is."""
    return fits.supports * fits.centrality[..., 0]


def _scores(distances: np.ndarray, votes: np.ndarray, fits: Fits) -> np.ndarray:
    root = 10 * np.sqrt(np.maximum(distances, 0))
    discount = (1 + np.maximum(votes - _CHANCE_VOTES, 0) / _VOTES_UNIT) ** -_VOTES_POWER
    # The logarithm keeps partial matches of any support apart in single precision.
    support = np.maximum(fits.supports - _CHANCE_SUPPORT, 0)
    support = np.minimum(support, MIN_SUPPORT) + np.log(np.maximum(support / MIN_SUPPORT, 1))
    alike = np.maximum(1 + distances * discount * np.exp(-_SUPPORT_RATE * support), 1 + 1e-6)
    scores = np.where(fits.verified, root / (root + _weights(fits) + 1e-9), alike)
    return np.where(distances > 0, scores, 0).astype(np.float32)


def best_matches(comparison: Comparison, rows: np.ndarray) -> np.ndarray:
    """(2, queries): the gallery's row of each one's best verified and best partial match, or −1.

    If they are all thumbnails, the gallery's features are not even looked at.
    """
    matches = np.full((2, len(comparison.queries)), -1)
    if len(rows) and comparison.gallery.collection.are_images:
        asked = _query_features(comparison, rows, features.QUERY._replace(thumbnails=False))
        if any(asked) and comparison.gallery.has_features(comparison.runtime):
            for found in candidates(comparison, rows, asked, VOTED, np.empty((len(rows), 0), int)):
                order = np.argsort(-_weights(found.fits), kind="stable")
                for best, kind in zip(
                    matches, (found.fits.verified, found.fits.partial), strict=True
                ):
                    own = order[kind[order]]
                    queries, firsts = np.unique(found.queries[own], return_index=True)
                    best[queries] = found.items[own[firsts]]
    return matches[:, rows]


def _query_features(
    comparison: Comparison, rows: np.ndarray, detail: features.Detail
) -> Sequence[bytes]:
    queries, runtime = comparison.queries, comparison.runtime
    if (known := queries.known_features) is not None:
        return known if len(rows) == len(known) else [known[row] for row in rows.tolist()]
    items = queries.collection.subset(queries.positions[rows])
    describer = partial(local_features, detail=detail)
    batches = describe(items, None, runtime, describer, features.QUERY_PIXELS)
    return kept_features((value for batch in batches for value in batch.extras), runtime)
