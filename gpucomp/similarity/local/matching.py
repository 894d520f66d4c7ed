"""From a query's features to its verified candidates: a shortlist, and then a fit to each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.threads import ordered_map
from gpucomp.execution import Runtime
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.geometry import Fits
from gpucomp.similarity.local.inverted import InvertedFile

#: Queries in a tile.
TILE = 32


class Candidates(NamedTuple):
    """One query's candidates, with the votes for each and the fit to each."""

    items: np.ndarray
    votes: np.ndarray
    fits: Fits


@dataclass(frozen=True)
class Matcher:
    """Searches the items whose features are `values`. It can be pickled, and shared by threads.

    Attributes:
        threads: For the steps that stay on the CPU, while a GPU takes one tile at a time.
    """

    inverted: InvertedFile
    values: Sequence[bytes]
    threads: int = 1

    @classmethod
    def on(cls, runtime: Runtime, inverted: InvertedFile, values: Sequence[bytes]) -> Matcher:
        return cls(inverted, values, runtime.threads // runtime.backend.lanes)

    def candidates(
        self,
        backend: Backend,
        queries: Sequence[bytes],
        k: int,
        also: np.ndarray | None = None,
        owners: np.ndarray | None = None,
        excluded: Sequence[int] | np.ndarray | None = None,
    ) -> list[Candidates]:
        """Each query's k items with the most votes, and then the rest of its row of `also`.

        `owners` and `excluded` are as in `InvertedFile.shortlists`.
        """
        lists = self.inverted.shortlists(backend, queries, k, owners, excluded, self.threads)
        found = []
        for number, (query, (items, votes)) in enumerate(zip(queries, lists, strict=True)):
            if also is not None:
                items = np.append(items, np.setdiff1d(also[number], items))
                votes = np.pad(votes, (0, len(items) - len(votes)))
            others = [Features.unpack(self.values[item]) for item in items.tolist()]
            found.append(Candidates(items, votes, Fits(backend, Features.unpack(query), others)))
        fits = [candidates.fits for candidates in found]
        list(
            ordered_map(Fits.solve, fits, self.threads)
            if self.threads > 1
            else map(Fits.solve, fits)
        )
        return found
