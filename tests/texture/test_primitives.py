"""Each tuned primitive against the plain form, and the plain form against its definition."""

import numpy as np
import pytest
from scipy import ndimage

from gpucomp.backends import Backend
from gpucomp.backends.texture import NARROW, WIDE, Network, Texture, enlarge

PLAIN = Texture(Backend())
SHAPES = [(1, 1), (3, 35), (18, 6)]


def agree(backend, name, *args, atol=1e-4):
    """Run one primitive on `backend`, tuned and plain, and compare both with NumPy's."""
    expected = getattr(PLAIN, name)(*args)
    for form in backend.use(Texture), Texture(backend):
        found = getattr(form, name)(*map(backend.upload, args))
        pairs = zip(found, expected, strict=True) if name != "decide" else [(found, expected)]
        for got, want in pairs:
            assert got.dtype == want.dtype
            np.testing.assert_allclose(backend.download(got), want, atol=atol, rtol=1e-4)
    return expected


@pytest.mark.parametrize("bands", [1, 2, 3, 5])
def test_cells_are_exact(backend, rng, bands):
    pixels = rng.integers(256, size=(bands, 12, 76), dtype=np.uint8)
    luma, means = agree(backend, "cells", pixels, atol=0)
    assert means[-1, 2, 5] == pixels[-1, 8:, 20:24].mean()
    shares = [0.299, 0.587, 0.114] if bands >= 3 else [1 / bands] * bands
    np.testing.assert_allclose(luma, np.tensordot(shares, pixels[:3], 1), atol=0.5)


@pytest.mark.parametrize("shape", SHAPES)
def test_moments_agree(backend, rng, shape):
    agree(backend, "moments", rng.integers(256, size=np.multiply(shape, 4)).astype("f4"), atol=1e-3)


def test_moments_of_a_ramp():
    y, x = np.mgrid[:12, :12].astype(np.float32)
    planes, half = PLAIN.moments(3 * x + 4 * y)
    angle = np.arctan2(4, 3)
    waves = [wave(turns * angle) for turns in (2, 4) for wave in (np.cos, np.sin)]
    expected = [5, *(5 * np.array(waves)), 0, 5.3, 0.3, 11.5, 11.5]
    np.testing.assert_allclose(planes[:, 1, 1], expected, atol=1e-3)
    assert half[0, 0] == 3.5


@pytest.mark.parametrize("shape", SHAPES)
def test_shrinking_is_a_weighted_mean(backend, rng, shape):
    planes = rng.normal(size=(3, *shape)).astype("f4")
    weights = (rng.random(shape) < 0.4).astype("f4")
    means, shrunk = agree(backend, "shrink", planes, weights)

    def blurred(plane):
        taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
        return ndimage.correlate(plane, taps, mode="nearest", origin=-1)[::2, ::2]

    np.testing.assert_allclose(shrunk, blurred(weights), atol=1e-6)
    np.testing.assert_allclose(means[2] * shrunk, blurred(planes[2] * weights), atol=1e-5)


@pytest.mark.parametrize(("depth", "outputs"), [(1, 70), (4, 3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_network_sees_every_level_interpolated(backend, rng, shape, depth, outputs):
    shapes = [tuple(-(-size // 2**level) for size in shape) for level in range(depth)]
    levels = [rng.normal(size=(2 + n, *size)).astype("f4") for n, size in enumerate(shapes)]
    stack = levels[-1]
    for planes in levels[-2::-1]:
        stack = np.concatenate([planes, enlarge(np, stack, planes.shape[1:])])
    sizes = (len(stack), WIDE), WIDE, (WIDE, NARROW), NARROW, (NARROW, outputs), outputs
    network = Network(*(rng.normal(0, 0.3, size).astype("f4") for size in sizes))
    wide = np.maximum(stack.T @ network.first + network.first_bias, 0)
    narrow = np.maximum(wide @ network.second + network.second_bias, 0)
    expected = (narrow @ network.last + network.last_bias).T

    for form in backend.use(Texture), Texture(backend):
        there = Network(*map(backend.upload, network))
        found = form.outputs([backend.upload(planes) for planes in levels], there)
        np.testing.assert_allclose(backend.download(found), expected, atol=1e-4)


def test_a_window_has_the_outputs_of_the_whole_to_the_last_bit(rng):
    texture, shapes = Backend(threads=2).use(Texture), [(150, 75), (75, 38), (38, 19), (19, 10)]
    levels = [rng.normal(size=(3, *shape)).astype("f4") for shape in shapes]
    sizes = (12, WIDE), WIDE, (WIDE, NARROW), NARROW, (NARROW, 2), 2
    network = Network(*(rng.normal(0, 0.3, size).astype("f4") for size in sizes))
    whole = texture.outputs(levels, network)
    np.testing.assert_allclose(whole, PLAIN.outputs(levels, network), atol=1e-4)
    for _ in range(40):
        window = tuple(slice(*sorted(rng.choice(n + 1, 2, replace=False))) for n in shapes[0])
        np.testing.assert_array_equal(texture.outputs(levels, network, window), whole[:, *window])


@pytest.mark.parametrize("shape", SHAPES)
def test_smoothing_keeps_to_edges(backend, rng, shape):
    planes, guide = (rng.normal(size=(count, *shape)).astype("f4") for count in (3, 2))
    weights, steps, expected = (rng.random(shape) < 0.8).astype("f4"), (1, 8, 2), planes
    places = np.indices(shape).reshape(2, -1)
    offsets, gaps = (abs(a[:, :, None] - a[:, None]) for a in (places, guide.reshape(2, -1)))
    for step in steps:
        shares = np.isin(offsets, (0, step)).all(axis=0) * weights.ravel()
        shares /= (1 + (gaps**2).sum(axis=0)) ** 2
        np.fill_diagonal(shares, 1)
        expected = (expected.reshape(3, -1) @ shares.T / shares.sum(axis=1)).reshape(3, *shape)
    for form in backend.use(Texture), Texture(backend):
        found = form.smooth(*map(backend.upload, (planes, guide, weights)), steps)
        np.testing.assert_allclose(backend.download(found), expected, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_labels_come_from_bilinear_scores(backend, rng, shape):
    scores = (rng.integers(65, size=(4, *shape)) / 64).astype("f4")
    labels, percents = agree(backend, "decide", scores, atol=0)
    zoomed = ndimage.zoom(scores, (1, 4, 4), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_array_equal(labels, zoomed.argmax(axis=0) + 1)
    np.testing.assert_allclose(percents, 100 * zoomed.max(axis=0), atol=0.501)
