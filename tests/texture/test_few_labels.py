"""Learning from a few areas or from none, and the figures that come with it."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError, TextureSegmenter
from gpucomp.texture.training.validation import fit_temperature
from tests.texture.scenes import discs, frame, read, scene, textures, write

rasterio, shapely, geopandas = map(pytest.importorskip, ["rasterio", "shapely", "geopandas"])


def test_a_few_discs_map_the_scene_in_their_own_codes(few, tmp_path):
    image, truth = scene(384, pieces=12)
    assert (few.classes_, few.labels_) == (("10", "20", "30"), (10, 20, 30))
    few.segment(write(tmp_path / "a.tif", image), tmp_path / "out.tif")
    labels, confidence = few.predict(image, confidence=True)
    np.testing.assert_array_equal(read(tmp_path / "out.tif")[0], labels)
    with rasterio.open(tmp_path / "out.tif") as file:
        assert (file.tags()["CLASS_30"], file.colormap(1)[10][:3]) == ("30", (230, 159, 0))
    right = labels == 10 * truth
    assert right.mean() > 0.93
    assert right[confidence >= 90].mean() > 0.97
    assert abs(few.held_out_.map_estimate - few.evaluate(image, 10 * truth).mean_recall) < 0.1
    assert few.held_out_.areas == (4, 4, 4)


def test_the_held_out_figures_are_counts_of_the_labelled_pixels(cli, few, tmp_path):
    cells, held_out = discs(scene(384, pieces=12)[1])[2::4, 2::4], few.held_out_
    assert held_out.confusion.sum(axis=1).tolist() == (16 * np.bincount(cells.ravel())[1:]).tolist()
    assert not (held_out.confusion % 16).any()
    assert held_out.map_estimate < held_out.accuracy
    few.save(tmp_path / "m")
    said = cli("texture", "info", tmp_path / "m").out
    assert f"Held-out accuracy: {held_out.accuracy:.1%}" in said
    assert f"Estimate for the whole map: {held_out.map_estimate:.1%}" in said


def test_labels_that_can_only_be_memorised_are_not_flattered(cli, tmp_path):
    """Each square has a colour of its own, and the classes are dealt at random."""
    rng = np.random.default_rng(0)
    colours = rng.integers(30, 220, (6, 6, 3)).repeat(64, axis=0).repeat(64, axis=1)
    image = (colours + rng.integers(20, size=colours.shape)).astype(np.uint8)
    points = [shapely.Point(64 * x + 32, 64 * y + 32) for y, x in np.ndindex(6, 6)]
    frame(points, label=rng.permutation(["a", "b", "c"] * 12)).to_file(tmp_path / "points.gpkg")
    inputs = write(tmp_path / "a.tif", image), tmp_path / "points.gpkg"
    learnt = json.loads(cli("texture", "learn", *inputs, "-o", tmp_path / "m", "--json").out)
    assert learnt["held_out"]["accuracy"] < 0.55
    said = cli("texture", "evaluate", tmp_path / "m", *inputs, "--json")
    assert "the model's training labels" in said.err
    assert json.loads(said.out)["training_share"] > 0.8
    confidence = TextureSegmenter.load(tmp_path / "m").predict(image, confidence=True)[1]
    assert (confidence >= 90).mean() < 0.01


def test_other_labels_are_not_called_training_labels(few):
    (image, truth), other = scene(384, pieces=12), scene(384, seed=1, pieces=12)[0]
    assert few.evaluate(image, 10 * truth).training_share < 0.05
    assert few.evaluate(other, 10 * discs(truth)).training_share == 0


def test_an_area_across_two_squares_is_one_and_a_lone_one_is_not_held_out():
    image, mask = np.tile(np.hstack(textures(64)[:2]), (1, 5, 1)), np.zeros((64, 640), np.uint8)
    mask[20:40, 500:524], mask[10:30, 10:30], mask[10:30, 140:160] = 2, 1, 1
    estimate = TextureSegmenter().fit(image, mask).held_out_
    assert estimate.areas == (2, 1)
    assert estimate.recall == [estimate.accuracy, None]


def test_the_temperature_undoes_overconfidence(rng):
    shares = rng.dirichlet([1, 1, 1], 8000).T
    truths = (shares.cumsum(axis=0) < rng.random(8000)).sum(axis=0)
    assert fit_temperature(shares**2.5, truths, 1000) == pytest.approx(2.5, rel=0.15)


def test_samples_of_one_class_are_refused_but_all_its_outlines_are_learnt(tmp_path):
    image, truth = scene(256, pieces=9)
    path, samples = write(tmp_path / "a.tif", image), discs(truth, 2) == 2
    for labels in samples, frame([shapely.Point(x, y) for y, x in np.argwhere(samples)[::200]]):
        with pytest.raises(InputError, match="mark one class only"):
            TextureSegmenter().fit(path, labels)
    assert (
        TextureSegmenter().fit(path, truth == 2).predict(path) == 1 + (truth == 2)
    ).mean() > 0.95


def test_clusters_find_the_textures_with_no_labels(cli, tmp_path):
    image, truth = scene(256, pieces=7)
    cli("texture", "cluster", write(tmp_path / "a.tif", image), "-n", 3, "-o", tmp_path / "c.tif")
    pairs = np.bincount((3 * read(tmp_path / "c.tif")[0] + truth - 4).ravel(), minlength=9).reshape(
        3, 3
    )
    assert sorted(pairs.argmax(axis=1)) == [0, 1, 2]
    assert pairs.max(axis=1).sum() > 0.85 * truth.size


@pytest.mark.parametrize("placed", [True, False])
def test_suggestions_show_what_was_never_labelled_and_can_be_learnt_from(cli, tmp_path, placed):
    image, truth = scene(256, pieces=7)
    source, mask, layer = tmp_path / "a.tif", tmp_path / "mask.png", tmp_path / "next.gpkg"
    write(source, image) if placed else Image.fromarray(image).save(source)
    Image.fromarray(discs(truth, 2) * (truth != 1)).save(mask)
    learn = "texture", "learn", source, mask
    options = "-o", tmp_path / "m", "--suggest", layer, "--suggestions", 4
    assert cli(*learn, *options).out.startswith("Held-out accuracy")
    places = geopandas.read_file(layer)
    x, y = shapely.get_coordinates(places.centroid).T
    x, y = ((x - 500_000) * 2, (5_500_000 - y) * 2) if placed else (x, y)
    found = truth[y.astype(int), x.astype(int)]
    assert len(found) == 4
    assert 1 in found

    places["class"] = np.maximum(found, 2).astype(str)
    places.to_file(layer)
    assert "no earlier result" in cli(*learn, *options, ok=False).err
    again = json.loads(cli(*learn, layer, "-o", tmp_path / "m", "--json").out)
    assert sum(again["held_out"]["areas"].values()) > 5


def test_one_tiny_sample_in_a_large_raster_is_refused_too():
    image, mask = np.tile(scene(256, pieces=9)[0], (2, 3, 1)), np.zeros((512, 768), bool)
    mask[100:112, 100:112] = mask[400:412, 600:612] = True
    with pytest.raises(InputError, match="mark one class only"):
        TextureSegmenter().fit(image, mask)
