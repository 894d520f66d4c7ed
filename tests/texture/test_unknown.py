"""Unknown ground, and the models that were saved before there was any."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpucomp import TextureSegmenter
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.rasters import Raster
from gpucomp.texture.recognition.novelty import Codebook
from tests.texture.scenes import NAMES, coloured, read, small, tag, with_lake, write

FIXTURES = Path(__file__).parent / "fixtures"
LAND, TRUTH = coloured(256, 1)
LAKE = np.hypot(*(np.indices(TRUTH.shape) - 150)) < 70


def test_novelty_is_the_distance_to_the_nearest_codeword(rng):
    book, rows = (
        Codebook.fit(rng.normal(0, 0.1, (500, 8)).astype("f4"), np.ones(500), 3, rng),
        rng.normal(0, 0.3, (5000, 8)),
    )
    points = np.rint((rows.astype("f4") - book.centre) * book.steps)
    expected = np.linalg.norm(points[:, None] - book.codewords, axis=2).min(axis=1) / book.radius
    np.testing.assert_allclose(book.novelty(np, rows.astype("f4")), expected, rtol=1e-5)


def test_a_lake_is_unknown_on_each_device(segmenter, device):
    image = with_lake(LAND[:64, :96], np.indices((64, 96))[1] > 30)
    expected = segmenter.predict(image)
    assert (expected[:, 60:] == 255).all()
    assert (small(segmenter, device=device, memory=None).predict(image) == expected).mean() > 0.995


def test_a_lake_has_its_own_label_hectares_and_legend_entry(cli, placed, tmp_path):
    placed.save(model := tmp_path / "m")
    source, out = write(tmp_path / "a.tif", with_lake(LAND, LAKE)), tmp_path / "out.tif"
    options = "-o", out, "--confidence", "--json", "--probabilities", tmp_path / "p.tif"
    *_, unknown = json.loads(cli("texture", "segment", model, source, *options).out)["classes"]
    labels, confidence = read(out)
    assert (labels[LAKE] == 255).mean() > 0.9
    assert (labels[~LAKE] == 255).mean() < 0.03
    assert not confidence[labels == 255].any()
    assert (unknown["name"], unknown["label"]) == ("unknown", 255)
    assert unknown["hectares"] == pytest.approx((labels == 255).sum() / 40_000)
    assert Raster.of(out).class_names[255] == "unknown"
    assert "<Category>unknown</Category>" in (tmp_path / "out.tif.aux.xml").read_text()
    assert len(read(tmp_path / "p.tif")) == 3

    cli("texture", "segment", model, source, "-o", out, "--no-unknown")
    np.testing.assert_array_equal(read(out)[0][labels < 255], labels[labels < 255])
    assert read(out).max() == 3
    scores = placed.evaluate(source, TRUTH)
    assert scores.unknown.sum() == (labels == 255).sum()
    assert scores.accuracy == (labels == TRUTH).mean()


def test_known_ground_is_known_and_swapped_bands_are_not(placed):
    assert placed.predict(LAND).max() == 3
    assert (small(placed, as_is=True).predict(LAND[..., [1, 0, 2]]) == 255).mean() > 0.3


def test_unknown_ground_does_not_depend_on_the_tiles(placed):
    y, x = np.indices((600, 700))
    image = with_lake(
        np.tile(LAND, (3, 3, 1))[:600, :700], (np.sin(y / 37) * np.sin(x / 51) > 0.5) & (x < 300)
    )
    expected = placed.predict(image)
    assert 0.02 < (expected == 255).mean() < 0.2
    np.testing.assert_array_equal(small(placed).predict(image), expected)


@pytest.mark.parametrize("land", [0, 0.06, 0.25])
def test_a_clear_coast_is_not_taken_for_haze(placed, land):
    """The sea is one of the learnt grounds, far darker."""
    sea = np.indices(TRUTH.shape)[1] >= land * 256
    plain = np.random.default_rng(0).normal((125, 120, 105), 5, LAND.shape) * 0.5
    image = np.where(sea[..., None], plain - 10, LAND).astype(np.uint8)
    if land:
        np.testing.assert_array_equal(
            placed.predict(image), small(placed, as_is=True).predict(image)
        )
    assert (placed.predict(image)[sea] == 255).mean() > 0.8


def test_suggestions_go_to_unknown_ground_first(placed, tmp_path):
    mask = TRUTH * (np.indices(TRUTH.shape)[0] % 200 < 50) * ~LAKE
    source = write(tmp_path / "a.tif", with_lake(LAND, LAKE))
    first, *others = placed.suggest(source, mask, tmp_path / "next.gpkg", count=6)
    assert (first.guess, LAKE[int(first.y), int(first.x)]) == ("unknown", True)
    assert {one.guess for one in others} & set(NAMES)


def test_a_class_may_have_its_name_and_its_label(placed):
    classes = Classes.of({"Unknown": 255, "b": 1, "c": 2})
    segmenter = TextureSegmenter(classes=classes).fit(LAND, np.array([0, 255, 1, 2])[TRUTH])
    assert (segmenter.unknown_label_, segmenter.model_.legend.names[-1]) == (254, "unknown (2)")
    assert segmenter.predict(with_lake(LAND, LAKE))[150, 150] == 254


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_model_keeps_its_labels_on_a_lake_in_haze_and_under_an_offset(tmp_path, version):
    """Each was learnt, by the release that wrote its format, from discs on pixels of 10 m."""
    rasterio = pytest.importorskip("rasterio")
    segmenter = TextureSegmenter.load(FIXTURES / f"satellite-{version}.model")
    with (
        np.load(FIXTURES / "satellite.npz") as saved,
        np.load(FIXTURES / f"satellite-{version}.npz") as made,
    ):
        for name, stored in saved.items():
            path = write(
                tmp_path / "a.tif", stored, transform=rasterio.Affine(10, 0, 5e5, 0, -10, 55e5)
            )
            labels = segmenter.predict(tag(path, 1e-4, -0.1 * (name == "offset")))
            assert (labels == made[name]).mean() > 0.999, name
    assert segmenter.unknown_label_ == {2: None, 3: 255}[version]
    assert segmenter.held_out_.is_measured == (version == 3)


def test_a_rare_class_that_varies_widely_stays_known(rng):
    classes = 1 + (np.arange(4000) < 60)
    rows = (rng.normal(0, 0.05, (4000, 8)) * np.where(classes == 2, 12, 1)[:, None]).astype("f4")
    assert (Codebook.fit(rows, classes, 3, rng).novelty(np, rows[:60]) > 1).sum() <= 1
