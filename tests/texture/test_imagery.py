"""A model knows its imagery: resolution, bands, exposure, collars and adjacent sheets."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError, TextureSegmenter
from gpucomp.geo import resampling
from gpucomp.geo.boxes import Box
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.geo.sheets import mosaics
from tests.texture.scenes import coloured, grid, read, small, write

rasterio = pytest.importorskip("rasterio")


def test_info_says_what_a_model_expects(cli, placed, tmp_path):
    placed.save(tmp_path / "m")
    facts = json.loads(cli("texture", "info", tmp_path / "m", "--json").out)
    assert [band["name"] for band in facts["bands"]] == ["red", "green", "blue"]
    assert facts["pixel_size"] == [0.5, 0.5]
    assert "0.5 × 0.5 m" in cli("texture", "info", tmp_path / "m").out


@pytest.mark.parametrize("zoom", [0.5, 2.5])
def test_another_resolution_is_labelled_on_its_own_grid(placed, tmp_path, zoom):
    image, truth = (Image.fromarray(part) for part in coloured(320, 1))
    size, transform = (int(320 * zoom),) * 2, grid() @ rasterio.Affine.scale(1 / zoom)
    path = write(tmp_path / "a.tif", np.asarray(image.resize(size)), transform=transform)
    labels = placed.predict(path)
    assert (labels == np.asarray(truth.resize(size, Image.Resampling.NEAREST))).mean() > 0.94
    small(placed).segment(path, tmp_path / "out.tif")
    np.testing.assert_array_equal(read(tmp_path / "out.tif")[0], labels)
    assert Raster.of(tmp_path / "out.tif").place.transform == transform


def test_resolutions_may_be_mixed_in_learning_but_not_far_apart(placed, tmp_path):
    image, truth = coloured(128, 1)
    fine = [part.repeat(2, axis=0).repeat(2, axis=1) for part in (image, truth)]
    paths = [write(tmp_path / "a.tif", image), tmp_path / "b.tif", tmp_path / "c.tif"]
    write(paths[1], fine[0], transform=grid() @ rasterio.Affine.scale(0.5))
    learnt = TextureSegmenter().fit(paths[:2], [truth * (truth < 3), fine[1]])
    assert (learnt.predict(paths[0]) == truth).mean() > 0.95
    with pytest.raises(InputError, match=r"pixels of 10 m are too far from the model's 0.5 m"):
        placed.predict(write(paths[2], image, transform=grid() @ rasterio.Affine.scale(20)))


@pytest.mark.parametrize("size", [(24, 20), (150, 100)])
def test_resampling_is_bicubic(rng, size):
    pixels = rng.uniform(0, 255, (1, 60, 50)).astype("f4")
    found = resampling.resample(
        Patch(pixels), Box.whole(size), (60 / size[0], 50 / size[1]), (60, 50)
    )
    expected = np.asarray(Image.fromarray(pixels[0]).resize(size[::-1], Image.Resampling.BICUBIC))
    np.testing.assert_allclose(found.pixels[0, 5:-5, 5:-5], expected[5:-5, 5:-5], atol=0.01)


@pytest.mark.parametrize("by", ["role", "description"])
def test_tagged_bands_are_put_in_order(placed, tmp_path, by):
    image, _ = coloured(128, 1)
    path = write(tmp_path / "bgr.tif", image[..., ::-1])
    with rasterio.open(path, "r+") as file:
        if by == "role":
            file.colorinterp = file.colorinterp[::-1]
        else:
            file.descriptions = "Blue", "Green", "Red"
    np.testing.assert_array_equal(placed.predict(path), placed.predict(image))
    with rasterio.open(path, "r+") as file:
        file.descriptions = "NIR", "Red", "Green"
    with pytest.raises(InputError, match="band 1 is nir, and none is blue"):
        placed.predict(path)


@pytest.mark.parametrize(("gain", "haze"), [(0.6, (70, 75, 85)), (0.55, 0)])
def test_haze_and_exposure_are_evened_out(placed, gain, haze):
    image, _ = coloured(192, 1)
    changed = (gain * image + haze).astype(np.uint8)
    expected, evened, plain = (
        placed.predict_proba(image),
        placed.predict_proba(changed),
        small(placed, as_is=True).predict_proba(changed),
    )
    assert (evened.argmax(axis=2) == expected.argmax(axis=2)).mean() > 0.98
    assert abs(evened - expected).mean() < abs(plain - expected).mean() / 2


def test_a_rare_class_alone_is_not_relit_into_a_common_one(rng):
    def survey(truth):
        return (60 * truth + rng.normal(0, 5, truth.shape)).astype(np.uint8)

    truth = 1 + (np.indices((128, 512))[1] > 470)
    learnt, rare = TextureSegmenter().fit(survey(truth), truth), survey(truth * 0 + 2)
    expected = small(learnt, as_is=True).predict_proba(rare)
    np.testing.assert_array_equal(learnt.predict_proba(rare), expected)


def test_bands_unlike_any_learnt_are_refused_by_name(rng):
    image, truth = coloured(160, 0)
    deep = np.dstack([image * 8.0, 300 + 5.0 * truth + rng.normal(0, 1, truth.shape)])
    learnt = TextureSegmenter().fit(deep, truth)
    with pytest.raises(InputError, match="band 1 and band 3 seem to have changed places"):
        learnt.predict(deep[..., [2, 1, 0, 3]])
    with pytest.raises(InputError, match="band 4 lies far above"):
        learnt.predict(deep + np.array([0, 0, 0, 500]))
    assert small(learnt, as_is=True).predict(deep[..., [2, 1, 0, 3]]).all()


def test_a_collar_gives_the_labels_of_declared_no_data(placed, tmp_path):
    image, _ = coloured(300, 1)
    image[np.indices(image.shape[:2]).sum(axis=0) < 150] = 0
    expected = placed.predict(write(tmp_path / "declared.tif", image, nodata=0))
    np.testing.assert_array_equal(expected == 0, image[..., 0] == 0)
    np.testing.assert_array_equal(small(placed).predict(write(tmp_path / "a.tif", image)), expected)


@pytest.mark.parametrize("zoom", [1, 1.5])
def test_adjacent_sheets_give_the_labels_of_their_mosaic(placed, tmp_path, zoom):
    image, _ = coloured(450, 2)
    image[210:, 333:] = 0  # No sheet lies here.
    transform = grid() @ rasterio.Affine.scale(1 / zoom)
    expected = placed.predict(write(tmp_path / "whole.tif", image, nodata=0, transform=transform))
    boxes = Box(0, 0, 210, 333), Box(0, 333, 210, 450), Box(200, 0, 450, 333)
    (tmp_path / "sheets").mkdir()
    for at, box in enumerate(boxes[::-1]):
        own = transform @ rasterio.Affine.translation(box.left, box.top)
        write(
            tmp_path / "sheets" / f"{at}.tif",
            image[box.within(Box.whole(image.shape))],
            transform=own,
        )
    small(placed).segment(tmp_path / "sheets", tmp_path / "out")
    for at, box in enumerate(boxes[::-1]):
        found = read(tmp_path / "out" / f"{at}.tif")[0]
        np.testing.assert_array_equal(found, expected[box.within(Box.whole(image.shape))])


def sheets(folder, image, boxes):
    folder.mkdir()
    for at, box in enumerate(boxes):
        write(
            folder / f"{at}.tif",
            image[box.slices],
            transform=grid(500_000 + box.left / 2, 5_500_000 - box.top / 2),
        )
    return folder


@pytest.mark.parametrize("collared", [False, True])
def test_a_white_roof_where_sheets_meet_is_no_collar(placed, tmp_path, collared):
    image, _ = coloured(384, 2)
    image[120:270, 120:270] = 255
    image[np.indices((384, 384)).sum(axis=0) < 100 * collared] = 0
    folder = sheets(
        tmp_path / "sheets",
        image,
        [Box(y, x, y + 192, x + 192) for y in (192, 0) for x in (192, 0)],
    )
    pixels = [one.pixels[0] for one in placed.segment(folder, tmp_path / "out")]
    assert pixels == [0, 0, 0, 5050 * collared]


def test_ground_that_sheets_share_is_counted_once(cli, placed, tmp_path):
    image, _ = coloured(256, 2)
    placed.save(tmp_path / "m")
    parts = Box(0, 0, 256, 150), Box(0, 100, 140, 256), Box(120, 110, 256, 256)
    sources = sheets(tmp_path / "sheets", image, parts), write(tmp_path / "whole.tif", image)
    found, expected = (
        json.loads(cli("texture", "segment", tmp_path / "m", source, "-o", out, "--json").out)
        for source, out in zip(sources, (tmp_path / "out", tmp_path / "out.tif"), strict=True)
    )
    for own, whole in zip(found["classes"], expected["classes"], strict=True):
        assert own == pytest.approx(whole)


def test_another_flight_or_a_far_sheet_is_no_neighbour(tmp_path):
    lefts = {"a": 0, "again": 2, "far": 100, "beside": 116}
    files = [
        write(tmp_path / f"{n}.tif", np.ones((32, 32), "u1"), transform=grid(500_000 + x))
        for n, x in lefts.items()
    ]
    groups = mosaics([Raster.of(file) for file in files])
    assert [[sheet.box.left for sheet in group] for group in groups] == [[0], [0], [0, 32]]
