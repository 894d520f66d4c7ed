import random

import pytest
from PIL import Image

import gpucomp
from tests.copies import trials
from tests.copies.pictures import bent, noisy, photo, relations, saved

CUP = photo("coffee")


@pytest.mark.parametrize("edit", trials.EDITS)
def test_the_unedited_picture_is_the_keep(tmp_path, edit):
    original = saved(CUP, tmp_path / "original.jpg", 85)
    saved(trials.EDITS[edit](Image.open(original), random.Random(1)), tmp_path / "a.jpg", 96)
    assert relations(gpucomp.duplicates(tmp_path)) == {"a.jpg": ("edited", "original.jpg")}


def test_a_crop_joins_the_shot_that_it_was_cut_from(tmp_path):
    scene = photo("astronaut", 400)
    for number, box in enumerate([(0, 0, 400, 280), (0, 100, 300, 400)]):
        saved(noisy(scene, 14, number).crop(box), tmp_path / f"shots/{number}.jpg")
    crop = Image.open(tmp_path / "shots/1.jpg").crop((40, 10, 270, 170))
    saved(crop, tmp_path / "crops/crop.jpg")
    for items in ([tmp_path], [tmp_path / "crops", tmp_path / "shots"]):
        assert relations(gpucomp.duplicates(*items)) == {"crop.jpg": ("edited", "1.jpg")}


def test_a_bent_print_is_an_edited_copy(tmp_path):
    original, copy = saved(CUP, tmp_path / "a.jpg"), saved(bent(CUP), tmp_path / "b.jpg", 80)
    _, member = gpucomp.duplicates(copy, original)
    assert member.relation == "edited"
    assert "bent" in member.edit
