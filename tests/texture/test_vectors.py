"""Polygons, lines and points, in every format, and the classes that they mark."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelling, labelled
from gpucomp.texture.training.cell_size import warn_of_small_features
from tests.texture.scenes import NAMES, frame, grid, write
from tests.texture.test_labels import IMAGE, numbers

shapely = pytest.importorskip("shapely")
geopandas = pytest.importorskip("geopandas")


def square(top, left, bottom, right, place):
    corners = (left, top), (right, top), (right, bottom), (left, bottom), (left, top)
    return [[*place(x, y), 0.0] for x, y in corners]


def polygons(path, place, properties=({"class": "roof"}, {"class": "tree"}), **members):
    """A roof with a hole, and then a larger area of trees around it."""
    roof = {
        "type": "Polygon",
        "coordinates": [square(4, 8, 20, 30, place), square(8, 12, 12, 16, place)],
    }
    trees = {"type": "MultiPolygon", "coordinates": [[square(-5, -5, 30, 50, place)]]}
    shapes = [*zip((roof, trees), properties, strict=False), (None, None)]
    features = [{"type": "Feature", "geometry": g, "properties": p} for g, p in shapes]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return path


def expected_areas():
    expected = np.zeros_like(IMAGE)
    expected[:30, :50], expected[4:20, 8:30], expected[8:12, 12:16] = 2, 1, 2
    return expected


@pytest.mark.parametrize("crs", [None, "own", "pixels", "urn:ogc:def:crs:EPSG::3857", "EPSG:4326"])
def test_polygons_in_any_system(tmp_path, crs):
    from rasterio.warp import transform

    def place(x, y):
        east, north = grid().c + x / 2, grid().f - y / 2
        if crs in ("own", "pixels"):
            return (x, y) if crs == "pixels" else (east, north)
        return np.ravel(transform("EPSG:32633", crs or "EPSG:4326", [east], [north]))

    named = {"crs": {"type": "name", "properties": {"name": crs}}} if ":" in str(crs) else {}
    image = IMAGE if crs == "pixels" else write(tmp_path / "image.tif", IMAGE)
    names, found = numbers(image, polygons(tmp_path / "areas.geojson", place, **named))
    assert names == ("roof", "tree")
    np.testing.assert_array_equal(found, expected_areas())


def test_the_classes_of_polygons(tmp_path):
    def areas(*properties):
        return polygons(tmp_path / "roofs.geojson", lambda x, y: (x, y), properties)

    expected, uses = expected_areas(), ({"use": "a", "id": 1}, {"use": "b", "id": 2.0})
    for labelling in {"field": "use"}, {"classes": ["a", "b"]}, {"classes": NAMES, "field": "id"}:
        np.testing.assert_array_equal(numbers(IMAGE, areas(*uses), **labelling)[1], expected)
    names, found = numbers(IMAGE, areas(*uses), field="use", background="rest")
    assert names == ("a", "b", "rest")
    np.testing.assert_array_equal(found, np.where(expected, expected, 3))
    names, found = numbers(IMAGE, areas({"building": "yes"}))
    assert names == ("building", "background")
    np.testing.assert_array_equal(found, 2 - (expected == 1))
    found = numbers(IMAGE, areas({}), classes={"background": 0, "roof": 1})[1]
    np.testing.assert_array_equal(found, 1 + (expected == 1))
    with pytest.raises(InputError, match=r"Give `field` one of use \(a, b\), id \(1, 2\)"):
        numbers(IMAGE, areas(*uses))
    with pytest.raises(InputError, match="no field 'kind'; it has use, id"):
        numbers(IMAGE, areas(*uses), field="kind")


def test_polygons_off_the_raster(tmp_path):
    areas = polygons(tmp_path / "areas.geojson", lambda x, y: (14 + x / 1e5, 40 + y / 1e5))
    with pytest.raises(InputError, match=r"areas.geojson: its features all lie outside .*image"):
        numbers(write(tmp_path / "image.tif", IMAGE), areas)


def drawn(path, **rings):
    shapes = {name: {"type": "Polygon", "coordinates": [ring]} for name, ring in rings.items()}
    features = [
        {"type": "Feature", "geometry": shape, "properties": {"class": name}}
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize(("crs", "left"), [("EPSG:32633", 500_000), ("EPSG:32660", 716_690)])
@pytest.mark.parametrize("turns", [0, -1])
def test_polygons_on_the_far_side_of_the_world_are_passed_over(tmp_path, crs, left, turns):
    """The second raster lies across the 180th meridian."""
    from rasterio.warp import transform

    def place(x, y):
        east, north = np.ravel(transform(crs, "EPSG:4326", [left + x / 2], [grid().f - y / 2]))
        return east % 360 + 360 * turns, north

    far = square(0, 0, 1, 1, lambda x, y: (x + (place(0, 0)[0] + 90) % 360, y))
    areas = drawn(tmp_path / "areas.geojson", far=far, near=square(4, 8, 20, 50, place))
    expected = np.zeros_like(IMAGE)
    expected[4:20, 8:50] = 2
    image = write(tmp_path / "image.tif", IMAGE, crs=crs, transform=grid(left))
    np.testing.assert_array_equal(numbers(image, areas)[1], expected)


def test_a_road_wins_over_the_field_that_it_crosses(tmp_path):
    road, field = [(0, 0), (4, 0), (44, 40), (40, 40)], [(10, 10), (30, 10), (30, 30), (10, 30)]
    found = numbers(IMAGE, drawn(tmp_path / "areas.geojson", road=road, field=field))[1]
    assert (found[20, 22], found[20, 12]) == (2, 1)


def test_points_with_one_coordinate(tmp_path):
    with pytest.raises(InputError, match="no polygons, lines or points here"):
        numbers(IMAGE, drawn(tmp_path / "areas.geojson", road=[[1], [2], [3]]))


SHAPES = [shapely.LineString([(0, 30), (60, 30)]), shapely.Point(50, 10), shapely.box(4, 4, 20, 20)]
KINDS = ["road", "tree", "field"]


def check_marks(found):
    assert (found[4:20, 4:20] == 1).all()
    assert (found[27:33] == 2).all()
    assert found[10, 50] == found[5, 50] == 3
    assert np.bincount(found.ravel())[1:] == pytest.approx([256, 360, 124], abs=3)


@pytest.mark.parametrize("form", ["gpkg", "kml", "geojson", "fgb", "frame", "layers", "placemarks"])
def test_polygons_lines_and_points_in_any_format(tmp_path, form):
    areas, given = frame(SHAPES, Class=KINDS).to_crs(4326), tmp_path / f"areas.{form}"
    if form == "frame":
        given = areas
    elif form == "layers":
        given = tmp_path / "areas.gpkg"
        for at, kind in enumerate(KINDS):
            areas[["geometry"]][at : at + 1].to_file(given, layer=kind)
    elif form == "placemarks":
        given = tmp_path / "areas.kml"
        areas.rename(columns={"Class": "Name"}).to_file(given, driver="KML")
    else:
        areas.to_file(given, driver="KML" if form == "kml" else None)
    names, found = numbers(write(tmp_path / "image.tif", IMAGE), given)
    assert names == ("field", "road", "tree")
    check_marks(found)


def test_a_shapefile_for_each_class(tmp_path):
    (tmp_path / "labels").mkdir()
    files = [tmp_path / "labels" / f"{kind}.shp" for kind in KINDS]
    for shape, file in zip(SHAPES, files, strict=True):
        frame([shape, shape], id=[1, 2]).to_file(file)
    for given in files, tmp_path / "labels":
        check_marks(numbers(write(tmp_path / "image.tif", IMAGE), given)[1])


def test_codes_under_an_unknown_field_are_asked_about_and_then_kept(tmp_path):
    image, areas = write(tmp_path / "image.tif", IMAGE), frame(SHAPES, kod=[30, 200, 4])
    with pytest.raises(InputError, match=r"one of kod \(30, 200, 4\)"):
        labelled(image, areas, Labelling())
    assert labelled(image, areas, Labelling(field="kod")).classes.labels == (4, 30, 200)
    check_marks(numbers(image, areas, field="kod")[1])


def test_every_feature_that_is_left_out_is_told_of(tmp_path, caplog):
    shapes = [*SHAPES, shapely.Point(999, 0), shapely.Point(1, 1), shapely.Point(2, 2), None]
    areas = frame(
        [*shapes, shapely.box(3, 3, 5, 5)], label=[*KINDS, "tree", "tre", None, "tree", "tree"]
    )
    warn_of_small_features(
        labelled(write(tmp_path / "image.tif", IMAGE), areas, Labelling(KINDS)), 4
    )
    for words in "1 of 'tre'", "1 features whose class", "1 features lie outside", "no shape":
        assert words in caplog.text
    assert "1 features are under 4 × 4 pixels" in caplog.text


BOXES = [shapely.box(10 * at, 0, 10 * at + 8, 8) for at in range(4)]


def names_of(tmp_path, labels, **labelling):
    return numbers(write(tmp_path / "image.tif", IMAGE), labels, **labelling)[0]


def test_classes_as_people_type_them(tmp_path):
    areas = frame(BOXES, label=["roof", "Tree", "Roof ", "roof"], notes=[np.ones(2)] * 4)
    assert names_of(tmp_path, areas) == ("roof", "Tree")
    assert names_of(tmp_path, [areas, frame(BOXES, kind="Tree")]) == ("roof", "Tree")
    image, areas = tmp_path / "image.tif", frame(BOXES, label=["01", "02", "10", "10"])
    assert labelled(image, areas, Labelling()).classes.labels == (1, 2, 10)


@pytest.mark.parametrize(("columns", "background"), [({}, "rest"), ({"checked": "yes"}, None)])
def test_classes_under_an_unknown_field_never_merge(tmp_path, columns, background):
    areas = frame(BOXES, kind=[*KINDS, "road"], **columns)
    with pytest.raises(InputError, match="which field holds the class"):
        names_of(tmp_path, areas, background=background)
    assert names_of(tmp_path, areas, field="layer", background="rest") == ("area", "rest")


def test_placemarks_that_were_never_named(tmp_path):
    files = [tmp_path / "roof.kml", tmp_path / "tree.kml"]
    for file in files:
        frame(BOXES, Name="Untitled Polygon").to_file(file, driver="KML")
    assert names_of(tmp_path, files) == ("roof", "tree")
    for layer in "roof", "tree":  # As a KML file's folders are read.
        frame(BOXES, Name=["church", *"xxx"]).to_file(tmp_path / "both.gpkg", layer=layer)
    with pytest.raises(InputError, match="which field holds the class"):
        names_of(tmp_path, tmp_path / "both.gpkg")


def test_vectors_in_a_folder_of_masks_count_only_if_named(tmp_path, caplog):
    (tmp_path / "labels").mkdir()
    write(tmp_path / "labels" / "image.tif", IMAGE + 1)
    frame(BOXES, label="trees").to_file(tmp_path / "labels" / "more.gpkg")
    (tmp_path / "labels" / "Classes.JSON").write_text("{}")
    image, folder = write(tmp_path / "image.tif", IMAGE), tmp_path / "labels"
    _, found = numbers(image, [folder, folder / "more.gpkg"], classes=NAMES)
    assert (found == 2).sum() == 4 * 64
    assert "left out" not in caplog.text
    _, found = numbers(image, folder, classes=NAMES)
    assert (found == 1).all()
    assert caplog.text.count("left out") == caplog.text.count("more.gpkg: left out") == 1


def test_a_zipped_shapefile_is_refused_by_name(tmp_path):
    frame(BOXES, label="trees").to_file(tmp_path / "areas.shp.zip", driver="ESRI Shapefile")
    with pytest.raises(InputError, match=r"areas\.shp\.zip: unpack it"):
        names_of(tmp_path, tmp_path / "areas.shp.zip")


def test_names_of_one_number_are_not_codes():
    assert Classes.named(["01", "1", "7"]).labels == (1, 2, 3)


def test_as_many_files_as_images_still_go_by_their_image_field(tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path in paths:
        Image.fromarray(IMAGE).save(path)
    layers = [
        geopandas.GeoDataFrame({"class": list("xyxy"), "image": name}, geometry=BOXES)
        for name in "ba"
    ]
    assert len(labelled(paths, layers, Labelling()).pairs) == 2


def test_features_in_pixels_name_their_image_and_go_over_masks(tmp_path):
    for name in "images/a.png", "images/b.png", "masks/a.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(IMAGE + 1).save(tmp_path / name)
    shapes = [shapely.box(0, -10, 10, 0), shapely.box(0, -20, 20, 0)]  # As QGIS counts rows.
    areas = geopandas.GeoDataFrame({"class": "trees", "image": ["a.png", "b"]}, geometry=shapes)
    data = labelled(tmp_path / "images", [tmp_path / "masks", areas], Labelling(NAMES))
    counts = []
    for _, truth in data.pairs:
        with truth.opened() as read:
            counts.append(np.bincount(read(Box.whole(IMAGE.shape), 1).ravel()).tolist())
    assert counts == [[0, 2300, 100], [2000, 0, 400]]


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "kml", "geojson"])
def test_a_file_of_another_format_is_not_opened(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("<OGRVRTDataSource><kml/></OGRVRTDataSource>")
    with pytest.raises(InputError, match="not"):
        numbers(IMAGE, tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "kml", "fgb", "geojson"])
def test_paths_that_look_like_urls(tmp_path, suffix):
    (tmp_path / "done!").mkdir()
    frame(BOXES[:3], Class=KINDS).to_file(
        tmp_path / f"a.{suffix}", "KML" if suffix == "kml" else None
    )
    for file in tmp_path.glob("a.*"):
        file.rename(tmp_path / "done!" / f"v1;final!{file.suffix}")
    image = write(tmp_path / "done!" / "a;b!.tif", IMAGE)
    found = numbers(image, tmp_path / "done!" / f"v1;final!.{suffix}")[1]
    assert found[4, [4, 14, 24]].tolist() == [2, 3, 1]


def test_the_encoding_of_a_shapefile(tmp_path, caplog):
    file, code_page, names = tmp_path / "a.shp", tmp_path / "a.cpg", ("les", "řeka")
    frame(BOXES[:2], label=names).to_file(file, encoding="UTF-8")
    code_page.unlink()
    assert names_of(tmp_path, file) == names
    frame(BOXES[:2], label=names).to_file(file, encoding="cp1250")
    code_page.write_text("UTF-8")
    with pytest.raises(InputError, match=r"a.shp: its text is not in utf-8; .* \.cpg file"):
        names_of(tmp_path, file)
    code_page.write_text("1250")
    assert (names_of(tmp_path, file), caplog.text) == (names, "")
    code_page.unlink()
    names_of(tmp_path, file)
    assert "its text is read as Latin-1" in caplog.text
