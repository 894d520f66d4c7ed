"""The scores, the commands from end to end, and their reports."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gpucomp import InputError
from gpucomp.geo.boxes import Box, grid
from gpucomp.texture.inference.regions import Regions
from tests.reports.browser import ask
from tests.texture.scenes import COLOURS, NAMES, PALETTE, coloured, frame, scene, textures, write

pytest.importorskip("rasterio")

ODD = "<b>a</b> & co"


@pytest.mark.parametrize("tile", [(200, 200), (17, 31), (64, 1)])
def test_regions_across_tiles_are_those_of_the_whole(rng, tile):
    classes = ndimage.gaussian_filter(rng.random((3, 120, 130)), (0, 3, 3)).argmax(axis=0)
    scored, agreed = rng.random(classes.shape) < 0.8, rng.random(classes.shape) < 0.004
    regions = Regions(130)
    for box in grid(classes.shape, *tile):
        part = box.within(Box.whole(classes.shape))
        regions.add(box, classes[part].astype(np.uint8), scored[part], agreed[part])
    for number, found in enumerate(zip(*regions.totals(2), strict=True), 1):
        numbered, count = ndimage.label(classes == number)
        large = [n for n in range(1, count + 1) if scored[numbered == n].sum() >= 64]
        assert found == (len(large), sum(agreed[numbered == n].any() for n in large))
        assert 0 < found[1] < found[0]


def test_scores_count_the_labelled_pixels(segmenter):
    image, _ = scene(200, seed=4, pieces=3)
    labels = segmenter.predict(image)
    truth = labels.copy()
    truth[labels == 3] = 2  # So all that is labelled 3 is a false alarm.
    truth[:, :10] = 0
    row, column = np.unravel_index(
        ndimage.distance_transform_edt(truth * (labels == 2)).argmax(), truth.shape
    )
    truth[max(0, row - 10) :, max(10, column - 10) :][:10, :10] = 1  # And this is missed.
    scores = segmenter.evaluate(image, truth, classes={"sand": 3, "trees": 2, "furrows": 1})
    pairs = [[((truth == a) & (labels == b)).sum() for b in (1, 2, 3)] for a in (1, 2, 3)]
    assert scores.confusion.tolist() == pairs
    iou = [
        ((truth == k) & (labels == k)).sum() / ((truth == k) | (labels == k))[:, 10:].sum()
        for k in (1, 2)
    ]
    assert scores.mean_iou == pytest.approx(np.mean(iou))
    assert scores.to_json()["recall"]["sand"] is None
    assert scores.regions[0] - scores.found[0] == 1
    assert scores.false_alarms.tolist() == [0, 0, 1]
    with pytest.raises(InputError, match="no labelled pixel is of the model's classes"):
        segmenter.evaluate(image, truth)


@pytest.fixture
def survey(tmp_path):
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    for seed, name in enumerate(["<i>.png", "b.png"]):
        image, truth = scene(128, seed)
        Image.fromarray(image).save(tmp_path / "images" / name)
        Image.fromarray(PALETTE[truth]).save(tmp_path / "masks" / name)
    (tmp_path / "classes.json").write_text(
        json.dumps(dict(zip((ODD, *NAMES[1:]), COLOURS.values(), strict=True)))
    )
    return tmp_path / "images", tmp_path / "masks"


def test_learn_and_evaluate_with_reports(cli, survey, tmp_path):
    model, pages = tmp_path / "m", [tmp_path / "model.html", tmp_path / "scores.html"]
    options = (
        "--classes",
        tmp_path / "classes.json",
        "--fractal",
        "--max-domains",
        5,
        "--report",
        pages[0],
    )
    learnt = json.loads(cli("texture", "learn", *survey, "-o", model, *options, "--json").out)
    scores = json.loads(cli("texture", "evaluate", model, *survey, "--json").out)
    assert (scores["classes"][0], scores["pixels"]) == (ODD, 2 * 128**2)
    assert scores["mean_iou"] > 0.9
    table = cli("texture", "evaluate", model, *survey, "--report", pages[1]).out
    assert f"{scores['mean_iou']:.1%}" in table

    loaded = "[...document.images].filter(image => image.naturalWidth).length"
    shown = ask(pages[0], f"[{loaded}, document.body.innerText]", tmp_path / "one")
    assert shown[0] == 3 + 2 * sum(own["domains"] for own in learnt["classes"])
    assert ODD in shown[1]
    assert "<i>.png" in shown[1]
    assert (
        shown[1].index("held-out accuracy") < shown[1].index("confused") < shown[1].index("A map")
    )
    slide = (
        "(input => (input.value = 0.2, input.dispatchEvent(new Event('input')), "
        "getComputedStyle(document.querySelector('.layer')).opacity))(document.querySelector('input'))"
    )
    assert ask(pages[1], f"[{loaded}, {slide}]", tmp_path / "two") == [10, "0.2"]


def test_folders_of_samples(cli, tmp_path):
    for name, texture in zip(NAMES, textures(64), strict=True):
        (tmp_path / "samples" / name).mkdir(parents=True)
        Image.fromarray(texture).save(tmp_path / "samples" / name / "1.png")
    (tmp_path / "samples" / "sand" / "2.png").write_text("not an image")
    said = cli("texture", "learn", tmp_path / "samples", "-o", tmp_path / "m")
    assert "skipped 1 of 4 files" in said.err
    scores = json.loads(
        cli("texture", "evaluate", tmp_path / "m", tmp_path / "samples", "--json").out
    )
    assert scores["classes"] == sorted(NAMES)
    assert scores["accuracy"] > 0.99


def test_learning_refuses_bad_input_and_keeps_the_earlier_model(cli, model, survey, tmp_path):
    earlier, model, mask = model, tmp_path / "m", survey[1] / "b.png"
    shutil.copy(earlier, model)
    for args, cause in [
        ((survey[0], "-o", model), "no labels were given"),
        ((tmp_path, "-o", model), "'images' and 'masks' are not classes"),
        ((*survey, "-o", mask), "one of the inputs"),
        ((*survey, "-o", model, "--coverage", 0.9), "coverage is a percentage"),
        ((*survey, "-o", model, "--recognizer", "best"), "no recognizer 'best'"),
    ]:
        assert cause in cli("texture", "learn", *args, ok=False).err
    Image.open(survey[0] / "b.png").convert("L").save(survey[0] / "b.png")
    assert "b.png has 1 band(s)" in cli("texture", "learn", *survey, "-o", model, ok=False).err
    assert model.read_bytes() == earlier.read_bytes()


def test_a_point_is_scored_at_its_own_pixel(cli, placed, tmp_path, rng):
    shapely = pytest.importorskip("shapely")
    image = write(tmp_path / "a.tif", coloured(128, 3)[0])
    labels, places = placed.predict(image), rng.choice(128**2, 200, replace=False)
    rows, columns = np.divmod(places, 128)
    points = shapely.points(np.column_stack([columns, rows]) + rng.uniform(0.01, 0.99, (200, 2)))
    frame(points, label=np.array(NAMES)[labels[rows, columns] - 1]).to_file(tmp_path / "p.gpkg")
    scores = placed.evaluate(image, tmp_path / "p.gpkg")
    assert (scores.pixels.sum(), scores.accuracy) == (200, 1)
    placed.save(tmp_path / "m")
    said = cli("texture", "evaluate", tmp_path / "m", image, tmp_path / "p.gpkg").out
    assert "user's accuracy  producer's accuracy" in said
    assert "regions found" not in said


def test_only_the_papers_recognisers_show_the_regions_found(cli, survey, tmp_path):
    cli("texture", "learn", *survey, "-o", tmp_path / "m", "--recognizer", "correlation")
    assert "regions found" in cli("texture", "evaluate", tmp_path / "m", *survey).out
