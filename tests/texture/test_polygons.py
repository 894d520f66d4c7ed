"""Label rasters as polygons."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpucomp import InputError, write_polygons
from gpucomp.geo.maps.sieving import sieve
from gpucomp.geo.maps.tracing import outlines
from tests.texture.scenes import grid, textures, write

shapely, geopandas, features = map(
    pytest.importorskip, ["shapely", "geopandas", "rasterio.features"]
)


@given(st.integers(0, 10_000), st.integers(1, 14), st.sampled_from([0.35, 0.7]))
def test_outlines_are_valid_and_are_those_of_gdal(seed, rows, share):
    rest = (1 - share) / 2
    labels = np.random.default_rng(seed).choice(3, (13, 11), p=[rest, share, rest]).astype("u1")
    found = []
    for values, points, *offsets in outlines(labels[at : at + rows] for at in range(0, 13, rows)):
        shapes = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points * 1.0, offsets)
        assert shapely.is_valid(shapes).all()
        found += zip(values, shapes, strict=True)
    expected = list(features.shapes(labels, labels > 0))
    assert len(found) == len(expected)
    for outline, value in expected:
        shape = shapely.make_valid(shapely.geometry.shape(outline))
        assert any(own == value and shape.equals(other) for own, other in found)


def test_small_patches_go_to_their_neighbours(cli, tmp_path, rng):
    labels = 10 + 10 * ndimage.gaussian_filter(rng.random((3, 150, 120)), (0, 2, 2)).argmax(axis=0)
    labels[:20, :50] = 0
    path, out = write(tmp_path / "labels.tif", labels.astype("u1"), nodata=0), tmp_path / "map.gpkg"
    write_polygons(path, out)
    assert geopandas.read_file(out).area.min() < 5
    said = cli("texture", "polygons", path, "--min-area", 5, "-o", out, "--json")
    layer = geopandas.read_file(out)
    assert (layer.crs, layer.is_valid.all(), set(layer["class"])) == (
        "EPSG:32633",
        True,
        {"10", "20", "30"},
    )
    np.testing.assert_allclose(layer["area"], layer.area)
    assert layer.area.min() >= 5
    assert layer.area.sum() == layer.union_all().area == np.count_nonzero(labels) / 4
    assert sum(own["polygons"] for own in json.loads(said.out)["classes"]) == len(layer)
    drawn = features.rasterize(
        zip(layer.geometry, layer["label"], strict=True), labels.shape, transform=grid()
    )
    for value in 10, 20, 30:
        regions, _ = ndimage.label(labels == value)
        large = (np.bincount(regions.ravel()) >= 20)[regions] & (regions > 0)
        assert (drawn[large] == value).all()


def test_classes_keep_their_names_and_an_image_is_refused(segmenter, tmp_path):
    image = write(tmp_path / "a.tif", textures(40)[2])
    segmenter.segment(image, tmp_path / "labels.tif", confidence=True)
    (written,) = write_polygons(tmp_path / "labels.tif", tmp_path / "map.gpkg", min_area=1e6)
    assert written == ("sand", 3, 1, 400)
    with pytest.raises(InputError, match="not a label raster"):
        write_polygons(image, tmp_path / "map.gpkg")


def test_a_vrt_of_sheets_keeps_the_names_and_probabilities_are_refused(tmp_path):
    import rasterio

    for name, bands, nodata in ("a.tif", 1, 0), ("shares.tif", 2, 255):
        path = write(tmp_path / name, np.ones((8, 8, bands), "u1"), nodata=nodata)
        with rasterio.open(path, "r+") as file:
            file.update_tags(CLASS_1="sand")
    (tmp_path / "all.vrt").write_text(
        '<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1">'
        '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename></SimpleSource>'
        "</VRTRasterBand></VRTDataset>"
    )
    assert write_polygons(tmp_path / "all.vrt", tmp_path / "gpkg.gpkg") == [("sand", 1, 1, 64)]
    with pytest.raises(InputError, match="not a label raster"):
        write_polygons(tmp_path / "shares.tif", tmp_path / "map.gpkg")


@given(st.integers(0, 10_000), st.integers(1, 14), st.sampled_from([2, 5, 20, 1000]))
def test_sieving_in_strips_leaves_no_small_region_and_changes_no_large_one(seed, rows, least):
    from skimage.measure import label

    labels = np.random.default_rng(seed).choice(4, (13, 17), p=[0.1, 0.5, 0.2, 0.2]).astype("u1")
    strips = [(labels[at : at + rows], 1.0) for at in range(0, 13, rows)]
    found = np.vstack(list(sieve(lambda: strips, least)))

    def sizes(values):
        regions = label(values, connectivity=1)
        return np.bincount(regions.ravel())[regions]

    np.testing.assert_array_equal(found > 0, labels > 0)
    np.testing.assert_array_equal(found[sizes(labels) >= least], labels[sizes(labels) >= least])
    assert (sizes(found) >= np.minimum(least, sizes(labels > 0)))[labels > 0].all()


@pytest.mark.parametrize("rows", [1, 2, 6])
def test_a_small_region_goes_along_its_longest_border(rows):
    labels = np.repeat([1, 2], 3)[:, None].repeat(8, axis=1).astype("u1")
    labels[2, 1:3], labels[3:5, 5:7], labels[2, 6] = 3, 3, 3
    strips = [(labels[at : at + rows], 1.0) for at in range(0, 6, rows)]
    found = np.vstack(list(sieve(lambda: strips, 6)))
    assert (found[2, 1], found[2, 6]) == (1, 2)


def test_a_folder_of_sheets_gives_the_polygons_of_its_mosaic(tmp_path, rng):
    labels = 1 + ndimage.gaussian_filter(rng.random((3, 60, 90)), (0, 3, 3)).argmax(axis=0)
    (tmp_path / "sheets").mkdir()
    for left, right in (40, 90), (0, 50):
        sheet = labels[:, left:right].astype("u1")
        write(tmp_path / "sheets" / f"{right}.tif", sheet, transform=grid(500_000 + left / 2))
    whole, out = write(tmp_path / "whole.tif", labels.astype("u1")), tmp_path / "done!" / "a;b.gpkg"
    expected = write_polygons(whole, tmp_path / "whole.gpkg", min_area=3)
    assert write_polygons(tmp_path / "sheets", out, min_area=3) == expected
    found = geopandas.read_file(out.rename(tmp_path / "a.gpkg"))
    assert found.geom_equals(geopandas.read_file(tmp_path / "whole.gpkg")).all()


def test_a_polygon_too_large_for_the_memory_is_refused(cli, tmp_path):
    labels = np.ones((200, 200), "u1")
    labels[1::2, 1::2] = 2
    words = "texture", "polygons", write(tmp_path / "a.tif", labels), "-o", tmp_path / "a.gpkg"
    assert "a larger --min-area, or more --memory" in cli(*words, "--memory", "1MB", ok=False).err
    assert not (tmp_path / "a.gpkg").exists()
    cli(*words, "--memory", "1MB", "--min-area", 1)
