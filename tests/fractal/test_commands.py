"""`gpucomp fractal`, and its parts of the demo and the benchmarks."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp import Resources
from gpucomp.bench import fractal as suite
from gpucomp.bench.measure import Bench
from gpucomp.demo import fractal as demo
from gpucomp.fractal import domain_scores
from gpucomp.fractal.codec import psnr
from gpucomp.io.images.decoding import read_image
from gpucomp.io.samples import photograph

pytest.importorskip("zstandard")


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photograph("coffee")[100:170, 200:291]).save("photo.png")
    return tmp_path / "photo.png"


def test_scores(cli, photo):
    options = "--threshold", 12, "--block", 4, "--step", 3, "--min-contrast", 2, "--json"
    best = json.loads(cli("fractal", "scores", photo, "-o", "map.NPY", *options).out)["best"]
    expected = domain_scores(photo, 12, block=4, step=3, min_contrast=2)
    np.testing.assert_array_equal(np.load("map.NPY"), expected)
    assert expected[best["y"] // 3, best["x"] // 3] == best["score"] == expected.max()
    assert "266 domains" in cli("fractal", "scores", photo, "-o", "map.png").out
    assert read_image("map.png").std() > 20


@pytest.mark.parametrize("grey", [False, True])
def test_the_round_trip_is_as_reported(cli, photo, grey):
    made = json.loads(cli("fractal", "encode", photo, "-o", "f", "--json", *["--grey"] * grey).out)
    cli("fractal", "decode", "f", "-o", "copy.png")
    assert made["psnr"] == psnr(read_image(photo, grey), read_image("copy.png")) > 30
    assert made["bits_per_pixel"] == 8 * photo.with_name("f").stat().st_size / (70 * 91)


def test_an_exact_copy_has_no_finite_psnr(cli, photo):
    Image.new("L", (9, 9)).save(photo)
    assert json.loads(cli("fractal", "encode", photo, "-o", "f", "--json").out)["psnr"] is None
    assert "exact" in cli("fractal", "encode", photo, "-o", "f").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("scores photo.png -o photo.png", "one of the inputs"),
        ("scores photo.png -o map.txt", "must end in"),
        ("scores old.png -o map.png", "old.png: not an image"),
        ("scores photo.png -o old.png --overwrite --block 7", "4, 8 or 16"),
        ("encode photo.png -o photo.png", "one of the inputs"),
        ("encode photo.png -o new --quality 0", "1 to 100"),
        ("encode gone.png -o new", "gone.png: No such file"),
        ("encode photo.png -o old.png", "another suffix"),
        ("decode photo.png -o old.png --overwrite", "not a gpucomp fractal image"),
        ("decode old.png -o old.png", "one of the inputs"),
        ("decode old.png -o copy.txt", "must end in"),
    ],
)
def test_bad_input_changes_no_file(cli, photo, command, cause):
    photo.with_name("old.png").write_text("earlier")
    before = {path: path.read_bytes() for path in photo.parent.iterdir()}
    assert cause in cli("fractal", *command.split(), ok=False).err
    assert {path: path.read_bytes() for path in photo.parent.iterdir()} == before


def test_the_demo_draws_what_it_names(tmp_path):
    pictures = [line.rpartition(": ")[2] for line in demo.run(tmp_path, Resources())]
    assert [read_image(tmp_path / name).std() > 20 for name in pictures] == [True, True]


def test_the_benchmarks_run(backend, device, tmp_path):
    rows = list(suite.cases(Bench(Resources(device), backend, tmp_path, "tiny")))
    assert [row.peer_seconds is not None for row in rows] == [True, True, True, False]
    assert all(row.seconds > 0 for row in rows)
