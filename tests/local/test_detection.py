"""The scale space, blobs and histograms on each backend, against plain references."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from gpucomp.backends import Backend
from gpucomp.backends.local import Detection, detection
from gpucomp.backends.local.detection import LEVELS, SIGMAS, WorkingCopies
from gpucomp.backends.pixels import Resampling
from gpucomp.io.samples import SCENES, photograph
from gpucomp.similarity.local import features
from gpucomp.similarity.local.features import Features
from tests.copies.pictures import photo
from tests.local.conftest import described


@pytest.fixture
def space(backend, rng):
    """The octaves of two pictures, one with a fine copy, and their primitives."""
    greys = [rng.integers(0, 256, shape, np.uint8) for shape in ((90, 102), (45, 51), (13, 70))]
    pictures = [
        WorkingCopies(greys[1], greys[0], None, 9, 9),
        WorkingCopies(greys[2], None, None, 9, 9),
    ]
    primitives = backend.use(Detection)
    levels, table = primitives.scale_space(pictures)
    octaves = [
        backend.download(levels)[start:][: LEVELS * height * width].reshape(-1, height, width)
        for start, height, width, *_ in table
    ]
    return primitives, greys, levels, table, octaves


def test_the_scale_space_is_gaussian(space):
    _, greys, _, table, octaves = space
    assert table[:, 3:].tolist() == [[0, -1], [0, 0], [0, 1], [0, 2], [1, 0]]
    starts = [*greys[:2], *(octave[detection.STEPS, ::2, ::2] for octave in octaves[1:3]), greys[2]]
    for octave, level, number in zip(octaves, starts, table[:, 4], strict=True):
        blurs = np.diff(SIGMAS**2, prepend=0.25 if number <= 0 else SIGMAS[0] ** 2) ** 0.5
        for found, blur in zip(octave, blurs, strict=True):
            level = ndimage.gaussian_filter(level.astype(float), blur, mode="nearest", radius=4)
            assert found == pytest.approx(level, abs=0.01)


def test_blobs_are_the_peaks_of_the_determinant(space, backend):
    primitives, _, levels, table, octaves = space
    rows, blobs = map(backend.download, primitives.blobs(levels, table))
    assert len(rows) > 20
    for row, octave in enumerate(octaves):
        octave = octave.astype(float)
        xx, yy = (ndimage.correlate1d(octave, [1, -2, 1], axis) for axis in (2, 1))
        xy = np.gradient(np.gradient(octave, axis=1), axis=2)
        responses = (xx * yy - xy**2) * SIGMAS[:, None, None] ** 4
        peaks = (responses == ndimage.maximum_filter(responses, 3)) & (responses > 0.05)
        expected = np.argwhere(peaks[1:-1, 2:-2, 2:-2]) + np.array([1, 2, 2])
        own = blobs[rows == row]
        nearest = np.rint(own[:, 2::-1]).astype(int)
        assert sorted(nearest.tolist()) == expected.tolist()
        assert own[:, 3] == pytest.approx(responses[*nearest.T], rel=1e-2)


def test_patches_are_sampled_bilinearly(space, backend):
    primitives, _, levels, table, octaves = space
    frames = np.array([[20.3, 11.6, 0.8, 0.5], [2, 5, -1.5, 0.2]], np.float32)
    found = primitives.patches(levels, *map(backend.upload, (table[[1, 4]], frames)), 9)
    down, along = np.indices((9, 9)) - 4
    for patch, octave, (x, y, a, b) in zip(
        backend.download(found), octaves[1::3], frames, strict=True
    ):
        places = y + along * b + down * a, x + along * a - down * b
        expected = ndimage.map_coordinates(octave[0], places, order=1, mode="nearest")
        assert patch == pytest.approx(expected, abs=0.3)


def test_a_ramp_s_angle_is_found(backend):
    angles = np.linspace(0.1, 6.1, 37)[:, None, None]
    y, x = np.indices((14, 14))
    ramps = (x * np.cos(angles) + y * np.sin(angles)).astype(np.float32)
    found = backend.download(backend.use(Detection).angles(backend.upload(ramps)))
    assert found == pytest.approx(angles.ravel(), abs=0.04)


def test_histograms_count_gradients_by_cell_and_direction(backend, rng):
    patches = rng.normal(size=(5, 18, 18)).astype(np.float32)
    dx, dy = (2 * np.gradient(patches, axis=axis)[:, 1:-1, 1:-1, None] for axis in (2, 1))
    away = np.arctan2(dy, dx) - np.arange(8) * np.pi / 4
    shares = np.hypot(dx, dy) * np.maximum(np.cos(away) - 0.6, 0)
    expected = np.einsum("nyxd,yr,xc->nrcd", shares, *[detection.CELL_WEIGHTS] * 2)
    found = backend.download(backend.use(Detection).histograms(backend.upload(patches)))
    assert found == pytest.approx(expected.reshape(5, -1), abs=1e-3)


def test_a_batch_on_any_device_gives_each_picture_s_own_features(backend):
    blank = np.full((20, 200), 77, np.uint8)
    pixels = [np.asarray(photo("coffee", 130)), blank, blank[0], np.asarray(photo("camera", 130))]
    found = features.detect(list(map(features.prepared, pixels)), backend)
    assert list(map(bool, found)) == [True, False, False, True]
    for value, item in zip(found[::3], pixels[::3], strict=True):
        ours, theirs = (Features.unpack(v).codes for v in (value, features.describe(item)))
        assert len(ours) == len(theirs)
        assert (np.bitwise_count(ours[:, None] ^ theirs).sum(2).min(1) <= 2).mean() > 0.97


@pytest.mark.parametrize("sigma", [1.0, 2.5, 4, 9])
def test_a_blob_is_found_at_its_place_and_scale(sigma):
    y, x = (np.indices((576, 768)) + 0.5) / 2
    grey = 40 + 180 * np.exp(-((x - 90.3) ** 2 + (y - 70.6) ** 2) / (2 * sigma**2))
    points = features.batch_of([features.describe(grey.round().astype(np.uint8))]).points(Backend())
    nearest = points[np.hypot(*(points[:, :2] - [90.3, 70.6]).T).argmin()]
    assert nearest[:2] == pytest.approx([90.3, 70.6], abs=0.1 * sigma)
    assert nearest[4] == pytest.approx(sigma, rel=0.15)


def test_the_coarse_features_come_first():
    large = photo("astronaut", 600)
    stored = described(large)
    assert features.count_in(stored) == features.STORED.features
    assert features.coarse(stored) == described(large, features.COARSE)


def test_a_mirror_inverts_the_second_half_of_a_code(values):
    ours = Features.unpack(values[1]).codes
    theirs = Features.unpack(described(ImageOps.mirror(photo(SCENES[1])))).codes
    invariant, flipped = np.bitwise_count(theirs[:, None] ^ ours).astype(int).transpose(2, 0, 1)
    plain, mirrored = (invariant + flipped).min(1), (invariant + 64 - flipped).min(1)
    assert np.median(mirrored) < 10 < 25 < np.median(plain)
    assert mirrored[0] < 10  # The whole picture's.


def test_thumbnails_and_blanks_have_no_features():
    assert described(photo("coffee", 128)) == described(Image.new("L", (300, 200), 77)) == b""


@pytest.mark.parametrize("shape", [(1, 400), (400, 2), (13, 3000), (1, 70_000), (20, 70_000)])
def test_any_shape_can_be_described(rng, shape):
    batch = features.batch_of([features.describe(rng.integers(0, 256, shape, np.uint8))])
    assert (batch.points(Backend())[:, :2] <= batch.sizes).all()


def test_no_fine_blob_that_is_passed_over_would_have_been_kept():
    class Thorough(Detection):
        def blobs(self, levels, table, wanted=None):
            return super().blobs(levels, table)

    picture = features.prepared(photograph("astronaut"), features.Detail(300))
    copies = Resampling(Backend()).working_copies([picture])
    quick, thorough = (form(Backend()).describe(copies) for form in (Detection, Thorough))
    assert (quick[1][:, 2] < 0.3).sum() > 5  # Some fine ones are among the strongest.
    assert all(map(np.array_equal, quick, thorough))
