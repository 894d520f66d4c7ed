from pathlib import Path

import pytest

from gpucomp import TextureSegmenter
from gpucomp.texture import domains, examples, learning
from tests.texture.scenes import COLOURS, PALETTE, scene


@pytest.fixture(autouse=True, scope="package")
def _brief_training():
    """The synthetic textures are easy, and most tests learn only to see a result come out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "_STEPS", 150)
        patch.setattr(learning, "_COLLAGES", 3)
        patch.setattr(examples, "_LEAST_VIEWS", 6)
        patch.setattr(examples, "_LEAST_CELLS", 0)
        patch.setattr(domains, "_CANDIDATES", 300)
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
