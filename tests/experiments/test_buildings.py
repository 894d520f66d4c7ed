import json

import numpy as np
import pytest

from gpucomp import TextureSegmenter
from gpucomp.errors import InputError
from gpucomp.experiments import Plan, buildings, reproduce, surveys
from gpucomp.io.samples import photograph
from gpucomp.texture.mosaics import mosaic
from gpucomp.texture.training.settings import TrainingSettings

COLOURS = {"Buildings": "#ff0000", "water": "#0000ff", "Vegetation": "#00ff00"}


@pytest.fixture(autouse=True)
def _two_recognizers(monkeypatch):
    kept = {name: buildings.RECOGNIZERS[name] for name in ("paper, richness", "correlation")}
    monkeypatch.setattr(buildings, "RECOGNIZERS", kept)
    with TrainingSettings(steps=200, folds=2, sample_share=0.2).applied():
        yield


@pytest.fixture
def scenes(save, tmp_path):
    """Writes a scene of brick and grass to each of the given folders."""

    def write(*folders):
        palette = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)
        for seed, folder in enumerate(folders):
            image, truth = mosaic([photograph("brick"), photograph("grass")], 128, 4, seed)
            save(f"{folder}/images/{seed}.png", image)
            save(f"{folder}/masks/{seed}.png", palette[truth])
        (tmp_path / "classes.json").write_text(json.dumps(COLOURS))

    return write


def test_the_figures_are_those_of_learn_and_evaluate(scenes, save, tmp_path):
    scenes("train", "test", "test")
    save("test/images/sea.png", np.zeros((64, 64), np.uint8))
    save("test/masks/sea.png", np.full((64, 64, 3), (0, 0, 255), np.uint8))
    table = reproduce("buildings", tmp_path)
    classes = {name: COLOURS[name] for name in ("Vegetation", "Buildings")}
    train, test = ([tmp_path / s / "images", tmp_path / s / "masks"] for s in ("train", "test"))
    result = TextureSegmenter(classes=classes, recognizer="paper").fit(*train).evaluate(*test)
    ours = table.by_method()["paper, richness"]
    assert [score.share for score in ours] == pytest.approx([*result.recall, result.mean_recall])
    assert [score.published for score in ours] == [0.986, 0.582, 0.784]
    assert f"{result.found[1]} of {result.regions[1]} buildings found" in table.notes[2]


def test_a_folder_for_each_scene_is_split_and_sampled(scenes, tmp_path):
    scenes(*(f"Tile {1 + number // 3}" for number in range(6)))
    table = reproduce("buildings", tmp_path, Plan(sample=3))
    assert "Learnt from 2 images and scored on 3" in table.notes[0]
    assert all(s.interval[0] <= s.share <= s.interval[1] for s in table.scores)
    (tmp_path / "classes.json").unlink()
    with pytest.raises(InputError, match="give `classes`"):
        reproduce("buildings", tmp_path)


def test_folders_of_samples_need_no_masks(save, tmp_path):
    for folder, name in (("buildings", "brick"), ("vegetation", "grass")):
        for number in range(3):
            save(f"{folder}/{number}.png", photograph(name)[96 * number :][:96, :96])
    table = reproduce("buildings", tmp_path)
    assert table.scores[0].queries == 4
    assert table.by_method()["paper, richness"][-1].share > 0.7


def test_the_forest_gets_the_same_task(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(surveys, "TREES", 5)
    scenes("train", "test")
    (tmp_path / "classes.json").write_text('{"brick": "#ff0000", "grass": "#00ff00"}')
    table = reproduce("surveys", tmp_path)
    assert table.settings == ["brick", "grass", "mean IoU", "mean recall"]
    ours, forest = ([score.share for score in row] for row in table.by_method().values())
    assert 0.6 < forest[2] == pytest.approx(np.mean(forest[:2]))
    assert ours[2] > 0.8
