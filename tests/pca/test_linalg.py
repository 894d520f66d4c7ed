import os
import subprocess
import sys

import numpy as np
import pytest

from gpucomp.backends.linalg import LinearAlgebra, cpu

HUGE = 10**12  # A job of this many rows takes the integer kernel.


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (1031, 131), (33_000, 3)])
@pytest.mark.parametrize("form", ["plain", "small job", "large job"])
def test_byte_scatter_is_exact(backend, rng, shape, form):
    block = rng.integers(0, 256, shape, np.uint8)
    block[:, 0], block[:, -1] = 0, 255
    family = LinearAlgebra(backend) if form == "plain" else backend.use(LinearAlgebra)
    signed = block.astype(np.int64) - 128
    for given in (backend.upload(block), backend.upload(block.T).T):
        sums, scatter = family.byte_scatter(given, HUGE if form == "large job" else 0)
        np.testing.assert_array_equal(backend.download(sums), signed.sum(axis=0))
        np.testing.assert_array_equal(backend.download(scatter), signed.T @ signed)


def test_byte_scatter_is_exact_on_a_cpu_without_vnni():
    from gpucomp.backends.linalg import integer

    if not integer.AVAILABLE:
        pytest.skip("this CPU lacks AVX2")
    code = (
        "import numpy as np; from gpucomp.backends import Backend;"
        "from gpucomp.backends.linalg.integer import byte_scatter;"
        "block = np.random.default_rng(0).integers(0, 256, (1031, 37), np.uint8);"
        "signed = block - 128.0;"
        "assert (byte_scatter(Backend(), block)[1] == signed.T @ signed).all()"
    )
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | haswell, check=True)


def test_leading_eigenpairs(backend, rng, monkeypatch):
    monkeypatch.setattr(cpu, "_LARGE_SIDE", 10)
    axes = np.linalg.qr(rng.standard_normal((30, 30)))[0]
    matrix = backend.upload((axes.T * np.arange(30, 0, -1)) @ axes)
    values, vectors = map(backend.download, backend.use(LinearAlgebra).leading_eigen(matrix, 4))
    np.testing.assert_allclose(values, [30, 29, 28, 27])
    np.testing.assert_allclose(abs(vectors), abs(axes[:4]), atol=1e-10)
