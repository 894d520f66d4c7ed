import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA as Reference

from gpucomp import PCA, InputError, Resources, pca
from gpucomp.backends import choose
from gpucomp.execution import Runtime
from gpucomp.io import samples
from gpucomp.io.items import Collection
from gpucomp.pca import solvers
from tests.pca.data import as_bytes, decaying, plaids

ATTRIBUTES = (
    "mean_ explained_variance_ explained_variance_ratio_ singular_values_ noise_variance_"
).split()


@pytest.fixture
def single_precision(monkeypatch):
    """Small cases are otherwise worked in float64."""
    monkeypatch.setattr(solvers, "FLOAT64_WORK", 0)


def assert_matches(ours, samples, tolerance):
    exact = samples.astype(np.float64)
    theirs = Reference(ours.n_components, svd_solver="full").fit(exact)
    np.testing.assert_allclose(ours.components_, theirs.components_, atol=tolerance)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance)
    wanted = theirs.transform(exact)
    np.testing.assert_allclose(ours.transform(samples), wanted, atol=tolerance * abs(wanted).max())


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "solver"),
    [((1100, 37), "covariance"), ((37, 1100), "gram"), ((40, 40), "covariance")],
)
def test_exact_solvers_match_the_full_svd(device, rng, shape, solver, dtype):
    data = decaying(rng, *shape).astype(dtype)
    ours = PCA(8, device=device, memory="1MB").fit(data)
    assert ours.solver_ == solver
    assert_matches(ours, data, 1e-5 if dtype == np.float32 else 1e-9)


@pytest.mark.usefixtures("single_precision")
@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("shape", [(900, 150), (150, 900)])
def test_float32_far_from_zero(device, rng, shape, solver):
    data = (decaying(rng, *shape) / 20 + 10_000).astype(np.float32)
    ours = PCA(6, svd_solver=solver, device=device, memory="2MB").fit(data)
    assert_matches(ours, data, 2e-4 if solver == "exact" else 2e-3)


@pytest.mark.usefixtures("single_precision")
@pytest.mark.parametrize("kind", ["photographs", "noise"])
@pytest.mark.parametrize("count", [520, 700])
def test_iterative_solver_keeps_the_variance_of_scikit_learns_default(rng, kind, count):
    data = samples.crops(count, 24, grey=True)[0].reshape(count, -1)
    data = rng.integers(0, 256, data.shape, np.uint8) if kind == "noise" else data
    ours, theirs = (
        PCA(20, svd_solver="iterative").fit(data),
        Reference(20, random_state=0).fit(data),
    )
    kept = ours.transform(data).var(axis=0, ddof=1).sum()
    assert kept >= (1 - 1e-4) * theirs.transform(data).var(axis=0, ddof=1).sum()
    assert ours.explained_variance_.sum() == pytest.approx(kept, rel=1e-3)
    np.testing.assert_allclose(ours.components_ @ ours.components_.T, np.eye(20), atol=1e-5)


def test_a_dominant_component_does_not_stop_the_iteration_early(rng):
    data = decaying(rng, 400, 300, rate=0.995) + 3000 * rng.standard_normal((400, 1))
    wanted = Reference(10, svd_solver="full").fit(data).explained_variance_
    found = PCA(10, svd_solver="iterative").fit(data).explained_variance_
    np.testing.assert_allclose(found, wanted, rtol=0.01)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("common", [0, 1])
def test_iterative_solver_finds_what_its_starting_sample_missed(device, rng, transposed, common):
    data = np.zeros((1300, 120))
    data[:, :100] = common * (decaying(rng, 1300, 100, rate=0.6) - 125)
    data[1, 100:], data[2, 100:] = 150, -150  # Neither row is among every ninth.
    data = data.T if transposed else data
    ours = PCA(3, svd_solver="iterative", device=device).fit(data)
    wanted = Reference(3, svd_solver="full").fit(data).explained_variance_
    np.testing.assert_allclose(ours.explained_variance_, wanted, atol=1e-4 * wanted[0])


@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("share", [0.3, 0.9, 0.99])
def test_a_share_of_the_variance(rng, solver, share):
    data = decaying(rng, 300, 200, rate=0.975)
    wanted = Reference(share, svd_solver="full").fit(data).n_components_
    assert PCA(share, svd_solver=solver).fit(data).n_components_ == wanted


@pytest.mark.parametrize("precision", [0, np.inf])
@given(
    count=st.integers(2, 40),
    width=st.integers(1, 40),
    rank=st.integers(0, 4),
    dtype=st.sampled_from([np.uint8, np.float32, np.float64]),
    solver=st.sampled_from(["exact", "iterative"]),
)
def test_deficient_data_gives_a_finite_orthonormal_basis(
    monkeypatch, precision, count, width, rank, dtype, solver
):
    monkeypatch.setattr(solvers, "FLOAT64_WORK", precision)
    rng = np.random.default_rng(0)
    data = (rng.integers(0, 7, (count, rank)) @ rng.integers(0, 7, (rank, width)) + 0.1).astype(
        dtype
    )
    fitted = PCA(whiten=True, svd_solver=solver).fit(data)
    components, whitened = fitted.components_, fitted.transform(data)
    np.testing.assert_allclose(components @ components.T, np.eye(len(components)), atol=1e-4)
    np.testing.assert_allclose(fitted.inverse_transform(whitened), data, atol=2e-3)
    assert abs(whitened).max() < 7
    assert all(np.isfinite(getattr(fitted, name)).all() for name in ATTRIBUTES)
    assert np.isfinite(fitted.score(data))


def test_plaids_come_back_exactly_from_16_components(device, rng):
    stack = plaids(rng, 200)
    fitted = PCA(16, device=device).fit(stack)
    np.testing.assert_allclose(fitted.inverse_transform(fitted.transform(stack)), stack, atol=1e-9)
    # All the rows together and all the columns together make the same flat image.
    assert np.count_nonzero(fitted.explained_variance_) == 15


@pytest.mark.parametrize(
    ("shape", "solver"),
    [((160_000, 10, 10), "covariance"), ((64, 500, 500), "gram"), ((2500, 80, 80), "iterative")],
)
def test_a_stack_larger_than_the_budget_is_streamed(tmp_path, rng, shape, solver):
    waves = np.cos(np.arange(1, 3)[:, None] * np.linspace(0, 40, shape[1] * shape[2]), dtype="f4")
    data = as_bytes(128 + (rng.standard_normal((shape[0], 2), "f4") * np.float32([20, 9])) @ waves)
    np.save(tmp_path / "stack.npy", data.reshape(shape))
    with Runtime.open(Resources(memory="8MB", threads=2)) as runtime:
        rows = pca.read_rows(Collection.of(tmp_path / "stack.npy"), runtime).rows
        tracemalloc.start()
        basis = pca.fit(rows, 2, runtime)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (basis.solver, peak < 14e6) == (solver, True), peak  # The stack has 16e6.
    np.testing.assert_allclose(basis.components, PCA(2).fit(data).components_, atol=1e-4)


def test_device_arrays_stay_on_the_device(device, rng):
    backend = choose(device).backend
    data = as_bytes(decaying(rng, 60, 30))
    fitted = PCA(4, device=device)
    coefficients = fitted.fit_transform(backend.upload(data))
    assert isinstance(coefficients, backend.xp.ndarray)
    assert isinstance(fitted.inverse_transform(coefficients), backend.xp.ndarray)
    np.testing.assert_allclose(
        backend.download(coefficients), PCA(4).fit_transform(data), atol=1e-8
    )


@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_located(device, rng, solver, shape, value, cause):
    data = rng.random(shape)
    fitted = PCA(2, svd_solver=solver, device=device).fit(data)
    data[5, 3] = value
    for use in (fitted.transform, fitted.partial_fit, fitted.fit):
        with pytest.raises(InputError, match=f"sample 5 contains {cause}"):
            use(data)


@pytest.mark.parametrize(
    ("size", "count", "message"),
    [
        (9, 20, "too many components: 20 images of 8 values have at most 8"),
        (1, 1, "two or more images"),
        (0, 20, "a count from 1"),
        (1.5, 20, "between 0 and 1"),
        ("mle", 20, "not 'mle'"),
    ],
)
def test_sizes_that_cannot_be_had(rng, size, count, message):
    with pytest.raises(InputError, match=message):
        PCA(size).fit(rng.random((count, 8)))


def test_big_endian_samples(device, rng):
    rows = rng.normal(size=(2000, 140)) * np.arange(140, 0, -1) ** 2
    with Runtime.open(Resources(device), pca.NEEDS) as runtime:
        found, native = (pca.fit(pca.Rows.of(rows.astype(t)), 2, runtime) for t in (">f4", "=f4"))
    np.testing.assert_allclose(found.components, native.components, atol=1e-5)
