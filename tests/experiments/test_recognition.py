"""The experiments on recognition by compression, against loops that follow the paper's text."""

import json
import zlib

import numpy as np
import pytest
from PIL import Image

from gpucomp.experiments import Plan, recognition, reproduce
from gpucomp.io.samples import SCENES, crops, photograph

GZIP = Plan(methods=("gzip",))


def equation_1(a, b):
    a, b, joint = (len(zlib.compress(item.tobytes())) for item in (a, b, np.hstack([a, b])))
    return a + b - joint


def shares(table):
    return {(score.method, score.setting): score.share for score in table.scores}


@pytest.fixture
def views():
    """Five objects at 12 angles. Turning is a slide along a photograph."""
    return {
        (number, 30 * step): photograph(name, grey=True)[99:123, 90 + 16 * step :][:, :24]
        for number, name in enumerate(SCENES[:5], 1)
        for step in range(12)
    }


@pytest.mark.parametrize(
    "name",
    ["obj{0}__{1}.png", "thing{0}/{1:03}.png", "thing{0}/view 2 at {1}.pgm", "obj{0}__{2}.png"],
)
def test_coil_follows_the_paper_in_every_layout(views, save, tmp_path, name):
    for (number, angle), pixels in views.items():
        save(name.format(number, angle, angle // 30), pixels)
    table = reproduce("coil", tmp_path, Plan(methods=("gzip",), spacings=(120, 60, 90)))
    for score, spacing in zip(table.scores, (60, 90, 120), strict=True):
        known = [key for key in views if key[1] % spacing == 0]
        hits = [
            max(known, key=lambda k, query=query: equation_1(views[query], views[k]))[0] == query[0]
            for query in views
            if query not in known
        ]
        assert score[:5] == ("gzip", f"{spacing}°", np.mean(hits), len(hits), None)
    assert 0.2 < table.scores[-1].share < 1
    assert [score.published for score in table.scores] == [None, None, 0.82]
    assert any("not the paper's data" in note for note in table.notes)


def test_spacings_share_their_pairs_and_only_compressors_are_sampled(
    views, save, tmp_path, monkeypatch
):
    for (number, angle), pixels in views.items():
        save(f"obj{number}__{angle}.png", pixels)
    alone = reproduce("coil", tmp_path, Plan(12, ("gzip",), (120,))).scores
    pairs, real = [], recognition.similarities

    def counted(method, left, right, plan):
        pairs.extend((method, id(a), id(b)) for a in left for b in right)
        return real(method, left, right, plan)

    monkeypatch.setattr(recognition, "similarities", counted)
    table = reproduce("coil", tmp_path, Plan(12, ("GZIP:6", "context"), (60, 120)))
    assert len(pairs) == len(set(pairs))
    assert table.scores[1:2] == alone
    assert [score.queries for score in table.scores] == [12, 12, 30, 45]
    assert [score.interval is None for score in table.scores] == [False, False, True, True]


@pytest.mark.parametrize("name", ["{kind}/{number}.png", "{kind}{number:02}.png"])
def test_retrieval_leaves_the_query_out(save, tmp_path, name):
    stack = crops(24, 20)[0][..., 1]
    images = sorted((at % 6 + 1, at, pixels) for at, pixels in enumerate(stack))
    for kind, number, pixels in images:
        save(name.format(kind=kind, number=number), pixels)
    ranks = []
    for kind, number, pixels in images:
        others = [other for other in images if other[1] != number]
        others.sort(key=lambda other, pixels=pixels: -equation_1(pixels, other[2]))
        ranks.append([other[0] for other in others].index(kind))
    found = [score.share for score in reproduce("retrieval", tmp_path, GZIP).scores]
    assert found == [np.mean(np.array(ranks) < k) for k in range(1, 7)]
    assert found[0] < found[-1]


@pytest.mark.parametrize("layout", ["flat", "shipped", "pairs", "split"])
def test_texture_pairs_are_found_in_every_layout(save, tmp_path, layout):
    for number, name in enumerate(("brick", "grass", "gravel")):
        image = photograph(name)[: 160 + 2 * number, :160]
        first, second = image[:80, :80], image[80:, 80:]
        files = {
            "flat": {f"{name}.png": image},
            "shipped": {f"Kind{number // 2}/Kind.000{number}.ppm": image},
            "pairs": {f"{name}/a.png": first, f"{name}/b.png": second},
            "split": {f"gallery/{name}/a.png": first, f"queries/{name}/a.png": second},
        }
        for file, pixels in files[layout].items():
            save(file, pixels)
    table = reproduce("textures", tmp_path)
    assert {score.queries for score in table.scores} == {3}
    assert shares(table)["context", "matched"] == 1
    assert [score.published for score in table.scores] == [0.78, 0.75, 0.06, 0.49, None]


@pytest.mark.parametrize("name", ["{}.txt", "{}/text.txt"])
@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n"])
def test_languages_are_asked_from_their_later_long_lines(tmp_path, rng, name, ending):
    spoken = {"en": "the cat sleeps on a warm mat", "fr": "le chat dort à côté du lit"}
    for language, words in spoken.items():
        lines = [" ".join(rng.choice(words.split(), 50)) for _ in range(9)]
        (file := tmp_path / name.format(language)).parent.mkdir(exist_ok=True)
        file.write_bytes(ending.join([*lines, "é" * 99]).encode())
    table = reproduce("languages", tmp_path)
    assert [score[2:4] for score in table.scores] == [(1, 4)] * 3


def test_the_command_prints_and_plots(cli, views, save, tmp_path):
    for (number, angle), pixels in views.items():
        save(f"data/obj{number}__{angle}.png", pixels)
    command = "reproduce", "coil", tmp_path / "data", "--sample", 5
    lines = cli(*command, "-o", tmp_path / "plot.png").out.splitlines()
    assert lines[2].split() == ["spacing", "20°", "40°", "60°", "120°", "180°", "360°"]
    assert ["published", "98.3", "82.0"] in [line.split() for line in lines]
    assert sum("95% interval" in line for line in lines) == 4
    assert np.asarray(Image.open(tmp_path / "plot.png")).std() > 5
    assert len(json.loads(cli(*command, "--json").out)["scores"]) == 7 * 6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("coyl flat", "unknown experiment"),
        ("coil missing", "not a folder"),
        ("coil flat", "needs files named as obj7__35.png"),
        ("coil views --spacing 0", "from 1 to 360"),
        ("coil views --spacing 90", "memorises every view"),
        ("coil views --sample 0", "1 or more"),
        ("coil views -m gzipp", "did you mean gzip"),
        ("coil views -o views/obj1__0.png", "one of the inputs"),
        ("retrieval flat", "a folder for each category"),
        ("languages flat", "needs texts"),
        ("eigenfaces flat", "a folder of images for each person"),
        ("digits flat --spacing 20", "takes no --spacing"),
        ("buildings flat", "no classes named building and vegetation"),
    ],
)
def test_what_cannot_run_is_refused_in_a_line(cli, save, tmp_path, monkeypatch, arguments, words):
    for name in ("flat/1", "flat/2", *(f"views/obj{n}__{a}" for n in (1, 2) for a in (0, 180))):
        save(f"{name}.png", np.zeros((8, 8), np.uint8))
    monkeypatch.chdir(tmp_path)
    assert words in cli("reproduce", *arguments.split(), ok=False).err
