"""Indexes and classifiers that hold the first version of the features, which had no fine ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpucomp
from gpucomp.io.samples import SCENES
from gpucomp.similarity.local import features
from gpucomp.similarity.local.learning import dead_leaves
from tests.copies.pictures import photo, saved

STORED = Path(__file__).parents[1] / "similarity" / "stored"


@pytest.fixture
def view():
    return photo("coffee", 400).crop((150, 30, 380, 230)).rotate(20)


def test_a_released_index_verifies_before_and_after_an_add(view, tmp_path, caplog):
    index = gpucomp.Index(shutil.copytree(STORED / "photographs-2.index", tmp_path / "index"))
    for _ in range(2):
        found = index.search([view], 2)
        assert (next(iter(found)).match, found.verified.tolist()) == ("coffee", [[True, False]])
        index.add([photo("rocket", 500)], names=["rocket"])
    assert index.info().with_features == 3
    assert "damaged" not in caplog.text


def test_a_released_classifier_labels_by_its_features(view):
    classifier = gpucomp.CompressionClassifier.load(STORED / "photographs-1.classifier")
    desk = photo("astronaut", 500).rotate(180).resize((500, 500)).reduce(16).resize((500, 500))
    desk.paste(view, (100, 100))
    assert classifier.predict([desk]).tolist() == ["coffee"]


def test_the_next_add_stores_the_fine_features_of_the_files_that_are_there(
    rng, tmp_path, monkeypatch
):
    scene = Image.fromarray(dead_leaves(rng, 1024, 768))
    scene.paste(photo("astronaut", 110), (860, 600))
    saved(scene, tmp_path / "photos/scene.jpg")
    saved(photo("coffee", 500), tmp_path / "drive/coffee.jpg")
    index, detect = gpucomp.Index(tmp_path / "index"), features.detect
    with monkeypatch.context() as earlier:
        earlier.setattr(features, "VERSION", features.COMPARABLE[0])
        earlier.setattr(
            features, "detect", lambda *a: [features.coarse(v)[:-1] for v in detect(*a)]
        )
        index.add([tmp_path / "photos", tmp_path / "drive"])
    shutil.move(tmp_path / "drive", tmp_path / "away")
    assert not index.search([photo("astronaut")], 1).verified[0, 0]
    index.add(tmp_path / "photos")
    shutil.move(tmp_path / "away", tmp_path / "drive")
    assert index.search([photo("astronaut"), photo("coffee")], 1).verified.all()


def test_an_index_takes_under_30_kb_a_photograph(rng, tmp_path):
    scenes = [Image.fromarray(dead_leaves(rng, 640, 480)), *(photo(n, 640) for n in SCENES[:3])]
    sizes, index = [], gpucomp.Index(tmp_path / "index")
    for turns in (0, 1):
        index.add([np.rot90(scene, turns) for scene in scenes])
        files = (file for file in index.path.iterdir() if ".sizes." not in file.name)
        sizes.append(sum(file.stat().st_size for file in files))
    assert 28_000 < (sizes[1] - sizes[0]) / len(scenes) < 30_000
