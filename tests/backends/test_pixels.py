"""Each form against OpenCV, whose results the stored features were made from."""

import cv2
import numpy as np
import pytest

from gpucomp.backends import Backend, choose
from gpucomp.backends.pixels import Photometry, Resampling
from gpucomp.backends.pixels.photometry import CELL
from gpucomp.backends.pixels.resampling import GreyPicture, resized
from gpucomp.io.samples import photograph
from tests.emulation.traffic import counted

GREY = photograph("astronaut", grey=True)
TURN = np.array([[0.98, 0.1, 3.3], [-0.1, 1.03, 5.6], [2e-4, -1e-4, 1]])


def test_working_copies_are_within_a_grey_level(backend):
    sizes = {
        (160, 213): (128, 96),
        (96, 80): (80, 96),
        (41, 33): (50, 62),
        (24, 400): (400, 24),  # Its whole patch shrinks one way and grows the other.
        (150, 151): (30, 30),
        (1, 3): (5, 1),
    }
    pictures = [
        GreyPicture(GREY[99:, 99:][:height, :width], size, height > 99, 3, 4)
        for (height, width), size in sizes.items()
    ]
    found = backend.use(Resampling).working_copies(pictures)
    for ours, expected in zip(found, Resampling(Backend()).working_copies(pictures), strict=True):
        assert (ours.fine is None, *ours[3:]) == (expected.fine is None, 3, 4)
        for plane, reference in zip(ours[:3], expected[:3], strict=True):
            if reference is not None:
                errors = backend.download(plane).astype(float) - reference
                assert abs(errors).max() <= 1.5
                assert abs(errors).mean() < 0.4 or ours is found[-1]


@pytest.mark.parametrize("size", [(128, 96), (212, 160), (213, 7), (1, 1), (2, 159), (50, 80)])
def test_shrinking_takes_the_means_over_areas(size):
    part = GREY[99:259, 99:312]
    expected = cv2.resize(part.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    assert resized(part, size) == pytest.approx(expected, abs=0.51)


def test_a_shifted_picture_has_the_moments_of_its_own_detail(backend):
    photometry, shift = backend.use(Photometry), np.array([[[1.0, 0, 9], [0, 1, 5], [0, 0, 1]]])
    pairs = photometry.loaded([GREY[105:129, 109:149]], [GREY[100:160, 100:160]])
    ((ours, theirs, covariance, gradients),) = photometry.compare(pairs, [0], shift)
    assert len(ours) == 24 * 40 // CELL**2
    np.testing.assert_allclose([theirs, covariance], [ours, ours], rtol=1e-4)
    np.testing.assert_allclose(gradients()[3:5], gradients()[5:], rtol=1e-3, atol=1e-4)


def test_warped_moments_are_opencvs(backend):
    windows = [GREY[:8, :8], GREY[100:164, 200:240], GREY[300:316, 20:116]]
    others = [GREY[:5, :3], GREY[90:170, 190:240], GREY[290:330, :130]]
    results = [
        form.compare(form.loaded(windows, others), [2, 1, 0], np.array([TURN, TURN @ TURN, TURN]))
        for form in (backend.use(Photometry), Photometry(Backend()))
    ]
    for both in zip(*results, strict=True):
        found, expected = (np.vstack([*moments[:3], moments.gradients()]) for moments in both)
        np.testing.assert_allclose(found, expected, atol=0.01 * abs(expected).max())


@pytest.mark.usefixtures("emulated")
def test_a_batch_takes_as_many_launches_as_one_picture():
    resampling, photometry = map(choose("cuda").backend.use, (Resampling, Photometry))
    found = set()
    for count in (1, 7):
        greys = count * [GREY[:16, :24]]
        with counted() as traffic:
            resampling.working_copies([GreyPicture(grey, (9, 8), True, 0, 0) for grey in greys])
            photometry.compare(
                photometry.loaded(greys, greys), range(count), np.array(count * [TURN])
            )
        found.add((traffic.launches, traffic.waits))
    assert [waits for _, waits in found] == [1]
