"""Learning a texture model: sample the rasters, train the recogniser, and cross-validate it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import Network
from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.geo.labels.labelling import Labelled
from gpucomp.texture.recognition import paper
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.model import TextureModel, TextureOptions
from gpucomp.texture.recognition.radiometry import PixelTile
from gpucomp.texture.recognition.recognizers import PaperRecognizer, PooledRecognizer
from gpucomp.texture.training import (
    augmentation,
    cell_size,
    domains,
    examples,
    few_labels,
    folds,
    network,
)
from gpucomp.texture.training.chips import Chip, Sampled, Sampler, class_counts
from gpucomp.texture.training.domains import ClassDomains
from gpucomp.texture.training.folds import Folds
from gpucomp.texture.training.known_ground import fit_appearance, fit_codebook
from gpucomp.texture.training.settings import TrainingRun, training_run
from gpucomp.texture.training.validation import cross_validate

#: With full masks, training shows each class by its share to this power.
PRIOR_POWER = 0.75

_COLLAGES = 32
_SMOOTHING = (4, 2, 1)
_FEW_BORDERS = 0.002  # Under this share, the labels do not show where classes meet.
_SPARSE = 0.1  # Under this share of the chips' cells, they are areas picked here and there.
_DENSE = 0.5  # With this share of the cells labelled, the labels show how common each class is.
_FULL = 0.9  # With this share, they are full masks, however few borders a small class gives them.
_UNLABELLED_PIXELS = 14_000_000
_LEAST_RECALL = 0.1


class TrainingResult(NamedTuple):
    """A model, and for each class its labelled pixels and how its domains, if any, were chosen.

    Attributes:
        busiest: The chip with the most classes in it, for a report to show the map around.
    """

    model: TextureModel
    pixels: list[int]
    domains: list[ClassDomains]
    busiest: Chip

    def to_json(self) -> dict[str, Any]:
        model, keys = self.model, ("name", "label", "pixels")
        rows = zip(model.classes.names, model.labels, self.pixels, strict=True)
        classes = [dict(zip(keys, row, strict=True)) for row in rows]
        for own, (blocks, _, selection) in zip(classes, self.domains, strict=False):
            own |= {"domains": len(blocks), "ambiguous": len(selection.ambiguous)}
            own |= {"threshold": selection.threshold, "coverage": selection.coverage}
        estimate = model.held_out and model.held_out.to_json()
        return {"held_out": estimate, "recognizer": model.options.recognizer, "classes": classes}


def learn(
    data: Labelled, options: TextureOptions, resources: Resources = Resources()
) -> TrainingResult:
    """Learn from labelled rasters of any size. The same inputs and seed give the same model."""
    with training_run(resources, options.seed) as run:
        rng, rasters = run.rng, [raster for raster, _ in data.pairs]
        data = data.sized(cell := cell_size.choose(data, options))
        cell_size.warn_of_small_features(data, cell)
        imagery = Imagery.of(rasters, cell)
        sampler = Sampler.of(data.survey, rasters, options.is_grey, run.runtime, imagery)
        sampled = sampler.labelled(data, rng)
        data, count, chosen = sampled.data, len(sampled.data.classes), []
        if options.has_domains:
            chosen = domains.choose(sampled.chips, count, options.learning, run)
        blocks = tuple(own.blocks for own in chosen)
        inputs = sampled.radiometry, sampler.imagery
        model = TextureModel(options, data.labelling, data.classes.labels, *inputs, blocks)
        unlabelled, collages = [], []
        if few := _are_few(sampled, data):
            chips, split = folds.by_areas(sampled.chips, run)
            if sampled.cells[1:].sum() < _DENSE * sampled.cells.sum():
                cuttings = sampler.unlabelled(_UNLABELLED_PIXELS, rng)
                unlabelled = [cutting.chip(sampled.radiometry) for cutting in cuttings]
        else:
            chips, split = folds.by_blocks(sampled.chips, count, run)

        models = [model] * (split.folds.max() + 1)  # For all the labels, and without each fold.
        if options.recognizer == "paper":
            models = _train_paper(model, chips, split, run)
        elif options.recognizer == "pooled" and _are_samples(chips, count) and not unlabelled:
            collages = augmentation.collages(chips, count, run.scaled(_COLLAGES), rng)
            models = _train_pooled(model, chips + collages, split, np.ones(count), run)
        elif options.recognizer == "pooled" and few:
            model = replace(model, smoothing=few_labels.SMOOTHING)
            chips = few_labels.crop_areas(chips)
            networks = few_labels.train(model, chips, unlabelled, split, run)
            models = [replace(model, networks=(own,)) for own in networks]
        elif options.recognizer == "pooled":
            models = _train_pooled(model, chips, split, _priors(sampled), run)
        model = cross_validate(models, chips, split, unlabelled, run)
        _check_assumed(data, model)
        looks = None  # The paper's recognisers lose more than they gain by evening out exposure.
        if options.recognizer == "pooled":
            looks = fit_appearance(model, sampled.chips, unlabelled, run)
        model = replace(model, training_pixels=sampler.training_pixels(sampled, rng))
        if options.recognizer == "pooled":
            book = fit_codebook(model, sampled.chips + collages, unlabelled, run)
            model = replace(model, codebook=book)
    data.survey.report()
    model = replace(model, imagery=replace(model.imagery, appearance=looks))
    busiest = sampled.chips[np.sqrt(class_counts(sampled.chips, count)[:, 1:]).sum(axis=1).argmax()]
    return TrainingResult(model, (sampled.cells[1:] * cell**2).tolist(), chosen, busiest)


def _are_few(sampled: Sampled, data: Labelled) -> bool:
    """Whether the labels are separate areas or samples, and not masks that show the borders."""
    chips, borders, labelled = sampled.chips, 0, 0
    has_rest = data.labelling.background or data.assumed
    if has_rest or sampled.cells[1:].sum() > _FULL * sampled.cells.sum():
        return _are_samples(chips, len(data.classes))
    for chip in chips:
        for labels in chip.labels, chip.labels.T:
            here, there = labels[:, :-2], labels[:, 2:]
            borders += int(((here != there) & (here > 0) & (there > 0)).sum())
            labelled += int((here > 0).sum())
    cells = 2 * sum(int(chip.tile.weights.sum()) for chip in chips)
    return borders < _FEW_BORDERS * labelled or labelled < _SPARSE * cells


def _are_samples(chips: Sequence[Chip], count: int) -> bool:
    return bool((np.count_nonzero(class_counts(chips, count)[:, 1:], axis=1) == 1).all())


def _priors(sampled: Sampled) -> np.ndarray:
    """How often training shows each class.

    True shares favour IoU and equal ones mean recall; a power in between loses little of either.
    The less of the images is labelled, the less the labels say of the true shares.
    """
    cells = sampled.cells[1:]
    return np.asarray(cells ** (PRIOR_POWER * min(1, cells.sum() / sampled.cells.sum() / _DENSE)))


def _trained(
    drawn: examples.Examples, priors: np.ndarray, split: Folds, run: TrainingRun
) -> list[Network]:
    """A network for all the examples, and one without each fold."""
    (inputs, targets, areas), steps = drawn, run.settings.steps
    weights = [examples.class_weights(targets, own) * priors[targets] for own in split.shown(areas)]
    # Those that only estimate the accuracy lose little by learning for half as long.
    return [
        network.train(inputs, targets, own, len(priors), steps // 2 if fold else steps, run.rng)
        for fold, own in enumerate(weights)
    ]


def _train_pooled(
    model: TextureModel, chips: Sequence[Chip], split: Folds, priors: np.ndarray, run: TrainingRun
) -> list[TextureModel]:
    models = [replace(model, smoothing=_SMOOTHING)] * (split.folds.max() + 1)
    for stage in range(2):

        def describe(backend: Backend, tile: PixelTile, stage: int = stage) -> list[Array]:
            ready = PooledRecognizer(models[0], backend)
            return ready.inputs(ready.describe(tile), stage)

        networks = _trained(examples.draw(chips, len(priors), describe, run), priors, split, run)
        for fold, own in enumerate(networks):
            models[fold] = replace(models[fold], networks=(*models[fold].networks, own))
    return models


def _train_paper(
    model: TextureModel, chips: Sequence[Chip], split: Folds, run: TrainingRun
) -> list[TextureModel]:
    """The network learns to tell, from a range's features, its own class's nearest domain."""

    def describe(backend: Backend, tile: PixelTile) -> list[Array]:
        return [PaperRecognizer(model, backend).inputs(tile)]

    sizes = np.array([len(blocks) for blocks in model.domains])
    inputs, classes, areas = examples.draw(chips, len(sizes), describe, run)
    nearest = inputs[np.arange(len(inputs)), paper.PLANES + classes].astype(np.intp)
    targets = (np.cumsum(sizes) - sizes)[classes] + nearest
    drawn = examples.Examples(inputs[:, : paper.PLANES], targets, areas)
    return [
        replace(model, networks=(own,)) for own in _trained(drawn, np.ones(sizes.sum()), split, run)
    ]


def _check_assumed(data: Labelled, model: TextureModel) -> None:
    """One class against all the rest works for complete outlines, but not for a few samples."""
    if not data.assumed or not model.held_out:
        return
    at = 1 - model.classes.names.index(data.assumed)
    if (model.held_out.recall[at] or 0) < _LEAST_RECALL:
        raise InputError(
            f"the labels mark one class only, {model.classes.names[at]!r}, and it cannot be told "
            "from the rest, which seems to hold more of it; label areas of a second class, or "
            "give `background` if every one is outlined"
        )
