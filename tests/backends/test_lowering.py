"""The lean compiler gives what Python gives, and neither leaks an array nor frees one early."""

import gc
import itertools
import weakref

import numba
import numpy as np
import pytest

from gpucomp.backends import jit
from gpucomp.backends.jit import helper, inline, kernel

pytestmark = pytest.mark.skipif(
    numba.version_info.short not in jit.LEAN_VERSIONS, reason="Numba's own compiler is in use"
)


@pytest.fixture(autouse=True)
def _no_stale_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def views(cube, at, start, stop):
    return cube[start:stop], cube[at, start:], cube[at, -1, :stop], cube[at], cube[at, at, at]


def test_views_are_numpys():
    cube, compiled = np.arange(60, dtype=np.int16).reshape(3, 4, 5), kernel(views)
    for key in itertools.product((-3, -1, 0, 2), *2 * [(-9, -2, 0, 1, 3, 9)]):
        for found, expected in zip(compiled(cube, *key), views(cube, *key), strict=True):
            np.testing.assert_array_equal(found, expected)
            assert np.shape(found) == expected.shape


def loops(out, start, stop, step):
    total = 0
    for at in range(start, stop):
        for inner in range(at):
            total += inner * at
        out[at, np.uint8(1)] = total
    for place, at in enumerate(range(start, stop, step)):
        out[at][0] += place
    for at in range(start, stop, step):
        out[at, 2:] = at**2
    return total + out[1:].size


def test_loops_and_stores_are_pythons():
    compiled = kernel(loops)
    for bounds in itertools.product((-4, 0, 3), (-2, 0, 5), (-2, 1, 3)):
        found, expected = np.zeros((2, 6, 4), np.float32)
        assert compiled(found, *bounds) == loops(expected, *bounds)
        np.testing.assert_array_equal(found, expected)


def extremes(a, b, octets):
    return min(a, b), max(a, b, 0), max(octets[0], -1), min(octets[0], octets[1]) - octets[0]


def test_extremes_are_numbas_own():
    lean, plain, octets = kernel(extremes), numba.njit(extremes), np.array([200, 7], np.uint8)
    for a, b in itertools.product((-1.5, 2.0, np.inf, np.nan), repeat=2):
        np.testing.assert_array_equal(lean(a, b, octets), plain(a, b, octets))
    assert lean.nopython_signatures == plain.nopython_signatures


@inline
def tail(values):
    return values[1:]


@helper
def counted(size):
    made = np.zeros((2, size), np.int32)
    for at in range(size):
        made[1, at] += at
    return tail(made[1])


def borrowing(values):
    row = values[0]
    for at in range(len(values)):
        row = values[at, 1:]
    return row[0]


def owning(values):
    total = 0
    for row in values:
        first, second = counted(50), counted(60)  # The second would take a freed first's place.
        total += first[48] + second[0] + tail(row)[0] + values.T[0, 0]
    return total


@pytest.mark.parametrize(("function", "expected"), [(borrowing, 5), (owning, 106)])
def test_arrays_live_as_long_as_they_should(function, expected):
    values = np.arange(8).reshape(2, 4).copy()
    assert kernel(function)(values) == expected
    alive = weakref.ref(values)
    del values
    gc.collect()
    assert alive() is None
