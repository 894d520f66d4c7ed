"""Areas on the ellipsoid, by zone, and with margins from a stratified sample."""

import json

import numpy as np
import pytest
from scipy import ndimage

from gpucomp import InputError, measure_areas, sample_points, write_polygons
from gpucomp.geo.maps.estimators import stratified
from gpucomp.geo.maps.sampling import allocate
from tests.texture.scenes import coloured, frame, grid, read, small, write

rasterio, shapely, geopandas, pyproj = map(
    pytest.importorskip, ["rasterio", "shapely", "geopandas", "pyproj"]
)

LABELS = 1 + ndimage.gaussian_filter(
    np.random.default_rng(0).random((3, 40, 30)), (0, 2, 2)
).argmax(0)
LABELS = LABELS.astype(np.uint8)
GRIDS = {
    "Web Mercator": ("EPSG:3857", (9e4, 0, 1.1e6, 0, -9e4, 1.075e7)),
    "degrees, to the pole": ("EPSG:4326", (1, 0, 165, 0, -1, 90)),
    "sinusoidal": ("+proj=sinu +R=6371007.181", (463, 0, 9.88e6, 0, -463, 4.45e6)),
    "around the pole": ("EPSG:3413", (1e5, 0, -1.5e6, 0, -1e5, 2e6)),
    "UTM far from its zone": ("EPSG:32633", (30, 0, 1.2e6, 0, -30, 5e6)),
    "turned, in feet": ("EPSG:2263", (8, 6, 1e6, 6, -8, 2e5)),
}


def geodesic_hectares(labels, crs, transform):
    """Of each label, a pixel at a time."""
    project = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    geod, totals = pyproj.Geod(ellps="WGS84"), np.zeros(256)
    for (y, x), label in np.ndenumerate(labels):
        ring = project(*(transform @ (x + np.array([0, 1, 1, 0]), y + np.array([0, 0, 1, 1]))))
        totals[label] += abs(geod.polygon_area_perimeter(*ring)[0]) / 10_000
    return totals


def hectares(classes):
    return [own.hectares for own in classes]


@pytest.mark.parametrize("name", GRIDS)
def test_areas_and_polygons_are_those_on_the_ellipsoid(tmp_path, name):
    crs, transform = GRIDS[name][0], rasterio.Affine(*GRIDS[name][1])
    path = write(tmp_path / "a.tif", LABELS, crs=crs, transform=transform)
    found = hectares(measure_areas(path).classes)
    assert found == pytest.approx(geodesic_hectares(LABELS, crs, transform)[1:4], rel=0.002)
    polygons = write_polygons(path, tmp_path / "a.gpkg")
    assert [own.area / 10_000 for own in polygons] == pytest.approx(found)


def test_segment_gives_those_areas(placed, tmp_path):
    transform = rasterio.Affine(*GRIDS["Web Mercator"][1])
    source = write(tmp_path / "a.tif", coloured(40, 1)[0], crs="EPSG:3857", transform=transform)
    (written,) = small(placed, as_is=True).segment(source, tmp_path / "out.tif")
    expected = geodesic_hectares(read(written.output)[0], "EPSG:3857", transform)
    assert written.hectares == pytest.approx(expected[[0, 1, 2, 3, 255]], rel=0.002)


def test_ground_under_sheets_of_other_sizes_and_systems_counts_once(tmp_path):
    coarse = grid() @ rasterio.Affine.scale(2)
    write(tmp_path / "a-coarse.tif", np.full((100, 100), 2, "u1"), transform=coarse, nodata=0)
    write(tmp_path / "b-fine.tif", np.tri(100, dtype="u1"), transform=grid(500_020), nodata=0)
    assert hectares(measure_areas(tmp_path).classes) == pytest.approx([0.126, 0.874], abs=0.002)
    left, top = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(
        500_010, 5_499_940
    )
    degrees = {"crs": "EPSG:4326", "transform": rasterio.Affine(4e-6, 0, left, 0, -3e-6, top)}
    write(tmp_path / "c.tif", np.full((99, 99), 3, "u1"), nodata=0, **degrees)
    assert sum(hectares(measure_areas(tmp_path).classes)) == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize(
    ("values", "dtype", "nodata", "expected"),
    [
        ((111, 523, -9999), "f4", -9999, [111, 523]),
        ((0, 1, 2), "u1", None, [1, 2]),
        ((0, 1, 255), "u1", 255, [0, 1]),
        ((0, 1, 1), "i2", None, [0, 1]),
        ((0, 1, 1), "u1", 0, [1]),
    ],
)
def test_any_label_raster(tmp_path, values, dtype, nodata, expected):
    labels = np.array([0, *values], dtype)[LABELS]
    classes = measure_areas(write(tmp_path / "a.tif", labels, nodata=nodata)).classes
    assert [(own.label, own.pixels) for own in classes] == [
        (k, (labels == k).sum()) for k in expected
    ]


def test_a_label_raster_of_garbled_numbers_gets_a_message(tmp_path, rng):
    for values in rng.random((20, 20)), np.full((20, 20), 1e30), np.arange(400).reshape(20, 20):
        with pytest.raises(InputError, match=r"a\.tif: not a label raster"):
            measure_areas(write(tmp_path / "a.tif", values.astype("f4")))
    for step in np.nan, 0:
        path = write(tmp_path / "a.tif", LABELS, transform=rasterio.Affine(1, step, 5, 0, step, 5))
        with pytest.raises(InputError, match=r"a\.tif: damaged"):
            write_polygons(path, tmp_path / "a.gpkg")
    with rasterio.open(write(path, LABELS), "r+") as file:
        file.update_tags(CLASS_1="a", CLASS_999="b", CLASS_0="c", CLASS_99999999999999999999="d")
    assert [own.name for own in measure_areas(path).classes] == ["a", "2", "3"]


def test_zones_may_overlap_and_have_several_parts(cli, tmp_path):
    shapes = [shapely.box(-9, -9, 10, 99), shapely.box(5, 5, 25, 15), shapely.box(20, 0, 30, 40)]
    frame(shapes, Name=["=a", "b", "=a"], code=[1, 2, 3]).to_crs(4326).to_file(tmp_path / "z.gpkg")
    words = "texture", "areas", write(tmp_path / "a.tif", LABELS), "--zones", tmp_path / "z.gpkg"
    zones = json.loads(cli(*words, "--json", "-o", tmp_path / "a.csv").out)["zones"]
    parts = {"=a": np.delete(LABELS, np.s_[10:20], axis=1), "b": LABELS[5:15, 5:25]}
    for zone in zones:
        expected = np.bincount(parts.pop(zone["name"]).ravel(), minlength=4)[1:] / 40_000
        assert [own["hectares"] for own in zone["classes"]] == pytest.approx(expected)
    assert not parts
    assert "\n'=a,1,1," in (tmp_path / "a.csv").read_text()
    assert "mapped hectares in" in cli(*words, "-o", tmp_path / "a.csv").out


def test_the_worked_example_of_olofsson_and_others():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    shares, users, producers, overall = stratified(counts, np.array([2, 1.5, 32, 64.5]))
    assert 900_000 * shares.value == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert 900_000 * shares.margin == pytest.approx([6158, 3756, 15_510, 16_282], abs=1)
    assert np.round(users, 2).tolist() == [[0.88, 0.73, 0.93, 0.96], [0.07, 0.1, 0.04, 0.02]]
    assert np.round(producers.value, 2).tolist() == [0.75, 0.85, 0.93, 0.96]
    assert np.round([producers.margin[0], *overall], 2).tolist() == [0.21, 0.95, 0.02]


def test_margins_hold_the_truth_95_times_in_100(rng):
    areas, rates = (
        np.array([70.0, 22, 8]),
        np.array([[0.9, 0.07, 0.03], [0.2, 0.7, 0.1], [0.2, 0.2, 0.6]]),
    )
    counts = allocate(areas, np.full(3, 1e6), 300)
    samples = (stratified(rng.multinomial(counts, rates), areas).shares for _ in range(1000))
    held = np.mean(
        [abs(value - areas @ rates / 100) <= margin for value, margin in samples], axis=0
    )
    assert held == pytest.approx([0.95] * 3, abs=0.025)


def test_a_stratum_with_no_points_widens_every_margin():
    shares = stratified(np.array([[50, 0], [0, 0]]), np.array([9.0, 1])).shares
    assert np.ravel(shares) == pytest.approx([0.9, 0.1, 0.098, 0.098])


def test_ground_is_drawn_by_its_area_and_not_by_its_pixels(tmp_path):
    degrees = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.1, 0, 0, 0, -0.1, 90)}
    sample_points(
        write(tmp_path / "a.tif", np.ones((900, 50), "u1"), **degrees), tmp_path / "p.gpkg", 600
    )
    assert (geopandas.read_file(tmp_path / "p.gpkg").geometry.y < 30).mean() == pytest.approx(
        0.5, abs=0.06
    )


def test_from_a_sample_to_areas_with_margins(cli, tmp_path):
    labels, file = LABELS.copy(), tmp_path / "points.gpkg"
    labels[0, :3], labels[-5:] = 7, 0
    truth, path = np.roll(LABELS, 1, axis=1), write(tmp_path / "a.tif", labels, nodata=0)
    cli("texture", "sample", path, "-n", 200, "-o", file)
    points = geopandas.read_file(file)
    at = rasterio.transform.rowcol(grid(), points.geometry.x, points.geometry.y)
    assert (len(set(points.geometry)), points["class"].isna().all()) == (200, True)
    assert (labels[at] == points["stratum"]).all()
    assert (labels[at] == 7).sum() == 3
    assert "have no class yet" in cli("texture", "areas", path, file, ok=False).err

    points["class"] = truth[at].astype(str)
    points.to_crs(4326).to_file(file)
    assert "no earlier result" in cli("texture", "sample", path, "-o", file, ok=False).err
    found = json.loads(cli("texture", "areas", path, file, "--json").out)
    for own in found["classes"][:3]:
        shares = [(truth[at] == own["label"])[labels[at] == k].mean() for k in (1, 2, 3, 7)]
        expected = np.bincount(labels.ravel())[[1, 2, 3, 7]] @ shares / 40_000
        assert own["hectares"] == pytest.approx(expected)
        assert abs(expected - (truth[:-5] == own["label"]).sum() / 40_000) < 2 * own["margin"]
    assert found == measure_areas(path, points).to_json()
    assert "Overall accuracy" in cli("texture", "areas", path, file).out
    with pytest.raises(InputError, match="drawn from another map"):
        measure_areas(write(tmp_path / "b.tif", truth), points)


def test_points_as_people_fill_them_in(tmp_path, caplog):
    path = write(tmp_path / "a.tif", np.ones((10, 10), "u1"))
    with rasterio.open(path, "r+") as file:
        file.update_tags(CLASS_1="Forest")
    spots = shapely.points([1, 2, 3, 4, 5, 50], 1.5)
    points = frame(spots, label=["forest ", "1", "FOREST", "lake", None, "forest"])
    forest, lake = measure_areas(path, points).classes
    assert (forest.share, lake.share, lake.label, lake.mapped_hectares) == (0.75, 0.25, None, 0)
    for words in "1 points that lie where", "1 points with no class", "has no class 'lake'":
        assert words in caplog.text
    with pytest.raises(InputError, match="single points"):
        measure_areas(path, points.set_geometry(points.buffer(1)))
