import io
from collections import Counter

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageEnhance, ImageFilter, ImageOps

from gpucomp.demo.copies import lay_out
from gpucomp.io.images.colour import named_profile
from gpucomp.io.samples import SCENES
from gpucomp.similarity.copies.sameness import difference, remaking
from gpucomp.similarity.copies.traits import traits_of
from tests.copies import trials
from tests.copies.pictures import noisy, page, photo, recoded, saved

CAT, CUP = photo("chelsea"), photo("coffee")


def patched(image, other, box=(120, 80, 150, 110)):
    image = image.copy()
    image.paste(other.crop(box), box)
    return image


def halved(image, resizer):
    return trials.RESIZERS[resizer](image, (image.width // 2, image.height // 2))


CHANGED = {
    "a small digit": (page(size=10), page("1880.50", size=10)),
    "a shifted patch": (CAT, patched(CAT, CAT.rotate(0, translate=(2, 0)))),
    "a blurred patch": (CAT, patched(CAT, CAT.filter(ImageFilter.GaussianBlur(2.5)))),
    "a blur": (CUP, CUP.filter(ImageFilter.GaussianBlur(1.3))),
    "saturation": (CAT, ImageEnhance.Color(CAT).enhance(0.9)),
    "contrast": (CAT, ImageEnhance.Contrast(CAT).enhance(0.94)),
}


@pytest.mark.parametrize("resizer", ["bicubic", "area", "mitchell"])
@pytest.mark.parametrize(("suffix", "quality"), [("jpg", 50), ("webp", 80), ("png", None)])
@pytest.mark.parametrize("change", CHANGED)
def test_a_change_is_seen_at_half_the_size(tmp_path, change, suffix, quality, resizer):
    original, changed = CHANGED[change]
    copy = saved(halved(changed, resizer), tmp_path / f"b.{suffix}", quality)
    assert not trials.are_same(saved(original, tmp_path / "a.png"), copy)


@pytest.mark.parametrize("resizer", trials.RESIZERS)
@pytest.mark.parametrize(("suffix", "quality"), [("jpg", 60), ("webp", 75), ("png", None)])
def test_each_usual_filter_gives_the_same(tmp_path, resizer, suffix, quality):
    copy = saved(halved(CAT, resizer), tmp_path / f"b.{suffix}", quality)
    assert trials.are_same(saved(CAT, tmp_path / "a.png"), copy)


def test_the_plain_resizes_of_the_demo_are_the_same(tmp_path):
    lay_out(tmp_path)
    album, sent = tmp_path / "archive" / "album", tmp_path / "archive" / "sent"
    for name, original in (("cat", "chelsea"), ("coffee", "coffee"), ("rocket", "rocket")):
        assert source_of(sent / f"{name}-small.jpg", album / f"{original}.jpg") == 1


@pytest.mark.parametrize("zoom", [0.5, 1, 1.5])
def test_a_coarse_page_that_can_be_made_again_is_the_same(tmp_path, zoom):
    copy = page(size=10).resize((int(400 * zoom), int(300 * zoom)), Image.Resampling.LANCZOS)
    files = saved(page(size=10), tmp_path / "a.png"), saved(copy, tmp_path / "b.jpg", 30)
    assert trials.are_same(*files)


@pytest.mark.parametrize("quality", [50, 75, 95])
def test_the_next_shot_from_a_tripod_is_not_the_same(tmp_path, quality):
    shots = [saved(noisy(CAT, 2.5, n), tmp_path / f"{n}.jpg", quality) for n in (0, 1)]
    assert not trials.are_same(*shots)


def test_one_block_of_a_coarse_jpeg_that_cannot_be_made_again_is_a_change(tmp_path):
    touched = patched(CAT, CAT.point(lambda level: level + 2), (120, 80, 136, 96))
    files = saved(CAT, tmp_path / "a.png"), saved(touched, tmp_path / "b.jpg", 30)
    assert not trials.are_same(*files)


@pytest.mark.parametrize(("earlier", "zoom"), [(75, 1), (75, 0.5), (62, 0.5)])
@pytest.mark.parametrize(("suffix", "quality"), [("jpg", 50), ("jpg", 85), ("png", None)])
def test_two_compressions_hide_no_retouch(tmp_path, suffix, quality, earlier, zoom):
    original = saved(CAT, tmp_path / "a.png")
    touched = patched(CAT, CAT.point(lambda level: level + 6), (120, 80, 136, 96))
    for image in (CAT, touched):
        once = recoded(image if zoom == 1 else halved(image, "hamming"), earlier)
        copy = saved(once, tmp_path / f"b.{suffix}", quality)
        assert trials.are_same(original, copy) == (image is CAT)


def test_noise_that_cannot_be_made_again_must_be_too_weak_to_hide_a_retouch(tmp_path):
    original, rough = saved(CAT, tmp_path / "a.png"), tmp_path / "b.webp"
    assert trials.are_same(original, saved(CAT, rough, 30))
    assert not trials.are_same(original, saved(CAT, rough, 30, method=1))
    assert trials.are_same(original, saved(CAT, rough, 90, method=1))


def test_a_large_faint_retouch_does_not_set_its_own_standard():
    errors, detail = np.zeros((2, 60, 80))
    errors[20:32, 20:32], detail[20:32, 20:32] = 5, -1
    assert difference._prominence(errors, detail) == pytest.approx(5, 0.05)


def test_random_trials():
    outcomes = list(trials.outcomes(range(30), [photo(name, 400) for name in SCENES[:6]]))
    passed = Counter(change for change, _, same in outcomes if same)
    assert passed.pop("plain") >= 23
    assert "digit" not in passed
    assert passed.total() < 0.05 * len(outcomes)


def test_strips_measure_what_the_whole_does(tmp_path):
    path = saved(CHANGED["a shifted patch"][1].crop((0, 0, 299, 197)), tmp_path / "a.jpg", 60)
    copy, traits = np.asarray(Image.open(path)), traits_of(str(path))
    remade, encoder = remaking.remake(np.asarray(CAT)[:197, :299], copy, traits), traits.encoder
    whole = difference.measure(copy, remade, encoder)
    in_strips = difference.measure(copy, remade, encoder, strip_pixels=20_000)
    assert in_strips == pytest.approx(tuple(whole), 0.2, 0.02)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (3, 3, 3), (33, 9, 3)])
def test_the_smallest_pictures_are_compared(tmp_path, rng, shape):
    image = Image.fromarray(rng.integers(0, 100, shape, np.uint8))
    large = image.resize((2 * shape[1], 2 * shape[0]))
    original = saved(image, tmp_path / "a.png")
    assert trials.are_same(original, saved(large, tmp_path / "b.jpg"))
    assert not trials.are_same(original, saved(large.point(lambda v: v + 50), tmp_path / "c.jpg"))


def source_of(copy, original):
    """The `source` of two files that are the same, which must not depend on their order."""
    there, back = trials.compare(copy, original), trials.compare(original, copy)
    assert there.same
    assert back == there._replace(source=-there.source)
    return there.source


@pytest.mark.parametrize("resizer", trials.ENLARGERS)
@pytest.mark.parametrize(("suffix", "quality"), [("jpg", 60), ("jpg", 95), ("png", None)])
def test_an_enlargement_is_never_the_source(tmp_path, resizer, suffix, quality):
    original = saved(photo("astronaut", 200), tmp_path / "a.jpg", 85)
    large = trials.ENLARGERS[resizer](Image.open(original), (340, 340))
    found = trials.compare(saved(large, tmp_path / f"b.{suffix}", quality), original)
    assert found.source == found.same
    assert found.same or resizer in ("crisply", "mitchell")  # Filters that it does not know.


@pytest.mark.parametrize("quality", [50, 75, 92, 98])
@pytest.mark.parametrize("exact", [True, False])
def test_a_jpeg_is_the_source_of_a_coarser_or_finer_one(tmp_path, quality, exact):
    original = saved(CUP, tmp_path / "a.jpg", 85)
    pixels = noisy(Image.open(original), 0 if exact else 0.4, 0)
    assert source_of(saved(pixels, tmp_path / "b.jpg", quality), original) == 1


def test_of_two_equal_pictures_the_only_lossy_one_is_the_source(tmp_path):
    original = saved(CUP, tmp_path / "a.jpg")
    exports = [saved(Image.open(original), tmp_path / f"b.{suffix}") for suffix in ("png", "bmp")]
    assert trials.compare(exports[0], original) == (True, True, 1)
    assert trials.compare(*exports) == (True, True, 0)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_master_that_once_was_a_jpeg_is_the_source_of_a_jpeg_like_it(tmp_path, suffix):
    older = saved(CUP, tmp_path / "older.jpg", 75, subsampling=0)
    master = saved(Image.open(older), tmp_path / f"a.{suffix}", 95)
    assert source_of(saved(Image.open(master), tmp_path / "b.jpg", 75), master) == 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_blocks_of_a_turned_jpeg_are_found(tmp_path, orientation):
    (exif := Image.Exif())[0x112] = orientation
    original = saved(CUP.crop((0, 0, 293, 197)), tmp_path / "a.jpg", 70, exif=exif)
    upright = noisy(ImageOps.exif_transpose(Image.open(original)), 0.4, 0)
    assert source_of(saved(upright, tmp_path / "b.png"), original) == 1


@pytest.mark.parametrize("profile", ["kept", "dropped", "converted"])
def test_a_wide_gamut_heic_is_the_source_of_its_export(tmp_path, profile):
    pillow_heif.register_heif_opener()
    wide = named_profile(12, 13)
    original = saved(CUP, tmp_path / "a.heic", 70, icc_profile=wide)
    pixels = Image.fromarray(np.asarray(Image.open(original)))
    if profile == "converted":
        pixels = ImageCms.profileToProfile(pixels, io.BytesIO(wide), ImageCms.createProfile("sRGB"))
    export = saved(pixels, tmp_path / "b.jpg", 85, icc_profile=wide if profile == "kept" else None)
    assert source_of(export, original) == 1


def test_a_picture_with_less_colour_is_never_the_source(tmp_path):
    grey = CAT.convert("L")
    tinted = np.array(grey.convert("RGB"))
    tinted[..., 2] += tinted[..., 2] < 250
    small = saved(halved(Image.fromarray(tinted), "bicubic"), tmp_path / "tinted.png")
    assert source_of(small, saved(grey, tmp_path / "grey.png")) == 0
    small = saved(halved(CAT, "bicubic"), tmp_path / "wide.jpg", icc_profile=named_profile(12, 13))
    assert source_of(small, saved(CAT, tmp_path / "narrow.png")) == 0


def test_random_copies_never_pass_for_their_source(tmp_path):
    photos = [photo(name, 320) for name in SCENES[:6]]
    pairs = (trials.descent(seed, tmp_path, photos)[2:] for seed in range(30))
    found = [trials.compare(copy, source) for source, copy in pairs]
    assert min(each.source for each in found) >= 0
    assert sum(each.source or each.equal for each in found) >= 21


def test_a_grey_jpeg_is_the_source_of_its_copies(tmp_path):
    original = saved(CUP.convert("L"), tmp_path / "a.jpg")
    for size in ((150, 100), (300, 200), (450, 300)):
        copy = saved(Image.open(original).resize(size), tmp_path / "b.jpg", 70)
        assert source_of(copy, original) == 1
