"""Matching and the geometric fit on each backend, and what a fit says of its region."""

import numpy as np
import pytest
from PIL import Image

from gpucomp.backends import Backend
from gpucomp.backends.local import Fitting, fitting
from gpucomp.backends.local.layout import NO_KEY, SHIFT, FeatureBatch, packed_places
from gpucomp.similarity.local import geometry, learning
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.photometric import photometric_check
from tests.copies.pictures import photo
from tests.local.conftest import described


def fit(first, second):
    return geometry.fit(*(Features.unpack(described(image)) for image in (first, second)))


@pytest.mark.parametrize("mirror", [1, -1])
def test_planted_matches_give_their_least_squares_map(backend, rng, mirror):
    """Of 150 features, 20 match closely, 15 only where a map expects them, and 30 out of place."""
    size, turn = np.array([400, 400]), 0.4
    ours, theirs = rng.random((2, 150, 4)) * [200, 200, 2, 6.28] + [100, 100, 0, 0]
    linear = 0.8 * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    planted, codes = slice(1, 36), rng.integers(0, 1 << 64, (2, 150, 2), np.uint64)
    theirs[planted, :2] = (ours[planted, :2] - 200) * [mirror, 1] @ linear.T + 200
    theirs[planted, :2] += rng.normal(0, 0.2, (35, 2))
    theirs[planted, 2] = ours[planted, 2] + np.log2(0.8)
    theirs[planted, 3] = (ours[planted, 3] if mirror > 0 else np.pi - ours[planted, 3]) + turn
    codes[1, :66] = codes[0, :66] ^ np.array([0, (1 << 64) - 1 if mirror < 0 else 0], np.uint64)
    codes[1, 21:36, 0] ^= np.uint64((1 << 39) - 1)
    places = packed_places(np.vstack([ours, theirs]), size)
    batch = FeatureBatch(
        codes.reshape(-1, 2), places, np.array([150, 150, 0]), np.array([size] * 3)
    )

    found = backend.use(Fitting).fit(batch, np.array([[0, 2], [0, 1], [2, 1]]))
    lifted = np.column_stack([ours[planted, :2], np.ones(35)])
    expected = np.linalg.lstsq(lifted, theirs[planted, :2])[0].T
    assert found.counts.tolist() == [0, 35, 0]
    assert found.supports == pytest.approx([0, 20 + 15 * (46 - 39) / 26, 0])
    assert found.maps[1] @ lifted.T == pytest.approx(expected @ lifted.T, abs=0.02)
    assert found.inliers[:, :4] == pytest.approx(
        np.hstack([ours[planted, :2], theirs[planted, :2]]), abs=0.01
    )


@pytest.mark.parametrize("width", [60, 1500])
def test_guided_matching_finds_the_nearest_code_within_reach(backend, rng, width):
    size, model = np.array([width, 20]), np.array([[1.1, 0.1, -9, -0.02, 1.0, 4, 0, 0]])
    places = packed_places(rng.random((400, 4)) * [*size, 2, 1.5], size)
    codes = rng.integers(0, 1 << 64, (400, 2), np.uint64)
    batch = FeatureBatch(codes, places, np.array([250, 150]), np.array([size] * 2))
    ours, theirs = np.split(batch.points(Backend()), [250])
    linear, shift = np.split(model[0, :6].reshape(2, 3), [2], axis=1)
    zoom, turn = np.linalg.det(linear) ** 0.5, np.arctan2(-0.12, 2.1)
    away = np.linalg.norm(theirs[:, None, :2] - (ours[:, :2] @ linear.T + shift.T), axis=2)
    allowed = away < 2 * (fitting.SLACK * zoom + fitting.SLACK_BY_SCALE * theirs[:, 4:])
    allowed &= abs(theirs[:, 2:3] - ours[:, 2] - np.log2(zoom)) < fitting.MAX_OCTAVES
    allowed &= abs(theirs[:, 3:4] - ours[:, 3] - turn) < fitting.MAX_TURN
    distances = np.bitwise_count(codes[250:, None] ^ codes[:250]).sum(axis=2, dtype=int)
    expected = np.where(allowed, distances << SHIFT | np.arange(250), NO_KEY)[:, 1:].min(axis=1)

    upload, keys = backend.upload, backend.xp.empty(250, np.int32)
    job, features = upload(np.array([[0, 250, 250, 150, 1, 0]])), batch.points(backend)
    given = features, upload(codes.T), np.int64(400), upload(model)
    backend.use(Fitting).run("match_guided", job, *given, keys)
    assert (expected < NO_KEY).sum() > 10
    assert np.array_equal(backend.download(keys)[:150], expected)


def test_any_device_verifies_each_picture_against_its_copy_alone(values, backend):
    copies = [described(photo(name, 200).rotate(30)) for name in ("astronaut", "chelsea")]
    pairs = np.argwhere(np.ones((2, len(values))))
    found, expected = (geometry.fit_pairs(b, copies, values, pairs) for b in (backend, Backend()))
    assert pairs[found.matched].tolist() == pairs[found.verified].tolist() == [[0, 0], [1, 1]]
    for ours, theirs in zip(found.at(found.matched), expected.at(found.matched), strict=True):
        assert ours == pytest.approx(theirs, rel=0.02, abs=0.01)


def test_unrelated_pictures_do_not_match(values):
    pairs = np.argwhere(np.ones((len(values),) * 2))
    found = geometry.fit_pairs(Backend(), values, values, pairs)
    assert np.array_equal(found.matched, pairs[:, 0] == pairs[:, 1])


@pytest.mark.parametrize(
    "back",
    [
        [[0.6, 0, 0.3], [0, 0.6, 0.1], [0, 0, 1]],
        [[-0.7, 0.2, 0.7], [0.2, 0.7, 0], [0, 0, 1]],
        [[0, 1, 0], [-1, 0, 1], [0, 0, 1]],
        [[0.9, 0.1, 0], [0, 0.9, 0.1], [0.15, 0.1, 1]],
    ],
)
def test_a_known_map_is_recovered(back):
    original, unit = photo("astronaut"), np.diag([300, 300, 1])
    coefficients = (unit @ back @ np.linalg.inv(unit)).ravel()[:8].tolist()
    copy = original.transform(
        original.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC
    )
    found = fit(copy, original)
    greys = (np.asarray(image.convert("L")) for image in (copy, original))
    refined = photometric_check(*greys, found.transforms)
    ways = found.transforms, refined.transform, np.array(back)
    rough, fine, true = (geometry.mapped(way, geometry.CORNERS) for way in ways)
    assert abs(rough - true).max() < 0.02
    assert abs(fine - true).max() < 0.005
    assert found.verified
    assert refined.bits > 3


def test_a_part_of_a_long_picture_is_found(rng):
    strip = np.vstack([learning.dead_leaves(rng, 200, 1200), photo("astronaut", 200)])
    found = fit(photo("astronaut"), strip)
    assert found.verified
    assert found.regions[1] == pytest.approx([0, 6 / 7, 1, 1], abs=0.02)
    assert found.inverse().regions[0].tolist() == found.regions[1].tolist()
