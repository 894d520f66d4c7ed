import numpy as np
import pytest

from gpucomp.backends.products import Products
from gpucomp.backends.ranking import Ranking


@pytest.mark.parametrize(
    ("count", "others", "k"), [(1, 1, 1), (7, 131, 3), (5, 90, 37), (133, 9, 12)]
)
@pytest.mark.parametrize("by", ["rows", "columns"])
@pytest.mark.parametrize("form", ["tuned", "plain"])
def test_running_top_k_is_a_stable_sort(backend, rng, count, others, k, by, form):
    values = rng.integers(-6, 6, (count, others)).astype(np.float32) / 4
    values[rng.random(values.shape) < 0.1] = np.inf
    values[rng.random(values.shape) < 0.1] = -0.0
    ranking = backend.use(Ranking) if form == "tuned" else Ranking(backend)
    best = ranking.vacant(count, k)
    for start in reversed(range(0, others, 67)):
        tile = values[:, start : start + 67]
        if by == "rows":
            ranking.keep_rows(best, backend.upload(tile), start)
        else:
            ranking.keep_columns(best, backend.upload(tile.T), start)
    found, indices = map(backend.download, ranking.unpack(best))

    padded = np.pad(values, ((0, 0), (0, k)), constant_values=np.inf)
    order = np.argsort(padded, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(padded, order, axis=1)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(indices, np.where(np.isinf(expected), -1, order))


def test_products_of_small_integers_are_exact(backend, rng):
    left, right = rng.integers(-128, 128, (13, 1001)), rng.integers(-128, 128, (6, 1001))
    products = backend.use(Products)
    operands = [products.narrow(backend.upload(side.astype(np.float32))) for side in (left, right)]
    np.testing.assert_array_equal(backend.download(products.multiply(*operands)), left @ right.T)
