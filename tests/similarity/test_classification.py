import copy
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score, confusion_matrix
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucomp import CompressionClassifier, InputError, Resources, pairwise, similarity
from gpucomp.backends import Backend
from gpucomp.execution.rows import ALL
from gpucomp.similarity import Options
from gpucomp.similarity.classification import ridge
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.methods.block import Block


def plain_weights(points, query, among):
    """Kernel ridge regression as a textbook has it."""
    kernel = np.exp(-np.square(points[:, None] - points).sum(axis=2))
    system = kernel[np.ix_(among, among)] + ridge._RIDGE * np.eye(len(among))
    return kernel[query, among] @ np.linalg.inv(system)


def plain_votes(points, classes, query, among, sizes=3):
    return plain_weights(points, query, among) @ np.eye(6)[classes[among]] * (3 / sizes) ** 0.4


def points_of(labelled):
    with Comparison.open(labelled[0][:18], labelled[0][18:22], Options()) as comparison:
        space = ridge.Space.of(comparison.gallery, Backend())
        sides = (side.block() for side in (comparison.gallery, comparison.queries))
        return np.concatenate([space.points(Backend(), side) for side in sides]).astype(float)


def test_votes_are_those_of_plain_ridge_regression(device, labelled):
    (images, labels), points = labelled, points_of(labelled)
    votes = np.array(
        [plain_votes(points, np.arange(18) % 6, n, np.arange(18)) for n in range(18, 22)]
    )
    options = Options("context", augment="none", resources=Resources(device))
    found = similarity.classify(images[:18], images[18:22], labels[:18], options)
    assert found.labels == [labels[n] for n in votes.argmax(axis=1)]
    np.testing.assert_allclose(found.scores, votes.max(axis=1), atol=1e-3)


def test_a_large_gallery_corrects_a_sample_by_the_nearest(device, labelled, monkeypatch):
    (images, labels), points, classes = labelled, points_of(labelled), np.arange(18) % 6
    monkeypatch.setattr(ridge, "MOST_AT_ONCE", 9)
    monkeypatch.setattr(ridge, "LOCAL_ITEMS", 7)
    sample = np.array([0, 2, 4, 6, 8, 10, 12, 14, 17])
    broad = np.array([plain_votes(points, classes, n, sample) for n in range(22)])
    nearest, best = pairwise(images[18:22], images[:18]).argsort(axis=1)[:, :7], []
    for query, near in enumerate(nearest, 18):
        weights = plain_weights(points, query, near)
        best.append(
            (broad[query] + weights @ (np.eye(6)[classes[near]] - broad[near]))[classes[near]].max()
        )
    options = Options("context", augment="none", resources=Resources(device))
    found = similarity.classify(images[:18], images[18:22], labels[:18], options)
    np.testing.assert_allclose(found.scores, best, atol=1e-3)


def test_leaving_one_out_equals_fitting_without_it(device, labelled):
    points, classes = points_of(labelled), np.arange(18) % 6
    votes = np.array(
        [
            plain_votes(points, classes, n, np.delete(np.arange(18), n), 3 - np.eye(6)[n % 6])
            for n in range(18)
        ]
    )
    with Comparison.open(
        labelled[0][:18], None, Options(resources=Resources(device))
    ) as comparison:
        gallery, backend = comparison.gallery, comparison.runtime.backend
        found = ridge.leave_one_out(
            ridge.Space.of(gallery, backend), gallery.block(), classes, 6, backend
        )
    np.testing.assert_array_equal(found.winners, votes.argmax(axis=1))
    np.testing.assert_allclose(found.table(), votes, atol=1e-3)


def test_a_large_regression_is_right_and_holds_its_kernel_matrix_once(rng):
    signatures, classes = rng.integers(0, 99, (3000, 4), np.uint16), np.arange(3000) % 5
    space = ridge.Space(np.arange(4), np.full(4, 50, "f4"), np.full(4, 0.02, "f4"))
    tracemalloc.start()
    try:
        left_out = ridge.leave_one_out(
            space, Block(signatures, ALL), classes, 5, Backend(), np.r_[2999]
        )
        fitted = ridge.Regression.of(space, Block(signatures[:-1], ALL), classes[:-1], Backend())
        assert tracemalloc.get_traced_memory()[1] < 1.6 * 8 * 3000**2
    finally:
        tracemalloc.stop()
    near = np.exp(-np.square(fitted.points - (signatures[-1] - 50.0) * 0.02).sum(axis=1))
    np.testing.assert_allclose(left_out.table()[0], near @ fitted.coefficients, atol=2e-3)


@pytest.mark.parametrize("at_once", [4096, 20])
def test_random_labels_cannot_be_learnt_by_leaving_one_out(labelled, rng, monkeypatch, at_once):
    monkeypatch.setattr(ridge, "MOST_AT_ONCE", at_once)
    assert (
        similarity.evaluate(labelled[0], labels=rng.permutation(np.arange(36) % 12)).accuracy < 0.3
    )


@pytest.mark.parametrize("method", ["context", "gzip"])
@pytest.mark.parametrize("held_out", [False, True])
def test_evaluation_matches_scikit_learn(device, labelled, small_tiles, method, held_out):
    images, labels = labelled[0][:17], np.array(labelled[1][:17])
    queries, truth = (
        (labelled[0][17:24], np.array(labelled[1][17:24])) if held_out else (None, labels)
    )
    distances = (
        pairwise(queries, images, method=method) if held_out else pairwise(images, method=method)
    )
    others = np.ones(distances.shape, bool) if held_out else ~np.eye(17, dtype=bool)
    order = np.where(others, distances, np.inf).argsort(axis=1, kind="stable")[:, : others[0].sum()]
    hits = labels[order] == truth[:, None]

    options = Options(method, vote="nearest", resources=Resources(device))
    found = similarity.evaluate(images, queries, labels, truth, options)
    assert found.accuracy == hits[:, 0].mean()
    assert found.success == {k: hits[:, :k].any(axis=1).mean() for k in range(1, 11)}
    precisions = [average_precision_score(row, -np.arange(len(row))) for row in hits]
    assert found.mean_average_precision == pytest.approx(np.mean(precisions))
    np.testing.assert_array_equal(
        found.confusion, confusion_matrix(truth, labels[order[:, 0]], labels=found.classes)
    )


def test_reranking_everything_evaluates_the_second_method(labelled):
    direct = similarity.evaluate(*labelled[:1], labels=labelled[1], options=Options("gzip:1"))
    reranked = similarity.evaluate(
        *labelled[:1], labels=labelled[1], options=Options(rerank="gzip:1", candidates=99)
    )
    assert reranked.to_json() == direct.to_json()


@pytest.mark.parametrize("method", ["context", "gzip"])
def test_a_tie_is_not_a_hit(labelled, method):
    same = labelled[0][[0, 0]]
    assert similarity.evaluate(same, same, ["a", "b"], ["a", "b"], Options(method)).accuracy == 0.5


def test_evaluate_classify_and_the_estimator_agree(folders, labelled):
    predicted = similarity.classify("gallery", "queries")
    result = similarity.evaluate("gallery", "queries")
    assert predicted.labels == [result.classes[n] for n in result.predicted]
    files = sorted(folders.glob("gallery/*/*"))
    model = copy.deepcopy(CompressionClassifier().fit(files, [file.parent.name for file in files]))
    assert model.predict(predicted.names).tolist() == predicted.labels
    assert result.accuracy > 0.5


def test_the_estimator_runs_on_each_device(device, labelled):
    images, labels = labelled[0][:12], labelled[1][:12]
    assert (
        CompressionClassifier(device=device).fit(images, labels).score(images[:5], labels[:5]) == 1
    )


def test_the_estimator_in_a_pipeline_and_a_grid_search():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows * 15), CompressionClassifier())
    assert cross_val_score(pipeline, X[:300], y[:300], cv=3).mean() > 0.85
    search = GridSearchCV(CompressionClassifier(), {"method": ["histogram", "correlation"]}, cv=2)
    assert search.fit(X[:100], y[:100]).best_params_ == {"method": "correlation"}


def test_the_estimator_takes_text(texts):
    assert CompressionClassifier("gzip").fit(texts[::5], [0, 1, 2]).predict(
        texts[::5]
    ).tolist() == [0, 1, 2]


@parametrize_with_checks([CompressionClassifier(device="cpu")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_labels_must_fit(labelled):
    with pytest.raises(InputError, match="2 labels for 36 items"):
        similarity.classify(labelled[0], labelled[0], ["a", "b"])
    with pytest.raises(InputError, match="give `labels`"):
        similarity.classify(labelled[0], labelled[0])
    with pytest.raises(InputError, match="needs the context method"):
        similarity.classify(labelled[0], labelled[0], labelled[1], Options("gzip", vote="ridge"))


def test_a_class_with_few_examples_keeps_its_queries():
    X, y = load_digits(return_X_y=True)
    kept = np.concatenate([np.flatnonzero(y[:900] == n)[: 3 if n % 2 else 50] for n in range(10)])
    ridged, nearest = (
        CompressionClassifier(vote=vote).fit(15 * X[kept], y[kept]).score(15 * X[900:], y[900:])
        for vote in ("ridge", "nearest")
    )
    assert ridged > nearest


def test_the_estimator_never_takes_an_image_for_a_matrix(labelled):
    images, labels = labelled[0][:12, :30], labelled[1][:12]
    model = CompressionClassifier().fit(images, labels)
    assert model.predict(images.reshape(12, -1)).tolist() == labels
    assert model.predict(iter(images)).tolist() == labels
    assert model.predict(images[3]).tolist() == [labels[3]]
    with pytest.raises(InputError, match="put a single image in a list"):
        model.predict(images[3, ..., 0])
