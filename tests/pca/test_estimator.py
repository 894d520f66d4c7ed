import subprocess
import sys
import threading

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA as Reference
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucomp import PCA, InputError
from tests.pca.data import decaying, people, write_folders


@parametrize_with_checks([PCA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("size", [5, 12])
def test_methods_agree_with_scikit_learn(rng, whiten, size):
    data, new = np.split(decaying(rng, 90, 12), [70])
    ours, theirs = PCA(size, whiten=whiten).fit(data), Reference(size, whiten=whiten).fit(data)
    coefficients = theirs.transform(new)
    np.testing.assert_allclose(ours.transform(new), coefficients, atol=1e-8)
    np.testing.assert_allclose(
        ours.inverse_transform(coefficients), theirs.inverse_transform(coefficients)
    )
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    theirs.whiten = False  # It would scale its model of the data, which whitening leaves alone.
    np.testing.assert_allclose(ours.score_samples(new), theirs.score_samples(new))
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance())
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision())


@pytest.mark.parametrize(("width", "tolerance"), [(30, 1e-8), (1100, 1e-4)])
@pytest.mark.parametrize("size", [4, 0.8])
def test_batches_give_what_one_fit_gives(device, rng, width, tolerance, size):
    data = decaying(rng, 200, width)
    data = data[np.argsort(data[:, 0])]
    whole, batched = PCA(size).fit(data), PCA(size, device=device)
    for batch in np.split(data, [10, 11, 120]):
        batched.partial_fit(batch)
    assert batched.n_samples_ == 200
    for name in ("components_", "mean_", "explained_variance_ratio_", "noise_variance_"):
        np.testing.assert_allclose(getattr(batched, name), getattr(whole, name), atol=tolerance)


def test_stacks_files_and_rows_are_the_same_samples(tmp_path, rng):
    stack, labels = people(rng)
    wanted = PCA(3).fit_transform(stack.reshape(len(stack), -1))
    for given in (stack, list(stack), write_folders(tmp_path, stack, labels)):
        fitted = PCA(3).fit(given)
        np.testing.assert_allclose(fitted.transform(given), wanted, atol=1e-8)
        assert fitted.inverse_transform(wanted).shape == stack.shape
    with pytest.raises(InputError, match=r"shape \(10, 12\)"):
        fitted.transform(stack.transpose(0, 2, 1))
    with pytest.raises(InputError, match=r"\[2\] is 10 × 11"):
        PCA(1).fit([stack[0], stack[1], stack[2, 1:]])


def test_pipelines_and_searches(rng):
    stack, labels = people(rng, each=6)
    pipeline = make_pipeline(PCA(5), RidgeClassifier())
    assert cross_val_score(pipeline, stack, labels, cv=3).min() == 1
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 5]}, cv=3).fit(stack, labels)
    assert search.best_params_ == {"pca__n_components": 5}


def test_the_package_loads_no_heavy_library():
    code = "import sys, gpucomp.pca; print({'sklearn', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_code_written_for_scikit_learn(rng):
    data = decaying(rng, 40, 9)
    theirs = Reference(4, whiten=True, iterated_power=3, tol=0.1).fit(data)
    ours = PCA(**theirs.get_params()).fit(data)
    one = theirs.transform(data)[0]
    np.testing.assert_allclose(ours.inverse_transform(one), theirs.inverse_transform([one])[0])
    for fitted in (ours, theirs):
        fitted.components_, fitted.mean_ = -fitted.components_, fitted.mean_ + 1
    np.testing.assert_allclose(ours.transform(data), theirs.transform(data))
    assert PCA(4).fit(data.astype(np.float32)).transform(data).dtype == np.float64


def test_clones_share_the_client_and_are_not_fitted(rng):
    fitted = PCA(3).fit(decaying(rng, 9, 5)).set_params(client=threading.Lock())
    copy = clone(fitted)
    assert copy.get_params() == fitted.get_params()
    assert not hasattr(copy, "components_")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("shape", [(30, 20), (30, 4, 5)])
def test_a_stack_on_disk_keeps_its_units(tmp_path, rng, dtype, shape):
    data = (decaying(rng, 30, 20) / 9).astype(dtype).reshape(shape)
    np.save(tmp_path / "a.npy", data)
    fitted = PCA(3).fit(tmp_path / "a.npy")
    np.testing.assert_allclose(fitted.transform(data), PCA(3).fit_transform(data), atol=1e-4)
    assert fitted.image_shape_ == shape[1:]


@pytest.mark.parametrize(("shape", "solver"), [((8000, 200), "auto"), ((900, 700), "iterative")])
def test_one_feature_in_large_units_does_not_hide_the_others(rng, shape, solver):
    data = decaying(rng, *shape).astype(np.float32)
    data[:, 0] = rng.normal(0, 1e5, len(data))
    wanted = np.linalg.eigvalsh(np.cov(data.T))[::-1][:4]
    found = PCA(4, svd_solver=solver).fit(data).explained_variance_
    np.testing.assert_allclose(found, wanted, rtol=1e-3)
