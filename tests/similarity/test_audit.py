import csv

import numpy as np
import pytest
from scipy.special import softmax

from gpucomp import similarity
from gpucomp.io.samples import crops
from gpucomp.similarity import Options
from gpucomp.similarity.classification import ridge
from gpucomp.similarity.classification.scores import ClassScores, fit_temperature


@pytest.mark.parametrize(
    ("at_once", "options"),
    [
        (4096, Options(augment="none")),
        (40, Options(augment="none")),
        (4096, Options(vote="nearest")),
        (4096, Options(vote="nearest", measure="similarity")),
    ],
)
def test_planted_labels_come_first_and_a_stray_picture_stands_out(monkeypatch, at_once, options):
    monkeypatch.setattr(ridge, "MOST_AT_ONCE", at_once)
    images, labels = crops(120, 96)
    wrong = list(labels)
    wrong[5], wrong[20] = labels[6], labels[22]
    images[33] = np.indices((96, 96)).sum(axis=0)[..., None] % 2 * [255, 0, 255]
    found = similarity.audit(images, wrong, options)
    first = {row.item: row for row in list(found)[:8]}
    assert (first["[5]"].label, first["[5]"].predicted) == (labels[6], labels[5])
    assert first["[20]"].label_probability < 0.2 < 0.6 < first["[20]"].probability
    assert found.outlier_score.argmax() == 33
    assert found.matches.indices.shape == (120, 10)


def test_evaluate_writes_the_audit(folders, cli):
    for _ in range(2):  # An earlier table may be replaced.
        cli("evaluate", "gallery", "-o", "suspects.csv")
    rows = list(csv.DictReader((folders / "suspects.csv").read_text().splitlines()))
    expected = list(similarity.audit("gallery"))
    assert [(r["item"], r["predicted"], r["nearest"]) for r in rows] == [
        (r.item, r.predicted, r.nearest) for r in expected
    ]
    agrees = [row["label"] == row["predicted"] for row in rows]
    assert agrees == sorted(agrees)


def test_a_query_of_a_class_that_the_gallery_lacks_is_suspect(labelled):
    images, labels = labelled
    found = similarity.evaluate(images[:24], images[:3], labels[:24], [*labels[:2], "new"])
    assert next(iter(found))[:3] == ("[2]", "new", labels[2])
    assert found.label_probability[2] == 0


def test_probabilities_are_the_softmax_of_the_table(rng):
    table, near = rng.normal(size=(50, 9)), rng.integers(0, 9, (50, 6))
    listed = ClassScores.among(near, np.take_along_axis(table, near, axis=1), 4, 9)
    np.testing.assert_array_equal(ClassScores.best_of(table, 9).table(), table)
    for votes in (ClassScores.best_of(table, 3), listed):
        found = np.array([votes.logits(np.full(50, n)).probabilities(0.7) for n in range(9)]).T
        np.testing.assert_allclose(found, softmax(votes.table() / 0.7, axis=1))
        np.testing.assert_array_equal(found.argmax(axis=1), votes.winners)


def test_calibration_finds_the_temperature_that_drew_the_labels(rng):
    table = rng.normal(size=(2000, 5))
    truth = (table / 0.6 + rng.gumbel(size=table.shape)).argmax(axis=1)
    assert fit_temperature(ClassScores.best_of(table, 5), truth, usual=3) == pytest.approx(
        0.6, rel=0.15
    )
    assert fit_temperature(
        ClassScores.best_of(table, 5), np.full(2000, -1), usual=3
    ) == pytest.approx(3)
