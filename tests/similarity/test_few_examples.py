import logging

import cv2
import numpy as np
import pytest

from gpucomp import CompressionClassifier, Index, InputError, Resources, similarity
from gpucomp.backends import Backend
from gpucomp.io.images import reduced, to_grey
from gpucomp.io.samples import TEXTURES, photograph
from gpucomp.similarity import Options
from gpucomp.similarity.classification import few_examples, invariants, ridge
from gpucomp.similarity.classification.augmentation import AUGMENTATIONS, Augmentation
from gpucomp.similarity.classification.voting import Voter
from gpucomp.similarity.comparison import Comparison


@pytest.fixture(autouse=True)
def _few_copies():
    """Overrides the suite's fixture, so that these tests have the usual number of copies."""


def arc(bits):
    return np.where((bits != np.roll(bits, 1, 0)).sum(0) <= 2, bits.sum(0), 9)


def plain_invariants(grey, step=1):
    """The definition, with NumPy's Fourier transform of each ring."""
    patterns, sizes, alignments = [], [], []
    fine = cv2.GaussianBlur(grey, (5, 5), 0.8)
    half = cv2.GaussianBlur(fine[::2, ::2], (5, 5), 0.7)
    quarter = cv2.GaussianBlur(half[::2, ::2], (5, 5), 0.7)
    grid = np.indices(grey.shape)[:, ::step, ::step]
    for image, scale, r, d in (grey, 1, 1, 1), (fine, 1, 3, 2), (half, 2, 3, 2), (quarter, 4, 3, 2):
        padded, (rows, columns) = np.pad(image, r, "edge"), grid // scale + r
        around = (0, -r), (-d, -d), (-r, 0), (-d, d), (0, r), (d, d), (r, 0), (d, -d)
        centre = padded[rows, columns]
        ring = np.array([padded[rows + y, columns + x] - centre for y, x in around])
        symbols = arc(ring > 0) * 20 + arc(abs(ring) > abs(ring).mean()) * 2
        symbols += centre > centre.mean()
        patterns.append(np.sqrt(np.bincount(symbols.ravel(), minlength=200) / centre.size))
        terms = np.fft.fft(ring.reshape(8, -1).astype(float), axis=0)[:4] / 8
        sizes += [terms[0].real.clip(0), (-terms[0].real).clip(0), *abs(terms[1:])]
        alignments += [abs((z**2).mean()) / ((abs(z) ** 2).mean() + 4e-4) for z in terms[1:3]]
    roots = np.sqrt(sizes)
    typical = np.log(roots.mean(axis=1) ** 2 + 0.02)
    sparseness = np.log(np.sqrt((roots**4).mean(axis=1)) + 0.02) - typical
    deviations = np.sqrt(roots.var(axis=1) + 4e-4)
    together = np.cov(roots, bias=True) / np.outer(deviations, deviations)
    moments = 2 * (typical - typical.mean()), 2 * sparseness, [typical.mean()], alignments
    return np.concatenate([*patterns, *moments, together[np.triu_indices(20, 1)]])


@pytest.mark.parametrize(
    ("height", "width", "step"), [(1, 1, 1), (3, 40, 1), (61, 47, 1), (201, 190, 3)]
)
def test_invariants_follow_their_definition(height, width, step):
    grey = photograph("gravel")[:height, :width]
    expected = plain_invariants(grey.astype(np.float32), step)
    np.testing.assert_allclose(invariants.describe([grey])[0] / 2048 - 16, expected, atol=2e-3)


def test_invariants_ignore_quarter_turns_and_mirrors():
    grey = photograph("grass")[:353, :353]  # Its grid of samples reaches all four borders.
    own, *others = invariants.describe([grey, np.rot90(grey), grey[::-1]]).astype(int)
    assert abs(others - own).max() < 0.02 * 2048


def test_a_colour_copy_is_as_sharp_as_a_grey_one():
    colour, turned = photograph("astronaut")[:200, 100:300], Augmentation(rotation=180, zoom=0.5)
    (found,), (expected,) = (turned.copies(p, 1, seed=0) for p in (colour, to_grey(colour)))
    assert abs(to_grey(found).astype(int) - expected).mean() < 0.3
    np.testing.assert_allclose(found.mean(axis=(0, 1)), colour.mean(axis=(0, 1)), rtol=0.2)


@pytest.mark.parametrize("kind", AUGMENTATIONS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 30, 3), (33, 20), (20, 33, 3)])
def test_copies_of_any_shape_are_seeded(rng, kind, shape):
    pixels = rng.integers(0, 256, shape, np.uint8)
    first, second = (list(AUGMENTATIONS[kind].copies(pixels, 3, seed=1)) for _ in range(2))
    for copy, again in zip(first, second, strict=True):
        assert (copy.dtype, copy.ndim, copy.size > 0) == (np.uint8, len(shape), True)
        np.testing.assert_array_equal(copy, again)


def views(rng, count, turn):
    """Three textures, each also drawn out along one axis: six classes, zoomed and turned."""
    pictures = []
    for number in range(count):
        source, stretch = photograph(TEXTURES[number % 3]), 1 + number % 6 // 3
        matrix = cv2.getRotationMatrix2D((32, 32), rng.uniform(-turn, turn), rng.uniform(1, 1.4))
        matrix[0] /= stretch
        matrix[:, 2] += rng.uniform(100, 300, 2)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
        pictures.append(cv2.warpAffine(source, matrix, (64, 64), flags=flags))
    return np.array(pictures), np.arange(count) % 6


def test_turned_textures_are_learnt_from_three_examples(rng):
    images, labels = views(rng, 108, turn=180)
    plain, chosen = (
        CompressionClassifier(augment=augment).fit(images[:18], labels[:18])
        for augment in ("none", "auto")
    )
    assert chosen.score(images[18:], labels[18:]) > plain.score(images[18:], labels[18:]) + 0.15
    assert (plain.augmentation_, chosen.augmentation_) == ("none", "turned")


def test_classes_that_differ_only_by_a_turn_are_not_turned(rng):
    images, _ = views(rng, 90, turn=0)
    upright = images[::6]
    images, labels = np.concatenate([upright, upright.swapaxes(1, 2)]), np.arange(30) // 15
    model = CompressionClassifier().fit(images[::3], labels[::3])
    assert model.augmentation_ != "turned"
    assert model.score(images, labels) == 1


def test_an_example_is_left_out_with_its_copies(device, labelled):
    options = Options(augment="tilted", resources=Resources(device))
    classes = np.arange(12) % 6
    with Comparison.open(labelled[0][:12, :16, :16], None, options) as comparison:
        voter = Voter.of(comparison, classes)
        found = voter.vote(comparison, 6).table()
    points = voter.augmented.space.points(Backend(), voter.augmented.block).astype(float)
    kernel = np.exp(-np.array([np.square(points - point).sum(axis=1) for point in points]))
    owners = np.arange(12).repeat(9)
    for example in range(12):
        rest = owners != example
        system = kernel[np.ix_(rest, rest)] + ridge._RIDGE * np.eye(99)
        votes = kernel[9 * example, rest] @ np.linalg.solve(system, np.eye(6)[owners[rest] % 6])
        weights = (2 / (2 - np.eye(6)[example % 6])) ** 0.4
        np.testing.assert_allclose(found[example], votes * weights, atol=2e-3)


def test_the_order_of_the_examples_changes_no_vote(labelled):
    images, labels = labelled[0], np.array(labelled[1])
    forwards, backwards = (
        similarity.classify(images[rows], images[30:], labels[rows]).scores
        for rows in (np.arange(6), np.arange(6)[::-1])
    )
    np.testing.assert_allclose(forwards, backwards, atol=1e-3)


def test_a_large_gallery_is_left_as_it_is(labelled, monkeypatch):
    monkeypatch.setattr(few_examples, "MOST_EXAMPLES", 11)
    images, labels = labelled[0][:12], labelled[1][:12]
    assert CompressionClassifier().fit(images, labels).augmentation_ == "none"
    with pytest.raises(InputError, match="at most 11 images"):
        CompressionClassifier(augment="turned").fit(images, labels)


@pytest.mark.parametrize("side", ["gallery", "queries"])
def test_an_index_without_pixels_is_labelled_by_its_signatures(labelled, tmp_path, caplog, side):
    images, labels = labelled[0][:6], labelled[1][:6]
    index = Index(tmp_path / "index")
    index.add(images, labels)
    sides = {"gallery": images, "queries": images, side: index}
    with caplog.at_level(logging.INFO):
        found = similarity.classify(**sides, labels=None if side == "gallery" else labels)
    assert "signatures alone" in caplog.text
    expected = similarity.classify(images, images, labels, Options(augment="none"))
    np.testing.assert_allclose(found.scores, expected.scores)


def test_a_verified_match_decides_an_unsure_vote():
    names = ["astronaut", "coffee", "chelsea", "rocket", "motorcycle_left"]
    scenes = [cv2.resize(photograph(name), (240, 200), interpolation=3) for name in names]
    query = cv2.resize(photograph("rocket"), (420, 360), interpolation=3)
    query[20:220, 20:260] = scenes[0] // 2
    options = Options(augment="none")
    gallery, labels = [*scenes[:3], scenes[4]], [*names[:3], names[4]]
    alone = similarity.classify(gallery, [query], labels, Options("context", augment="none"))
    assert alone.scores[0] < 0.6
    found = similarity.classify(gallery, [query], labels, options, unknown=True)
    assert (found.labels, found.scores.tolist()) == (["astronaut"], [1.0])
    result = similarity.evaluate(gallery, [query], labels, ["astronaut"], options)
    assert (result.accuracy, result.success[1], result.mean_average_precision) == (1, 1, 1)
    model = CompressionClassifier(augment="none").fit(gallery, labels)
    assert model.predict_proba([query])[0, 0] > 0.95


def test_a_large_picture_is_described_as_its_half_is():
    large = cv2.resize(photograph("coffee"), (800, 600))
    views = []
    for picture in (large, reduced(large, 320_000)):
        with Comparison.open([picture], None, Options()) as comparison:
            block = few_examples.views_of(comparison.gallery, comparison.runtime)
            views.append(block.signatures(Backend()))
    np.testing.assert_array_equal(*views)
