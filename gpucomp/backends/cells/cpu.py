"""Scanning cells in Numba.

Hundreds of candidates are too many to keep in order. So each query gathers whatever is under its
bar, and only when it has twice what it needs does it drop the worse half and lower the bar.
"""

import numpy as np
from numpy import float32

from gpucomp.backends.cells import Cells, Partition, visits
from gpucomp.backends.jit import Scalar, helper, kernel, read_only
from gpucomp.backends.ranking import VACANT

_RUN = 32  # Few costs are under the bar, so a whole run is tested at once, which vectorises.


@helper
def _select(keys: np.ndarray, count: int) -> None:
    """Quickselect: move the `count` least of the distinct `keys` to the front, the largest last."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle], less = keys[middle], keys[high], low
        for at in range(low, high):
            key = keys[at]
            keys[at], keys[less] = keys[less], key
            less += key < pivot
        keys[high], keys[less] = keys[less], pivot
        low, high = (less + 1, high) if less < count - 1 else (low, less - 1)
        if less == count - 1:
            return


@kernel
def _gather(
    products: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
    biases: np.ndarray,
    their_owners: np.ndarray,
    first: int,
    asking: np.ndarray,
    owners: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
    bars: np.ndarray,
) -> None:
    half = kept.shape[1] // 2
    for row, query in enumerate(asking):
        own, costs = float32(0), products[row]
        for value in offsets[row]:
            own += value * value
        for at in range(len(costs)):
            costs[at] = own + biases[at] - float32(2) * steps[at] * costs[at]
        all_bits, keys, count, bar = costs.view(np.int32), kept[query], counts[query], bars[query]
        for start in range(0, len(costs), _RUN):
            run = all_bits[start : start + _RUN]
            hit: Scalar = False
            for at in range(len(run)):
                hit |= run[at] <= bar
            for at in range(len(run) if hit else 0):
                bits = run[at]
                if bits <= bar and their_owners[start + at] != owners[query]:
                    ordered = np.int64(-(bits & 0x7FFFFFFF) if bits < 0 else bits)
                    keys[count] = (ordered << 32) | (first + start + at)
                    count += 1
                    if count == len(keys):
                        _select(keys, half)
                        count, bar = half, np.int32(max(0, keys[half - 1] >> 32))
        counts[query], bars[query] = count, bar


class CpuCells(Cells):
    def nearest(
        self,
        partition: Partition,
        queries: np.ndarray,
        owners: np.ndarray,
        probes: np.ndarray,
        count: int,
    ) -> np.ndarray:
        kept = np.empty((len(queries), 2 * count), np.int64)
        counts = np.zeros(len(queries), np.int64)
        bars = np.full(len(queries), (VACANT >> 32) - 1, np.int32)
        steps, biases, their_owners = map(read_only, partition[3:])
        # Each query's nearest cell goes first, which lowers its bar at once.
        for some in filter(np.size, (probes[:, :1], probes[:, 1:])):
            for cell, span, asking in visits(partition, some):
                offsets = queries[asking]
                offsets -= partition.centroids[cell]
                products = offsets @ partition.codes[span].astype(float32).T
                theirs = steps[span], biases[span], their_owners[span]
                _gather(products, offsets, *theirs, span.start, asking, owners, kept, counts, bars)
        kept[np.arange(2 * count) >= counts[:, None]] = VACANT
        kept.sort(axis=1)
        return kept[:, :count]
