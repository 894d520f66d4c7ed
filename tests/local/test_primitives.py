"""Features, codes, the inverted file and the geometric fit, against plain references."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

from gpucomp.backends import Backend
from gpucomp.backends.codes import INDEX, SHIFT, Codes
from gpucomp.backends.local import keypoints
from gpucomp.io.samples import SCENES
from gpucomp.similarity.local import features, geometry, inverted, learning
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.inverted import InvertedFile
from gpucomp.similarity.local.photometric import photometric_check
from tests.copies.pictures import photo


def described(image):
    return features.describe(np.asarray(image))


@pytest.fixture(scope="module")
def values():
    return [described(photo(name)) for name in SCENES]


def test_codes_find_the_nearest_by_hamming_distance(backend, rng):
    codes, query = (rng.integers(0, 1 << 64, (count, 2), np.uint64) for count in (37, 21))
    query[5] = query[2]  # A tie goes to the lower index.
    primitives = backend.use(Codes)
    invariant, flipped = np.bitwise_count(codes[:, None] ^ query).astype(int).transpose(2, 0, 1)
    keys = primitives.nearest(codes[:, 0], query[:, 0], 4)
    assert np.array_equal(keys & INDEX, np.argsort(invariant, axis=1, kind="stable")[:, :4])
    assert np.array_equal(keys >> SHIFT, np.sort(invariant, axis=1)[:, :4])
    both = np.array([invariant + flipped, invariant + 64 - flipped])
    keys = primitives.match(codes, query)
    assert np.array_equal(keys & INDEX, both.argmin(axis=2))
    assert np.array_equal(keys >> SHIFT, both.min(axis=2))


def test_the_scale_space_is_gaussian(rng):
    grey = rng.integers(0, 256, (45, 51), np.uint8)
    sigmas = keypoints.BASE_SIGMA * 2 ** (np.arange(keypoints.STEPS + 2) / keypoints.STEPS)
    for level, sigma in zip(keypoints.scale_space(grey)[0], sigmas, strict=True):
        expected = gaussian_filter(grey.astype(float), np.sqrt(sigma**2 - 0.25))
        assert abs(level - expected)[12:-12, 12:-12].max() < 0.5


@pytest.mark.parametrize("sigma", [2.5, 4, 9])
def test_a_blob_is_found_at_its_place_and_scale(sigma):
    y, x = np.indices((150, 200)) + 0.5
    grey = 40 + 180 * np.exp(-((x - 90.3) ** 2 + (y - 70.6) ** 2) / (2 * sigma**2))
    strongest = Features.unpack(features.detect(grey.round().astype(np.uint8))).points[1]
    assert strongest[:2] == pytest.approx([90.3, 70.6], abs=0.1 * sigma)
    assert strongest[4] == pytest.approx(sigma, rel=0.15)


def test_a_mirror_inverts_the_second_half_of_a_code(values):
    ours = Features.unpack(values[1]).codes
    theirs = Features.unpack(described(ImageOps.mirror(photo(SCENES[1])))).codes
    plain, mirrored = Backend().use(Codes).match(theirs, ours) >> SHIFT
    assert np.median(mirrored) < 10 < 25 < np.median(plain)
    assert mirrored[0] < 10  # The whole picture's.


def test_thumbnails_and_blanks_have_no_features():
    assert described(photo("coffee", 128)) == described(Image.new("L", (300, 200), 77)) == b""
    assert not InvertedFile.of([b"", b""]).shortlists(Backend(), [b""], 3)[0].items.size


@pytest.mark.parametrize("shape", [(1, 400), (400, 2), (13, 3000), (1, 70_000)])
def test_any_shape_can_be_described(rng, shape):
    found = Features.unpack(features.describe(rng.integers(0, 256, shape, np.uint8)))
    assert (found.points[:, :2] <= found.size).all()


def test_a_part_of_a_long_picture_is_found(rng):
    strip = np.vstack([learning.dead_leaves(rng, 200, 1200), photo("astronaut", 200)])
    fit = geometry.fit(*map(Features.unpack, map(described, (photo("astronaut"), strip))))
    assert fit.verified
    assert geometry.boxes(fit.transform[None])[0] == pytest.approx([0, 6 / 7, 1, 1], abs=0.02)


def test_an_image_takes_under_8_kb(values):
    many = [described(photo(name, width)) for name in SCENES for width in (280, 320)] + values
    stored = sum(array.nbytes for array in InvertedFile.of(many).arrays().values())
    assert (stored + sum(map(len, many))) / len(many) < 8000


def test_an_inverted_file_does_not_depend_on_how_it_grew(values, backend, monkeypatch):
    now = [values[1], b"", *values[2:6]]
    whole = InvertedFile.of(now, backend)
    monkeypatch.setattr(inverted, "_ITEMS_AT_ONCE", 3)
    monkeypatch.setattr(inverted, "_POSTINGS_AT_ONCE", 100)
    grown = InvertedFile.of(values[:3]).updated(np.array([-1, 0, 2]), now, Backend())
    for name, array in InvertedFile.from_arrays(grown.arrays(), grown.count).arrays().items():
        assert np.array_equal(array, whole.arrays()[name])


def test_votes_are_those_of_a_plain_count(values):
    file, query = InvertedFile.of(values), described(ImageOps.mirror(photo("coffee", 220)))
    codes, angles = features.codes_in(query), features.angles_in(query) >> 4
    tally = np.zeros((len(values), 2, 8))
    probes = inverted.probes(Backend(), codes, len(inverted._PAIRS)).tolist()
    for number, signature in enumerate(inverted._signatures(codes).tolist()):
        hits = []
        for word, flip in (divmod(probe, 2) for probe in probes[number]):
            for at in range(*file.starts[word : word + 2]):
                bits = (
                    int(file.signatures[at]) ^ signature ^ (flip * 0xFFFFFFFF << 32)
                ).bit_count()
                if bits < len(inverted._WEIGHTS):
                    hits.append((int(file.tags[at]) ^ flip << 4, inverted._WEIGHTS[bits]))
        share = (1 if number else 4) / np.sqrt(1 + sum(weight for _, weight in hits))
        for tag, weight in {tag >> 5: (tag, weight) for tag, weight in hits[::-1]}.values():
            mirrored = tag >> 4 & 1
            turn = (tag + (1 if mirrored else -1) * int(angles[number])) % 16
            tally[tag >> 5, mirrored, turn // 2] += share * weight
    expected = (tally + np.roll(tally, 1, axis=2)).max(axis=(1, 2))
    items, scores = file.shortlists(Backend(), [query], len(values))[0]
    assert scores == pytest.approx(expected[items], rel=1e-4)
    assert SCENES[items[0]] == "coffee"
    assert items[0] not in file.shortlists(Backend(), [query], 9, excluded=items[:1])[0].items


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
    fit = geometry.fit(*(Features.unpack(described(image)) for image in (copy, original)))
    found = photometric_check(
        *(np.asarray(image.convert("L")) for image in (copy, original)), fit.homography()
    )
    corners = (geometry.mapped(np.array(way), geometry.CORNERS) for way in (found.transform, back))
    assert abs(np.subtract(*corners)).max() < 0.005
    assert fit.verified
    assert found.bits > 3


def test_strangers_are_not_verified(values):
    everyone = list(map(Features.unpack, values))
    for at, query in enumerate(everyone):
        supports = geometry.Fits(Backend(), query, everyone).solve().supports
        assert np.flatnonzero(supports >= geometry.VERIFIED).tolist() == [at]
