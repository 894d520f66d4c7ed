"""An index and files that change under it."""

import os
import shutil
import sqlite3
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpucomp import Index, InputError, Resources, pairwise, similarity
from gpucomp.execution import Runtime
from gpucomp.io.samples import crops
from gpucomp.similarity import Reading
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.index import catalogue, listing, stale
from gpucomp.similarity.local.inverted import InvertedFile
from gpucomp.similarity.nearest import structures

CONTEXT = similarity.Options("context")


@pytest.fixture
def index(folders):
    index = Index("index")
    index.add("gallery")
    return index


def answers(gallery):
    return (
        list(similarity.search(gallery, "queries", 3)),
        list(similarity.neighbors(gallery, 2)),
        list(similarity.classify(gallery, "queries")),
    )


def test_changed_files_are_read_again_and_deleted_ones_left_out(index, caplog):
    caplog.set_level("INFO")
    best = [found.match for found in index.search("queries", 1)]
    deleted, changed = sorted(set(best))[:2]
    content = Path(deleted).read_bytes()
    Path(deleted).unlink()
    shutil.copy("queries/coffee/26.png", changed)
    assert answers(index) == answers("index") == answers("gallery")
    assert "1 changed and read again, 1 moved or deleted and left out" in caplog.text
    Path(deleted).write_bytes(content)
    Path(changed).write_bytes(b"no longer an image")
    assert answers(index) == answers("gallery")


def test_a_deleted_file_is_left_out_beside_excluded_ones(index):
    last = Path(index.contents().entries[-1].path).rename("query.png")
    reading = Reading(exclude=("chelsea",))
    expected = similarity.search("gallery", last, 1, similarity.Options(reading=reading))
    assert list(index.search(last, 1, reading=reading)) == list(expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="No process shares an open file.")
def test_reading_moves_no_position_that_forked_processes_share(index):
    entries = index.contents().entries
    lines = entries.values.values._file.fileno()
    before = os.lseek(lines, 1, os.SEEK_SET)
    assert Path(entries[0].path).exists()
    assert os.lseek(lines, 0, os.SEEK_CUR) == before


@pytest.mark.parametrize("emptied", [False, True])
def test_a_folder_that_is_away_still_answers_and_is_not_pruned(index, emptied):
    expected = index.search("queries", 3, method="context").scores
    shutil.rmtree("gallery/coffee")
    if emptied:
        Path("gallery/coffee").mkdir()
    assert index.add("gallery", prune=True).pruned == 0
    np.testing.assert_array_equal(index.search("queries", 3, method="context").scores, expected)
    assert index.remove("gallery/coffee") == 4


def test_a_moved_file_is_recognised_and_a_link_is_not_listed_twice(index):
    shutil.copy("gallery/coffee/2.png", "gallery/rocket/moved.png")
    Path("gallery/coffee/2.png").unlink()
    Path("gallery/ihc").rename("gallery/stained")
    os.utime(next(Path("gallery/chelsea").iterdir()), (1, 1))
    assert (index.add("gallery"), len(index)) == ((0, 5, 19, 0, 0), 24)
    assert answers(index) == answers("gallery")
    Path("links").mkdir()
    Path("links/a.png").symlink_to("../gallery/rocket/moved.png")
    assert index.add("links").added == 0


def test_a_new_file_takes_no_folder_name_in_an_index_with_other_labels(folders):
    index = Index("index")
    index.add("gallery/coffee", ["a", "b", "a", "b"])
    index.add("gallery/rocket")
    assert similarity.find(index).labels() == [*"abab", *[""] * 4]


def test_an_open_index_keeps_its_gallery_until_a_writer_commits(index):
    first = index.search("queries", 1).gallery
    assert index.search("queries", 2).gallery is first
    Index("index").add("queries")
    assert len(index.search("queries", 1).gallery) == 36


def test_search_honours_a_reading(index):
    for reading in (Reading(grey=True), Reading(size=(20, 30)), Reading(exclude=["coffee"])):
        expected = similarity.search("gallery", "queries", 2, similarity.Options(reading=reading))
        assert list(index.search("queries", 2, reading=reading)) == list(expected)


def test_an_index_keeps_its_size_and_its_scale(tmp_path, labelled):
    images, index = labelled[0][:4], Index(tmp_path / "small", resize="30x20")
    index.add(images)
    found = Index(index.path).search(images[:1], 4, method="context")
    np.testing.assert_allclose(
        found.scores, np.sort(pairwise(images[:1], images, resize=(20, 30))), atol=1e-4
    )

    faces = list((images[..., 0] / 255).astype("f4"))
    (index := Index(tmp_path / "deep")).add(faces)
    before = index.search(faces, 4).scores
    index.add([255 * faces[0]], names=["odd"])
    index.remove("odd")
    np.testing.assert_array_equal(index.search(faces, 4).scores, before)


def test_the_rest_of_a_deep_stack_is_added_on_the_scale_of_its_first_rows(folders):
    pixels = crops(3, 32)[0].astype(np.uint16)
    np.save("bright.npy", pixels * 257)
    np.save("dim.npy", pixels * 16)
    (index := Index("index")).add("bright.npy")
    index.add("dim.npy")
    index.remove("dim.npy[1]")
    index.add("dim.npy")
    assert list(index.search("dim.npy[1]", 1)) == [("dim.npy[1]", 1, "dim.npy[1]", 0)]


def test_a_gallery_is_read_as_an_index_of_queries_was(index):
    Index("grey", grey=True).add("gallery")
    for gallery in ("gallery", index):
        assert not similarity.search(gallery, "grey", 1).scores.any()


def test_excluding_everything_says_so(index):
    for items in (index, "gallery/coffee/2.png"):
        with pytest.raises(InputError, match="exclude"):
            similarity.neighbors(items, 1, similarity.Options(reading=Reading(exclude=("*",))))


def test_a_damaged_edition_is_not_believed_and_the_next_add_mends_it(index, caplog):
    expected, meta = list(index.neighbors(2)), index.contents().meta
    file = listing.file_of(index.path, meta.edition, "entries")
    file.write_bytes(file.read_bytes().replace(b"coffee", b"toffee"))
    assert list(Index("index").neighbors(2)) == expected
    assert f"{file} is damaged" in caplog.text
    index.add("gallery")
    assert listing.is_intact(index.path, index.contents().meta)
    assert list(Index("index").neighbors(2)) == expected
    for derived in index.path.glob("*.derived"):
        derived.unlink()
    assert list(Index("index").neighbors(2)) == expected


@pytest.fixture
def photographs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number, pixels in enumerate(crops(6, 200)[0]):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    return sorted(map(str, Path("photos").iterdir()))


def local_features(items):
    with Comparison.open(items, None, CONTEXT) as job, Runtime.open(Resources()) as runtime:
        inverted = structures.inverted_file(job.gallery, runtime)
        features = list(job.gallery.features(runtime))
        fresh = InvertedFile.of(features, runtime)
    ours, theirs = (sorted(zip(*file.postings[1:], strict=True)) for file in (inverted, fresh))
    assert ours == theirs
    return features


def test_stored_local_features_follow_every_change(photographs):
    index = Index("index")
    index.add(photographs[1::2])
    index.add("photos")
    assert all(local_features(index))
    assert local_features(index) == local_features("photos")
    shutil.copy(photographs[0], photographs[3])
    Path(photographs[1]).unlink()
    assert local_features(index) == local_features("photos")
    index.remove(photographs[:4])
    assert local_features(index) == local_features(photographs[4:])


def as_version_1(index):
    """Rewrite an index of files as the stored fixtures of version 1 are laid out."""
    with catalogue.Catalogue.open(index.path) as opened:
        meta = opened.begin()
        entries = opened.entries(meta)
    for file in index.path.iterdir():
        if file.suffix != ".signatures":
            file.unlink()
    stored = Path(__file__).with_name("stored") / "images-1.index"
    with sqlite3.connect(shutil.copy(stored / "gpucomp-index.sqlite", index.path)) as sql:
        (text,) = sql.execute("SELECT document FROM meta").fetchone()
        for count in (b'"items": ', b'"slots": '):
            text = text.replace(count + b"2", count + b"%d" % len(entries))
        sql.execute("UPDATE meta SET document = ?, checksum = ?", (text, zlib.crc32(text)))
        sql.execute("DELETE FROM items")
        for entry in entries:
            fields = [value.encode() if isinstance(value, str) else value for value in entry[:8]]
            row = [entry.place(), *fields, zlib.crc32(repr(fields).encode())]
            sql.execute("INSERT INTO items VALUES (?,?,?,?,?,?,?,?,?,?)", row)
    sql.close()


def test_version_1_gains_local_features_on_its_next_add_and_loses_no_item(photographs):
    Path("drive").mkdir()
    Path(photographs[5]).rename("drive/5.png")
    (index := Index("index")).add(["photos", "drive"])
    expected = index.neighbors(2, method="context").scores
    as_version_1(index)
    shutil.rmtree("drive")
    assert (index.info().version, index.info().with_features) == (1, 0)
    np.testing.assert_array_equal(index.neighbors(2).scores, expected)

    Path(photographs[0]).rename("photos/0-renamed.png")
    assert index.add("photos/0-renamed.png") == (0, 1, 0, 0, 0)
    assert (index.info().version, len(index), index.info().with_features) == (2, 6, 5)
    np.testing.assert_array_equal(index.neighbors(2, method="context").scores, expected)


def test_a_job_with_a_checkpoint_looks_at_each_file_once(index, monkeypatch):
    Path("gallery/coffee/2.png").unlink()
    expected, looks, stamp = list(similarity.neighbors("gallery", 2)), [], stale.stamp
    monkeypatch.setattr(stale, "stamp", lambda path: looks.append(path) or stamp(path))
    assert list(similarity.neighbors(index, 2, output="n.csv")) == expected
    assert len([path for path in looks if Path(path).exists()]) == 23
