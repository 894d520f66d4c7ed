from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gpucomp.errors import InputError
from gpucomp.io.samples import crops
from gpucomp.similarity import Options, tree
from gpucomp.similarity.tree import family, join_neighbours


def naive_splits(distances):
    """Saitou and Nei's method as textbooks give it: each branch's length, by the items past it."""
    everything = frozenset(range(len(distances)))
    nodes = [frozenset([item]) for item in everything]
    d = {(a, b): distances[min(a), min(b)] for a in nodes for b in nodes}
    lengths = {}
    while len(nodes) > 2:
        u = {a: sum(d[a, b] for b in nodes if b != a) / (len(nodes) - 2) for a in nodes}
        a, b = min(combinations(nodes, 2), key=lambda p: d[p] - u[p[0]] - u[p[1]])
        lengths[a], lengths[b] = (d[a, b] + u[a] - u[b]) / 2, (d[a, b] + u[b] - u[a]) / 2
        nodes = [node for node in nodes if node not in (a, b)]
        for c in nodes:
            d[a | b, c] = d[c, a | b] = (d[a, c] + d[b, c] - d[a, b]) / 2
        nodes.append(a | b)
    lengths[nodes[0]] = d[nodes[0], nodes[1]]
    return {everything - side if 0 in side else side: length for side, length in lengths.items()}


def clades(found):
    under = [frozenset([item]) for item in range(found.leaves)]
    for a, b in found.children:
        under.append(under[a] | under[b])
    return under


def splits(found):
    *under, everything = clades(found)
    lengths = {}
    for side, length in zip(under, found.lengths, strict=False):
        key = everything - side if 0 in side else side
        lengths[key] = lengths.get(key, 0) + length
    return lengths


def path_lengths(found):
    sides = np.array([[item in side for item in range(found.leaves)] for side in clades(found)])
    return np.einsum("b,bij->ij", found.lengths, sides[:, :, None] != sides[:, None, :])


@given(count=st.integers(2, 70), dimensions=st.integers(2, 30), seed=st.integers(0, 99))
def test_the_tree_is_the_textbooks(count, dimensions, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, dimensions)) * rng.uniform(0.2, 3, (count, 1))
    distances = cdist(points, points) + 20 * (1 - np.eye(count))  # No branch comes out negative.
    expected = {side: max(0, length) for side, length in naive_splits(distances).items()}
    assert splits(join_neighbours(distances)) == pytest.approx(expected, abs=1e-9)


@given(count=st.integers(4, 70), seed=st.integers(0, 99))
def test_distances_that_fit_no_tree_give_the_textbooks_shape(count, seed):
    lopsided = np.random.default_rng(seed).random((count, count)) ** 3
    found = join_neighbours(lopsided)
    assert splits(found).keys() == naive_splits((lopsided + lopsided.T) / 2).keys()
    assert found.lengths.min() >= 0


def test_the_distances_along_a_tree_give_that_tree_back(rng):
    points = rng.normal(size=(120, 4))
    distances = path_lengths(join_neighbours(cdist(points, points)))
    np.testing.assert_allclose(path_lengths(join_neighbours(distances)), distances, atol=1e-9)


def test_the_root_halves_the_longest_path(rng):
    points = rng.normal(size=(40, 3))
    found = join_neighbours(cdist(points, points))
    assert found.depths().max() == pytest.approx(path_lengths(found).max() / 2)


def test_a_line_of_thousands_is_listed_in_order(rng):
    places = rng.permutation(2000)[:, None]
    found = join_neighbours(cdist(places, places))
    assert sorted(found.order()) == list(range(2000))
    halves = [places[list(clades(found)[child]), 0] for child in found.children[-1]]
    assert sorted((half.min(), half.max()) for half in halves) == [(0, 999), (1000, 1999)]


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_identical_items_have_no_length_between_them(count):
    found = join_neighbours(np.zeros((count, count)))
    assert sorted(found.order()) == list(range(count))
    assert not found.lengths.any()


@pytest.mark.parametrize("options", [Options(), Options("gzip"), Options("gzip", "similarity")])
def test_crops_of_one_texture_stay_together(options):
    stack, sources = crops(44, 96, grey=True)
    kept = [at for at, source in enumerate(sources) if source in ("brick", "grass")]
    found = family(stack[kept], options)
    grass = frozenset(at for at, crop in enumerate(kept) if sources[crop] == "grass")
    assert grass in splits(found.tree)


def test_too_many_items_are_refused_before_any_is_compared(monkeypatch):
    monkeypatch.setattr(tree, "matrix", None)
    with pytest.raises(InputError, match="10,001 items are over the 10,000"):
        family(np.zeros((10_001, 8, 8), np.uint8))
