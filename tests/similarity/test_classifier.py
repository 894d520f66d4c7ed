"""The classifier's probabilities, its strangers and its file."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest

from gpucomp import CompressionClassifier, InputError, similarity
from gpucomp.io import container
from gpucomp.io.samples import TEXTURES, crops, photograph
from gpucomp.similarity import Options
from gpucomp.similarity.classification import ridge


@pytest.fixture(scope="module")
def many():
    images, labels = crops(600, 24)
    return images, np.array(labels)


@pytest.mark.parametrize(
    ("at_once", "settings"),
    [(4096, {}), (100, {}), (4096, {"vote": "nearest"}), (4096, {"method": "histogram"})],
)
def test_probabilities_are_calibrated(many, monkeypatch, at_once, settings):
    monkeypatch.setattr(ridge, "MOST_AT_ONCE", at_once)
    images, labels = many
    model = CompressionClassifier(augment="none", **settings).fit(images[:240], labels[:240])
    probabilities, predicted = model.predict_proba(images[240:]), model.predict(images[240:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    sure, right = probabilities.max(axis=1), predicted == labels[240:]
    assert sure.mean() == pytest.approx(right.mean(), abs=0.08)
    assert sure[right].mean() > sure[~right].mean() + 0.1


def patches(name, count):
    return [photograph(name)[64 * (n // 7) :, 64 * (n % 7) :][:64, :64] for n in range(count)]


@pytest.mark.parametrize("options", [Options(augment="tilted"), Options(vote="nearest")])
def test_a_query_of_no_class_is_unknown(options):
    brick, grass = patches("brick", 30), patches("grass", 30)
    labels = ["brick"] * 10 + ["grass"] * 10
    gallery = brick[::3] + grass[::3]
    queries = brick[1::3] + grass[1::3] + patches("camera", 10)
    found = similarity.classify(gallery, queries, labels, options, unknown=True)
    assert found.labels[20:] == [None] * 10
    assert sum(a == b for a, b in zip(found.labels, labels, strict=False)) >= 16
    assert [row[1] for row in found.table().rows][-1] == "unknown"
    model = CompressionClassifier(vote=options.vote, augment=options.augment).fit(gallery, labels)
    assert model.is_unknown(queries).tolist() == [label is None for label in found.labels]


def test_unknown_says_what_it_needs(texts):
    with pytest.raises(InputError, match="two examples or more"):
        similarity.classify(texts[:3], texts, "a b c".split(), unknown=True)
    with pytest.raises(InputError, match="another name"):
        similarity.classify(texts[:3], texts, ["a", "a", "unknown"], unknown=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"augment": "relit", "grey": True, "resize": (32, 30)},
        {"augment": "none"},
        {"method": "gzip:1"},
        {"method": "pca:5"},
        {"rerank": "correlation"},
    ],
)
def test_a_saved_classifier_needs_no_files(folders, settings):
    files = sorted(folders.glob("gallery/*/*"))[::2]
    model = CompressionClassifier(**settings).fit(files, [file.parent.name for file in files])
    expected = model.predict_proba("queries")
    for _ in range(2):
        model.save("model.gpucomp")
    shutil.rmtree("gallery")
    CompressionClassifier.load("model.gpucomp").save("again.gpucomp")
    loaded = copy.deepcopy(CompressionClassifier.load("again.gpucomp", threads=1))
    assert loaded.get_params() == model.get_params() | {"threads": 1}
    np.testing.assert_array_equal(loaded.classes_, model.classes_, strict=True)
    np.testing.assert_allclose(loaded.predict_proba("queries"), expected, atol=1e-3)


def test_text_and_rows_of_deep_pixels_are_saved(texts, rng, tmp_path):
    rows = rng.integers(0, 4096, (12, 64))
    for X, y in [(texts, np.arange(11) > 5), (rows, np.arange(12) % 3)]:
        model = CompressionClassifier().fit(X, y)
        model.save(tmp_path / "model")
        loaded = CompressionClassifier.load(tmp_path / "model")
        np.testing.assert_allclose(loaded.decision_function(X[:3]), model.decision_function(X[:3]))
        np.testing.assert_array_equal(loaded.predict(X), y, strict=True)


def test_a_file_of_another_kind_is_neither_replaced_nor_read(texts, tmp_path):
    model, path = CompressionClassifier().fit(texts[:2], [0, 1]), tmp_path / "model"
    container.save(path, "PCA model", 1, {}, {})
    with pytest.raises(InputError, match="another kind"):
        model.save(path)
    with pytest.raises(InputError, match="this is a PCA model"):
        CompressionClassifier.load(path)
    container.save(path, "compression classifier", 1, {}, {})
    with pytest.raises(InputError, match="damaged"):
        CompressionClassifier.load(path)


def test_a_classifier_of_version_1_answers_as_it_did():
    model = CompressionClassifier.load(Path(__file__).parent / "stored/textures-1.classifier")
    votes = model.decision_function([photograph(name)[200:332, 200:332] for name in TEXTURES])
    expected = [[0.954, -0.025, 0.045], [-0.02, 0.862, 0.107], [0.004, 0.159, 0.831]]
    np.testing.assert_allclose(votes, expected, atol=0.01)
    assert model.classes_.tolist() == list(TEXTURES)
