import csv
import io
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpucomp import pairwise


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_compare(cli, folders):
    a, b = "gallery/coffee/2.png", "gallery/coffee/8.png"
    pixels = [np.asarray(Image.open(path)) for path in (a, b)]
    sizes = [8 * len(zlib.compress(p.tobytes())) for p in (*pixels, np.hstack(pixels))]
    found = json.loads(cli("compare", a, b, "--method", "gzip", "--json").out)
    assert list(found["sizes"].values()) == sizes
    assert found["similarity"] == sizes[0] + sizes[1] - sizes[2]
    assert "distance    0\n" in cli("compare", a, a).out


def test_matrix_in_each_format(cli, folders, small_tiles):
    expected = pairwise("queries")
    cli("matrix", "queries", "-o", "m.npy")
    np.testing.assert_array_equal(np.load("m.npy"), expected)
    cli("matrix", "queries", "-o", "out/m.CSV")
    assert Path("out/m.CSV").read_text() == cli("matrix", "queries").out
    table = rows(Path("out/m.CSV").read_text())
    assert [row["item"] for row in table] == list(table[0])[1:]
    np.testing.assert_allclose(
        [[*map(float, list(row.values())[1:])] for row in table], expected, 1e-6
    )


def test_search_and_neighbors(cli, folders):
    found = rows(cli("search", "gallery", "gallery/ihc/5.png", "-k", 2).out)
    assert found[0] == {
        "query": "gallery/ihc/5.png",
        "rank": "1",
        "match": "gallery/ihc/5.png",
        "score": "0",
    }
    cli("neighbors", "gallery", "-k", 2, "-o", "n.csv")
    assert {**found[1], "rank": "1"} in rows(Path("n.csv").read_text())
    assert len(json.loads(cli("neighbors", "gallery", "-k", 2, "--json").out)) == 48
    shutil.copy("gallery/ihc/5.png", "gallery/copy.png")
    assert (
        cli("neighbors", "gallery", "--within", 0).out
        == "group,item\n1,gallery/copy.png\n1,gallery/ihc/5.png\n"
    )


def test_classify_evaluate_and_index(cli, folders):
    labelled = rows(cli("classify", "gallery", "queries").out)
    accuracy = np.mean([Path(row["query"]).parent.name == row["label"] for row in labelled])
    cli("index", "add", "index", "gallery")
    assert json.loads(cli("evaluate", "index", "queries", "--json").out)["accuracy"] == accuracy
    assert f"{accuracy:.2%}" in cli("evaluate", "gallery", "queries").out
    cli("index", "remove", "index", "gallery/ihc")
    assert json.loads(cli("index", "info", "index", "--json").out)["items"] == 20


def test_a_stack_names_its_items(cli, folders, labelled):
    np.save("crops.npy", labelled[0])
    lines = (f"crops.npy[{number}],{label}" for number, label in enumerate(labelled[1]))
    Path("labels.csv").write_text("\n".join(lines))
    found = rows(cli("classify", "crops.npy", "crops.npy", "--labels", "labels.csv").out)
    assert (found[12]["query"], found[12]["label"]) == ("crops.npy[12]", labelled[1][12])


def test_names_and_labels_stay_text_in_a_spreadsheet(cli, folders):
    Path("gallery/ihc").rename("gallery/=1+1")
    shutil.copy("gallery/=1+1/5.png", '@café, "x".png')
    (found,) = rows(cli("classify", "gallery", '@café, "x".png').out)
    assert (found["query"], found["label"]) == ('./@café, "x".png', "'=1+1")


def test_an_unreadable_file_is_named_skipped_and_counted(cli, folders):
    expected = cli("evaluate", "gallery", "--json").out
    Path("gallery/coffee/0.png").write_bytes(Path("gallery/coffee/2.png").read_bytes()[:300])
    done = cli("evaluate", "gallery", "--json")
    assert done.out == expected
    assert "gallery/coffee/0.png: damaged" in done.err
    assert "skipped 1 of 25" in done.err
    assert "gallery/coffee/0.png" in cli("evaluate", "gallery", "--strict", ok=False).err
    assert "1 skipped" in cli("index", "add", "index", "gallery").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search nowhere queries -o out.csv", "nowhere: no such file"),
        ("search empty queries -o out.csv", "empty: the folder holds no files"),
        ("search gallery cut.png -o out.csv", "cut.png: damaged image"),
        ("search broken queries -o out.csv", "no item could be read: broken/cut.png"),
        ("search gallery queries -m lzw -o out.csv", "unknown method 'lzw'"),
        ("search gallery queries --rerank lzw -o out.csv", "unknown method 'lzw'"),
        ("search gallery note.txt -o out.csv", "cannot compare images"),
        ("search gallery queries -o out.xlsx", "must end in .csv or .json"),
        ("search gallery queries -o note.txt/out.csv", "not a writable folder"),
        (
            "matrix gallery wide.png -m correlation -o out.npy",
            "wide.png is 50 × 9 grey and gallery/",
        ),
        ("matrix stack.npy -o stack.npy", "one of the inputs"),
        ("matrix note.txt -m histogram", "only images"),
        ("neighbors gallery --memory 2 -o out.csv", "give a unit"),
        ("neighbors gallery --device tpu -o out.csv", "unknown device"),
        ("neighbors gallery --threads 0", "1 or more"),
        ("classify gallery queries --labels l.csv -o l.csv", "one of the inputs"),
        ("classify gallery/ihc queries", "every item of the gallery has the label 'ihc'"),
        ("compare gallery queries", "two items, not 36"),
        ("index info gallery", "not an index"),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_nothing(cli, folders, command, message):
    Path("empty").mkdir()
    Path("broken").mkdir()
    for name in ("cut.png", "broken/cut.png"):
        Path(name).write_bytes(Path("gallery/coffee/2.png").read_bytes()[:300])
    for name in ("note.txt", "l.csv"):
        Path(name).write_text("a note")
    Image.new("L", (50, 9)).save("wide.png")
    np.save("stack.npy", np.zeros((2, 5, 5), np.uint8))
    before = {path: path.stat().st_size for path in folders.iterdir()}
    done = cli(*command.split(), ok=False)
    assert message in done.err
    assert (done.out, done.err.count("\n")) == ("", 1)
    assert {path: path.stat().st_size for path in folders.iterdir()} == before
