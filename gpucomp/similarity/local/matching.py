"""From queries' features to their verified candidates: a shortlist, and then a fit to each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local import Fitting
from gpucomp.backends.local.voting import Effort
from gpucomp.execution import Runtime
from gpucomp.execution.resuming import Rows
from gpucomp.similarity.local import features
from gpucomp.similarity.local.geometry import Fits, Values, fit_pairs, paired
from gpucomp.similarity.local.inverted import FOR_NEIGHBOURS, InvertedFile

#: Queries in a tile.
TILE = 32
_GPU_TILES = 8  # So many of a CPU's tiles fill a card.
# Screening fits the coarse features of a pair with fewer votes than this, which takes a seventh of
# the time, and drops it under this support. On Oxford's buildings, that halves the time of
# the match graph, and leaves the mean average precision as it was.
_TELLING_VOTES, _HINT_SUPPORT = 0.45, 2.0


def tile_size(on_cpu: int, runtime: Runtime) -> int:
    """How many queries or pairs to give the runtime's device at once."""
    return on_cpu * int(min(_GPU_TILES, runtime.workers.tile_flops / Backend.tile_flops))


class Candidates(NamedTuple):
    """Pairs of a query and an item, in the order of the queries, with the votes and the fit."""

    queries: np.ndarray
    items: np.ndarray
    votes: np.ndarray
    fits: Fits

    def arrays(self) -> Rows:
        return self.queries, self.items, self.votes, *self.fits

    @classmethod
    def from_arrays(cls, arrays: Rows) -> Candidates:
        return cls(arrays[0], arrays[1], arrays[2], Fits(*arrays[3:]))


@dataclass(frozen=True)
class Matcher:
    """Searches the items whose features are `values`.

    Attributes:
        min_share: Items with under this share of the best one's votes are passed over.
        min_votes: So are those with fewer votes than this.
        screens: Whether a pair with few votes must first pass on its coarse features.
    """

    inverted: InvertedFile
    values: Sequence[bytes]
    effort: Effort = FOR_NEIGHBOURS
    min_share: float = 0.0
    min_votes: float = 0.0
    screens: bool = False

    def candidates(
        self,
        backend: Backend,
        queries: Sequence[bytes],
        k: int,
        also: np.ndarray | None = None,
        owners: np.ndarray | None = None,
        excluded: Sequence[int] | np.ndarray | None = None,
    ) -> Candidates:
        """Each query's k items with the most votes, and then the rest of its row of `also`.

        Args:
            owners, excluded: As in `InvertedFile.shortlists`.
        """
        listed = self.inverted.shortlists(backend, queries, k, self.effort, owners, excluded)
        best = listed.votes[np.searchsorted(listed.queries, listed.queries)]
        kept = listed.votes >= np.maximum(self.min_share * best, self.min_votes)
        asking, items, votes = (part[kept] for part in listed)
        if also is not None:
            count = self.inverted.count
            pairs, wanted = asking * count + items, np.arange(len(also))[:, None] * count + also
            pairs = np.append(pairs, more := np.setdiff1d(wanted, pairs))
            order = np.argsort(pairs // count, kind="stable")
            asking, items = np.divmod(pairs[order], count)
            votes = np.pad(votes, (0, len(more)))[order]
        pairs, tried = np.column_stack([asking, items]), np.ones(len(items), bool)
        values = {item: self.values[item] for item in np.unique(items).tolist()}
        if self.screens:
            fine = [item for item, value in values.items() if features.has_fine(value)]
            doubtful = (votes < _TELLING_VOTES) & np.isin(items, fine)
            tried[doubtful] = _may_match(backend, queries, values, pairs[doubtful])
        fits = Fits.none(len(pairs))
        fits.put(tried, fit_pairs(backend, queries, values, pairs[tried]))
        return Candidates(asking, items, votes, fits)


def _may_match(backend: Backend, firsts: Values, seconds: Values, pairs: np.ndarray) -> np.ndarray:
    """Whether the coarse features of each pair agree on anything."""
    if not len(pairs):
        return np.zeros(0, bool)
    batch, pairs = paired(firsts, seconds, pairs, features.coarse)
    return backend.use(Fitting).fit(batch, pairs).supports >= _HINT_SUPPORT
