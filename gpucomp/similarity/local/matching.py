"""From a query's features to its verified candidates: a shortlist, and then a fit to each."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Runtime
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.geometry import Fits
from gpucomp.similarity.local.inverted import InvertedFile

#: Queries in a tile.
TILE = 32

_WORTH_A_TRANSFER = 400_000  # Pairs of codes.
_device_in_use = threading.Lock()


class Candidates(NamedTuple):
    """One query's candidates, with the votes for each and the fit to each."""

    items: np.ndarray
    votes: np.ndarray
    fits: Fits


@dataclass(frozen=True)
class Matcher:
    """Searches the items whose features are `values`. Its tiles run side by side on the CPU.

    Attributes:
        device: A GPU, to which a thread hands a large product whenever it is free.
    """

    inverted: InvertedFile
    values: Sequence[bytes]
    device: Backend | None = None

    @classmethod
    def on(cls, runtime: Runtime, inverted: InvertedFile, values: Sequence[bytes]) -> Matcher:
        apart = runtime.backend.free_memory() is not None
        return cls(inverted, values, runtime.backend if apart else None)

    def candidates(
        self,
        backend: Backend,
        queries: Sequence[bytes],
        k: int,
        also: np.ndarray | None = None,
        owners: np.ndarray | None = None,
        excluded: Sequence[int] | np.ndarray | None = None,
        least: float = 0,
    ) -> list[Candidates]:
        """Each query's k items with the most votes, and then the rest of its row of `also`.

        Args:
            owners, excluded: As in `InvertedFile.shortlists`.
            least: Items with under this share of the best one's votes are passed over.
        """
        lists = self.inverted.shortlists(backend, queries, k, owners, excluded)
        found = []
        for number, (query, listed) in enumerate(zip(queries, lists, strict=True)):
            items, votes = (
                part[listed.scores >= least * listed.scores.max(initial=0)] for part in listed
            )
            if also is not None:
                items = np.append(items, np.setdiff1d(also[number], items))
                votes = np.pad(votes, (0, len(items) - len(votes)))
            others = [Features.unpack(self.values[item]) for item in items.tolist()]
            fits = self._matched(backend, Features.unpack(query), others)
            found.append(Candidates(items, votes, fits.solve()))
        return found

    def _matched(self, backend: Backend, query: Features, others: list[Features]) -> Fits:
        large = len(query) * sum(map(len, others)) >= _WORTH_A_TRANSFER
        if not (self.device and large and _device_in_use.acquire(blocking=False)):
            return Fits(backend, query, others)
        try:
            return Fits(self.device, query, others)
        finally:
            _device_in_use.release()
