"""Every kind of raster reads as its clean twin."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from gpucomp.errors import InputError, UnreadableError
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import Survey
from tests.texture.scenes import write

pytest.importorskip("rasterio")


@pytest.fixture
def image(rng):
    return rng.integers(1, 255, (70, 90, 3), dtype=np.uint8)


def whole(source):
    raster = Raster.of(source)
    pixels, valid = raster.read(Box.whole(raster.shape))
    assert len(pixels) == raster.count
    return np.moveaxis(pixels, 0, 2), valid


def vrt(source):
    band = (
        '<VRTRasterBand dataType="Byte" band="{0}"><SimpleSource><SourceFilename relativeToVRT="1">'
        f"{source}</SourceFilename><SourceBand>{{0}}</SourceBand></SimpleSource></VRTRasterBand>"
    )
    bands = "".join(band.format(number) for number in (1, 2, 3))
    return f'<VRTDataset rasterXSize="90" rasterYSize="70">{bands}</VRTDataset>'


@pytest.mark.parametrize(
    "layout",
    [
        {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "lzw"},
        {"blockysize": 3, "compress": "deflate"},
        {"interleave": "band", "bigtiff": "yes"},
        {"driver": "COG"},
        {"driver": "PNG"},
    ],
)
def test_boxes_with_halos_hold_the_image(tmp_path, image, layout):
    raster = Raster.of(write(tmp_path / "é, a.TIF", image, **layout))
    boxes = [box.grown(7, raster.shape) for box in grid(raster.shape, 16, 40)]
    with raster.reader() as reader:
        for box in [*boxes, boxes[0], boxes[-1]]:
            expected = image[box.within(Box.whole(image.shape))]
            np.testing.assert_array_equal(np.moveaxis(reader.read(box).pixels, 0, 2), expected)


def test_a_vrt_reads_local_sources_only(tmp_path, image):
    source, mosaic = write(tmp_path / "a.tif", image), tmp_path / "all.vrt"
    mosaic.write_text(vrt("a.tif"))
    np.testing.assert_array_equal(whole(mosaic)[0], image)
    assert Raster.of(mosaic).files == (mosaic, source)
    for name, cause in ("gone.tif", "missing"), ("/vsimem/a.tif", "local"), ("all.vrt", "itself"):
        mosaic.write_text(vrt(name))
        with pytest.raises(UnreadableError, match=cause):
            Raster.of(mosaic)


@pytest.mark.parametrize("kind", ["zero", "nan", "mark", "alpha", "mask", "png", "masked array"])
def test_no_data(tmp_path, image, kind):
    valid, path = np.ones(image.shape[:2], bool), tmp_path / "a.tif"
    valid[10:30, 50:] = False
    image[0, 0, 1] = 0  # One black band is still data.
    alpha, floats = np.dstack([image, valid * np.uint8(255)]), image.astype(np.float32)
    floats[~valid, 1] = np.nan if kind == "nan" else -3.4028234663852886e38
    source = {
        "zero": lambda: write(path, image * valid[..., None], nodata=0),
        "nan": lambda: write(path, floats),
        "mark": lambda: write(path, floats, nodata=-3.4028234663852886e38),
        "alpha": lambda: write(path, alpha),
        "mask": lambda: write(path, image, mask=valid),
        "png": lambda: Image.fromarray(alpha).save(path, "png") or path,
        "masked array": lambda: np.ma.array(image, mask=np.dstack([~valid] * 3)),
    }[kind]()
    pixels, found = whole(source)
    np.testing.assert_array_equal(found, valid)
    np.testing.assert_array_equal(pixels[valid], image[valid])


def test_a_fourth_band_that_gdal_calls_alpha_is_data(tmp_path, image):
    bands = np.dstack([image, image[..., 0] // 2])
    pixels, valid = whole(write(tmp_path / "infrared.tif", bands))
    np.testing.assert_array_equal(pixels, bands)
    assert valid is None


@pytest.mark.parametrize(
    ("mode", "name"),
    [("P", "a.png"), ("P", "a.tif"), ("1", "a.png"), ("1", "a.tif"), ("CMYK", "a.jpg"),
     ("CMYK", "a.tif"), ("RGB", "a.jpg"), ("L", "a.jpg"), ("LA", "a.png"), ("RGB", "a.bmp")],
)  # fmt: skip
def test_photographs_read_as_a_viewer_shows_them(tmp_path, image, mode, name):
    Image.fromarray(image).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as opened:
        expected = np.atleast_3d(opened.convert("L" if mode in ("1", "L", "LA") else "RGB"))
        np.testing.assert_array_equal(whole(opened)[0], expected)
    np.testing.assert_array_equal(whole(tmp_path / name)[0], expected)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_exif_rotation(tmp_path, image, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(image).save(tmp_path / name, exif=exif)
    Image.fromarray(image).save(tmp_path / f"plain-{name}")
    expected = np.rot90(whole(tmp_path / f"plain-{name}")[0], -1)
    assert Raster.of(tmp_path / name).shape == (90, 70)
    np.testing.assert_array_equal(whole(tmp_path / name)[0], expected)


@pytest.mark.parametrize("driver", ["GTiff", "PNG", "JPEG"])
def test_a_file_cut_short_is_damaged(tmp_path, image, driver):
    path = write(tmp_path / "cut", image, driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableError, match=r"cut: .*damaged"):
        whole(path)


def test_an_array_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"shape \(5,\)"):
        Raster.of(np.zeros(5))


def test_infrared_is_data_though_the_middle_is_blank(tmp_path, rng):
    pixels = rng.integers(1, 250, size=(1000, 1000, 4), dtype=np.uint8)
    pixels[:800, 200:] = 0
    assert Raster.of(write(tmp_path / "rgbn.tif", pixels)).count == 4


def test_a_thread_that_finishes_leaves_the_cache_bounded_for_the_others():
    from rasterio.env import get_gdal_config

    earlier, first, second = get_gdal_config("GDAL_CACHEMAX"), gdal.settings(), gdal.settings()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert get_gdal_config("GDAL_CACHEMAX") == gdal.CACHE_BYTES != earlier
        other.submit(second.__exit__, None, None, None).result()
    assert get_gdal_config("GDAL_CACHEMAX") == earlier


def test_open_datasets_and_xarrays_keep_their_place(tmp_path, image):
    import rasterio
    from rasterio.vrt import WarpedVRT

    xarray = pytest.importorskip("xarray")
    path = write(tmp_path / "a.tif", image)
    stored, (x, y) = Raster.of(path), (np.arange(extent) / 2 + 0.25 for extent in (90, 70))
    coords = {"y": 5_500_000 - y, "x": 500_000 + x, "band": ["R", "G", "B"]}
    cube = xarray.DataArray(image, coords, attrs={"crs": "EPSG:32633"})
    with rasterio.open(path) as dataset, WarpedVRT(dataset) as warped:
        for source in dataset, warped, cube, cube.transpose("band", "y", "x"):
            np.testing.assert_array_equal(whole(source)[0], image)
            assert Raster.of(source).place == stored.place
            assert Raster.of(source).names == ("red", "green", "blue")


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        ("EPSG:32633", (0.5, 0, 500_000, 0, -0.25, 5_500_000), (0.25, 0.5)),
        ("EPSG:2263", (1, 0, 1_000_000, 0, -1, 200_000), (0.3048, 0.3048)),
        ("EPSG:3857", (2, 0, 0, 0, -2, 8_399_738), (1, 1)),  # At 60° north.
        ("EPSG:4326", (1e-5, 0, 10, 0, -1e-5, 60), (1.114, 0.558)),
    ],
)
def test_pixel_sizes_are_metres_on_the_ground(tmp_path, image, crs, transform, metres):
    from rasterio import Affine

    path = write(tmp_path / "a.tif", image, crs=crs, transform=Affine(*transform))
    assert Raster.of(path).pixel_size == pytest.approx(metres, rel=0.003)
    assert Raster.of(image).pixel_size is None


@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", 0), ("u1", 255), ("u1", 254), ("u2", 0), ("f4", -9999)]
)
def test_a_collar_is_what_is_plain_and_reached_from_the_edge(rng, dtype, value):
    y, x = np.mgrid[:200, :300]
    inside = (x + 4 * y > 90) & (x < 297) & ~((y > 170) & (abs(x - 150) < 20))
    pixels = rng.integers(2, 254, (200, 300, 3)).astype(dtype)
    pixels[80:120, 100:160] = value  # A shadow, or a white roof.
    assert Raster.of(pixels).without_collar().collar is None
    pixels[~inside] = value
    np.testing.assert_array_equal(whole(Raster.of(pixels).without_collar())[1], inside)


def test_a_collar_survives_jpeg_and_stripes_are_none(tmp_path, rng):
    y, x = np.mgrid[:200, :300]
    pixels = rng.integers(90, 160, (200, 300, 3), np.uint8) * (x + y > 150)[..., None]
    Image.fromarray(pixels).save(tmp_path / "a.jpg", quality=90)
    valid = whole(Raster.of(tmp_path / "a.jpg").without_collar())[1]
    assert not valid[x + y < 135].any()
    assert valid[x + y > 150].all()
    assert Raster.of((y // 4 % 2 * 255).astype("u1")).without_collar().collar is None


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("value", [0, 255])
def test_a_notch_in_the_middle_of_an_edge_is_a_collar(rng, turns, value):
    pixels, inside = rng.integers(60, 200, (260, 300, 3), np.uint8), np.ones((260, 300), bool)
    inside[:30, 110:170] = False
    pixels[~inside] = value
    valid = whole(Raster.of(np.rot90(pixels, turns)).without_collar())[1]
    np.testing.assert_array_equal(valid, np.rot90(inside, turns))


def test_glare_that_fades_out_at_an_edge_is_no_notch(rng):
    y, x = np.mgrid[:260, :300]
    glare = 600 * np.exp(-(y**2 + (x - 150) ** 2) / 60**2)
    pixels = (rng.integers(90, 110, (260, 300, 3)) + glare[..., None]).clip(0, 255).astype("u1")
    assert (pixels[0, 100:200] == 255).all()
    assert Raster.of(pixels).without_collar().collar is None


def test_envi_pixels_beside_their_header(tmp_path, image):
    path = write(tmp_path / "scene", image, "ENVI")
    np.testing.assert_array_equal(whole(Survey.of(tmp_path).rasters[0])[0], image)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableError, match="shorter than its header says"):
        Raster.of(path)
