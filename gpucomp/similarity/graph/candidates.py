"""Each query's nearest rows, by comparing every pair or through the shortlist, and reranked."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.resuming import Rows, in_chunks, joined
from gpucomp.execution.rows import ALL
from gpucomp.execution.topk import Nearest
from gpucomp.similarity import methods, nearest, workload
from gpucomp.similarity.comparison import Comparison, runtime_for
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.nearest import structures

_LEAST_SHORTLISTED = 8  # Times k. Of a smaller gallery, a shortlist would hold nearly every item.
_SUBSET_ROWS = 8192  # Their signatures are held in memory.
_TILES_A_LANE = 32  # In a chunk of reranking, at whose end the lanes wait for one another.


def is_exact(comparison: Comparison) -> bool:
    """It depends on no machine, so that the same command gives the same answer everywhere."""
    gallery, asked = comparison.gallery, comparison.options.exact
    if gallery.method.specification is None:
        if asked is False:
            raise InputError("`exact=False` needs the context method; for others, see `rerank`")
        return True
    if asked is not None or len(gallery) <= structures.EXACT_ITEMS:
        return asked is not False
    # Building a shortlist takes longer than a few queries do without one.
    few = len(comparison.queries) * len(gallery) <= structures.EXACT_ITEMS**2 / 2
    return few and "shortlist" not in gallery.saved.arrays


def nearest_rows(
    comparison: Comparison, k: int, checkpoint: Checkpoint | None = None
) -> Iterator[Nearest]:
    """The k nearest of every query, in order, as they are found."""
    queries, gallery, runtime = comparison.queries, comparison.gallery, comparison.runtime
    if is_exact(comparison) or len(gallery) < _LEAST_SHORTLISTED * k:
        yield from nearest.exact(queries, gallery, k, runtime, checkpoint)
        return
    search, done = structures.shortlist(gallery, runtime), 0
    owners = np.arange(len(gallery)) if comparison.within else None
    for found in search.chunks(queries.block(), owners, k, runtime, checkpoint):
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):  # Their cells held too few.
            exact = nearest.exact_of_some(queries, done + short, gallery, k, runtime)
            found.rows[short], found.costs[short] = exact
        done += len(found.rows)
        yield found


def nearest_of(
    within: Comparison, rows: np.ndarray, k: int, checkpoint: Checkpoint | None = None
) -> Iterator[Nearest]:
    """The k nearest others of some of a gallery's own rows, or as many as there are."""
    gallery, k = within.gallery, min(k, len(within.gallery) - 1)
    if len(rows) == len(gallery):
        yield from nearest_rows(within, k, checkpoint)
        return
    for span in spans(len(rows), _SUBSET_ROWS):
        some = replace(gallery, known_features=None).subset(rows[span], within.runtime.backend)
        found = Nearest(*joined(nearest_rows(replace(within, queries=some), k + 1)))
        yield found.without(rows[span])


def reranked(
    comparison: Comparison, rows: np.ndarray, checkpoint: Checkpoint | None = None
) -> Iterator[Rows]:
    """Each query's candidate `rows` in the order of the second method, and that method's scores.

    It reads only the items that are involved.
    """
    options, is_involved = comparison.options, np.zeros(len(comparison.gallery), bool)
    is_involved[rows] = True
    involved = np.flatnonzero(is_involved)
    method = methods.named(str(options.rerank), options.measure)
    reading = workload.describing(comparison.queries.collection, local=False)
    with runtime_for(method, options, reading * (1 + len(involved) / len(rows))) as runtime:
        method = method.fitted(comparison.gallery.collection, runtime)
        gallery, queries = (
            Gallery.read(side.collection.subset(side.positions[chosen]), method, runtime)
            for side, chosen in ((comparison.gallery, involved), (comparison.queries, ALL))
        )

        def work(span: slice) -> Rows:
            theirs = np.searchsorted(involved, rows[span])
            found = nearest.rescored(queries.block(span), gallery, theirs, runtime)
            return involved[found.rows], method.scores(found.costs)

        pairs = method.pairs_at_once(queries.block(), gallery.block(), runtime)
        size = math.ceil(_TILES_A_LANE * runtime.workers.lanes * pairs / rows.shape[1])
        size = min(size, runtime.tuning.max_chunk)
        yield from in_chunks("reranking", len(rows), size, work, checkpoint)
