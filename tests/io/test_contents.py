import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from gpucomp.io import marks
from gpucomp.io.contents import contents_of, record
from tests.copies import archives as a

RGB = a.picture(width=64)
JPEG, PNG, HEIC, WEBP = (a.encoded(RGB, form) for form in ("JPEG", "PNG", "HEIF", "WEBP"))
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SEE_THROUGH = Image.fromarray(np.dstack([RGB, np.asarray(RGB)[..., 0]]))


def chunk(png, name, body):
    packed = struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4)
    return png[:33] + packed + png[33:]


def iptc(number, text):
    data = struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text
    return b"Photoshop 3.0\0" + struct.pack(">4sHHI", b"8BIM", 1028, 0, len(data)) + data


@pytest.fixture
def read(tmp_path):
    def contents(data):
        (tmp_path / "file").write_bytes(data)
        return contents_of(str(tmp_path / "file"))

    return contents


PLAIN = {
    **{form: a.encoded(RGB, form) for form in "JPEG PNG TIFF WEBP HEIF AVIF BMP PPM".split()},
    "progressive, with sRGB": a.encoded(RGB, progressive=True, icc_profile=SRGB, dpi=(300, 300)),
    "an odd HEIC": a.encoded(RGB.resize((37, 51)), "HEIF"),
    "padded": JPEG + bytes(100),
    "an encoder's name": a.encoded(RGB, comment="Lavc58.54.100"),
    "only a tool in XMP": a.encoded(RGB, xmp=a.xmp()),
    "software": a.encoded(RGB, "PNG", pnginfo=a.texts(Software="A viewer")),
    "opaque alpha": a.encoded(RGB.convert("RGBA"), "TIFF", compression="tiff_lzw"),
    "tiles": a.tiff(RGB, tile=(16, 16), compression="zlib", bigtiff=True, byteorder=">"),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_picture_holds_nothing(read, name):
    contents = read(PLAIN[name])
    assert (contents.extras, contents.metadata) == ([], set())


@pytest.mark.parametrize(("form", "suffix"), [("JPEG", ".jpg"), ("PNG", ".png")])
def test_our_own_mark_is_harmless_but_hides_nothing(read, form, suffix):
    marks.write(file := io.BytesIO(PLAIN[form]), suffix, "demo")
    contents = read(file.getvalue())
    assert (contents.extras, contents.metadata) == ([], set())
    assert read(file.getvalue() + b" and more").extras == [record.UNKNOWN_DATA]


EXTRAS = [
    (record.VIDEO, JPEG + a.video()),
    (record.VIDEO, HEIC + struct.pack(">I4s", 2032, b"mpvd") + a.video()),
    (record.FRAMES, a.encoded(RGB, "MPO", save_all=True, append_images=[RGB.convert("L")])),
    *(
        (record.FRAMES, a.encoded(RGB, form, save_all=True, append_images=[RGB.rotate(9)]))
        for form in ("PNG", "TIFF", "WEBP", "HEIF")
    ),
    (record.GAIN_MAP, a.encoded(RGB, xmp=a.xmp(rating=1).replace(b"xap/1.0", b"hdr-gain-map/1.0"))),
    (record.BITS, a.encoded(Image.fromarray(np.zeros((9, 9), np.uint16)), "PNG")),
    (record.BITS, a.encoded(Image.fromarray(np.zeros((64, 64), np.uint16)), "HEIF")),
    (record.BITS, a.tiff(np.asarray(RGB, np.float32))),
    (record.BANDS, a.tiff(RGB.convert("RGBA"), extrasamples=[0])),
    (record.BANDS, a.tiff(np.zeros((9, 9, 6), np.uint8), planarconfig="contig")),
    (record.BANDS, a.encoded(RGB.convert("CMYK"))),
    (record.PALETTE, a.encoded(RGB.convert("P"), "PNG")),
    *((record.TRANSPARENCY, a.encoded(SEE_THROUGH, form)) for form in ("PNG", "WEBP", "TIFF")),
    (record.SENSOR_DATA, a.dng(RGB)),
    (record.UNLISTED, a.encoded(RGB, "JPEG2000")),
    (record.UNKNOWN_DATA, a.with_segment(JPEG, 0xE5, b"thermal")),
    (record.UNKNOWN_DATA, a.encoded(RGB, exif=a.tags("A mill")[:40])),
    (record.UNKNOWN_DATA, a.encoded(RGB, xmp=b"<unclosed>")),
    (record.UNKNOWN_DATA, chunk(PNG, b"mkTS", b"layers")),
    *(
        (record.UNKNOWN_DATA, PLAIN[form] + b"PK\3\4 an archive that was appended")
        for form in "JPEG PNG TIFF WEBP HEIF BMP PPM".split()
    ),
]


@pytest.mark.parametrize(("extra", "data"), EXTRAS, ids=[extra for extra, _ in EXTRAS])
def test_all_else_is_more_than_a_picture(read, extra, data):
    assert extra in read(data).extras


METADATA = {
    record.CAPTION: a.with_segment(JPEG, 0xED, iptc(120, b"A mill")),
    record.KEYWORDS: a.encoded(RGB, "WEBP", xmp=a.xmp("mill")),
    record.RATING: a.encoded(RGB, "HEIF", xmp=a.xmp(rating=4)),
    record.COMMENT: a.encoded(RGB, comment="Lavc58, and a note"),
    record.GEOREFERENCE: a.tiff(RGB, extratags=a.GEOTIFF),
    record.GAMUT: a.encoded(RGB, "PNG", icc_profile=a.WIDE_GAMUT),
    record.OTHER: a.encoded(RGB, "PNG", pnginfo=a.texts(mxfile="<diagram/>")),
}


@pytest.mark.parametrize("subject", METADATA)
def test_metadata_is_named(read, subject):
    contents = read(METADATA[subject])
    assert (contents.extras, {field.subject for field in contents.metadata}) == ([], {subject})


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_metadata_is_equal_in_every_format(read, form):
    options = {"exif": a.tags("A mill", 33.0), "icc_profile": a.WIDE_GAMUT}
    expected = read(a.encoded(RGB, **options)).metadata
    assert {f.subject for f in expected} >= {record.CAPTION, record.PLACE, record.DATE}
    assert read(a.encoded(RGB, form, **options)).metadata == expected
    assert (
        read(a.encoded(RGB, form, **options | {"exif": a.tags("A mill", 34.0)})).metadata
        != expected
    )


def test_the_time_of_saving_counts_only_as_the_sole_date(read):
    saved = {"t306": "2024:01:01 00:00:00"}
    plain, dated = (read(a.encoded(RGB, exif=a.tags(**more))).metadata for more in ({}, saved))
    assert plain == dated
    sole = read(a.encoded(RGB, exif=a.tags(taken=None, **saved))).metadata
    assert record.DATE in {field.subject for field in sole}
    in_xmp = a.xmp(rating="2024").replace(b"Rating", b"ModifyDate")
    assert [field.subject for field in read(a.encoded(RGB, xmp=in_xmp)).metadata] == [record.DATE]


def test_a_block_of_the_wrong_type_is_unknown_data(read):
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 34377, 4, 1, 7, 0)
    assert read(a.with_segment(JPEG, 0xE1, exif)).extras == [record.UNKNOWN_DATA]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_garbled_files_never_raise(read, rng, form):
    whole = a.encoded(RGB, form, exif=a.tags("A mill", 33.0), xmp=a.xmp("mill"))
    outcomes = set()
    for _ in range(60):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(0, 900, 3)] = rng.integers(0, 256, 3)
        outcomes.add(bool(read(data.tobytes()).extras))
    assert True in outcomes
