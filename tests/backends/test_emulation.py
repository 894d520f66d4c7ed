"""The emulator notices what it is trusted to notice."""

import numpy as np
import pytest

from gpucomp.backends import choose
from gpucomp.backends.ranking import Ranking
from tests.emulation.kernels import RawModule
from tests.emulation.traffic import Traffic, counted


def test_a_missing_barrier_and_a_wrong_scalar_are_noticed(emulated):
    code = """extern "C" __global__ void shift(int* out, int by) {
        __shared__ int seen[32];
        seen[threadIdx.x] = 0;
        __syncthreads();
        seen[threadIdx.x] = threadIdx.x;
        out[threadIdx.x] = seen[(threadIdx.x + by) % 32];
    }"""
    shift, out = RawModule(code=code).get_function("shift"), emulated.zeros(32, np.int32)
    with pytest.raises(AssertionError, match="order of the threads"):
        shift((1,), (32,), (out, np.int32(1)))
    with pytest.raises(AssertionError, match="int64 for a i4"):
        shift((1,), (32,), (out, np.int64(1)))


def test_a_kernel_runs_again_after_a_fault(emulated):
    code = """extern "C" __global__ void lanes(int* out, int count) {
        if (threadIdx.x < count) out[threadIdx.x] = __shfl_xor_sync(~0u, (int)threadIdx.x, 1);
    }"""
    lanes, out = RawModule(code=code).get_function("lanes"), emulated.zeros(32, np.int32)
    with pytest.raises(AssertionError, match="lacks lanes"):
        lanes((1,), (32,), (out, np.int32(5)))
    lanes((1,), (32,), (out, np.int32(32)))
    np.testing.assert_array_equal(out.get(), np.arange(32) ^ 1)


def test_launches_and_bytes_are_counted(emulated):
    backend = choose("cuda").backend
    ranking = backend.use(Ranking)
    with counted() as traffic:
        tile = backend.upload(np.zeros((1024, 256), np.float32))[:2].reshape(4, -1)
        best = backend.upload(np.zeros((4, 3), np.int64))
        ranking.keep_rows(best, tile, 0)
        backend.download(best)
    # The large upload's copy out of its landing buffer, and the kernel.
    assert traffic == Traffic(2, (1 << 20) + 96, 96, {"download": 1})


@pytest.mark.parametrize(
    ("code", "waits"),
    [
        ("a[a > 1] = 0", 1),
        ("a[a > 1]", 1),
        ("a.reshape(2, 2)[:, a[:2] > 1]", 1),
        ("xp.flatnonzero(a), a.nonzero(), xp.where(a)", 3),
        ("xp.unique(a), xp.bincount(a), xp.repeat(a, a)", 3),
        ("bool(a[0]), int(a.sum()), a.tolist()", 3),
        ("xp.where(a > 1, a, 0), a[a], a.repeat(2), xp.sort(a), xp.add.at(a, a, 1)", 0),
    ],
)
def test_the_calls_that_make_cupy_wait_are_counted(emulated, code, waits):
    with counted() as traffic:
        exec(code, {"xp": emulated, "a": emulated.arange(4)})
    assert traffic.waits == waits
