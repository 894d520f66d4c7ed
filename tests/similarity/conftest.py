import numpy as np
import pytest
from PIL import Image

from gpucomp.io.samples import crops


@pytest.fixture(scope="session")
def labelled():
    """36 colour crops of six photographs, and each one's photograph."""
    return crops(36, 40)


@pytest.fixture
def folders(tmp_path, monkeypatch, labelled):
    """`gallery/<label>/` with 24 images and `queries/<label>/` with 12, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for number, (pixels, label) in enumerate(zip(*labelled, strict=True)):
        folder = tmp_path / ("gallery" if number < 24 else "queries") / label
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path


@pytest.fixture
def small_tiles(monkeypatch):
    """Tiles of five by five, which no test's sizes are a multiple of."""
    from gpucomp.similarity.methods.base import Method
    from gpucomp.similarity.methods.compressors import Compressor

    for method in (Method, Compressor):
        monkeypatch.setattr(method, "side", lambda *args: 5)
        monkeypatch.setattr(method, "pairs_at_once", lambda *args: 9)


@pytest.fixture
def texts(rng):
    words = ["".join(rng.choice(list("etaoinshr"), 5)) for _ in range(60)]
    return [" ".join(rng.choice(words[n : n + 20], 30 + 40 * n)).encode() for n in range(11)]


def ranked(costs, k):
    return np.argsort(costs, axis=1, kind="stable")[:, :k]
