import errno
import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

import gpucomp
from gpucomp.similarity import copies
from gpucomp.similarity.copies.moving import journal
from tests.copies.pictures import photo, saved


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def photos(tmp_path):
    folder, cat = tmp_path / "photos", photo("chelsea", 180)
    saved(cat, folder / "a/cat.jpg")
    saved(cat.resize((120, 80)), folder / "b/c/small.jpg")
    saved(cat.crop((0, 0, 150, 100)), folder / "b/crop.jpg")
    shutil.copy(folder / "a/cat.jpg", folder / "b/cat.jpg")
    for name in ("b/cat.xmp", "b/c/small.jpg.json", "a/cat.xmp"):
        (folder / name).write_text("five stars")
    return folder


MOVED = {"b/cat.jpg", "b/cat.xmp", "b/c/small.jpg", "b/c/small.jpg.json"}


def test_copies_move_with_their_own_sidecars_and_come_back(cli, photos, tmp_path):
    before, time = contents(photos), (photos / "b/cat.jpg").stat().st_mtime_ns
    assert "moved 4 files" in cli("duplicates", photos, "--move-to", tmp_path / "spare").err
    assert contents(tmp_path / "spare").keys() == MOVED
    assert contents(photos).keys() == before.keys() - MOVED
    assert "put back 4 files" in cli("restore", tmp_path / "spare").err
    assert contents(photos) == before
    assert (photos / "b/cat.jpg").stat().st_mtime_ns == time
    assert not list((tmp_path / "spare").iterdir())
    assert "no copies were moved" in cli("restore", tmp_path / "spare", ok=False).err


def test_a_copy_that_was_set_aside_is_never_the_one_to_keep(cli, photos):
    cli("duplicates", photos, "--move-to", photos / "0")
    assert [member.relation for member in gpucomp.duplicates(photos)] == ["keep", "edited"]


@pytest.mark.parametrize(
    ("changed", "left"), [("a/cat.jpg", 2), ("b/cat.jpg", 1), ("b/c/small.jpg", 1)]
)
@pytest.mark.parametrize("gone", [False, True])
def test_both_files_are_checked_again(photos, tmp_path, changed, left, gone):
    found = gpucomp.duplicates(photos)
    saved(photo("coffee", 180), photos / changed)
    if gone:
        (photos / changed).unlink()
    assert len(found.move_to(tmp_path / "spare").skipped) == left
    assert changed not in contents(tmp_path / "spare")


def test_a_folder_that_holds_anything_else_is_refused(cli, photos, tmp_path):
    before, spare = contents(photos), tmp_path / "spare"
    assert "holds cat." in cli("duplicates", photos, "--move-to", photos / "a", ok=False).err
    refused = cli("duplicates", photos, "--move-to", spare, "-o", spare / "a.csv", ok=False)
    assert "for the copies alone" in refused.err
    assert contents(photos) == before
    cli("duplicates", photos, "--move-to", spare)
    (spare / ".DS_Store").write_text("a file manager's")
    cli("duplicates", photos, "--move-to", spare)
    (spare / "b/.mine").write_text("mine")
    assert "holds b/.mine" in cli("duplicates", photos, "--move-to", spare, ok=False).err


def test_a_picture_put_among_moved_copies_is_still_searched_and_is_no_keep(photos):
    gpucomp.duplicates(photos).move_to(spare := photos / "0")
    for name in ("0/x.jpg", "b/other.jpg"):
        saved(photo("coffee", 180), photos / name)
    moves = gpucomp.duplicates(photos).move_to(photos.parent / "more")
    assert ["among moved copies" in reason for _, reason in moves.skipped] == [True]
    assert copies.restore(spare).skipped == [(str(spare / "x.jpg"), "the record does not name it")]
    assert (spare / journal.JOURNAL).exists()


def test_restoring_overwrites_nothing_and_keeps_the_record(cli, photos, tmp_path):
    cli("duplicates", photos, "--move-to", spare := tmp_path / "spare")
    (photos / "b/c/small.jpg").write_text("new")
    outcome = json.loads(cli("restore", spare, "--json", ok=False).out)
    assert (len(outcome["done"]), len(outcome["skipped"])) == (2, 2)
    assert (photos / "b/c/small.jpg").read_text() == "new"
    (photos / "b/c/small.jpg").unlink()
    assert len(copies.restore(spare).done) == 2


def test_a_name_that_is_used_again_is_moved_again(photos, tmp_path):
    gpucomp.duplicates(photos).move_to(spare := tmp_path / "spare")
    earlier = contents(spare)
    for name in ("a/x.jpg", "b/cat.jpg"):
        saved(photo("coffee", 180), photos / name)
    assert gpucomp.duplicates(photos).move_to(spare).done[0][1] == str(spare / "2/b/cat.jpg")
    assert contents(spare) == earlier | {"2/b/cat.jpg": (photos / "a/x.jpg").read_bytes()}
    assert len(copies.restore(spare).skipped) == 2
    assert contents(spare).keys() == {"b/cat.jpg", "b/cat.xmp"}


def test_json_says_what_moved_and_a_refusal_is_a_failure(cli, photos, tmp_path):
    (photos / ".best").symlink_to("b/c/small.jpg")
    done = cli("duplicates", photos, "--move-to", spare := tmp_path / "spare", "--json", ok=False)
    assert done.code == 1
    assert [(r["moved_to"], r["moved_with"], r["refused"]) for r in json.loads(done.out)] == [
        (None, [], None),
        (str(spare / "b/cat.jpg"), [str(spare / "b/cat.xmp")], None),
        (None, [], "a link leads to it"),
        (None, [], None),
    ]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("folder", ["photos/spare", "spare"])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_restoring_follows_an_archive_that_went_with_the_folder(
    photos, tmp_path, folder, carry, version
):
    (old := tmp_path / "old").mkdir()
    before, new = contents(photos.rename(old / "photos")), tmp_path / "new"
    gpucomp.duplicates(old / "photos").move_to(old / folder)
    record = old / folder / journal.JOURNAL
    record.write_text(record.read_text().replace('"version": 2', f'"version": {version}'))
    carry(old, new)
    archive = new / "photos"
    if folder == "photos/spare":
        archive, folder = archive.rename(new / "renamed"), "renamed/spare"
    assert not copies.restore(new / folder).skipped
    assert contents(archive) == before


@pytest.mark.parametrize("mount_point", [False, True])
def test_restoring_stops_if_the_archive_is_away(cli, photos, tmp_path, mount_point):
    before = contents(photos)
    cli("duplicates", photos, "--move-to", photos / "spare")
    spare, away = (photos / "spare").rename(tmp_path / "spare"), photos.rename(tmp_path / "away")
    if mount_point:
        photos.mkdir()
    assert "missing or not mounted" in cli("restore", spare, ok=False).err
    assert (contents(spare).keys(), photos.exists()) == (MOVED, mount_point)
    cli("restore", spare, "--archive", away)
    assert contents(away) == before


@pytest.mark.skipif(os.name != "posix", reason="it needs owners")
def test_owners_and_private_folders_stay_so_on_another_drive(photos, tmp_path, monkeypatch):
    def linking(source, target, link=os.link):
        if Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, "another device")
        link(source, target)

    def rights(root):
        statuses = ((root / name).stat() for name in ("", "b/c", "b/c/small.jpg"))
        return [(status.st_uid, status.st_mode) for status in statuses]

    monkeypatch.setattr(os, "link", linking)
    for name, mode in (("", 0o750), ("b/c", 0o700), ("b/c/small.jpg", 0o640)):
        (photos / name).chmod(mode)
        os.chown(photos / name, os.geteuid() or 1234, -1)
    before = rights(photos)
    gpucomp.duplicates(photos).move_to(spare := tmp_path / "spare")
    assert rights(spare) == before
    (photos / "b/c").rmdir()
    copies.restore(spare)
    assert rights(photos) == before


def test_no_link_is_left_dangling(photos, tmp_path):
    (photos / ".favourites").mkdir()
    (photos / ".favourites/best").symlink_to("../b/c/small.jpg")
    (tmp_path / "reference").mkdir()
    (tmp_path / "reference/cat.jpg").symlink_to(photos / "b/cat.jpg")
    shutil.copy(photos / "b/cat.xmp", tmp_path / "reference")
    moves = gpucomp.duplicates(photos, tmp_path / "reference").move_to(tmp_path / "spare")
    assert contents(tmp_path / "spare").keys() == {"a/cat.jpg", "a/cat.xmp"}
    assert [reason for _, reason in moves.skipped] == ["a link leads to it"] * 2


def test_the_reference_is_never_touched(cli, photos, tmp_path):
    before = contents(photos / "b")
    for folder, words in ((photos / "b/spare", "in the reference"), (tmp_path, "holds the items")):
        assert (
            words
            in cli(
                "duplicates", photos, "--against", photos / "b", "--move-to", folder, ok=False
            ).err
        )
    cli("duplicates", photos, "--against", photos / "b", "--move-to", tmp_path / "spare")
    assert contents(photos / "b") == before
    assert contents(tmp_path / "spare").keys() == {"a/cat.jpg", "a/cat.xmp"}


def test_one_copy_can_be_moved_for_another_keep_and_put_back(photos, tmp_path):
    a, b, small = (str(photos / name) for name in ("a/cat.jpg", "b/cat.jpg", "b/c/small.jpg"))
    spare = tmp_path / "spare"
    assert not copies.move([(a, b), (b, a)], spare, [str(photos)]).done
    assert not copies.move([(a, small)], spare, [str(photos)]).done
    copies.move([(a, b), (small, b)], spare, [str(photos)])
    copies.restore(spare, [a])
    assert {move.target for move in copies.moved(spare)} == {"b/c/small.jpg", "b/c/small.jpg.json"}


def test_a_copy_stays_if_the_one_to_keep_is_among_moved_copies(photos, tmp_path):
    gpucomp.duplicates(photos).move_to(spare := tmp_path / "spare")
    assert not gpucomp.duplicates(photos, spare).move_to(tmp_path / "more").done


def test_a_path_that_leaves_a_link_upwards_moves_the_file_that_was_checked(photos, tmp_path):
    (tmp_path / "here").mkdir()
    (tmp_path / "here/link").symlink_to(photos)
    other = saved(photo("coffee", 180), tmp_path / "here/photos/b/cat.jpg")
    (photos / "best").symlink_to("b/c/small.jpg")
    gpucomp.duplicates(tmp_path / "here/link/../photos").move_to(tmp_path / "spare")
    assert other.exists()
    assert contents(tmp_path / "spare").keys() == {"b/cat.jpg", "b/cat.xmp"}


def test_another_name_for_the_entry_to_keep_is_not_moved(photos, tmp_path):
    """A hard link beside it stands in for `CAT.JPG` on a drive that ignores case."""
    os.link(keep := photos / "a/cat.jpg", alias := photos / "a/alias.jpg")
    assert not copies.move([(str(alias), str(keep))], tmp_path / "spare", [str(photos)]).done


def test_a_move_is_undone_if_the_one_to_keep_goes_meanwhile(photos, tmp_path, monkeypatch):
    found, add = gpucomp.duplicates([photos / "a/cat.jpg", photos / "b/cat.jpg"]), journal.add
    monkeypatch.setattr(journal, "add", lambda *a: ((photos / "a/cat.jpg").unlink(), add(*a)))
    assert not found.move_to(tmp_path / "spare").done
    assert {"b/cat.jpg", "b/cat.xmp"} <= contents(photos).keys()


def test_only_the_groups_that_are_named_are_moved(photos, tmp_path):
    found = gpucomp.duplicates(photos)
    with pytest.raises(gpucomp.InputError, match="from 1 to 1, not 0"):
        found.move_to(tmp_path / "spare", [0])
    assert not found.move_to(tmp_path / "spare", []).done
    assert len(found.move_to(tmp_path / "spare", [1]).done) == len(MOVED)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("drive", ["the same", "another", "without links"])
@pytest.mark.parametrize("then", ["restore", "move again"])
def test_a_kill_at_any_moment_loses_nothing(photos, tmp_path, monkeypatch, drive, then):
    before, spare, link = contents(photos), tmp_path / "spare", os.link
    pairs = [(str(photos / "b/cat.jpg"), str(photos / "a/cat.jpg"))]

    def linking(source, target):
        if drive == "without links":
            raise OSError(errno.EPERM, "not permitted")
        if drive == "another" and Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, "another device")
        link(source, target)

    monkeypatch.setattr(os, "link", linking)
    for moment in count():
        steps = count()

        def mortal(call, steps=steps, moment=moment):
            def step(*args, **options):
                if next(steps) >= moment:  # Nor does any tidying up happen.
                    raise Killed
                return call(*args, **options)

            return step

        with monkeypatch.context() as patch:
            for name in ("link", "unlink", "rename", "fsync"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                copies.move(pairs, spare, [str(photos)])
                copies.restore(spare)
                break
            except Killed:
                pass
        assert contents(spare) | contents(photos) == before
        if then == "move again":
            copies.move(pairs, spare, [str(photos)])
            assert contents(spare).keys() == {"b/cat.jpg", "b/cat.xmp"}
        if (spare / journal.JOURNAL).exists():
            assert not copies.restore(spare).skipped
        assert (contents(photos), contents(spare)) == (before, {})
        assert not list(tmp_path.rglob(".partial-*"))
    assert moment >= 5


def test_a_journal_of_version_1_is_read_though_it_was_cut_short(tmp_path):
    for name in ("spare", "was"):
        (tmp_path / name).mkdir()
    (tmp_path / "spare/a.jpg").write_text("a")
    source = (tmp_path / "was/a.jpg").as_posix()
    line = (
        f'{{"format": "gpucomp moves", "version": 1, "source": "{source}", "target": "a.jpg", '
        f'"copy": "{source}", "keep": "/b.jpg"}}'
    )
    (tmp_path / "spare" / journal.JOURNAL).write_text(line.replace('"a.jpg"', '"../a.jpg"'))
    with pytest.raises(gpucomp.InputError, match="damaged"):
        copies.restore(tmp_path / "spare")
    (tmp_path / "spare" / journal.JOURNAL).write_text("[" * 100_000)
    with pytest.raises(gpucomp.InputError, match="not a record"):
        copies.restore(tmp_path / "spare")
    (tmp_path / "spare" / journal.JOURNAL).write_text(f"\n{line[:40]}\n{line}\n{line[:70]}")
    copies.restore(tmp_path / "spare")
    assert contents(tmp_path) == {"was/a.jpg": b"a"}


def test_a_new_folder_of_the_archives_name_is_not_the_archive(photos, tmp_path):
    before = contents(photos)
    gpucomp.duplicates(photos).move_to(spare := tmp_path / "spare")
    old = photos.rename(tmp_path / "2020")
    saved(photo("coffee", 180), photos / "new.jpg")
    with pytest.raises(gpucomp.InputError, match="missing or not mounted"):
        copies.restore(spare)
    copies.restore(spare, archive=old)
    assert contents(old) == before


def test_one_place_is_not_taken_for_two_archives(photos, tmp_path):
    shutil.copytree(photos / "b", photos / "c")
    before = contents(photos)
    gpucomp.duplicates(sorted(photos.iterdir())).move_to(spare := tmp_path / "spare")
    top = photos.rename(tmp_path / "top")
    with pytest.raises(gpucomp.InputError, match="missing or not mounted"):
        copies.restore(spare, archive=top / "b")
    copies.restore(spare, archive=top)
    assert contents(top) == before
