"""Tiles, output files, resuming and clusters."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gpucomp import TextureSegmenter
from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint
from gpucomp.geo.boxes import Box
from gpucomp.geo.maps.label_rasters import LabelWriter
from gpucomp.geo.rasters import Raster
from gpucomp.io.images import decoding
from gpucomp.texture.recognition import features, recognizers
from tests.texture.scenes import NAMES, PALETTE, frame, grid, read, scene, write, write_survey

rasterio = pytest.importorskip("rasterio")
shapely = pytest.importorskip("shapely")

SMALL = "--memory", "1MB"  # Tiles of 256 pixels.


@pytest.fixture(scope="module")
def image():
    """Its no-data is black, and ends off the grid of cells."""
    pixels = scene(790, seed=3, pieces=40)[0][:701]
    pixels[:300, 430:], pixels[np.random.default_rng(0).random(pixels.shape[:2]) < 0.01] = 0, 0
    return pixels


@pytest.fixture(scope="module")
def expected(segmenter, image):
    return np.stack(segmenter.predict(np.ma.masked_equal(image, 0), confidence=True))


@pytest.fixture
def source(tmp_path, image):
    return write(tmp_path / "ortho.tif", image, nodata=0, tiled=True)


@pytest.mark.parametrize("name", ["pooled", "few labels", "paper", "correlation"])
def test_scores_do_not_depend_on_the_tile_to_the_last_bit(rng, name, few):
    model = few.model_
    if name != "few labels":
        model = TextureSegmenter(recognizer=name, fractal=True).fit(*scene(96)).model_
    pixels = rng.integers(256, size=(701, 790, 3), dtype=np.uint8)
    holes = (rng.random((30, 33)) < 0.4).repeat(24, axis=0).repeat(24, axis=1)[:701, :790]
    raster = Raster.of(np.ma.array(pixels, mask=np.dstack([holes] * 3)))
    ready = recognizers.recognizer(model, Backend())

    def scores(box, cells=None):
        return ready.probabilities(model.radiometry.tile(raster.read(box)), cells)

    whole, shape = scores(Box.whole(raster.shape)), raster.shape
    for box in Box(320, 320, 384, 448), Box(512, 512, *shape):
        outer = box.grown(features.HALO, shape)
        # With the cells one beyond the box, which its edge pixels also read.
        cells, own = (Box(*(-(-edge // 4) for edge in b)) for b in (box.grown(4, shape), outer))
        found = scores(outer, cells.moved(-own.top, -own.left))
        np.testing.assert_array_equal(found, whole[:, *cells.within(Box.whole(whole.shape[1:]))])


def test_labels_reach_the_edges_and_leave_no_data(image, expected):
    np.testing.assert_array_equal(expected[0] > 0, image[..., 0] > 0)
    assert expected[1][expected[0] > 0].min() >= 33


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (17, 2)])
def test_tiny_images(segmenter, image, shape):
    labels = segmenter.predict(image[-shape[0] :, : shape[1]])
    assert labels.shape == shape
    assert set(labels.ravel()) <= {1, 2, 3, segmenter.unknown_label_}


@pytest.mark.parametrize("tiled", [True, False])
def test_a_geotiff_opens_in_place(cli, model, tmp_path, image, expected, tiled):
    source = write(tmp_path / "ortho.tif", image, nodata=0, tiled=tiled, compress="lzw")
    out, preview = tmp_path / "new" / "labels.tif", tmp_path / "preview.png"
    options = "--confidence", "--preview", preview, "--json", *SMALL
    summary = json.loads(cli("texture", "segment", model, source, "-o", out, *options).out)
    with rasterio.open(out) as file:
        np.testing.assert_array_equal(file.read(), expected)
        assert (file.crs, file.transform, file.nodata) == ("EPSG:32633", grid(), 0)
        assert (file.block_shapes[0], file.compression.name) == ((256, 256), "deflate")
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4])
        assert [role.name for role in file.colorinterp] == ["palette", "undefined"]
        assert file.colormap(1)[2] == (0, 200, 0, 255)
        assert [file.tags()[f"CLASS_{number}"] for number in (1, 2, 3)] == list(NAMES)
    for level in 0, 1:
        with rasterio.open(out, overview_level=level) as file:
            np.testing.assert_array_equal(file.read(), expected[:, :: 2 << level, :: 2 << level])
    assert summary["images"][0]["pixels"] == [*np.bincount(expected[0].ravel()), 0]
    assert "<Category>trees</Category>" in (out.parent / "labels.tif.aux.xml").read_text()
    assert len(list(out.parent.iterdir())) == 2
    picture = np.asarray(Image.open(preview))
    tinted, legend = picture[: len(image)][expected[0] == 1], picture[len(image) :]
    assert all((legend == colour).all(axis=2).any() for colour in PALETTE[1:])
    np.testing.assert_allclose(tinted, 0.55 * image[expected[0] == 1] + (114.75, 0, 0), atol=1)


def test_a_png_has_the_same_labels_and_place(cli, model, source, tmp_path, expected):
    cli("texture", "segment", model, source, "-o", tmp_path / "labels.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "labels.png"), expected[0])
    with rasterio.open(tmp_path / "labels.png") as file:
        assert (file.crs, file.transform, file.tags()["CLASS_3"]) == ("EPSG:32633", grid(), "sand")


def test_an_untidy_folder(cli, model, segmenter, tmp_path):
    folder, out = tmp_path / "survey", tmp_path / "out"
    (folder / "north").mkdir(parents=True)
    images = {"a, é": scene(70)[0], "north/b": scene(90)[0]}
    for stem, pixels in images.items():
        Image.fromarray(pixels).save(folder / f"{stem}.PNG")
    (folder / "cut.png").write_bytes((folder / "a, é.PNG").read_bytes()[:3000])
    for name in "empty.tif", "README.md", ".DS_Store":
        (folder / name).touch()
    assert (
        "empty.tif" in cli("texture", "segment", model, folder, "-o", out, "--strict", ok=False).err
    )
    said = cli("texture", "segment", model, folder, "-o", out).err
    assert "cut.png" in said
    assert "skipped 2 of 4 files" in said
    assert sorted(path.name for path in out.rglob("*")) == ["a, é.tif", "b.tif", "north"]
    for stem, pixels in images.items():
        np.testing.assert_array_equal(read(out / f"{stem}.tif")[0], segmenter.predict(pixels))


@pytest.mark.parametrize(("memory", "decodings"), [("1GB", 3), ("1MB", 5)])
def test_photographs_are_decoded_once_if_they_fit(
    cli, model, tmp_path, monkeypatch, memory, decodings
):
    (tmp_path / "in").mkdir()
    for name in "abc":
        Image.fromarray(scene(200)[0]).save(tmp_path / "in" / f"{name}.jpg")
    paths, decode = [], decoding.decode
    monkeypatch.setattr(
        decoding, "decode", lambda path, **how: paths.append(path) or decode(path, **how)
    )
    cli("texture", "segment", model, tmp_path / "in", "-o", tmp_path / "out", "--memory", memory)
    assert len(paths) == decodings
    np.testing.assert_array_equal(
        read(tmp_path / "out" / "a.tif"), read(tmp_path / "out" / "c.tif")
    )


def test_bad_input_leaves_the_earlier_output(cli, model, source, tmp_path, image):
    out, cut, damaged = tmp_path / "out.tif", tmp_path / "cut.tif", tmp_path / "damaged.model"
    cli("texture", "segment", model, write(cut, image[400:440, :40]), "-o", out)
    earlier = out.read_bytes()
    cut.write_bytes(source.read_bytes()[:-200_000])
    damaged.write_bytes(model.read_bytes()[:-9])
    grey, deep = (
        write(tmp_path / "1.tif", image[..., 0]),
        write(tmp_path / "2.tif", image.astype("u2")),
    )
    before = sorted(tmp_path.iterdir())
    for args, cause in [
        ((model, grey, "-o", out), "1.tif: it has 1 band(s), but the model was learnt on 3"),
        ((model, deep, "-o", out), "2.tif: its pixels are 16-bit"),
        ((model, cut, "-o", out, *SMALL), "cut.tif: damaged image"),
        ((model, tmp_path / "gone.tif", "-o", out), "gone.tif: no such file"),
        ((damaged, source, "-o", out), "damaged.model: this texture model is damaged"),
        ((model, source, "-o", source), "one of the inputs"),
        ((model, source, "-o", tmp_path), "one of the inputs"),
        ((model, source, source, "-o", out), "need a folder"),
        ((model, source, source, "-o", tmp_path / "both"), "two outputs clash"),
        ((model, source, "-o", tmp_path / "a.jpg"), "must end in .tif"),
        ((model, source, "-o", tmp_path / "a.png", "--confidence"), "no room for a confidence"),
    ]:
        assert cause in cli("texture", "segment", *args, ok=False).err
    assert out.read_bytes() == earlier
    assert sorted(tmp_path.iterdir()) == before


@pytest.fixture
def fuse(monkeypatch):
    """Counts the tiles that are labelled, and raises `error` in place of number `blows`."""

    class Fuse:
        tiles, blows, error = 0, None, RuntimeError

    labels = recognizers.Recognizer.assess

    def counted(self, *args):
        Fuse.tiles += 1
        if Fuse.tiles == Fuse.blows:
            raise Fuse.error
        return labels(self, *args)

    monkeypatch.setattr(recognizers.Recognizer, "assess", counted)
    return Fuse


@pytest.mark.parametrize("changed", [False, True])
def test_resuming(segmenter, fuse, tmp_path, image, expected, changed):
    folder, out = tmp_path / "survey", tmp_path / "survey" / "out"
    folder.mkdir()
    write(folder / "a.tif", image[400:500, :100]), write(folder / "b.tif", image, nodata=0)
    small = replace(segmenter, memory="1MB", threads=1)
    small.model_, fuse.blows = segmenter.model_, 8
    with pytest.raises(RuntimeError):
        small.segment(folder, out)
    assert [path.name for path in out.glob("*.tif")] == ["a.tif"]
    fuse.tiles, fuse.blows = 0, None
    small.segment(folder, out, confidence=changed)
    assert fuse.tiles == (11 if changed else 4)  # Two of the twelve in b.tif are all no-data.
    np.testing.assert_array_equal(read(out / "b.tif"), expected[: 1 + changed])
    assert not list(out.glob(".*"))


def test_running_out_of_memory_loses_nothing(segmenter, fuse, source, tmp_path, expected):
    fuse.blows, fuse.error = 1, MemoryError
    segmenter.segment(source, tmp_path / "out.tif")
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), expected[:1])


def test_a_cluster_gives_the_local_labels(model, source, tmp_path, image, expected):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    local |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        remote = TextureSegmenter.load(model, client=client, memory="1MB")
        remote.segment(source, tmp_path / "out.tif")
        np.testing.assert_array_equal(remote.predict(np.ma.masked_equal(image, 0)), expected[0])
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), expected[:1])


def test_a_model_never_replaces_an_image(cli, tmp_path):
    write_survey(tmp_path)
    mask, earlier = tmp_path / "mask.png", (tmp_path / "mask.png").read_bytes()
    inputs = tmp_path / "ortho.tif", tmp_path / "areas.geojson"
    assert "another suffix" in cli("texture", "learn", *inputs, "-o", mask, ok=False).err
    assert mask.read_bytes() == earlier


def test_earlier_labels_among_the_images_are_not_images(cli, model, tmp_path):
    write_survey(tmp_path)
    for file in tmp_path / "mask.png", tmp_path / "clouds.tif", *tmp_path.glob("202?/*"):
        file.unlink()
    cli("texture", "segment", model, tmp_path, "-o", tmp_path / "labels")
    scores = cli("texture", "evaluate", model, tmp_path, tmp_path / "areas.geojson", "--json")
    assert json.loads(scores.out)["images"] == 1


def test_what_a_gis_made_from_the_earlier_labels_goes(segmenter, tmp_path):
    pixels, out = scene(64)[0], tmp_path / "labels.tif"
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(out, pixels[..., 0], mask=np.zeros((64, 64), bool))
    assert (tmp_path / "labels.tif.msk").exists()
    segmenter.segment(write(tmp_path / "ortho.tif", pixels), out, overwrite=True)
    with rasterio.open(out) as file:
        assert file.read_masks(1).all()


def test_a_sidecar_that_sets_no_data_makes_another_job(tmp_path):
    path = write(tmp_path / "ortho.tif", scene(64)[0])

    def identity(text):
        bands = "".join(f'<PAMRasterBand band="{n}">{text}</PAMRasterBand>' for n in (1, 2, 3))
        (tmp_path / "ortho.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
        return Raster.of(path).identity()

    assert identity("") == identity("<Description>looked at</Description>")
    assert identity("") != identity("<NoDataValue>0</NoDataValue>")


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("crs", ["EPSG:32633", None])
def test_control_points_are_kept(segmenter, tmp_path, suffix, crs):
    places = [(0, 0, 10.5, 20), (0, 64, 42, 21), (64, 0, 11, -12)]
    gcps = [rasterio.control.GroundControlPoint(*place) for place in places]
    options = {"transform": None, "gcps": gcps, "crs": crs or rasterio.CRS()}
    out = tmp_path / f"labels{suffix}"
    segmenter.segment(write(tmp_path / "scan.tif", scene(64)[0], **options), out)
    with rasterio.open(out) as file:
        assert [(p.row, p.col, p.x, p.y) for p in file.gcps[0]] == places
        assert (file.gcps[1] or None) == crs


def test_one_image_may_go_to_a_folder_and_its_preview_to_a_file(cli, model, tmp_path):
    source, out = write(tmp_path / "ortho.tif", scene(64)[0]), tmp_path / "out"
    out.mkdir()
    cli("texture", "segment", model, source, "-o", out, "--preview", out / "look.jpeg")
    assert {"ortho.tif", "look.jpeg"} < {path.name for path in out.iterdir()}
    twice = "-o", out / "a.png", "--preview", out / "a.png"
    assert "clash" in cli("texture", "segment", model, source, *twice, ok=False).err


def test_images_and_masks_are_never_replaced(cli, model, tmp_path):
    pixels, truth = scene(64)
    for folder in "2023", "2024", "masks":
        (tmp_path / folder).mkdir()
    precious = write(tmp_path / "2024" / "a.tif", pixels), tmp_path / "masks" / "a.png"
    write(tmp_path / "2023" / "a.tif", pixels)
    Image.fromarray(truth).save(precious[1])
    before = [file.read_bytes() for file in precious]
    segment, out = ("texture", "segment", model, tmp_path / "2023"), ("-o", tmp_path / "out")
    for args in [
        (*segment, "-o", tmp_path / "2024"),
        (*segment, *out, "--preview", tmp_path / "masks"),
        (*segment, *out, "--probabilities", tmp_path / "2024"),
        ("texture", "cluster", tmp_path / "2023", "-o", tmp_path / "2024"),
    ]:
        assert "no earlier result" in cli(*args, ok=False).err
    assert [file.read_bytes() for file in precious] == before
    assert not (tmp_path / "out").exists()
    for _ in range(2):
        cli(*segment, *out, "--preview", tmp_path / "out", "--probabilities", tmp_path / "shares")
    with rasterio.open(tmp_path / "out" / "a.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        file.write(3 - np.zeros_like(truth), 1)
    assert "no earlier result" in cli(*segment, *out, ok=False).err  # It was corrected by hand.
    cli(*segment, *out, "--overwrite")


def test_labels_of_the_first_release_are_earlier_results(segmenter, source, tmp_path, expected):
    out = write(tmp_path / "old.tif", np.ones((8, 8), np.uint8))
    with rasterio.open(out, "r+") as file:
        file.update_tags(CLASS_1="furrows")
    segmenter.segment(source, out)
    np.testing.assert_array_equal(read(out), expected[:1])


def test_probabilities(segmenter, source, tmp_path, image, expected):
    shares, data = segmenter.predict_proba(np.ma.masked_equal(image, 0)), expected[0] > 0
    np.testing.assert_allclose(shares.sum(axis=2), data, atol=1e-5)
    assert (shares.argmax(axis=2) + 1 == expected[0])[data].mean() > 0.9999
    np.testing.assert_allclose(100 * shares.max(axis=2), expected[1], atol=0.51)
    segmenter.segment(source, tmp_path / "out.tif", probabilities=tmp_path / "shares.tif")
    with rasterio.open(tmp_path / "shares.tif") as file:
        assert file.descriptions == NAMES
        np.testing.assert_array_equal(file.read_masks(2) > 0, data)
        np.testing.assert_allclose(file.read()[:, data], 100 * shares[data].T, atol=0.51)


def test_an_area_of_interest_and_its_hectares(cli, model, source, tmp_path, expected):
    out, aoi = tmp_path / "out.tif", tmp_path / "aoi.gpkg"
    frame([shapely.box(400, 250, 600, 350)]).to_crs(4326).to_file(aoi)
    said = cli("texture", "segment", model, source, "-o", out, "--aoi", aoi, "--json", *SMALL)
    inside = np.zeros_like(expected[0])
    inside[250:350, 400:600] = expected[0, 250:350, 400:600]
    np.testing.assert_array_equal(read(out)[0], inside)
    pixels, classes = np.bincount(inside.ravel(), minlength=5)[1:], json.loads(said.out)["classes"]
    assert [own["hectares"] for own in classes] == pytest.approx(pixels * 0.25 / 10_000)
    assert [own["share"] for own in classes] == pytest.approx(pixels / pixels.sum())
    frame([shapely.box(-90, -90, -9, -9)]).to_file(aoi)
    assert (
        "outside" in cli("texture", "segment", model, source, "-o", out, "--aoi", aoi, ok=False).err
    )


def test_the_thread_that_feeds_the_backend_writes_nothing(model, source, tmp_path, monkeypatch):
    threads = set()

    def watched(function):
        return lambda *args: (threads.add(threading.current_thread()), function(*args))[1]

    for owner, name in (Checkpoint, "save"), (LabelWriter, "labelling"):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    TextureSegmenter.load(model, memory="1MB").segment(source, tmp_path / "out.tif")
    assert threads
    assert threading.current_thread() not in threads
