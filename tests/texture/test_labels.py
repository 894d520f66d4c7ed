"""Class files, masks, polygons and folders of samples."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box
from gpucomp.geo.classes import Classes
from gpucomp.geo.surveys import Labelling, labelled
from tests.texture.scenes import COLOURS, NAMES, PALETTE, grid, scene, write

pytest.importorskip("rasterio")

IMAGE = np.zeros((40, 60), np.uint8)
ROOFS = Classes(("roof", "forêt"), (((255, 0, 0),), (2,)))


def numbers(images, labels, **labelling):
    data = labelled(images, labels, Labelling(**labelling))
    raster, truth = data.pairs[0]
    with truth.opened() as read:
        full, box = read(Box.whole(raster.shape), 1), Box(8, 4, 39, 58)
        np.testing.assert_array_equal(read(box, 4), full[10:39:4, 6:58:4])
    return data.classes.names, full


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", '{"roof": "#FF0000", "forêt": 2}'),
        ("c.json", '\ufeff{\r\n\t" roof": [255, 0, 0],\r\n\t"fore\u0302t": "2"\r\n}\r\n'),
        ("c.json", '{"#f00": "roof", "2": "forêt"}'),
        ("c.txt", '{"roof": "rgb(255, 0, 0)", "forêt": [2.0]}'),
        ("c.csv", "\ufeffname,value\r\nroof,#ff0000\r\n\r\nforêt,2\r\n"),
        ("c.csv", "My classes\nClass;R;G;B\nroof;255;0;0\nforêt;2;;\n;;;\n"),
        ("c.csv", 'roof,"255,0,0"\nforêt, 2'),
        ("c.csv", "name,value,remark\nroof,#ff0000,tiles and slate\nforêt,2,\n"),
        ("c.tsv", "value\tname\nff0000\troof\n2\tforêt\n"),
    ],
)
def test_class_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert Classes.of(tmp_path / name) == ROOFS == Classes.of(ROOFS.to_json())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1,\n"b": 2,}', "line 2: not valid JSON"),
        ('{"a": 1, "b": 2, "a": 3}', "name 'a' is given twice"),
        ('{"a": 1, "b": 1}', "value 1 is given twice"),
        ('{"a": 1, "b": "reddish"}', "class 'b': 'reddish' is not"),
        ('{"a": 1, "b": [1, 2, 300]}', "class 'b'"),
        ("{}", "give 2 to 64"),
        ('{"a\\u0000": 1}', "not text"),
        ("[1, 2]", "map each name"),
        ("a,1\nb\n", "line 2: write a name and its value"),
    ],
)
def test_bad_class_files(tmp_path, text, cause):
    (tmp_path / "classes").write_text(text)
    with pytest.raises(InputError, match=cause):
        Classes.of(tmp_path / "classes")


@pytest.mark.parametrize(
    "kind", ["RGB", "RGBA", "P", "indices", "L", "16-bit", "float", "grey RGB"]
)
def test_every_kind_of_mask(tmp_path, rng, kind):
    truth, path = rng.integers(4, size=IMAGE.shape, dtype=np.uint8), tmp_path / "mask.png"
    classes = COLOURS if kind in ("RGB", "RGBA", "P") else NAMES
    if kind in ("P", "indices"):
        indexed = Image.fromarray(truth)
        indexed.putpalette(PALETTE.tobytes())
        indexed.save(path)
    elif kind == "RGBA":  # A painted layer, clear where it is unlabelled.
        painted = np.dstack([PALETTE[np.maximum(truth, 1)], (truth > 0) * np.uint8(255)])
        Image.fromarray(painted).save(path)
    elif kind in ("16-bit", "float"):
        write(path, truth.astype("u2" if kind == "16-bit" else "f4"), nodata=3 * (kind == "float"))
    else:
        forms = {"RGB": PALETTE[truth], "L": truth, "grey RGB": np.dstack([truth] * 3)}
        Image.fromarray(forms[kind]).save(path)
    np.testing.assert_array_equal(numbers(IMAGE, path, classes=classes)[1], truth)


def test_without_classes_zero_is_unlabelled_unless_the_mask_is_binary(rng):
    truth = rng.integers(3, size=IMAGE.shape)
    names, found = numbers(IMAGE, 10 * truth)
    assert names == ("10", "20")
    np.testing.assert_array_equal(found, truth)
    names, found = numbers(IMAGE, truth == 1)
    assert names == ("0", "1")
    np.testing.assert_array_equal(found, 1 + (truth == 1))


def test_the_rest_of_a_mask_can_be_a_class(rng):
    truth = rng.integers(3, size=IMAGE.shape)
    names, found = numbers(IMAGE, 10 * truth, classes={"roof": 20}, background="rest")
    assert names == ("roof", "rest")
    np.testing.assert_array_equal(found, 2 - (truth == 2))


def test_masks_that_do_not_fit(tmp_path, rng):
    image = write(tmp_path / "image.tif", IMAGE)
    with pytest.raises(InputError, match=r"is 59 × 40, but .*image.tif is 60 × 40"):
        numbers(image, IMAGE[:, 1:])
    with pytest.raises(InputError, match="elsewhere on the map"):
        numbers(image, write(tmp_path / "mask.tif", IMAGE, transform=grid(500_010)))
    with pytest.raises(InputError, match="over 64 different values"):
        numbers(image, rng.integers(256, size=IMAGE.shape))
    with pytest.raises(InputError, match="up to 99,999, not 100000"):
        numbers(image, rng.integers(2, size=IMAGE.shape) * 100_000)
    with pytest.raises(InputError, match="one band of values"):
        numbers(image, np.dstack([IMAGE] * 5))
    with pytest.raises(InputError, match="read from GeoJSON"):
        numbers(image, tmp_path / "areas.gpkg")
    with pytest.raises(InputError, match="move the bands last"):
        numbers(np.stack([IMAGE] * 3), IMAGE)


@pytest.mark.parametrize("value", [1, 255])
def test_true_is_one_and_also_white(rng, value):
    marked = rng.random(IMAGE.shape) < 0.5
    for mask in marked, Image.fromarray(marked):
        found = numbers(IMAGE, mask, classes={"no": 0, "yes": value})[1]
        np.testing.assert_array_equal(found, 1 + marked)


def test_colours_in_16_bits(tmp_path, rng):
    truth = rng.integers(4, size=IMAGE.shape)
    for scale in 1, 257:
        mask = write(tmp_path / "mask.tif", PALETTE[truth] * np.uint16(scale))
        np.testing.assert_array_equal(numbers(IMAGE, mask, classes=COLOURS)[1], truth)


def test_masks_saved_as_jpeg(tmp_path):
    truth, path = scene(200)[1], tmp_path / "mask.jpg"
    Image.fromarray(PALETTE[truth]).save(path)
    tiff = write(tmp_path / "mask.tif", PALETTE[truth], compress="jpeg", photometric="ycbcr")
    with Image.open(path) as opened:
        for mask in path, tiff, opened:
            found = numbers(truth, mask, classes=COLOURS)[1]
            assert (found == truth).mean() > 0.9
            np.testing.assert_array_equal(found[found > 0], truth[found > 0])
    Image.fromarray((truth == 1) * np.uint8(255)).save(path)
    found = numbers(truth, path, classes={"furrows": 255}, background="rest")[1]
    assert (found == 2 - (truth == 1)).mean() > 0.995
    with pytest.raises(InputError, match=r"JPEG has blurred .* `classes`"):
        numbers(truth, path)
    with pytest.raises(InputError, match="save the mask as PNG"):
        numbers(truth, path, classes=NAMES)


def test_masks_are_matched_by_name(tmp_path, caplog):
    for name in "images/a.JPG images/b.png images/c.png masks/b_mask.png masks/A.png".split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(IMAGE).save(tmp_path / name)
    for name in "images/README.md", "images/Thumbs.db", "masks/.DS_Store", "masks/A.png.aux.xml":
        (tmp_path / name).write_text("clutter")
    data = labelled(tmp_path / "images", tmp_path / "masks", Labelling(NAMES))
    pairs = [(raster.files[0].name, mask.raster.files[0].name) for raster, mask in data.pairs]
    assert pairs == [("a.JPG", "A.png"), ("b.png", "b_mask.png")]
    assert "left out 1 images that have no mask" in caplog.text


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
    with pytest.raises(InputError, match="Give `field` use"):
        numbers(IMAGE, areas(*uses))
    with pytest.raises(InputError, match="no property 'kind'; it has use, id"):
        numbers(IMAGE, areas(*uses), field="kind")


def test_polygons_off_the_raster(tmp_path):
    areas = polygons(tmp_path / "areas.geojson", lambda x, y: (14 + x / 1e5, 40 + y / 1e5))
    with pytest.raises(InputError, match=r"areas.geojson: its polygons all lie outside .*image"):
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
    assert (found[20, 22], found[20, 12]) == (1, 2)


def test_points_with_one_coordinate(tmp_path):
    with pytest.raises(InputError, match="no polygons here"):
        numbers(IMAGE, drawn(tmp_path / "areas.geojson", road=[[1], [2], [3]]))
