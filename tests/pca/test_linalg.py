import numpy as np
import pytest

from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.pca import scatter


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (1031, 131)])
@pytest.mark.parametrize("form", ["plain", "tuned"])
def test_byte_scatter_is_exact(backend, rng, shape, form):
    block = rng.integers(0, 256, shape, np.uint8)
    block[:, 0], block[:, -1] = 0, 255
    family = LinearAlgebra(backend) if form == "plain" else backend.use(LinearAlgebra)
    signed = block.astype(np.int64) - 128
    for given in (backend.upload(block), backend.upload(block.T).T):
        sums, found = family.byte_scatter(given)
        np.testing.assert_array_equal(backend.download(sums), signed.sum(axis=0))
        np.testing.assert_array_equal(backend.download(found), signed.T @ signed)


@pytest.mark.parametrize("side", [30, 600], ids=["on the host", "on the device"])
def test_leading_eigenpairs(backend, rng, side):
    axes = np.linalg.qr(rng.standard_normal((side, side)))[0]
    matrix = backend.upload((axes.T * np.arange(side, 0, -1)) @ axes)
    values, vectors = map(backend.download, backend.use(LinearAlgebra).leading_eigen(matrix, 4))
    np.testing.assert_allclose(values, side - np.arange(4))
    np.testing.assert_allclose(abs(vectors), abs(axes[:4]), atol=1e-10)


def test_dependent_eigenimages_fail_loudly(backend):
    with pytest.raises(np.linalg.LinAlgError):
        scatter._orthonormalise(backend, backend.upload(np.ones((2, 4), np.float32)))


@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_a_singular_system_fails_loudly(backend, rng, shape):
    solve, matrices = backend.use(LinearAlgebra).solve, rng.random(shape)
    found = solve(backend.upload(matrices), backend.upload(matrices[..., :1]))
    np.testing.assert_allclose(backend.download(found).reshape(-1, 3) - [1, 0, 0], 0, atol=1e-9)
    with pytest.raises(np.linalg.LinAlgError):
        solve(backend.upload(np.zeros(shape)), backend.upload(matrices))
