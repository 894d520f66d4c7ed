"""Ranking by local features and the context signature together, with verified matches first.

With d the context distance, a verified match scores x / (1 + x), where x = 10 √d / support, and
so under 1. A look-alike scores 1 + d, with d discounted for its votes and for any weak fit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.resuming import Rows, joined, resumed
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity import nearest
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.gallery import kept_features
from gpucomp.similarity.gallery.describing import describe
from gpucomp.similarity.local import features
from gpucomp.similarity.local.geometry import VERIFIED, Fit
from gpucomp.similarity.local.matching import TILE, Matcher
from gpucomp.similarity.nearest.structures import inverted_file

#: The nearest items by the context distance that are verified too.
LOOK_ALIKES = 8

_VOTED, _VOTED_WITHIN, _MOST_VOTED = 40, 16, 500


class Ranking(NamedTuple):
    """(queries, k) rows and scores, and a `Fit.transform` for each, NaN unless it is verified."""

    rows: np.ndarray
    scores: np.ndarray
    transforms: np.ndarray


class _Found(NamedTuple):
    """By query and candidate. `weights` are the supports of verified fits, `_centred`, or 0."""

    rows: np.ndarray
    votes: np.ndarray
    supports: np.ndarray
    weights: np.ndarray
    transforms: np.ndarray


def rankings(
    comparison: Comparison, near: np.ndarray, k: int, checkpoint: Checkpoint | None = None
) -> Iterator[Ranking]:
    """The best k, tile by tile, given the rows `near` each query by the context distance."""
    voted = min(max(k, _VOTED_WITHIN if comparison.within else _VOTED), _MOST_VOTED)
    everyone, done = np.arange(len(comparison.queries)), 0
    asked = _query_features(comparison, everyone, thumbnails=True)
    for found in _verify(comparison, everyone, asked, voted, near[:, :LOOK_ALIKES], checkpoint):
        span = slice(done, done := done + len(found.rows))
        yield _ranking(comparison, span, found, near[span], k)


def _ranking(
    comparison: Comparison, span: slice, found: _Found, near: np.ndarray, k: int
) -> Ranking:
    rows = np.hstack([np.where(found.rows < 0, near[:, :1], found.rows), near[:, LOOK_ALIKES:]])
    by_cost, costs = nearest.rescored(
        comparison.queries.block(span), comparison.gallery, rows, comparison.runtime
    )
    order = np.argsort(rows, axis=1, kind="stable")
    rows = np.take_along_axis(rows, order, 1)
    distances = np.take_along_axis(costs, np.argsort(by_cost, axis=1), 1)

    def aligned(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, [(0, 0), (0, rows.shape[1] - values.shape[1])])
        return np.take_along_axis(padded, order, 1)

    scores = _scores(distances, *map(aligned, found[1:4]))
    scores[:, 1:][rows[:, 1:] == rows[:, :-1]] = np.inf  # A row counts where it came first.
    best = np.argsort(scores, axis=1, kind="stable")[:, :k]
    places = np.take_along_axis(order, best, 1)
    queries = np.arange(len(rows))[:, None]
    transforms = found.transforms[queries, np.minimum(places, found.rows.shape[1] - 1)]
    transforms[places >= found.rows.shape[1]] = np.nan
    rows, scores = (np.take_along_axis(values, best, 1) for values in (rows, scores))
    transforms[(scores == 0) & np.isnan(transforms[..., 0, 0])] = np.eye(3)
    return Ranking(rows, scores, transforms)


def _scores(
    distances: np.ndarray, votes: np.ndarray, supports: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    root = 10 * np.sqrt(np.maximum(distances, 0))
    alike = 1 + distances * (1 + votes / 0.7) ** -0.3 * np.exp(-0.1 * supports)
    scores = np.where(weights > 0, root / (root + weights + 1e-9), alike)
    return np.where(distances > 0, scores, 0).astype(np.float32)


def verified_rows(comparison: Comparison, rows: np.ndarray) -> np.ndarray:
    """For each of these queries, the gallery's row of its best verified match, or −1.

    If they are all thumbnails, the gallery's features are not even looked at.
    """
    matches = np.full(len(rows), -1)
    if not len(rows) or not comparison.gallery.collection.are_images:
        return matches
    asked = _query_features(comparison, rows, thumbnails=False)
    if any(asked) and comparison.gallery.has_features(comparison.runtime):
        parts = _verify(comparison, rows, asked, _VOTED, np.empty((len(rows), 0), int))
        found = _Found(*joined(parts))
        best = np.take_along_axis(found.rows, found.weights.argmax(axis=1)[:, None], 1)[:, 0]
        matches = np.where(found.weights.any(axis=1), best, -1)
    return matches


def _query_features(comparison: Comparison, rows: np.ndarray, thumbnails: bool) -> Sequence[bytes]:
    queries, runtime = comparison.queries, comparison.runtime
    if (known := queries.known_features) is not None:
        return known if len(rows) == len(known) else [known[row] for row in rows.tolist()]
    items = queries.collection.subset(queries.positions[rows])
    batches = describe(items, None, runtime, partial(_described, thumbnails), features.QUERY_PIXELS)
    return kept_features((value for batch in batches for value in batch.extras), runtime)


def _described(thumbnails: bool, collection: Collection, batch: Batch) -> list[bytes]:
    return [
        features.describe_query(Backend().download(item))
        if thumbnails or not features.is_thumbnail(item)
        else b""
        for item in batch.items
    ]


def _verify(
    comparison: Comparison,
    rows: np.ndarray,
    asked: Sequence[bytes],
    voted: int,
    also: np.ndarray,
    checkpoint: Checkpoint | None = None,
) -> Iterator[_Found]:
    gallery, runtime = comparison.gallery, comparison.runtime
    matcher = Matcher.on(runtime, inverted_file(gallery, runtime), gallery.features(runtime))
    runtime = runtime.on_host()  # The thread that feeds a GPU would take the steps one by one.
    work = partial(_verify_tile, matcher, min(voted, len(gallery)))

    def run(todo: Sequence[slice]) -> Iterator[Rows]:
        tiles = ((asked[at], also[at], rows[at] if comparison.within else None) for at in todo)
        # Shipping the inverted file to a worker takes longer than a few tiles.
        return runtime.map(
            work,
            tiles,
            "verifying",
            total=len(todo),
            local=len(todo) < runtime.tuning.min_remote_tiles,
        )

    parts = resumed(checkpoint, f"verified-{voted}", spans(len(rows), TILE), run)
    return map(_Found._make, parts)


def _verify_tile(
    matcher: Matcher,
    voted: int,
    backend: Backend,
    tile: tuple[Sequence[bytes], np.ndarray, np.ndarray | None],
) -> Rows:
    queries, also, own = tile
    shape = len(queries), voted + also.shape[1]
    votes, supports, weights = np.zeros((3, *shape), np.float32)
    transforms = np.full((*shape, 3, 3), np.nan, np.float32)
    found = _Found(np.full(shape, -1), votes, supports, weights, transforms)
    for query, (items, votes, fits) in enumerate(
        matcher.candidates(backend, queries, voted, also, excluded=own)
    ):
        for column, values in zip(found, (items, votes, fits.supports), strict=False):
            column[query, : len(items)] = values
        for at in np.flatnonzero(fits.supports >= VERIFIED).tolist():
            fit = fits[at]
            found.weights[query, at], found.transforms[query, at] = _centred(fit), fit.homography()
    return tuple(found)


def _centred(fit: Fit) -> float:
    """The support, less for inliers far from the query's middle, where its subject usually is."""
    return fit.support * float(np.exp(-4 * np.square(fit.points[:, 0] - 0.5).sum(axis=1)).mean())
