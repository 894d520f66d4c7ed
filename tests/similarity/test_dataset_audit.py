import csv
import io
import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

import gpucomp
from gpucomp.io.samples import SCENES, crops, faces
from gpucomp.similarity.auditing import quality, splitting
from gpucomp.similarity.classification.label_audit import OUTLYING, outlier_scores
from tests.copies.pictures import noisy, page, photo, saved


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    coffee, astronaut = photo("coffee", 400), photo("astronaut", 400)
    files = {
        "train/a/astronaut": astronaut.crop((0, 0, 260, 400)),
        "train/a/coffee": coffee,
        "train/a/coffee2": coffee.resize((300, 200)),
        "train/a/grass": photo("grass"),
        "train/b/blank": noisy(Image.new("RGB", (300, 200), "grey"), 2, 0),
        "train/b/blurred": photo("rocket").filter(ImageFilter.GaussianBlur(4)),
        "train/b/cat": photo("chelsea"),
        "train/b/dark": photo("brick").point(lambda level: level // 6),
        "train/b/pale": photo("coins").point(lambda level: 200 + level // 5),
        "test/a/<b>cat": photo("chelsea", 240),
        "test/a/overlap": astronaut.crop((170, 30, 400, 380)).resize((207, 315)),
        "test/b/gravel": photo("gravel"),
    }
    for name, image in files.items():
        saved(image, folder / f"{name}.jpg")
    (folder / "test/b/torn.jpg").write_bytes((folder / "test/b/gravel.jpg").read_bytes()[:3000])
    return folder


EXPECTED = {
    ("torn", "unreadable", ""),
    ("blank", "blank", ""),
    ("dark", "dark", ""),
    ("pale", "bright", ""),
    ("blurred", "blurred", ""),
    ("coffee2", "duplicate", "coffee"),
    ("cat", "conflict", "<b>cat"),
    ("<b>cat", "conflict", "cat"),
    ("<b>cat", "leak", "cat"),
    ("overlap", "leak", "astronaut"),
}


def short(rows):
    return {tuple(cell.rpartition("/")[2].removesuffix(".jpg") for cell in row[:3]) for row in rows}


def test_one_command_lists_each_issue_and_can_gate(cli, data, tmp_path):
    report = tmp_path / "audit.html"
    done = cli(
        "audit",
        data / "train",
        data / "test",
        "--report",
        report,
        "--fail-on",
        "label, Leak",
        ok=False,
    )
    header, *rows = csv.reader(io.StringIO(done.out))
    assert (header, done.code) == (["item", "issue", "other", "detail"], 3)
    assert short(rows) == EXPECTED
    assert "9 of 13 items have an issue" in done.err
    assert done.err.endswith("failed on leak\n")
    assert "an overlapping crop, which has 3" in rows[-1][3]
    assert "&lt;b&gt;cat" in (text := report.read_text("utf-8"))
    assert "<b>cat" not in text


def test_labels_are_optional(data, tmp_path):
    for side in ("train", "test"):
        (tmp_path / side).mkdir()
        for file in (data / side).glob("*/*"):
            shutil.copy(file, tmp_path / side)
    found = gpucomp.audit_dataset(tmp_path / "train", tmp_path / "test")
    assert short(found) == {row for row in EXPECTED if row[1] != "conflict"}
    assert "no labels were checked" in found.summary()


def test_an_index_and_every_device_give_the_same_issues(data, tmp_path, device):
    gpucomp.Index(tmp_path / "index").add(data / "train")
    options = gpucomp.similarity.Options(resources=gpucomp.Resources(device))
    found = gpucomp.audit_dataset(tmp_path / "index", options=options)
    assert short(found) == {
        row for row in EXPECTED if row[1] not in ("unreadable", "conflict", "leak")
    }


def test_a_split_has_no_leak_when_it_is_audited_again(cli, data, tmp_path):
    split, issues = tmp_path / "split.csv", tmp_path / "issues.json"
    for seed in range(2):
        cli(
            "audit",
            data / "train",
            data / "test",
            "--split",
            0.4,
            "--seed",
            seed,
            "-o",
            split,
            "--issues",
            issues,
        )
        rows = list(csv.DictReader(split.read_text().splitlines()))
        assert Counter(row["split"] for row in rows)["test"] in (3, 4, 5)
        again = cli("audit", split, "--fail-on", "leak,unreadable").out
        assert again.count(",conflict,") == 2
    assert len(json.loads(issues.read_text())) == len(EXPECTED)
    assert "one of the inputs" in cli("audit", split, "-o", split, ok=False).err


def test_wrong_labels_and_leaks_among_thumbnails():
    images, labels = crops(120, 64)
    labels = [*labels[:7], labels[8], *labels[8:-1], ""]
    found = gpucomp.audit_dataset(images, [images[3]], labels=[labels, [labels[3]]])
    assert [row[:3] for row in found if row.issue == "leak"] == [("[120]", "leak", "[3]")]
    assert next(row.item for row in found if row.issue == "label") == "[7]"
    assert found.counts["label"] <= 2


def test_a_stray_is_an_outlier_and_a_blank_is_only_blank(rng):
    stray, blank = rng.integers(0, 256, (25, 25), np.uint8), np.zeros((25, 25), np.uint8)
    found = [row[:2] for row in gpucomp.audit_dataset([*faces(), stray, blank])]
    assert [row for row in found if row[0] in ("[100]", "[101]")] == [
        ("[101]", "blank"),
        ("[100]", "outlier"),
    ]


def test_the_long_tail_of_squared_distances_holds_no_outliers(rng):
    distances = np.append(rng.uniform(0, 1, 399) * rng.uniform(0.8, 1.2, 399), 3)
    near = replace(gpucomp.similarity.neighbors(faces(), 1), scores=distances[:, None] ** 2)
    assert np.flatnonzero(outlier_scores(near) >= OUTLYING).tolist() == [399]


def test_texts_are_audited_too():
    found = gpucomp.audit_dataset([b"the cat", b"le chat"], [b"the cat"], labels=["en", "fr", "fr"])
    assert [row[:3] for row in found if row.issue == "leak"] == [("[2]", "leak", "[0]")]
    assert found.counts["conflict"] == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [("--fail-on leaks", "leaks is no issue"), ("--split 20", "between 0 and 1")],
)
def test_wrong_options_are_refused_at_once(cli, options, words):
    done = cli("audit", "nowhere", *options.split(), ok=False)
    assert (words in done.err, done.code) == (True, 1)


def faults_of(images):
    return [
        fault[:2]
        for fault in quality.faults(np.array([quality.measure(np.asarray(i)) for i in images]))
    ]


def test_what_is_usual_in_a_set_is_no_fault():
    photos = [photo(name) for name in SCENES]
    assert not faults_of([*photos, page(), Image.fromarray(np.eye(2, dtype=np.uint8) * 255)])
    assert not faults_of(image.point(lambda level: level // 6) for image in photos)
    assert not faults_of(image.filter(ImageFilter.GaussianBlur(3)) for image in photos)
    burnt = photo("chelsea").point(lambda level: min(255, 3 * level))
    assert faults_of([burnt, *photos, *photos]) == [(0, "bright")]


@pytest.mark.parametrize("deviation", [1.5, 3, 5])
@pytest.mark.parametrize("contrast", [60, 255])
def test_the_width_of_an_edge_is_that_of_its_blur(deviation, contrast):
    from scipy.ndimage import gaussian_filter

    disc = contrast * (np.hypot(*np.ogrid[-150:150, -150:150]) < 100)
    grey = gaussian_filter(disc.astype(float), deviation).round().astype(np.uint8)
    assert quality.measure(grey)["edge_width"] == pytest.approx(deviation, rel=0.3)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abc")), min_size=1, max_size=60),
    st.integers(0, 9),
)
def test_a_split_parts_no_cluster_and_gives_each_class_its_share(grouped, seed):
    rows = [*grouped, *((100 + at, "abc"[at % 3]) for at in range(90))]
    clusters, labels = map(np.array, zip(*rows, strict=True))
    is_test = splitting.stratified(clusters, labels.tolist(), 0.2, seed)
    assert not {*clusters[is_test]} & {*clusters[~is_test]}
    for label in "abc":
        assert is_test[labels == label].sum() == round(0.2 * (labels == label).sum())


def test_a_class_of_one_cluster_stays_for_training_and_is_named():
    labels = list("aaaabbbb")
    is_test = splitting.stratified(np.array([0, 0, 0, 0, 1, 1, 2, 2]), labels, 0.3, 0)
    assert (is_test[:4].sum(), is_test[4:].sum()) == (0, 2)
    assert splitting.Split(labels, labels, is_test).summary().endswith("both sides in a")
