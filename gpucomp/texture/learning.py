"""Learning a texture model: sample the rasters, choose the domains, and train the recogniser."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import CELL
from gpucomp.execution import Resources, Runtime
from gpucomp.geo.labelling import Labelled
from gpucomp.texture import augmentation, chips, domains, examples, network, paper
from gpucomp.texture.domains import Chosen
from gpucomp.texture.model import Options, TextureModel
from gpucomp.texture.radiometry import PixelTile
from gpucomp.texture.recognizers import NEEDS, Paper, Pooled

_STEPS = 1200
_PRIOR_POWER = 0.75
_FEW_BORDERS = 0.002  # Under this share, the labels do not show where classes meet.
_COLLAGES = 32
_DENSE = 0.5  # With this share of the cells labelled, the labels show how common each class is.


class TrainingResult(NamedTuple):
    """A model, and for each class its labelled pixels and how its domains were chosen."""

    model: TextureModel
    pixels: list[int]
    domains: list[Chosen]

    def to_json(self) -> dict[str, Any]:
        classes = [
            {
                "name": name,
                "label": at + 1,
                "pixels": self.pixels[at],
                "domains": len(chosen.blocks),
                "ambiguous": len(chosen.selection.ambiguous),
                "threshold": chosen.selection.threshold,
                "coverage": chosen.selection.coverage,
            }
            for at, (name, chosen) in enumerate(
                zip(self.model.classes.names, self.domains, strict=True)
            )
        ]
        return {"recognizer": self.model.options.recognizer, "classes": classes}


def learn(data: Labelled, options: Options, resources: Resources = Resources()) -> TrainingResult:
    """Learn from labelled rasters of any size. The same inputs and seed give the same model."""
    rng = np.random.default_rng(options.seed)
    grey = options.grey or options.recognizer != "pooled"
    # A sample is small, so sending it to a cluster would take longer than learning from it.
    with Runtime.open(replace(resources, client=None), NEEDS) as runtime:
        sampled = chips.sample(data, grey, runtime, rng)
        chosen = domains.choose(sampled.chips, len(data.classes), options.learning, runtime, rng)
        blocks = tuple(own.blocks for own in chosen)
        model = TextureModel(options, data.labelling, sampled.radiometry, blocks)
        if options.recognizer == "pooled":
            model = _train_pooled(model, sampled, runtime, rng)
        elif options.recognizer == "paper":
            model = _train_paper(model, sampled, runtime, rng)
    data.survey.report()
    return TrainingResult(model, (sampled.cells[1:] * CELL**2).tolist(), chosen)


def _priors(sampled: chips.Sampled) -> np.ndarray:
    """How often training shows each class.

    True shares favour IoU and equal ones mean recall; a power in between loses little of either.
    Areas picked here and there say nothing of the true shares, so their classes get equal ones.
    """
    cells = sampled.cells[1:]
    are_samples = ((chips.census(sampled.chips, len(cells))[:, 1:] > 0).sum(axis=1) == 1).all()
    density = 0 if are_samples else min(1, cells.sum() / sampled.cells.sum() / _DENSE)
    return np.asarray(cells ** (_PRIOR_POWER * density))


def _train_pooled(
    model: TextureModel, sampled: chips.Sampled, runtime: Runtime, rng: np.random.Generator
) -> TextureModel:
    count, shown, priors = len(model.domains), sampled.chips, _priors(sampled)
    if augmentation.border_share(shown) < _FEW_BORDERS:
        shown = shown + augmentation.collages(shown, count, _COLLAGES, rng)
    for _ in range(2):

        def describe(backend: Backend, tile: PixelTile, model: TextureModel = model) -> list[Array]:
            return Pooled(model, backend).inputs(tile, len(model.networks))

        inputs, classes = examples.draw(shown, count, describe, runtime, rng)
        weights = priors[classes] / np.bincount(classes)[classes]
        trained = network.train(inputs, classes, weights, count, _STEPS, rng)
        model = replace(model, networks=(*model.networks, trained))
    return model


def _train_paper(
    model: TextureModel, sampled: chips.Sampled, runtime: Runtime, rng: np.random.Generator
) -> TextureModel:
    """The network learns to tell, from a range's features, its own class's nearest domain."""

    def describe(backend: Backend, tile: PixelTile) -> list[Array]:
        return [Paper(model, backend).inputs(tile)]

    sizes = np.array([len(blocks) for blocks in model.domains])
    inputs, classes = examples.draw(sampled.chips, len(sizes), describe, runtime, rng)
    nearest = inputs[np.arange(len(inputs)), paper.PLANES + classes].astype(np.intp)
    targets = (np.cumsum(sizes) - sizes)[classes] + nearest
    weights = 1 / np.bincount(targets)[targets]
    trained = network.train(inputs[:, : paper.PLANES], targets, weights, sizes.sum(), _STEPS, rng)
    return replace(model, networks=(trained,))
