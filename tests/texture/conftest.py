from pathlib import Path

import pytest

from gpucomp import TextureSegmenter
from gpucomp.texture import (
    clustering,
    domains,
    examples,
    few_labels,
    held_out,
    learning,
    suggestions,
)
from tests.texture.scenes import COLOURS, PALETTE, discs, scene


@pytest.fixture(autouse=True, scope="package")
def _brief_training():
    """The synthetic textures are easy, and most tests learn only to see a result come out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "_STEPS", 120)
        patch.setattr(learning, "_COLLAGES", 3)
        patch.setattr(learning, "_APPEARANCE_BLOCKS", 1000)
        for name in "_TEACHER_STEPS", "_STUDENT_STEPS":
            patch.setattr(few_labels, name, 120)
        patch.setattr(few_labels, "_MOST_VIEWS", 4)
        patch.setattr(few_labels, "_LABELLED_ROWS", 6000)
        patch.setattr(few_labels, "_UNLABELLED_ROWS", 3000)
        patch.setattr(suggestions, "_PLACES", 600)
        patch.setattr(clustering, "_STEPS", 200)
        patch.setattr(clustering, "_ROWS", 4000)
        patch.setattr(examples, "_LEAST_VIEWS", 6)
        patch.setattr(examples, "_LEAST_CELLS", 0)
        patch.setattr(domains, "_CANDIDATES", 300)
        patch.setattr(held_out, "_FOLDS", 2)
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
def few(_brief_training):
    """Learnt from four small discs a class, marked with the codes 10, 20 and 30."""
    image, truth = scene(384, pieces=12)
    return TextureSegmenter(device="cpu").fit(image, 10 * discs(truth))
