import numpy as np
import pytest

from gpucomp.backends import choose
from gpucomp.backends.cells import Cells, Partition
from gpucomp.backends.ranking import Ranking
from tests.emulation.traffic import counted


def problem(rng, sizes, depth, queries, probes):
    """Small whole numbers, so that every cost is exact and many tie."""
    count = sum(sizes)
    centroids, steps, biases, asking = (
        rng.integers(-3, 4, shape).astype(np.float32)
        for shape in ((len(sizes), depth), count, count, (queries, depth))
    )
    codes, owners = rng.integers(-2, 3, (count, depth), np.int8), np.arange(count) % 7
    partition = Partition(centroids, np.cumsum([0, *sizes]), codes, steps, biases, owners)
    visited = np.array([rng.permutation(len(sizes))[:probes] for _ in range(queries)])
    return partition, asking, rng.integers(-1, 7, queries), visited


def nearest(form, partition, queries, owners, probes, count):
    upload = form.backend.upload
    placed = Partition._make(map(upload, partition))._replace(starts=partition.starts)
    return form.nearest(placed, upload(queries), upload(owners), probes, count)


def naive(partition, query, owner, cells, count):
    found = []
    for cell in cells:
        offset = query - partition.centroids[cell]
        for at in range(*partition.starts[cell : cell + 2]):
            product = partition.steps[at] * (offset @ partition.codes[at])
            if partition.owners[at] != owner:
                found.append((offset @ offset + partition.biases[at] - 2 * product, at))
    return (sorted(found) + count * [(np.inf, -1)])[:count]


@pytest.mark.parametrize(
    ("sizes", "depth", "queries", "probes", "count"),
    [([1], 1, 1, 1, 2), ([0, 3, 0, 0], 5, 6, 1, 4), ([5, 0, 531, 129, 0, 1], 70, 19, 3, 37)],
)
@pytest.mark.parametrize("form", ["tuned", "plain"])
def test_the_nearest_in_the_visited_cells(backend, rng, form, sizes, depth, queries, probes, count):
    partition, *asked = problem(rng, sizes, depth, queries, probes)
    cells = backend.use(Cells) if form == "tuned" else Cells(backend)
    found = backend.use(Ranking).unpack(nearest(cells, partition, *asked, count))
    expected = [naive(partition, *query, count) for query in zip(*asked, strict=True)]
    np.testing.assert_array_equal(np.dstack([*map(backend.download, found)]), expected)


def test_a_full_card_scans_a_few_queries_at_a_time(emulated, monkeypatch, rng):
    cells, given = choose("cuda").backend.use(Cells), problem(rng, [9, 0, 20, 4], 3, 11, 2)
    expected = nearest(cells, *given, 5).get()
    monkeypatch.setattr(emulated, "free", 3000)
    np.testing.assert_array_equal(nearest(cells, *given, 5).get(), expected)


def test_a_scan_never_waits_and_its_launches_do_not_grow_with_the_cells(emulated, rng):
    cells, launches = choose("cuda").backend.use(Cells), set()
    for count in (2, 30):
        with counted() as traffic:
            nearest(cells, *problem(rng, count * [3], 4, count, count), 5)
        launches.add(traffic.launches)
        assert traffic.waits == 0
    assert len(launches) == 1
