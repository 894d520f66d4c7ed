import io
import struct

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError
from gpucomp.io import images
from gpucomp.io.images import decoding, jpeg_dc
from gpucomp.io.samples import photograph


def eighth(path):
    with Image.open(path) as image:
        return jpeg_dc.eighth(image, path.read_bytes())


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 0, "quality": 100},
        {"subsampling": 0, "quality": 10, "optimize": True},
        {"subsampling": 0, "quality": 90, "restart_marker_blocks": 7},
        {"subsampling": -1, "quality": 85},
        {"subsampling": 1, "quality": 95},
        {"subsampling": 2, "quality": 75, "restart_marker_rows": 1},
    ],
)
def test_block_means_are_what_libjpeg_decodes(tmp_path, rng, options):
    grey = options["subsampling"] == -1
    pixels, exif = photograph("chelsea", grey).copy(), Image.Exif()
    pixels[:40] = rng.integers(0, 256, (40, 451) if grey else (40, 451, 1))  # Full blocks.
    exif[0x112] = 6
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg", exif=exif, **options)
    for most, factor in ((3000, 1), (750, 2)):
        errors = abs(
            images.from_pillow(eighth(path), factor) - decoding.decode(path, most).astype(int)
        )
        assert errors.mean() < 2.5 if options["subsampling"] > 0 else errors.max() <= 1


def test_other_and_damaged_files_are_left_to_libjpeg(tmp_path, rng):
    image, path = Image.fromarray(photograph("chelsea")), tmp_path / "a.jpg"
    for options in ({"progressive": True}, {"keep_rgb": True}, {"format": "PNG"}):
        image.save(path, **options)
        assert eighth(path) is None
    image.save(path)
    data = path.read_bytes()
    for damaged in (data[:5000], data[:5000] + data[-2:], data[:-2] + data[5000:]):
        path.write_bytes(damaged)
        assert eighth(path) is None
    tables = data.index(b"\xff\xc4") + 5
    for _ in range(60):
        noisy = np.frombuffer(data, np.uint8).copy()
        noisy[tables + rng.integers(25)] = rng.integers(256)
        path.write_bytes(noisy.tobytes())
        assert (found := eighth(path)) is None or found.size == (57, 38)


def saved(mode="RGB", picture=None, **options):
    picture = photograph("chelsea")[60:220, 100:340] if picture is None else picture
    Image.fromarray(picture).convert(mode).save(data := io.BytesIO(), "JPEG", **options)
    return data.getvalue()


KINDS = [
    {},
    {"optimize": True, "quality": 97},
    {"progressive": True},
    {"progressive": True, "mode": "L"},
    {"restart_marker_rows": 1},
    {"mode": "CMYK"},
]
SCALES = (10**6, 10**4, 3000, 600, 200)


@pytest.mark.parametrize("how", KINDS)
def test_a_whole_jpeg_gives_pillows_pixels_whatever_harmless_oddity_it_has(how):
    data = saved(**how)
    scan = data.index(b"\xff\xda")
    odd = [
        data[:-2],
        data[:-2] + bytes(700),
        data[:-2] + bytes(700) + data[-2:],
        data[:-2] + b"padding" * 9 + data[-2:],
        data[:scan] + b"junk" + data[scan:],
        data + data[: len(data) // 2],
    ]
    if not how.get("progressive"):
        end = scan + 2 + data[scan + 3]
        odd.append(data[: end - 3] + bytes(3) + data[end:])
    expected = Image.open(io.BytesIO(data)).convert("L" if how.get("mode") == "L" else "RGB")
    np.testing.assert_array_equal(decoding.decode("a.jpg", data=data), expected)
    for most in SCALES:
        whole = decoding.decode("a.jpg", most, data=data)
        for variant in odd:
            np.testing.assert_array_equal(decoding.decode("a.jpg", most, data=variant), whole)


@pytest.mark.parametrize("how", KINDS)
def test_a_part_of_a_jpeg_is_damaged_whatever_follows_it(how):
    data = saved(**how)
    sizes = [len(data) * share // 100 for share in (30, 50, 70, 85, 97)]
    for size in [*sizes, data.rindex(b"\xff\xda"), data.rindex(b"\xff\xc4")]:
        zeros = bytes(len(data) - size)
        for rest in (b"", data[-2:], zeros, zeros + data[-2:], 9 * zeros + data[-2:]):
            for most in SCALES:
                with pytest.raises(InputError, match=r"a\.jpg: .*damaged"):
                    decoding.decode("a.jpg", most, data=data[:size] + rest)


def test_zeros_that_code_a_blank_page_are_no_damage():
    data = saved("L", np.full((800, 800), 200, np.uint8), optimize=True)
    assert bytes(2000) in data
    for whole in (data, data[:-2]):
        assert (decoding.decode("a.jpg", data=whole) == 200).all()


def test_a_frame_header_longer_than_its_components_need_is_damaged():
    data, names = saved(subsampling=0), [1 + number % 64 for number in range(2000)]
    frame = struct.pack(">BHHB", 8, 3000, 4000, 3) + b"".join(bytes([n, 0x11, 0]) for n in names)
    scan = b"\3" + b"".join(bytes([name, 0]) for name in names) + b"\0\x3f\0"
    at = data.index(b"\xff\xc0")
    data = b"".join([
        data[:at], b"\xff\xc0", (len(frame) + 2).to_bytes(2), frame,
        data[at + 19 : data.index(b"\xff\xda")], b"\xff\xda", (len(scan) + 2).to_bytes(2), scan,
        b"\x5a" * 4000, b"\xff\xd9",
    ])  # fmt: skip
    with pytest.raises(InputError, match=r"a\.jpg: damaged"):
        decoding.decode("a.jpg", 10**5, data=data)


def test_a_jpeg_of_very_many_scans_is_refused():
    data = saved(progressive=True)
    with pytest.raises(InputError, match="scans are over the limit"):
        decoding.decode("a.jpg", data=data[:-2] + 100 * data[data.rindex(b"\xff\xda") : -2])
