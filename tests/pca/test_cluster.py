import numpy as np
import pytest

from gpucomp import PCA, Resources, pca
from tests.pca.data import as_bytes, decaying, write_folders

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(
            n_workers=2, processes=False, protocol="tcp", **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("shape", [(1500, 100), (100, 1500)])
def test_every_solver_gives_the_local_result(client, rng, solver, shape):
    data = as_bytes(decaying(rng, *shape))
    here, there = (PCA(4, svd_solver=solver, memory="2MB", client=c) for c in (None, client))
    np.testing.assert_allclose(there.fit_transform(data), here.fit_transform(data), atol=1e-6)


@pytest.mark.parametrize("source", ["stack", "files"])
def test_workers_read_stacks_and_files(client, tmp_path, rng, source):
    stack = as_bytes(decaying(rng, 40, 10_000)).reshape(40, 100, 100)
    np.save(tmp_path / "stack.npy", stack)
    items = tmp_path / "stack.npy"
    if source == "files":  # Deep, and too many for the budget, so that they go to a temporary file.
        items = write_folders(tmp_path / "files", stack.astype(np.uint16) * 16, ["all"] * 40)
    there = pca.Model.fit(items, 3, resources=Resources(memory="1MB", client=client))
    here = pca.Model.fit(items, 3)
    assert there.layout == here.layout
    np.testing.assert_allclose(there.basis.components, here.basis.components, atol=1e-6)
