"""Scanning cells on the device: one launch gives the costs of all visits, and one ranks them."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cells import Cells, Partition
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.ranking import VACANT, Ranking

_VISITS, _VECTORS = 16, 128  # As in kernels/cells.cu.
_BLOCKS_A_CELL = 4  # A usual cell holds some hundred vectors.
_MOST_BYTES, _FREE_SHARE = 1 << 30, 1 / 8  # For the costs that are held at once.
_INDEX = 0xFFFFFFFF


class CudaCells(CudaPrimitives, Cells):
    def nearest(
        self, partition: Partition, queries: Array, owners: Array, probes: np.ndarray, count: int
    ) -> Array:
        width = max(1, int(np.diff(partition.starts)[probes].sum(axis=1).max()))
        room = min(_MOST_BYTES, _FREE_SHARE * self.backend.free_memory())
        at_once = max(1, int(room // (4 * width)))
        partition = partition._replace(
            starts=self.backend.upload(partition.starts.astype(np.int64)),
            owners=partition.owners.astype(np.int64, copy=False),
        )
        # With its cells in rising order, a query's ties go to the lower vector, as on the CPU.
        cells = self.xp.sort(self.backend.upload(probes.astype(np.int64, copy=False)), axis=1)
        best, owners = (
            self.backend.use(Ranking).vacant(len(queries), count),
            owners.astype(np.int64),
        )
        for start in range(0, len(queries), at_once):
            span = slice(start, start + at_once)
            self._scan(partition, queries[span], owners[span], cells[span], width, best[span])
        return best

    def _scan(
        self, part: Partition, queries: Array, owners: Array, cells: Array, width: int, best: Array
    ) -> None:
        """Each query has a row of `width` costs, in which its cells lie end to end."""
        xp, starts = self.xp, part.starts[cells]
        sizes = part.starts[cells + 1] - starts
        columns = xp.cumsum(sizes, axis=1) - sizes
        costs = xp.full((len(queries), width), np.inf, np.float32)
        self.backend.launch(
            "cells", "scan_cells", (-(-cells.size // _VISITS), _BLOCKS_A_CELL), (_VECTORS,),
            xp.argsort(cells.ravel()), np.int32(cells.size), np.int32(cells.shape[1]), cells,
            columns, queries, owners, np.int32(queries.shape[1]), *part, costs, np.int64(width),
        )  # fmt: skip
        self.backend.use(Ranking).keep_rows(best, costs, 0)

        # A key holds a column, which leads back to its visit and so to its vector.
        rows = xp.arange(len(queries))[:, None] * (width + 1)
        visit = xp.searchsorted((rows + columns).ravel(), rows + (best & _INDEX), side="right") - 1
        best += xp.where(best == VACANT, 0, (starts - columns).ravel()[visit])
