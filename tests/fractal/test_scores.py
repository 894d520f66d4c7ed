"""`error_matrix` and `domain_scores` against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpucomp import InputError
from gpucomp.backends import is_device_array
from gpucomp.fractal import domain_scores, error_matrix
from gpucomp.io.samples import photograph
from tests.fractal import naive


@pytest.fixture(scope="module")
def crop():
    return photograph("camera", grey=True)[120:173, 230:301]


def harsh(rng):
    """Flat, saturated and exactly self-similar blocks, where float32 would cancel badly."""
    image = np.zeros((48, 64), np.uint8)
    image[:, 8:32], image[:16, 44:48] = 255, 250
    image[32:, 32:] = 255 * rng.integers(2, size=(8, 16)).repeat(2, axis=0).repeat(2, axis=1)
    image[16:24, 32:40] = image[32::2, 32:48:2] // 255 * 251
    return image


def assert_scores(scores, errors, threshold):
    assert ((errors <= threshold - 0.002).sum(axis=1) <= scores.ravel()).all()
    assert ((errors <= threshold + 0.002).sum(axis=1) >= scores.ravel()).all()


@pytest.mark.parametrize(("block", "step"), [(4, 7), (8, 4), (16, 3)])
def test_error_matrix(device, crop, rng, block, step):
    for image in (crop, harsh(rng)):
        errors = error_matrix(image, block=block, step=step, device=device)
        assert (type(errors), errors.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(errors, naive.error_matrix(image, block, step), atol=1e-3)


@pytest.mark.parametrize(("threshold", "min_contrast"), [(9, 0), (9, 4), (9, 30), (np.inf, 0)])
def test_scores(device, crop, threshold, min_contrast):
    scores = domain_scores(crop, threshold, min_contrast=min_contrast, device=device)
    assert scores.shape == (10, 14)
    counted = naive.ranges_of(crop, 8).std(axis=(1, 2)) >= min_contrast
    assert_scores(scores, naive.error_matrix(crop)[:, counted], threshold)


def test_exact_matches_count_at_a_threshold_of_zero(device, rng):
    image = harsh(rng)
    expected = (naive.error_matrix(image) < 1e-9).sum(axis=1)
    assert expected.max() > expected.min()
    np.testing.assert_array_equal(domain_scores(image, 0, device=device).ravel(), expected)


def test_a_standard_deviation_that_equals_a_limit_is_within_it():
    stripes = np.tile(np.uint8([10, 20]), (16, 8))
    assert domain_scores(stripes, 5, min_contrast=5).tolist() == [[4]]
    assert domain_scores(stripes, 4.99).tolist() == [[0]]
    assert domain_scores(stripes, 5, min_contrast=5.01).tolist() == [[0]]


@given(st.integers(8, 40), st.integers(8, 40), st.integers(1, 50), st.floats(0, 60))
def test_any_shape_and_step(height, width, step, threshold):
    image = photograph("coins")[40 : 40 + height, 20 : 20 + width]
    scores = domain_scores(image, threshold, block=4, step=step)
    assert scores.shape == ((height - 8) // step + 1, (width - 8) // step + 1)
    assert_scores(scores, naive.error_matrix(image, 4, step), threshold)


def test_tiles_and_threads_change_nothing():
    image = photograph("gravel")[:160, :200]
    small = {"memory": "1MB", "threads": 3}
    np.testing.assert_array_equal(domain_scores(image, 20, **small), domain_scores(image, 20))
    np.testing.assert_array_equal(error_matrix(image, **small), error_matrix(image, threads=1))


def test_a_cluster_gives_the_local_result(crop, tmp_path):
    distributed = pytest.importorskip("distributed")
    from gpucomp.fractal import encode

    local = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        scores = domain_scores(crop, 9, step=1, memory="1MB", client=client)
        encode(crop, tmp_path / "there", client=client)
    np.testing.assert_array_equal(scores, domain_scores(crop, 9, step=1))
    encode(crop, tmp_path / "here")
    assert (tmp_path / "there").read_bytes() == (tmp_path / "here").read_bytes()


def test_a_file_a_pillow_image_and_an_array_agree(tmp_path):
    colour = photograph("chelsea")[100:140, 150:200]
    Image.fromarray(colour).save(tmp_path / "cat.png")
    grey = np.asarray(Image.fromarray(colour).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 16).save(tmp_path / "12-bit.png")
    forms = [tmp_path / "cat.png", str(tmp_path / "12-bit.png"), Image.fromarray(colour), colour]
    forms += [grey.astype(">f8"), grey[..., None], np.asfortranarray(grey), grey.tolist()]
    for form in forms:
        np.testing.assert_array_equal(error_matrix(form), error_matrix(grey))


def test_an_array_keeps_its_units(crop):
    np.testing.assert_allclose(error_matrix(crop / 255) * 255, error_matrix(crop), atol=1e-3)


def test_a_device_array_stays_on_the_device(backend, device, crop):
    image = backend.upload(np.dstack([crop] * 3))
    results = error_matrix(image, device=device), domain_scores(image, 9, device=device)
    assert [is_device_array(result) for result in results] == [device == "cuda"] * 2
    np.testing.assert_allclose(backend.download(results[0]), error_matrix(crop), atol=1e-3)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((15, 40)), {}, "40 × 15 is too small"),
        (np.zeros((20, 20)), {"block": 5}, "4, 8 or 16"),
        (np.zeros((20, 20)), {"step": 0}, "step"),
        (np.zeros((20, 20)), {"threshold": -1}, "threshold"),
        (np.zeros((20, 20)), {"min_contrast": np.nan}, "min_contrast"),
        (np.full((20, 20), np.nan), {}, "NaN"),
        (np.zeros((3, 20, 20)), {}, "shape"),
        (None, {}, "numbers"),
        ("missing.png", {}, "missing.png"),
        (".", {}, "folder"),
    ],
)
def test_bad_input(image, options, cause):
    with pytest.raises(InputError, match=cause):
        domain_scores(image, **{"threshold": 5, **options})


def test_a_matrix_too_large_is_refused_at_once():
    with pytest.raises(InputError, match="68 GB; use domain_scores"):
        error_matrix(np.zeros((2048, 2048), np.uint8))
