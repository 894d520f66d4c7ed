import csv
import io
import os
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import gpucomp
from gpucomp.execution import Tuning
from gpucomp.io.samples import SCENES, captioned, faces, photograph, screenshot
from gpucomp.similarity.copies import links
from gpucomp.similarity.copies.finding import CopySearch
from gpucomp.similarity.local import features
from tests.copies.pictures import noisy, page, photo, recoded, relations, saved

BICUBIC = Image.Resampling.BICUBIC
# For each edit, its relation and its words.
EDITS = {
    "half": (lambda i: i.resize((150, 100)), "same", "resized to 50%"),
    "thumbnail": (lambda i: i.resize((96, 64)), "same", "resized to 32%"),
    "twice-saved": (lambda i: recoded(i, 25), "same", "saved again"),
    "crop": (lambda i: i.crop((40, 20, 240, 200)), "edited", "cropped to 60%"),
    "mirror": (ImageOps.mirror, "edited", "mirrored"),
    "flip": (ImageOps.flip, "edited", "flipped"),
    "turn": (lambda i: i.rotate(-90, expand=True), "edited", "turned 90 degrees right"),
    "tilt": (lambda i: i.rotate(20, BICUBIC, expand=True), "edited", "turned 20 degrees left"),
    "stretch": (lambda i: i.resize((200, 200)), "edited", "stretched"),
    "skew": (
        lambda i: i.transform((360, 200), 0, (1, -0.3, 0, 0, 1, 0), BICUBIC),
        "edited",
        "skewed",
    ),
    "grey": (lambda i: i.convert("L"), "edited", "grey"),
    "dim": (lambda i: ImageEnhance.Brightness(i).enhance(0.7), "edited", "colours changed"),
    "blur": (lambda i: i.filter(ImageFilter.GaussianBlur(1.5)), "edited", "blurred"),
    "caption": (lambda i: captioned(i, "GOOD MORNING"), "edited", "captioned"),
    "screenshot": (screenshot, "edited", "screenshot"),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for name in SCENES:
        saved(photo(name), folder / "originals" / f"{name}.jpg", 95)
    original = Image.open(folder / "originals/coffee.jpg")
    for name, (edit, *_) in EDITS.items():
        saved(edit(original), folder / "copies" / f"{name}.jpg", 85)
    shutil.copy(folder / "originals/coffee.jpg", folder / "copies/coffee (1).jpg")
    saved(photo("brick"), folder / "copies/stranger.jpg")
    return folder


@pytest.fixture(scope="module")
def found(archive):
    return gpucomp.duplicates(archive)


def test_each_edit_is_grouped_with_its_original_and_named(found):
    expected = {f"{name}.jpg": (relation, "coffee.jpg") for name, (_, relation, _) in EDITS.items()}
    assert relations(found) == {**expected, "coffee (1).jpg": ("identical", "coffee.jpg")}
    for name, (*_, words) in EDITS.items():
        (member,) = (member for member in found if member.item.endswith(f"{name}.jpg"))
        assert words in member.edit
        if name == "crop":
            assert member[3:7] == (0.6, words, 200, 180)


def test_a_reference_and_an_index_give_the_same_groups(archive, found, tmp_path):
    for part in ("copies", "originals"):
        gpucomp.Index(tmp_path / part).add(archive / part)
    for items, against in ((archive, archive), (tmp_path, tmp_path)):
        assert relations(gpucomp.duplicates(items / "copies", against / "originals")) == relations(
            found
        )
    assert relations(gpucomp.duplicates(archive, tmp_path / "originals")) == relations(found)
    gpucomp.Index(tmp_path / "copies").add(archive / "originals")
    assert list(gpucomp.duplicates(tmp_path / "copies", threads=1, memory="1MB")) == list(found)


def test_every_device_gives_the_same_groups(archive, device):
    items = [archive / name for name in ("copies/crop.jpg", "copies/mirror.jpg")]
    found = gpucomp.duplicates(items, archive / "originals", device=device)
    assert relations(found) == dict.fromkeys(["crop.jpg", "mirror.jpg"], ("edited", "coffee.jpg"))


def test_an_index_follows_its_files_and_does_without_them(archive, tmp_path):
    folder = shutil.copytree(archive / "originals", tmp_path / "originals")
    gpucomp.Index(tmp_path / "index").add(folder)
    saved(photo("brick"), folder / "rocket.jpg")
    found = gpucomp.duplicates(archive / "copies/stranger.jpg", tmp_path / "index")
    assert relations(found) == {"stranger.jpg": ("identical", "rocket.jpg")}
    shutil.rmtree(folder)
    items = [archive / "copies" / name for name in ("half.jpg", "coffee (1).jpg", "stranger.jpg")]
    assert relations(gpucomp.duplicates(items, tmp_path / "index")) == {
        "half.jpg": ("edited", "coffee.jpg"),
        "coffee (1).jpg": ("identical", "coffee.jpg"),
    }


def _tinted(image, box):
    pixels = np.array(image.convert("YCbCr"))
    pixels[box][..., 2] -= 25
    return Image.fromarray(pixels, "YCbCr").convert("RGB")


CAT = photo("chelsea")
NOT_THE_SAME = {
    "a digit": (page(), page("1880.50")),
    "a digit at half the size": (page(), page("1880.50").resize((200, 150))),
    "a digit in a poor JPEG": (page(), recoded(page("1880.50"), 40)),
    "a comma": (page(), page("1380,50")),
    "red ink": (page(), page(ink="#b00")),
    "a patch of colour": (CAT, _tinted(CAT, np.s_[90:106, 90:106])),
    "a little brighter": (CAT, ImageEnhance.Brightness(CAT).enhance(1.05)),
    "a burst from a tripod": (noisy(CAT, 2.5, 1), noisy(CAT, 2.5, 2)),
    "a burst by hand": (CAT.crop((0, 0, 290, 190)), CAT.crop((1, 0, 291, 190))),
}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("change", NOT_THE_SAME)
def test_the_least_change_is_not_the_same(tmp_path, change, suffix):
    for number, image in enumerate(NOT_THE_SAME[change]):
        saved(image, tmp_path / f"{number}.{suffix}")
    assert [member.relation for member in gpucomp.duplicates(tmp_path)] == ["keep", "edited"]


def _taken(time):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = time
    return exif


def test_what_the_first_pixels_do_not_show_is_not_the_same(tmp_path):
    deep, see_through = (
        np.asarray(photo("coins").convert("L"), np.uint16) * 200,
        photo("ihc").convert("RGBA"),
    )
    see_through.putpixel((0, 0), (*see_through.getpixel((0, 0))[:3], 250))
    saved(photo("ihc").convert("RGBA"), tmp_path / "flat.png")
    saved(see_through, tmp_path / "see-through.png")
    for number, total in enumerate(("1380.50", "1880.50")):
        saved(
            page(seed=1),
            tmp_path / f"scan{number}.tif",
            None,
            save_all=True,
            append_images=[page(total)],
        )
        saved(CAT, tmp_path / f"shot{number}.jpg", exif=_taken(f"2020:01:01 12:00:0{number}"))
        saved(Image.fromarray(deep + number), tmp_path / f"deep{number}.png")
    assert Counter(member.relation for member in gpucomp.duplicates(tmp_path)) == {
        "keep": 4,
        "edited": 4,
    }


def test_a_page_saved_again_is_the_same_and_another_page_is_no_copy(tmp_path):
    for name in ("a.png", "b.bmp", "c.jpg", "d.webp"):
        saved(page(), tmp_path / name, 85)
    saved(page().convert("RGBA"), tmp_path / "e.tif", None)
    for seed in range(1, 5):
        saved(page(seed=seed), tmp_path / f"other{seed}.png")
    assert relations(gpucomp.duplicates(tmp_path)) == dict.fromkeys(
        ["b.bmp", "c.jpg", "d.webp", "e.tif"], ("same", "a.png")
    )


def test_a_picture_is_not_the_same_as_a_reference_with_less_detail(tmp_path):
    reference = saved(photo("astronaut", 150), tmp_path / "reference.jpg")
    saved(photo("astronaut"), tmp_path / "items/finer.jpg")
    saved(Image.open(reference).resize((300, 300)), tmp_path / "items/enlarged.jpg")
    assert relations(gpucomp.duplicates(tmp_path / "items", reference)) == {
        "finer.jpg": ("stays", "reference.jpg"),
        "enlarged.jpg": ("same", "reference.jpg"),
    }


def test_a_picture_is_not_given_up_for_a_coarse_one(tmp_path):
    coarse = saved(CAT, tmp_path / "coarse.jpg", 15)
    fine = saved(CAT, tmp_path / "fine.jpg", 70)
    assert relations(gpucomp.duplicates(tmp_path)) == {"coarse.jpg": ("same", "fine.jpg")}
    saved(CAT, fine, 95)
    assert relations(gpucomp.duplicates(fine, coarse)) == {"fine.jpg": ("stays", "coarse.jpg")}


def test_a_file_may_go_while_it_is_compared(archive, tmp_path, monkeypatch):
    files = [shutil.copy(archive / f"copies/{name}.jpg", tmp_path) for name in ("grey", "crop")]
    between = links.links_between
    monkeypatch.setattr(
        links, "links_between", lambda *a: (tmp_path / "crop.jpg").unlink() or between(*a)
    )
    assert "has gone" in list(gpucomp.duplicates(files))[1].edit


def test_a_shared_template_or_scene_makes_no_copy(tmp_path):
    for name in ("astronaut", "ihc"):
        screen = Image.new("RGB", (400, 700), "white")
        for top, part in ((0, page()), (420, page(seed=1)), (260, photo(name).resize((400, 180)))):
            screen.paste(part, (0, top))
        saved(screen, tmp_path / f"{name}.png")
    for number in (1, 2):
        saved(noisy(CAT, 9, number), tmp_path / f"{number}.jpg", exif=_taken(f"2020:01:0{number}"))
    assert not gpucomp.duplicates(tmp_path).groups


def test_a_jpeg_is_kept_rather_than_what_was_made_from_it(tmp_path):
    original = Image.open(saved(photo("astronaut"), tmp_path / "original.jpg", 70))
    saved(original, tmp_path / "export.png")
    saved(original, tmp_path / "finer.jpg", 97)
    names = ["export.png", "finer.jpg"]
    assert relations(gpucomp.duplicates(tmp_path)) == dict.fromkeys(names, ("same", "original.jpg"))
    saved(original.resize((600, 600)), tmp_path / "finer.jpg", 90)
    os.utime(tmp_path / "original.jpg", (1, 1))
    os.utime(tmp_path / "export.png", (2, 2))
    assert relations(gpucomp.duplicates(tmp_path)) == dict.fromkeys(names, ("same", "original.jpg"))


def test_a_good_jpeg_is_kept_rather_than_a_finer_one_made_from_it(tmp_path):
    saved(Image.open(saved(CAT, tmp_path / "original.jpg", 93)), tmp_path / "finer.jpg", 98)
    assert relations(gpucomp.duplicates(tmp_path)) == {"finer.jpg": ("same", "original.jpg")}


def test_no_member_is_linked_through_a_chain():
    wide = np.hstack([photograph("grass"), photograph("gravel")])[:200]
    found = gpucomp.duplicates([wide[:, left : left + 200] for left in range(0, 800, 70)])
    assert len(found.groups) > 2
    for keep, *others in found.groups:
        assert all(abs(int(keep.item[1:-1]) - int(other.item[1:-1])) == 1 for other in others)


def test_the_copies_of_an_edited_copy_are_safe_to_remove_too(archive, tmp_path):
    for name, source in {
        "a": "originals/coffee",
        "b": "copies/grey",
        "c": "copies/crop",
        "cc": "copies/crop",
    }.items():
        shutil.copy(archive / f"{source}.jpg", tmp_path / f"{name}.jpg")
    found = gpucomp.duplicates(tmp_path)
    assert relations(found) == {"b.jpg": ("edited", "a.jpg"), "cc.jpg": ("identical", "c.jpg")}
    assert found.groups[1][0].edit == "from group 1: cropped to 60%"


def test_many_copies_and_blanks_take_few_comparisons(monkeypatch, rng):
    pairs, compare = [], links.compare
    monkeypatch.setattr(links, "compare", lambda *job: pairs.extend(job[1]) or compare(*job))
    small = photo("astronaut", 100)
    copies = [recoded(small.resize((side, side)), 70 + n) for side in (100, 60) for n in range(25)]
    blanks = [np.full((60, 80), shade, np.uint8) for shade in range(0, 250, 10)]
    grain = [rng.integers(20, 23, (60, 80), np.uint8) for _ in range(25)]
    found = gpucomp.duplicates([*copies, *blanks, *grain])
    assert {member.item for member in found} == {f"[{number}]" for number in range(50)}
    assert all(keep.edit.startswith("from group 1") for keep, *_ in found.groups[1:])
    assert len(pairs) < 4 * len(copies)


def test_tiny_pictures_of_one_kind_are_no_copies():
    stack = np.concatenate([faces(), faces()[7:8]])
    assert relations(gpucomp.duplicates(stack)) == {"[100]": ("identical", "[7]")}


def test_other_files_are_identical_or_nothing(tmp_path, cli):
    files = {"a.mp4": b"film", "b.mov": b"film", "c.mp4": b"filM", "empty": b"", "void": b""}
    files |= {
        "torn.jpg": b"\xff\xd8\xff.",
        "torn 2.jpg": b"\xff\xd8\xff.",
        "a.txt": b"x",
        "c.txt": b"x",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.mp4").symlink_to("c.mp4")
    assert relations(gpucomp.duplicates(tmp_path)) == {"b.mov": ("identical", "a.mp4")}
    (tmp_path / "torn 3.jpg").write_bytes(b"\xff\xd8\xff..")
    done = cli("duplicates", tmp_path)
    assert "1 group among 5 items" in done.err
    assert all(f"{name}.jpg" in done.err for name in ("torn", "torn 2", "torn 3"))
    assert "b.mov,identical,1,,,,4" in done.out
    assert not gpucomp.duplicates([tmp_path / "a.mp4"] * 2).groups
    assert "torn" in cli("duplicates", tmp_path, "--strict", ok=False).err
    assert "reference itself" in cli("duplicates", tmp_path, "--against", tmp_path, ok=False).err


def test_an_interrupted_search_goes_on(archive, found, tmp_path, monkeypatch):
    resources = gpucomp.Resources(threads=1, tuning=Tuning(save_seconds=0))
    compare, calls = links.compare, iter(range(1000))

    def interrupted(*pair):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return compare(*pair)

    monkeypatch.setattr(links, "compare", interrupted)
    with pytest.raises(KeyboardInterrupt):
        CopySearch.of(archive, None).run(resources, tmp_path / "groups.csv")
    monkeypatch.setattr(features, "detect", lambda *_: pytest.fail("read again"))
    assert list(gpucomp.duplicates(archive, output=tmp_path / "groups.csv")) == list(found)
    assert [path.name for path in tmp_path.iterdir()] == ["groups.csv"]


def test_the_command_writes_its_table_and_report_beside_the_items(cli, archive, tmp_path):
    shutil.copy(archive / "originals/coffee.jpg", tmp_path)
    shutil.copy(archive / "copies/crop.jpg", tmp_path / "<b>&.jpg")
    for _ in range(2):
        done = cli(
            "duplicates", tmp_path, "-o", tmp_path / "g.csv", "--report", tmp_path / "g.html"
        )
    assert "1 group among" in done.err
    header, keep, copy = csv.reader(io.StringIO((tmp_path / "g.csv").read_text()))
    assert header == "group item relation shared edit width height bytes".split()
    assert (keep[2], copy[2:5]) == ("keep", ["edited", "0.6", "cropped to 60%"])
    report = (tmp_path / "g.html").read_text("utf-8")
    assert report.count("<img") == 3
    assert "&lt;b&gt;&amp;.jpg" in report
