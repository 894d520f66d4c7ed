from pathlib import Path

import pytest

from gpucomp import TextureSegmenter
from tests.texture.scenes import BRIEF, COLOURS, NAMES, PALETTE, coloured, discs, scene, write


@pytest.fixture(autouse=True, scope="package")
def _brief_training():
    """The synthetic textures are easy, and most tests learn only to see a result come out."""
    with BRIEF.applied():
        yield


@pytest.fixture(scope="package")
def segmenter(_brief_training):
    image, truth = scene(256)
    return TextureSegmenter(classes=COLOURS, device="cpu").fit(image, PALETTE[truth])


@pytest.fixture(scope="package")
def model(segmenter, tmp_path_factory) -> Path:
    pytest.importorskip("zstandard")
    path = tmp_path_factory.mktemp("texture") / "scene.model"
    segmenter.save(path)
    return path


@pytest.fixture(scope="package")
def placed(_brief_training, tmp_path_factory):
    """Learnt from RGB pixels of half a metre."""
    image, truth = coloured(256, 0)
    path = write(tmp_path_factory.mktemp("placed") / "a.tif", image)
    return TextureSegmenter(classes=NAMES).fit(path, truth)


@pytest.fixture(scope="package")
def few(_brief_training):
    """Learnt from four small discs a class, marked with the codes 10, 20 and 30."""
    image, truth = scene(384, pieces=12)
    return TextureSegmenter(device="cpu").fit(image, 10 * discs(truth))
