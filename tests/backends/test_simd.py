"""Vectors in a kernel give what NumPy gives, at one register's width and at several."""

import numba
import numpy as np
import pytest

from gpucomp.backends import simd
from gpucomp.backends.simd import LANES, load, store


@pytest.mark.parametrize("lanes", [LANES, 4 * LANES])
def test_floats(rng, lanes):
    @numba.njit
    def run(values, out):
        a, b = load(values, 1, lanes), load(values, lanes + 1, lanes)
        store(out, 0, simd.fma(a, b, 1) - 2 * a / b)
        store(out, lanes, min(a, b) + max(-a, 0.5))
        store(out, 2 * lanes, simd.where(a < b, simd.sqrt(abs(a)), 7))
        store(out, 3 * lanes, simd.broadcast(values, 3, lanes) + simd.splat(np.float32(2), lanes))
        return simd.bits((a >= b) & (a != 0)), simd.total(a > 0), simd.total(a)

    values = rng.normal(size=2 * lanes + 1).astype(np.float32)
    out = np.empty((4, lanes))
    word, count, total = run(values, out)
    a, b = values[1:].reshape(2, lanes)
    expected = [
        a * b + 1 - 2 * a / b,
        np.minimum(a, b) + np.maximum(-a, 0.5),
        np.where(a < b, np.sqrt(abs(a)), 7),
        np.full(lanes, values[3] + 2),
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-6)
    assert word == sum(1 << lane for lane in range(lanes) if a[lane] >= b[lane])
    assert count == (a > 0).sum()
    assert total == pytest.approx(a.sum(), abs=1e-4)


def test_integers_keep_their_sign(rng):
    @numba.njit
    def run(pixels, out):
        raw = load(pixels, 0, LANES)
        wide = simd.convert(raw, np.int32)
        wide -= 128
        store(out, 0, abs(wide) + (wide >> 2) + (wide << 1))
        store(out, LANES, max(raw, 100) >> 1)
        store(out, 2 * LANES, simd.convert(wide, np.float32) * 0.3)
        store(out, 3 * LANES, raw > 127)
        return simd.total(wide)

    pixels = rng.integers(256, size=LANES, dtype=np.uint8)
    out = np.empty((4, LANES), np.int32)
    wide = pixels.astype(np.int32) - 128
    assert run(pixels, out) == wide.sum()
    expected = [
        abs(wide) + (wide >> 2) + (wide << 1),
        np.maximum(pixels, 100) >> 1,
        (wide.astype(np.float32) * np.float32(0.3)).astype(np.int32),
        pixels > 127,
    ]
    np.testing.assert_array_equal(out, expected)
