import numpy as np
import pytest
from PIL import Image

from gpucomp.io.samples import photograph


@pytest.fixture
def pair(tmp_path):
    files = tmp_path / "$a^$.png", tmp_path / "b.png"
    for file, name in zip(files, ("chelsea", "coins"), strict=True):
        Image.fromarray(photograph(name)[:90, :150]).save(file)
    return files


def _redness(file):
    red, green, _ = np.moveaxis(np.asarray(Image.open(file).convert("RGB"), int), 2, 0)
    return (red - green > 20)[: len(red) * 4 // 5, red.shape[1] * 7 // 10 :].mean()


def test_only_a_pair_that_differs_is_drawn_red(cli, pair, tmp_path):
    cli("compare", *pair, "-o", tmp_path / "differ.png")
    cli("compare", pair[0], pair[0], "-o", tmp_path / "same.png")
    assert _redness(tmp_path / "differ.png") > 0.2
    assert _redness(tmp_path / "same.png") < 0.01


def test_neither_image_is_replaced(cli, pair):
    before = pair[1].read_bytes()
    assert "one of the inputs" in cli("compare", *pair, "-o", pair[1], ok=False).err
    assert pair[1].read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "name", "words"),
    [
        (["-m", "gzip"], "why.png", "only the context method"),
        (["--bytes"], "why.png", "no pixels to map"),
        ([], "why.txt", "must end in .png"),
    ],
)
def test_what_cannot_be_drawn_leaves_no_file(cli, pair, tmp_path, flags, name, words):
    assert words in cli("compare", *pair, *flags, "-o", tmp_path / name, ok=False).err
    assert sorted(tmp_path.iterdir()) == sorted(pair)
