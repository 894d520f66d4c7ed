"""A first look at a survey with no labels: its textures in clusters.

The paper's greedy coverage needs no classes, so it gives a dictionary of domains for the whole
survey. A place is described by how it uses those, beside its colour and its edges, and k-means
groups the places. A network then learns the groups, so that labelling is as quick as with labels.
"""

from dataclasses import replace

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.texture import Texture, enlarge
from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.fractal.learning import Learning
from gpucomp.geo.labels.classes import MOST_CLASSES, Classes
from gpucomp.geo.labels.labelling import Labelling
from gpucomp.geo.surveys import Survey
from gpucomp.texture.recognition import features
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.matches import DomainMatcher
from gpucomp.texture.recognition.model import TextureModel, TextureOptions
from gpucomp.texture.recognition.radiometry import Radiometry
from gpucomp.texture.training import domains, examples, network
from gpucomp.texture.training.chips import Chip, Sampler
from gpucomp.texture.training.few_labels import SMOOTHING
from gpucomp.texture.training.settings import TrainingRun, training_run

_PIXELS, _ROWS = 14_000_000, 40_000
_DICTIONARY = Learning(coverage=99, max_domains=12)
_FAINT_BRIGHTNESS, _FAINT_COLOUR = 0.2, 0.03  # Deviations of logarithms that tell little.


def dictionary(chips: list[Chip], run: TrainingRun) -> np.ndarray:
    """(count, 8, 8): the few domains that encode most of the chips."""
    as_one = [chip._replace(labels=chip.tile.weights.astype(np.uint8)) for chip in chips]
    return domains.choose(as_one, 1, _DICTIONARY, run)[0].blocks


def cell_descriptors(
    backend: Backend, chip: Chip, words: np.ndarray
) -> tuple[features.Pyramid, list[np.ndarray]]:
    """A chip's features, and the three parts of its cells' descriptions, smoothed within edges."""
    xp, texture, bands = backend.xp, backend.use(Texture), len(chip.tile.pixels)
    pyramid = features.describe(backend, chip.tile, None)
    finest, colours = pyramid.levels[0], features.colour_planes(bands)
    errors, nearest, contrasts = DomainMatcher(backend, [words])(
        texture.cells(backend.upload(chip.tile.pixels))[0]
    )
    uses = [(nearest == word).astype(np.float32) for word in range(len(words))]
    coarse = xp.concatenate([pyramid.levels[1][-7:], errors / (contrasts + 1), *uses])
    planes = xp.concatenate([finest, enlarge(xp, coarse, finest.shape[1:])])
    guide = features.guide(xp, finest, bands)
    smoothed = backend.download(texture.smooth(planes, guide, pyramid.weights[0], SMOOTHING))
    return pyramid, np.split(smoothed, [colours, len(finest) + 7])


def standardise(parts: list[np.ndarray]) -> np.ndarray:
    """Rows of descriptions whose three parts vary alike, unless colour hardly varies."""
    colour, edges, uses = (part - part.mean(axis=0) for part in parts)
    colour /= colour.std(axis=0) + np.where(
        range(colour.shape[1]), _FAINT_COLOUR, _FAINT_BRIGHTNESS
    )
    edges /= edges.std(axis=0) + 1e-2
    scaled = (colour, 1), (edges, 1), (uses, 1e-3)
    return np.hstack([part / max(part.var(axis=0).sum() ** 0.5, least) for part, least in scaled])


def cluster(
    survey: Survey,
    count: int,
    grey: bool = False,
    seed: int = 0,
    resources: Resources = Resources(),
) -> TextureModel:
    """A model whose `count` classes are the survey's own clusters, from the largest down."""
    from sklearn.cluster import KMeans

    if not 2 <= count <= MOST_CLASSES:
        raise InputError(f"`clusters` must be from 2 to {MOST_CLASSES}, not {count}")
    options = TextureOptions(grey=grey, seed=seed)
    with training_run(resources, seed) as run:
        sampler = Sampler.of(survey, survey.rasters, grey, run.runtime, Imagery.of(survey.rasters))
        cuttings = sampler.unlabelled(_PIXELS, run.rng)
        if sum(cutting.box.area for cutting in cuttings) < 256 * count:
            raise InputError(
                f"{survey.rasters[0].name}: too few pixels of data for {count} clusters"
            )
        radiometry = Radiometry.fit([cutting.patch for cutting in cuttings], grey)
        chips = [cutting.chip(radiometry) for cutting in cuttings]
        words = dictionary(chips, run)
        rate = run.scaled(_ROWS) / sum(int(chip.tile.weights.sum()) for chip in chips)

        def work(backend: Backend, chip: Chip, rng: np.random.Generator) -> list[np.ndarray]:
            cells = np.argwhere(chip.tile.weights & (rng.random(chip.labels.shape) < rate)).T
            pyramid, parts = cell_descriptors(backend, chip, words)
            levels = [backend.download(level) for level in pyramid.levels]
            return [examples.interpolated(levels, *cells), *(part[:, *cells].T for part in parts)]

        inputs, *parts = examples.map_joined(work, chips, "describing", run)
    groups = KMeans(count, n_init=3, random_state=seed).fit_predict(standardise(parts))
    ranks = np.argsort(np.argsort(-np.bincount(groups, minlength=count), kind="stable"))
    steps = run.settings.steps * 5 // 4
    trained = network.train(inputs, ranks[groups], np.ones(len(groups)), count, steps, run.rng)
    classes = Classes.of([f"cluster {number}" for number in range(1, count + 1)])
    model = TextureModel(options, Labelling(classes), classes.labels, radiometry, sampler.imagery)
    return replace(model, networks=(trained,), smoothing=SMOOTHING)
