"""Scenes as they are delivered: band files, further layers, clouds, and scale and offset tags."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from gpucomp import InputError, TextureSegmenter
from gpucomp.geo.boxes import Box
from gpucomp.geo.boxes import grid as boxes
from gpucomp.geo.surveys import Extras, Survey
from tests.texture.scenes import coloured, grid, read, scene, small, tag, write

rasterio, shapely, pyproj = map(pytest.importorskip, ["rasterio", "shapely", "pyproj"])

IMAGE, TRUTH = coloured(128, 0)
DEEP = IMAGE * np.uint16(20) + 100


def band_files(folder, pixels, date="20240506", bands=("B02", "B03", "B8A"), **options):
    folder.mkdir(parents=True, exist_ok=True)
    for at, band in enumerate(bands):
        tag(write(folder / f"T33UXQ_{date}_{band}.tif", pixels[..., at], **options), 1e-4, 0)
    return folder


def coarser(times):
    return grid() @ rasterio.Affine.scale(times)


def whole(given, **extras):
    (raster,) = Survey.of(given).scenes(Extras(**extras)).rasters
    return raster, raster.read(Box.whole(raster.shape))


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return TextureSegmenter().fit(band_files(tmp_path_factory.mktemp("bands"), DEEP), TRUTH)


def test_band_files_are_one_scene_whatever_their_date(cli, learnt, tmp_path):
    assert [band["name"] for band in learnt.model_.info()["bands"]] == ["b2", "b3", "b8a"]
    learnt.save(tmp_path / "m")
    folder = band_files(
        tmp_path / "later", DEEP[..., [0, 1, 1, 2]], "20250101", "B02 B03 B04 B8A".split()
    )
    write(folder / "T33UXQ_20250101_SCL.tif", TRUTH)
    write(folder / "T33UXQ_20250101_TCI.tif", IMAGE)
    said = cli("texture", "segment", tmp_path / "m", folder, "-o", tmp_path / "a.tif", "--json")
    assert sum(own["hectares"] for own in json.loads(said.out)["classes"]) == pytest.approx(0.4096)
    np.testing.assert_array_equal(read(tmp_path / "a.tif")[0], learnt.predict(DEEP))
    (written,) = learnt.segment(sorted(folder.glob("*_B*")), tmp_path / "out")
    assert written.output.name == "T33UXQ_20250101.tif"


def test_other_bands_and_mixed_dates_are_refused_by_name(learnt, tmp_path):
    with pytest.raises(InputError, match="band 3 is b4, and none is b8a"):
        learnt.predict(band_files(tmp_path / "a", DEEP, bands=["B02", "B03", "B04"]))
    with pytest.raises(InputError, match="it lacks b8a"):
        learnt.predict(band_files(tmp_path / "b", DEEP, bands=["B02", "B03"]))
    with pytest.raises(InputError, match="give each date a folder of its own"):
        learnt.predict(band_files(band_files(tmp_path / "c", DEEP), DEEP, "20250101"))


def test_sentinel_folders_give_each_band_at_its_finest(tmp_path):
    for size, bands in (1, ["B02", "B03"]), (2, ["B02", "B11", "B8A"]):
        names = [f"{band}_{10 * size}m" for band in bands]
        band_files(
            tmp_path / f"R{10 * size}m", DEEP[::size, ::size], bands=names, transform=coarser(size)
        )
    raster, (pixels, valid) = whole(tmp_path)
    assert (raster.names, raster.place.transform, valid) == (
        ("b2", "b3", "b8a", "b11"),
        grid(),
        None,
    )
    np.testing.assert_array_equal(pixels[0], DEEP[..., 0])
    band = Image.fromarray(DEEP[::2, ::2, 1].astype("f4"))
    np.testing.assert_allclose(
        pixels[3], band.resize((128, 128), Image.Resampling.BILINEAR), atol=0.51
    )


def test_scenes_side_by_side_and_in_other_folders_stay_apart(tmp_path):
    band_files(band_files(tmp_path / "a", DEEP), DEEP, "20240507", transform=grid(500_060))
    band_files(tmp_path / "b", DEEP)
    assert [raster.count for raster in Survey.of(tmp_path).scenes().rasters] == [3, 3, 3]


def test_grey_flights_of_the_same_ground_stay_apart(tmp_path):
    for folder, pixels in ("images", IMAGE[..., 0]), ("masks", TRUTH):
        (tmp_path / folder).mkdir()
        for year in 1990, 2000:
            write(tmp_path / folder / f"{year}.tif", pixels)
    segmenter = TextureSegmenter().fit(tmp_path / "images", tmp_path / "masks")
    assert len(segmenter.segment(tmp_path / "images", tmp_path / "out")) == 2


@pytest.mark.parametrize("as_is", [False, True])
def test_the_same_reflectances_give_the_same_labels(learnt, tmp_path, as_is):
    segmenter = small(learnt, as_is=as_is)
    expected = segmenter.predict(DEEP, confidence=True)
    for stored, scale, offset in [
        (DEEP + 1000, 1e-4, -0.1),
        (DEEP + 1000, 1, -1000),
        (4 * DEEP + 8000, 2.5e-5, -0.2),
        (DEEP, 1, 0),
        (DEEP / np.float32(10_000), 1, 0),
    ]:
        path = tag(write(tmp_path / "a.tif", stored), scale, offset)
        np.testing.assert_array_equal(segmenter.predict(path, confidence=True), expected)


def test_a_collar_is_found_before_the_offset_is_applied(learnt, tmp_path):
    inside = np.indices(TRUTH.shape).sum(axis=0) > 70
    path = tag(write(tmp_path / "a.tif", (DEEP - 50) * inside[..., None]), 1e-4, 0.005)
    np.testing.assert_array_equal(learnt.predict(path) > 0, inside)


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326"])
def test_a_layer_on_any_grid_is_interpolated_alike_in_every_box(tmp_path, rng, crs):
    project = pyproj.Transformer.from_crs("EPSG:32633", crs, always_xy=True).transform
    step, heights = 1.7 if crs == "EPSG:32633" else 2e-5, rng.random((60, 30), "f4")
    left, top = project(500_011, 5_500_004)
    place = rasterio.Affine(step, 0, left, 0, -step, top)
    layer = write(tmp_path / "dsm.tif", heights, crs=crs, transform=place)
    raster, (pixels, valid) = whole(write(tmp_path / "a.tif", IMAGE), layers=layer)
    y, x = np.indices(TRUTH.shape) + 0.5
    east, north = project(500_000 + x / 2, 5_500_000 - y / 2)
    rows, columns = (top - north) / step, (east - left) / step
    np.testing.assert_array_equal(valid, (columns >= 0) & (columns < 30))
    expected = map_coordinates(heights, [rows - 0.5, columns - 0.5], order=1, mode="nearest")
    np.testing.assert_allclose(pixels[3][valid], expected[valid], atol=1e-4)
    for box in boxes(raster.shape, 37, 50):
        np.testing.assert_array_equal(raster.read(box).pixels, pixels[:, *box.slices])


def test_a_height_model_tells_apart_what_colour_cannot(cli, tmp_path, rng):
    truth, model, out = scene(128)[1], tmp_path / "m", tmp_path / "out.tif"
    image = write(tmp_path / "a.tif", rng.integers(99, 130, IMAGE.shape, np.uint8))
    heights = (300 + 4.0 * truth + rng.normal(0, 0.3, truth.shape)).astype("f4")
    (tmp_path / "dsm").mkdir()
    for left in 0, 64:
        write(
            tmp_path / "dsm" / f"{left}.tif",
            heights[:, left:][:, :64],
            transform=grid(500_000 + left / 2),
        )
    layer, mask = ("--with", tmp_path / "dsm"), write(tmp_path / "mask.tif", truth)
    cli("texture", "learn", image, mask, *layer, "-o", model)
    cli("texture", "segment", model, image, *layer, "-o", out)
    assert (read(out)[0] == truth).mean() > 0.95
    assert (
        json.loads(cli("texture", "evaluate", model, image, mask, *layer, "--json").out)["accuracy"]
        > 0.95
    )
    assert "further --with" in cli("texture", "segment", model, image, "-o", out, ok=False).err
    far = write(tmp_path / "far.tif", heights, transform=grid(600_000))
    assert (
        "does not cover"
        in cli("texture", "segment", model, image, "--with", far, "-o", out, ok=False).err
    )
    assert (
        "one of the inputs"
        in cli(
            "texture",
            "segment",
            model,
            image,
            *layer,
            "-o",
            tmp_path / "dsm" / "0.tif",
            "--overwrite",
            ok=False,
        ).err
    )


def test_a_second_date_keeps_its_place_among_the_bands(tmp_path):
    first, second = (
        band_files(tmp_path / "a", DEEP),
        band_files(tmp_path / "b", DEEP + 1, "20200101"),
    )
    raster, (pixels, _) = whole(first, layers=[second])
    assert raster.names[2:4] == ("b8a", "layer 1: b2")
    np.testing.assert_array_equal(np.moveaxis(pixels, 0, 2), np.dstack([DEEP, DEEP + 1]))
    np.testing.assert_array_equal(whole(DEEP, layers=DEEP + 1)[1].pixels, pixels)


@pytest.mark.parametrize(
    ("name", "clear", "cloud"),
    [("clouds", 0, 1), ("x_SCL_20m", 4, 9), ("x_QA_PIXEL", 21824, 22280)],
)
def test_clouds_are_no_data(learnt, tmp_path, name, clear, cloud):
    folder, values = band_files(tmp_path / "scene", DEEP), np.full((64, 64), clear, np.uint16)
    values[10:30, 20:50] = cloud
    mask = write(folder / f"{name}.tif", values, transform=coarser(2))
    hidden = (values == cloud).repeat(2, axis=0).repeat(2, axis=1)
    expected = learnt.predict(np.ma.array(DEEP, mask=np.dstack([hidden] * 3)))
    np.testing.assert_array_equal(learnt.predict(folder, cloud_mask=mask), expected)


def test_a_mask_of_unknown_codes_is_refused(learnt, tmp_path):
    with pytest.raises(InputError, match="would hide everything"):
        learnt.predict(DEEP, cloud_mask=write(tmp_path / "quality.tif", TRUTH))


def test_a_class_that_lies_all_on_no_data_is_left_out_unless_it_was_listed(caplog):
    image = np.where(TRUTH[..., None] == 1, np.nan, IMAGE)
    segmenter = TextureSegmenter().fit(image, 10 * TRUTH)
    assert "left out the class '10'" in caplog.text
    assert (segmenter.predict(image) == 10 * TRUTH)[TRUTH > 1].mean() > 0.95
