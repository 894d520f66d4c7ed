import numpy as np
import pytest
from sklearn.decomposition import PCA as Reference

from gpucomp import InputError, Resources, pca
from gpucomp.execution import Runtime, topk
from gpucomp.io import samples
from gpucomp.io.tables.results import Predictions
from tests.pca.data import as_bytes, people


def distances(queries, gallery):
    differences = queries.reshape(len(queries), 1, -1) - gallery.reshape(len(gallery), -1).astype(
        float
    )
    return np.sqrt((differences**2).sum(axis=2))


def test_nearest_neighbours_over_several_tiles(device, rng):
    gallery, queries = rng.integers(0, 6, (1100, 3)) * 1.0, rng.integers(0, 9, (260, 3)) * 1.0
    with Runtime.open(Resources(device, memory="2MB"), pca.NEEDS) as runtime:
        indices, found = topk.nearest_vectors(gallery, queries, runtime)
    np.testing.assert_array_equal(indices, distances(queries, gallery).argmin(axis=1))
    np.testing.assert_allclose(found, distances(queries, gallery).min(axis=1))


def test_classification_is_the_nearest_neighbour_among_coefficients(device):
    gallery, queries = np.split(samples.faces(), [70])
    answers = pca.classify(gallery, queries, range(70), components=9, resources=Resources(device))
    fitted = Reference(9, svd_solver="full").fit(gallery.reshape(70, -1))
    apart = distances(*(fitted.transform(s.reshape(len(s), -1)) for s in (queries, gallery)))
    assert answers.accuracy(apart.argmin(axis=1)) == 1
    np.testing.assert_allclose(answers.scores, apart.min(axis=1) / 25)


def test_linear_classifier(rng):
    stack, labels = people(rng, each=6)
    answers = pca.classify(stack[::2], stack[1::2], labels[::2], classifier="linear")
    assert answers.labels == labels[1::2]
    assert ((answers.scores > 0.5) & (answers.scores <= 1)).all()
    with pytest.raises(InputError, match="needs two"):
        pca.classify(stack[:3], stack[3:], labels[:3], classifier="linear")


def test_spectra_recognise_ridges_wherever_they_lie(rng):
    down, across = np.mgrid[:48, :48]
    angles = np.repeat(np.linspace(0, 2.5, 6), 2)[:, None, None]
    phases = np.tile([0, np.pi], 6)[:, None, None]
    prints = 128 + 90 * np.sin(np.cos(angles) * across + np.sin(angles) * down + phases)
    prints = as_bytes(rng.normal(prints, 10))
    found = [pca.classify(prints[::2], prints[1::2], range(6), spectrum=s) for s in (False, True)]
    assert [answers.accuracy(range(6)) for answers in found] == [0, 1]


def test_people_enrolled_later_are_named_and_strangers_are_not(device, rng):
    stack, labels = people(rng, count=8, each=4)
    resources, asked = Resources(device), np.arange(32) % 4 == 3
    fitted = model = pca.Model.fit(stack[:16], 3, resources=resources)
    for part in np.split(np.flatnonzero(~asked)[:18], 2):
        model = pca.enroll(model, stack[part], [labels[n] for n in part], resources=resources)
    assert model.basis is fitted.basis
    mean_face = model.layout.picture(model.basis.mean)[None]
    answers = pca.identify(model, np.concatenate([stack[asked], mean_face]), resources=resources)
    assert answers.labels == [f"p{number}" for number in range(6)] + [None] * 3
    nearest_pixels = distances(stack[asked], model.enrolled).min(axis=1) / np.sqrt(120)
    np.testing.assert_allclose(answers.scores[:6], nearest_pixels[:6])
    assert pca.calibrate(model, resources=resources).rates[:2] == (0, 0)


def test_calibration_against_every_pair(rng):
    stack, owners = rng.integers(0, 256, (16, 5, 5), np.uint8), np.arange(16) // 2
    model = pca.enroll(pca.Model.fit(stack), stack, owners)
    apart = distances(stack, stack) / 5 + np.diag([np.inf] * 16)
    genuine = np.where(owners[:, None] == owners, apart, np.inf).min(axis=1)
    impostors = np.where(owners[:, None] == owners, np.inf, apart).min(axis=1)
    for target in (None, 0, 0.3):
        threshold, rates = pca.calibrate(model, target)
        assert rates[:2] == ((impostors <= threshold).mean(), (genuine > threshold).mean())
        if target is None:
            worst = [max((impostors <= t).mean(), (genuine > t).mean()) for t in apart.flat]
            assert max(rates[:2]) == min(worst)
        else:
            assert target - 0.2 < rates.false_accepts <= target


def test_galleries_with_little_to_calibrate_on(rng):
    stack, labels = people(rng)
    empty = pca.Model.fit(stack)
    with pytest.raises(InputError, match="nobody is enrolled"):
        pca.identify(empty, stack)
    with pytest.raises(InputError, match="give `threshold`"):
        pca.identify(pca.enroll(empty, stack[:1], labels[:1]), stack)
    for part in (slice(5), slice(0, 15, 5)):  # One person; one image a person.
        model = pca.enroll(empty, stack[part], labels[part])
        assert pca.identify(model, stack[[0, 29]]).labels[0] == "p0"
    assert pca.identify(pca.enroll(empty, stack[:5], labels[:5]), stack[5:]).labels == [None] * 25


def test_enrolling_an_image_again_corrects_its_label(rng):
    stack, _ = people(rng, 3, 1)
    model = pca.enroll(pca.Model.fit(stack), stack, ["a", "b", "c"])
    model = pca.enroll(model, stack[1:2], ["z"])
    assert model.labels == ("a", "z", "c")
    assert pca.identify(pca.remove(model, ["a"]), stack, threshold=0).labels == [None, "z", "c"]
    with pytest.raises(InputError, match="'b' is not enrolled"):
        pca.remove(model, ["b"])
    with pytest.raises(InputError, match="who are not enrolled"):
        pca.enroll(model, stack[:1], ["unknown"])


def test_a_name_is_one_person_however_it_is_typed(rng):
    stack, _ = people(rng, 3, 1)
    model = pca.enroll(pca.Model.fit(stack), stack, ["Zo\u00eb", "Zoe\u0308 ", 7])
    assert pca.remove(model, ["Zoe\u0308"]).labels == ("7",)


def test_error_rates():
    answers = Predictions(list("123456"), ["a", None, "a", "b", None, "b"], np.zeros(6))
    assert pca.error_rates(answers, "aabbxy", {"a", "b"}) == (0.5, 0.25, 0.25)
