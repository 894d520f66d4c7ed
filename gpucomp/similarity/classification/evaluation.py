"""How well a method classifies and retrieves labelled items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.ranking import Ranking
from gpucomp.errors import InputError
from gpucomp.execution import fitting, spans
from gpucomp.execution.grid import Tile
from gpucomp.execution.resuming import joined
from gpucomp.io.items import Items
from gpucomp.io.labels import Folders, Labels, find_folders
from gpucomp.similarity.classification.label_audit import Audit, Numbered, audit_of
from gpucomp.similarity.classification.voting import DEPTH
from gpucomp.similarity.comparison import Comparison, find_both
from gpucomp.similarity.graph.candidates import reranked
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.nearest import swapped
from gpucomp.similarity.nearest.grid import grid_of, precise_costs
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.searching import Matches, matched

_SORTED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Evaluation(Audit):
    """An `Audit` with the figures of retrieval as well. Shares are from 0 to 1.

    Ties go to the lower index, and are never counted as hits.

    Attributes:
        success: For each k, the share of queries with their own class among their k best matches.
        mean_average_precision: Over the queries whose class the gallery has.
    """

    success: dict[int, float]
    mean_average_precision: float

    @property
    def confusion(self) -> np.ndarray:
        """Counts, with a row for each true class and a column for each predicted one."""
        count = len(self.classes)
        return np.bincount(self.truth * count + self.predicted, minlength=count**2).reshape(
            count, -1
        )

    def mistakes(self) -> list[tuple[str, str, int]]:
        """Each true class and wrong class with their count of queries, the commonest first."""
        wrong = self.truth != self.predicted
        counts = Counter(
            zip(self.truth[wrong].tolist(), self.predicted[wrong].tolist(), strict=True)
        )
        return [(self.classes[a], self.classes[b], n) for (a, b), n in counts.most_common()]

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "success_at_k": {str(k): share for k, share in self.success.items()},
            "mean_average_precision": self.mean_average_precision,
            "queries": len(self.truth),
            "gallery": len(self.gallery_classes),
            "classes": self.classes,
            "confusion_matrix": self.confusion.tolist(),
        }


def evaluate(
    gallery: Items,
    queries: Items | None = None,
    labels: Labels = None,
    query_labels: Labels = None,
    options: Options = Options(),
    *,
    unlabelled: Folders = (),
) -> Evaluation:
    """Classify and retrieve labelled `queries`; with none, leave each gallery item out in turn.

    Items with no label take no part. `unlabelled` gives the folders whose names are no labels.
    """
    source, asked = find_both(gallery, queries, options.reading)
    unlabelled = find_folders(unlabelled, chain(source.names, asked.names if asked else ()))
    source, known = source.labelled(source.labels(labels, unlabelled))
    wanted = known
    if asked is not None:
        asked, wanted = asked.labelled(asked.labels(query_labels, unlabelled))
    if not set(known) & set(wanted):
        raise InputError(
            f"no query has a label of the gallery ({wanted[0]!r} against {known[0]!r}): "
            "put queries in folders named as the gallery's, or give `query_labels`"
        )
    with Comparison.open(source, asked, options, options.verifies) as comparison:
        labelled = Numbered.of(comparison, known, wanted)
        verified = matched(comparison, DEPTH) if comparison.verifies else None
        near, precision = _retrieved(comparison, labelled, verified)
        matches = verified or near
        audited = audit_of(comparison, labelled, near, matches)
    hits = labelled.gallery_classes[matches.indices] == labelled.truth[:, None]
    success = dict(enumerate(np.logical_or.accumulate(hits, axis=1).mean(axis=0).tolist(), 1))
    return Evaluation(**vars(audited), success=success, mean_average_precision=precision)


def _retrieved(
    comparison: Comparison, labelled: Numbered, verified: Matches | None
) -> tuple[Matches, float]:
    """The method's best matches and the mean average precision, from one pass over the pairs.

    Args:
        verified: The heads of the rankings, if local features took part in them.
    """
    classes, truth = labelled.gallery_classes, labelled.truth
    options, method = comparison.options, comparison.gallery.method
    length = len(classes) - comparison.within
    depth = min(length, max(DEPTH, options.candidates) if options.rerank else DEPTH)
    heads, tails = [], []
    for rows, order, costs in _rankings(comparison):
        ranking = order if verified is None else _led_by(verified.indices[rows], order)
        hits = classes[ranking] == truth[rows, None]
        tails.append(_precisions(hits) - _precisions(hits[:, :depth]))
        heads.append((order[:, :depth].copy(), costs[:, :depth].copy()))
    order, costs = joined(heads)
    scores = method.scores(costs)
    if options.rerank:  # It reorders the head alone, so the tail's precisions stand.
        order, scores = joined(reranked(comparison, order))
    head = order if verified is None else verified.indices
    totals = np.concatenate(tails) + _precisions(classes[head] == truth[:, None])
    relevant = np.bincount(classes, minlength=truth.max() + 1)[truth] - comparison.within
    precision = (totals[relevant > 0] / relevant[relevant > 0]).mean() if relevant.any() else 0
    scores = scores[:, :DEPTH]
    return Matches(comparison.queries, comparison.gallery, order[:, :DEPTH], scores), float(
        precision
    )


def _led_by(heads: np.ndarray, rankings: np.ndarray) -> np.ndarray:
    """Each ranking with the rows of its head moved to the front."""
    in_tail = (rankings[:, :, None] != heads[:, None]).all(axis=2)
    return np.hstack([heads, rankings[in_tail].reshape(len(heads), -1)])


def _precisions(hits: np.ndarray) -> np.ndarray:
    """For each row, the sum of the precisions at its hits."""
    rows, ranks = np.nonzero(hits)
    so_far = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    return np.bincount(rows, so_far / (ranks + 1), minlength=len(hits))


def _rankings(comparison: Comparison) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Some queries at a time: the whole gallery in their order, and the costs."""
    runtime, count = comparison.runtime, len(comparison.gallery)
    backend = runtime.backend
    ranking = backend.use(Ranking)
    grid = grid_of(comparison.queries, comparison.gallery, runtime, upper=False)
    grid = replace(grid, height=fitting(runtime.memory / 4, 4 * count, grid.height))
    stripe = backend.xp.empty((grid.height, count), np.float32)
    work = partial(_costs, comparison.gallery.method, swapped(comparison.gallery))
    for costs, tile in grid.map(work, runtime):
        stripe[: len(costs), tile.columns] = costs
        if tile.columns.stop < count:
            continue
        if comparison.within:
            own = backend.xp.arange(len(costs))
            stripe[own, own + tile.rows.start] = np.inf
        for span in spans(len(costs), max(1, _SORTED_AT_ONCE // count)):
            keys = backend.xp.sort(ranking.keys(stripe[span], backend.xp.arange(count)), axis=1)
            values, order = ranking.unpack(keys[:, : count - comparison.within])
            rows = slice(tile.rows.start + span.start, tile.rows.start + span.stop)
            yield rows, backend.download(order), backend.download(values)


def _costs(method: Method, swap: bool, backend: Backend, tile: Tile) -> Array:
    if swap:
        return precise_costs(method, backend, tile._replace(left=tile.right, right=tile.left)).T
    return precise_costs(method, backend, tile)
