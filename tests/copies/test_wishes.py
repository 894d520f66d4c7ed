"""The user's say: preferred and protected folders, the page's decisions, and plans."""

import csv
import json

import pytest

import gpucomp
from gpucomp.similarity import copies
from gpucomp.similarity.copies.spare.decisions import DecisionFile, Decisions
from tests.copies.archives import encoded, files_in, picture, smaller, tags, write

SHOT = encoded(picture())
FILES = {
    "a/1.jpg": SHOT,
    "b/1.jpg": SHOT,
    "c/e\u0301.jpg": SHOT,
    "c/small.jpg": encoded(smaller(SHOT)),
    "d/captioned.jpg": encoded(smaller(SHOT), exif=tags("A mill")),
}


@pytest.fixture
def gone(tmp_path, monkeypatch):
    """Lays out `photos` in the working folder, and gives the initials of what has left it."""
    monkeypatch.chdir(tmp_path)
    photos = write(tmp_path / "photos", FILES)
    return lambda: " ".join(name[:3] for name in FILES if name not in files_in(photos))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "b/1 c/e c/s"),
        ("--prefer photos/c --prefer photos/b", "a/1 b/1 c/s"),
        ("--prefer photos/d --prefer photos/b", "a/1 c/e c/s"),
        ("--protect photos/c", "a/1 b/1"),
        ("--protect photos/c --prefer photos/b", "a/1"),
        ("--protect .", ""),
    ],
)
def test_preferred_and_protected_folders(cli, gone, options, expected):
    cli("duplicates", "photos", "--move-to", "spare", *options.split())
    assert gone() == expected


def test_a_misspelt_folder_is_refused(cli, gone):
    done = cli("duplicates", "photos", "--move-to", "spare", "--protect", "photos/x", ok=False)
    assert ("--protect names it" in done.err, gone()) == (True, "")


@pytest.mark.parametrize("items", ["photos", ".", "photos/a photos/b photos/c"])
def test_the_pages_keepers_and_marks_are_obeyed(cli, gone, tmp_path, items):
    keeper, marked = (str(tmp_path / "photos" / name) for name in ("b/1.jpg", "c/small.jpg"))
    decisions = Decisions(frozenset({keeper}), frozenset({(marked, keeper)}))
    DecisionFile("photos.review").save(decisions)
    done = cli("duplicates", *items.split(), "--move-to", "spare")
    assert "was marked as not a duplicate" in done.out
    assert gone() == "a/1 c/e"


def _edited_plan(cli, path, separator=",", encoding="utf-8", **relations):
    cli("duplicates", "photos", "-o", path)
    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    for row in rows:
        row[2] = relations.get(row[1][7:10].replace("/", ""), row[2])
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["My plan"], [], header, *rows[::-1]])
    return path


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")]
)
def test_a_plan_is_edited_in_a_spreadsheet(cli, gone, tmp_path, separator, encoding):
    plan = _edited_plan(
        cli, tmp_path / "plan.csv", separator, encoding, a1="Move", b1="KEEP", cs=""
    )
    for _ in range(2):
        cli("duplicates", "photos", "--plan", plan, "--move-to", "spare")
        assert gone() == "a/1 c/e"


def test_every_move_of_a_plan_is_checked_again(cli, gone, tmp_path):
    plan = _edited_plan(cli, tmp_path / "plan.csv", dc="same")
    (tmp_path / "photos/b/1.xmp").write_text("rated since")
    done = cli("duplicates", "photos", "--plan", plan, "--move-to", "spare", "--json", ok=False)
    assert sorted(row["reason"] for row in json.loads(done.out)["skipped"]) == [
        "it has the only caption",
        "it has the only sidecar, 1.xmp",
    ]
    assert gone() == "c/e c/s"


def test_a_plan_moves_only_the_items_that_are_named(cli, gone, tmp_path):
    plan = _edited_plan(cli, tmp_path / "plan.csv")
    moves = copies.apply_plan(plan, ["photos/a", "photos/b"], "spare")
    assert ({reason for _, reason in moves.skipped}, gone()) == (
        {"it is not among the items"},
        "b/1",
    )


@pytest.mark.parametrize(
    ("relations", "words"), [({"a1": "stays"}, "has no `keep` row"), ({"b1": "delete"}, "line 7")]
)
def test_an_unclear_plan_moves_nothing(cli, gone, tmp_path, relations, words):
    plan = _edited_plan(cli, tmp_path / "plan.csv", **relations)
    with pytest.raises(gpucomp.InputError, match=words):
        copies.apply_plan(plan, "photos", "spare")
    assert not gone()


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_a_table_in_any_format_is_a_plan(gone, suffix):
    gpucomp.duplicates("photos", output=f"plan.{suffix}")
    assert len(copies.apply_plan(f"plan.{suffix}", "photos", "spare").done) == 3


def test_a_plan_that_holds_back_a_video_holds_back_its_picture(gone, tmp_path):
    write(tmp_path / "photos", {"a/1.mov": b"film", "b/1.mov": b"film"})
    gpucomp.duplicates("photos", output=(plan := tmp_path / "plan.csv"))
    plan.write_text(plan.read_text("utf-8").replace("1.mov,identical", "1.mov,stays"), "utf-8")
    ((_, reason),) = copies.apply_plan(plan, "photos", "spare").skipped
    assert (reason, gone()) == ("1.mov belongs with it, and it is one to keep", "c/e c/s")
