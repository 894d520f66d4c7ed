import numpy as np
import pytest

from gpucomp.backends.ranking import Ranking
from gpucomp.execution import Resources, Runtime, rows, topk
from gpucomp.execution.grid import Grid


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_a_store_gives_its_rows_back(device, rng, memory):
    matrix = rng.integers(0, 999, (2100, 101), np.uint16)
    chosen = rng.integers(0, 2100, 1500)
    with Runtime.open(Resources(device, memory=memory)) as runtime:
        collector, backend = rows.Collector(runtime, 2200), runtime.backend
        for block in np.array_split(matrix, 7):
            collector.append(block)
        store = collector.store()
        assert isinstance(store, rows.FileRows) == (memory == "1MB")
        assert (backend.download(rows.take(store, chosen, backend)) == matrix[chosen]).all()
        assert (backend.download(store[3::5, 7:90:2]) == matrix[3::5, 7:90:2]).all()
    with Runtime.open(Resources(device)) as runtime:
        moved = rows.resident(store, runtime)
        assert isinstance(moved, runtime.backend.xp.ndarray)
        assert (runtime.backend.download(moved) == matrix).all()


@pytest.mark.parametrize("upper", [False, True])
def test_the_top_k_is_the_head_of_a_stable_sort(device, rng, upper):
    matrix = rng.integers(0, 9, (23, 23)).astype(np.float32)
    matrix += matrix.T

    def costs(backend, tile):
        yield 0, 0, backend.upload(matrix[tile.rows, tile.columns].copy())

    with Runtime.open(Resources(device), [Ranking]) as runtime:
        side = range(23)
        (found,) = topk.top_k(costs, Grid(side, side, 5, 5, upper), 4, runtime)
    np.fill_diagonal(matrix, np.inf)
    np.testing.assert_array_equal(found.rows, matrix.argsort(kind="stable")[:, :4])
    np.testing.assert_array_equal(found.costs, np.sort(matrix)[:, :4])


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_a_spool_joins_its_parts_and_holds_no_more_than_its_share(rng, memory):
    parts = [(rng.integers(9, size=(900, 10)), rng.random((900, 3, 3), "f4")) for _ in range(9)]
    with Runtime.open(Resources(memory=memory)) as runtime:
        whole = rows.Spool(runtime).filled(parts)
    for found, arrays in zip(whole, zip(*parts, strict=True), strict=True):
        assert isinstance(found, np.memmap) == (memory == "1MB")
        np.testing.assert_array_equal(found, np.concatenate(arrays))
