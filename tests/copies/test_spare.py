"""The rule: a file is spare only if deleting it loses nothing."""

import io
import os
import random
import re

import numpy as np
import pytest
from PIL import Image

import gpucomp
from tests.copies import archives as a
from tests.copies.archives import encoded, files_in, smaller, tags, write

PHOTO = a.picture()
SHOT = encoded(PHOTO, exif=tags())
PLACED = encoded(PHOTO, exif=tags(latitude=33.0))
SMALL = encoded(smaller(SHOT), quality=75)
HEIC = encoded(PHOTO, "HEIF", quality=60, exif=tags(), icc_profile=a.WIDE_GAMUT)
DEEP = np.asarray(PHOTO, np.uint16) * 256 + np.asarray(PHOTO)[::-1]
FOUR_BANDS = np.dstack([PHOTO, np.asarray(PHOTO)[..., 0] // 2])
PROFILE = [(34675, 7, len(a.WIDE_GAMUT), a.WIDE_GAMUT, True)]
RAW, MOVIE, RATING = a.dng(PHOTO), a.video(), a.xmp(rating=5)
EXPORT = encoded(a.decoded(HEIC), quality=85, exif=tags(), icc_profile=a.WIDE_GAMUT)

#: For each archive: its files, those that go, and words that the table must have.
CASES = {
    "a backup and a messenger's copy": (
        {"album/1.jpg": PLACED, "backup/2021/1.jpg": PLACED, "chat/1.jpg": SMALL},
        "backup/2021/1.jpg chat/1.jpg",
        "resized to 60%",
    ),
    "a lossless master": (
        {"master.tif": encoded(PHOTO, "TIFF", exif=tags()), "a.jpg": SHOT},
        "a.jpg",
        "",
    ),
    "sixteen bits under a profile": (
        {
            "a.tif": a.tiff(DEEP & 0xFF00, extratags=PROFILE),
            "b.tif": a.tiff(DEEP, extratags=PROFILE),
            "c.jpg": encoded(PHOTO, exif=tags(), icc_profile=a.WIDE_GAMUT),
        },
        "",
        "has more than 8 bits",
    ),
    "a fourth band": (
        {"a.tif": a.tiff(PHOTO), "scene.tif": a.tiff(FOUR_BANDS, extrasamples=[0])},
        "a.tif",
        "",
    ),
    "a georeference": (
        {"a.png": encoded(PHOTO, "PNG"), "sheet.tif": a.tiff(PHOTO, extratags=a.GEOTIFF)},
        "a.png",
        "",
    ),
    "a camera's HEIC": ({"b.heic": HEIC, "export/a.jpg": EXPORT}, "export/a.jpg", ""),
    "an enlargement": (
        {"big.jpg": encoded(smaller(SHOT, 2), exif=tags()), "original.jpg": SHOT},
        "big.jpg",
        "resized to 200%",
    ),
    "the only place": ({"a.jpg": SHOT, "phone/b.jpg": PLACED}, "a.jpg", ""),
    "the only caption": (
        {"large.jpg": SHOT, "small.jpg": encoded(smaller(SHOT), exif=tags("A mill"))},
        "",
        "resized to 60%, but has the only caption",
    ),
    "two captions, one of them twice": (
        dict.fromkeys(["a.jpg", "b.jpg"], encoded(PHOTO, exif=tags("A mill")))
        | {"c.jpg": encoded(PHOTO, exif=tags("The mill", 33.0))},
        "b.jpg",
        "from c.jpg: saved again, but has its own caption",
    ),
    "fewer keywords": (
        {
            "a.jpg": encoded(PHOTO, xmp=a.xmp("mill")),
            "b.jpg": encoded(PHOTO, xmp=a.xmp("dam", "mill")),
        },
        "a.jpg",
        "",
    ),
    "a motion photo": (
        {"a.jpg": SHOT, "motion.jpg": SMALL + MOVIE, "still.jpg": SMALL},
        "still.jpg",
        "has a video",
    ),
    "the only sidecar": ({"a.jpg": SHOT, "b/long.jpg": SHOT, "b/long.xmp": RATING}, "a.jpg", ""),
    "two sidecars": (
        {"a.jpg": SHOT, "a.jpg.json": b"{}", "b.jpg": SHOT, "b.xmp": RATING},
        "",
        "identical, but has its own sidecar, b.xmp",
    ),
    "a sidecar of an unknown kind": (
        {"a.jpg": SHOT, "b.jpg": SMALL, "B.notes": b"Aunt May"},
        "",
        "has the only sidecar, B.notes",
    ),
    **{
        f"{name} beside {picture}": (
            {"a.jpg": SHOT, picture: SMALL, name: b"edits"},
            "",
            ", but has",
        )
        for picture, name in (
            ("IMG_1.jpg", "IMG_O1.AAE"),
            ("IMG_1.jpg", "IMG_1_HEVC.MOV"),
            ("IMG_1.jpg", "IMG_1_01.jpg.xmp"),
            ("IMG_1(1).jpg", "IMG_1.jpg.supplemental-metadata(1).json"),
            (f"{'long' * 13}.jpg", f"{'long' * 11}lo.json"),
            ("PXL_1.MP.jpg", "PXL_1.MP"),
            ("PXL_1.RAW-01.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"),
            ("caf\u00e9.jpg", "cafe\u0301.xmp"),
            ("b.jpg", "CaptureOne/Settings153/b.jpg.cos"),
        )
    },
    "equal sidecars of no known owner": ({"a.xmp": RATING, "b.xmp": RATING, "a.pdf": b"."}, "", ""),
    "a copy in the trash": ({"Trash/a.jpg": SHOT, "2020/IMG_1.jpg": SHOT}, "Trash/a.jpg", ""),
    "the source in the trash": ({"Trash/a.jpg": SHOT, "b.jpg": SMALL}, "", "only a copy in Trash"),
    "sidecars of the RAW and of the JPEG, swapped": (
        {f"{f}/1.{end}": data for f in "ab" for end, data in (("dng", RAW), ("jpg", SHOT))}
        | {"a/1.jpg.xmp": b"1", "a/1.dng.xmp": b"2", "b/1.jpg.xmp": b"2", "b/1.dng.xmp": b"1"},
        "",
        "has its own sidecar",
    ),
    "a Live Photo": ({"a.jpg": SHOT, "p/IMG_1.JPG": SHOT, "p/IMG_1.MOV": MOVIE}, "a.jpg", ""),
    "a Live Photo's export, with the video": (
        {"a/1.jpg": EXPORT, "a/1.mov": MOVIE, "b/IMG_1.heic": HEIC, "b/IMG_1.mov": MOVIE},
        "a/1.jpg a/1.mov",
        "",
    ),
    "an export beside its Live Photo": (
        {"1.heic": HEIC, "1.jpg": EXPORT, "1.mov": MOVIE},
        "1.jpg",
        "",
    ),
    "one video with two pictures": (
        {"a.jpg": SHOT, "a.mov": MOVIE, "b.jpg": encoded(a.picture("coffee")), "b.mov": MOVIE},
        "",
        "identical, but belongs with b.jpg",
    ),
    "a RAW and its JPEG": ({"a.jpg": SHOT, "s/1.DNG": RAW, "s/1.JPG": SHOT}, "a.jpg", "RAW data"),
    "that pair twice, and the RAW alone": (
        {
            f"{folder}/1.{suffix}": data
            for folder in "ab"
            for suffix, data in (("dng", RAW), ("jpg", SHOT))
        }
        | {"1.dng": RAW},
        "1.dng b/1.dng b/1.jpg",
        "",
    ),
    "a RAW under another suffix": (
        {"negative.tif": RAW, "web.jpg": encoded(PHOTO)},
        "",
        "shows more than the RAW's preview",
    ),
    "the parts of two shapefiles": (
        {"a.shp": b"1", "a.prj": b"WGS", "b.shp": b"2", "b.prj": b"WGS"},
        "",
        "has its own sidecar, b.shp",
    ),
    **{
        f"the inside of {library}": (
            {"a.jpg": SHOT, f"{library}/o/1.jpg": SHOT, f"{library}/d/1.jpg": SMALL} | more,
            "",
            f"lies in {library}",
        )
        for library, more in (
            ("Photos Library.photoslibrary", {}),
            ("Talk.slides", {}),
            ("Pictures", {"Pictures/digikam4.db": b"."}),
        )
    },
    "a folder that only has a dot": (
        {"a.jpg": SHOT, "v1.2/p.old/a.jpg": SHOT},
        "v1.2/p.old/a.jpg",
        "",
    ),
    **{
        f"half a JPEG and {name}": ({"1.jpg": torn, "2.jpg": torn, "sound.jpg": SHOT}, "", "")
        for name, torn in (
            ("zeros", SHOT[: len(SHOT) // 2].ljust(len(SHOT) - 2, b"\0") + SHOT[-2:]),
            ("an end marker", SHOT[: len(SHOT) // 2] + SHOT[-2:]),
        )
    },
}


@pytest.mark.parametrize("case", CASES)
def test_only_what_is_spare_is_moved(tmp_path, case):
    files, spare, words = CASES[case]
    archive = write(tmp_path / "archive", files)
    for age, name in enumerate(spare.split()):
        os.utime(archive / name, (age, age))
    found = gpucomp.duplicates(archive)
    assert not found.move_to(tmp_path / "spare").skipped
    assert files.keys() - files_in(archive).keys() == set(spare.split())
    assert not words or any(words in member.edit for member in found), list(found)
    assert all((archive / m.item).exists() != (m.relation in ("identical", "same")) for m in found)
    assert not case.startswith("half") or not found.groups


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        ({"a.jpg": PLACED}, {"a.jpg": SHOT}, "has the only place"),
        ({"a.jpg": SHOT + MOVIE}, {"a.jpg": SHOT}, "has a video"),
        ({"a.jpg": SHOT, "a.xmp": RATING}, {"a.jpg": SHOT}, "has the only sidecar, a.xmp"),
        ({"a.heic": HEIC}, {"a.jpg": EXPORT}, "is in a camera's own format"),
        ({"a.tif": encoded(PHOTO, "TIFF")}, {"a.jpg": SHOT}, "the keep"),
        ({"a.jpg": SHOT, "a.xmp": RATING}, {"a.jpg": SHOT, "bb.jpg": SHOT, "bb.xmp": RATING}, None),
    ],
)
def test_the_rule_holds_against_a_reference(tmp_path, ours, theirs, reason):
    found = gpucomp.duplicates(write(tmp_path / "new", ours), write(tmp_path / "old", theirs))
    found.move_to(tmp_path / "spare")
    assert files_in(tmp_path / "new") == (ours if reason else {})
    assert found.groups[0][1].edit.endswith(reason or "")


def test_a_bundle_that_a_wildcard_names_is_still_one(tmp_path):
    write(tmp_path, {"photos/long.jpg": SHOT, "Talk.slides/1.jpg": SHOT})
    assert [member.relation for member in gpucomp.duplicates([*tmp_path.iterdir()])][1] == "stays"


def test_copies_within_a_new_batch_are_reported_too(tmp_path):
    coffee, crop = encoded(a.picture("coffee")), encoded(PHOTO.crop((0, 0, 200, 180)))
    new = {"1.jpg": SMALL, "2.jpg": SMALL, "3.jpg": crop, "4.jpg": crop, "5.jpg": coffee}
    new |= {"6.jpg": coffee, "7.jpg": encoded(smaller(coffee))}
    found = gpucomp.duplicates(
        write(tmp_path / "new", new), write(tmp_path / "old", {"0.jpg": SHOT})
    )
    assert [[f"{m.item[-5]} {m.relation}" for m in group] for group in found.groups] == [
        ["0 keep", "1 same", "2 same", "3 edited", "4 edited"],
        ["5 keep", "6 identical", "7 same"],
        ["3 keep", "4 identical"],
    ]
    assert found.groups[2][0].edit.startswith("from group 1: cropped")


def _random_archive(rng):
    """Versions of two photographs, each with what it alone may hold."""
    files = {}
    for number in range(rng.randint(5, 8)):
        stem = f"{rng.choice(['a', 'b', 'b/c'])}/{number}"
        if files and rng.random() < 0.3:
            name = rng.choice([name for name in files if name[-3:] not in ("xmp", "mov")])
            files[f"{stem}.{name.rpartition('.')[2]}"] = files[name]
        else:
            image = a.picture(
                rng.choice(["astronaut"] * 3 + ["coffee"]), rng.choice([180, 180, 120])
            )
            form, options = rng.choice(["JPEG", "JPEG", "PNG", "TIFF", "WEBP"]), {}
            if rng.random() < 0.5:
                options["exif"] = tags(rng.choice([None, "mill", "dam"]), rng.choice([None, 33.0]))
            if rng.random() < 0.15:
                options["icc_profile"] = a.WIDE_GAMUT
            if form in ("JPEG", "WEBP") and rng.random() < 0.2:
                options["xmp"] = a.xmp(*rng.sample(["kw-1", "kw-2", "kw-3"], 2))
            if form in ("PNG", "TIFF") and rng.random() < 0.15:
                options |= {"save_all": True, "append_images": [image.rotate(90)]}
            tail = a.video(rng.randrange(2)) if rng.random() < 0.1 else b""
            files[f"{stem}.{form.lower()}"] = encoded(image, form, **options) + tail
        for suffix, part in (("xmp", a.xmp(rating=rng.randint(1, 2))), ("mov", MOVIE)):
            if rng.random() < 0.15:
                files[f"{stem}.{suffix}"] = part
    return files


def _holdings(files):
    """By Pillow alone: each scene's facts, and each one's pictures as (width, lossless, pixels)."""
    facts, pictures = set(), []
    for name, data in files.items():
        if name[-3:] in ("xmp", "mov"):
            continue
        image = Image.open(io.BytesIO(data))
        scene, exif = image.width == image.height, image.getexif()
        own = [*exif.get_ifd(0x8825).items(), *exif.get_ifd(0x8769).items()]
        own += [
            exif.get(270),
            exif.get(271),
            image.info.get("icc_profile"),
            *re.findall(rb"kw-\d", data),
        ]
        own += [getattr(image, "n_frames", 1) > 1, data.partition(b"ftypqt")[2]]
        own += [files.get(f"{name.rpartition('.')[0]}.{suffix}") for suffix in ("xmp", "mov")]
        facts |= {(scene, fact) for fact in own if fact}
        pictures.append((scene, image.width, image.format in ("PNG", "TIFF")))
    return facts, pictures


@pytest.mark.parametrize("seed", range(24))
def test_whatever_an_archive_held_is_still_in_it(tmp_path, seed):
    rng = random.Random(seed)
    before = _random_archive(rng)
    archive = write(tmp_path / "archive", before)
    is_split = seed % 3 == 0 and {name[0] for name in before} == {"a", "b"}
    found = gpucomp.duplicates(*((archive / "a", archive / "b") if is_split else (archive,)))
    assert not found.move_to(tmp_path / "spare").skipped
    after = files_in(archive)
    (facts, pictures), (facts_left, pictures_left) = _holdings(before), _holdings(after)
    assert facts_left == facts
    for scene, width, lossless in pictures:
        assert max(p for p in pictures_left if p[0] == scene) >= (scene, width, lossless)
    stems = {name.rpartition(".")[0] for name in after if name[-3:] not in ("xmp", "mov")}
    assert {name.rpartition(".")[0] for name in after} == stems
    # And no file is there twice unless a companion tells the two apart.
    lone = [
        d
        for n, d in after.items()
        if sum(o.startswith(n.rpartition(".")[0] + ".") for o in after) == 1
    ]
    assert is_split or len(lone) == len(set(lone))
