"""Label rasters as polygons."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpucomp import InputError, write_polygons
from gpucomp.geo import boxes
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


def test_small_patches_go_to_their_neighbours(cli, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(boxes, "_STRIP_PIXELS", 2000)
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
