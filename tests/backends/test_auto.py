"""`auto` starts a GPU for a large job of any command, and for no small one."""

import io
import shutil
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

from gpucomp import CompressionClassifier, Resources, pca
from gpucomp.backends import choice
from gpucomp.cli import app
from gpucomp.io.samples import crops
from tests.test_architecture import commands

#: With enough in `many` and `stack` to repay a GPU.
LARGE = [
    "duplicates many",
    "duplicates few --against many",
    "index add many.index many",
    "neighbors many",
    "cluster many",
    "audit many",
    "search many few",
    "search few many",
    "evaluate many",
    "classify many many",
    "matrix stack.npy",
    "tree stack.npy",
    "embed stack.npy -o out.npy",
]
#: Their large inputs would take long to make, so any estimate above 0 will do.
ESTIMATED = [
    "compare few/a/0.png few/a/1.png",
    "fractal scores few/a/0.png -o scores.npy",
    "fractal encode few/a/0.png -o out.pifs",
    "pca fit few -n 2 -o out.pca",
    "pca compress few -n 2 -o out.pcz",
    "pca reconstruct few.pcz -o out",
    "pca classify few few -n 2",
    "pca enroll few.pca few",
    "pca identify few.pca few",
    "texture learn few -o out.model",
    "texture cluster few/a/0.png -o out.tif",
    "texture segment texture.model few/a/0.png -o out.tif",
    "texture evaluate texture.model few/a/0.png mask.png",
]
OTHERS = {
    "fractal decode": "It has no work for a GPU.",
    "serve": "It keeps a GPU for as long as it runs.",
    "doctor": "It is there to try the GPU.",
    "bench": "It is there to time the GPU.",
    "demo": "It calls the functions of the other commands.",
    "reproduce": "So does this.",
}


class GpuStartedError(Exception):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auto")
    Image.new("L", (640, 480)).save(file := io.BytesIO(), "JPEG")
    for label in "ab":
        (folder / "many" / label).mkdir(parents=True)
        (folder / "few" / label).mkdir(parents=True)
        for number in range(500):
            (folder / "many" / label / f"{number}.jpg").write_bytes(file.getvalue())
        for number, pixels in enumerate(crops(2, 64, seed=ord(label))[0]):
            Image.fromarray(pixels).save(folder / "few" / label / f"{number}.png")
    np.save(folder / "stack.npy", np.zeros((6000, 8, 8), np.uint8))
    shutil.copy(
        Path(__file__).parents[1] / "texture/fixtures/format-2.model", folder / "texture.model"
    )
    Image.new("L", (64, 64), 1).save(folder / "mask.png")
    on_cpu = Resources("cpu")
    model = pca.Model.fit(folder / "few", 2, resources=on_cpu)
    pca.enroll(model, folder / "few", resources=on_cpu).save(folder / "few.pca")
    pca.compress(folder / "few", folder / "few.pcz", 2, resources=on_cpu)
    return folder


@pytest.fixture(autouse=True)
def gpu(monkeypatch, folder):
    """A GPU that has not been started, and that ends the job when it is."""

    def start():
        raise GpuStartedError

    monkeypatch.chdir(folder)
    monkeypatch.delenv("GPUCOMP_DEVICE")
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(choice, "find_cuda", start)


def test_every_command_with_a_device_is_listed():
    root, lines = typer.main.get_command(app), [*LARGE, *ESTIMATED, *OTHERS]
    for words in commands(root):
        command = reduce(lambda group, word: group.commands[word], words, root)
        if any(parameter.name == "device" for parameter in command.params):
            assert any(tuple(line.split()[: len(words)]) == words for line in lines), words


@pytest.mark.parametrize("line", LARGE + ESTIMATED)
def test_a_large_job_starts_the_gpu(cli, monkeypatch, line):
    if line in ESTIMATED:
        monkeypatch.setattr(choice, "START_SECONDS", 1e-9)
    with pytest.raises(GpuStartedError):
        cli(*line.split(), "--threads", 1)


def test_many_predictions_start_the_gpu():
    classifier = CompressionClassifier(augment="none", threads=1).fit("few", list("aabb"))
    with pytest.raises(GpuStartedError):
        classifier.predict("many")


@pytest.mark.parametrize("line", ["duplicates few", "search few few", "neighbors few"])
def test_a_small_job_does_not(cli, line):
    cli(*line.split(), "--threads", 1)


def test_only_new_items_count_for_an_index(cli, monkeypatch):
    cli("index", "add", "few.index", "few")
    monkeypatch.setattr(choice, "START_SECONDS", 1e-9)
    cli("index", "add", "few.index", "few")
