from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from gpucomp.io.samples import SCENES
from gpucomp.similarity.copies.sameness import difference, remaking
from gpucomp.similarity.copies.traits import traits_of
from tests.copies import trials
from tests.copies.pictures import noisy, page, photo, saved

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


def test_strips_measure_what_the_whole_does(tmp_path, monkeypatch):
    path = saved(CHANGED["a shifted patch"][1].crop((0, 0, 299, 197)), tmp_path / "a.jpg", 60)
    copy, traits = np.asarray(Image.open(path)), traits_of(str(path))
    remade, encoder = remaking.remake(np.asarray(CAT)[:197, :299], copy, traits), traits.encoder
    whole = difference.measure(copy, remade, encoder)
    monkeypatch.setattr(difference, "_STRIP_PIXELS", 20_000)
    assert difference.measure(copy, remade, encoder) == pytest.approx(tuple(whole), 0.2, 0.02)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (3, 3, 3), (33, 9, 3)])
def test_the_smallest_pictures_are_compared(tmp_path, rng, shape):
    image = Image.fromarray(rng.integers(0, 100, shape, np.uint8))
    large = image.resize((2 * shape[1], 2 * shape[0]))
    original = saved(image, tmp_path / "a.png")
    assert trials.are_same(original, saved(large, tmp_path / "b.jpg"))
    assert not trials.are_same(original, saved(large.point(lambda v: v + 50), tmp_path / "c.jpg"))
