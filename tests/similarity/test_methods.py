"""Each method against its definition."""

import bz2
import lzma
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpucomp import InputError, pairwise
from gpucomp.backends.context.signature import SMOOTHING
from gpucomp.io.samples import photograph
from gpucomp.similarity import Options, compare
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.methods.joins import join
from tests.similarity import naive


def test_context_distance_is_the_cost_of_coding_pixel_by_pixel(device):
    photo = photograph("coffee")
    images = [photo[100:131, 200:243], photo[120:190, 210:241, 1]]
    method = Context("context", 0)
    expected = naive.distance(
        *map(naive.image_events, images),
        method.specification.tables,
        method.specification.weights,
        SMOOTHING,
    )
    assert pairwise(images, device=device)[0, 1] == pytest.approx(expected, rel=2e-4)
    sizes = compare(*images).sizes
    assert sizes["a|b"] - sizes["a"] + sizes["b|a"] - sizes["b"] == pytest.approx(
        expected, rel=2e-4
    )


def test_context_distance_is_the_cost_of_coding_byte_by_byte(device, texts):
    method = Context("context", 0, are_images=False)
    expected = naive.distance(
        *map(naive.byte_events, texts[:2]),
        method.specification.tables,
        method.specification.weights,
        SMOOTHING,
    )
    assert pairwise(texts[:2], device=device)[0, 1] == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("method", ["context", "correlation", "histogram", "pca:5"])
def test_a_matrix_is_symmetric_with_exact_zeros_for_equal_items(
    device, labelled, small_tiles, method
):
    images = labelled[0][[0, 1, 2, 3, 4, 5, 6, 0]]
    distances = pairwise(images, method=method, device=device)
    np.testing.assert_array_equal(distances, distances.T)
    np.testing.assert_array_equal(distances == 0, (images[:, None] == images).all(axis=(2, 3, 4)))
    np.testing.assert_allclose(distances, pairwise(images, images, method=method), rtol=1e-3)


def test_a_distance_does_not_depend_on_the_other_items(labelled):
    images = labelled[0]
    assert pairwise(images)[3, 20] == pytest.approx(
        compare(images[3], images[20]).distance, rel=1e-5
    )


def test_grey_stored_as_colour_is_the_same_image(labelled):
    grey = labelled[0][0, ..., 0]
    for method in ("context", "histogram"):
        assert pairwise([grey], [np.dstack([grey] * 3)], method=method) == 0
    twins = [grey, np.dstack([grey] * 3)]
    ncd = pairwise(twins, method="gzip")
    assert ncd[0, 1] == ncd[1, 0] == ncd[0, 0]
    assert compare(*twins, Options("gzip")).sizes == compare(grey, grey, Options("gzip")).sizes


def test_many_blank_items_are_exactly_equal(device, labelled):
    images = np.zeros((22, 40, 40, 3), np.uint8)
    images[0], images[1, :2, :2] = labelled[0][0], 9
    distances = pairwise(images, method="context", device=device)
    assert not distances[2:, 2:].any()
    assert distances[:2, 2:].all()


def test_correlation_of_images_of_many_slabs(rng):
    images = rng.integers(0, 256, (2, 300, 500), np.uint8)
    a, b = images.reshape(2, -1).astype(float)
    expected = 1 - a @ b / np.sqrt((a @ a) * (b @ b))
    assert pairwise(images, method="correlation")[0, 1] == pytest.approx(expected, rel=1e-4)
    assert compare(*images, Options("correlation")).distance == pytest.approx(expected, rel=1e-4)


def _zstd(data):
    return pytest.importorskip("zstandard").ZstdCompressor(level=3).compress(data)


COMPRESSORS = {
    "gzip": zlib.compress,
    "gzip:1": lambda data: zlib.compress(data, 1),
    "gzip:9": lambda data: zlib.compress(data, 9),
    "bzip2": bz2.compress,
    "xz:1": lambda data: lzma.compress(data, preset=1),
    "zstd": _zstd,
}


@pytest.mark.parametrize("method", COMPRESSORS)
def test_equation_1_and_ncd_on_images_side_by_side(labelled, small_tiles, method):
    def bits(*images):
        return 8 * len(COMPRESSORS[method](np.hstack(images).tobytes()))

    a, b = labelled[0][:2], labelled[0][1:8, :, :31]
    shared = [[bits(x) + bits(y) - bits(x, y) for y in b] for x in a]
    ncd = [[(bits(x, y) - min(bits(x), bits(y))) / max(bits(x), bits(y)) for y in b] for x in a]
    np.testing.assert_array_equal(pairwise(a, b, method=method, measure="similarity"), shared)
    np.testing.assert_array_equal(pairwise(a, b, method=method), ncd)


@pytest.mark.parametrize("level", [1, 6, 9])
def test_a_primed_compressor_gives_the_size_of_the_plain_concatenation(texts, level):
    def size(data):
        return len(zlib.compress(data, level))

    texts = [*texts, b""]
    expected = [[8 * (size(a) + size(b) - size(a + b)) for b in texts] for a in texts]
    np.testing.assert_array_equal(
        pairwise(texts, method=f"gzip:{level}", measure="similarity"), expected
    )


@pytest.mark.parametrize("shape", [(200_000,), (3, 50_000), (4, 12_000, 3), (700, 300)])
def test_an_item_past_the_window_still_looks_like_itself(rng, shape):
    item, other = rng.integers(0, 256, (2, *shape), np.uint8)
    same, different = pairwise([item], [item, other], method="gzip")[0]
    assert same < 0.05
    assert different > 0.95


def test_a_crop_looks_like_the_larger_image_it_is_from():
    photo, other = photograph("gravel")[:200, :200], photograph("grass")[:200, :200]
    for method in ("gzip", "context"):
        own, foreign = pairwise([photo[:150, 20:170]], [photo, other], method=method)[0]
        assert own < 0.7 * foreign


@given(*[st.tuples(st.integers(1, 4), st.sampled_from([1, 9, 8193, 40_000]))] * 2, st.booleans())
def test_a_join_has_each_byte_of_both_once_and_in_order(first, second, flat):
    a = np.random.default_rng(0).integers(0, 128, first[1:] if flat else first, np.uint8)
    b = np.random.default_rng(1).integers(128, 256, second[1:] if flat else second, np.uint8)
    joined = join(a, b)
    np.testing.assert_array_equal(joined[joined < 128], a.ravel())
    np.testing.assert_array_equal(joined[joined >= 128], b.ravel())


def test_equation_2(device, labelled):
    rows = labelled[0][:7].reshape(7, -1).astype(float)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    found = pairwise(labelled[0][:7], method="correlation", measure="similarity", device=device)
    np.testing.assert_allclose(found, rows @ rows.T, atol=2e-6)


def test_correlation_of_black_images_is_finite():
    images = np.zeros((2, 5, 5), np.uint8)
    images[1, 0, 0] = 9
    np.testing.assert_allclose(
        pairwise(images, method="correlation"), [[0, 0.8], [0.8, 0]], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("method", "bins"), [("histogram", 6), ("histogram:16", 16), ("histogram:5", 5)]
)
def test_equation_3(rng, method, bins):
    images = rng.integers(0, 256, (4, 30, 50), np.uint8)
    counts = np.array([np.histogram(image, bins, (0, 255))[0] for image in images])
    expected = -np.square(counts[:, None] - counts).sum(axis=2)
    np.testing.assert_array_equal(pairwise(images, method=method, measure="similarity"), expected)


def test_pca_with_every_component_is_euclidean_distance(labelled):
    rows = labelled[0][:6].reshape(6, -1).astype(float)
    expected = np.linalg.norm(rows[:, None] - rows, axis=2)
    np.testing.assert_allclose(pairwise(labelled[0][:6], method="pca"), expected, rtol=1e-4)


def test_paths_arrays_and_pillow_images_are_the_same_items(labelled, tmp_path):
    pixels = labelled[0][0]
    Image.fromarray(pixels).save(tmp_path / "a.png")
    forms = [pixels, Image.fromarray(pixels), tmp_path / "a.png", pixels / 255, pixels.astype(int)]
    assert not pairwise(forms).any()


def test_device_arrays_give_a_device_array(backend, device, labelled):
    stack = backend.upload(labelled[0][:4])
    found = pairwise(stack, device=device)
    assert isinstance(found, backend.xp.ndarray)
    np.testing.assert_allclose(backend.download(found), pairwise(labelled[0][:4]), rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("gzp", "did you mean gzip"),
        ("gzip:0", "from 1 to 9"),
        ("context:3", "no number"),
        ("xz:", "0 to 9"),
    ],
)
def test_a_wrong_method_is_named(method, message):
    with pytest.raises(InputError, match=message):
        compare(b"a", b"b", Options(method))
