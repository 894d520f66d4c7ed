"""Camera RAW files, JPEG XL, and colours that are named by numbers."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from gpucomp import InputError, similarity
from gpucomp.errors import DamagedError
from gpucomp.io import kinds
from gpucomp.io.images import colour, decoding, jpeg_xl, raw
from gpucomp.io.samples import photograph

PICTURE = photograph("chelsea")[:240, 60:380].copy()


def write_dng(path, preview="rgb", orientation=1, byteorder="<"):
    mosaic = PICTURE[..., 1].repeat(2, 0).repeat(2, 1).astype("u2") * 257
    tags = [(50706, 1, 4, (1, 4, 0, 0), True), (274, 3, 1, orientation, True)]
    pattern = [(33421, 3, 2, (2, 2), True), (33422, 1, 4, (0, 1, 1, 2), True)]
    with tifffile.TiffWriter(path, byteorder=byteorder) as out:
        if preview:
            how = {"compression": "jpeg"} if preview == "jpeg" else {}
            out.write(PICTURE, subfiletype=1, subifds=1, extratags=tags, rowsperstrip=240, **how)
        out.write(mosaic, photometric="cfa", extratags=pattern + ([] if preview else tags))


@pytest.mark.parametrize("name", ["a.DNG", "a.tif", "a.unusual"])
@pytest.mark.parametrize(("preview", "byteorder"), [("rgb", "<"), ("rgb", ">"), ("jpeg", "<")])
def test_a_raw_file_is_known_by_its_content_and_gives_its_preview(
    tmp_path, name, preview, byteorder
):
    write_dng(path := tmp_path / name, preview, 6, byteorder)
    assert raw.is_raw(path)
    assert kinds.kind_of(str(path)) in kinds.PICTURES
    assert np.abs(decoding.read_image(path) - np.rot90(PICTURE, -1).astype(int)).mean() < 2
    assert decoding.header(path) == (240, 320, 1)


def test_a_raw_file_without_a_preview_is_developed(tmp_path):
    write_dng(path := tmp_path / "a.dng", None)
    green = decoding.read_image(path)[..., 1]
    assert np.corrcoef(green.ravel(), PICTURE[..., 1].ravel())[0, 1] > 0.9


def test_a_raw_file_that_is_cut_short_is_damaged_when_it_is_read_whole(tmp_path):
    write_dng(path := tmp_path / "a.dng")
    path.write_bytes(path.read_bytes()[:-100_000])
    with pytest.raises(DamagedError, match=r"a\.dng"):
        decoding.decode(path)


def test_an_export_finds_its_raw_file(tmp_path):
    (folder := tmp_path / "shoot").mkdir()
    write_dng(folder / "a.dng")
    Image.fromarray(photograph("coffee")).save(folder / "b.jpg")
    Image.fromarray(PICTURE).save(tmp_path / "export.jpg")
    assert next(iter(similarity.search(folder, tmp_path / "export.jpg", 1))).match.endswith("a.dng")


def test_other_files_are_not_raw_and_a_false_one_is_named(tmp_path):
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as out:
        out.write(PICTURE, subifds=2)
        for step in (2, 4):
            out.write(PICTURE[::step, ::step], subfiletype=1)
    (tmp_path / "array.raw").write_bytes(PICTURE.tobytes())
    (tmp_path / "cut.tif").write_bytes(b"II*\0\xff")
    assert not any(map(raw.is_raw, tmp_path.iterdir()))
    (tmp_path / "cut.tif").rename(tmp_path / "cut.nef")
    with pytest.raises(InputError, match=r"cut\.nef: .*camera RAW"):
        decoding.decode(tmp_path / "cut.nef")


@pytest.mark.parametrize("shape", [(8, 8), (24, 32, 3), (90, 160, 4), (7, 9001, 2), (600, 5, 3)])
@pytest.mark.parametrize(("kind", "bits"), [("u1", 8), ("u2", 12), ("u2", 16), ("f4", 32)])
def test_the_header_of_jpeg_xl_tells_what_was_encoded(shape, kind, bits):
    for lossless in (True, False):
        how = {"lossless": lossless, "usecontainer": lossless, "effort": 1, "bitspersample": bits}
        data = imagecodecs.jpegxl_encode(np.zeros(shape, kind), **how)
        extra = int(shape[2:] in ((2,), (4,)))
        assert jpeg_xl.header(data)[:6] == (shape[1], shape[0], bits, not lossless, extra, False)


def test_an_animation_in_jpeg_xl_gives_its_first_frame():
    data = imagecodecs.jpegxl_encode(np.stack([PICTURE, 255 - PICTURE]), lossless=True, effort=1)
    assert jpeg_xl.header(data).animated
    np.testing.assert_array_equal(decoding.decode("a.jxl", data=data), PICTURE)


def linear(signal):
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize("kind", ["heic", "avif"])
def test_display_p3_is_shown_in_srgb(kind):
    to_p3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
    picture = photograph("coffee")[100:196, 200:328]
    levels = np.arange(256)
    light = linear(picture / 255) @ np.transpose(to_p3)
    stored = np.rint(np.interp(light, linear(levels / 255), levels)).astype(np.uint8)
    file = io.BytesIO()
    if kind == "heic":
        how = {"color_primaries": 12, "transfer_characteristics": 13, "chroma": 444}
        pillow_heif.from_pillow(Image.fromarray(stored)).save(file, quality=95, **how)
    else:
        Image.fromarray(stored).save(file, "AVIF", quality=100, subsampling="4:4:4", speed=10)
    data = file.getvalue().replace(b"colrnclx\0\1", b"colrnclx\0\x0c")
    assert np.abs(stored - picture.astype(int)).mean() > 4
    assert np.abs(decoding.decode("a", data=data) - picture.astype(int)).mean() < 1.5


@pytest.mark.parametrize(("transfer", "signal"), [(16, 0.38), (18, 0.38), (8, 26 / 203)])
def test_the_grey_card_of_bt_2408_is_as_bright_under_each_curve(transfer, signal):
    grey = np.full((1, 1, 3), round(255 * signal), np.uint8)
    profiles = colour.named_profile(9, transfer), imagecodecs.cms_profile("srgb")
    shown = imagecodecs.cms_transform(grey, *profiles, colorspace="rgb", outcolorspace="rgb")
    np.testing.assert_allclose(linear(shown / 255), 26 / 203, atol=0.01)
