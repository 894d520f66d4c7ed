"""Three textures, learnt from one small area each and then found in a scene of other pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucomp.execution import Resources
from gpucomp.geo.labels.labelling import Labelling, labelled
from gpucomp.io.samples import TEXTURES, photograph
from gpucomp.reports.texture import draw_segmentation
from gpucomp.texture.inference import evaluation
from gpucomp.texture.mosaics import mosaic
from gpucomp.texture.recognition.model import TextureOptions
from gpucomp.texture.training import learning

_SAMPLE, _SCENE, _PIECES = 192, 640, 12


def run(folder: Path, resources: Resources) -> Iterator[str]:
    photographs = [photograph(name) for name in TEXTURES]
    samples = [pixels[:_SAMPLE, :_SAMPLE] for pixels in photographs]
    masks = [np.full(sample.shape, k, np.uint8) for k, sample in enumerate(samples, 1)]
    trained = learning.learn(
        labelled(samples, masks, Labelling(TEXTURES)), TextureOptions(fractal=True), resources
    )

    scene, truth = mosaic([pixels[_SAMPLE:] for pixels in photographs], _SCENE, _PIECES)
    data = labelled(scene, truth, trained.model.labelling)
    scores = evaluation.evaluate(trained.model, data, resources, examples=1)
    found = scores.examples[0].preview
    panels = {
        "A scene of other parts of the photographs": found._replace(labels=0 * found.labels),
        f"Its labels: {scores.accuracy:.1%} right": found,
        "The truth": found._replace(labels=found.truth),
    }
    draw_segmentation(folder / "texture.png", panels, trained)
    yield (
        f"From one sample each of {', '.join(TEXTURES)}, {scores.accuracy:.1%} of the pixels of a "
        "new scene get the right label: texture.png"
    )
