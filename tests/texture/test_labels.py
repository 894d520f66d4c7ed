"""Class files, masks, polygons and folders of samples."""

import numpy as np
import pytest
from PIL import Image

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelling, labelled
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
    assert "1 images have no mask" in caplog.text


def indexed(path, values, colours):
    mask = Image.fromarray(values.astype(np.uint8))
    mask.putpalette(np.ravel(colours).tolist())
    mask.save(path)
    return path


def test_the_indices_of_a_palette_are_the_codes(tmp_path, rng):
    truth, colours = (
        rng.choice([0, 1, 3], IMAGE.shape),
        [(0, 0, 0), (128, 0, 0), (9, 9, 9), (0, 128, 0)],
    )
    mask = indexed(tmp_path / "mask.png", truth, colours)
    classes = labelled(IMAGE, mask, Labelling()).classes
    assert (classes.labels, classes.colours()) == ((1, 3), [(128, 0, 0), (0, 128, 0)])
    np.testing.assert_array_equal(numbers(IMAGE, mask)[1], truth.clip(0, 2))


def test_palettes_that_disagree_go_by_their_colours(tmp_path, rng):
    truth = rng.integers(3, size=IMAGE.shape)
    one = indexed(tmp_path / "a.png", truth, PALETTE[:3])
    other = indexed(tmp_path / "b.png", 2 - truth, PALETTE[2::-1])
    found = [numbers([IMAGE] * 2, masks)[1] for masks in ([one, other], [other, one])]
    np.testing.assert_array_equal(*found)
