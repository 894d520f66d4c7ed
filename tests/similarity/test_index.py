import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gpucomp import GpucompError, Index, InputError, Resources, similarity
from gpucomp.execution import Runtime
from gpucomp.io.images import decoding
from gpucomp.similarity import Options, Reading
from gpucomp.similarity.index import catalogue, writer
from gpucomp.similarity.index.contents import Snapshot


@pytest.fixture
def index(folders):
    index = Index("index")
    for folder in sorted(Path("gallery").iterdir(), reverse=True):
        index.add(folder)
    return index


@pytest.mark.parametrize(
    "options",
    [
        Options(),
        Options("gzip:1"),
        Options("pca:5"),
        Options(rerank="zstd"),
        Options(reading=Reading(grey=True)),
        Options(resources=Resources(memory="1MB")),
    ],
)
def test_an_index_answers_as_its_folder_does(index, options):
    for ask in (
        lambda gallery: list(similarity.search(gallery, "queries", 3, options)),
        lambda gallery: list(similarity.neighbors(gallery, 3, options)),
        lambda gallery: list(similarity.classify(gallery, "queries", None, options)),
        lambda gallery: similarity.evaluate(gallery, options=options).to_json(),
    ):
        assert ask(index) == ask("gallery")


def test_only_what_is_new_or_changed_is_read(index, monkeypatch):
    shutil.copy("queries/coffee/26.png", "gallery/coffee/new.png")
    shutil.copy("queries/coffee/32.png", "gallery/coffee/2.png")
    read, decode = set(), decoding.decode
    monkeypatch.setattr(
        decoding, "decode", lambda path, *how: read.add(Path(path).name) or decode(path, *how)
    )
    assert index.add("gallery") == (1, 1, 23, 0, 0)
    assert read == {"new.png", "2.png"}
    assert list(index.neighbors(2)) == list(similarity.neighbors("gallery", 2))


def test_it_works_from_elsewhere_and_without_the_files(index, folders, monkeypatch):
    expected = index.search("queries", 2).scores
    shutil.rmtree("gallery")
    monkeypatch.chdir("queries")
    np.testing.assert_array_equal(Index(folders / "index").search(".", 2).scores, expected)


def test_items_whose_files_are_gone_stay_until_pruned(index):
    Path("gallery/coffee/2.png").unlink()
    assert (index.add("gallery").pruned, len(index)) == (0, 24)
    assert (index.add("gallery", prune=True).pruned, len(index)) == (1, 23)


def test_pruning_spares_the_items_that_only_the_index_holds(index, labelled):
    np.save("gallery/crops.npy", labelled[0][:3])
    index.add("gallery/crops.npy")
    index.add(labelled[0][:1], names=[str(Path("gallery/coffee/drawn.png").absolute())])
    Path("gallery/crops.npy").unlink()
    assert (index.add("gallery", prune=True).pruned, len(index)) == (0, 28)
    assert index.remove("gallery/crops.npy") == 3


def test_removing_reclaims_space_and_spares_readers(index):
    before, size = Snapshot.of(index), index.info().bytes
    expected = before.signatures[:]
    with pytest.raises(InputError, match="gallery/coff: not in"):
        index.remove(["gallery/ihc", "gallery/coff"])
    assert (
        index.remove(
            ["gallery/coffee/2.png", *(f"gallery/{n}" for n in ("ihc", "rocket", "chelsea"))]
        )
        == 13
    )
    assert index.info().bytes < 0.7 * size
    np.testing.assert_array_equal(before.signatures[:], expected)
    left = [entry.name for entry in Snapshot.of(index).entries]
    assert list(index.neighbors(2)) == list(similarity.neighbors(left, 2))


def test_stacks_and_their_labels(tmp_path, labelled, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("crops.npy", labelled[0])
    index = Index("index")
    index.add("crops.npy", labelled[1])
    for method in ("context", "correlation"):
        expected = similarity.evaluate("crops.npy", labels=labelled[1], options=Options(method))
        assert similarity.evaluate(index, options=Options(method)).to_json() == expected.to_json()
    np.save("crops.npy", labelled[0][5:9])
    index.add("crops.npy")
    assert list(index.neighbors()) == list(similarity.neighbors("crops.npy"))
    assert index.remove("crops.npy[1]") == 1


def test_items_from_memory(tmp_path, labelled):
    index = Index(tmp_path / "index")
    index.add(labelled[0][:2])
    index.add(labelled[0][2:4])
    assert [found.match for found in index.search(labelled[0][:4], 1)] == [
        "[0]",
        "[1]",
        "[2]",
        "[3]",
    ]
    with pytest.raises(InputError, match="only its signature"):
        index.neighbors(method="gzip")
    assert (index.remove("[1]"), len(index)) == (1, 3)


def test_an_odd_deep_image_changes_no_other_in_an_index(tmp_path, labelled):
    (folder := tmp_path / "deep").mkdir()
    index = Index(tmp_path / "index")
    for number, top in enumerate([1000, 900, 4000]):
        pixels = labelled[0][number, ..., 0]
        Image.fromarray((pixels / pixels.max() * top).astype(np.uint16)).save(
            folder / f"{number}.png"
        )
        index.add(folder)
    assert list(index.neighbors()) == list(similarity.neighbors(folder))
    assert index.search(sorted(folder.iterdir()), 1).scores.max() == 0


def test_what_does_not_belong_is_refused(index):
    with pytest.raises(InputError, match="holds images"):
        index.add([b"text"])
    with pytest.raises(InputError, match="another `grey`"):
        Index("index", grey=True).add("queries")
    with pytest.raises(InputError, match="not an index, and not empty"):
        Index("gallery").add("queries")
    assert len(index) == 24


def test_a_second_writer_is_told_why_not_while_readers_go_on(index, monkeypatch):
    with Runtime.open(Resources()) as runtime, writer.Writer.open(index.path, runtime):
        assert len(list(index.search("queries", 1))) == 12
        monkeypatch.setattr(writer, "WAIT_SECONDS", 0)
        with pytest.raises(GpucompError, match="another process"):
            index.add("queries")
    assert index.add("queries").added == 12


def test_writers_at_once_wait_their_turn(folders):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(Index("index").add, Path("gallery").iterdir()))
    assert list(Index("index").neighbors()) == list(similarity.neighbors("gallery"))


def test_an_index_that_another_writer_has_just_made_is_no_stranger(tmp_path, monkeypatch):
    is_index = catalogue.is_index

    def overtaken(path):
        monkeypatch.setattr(catalogue, "is_index", is_index)
        catalogue.create(path)
        return False

    monkeypatch.setattr(catalogue, "is_index", overtaken)
    catalogue.create(tmp_path / "index")
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


KILLED = """
import os, signal, sys
from gpucomp import Index
from gpucomp.similarity.index import writer
writer._COMMIT_SECONDS, flush, calls = 0, os.fsync, []
def fsync(file):
    calls.append(flush(file))
    if len(calls) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
Index("index", memory="1MB").add("queries")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_between_the_signatures_and_their_commit_loses_nothing(index):
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
    kept = len(index) - 24
    assert 0 < kept < 12
    assert index.add("queries") == (12 - kept, 0, kept, 0, 0)
    assert list(index.neighbors()) == list(similarity.neighbors(["gallery", "queries"]))


@settings(max_examples=60)
@given(st.booleans(), st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_gives_a_clear_error_or_the_right_result(index, in_catalogue, where, flip):
    expected = list(index.neighbors(2))
    file = next(index.path.glob("*.sqlite" if in_catalogue else "*.signatures"))
    whole = file.read_bytes()
    filled = np.flatnonzero(np.frombuffer(whole, np.uint8))
    at = filled[int(where * len(filled))]
    file.write_bytes(
        whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :] if flip else whole[:at]
    )
    try:
        outcome = list(Index("index").neighbors(2))
    except GpucompError as error:
        outcome = expected if str(error).startswith("index") else error
    finally:
        file.write_bytes(whole)
    assert outcome == expected


def test_a_newer_format_asks_for_an_upgrade(index, monkeypatch):
    monkeypatch.setattr(catalogue, "VERSION", 0)
    with pytest.raises(InputError, match="upgrade gpucomp"):
        index.info()


def version_1_items():
    y, x = np.mgrid[:37, :45]
    return [(np.dstack([x * y // n, x * n, y * y // 7]) % 256).astype(np.uint8) for n in (2, 5)]


@pytest.mark.parametrize(
    ("name", "items"), [("images", version_1_items()), ("bytes", [b"one text", b"another"])]
)
def test_format_version_1_opens_and_its_signatures_are_still_those_of_its_items(name, items):
    stored = Path(__file__).with_name("stored") / f"{name}-1.index"
    assert [tuple(found)[2:] for found in Index(stored).search(items, 1)] == [("a", 0), ("b", 0)]


def test_an_index_follows_a_project_that_moves(index, folders, monkeypatch):
    expected = list(index.neighbors(2, rerank="gzip"))
    (moved := folders / "moved").mkdir()
    for name in ("gallery", "index"):
        Path(name).rename(moved / name)
    monkeypatch.chdir(moved)
    assert list(index.neighbors(2, rerank="gzip")) == expected
    assert index.add("gallery") == (0, 0, 24, 0, 0)
    Path("index").rename(folders / "alone")
    assert list(Index(folders / "alone").neighbors(2, rerank="gzip")) == expected


def test_names_lead_to_their_files_from_any_folder(index, monkeypatch):
    monkeypatch.chdir("queries")
    assert all(Path(found.match).exists() for found in Index("../index").neighbors(1))


def test_a_file_that_turns_unreadable_leaves_the_index(index):
    Path("gallery/coffee/2.png").write_bytes(b"")
    assert (index.add("gallery").skipped, len(index)) == (1, 23)
