"""Each query's nearest rows, by comparing every pair or through the shortlist."""

from collections.abc import Iterator

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint
from gpucomp.execution.topk import Nearest
from gpucomp.similarity import nearest, structures
from gpucomp.similarity.comparison import Comparison

_LEAST_SHORTLISTED = 8  # Times k. Of a smaller gallery, a shortlist would hold nearly every item.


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
        yield nearest.exact(queries, gallery, k, runtime, checkpoint)
        return
    search, done = structures.shortlist(gallery, runtime), 0
    owners = np.arange(len(gallery)) if comparison.within else None
    for found in search.stretches(queries.block(), owners, k, runtime, checkpoint):
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):  # Their cells held too few.
            found.rows[short], found.costs[short] = _exactly(comparison, done + short, k)
        done += len(found.rows)
        yield found


def _exactly(comparison: Comparison, chosen: np.ndarray, k: int) -> Nearest:
    some = comparison.queries.subset(chosen, comparison.runtime.backend)
    rows, costs = nearest.exact(some, comparison.gallery, k + comparison.within, comparison.runtime)
    if comparison.within:
        costs[rows == chosen[:, None]] = np.inf
    return Nearest.sorted(rows, costs).first(k)
