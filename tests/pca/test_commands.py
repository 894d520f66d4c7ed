import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

from gpucomp import Resources, pca
from gpucomp.backends import choose
from gpucomp.bench import pca as suite
from gpucomp.bench.measure import Bench
from gpucomp.demo import pca as demo
from gpucomp.io.images.decoding import read_image
from gpucomp.reports.pca import FIGURES
from tests.pca.data import people, write_folders


@pytest.fixture
def stack(tmp_path, rng, monkeypatch):
    """Six people in `queries`, of whom four are in `gallery`, whose images this is."""
    pytest.importorskip("zstandard")
    monkeypatch.chdir(tmp_path)
    views, labels = people(rng, each=6)
    write_folders(tmp_path / "gallery", views[:24:2], labels[:24:2])
    write_folders(tmp_path / "queries", views[1::2], labels[1::2])
    return views[:24:2]


def test_fit_draws_pictures_and_a_report(cli, stack, tmp_path):
    (tmp_path / "gallery/p0").rename(tmp_path / "gallery/<b>&")
    options = "-n 3 -o m.pca --pictures out --report r.html --json".split()
    summary = json.loads(cli("pca", "fit", "gallery", *options).out)
    assert (summary["items"], summary["components"], summary["solver"]) == (12, 3, "gram")
    assert all(read_image(tmp_path / "out" / name).std() > 10 for name in FIGURES)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page
    assert page.count("<img") == 1 + 3 + 5 * 4


def test_classify_prints_a_table_and_the_accuracy_where_it_is_known(cli, stack):
    done = cli("pca", "classify", "gallery", "queries/p1", "queries/p2")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert list(rows[0]) == ["query", "label", "score"]
    assert [row["label"] for row in rows] == ["p1"] * 3 + ["p2"] * 3
    assert "accuracy 100.00% on 6" in done.err
    assert "accuracy" not in cli("pca", "classify", "gallery", "queries/p5").err


def test_classify_stacks_with_label_files(cli, stack):
    np.save("digits.npy", stack)
    np.save("labels.npy", np.arange(12) // 3)
    np.save("truth.npy", np.arange(12) // 6)
    options = "--labels labels.npy --query-labels truth.npy --json".split()
    found = json.loads(cli("pca", "classify", "digits.npy", "digits.npy", *options).out)
    assert found["accuracy"] == 0.25
    assert found["results"][4] == {"query": "digits.npy[4]", "label": "1", "score": 0}


def test_enroll_identify_and_remove(cli, stack, tmp_path):
    cli("pca", "fit", "gallery", "-o", "m.pca")
    cli("pca", "enroll", "m.pca", "gallery")
    found = json.loads(cli("pca", "identify", "m.pca", "queries", "--json").out)
    assert [row["label"] for row in found["results"]][11:13] == ["p3", "unknown"]
    assert (found["false_accepts"], found["false_rejects"], found["misnamed"]) == (0, 0, 0)
    loose = cli("pca", "identify", "m.pca", "queries", "--threshold", 255)
    assert "100.0% false accepts" in loose.err

    cli("pca", "enroll", "m.pca", "queries/p5/15.png", "--label", "=Ann")
    assert ",'=Ann," in cli("pca", "identify", "m.pca", "queries/p5/16.png").out
    assert "12 images under 4 labels" in cli("pca", "remove", "m.pca", "=Ann").out
    assert {path.name for path in tmp_path.iterdir()} == {"gallery", "queries", "m.pca"}


def test_fitting_again_does_not_lose_the_gallery(cli, stack):
    fit = "pca fit gallery -o m.pca".split()
    cli(*fit)
    cli(*fit)
    cli("pca", "enroll", "m.pca", "gallery")
    assert "12 images enrolled" in cli(*fit, ok=False).err
    assert len(pca.Model.load("m.pca").labels) == 12
    cli(*fit, "--overwrite")
    assert not pca.Model.load("m.pca").labels


@pytest.mark.parametrize("odd", ["gallery/p0/0.png", "gallery/p3/10.png"])
def test_the_odd_size_is_named_with_the_option_that_mends_it(cli, stack, odd):
    Image.new("L", (7, 9)).save(odd)
    message = cli("pca", "fit", "gallery", "-o", "m.pca", ok=False).err
    assert f"{odd} is 7 × 9" in message
    assert "--resize 10x12" in message
    cli("pca", "fit", "gallery", "-o", "m.pca", "--resize", "10x12")
    cli("pca", "enroll", "m.pca", "gallery")  # The model remembers to resize.


@pytest.mark.parametrize("memory", ["1MB", "2GB"])
def test_unreadable_files_are_skipped_and_counted(cli, stack, tmp_path, memory):
    (tmp_path / "gallery/p0/1a.png").write_bytes(b"\x89PNG cut short")
    # Under 1MB each image is a tile of its own, and the rows go to a temporary file.
    options = ("--resize", 300, "--memory", memory)
    done = cli("pca", "classify", "gallery", "queries/p1", "-n", 3, *options)
    assert "1a.png" in done.err
    assert "skipped 1 of 13" in done.err
    assert "accuracy 100.00%" in done.err
    assert "1a.png" in cli("pca", "fit", "gallery", "-o", "m.pca", "--strict", ok=False).err


@pytest.mark.parametrize("which", [0, 11])
def test_one_colour_image_makes_a_colour_model_wherever_it_is(stack, which):
    items = list(stack)
    items[which] = np.dstack([stack[which], stack[which], stack[0] // 2])
    model = pca.Model.fit(items)
    assert model.layout.shape == (12, 10, 3)
    np.testing.assert_allclose(model.basis.mean[::3], stack.mean(axis=0).ravel())


def test_a_dark_deep_query_is_read_on_the_models_scale(stack):
    stack[0] //= 8
    deep = stack.astype(np.uint16) * 16
    pca.enroll(pca.Model.fit(deep), deep, range(12)).save("m.pca")
    answers = pca.identify(pca.Model.load("m.pca"), deep[0], threshold=0)
    assert answers.labels == ["0"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit gallery/p0/0.png -o new", "two or more images"),
        ("fit gallery -n 13 -o new", "12 images of 120 values have at most 12"),
        ("fit gallery -n 2 --variance 0.5 -o new", "not both"),
        ("fit gallery --variance 95 -o new", "between 0 and 1"),
        ("fit nan.npy -o new", "nan.npy[3]"),
        ("fit notes.txt -o new", "images only"),
        ("fit gallery -o new.html --report new.html", "name of its own"),
        ("fit gallery -o new --pictures new", "name of its own"),
        ("fit gallery/p1 -o gallery/p0/0.png", "another suffix"),
        ("compress gallery/p1 -o gallery/p0/0.png", "another suffix"),
        ("classify notes.txt queries", "pca identify"),
        ("compress gallery --psnr -3 -o new", "decibels"),
        ("classify gallery queries --classifier tree", "nearest or linear"),
        ("identify notes.txt queries", "not a gpucomp PCA model"),
        ("enroll absent.pca queries", "absent.pca"),
    ],
)
def test_bad_input_gets_its_own_message(cli, stack, tmp_path, command, message):
    floats = stack / 255
    floats[3, 1, 1] = np.nan
    np.save("nan.npy", floats)
    (tmp_path / "notes.txt").write_text("words")
    before = set(tmp_path.iterdir())
    assert message in cli("pca", *command.split(), ok=False).err
    assert set(tmp_path.iterdir()) == before


def test_demo(tmp_path):
    pytest.importorskip("zstandard")
    lines = list(demo.run(tmp_path, Resources()))
    assert "70 of the 70 enrolled people are named" in lines[-1]
    assert len(list(tmp_path.glob("*.png"))) == len(FIGURES)


def test_benchmarks_keep_their_peers_variance(device, tmp_path):
    bench = Bench(Resources(device), choose(device).backend, tmp_path, "tiny")
    for case in suite.cases(bench):
        assert float(case.note.split()[0]) == pytest.approx(1, abs=1e-3)
