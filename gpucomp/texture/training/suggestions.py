"""The places whose labels would help a model most.

As the paper chooses domains, each place is the one that covers the most of what is not yet covered:
here, of the ground that the model is unsure of and that no labelled area looks like.
Unknown ground comes first.
"""

from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.texture import CELL
from gpucomp.execution import Resources
from gpucomp.geo.labels.labelling import Labelled
from gpucomp.geo.labels.masks import strided
from gpucomp.geo.labels.vectors import IMAGE_FIELD
from gpucomp.geo.maps import geopackages
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import Output
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import recognizer
from gpucomp.texture.training import clustering
from gpucomp.texture.training.chips import Chip, Sampler
from gpucomp.texture.training.examples import map_joined
from gpucomp.texture.training.settings import training_run

KIND = "suggested areas"

_PIXELS, _PLACES, _LABELLED = 30_000_000, 4000, 1000
_RADIUS = 10  # Pixels.
_NEAR = 0.02  # A place covers about this share of the survey.
_PURE = 0.9
_UNKNOWN_SHARE = 1 / 3  # Of the places, this many go to unknown ground first, if there is any.


class Suggestion(NamedTuple):
    """The middle of a disc to label, in its raster's pixels, and what the model takes it for.

    Attributes:
        image: The raster's path below the survey's folder.
    """

    raster: Raster
    x: float
    y: float
    radius: float
    guess: str
    confidence: float
    image: str


def suggest(
    model: TextureModel, data: Labelled, count: int = 12, resources: Resources = Resources()
) -> list[Suggestion]:
    """Up to `count` places in the survey that the labels leave out, the most useful first."""
    with training_run(resources, model.options.seed) as run:
        (runtime, rng, _), data = run, data.sized(model.imagery.cell)
        rasters, truths = [raster for raster, _ in data.pairs], {r.name: t for r, t in data.pairs}
        sampler = Sampler.of(data.survey, rasters, model.radiometry.grey, runtime, model.imagery)
        known = sampler.labelled(data, rng).chips
        chips = [cutting.chip(model.radiometry) for cutting in sampler.unlabelled(_PIXELS, rng)]
        words = clustering.dictionary(chips, run)
        rate = run.scaled(_PLACES) / sum(int(chip.tile.weights.sum()) for chip in chips)
        known_rate = _LABELLED / sum(np.count_nonzero(chip.labels) for chip in known)

        def labelled(backend: Backend, chip: Chip, rng: np.random.Generator) -> list[np.ndarray]:
            cells = np.argwhere((chip.labels > 0) & (rng.random(chip.labels.shape) < known_rate)).T
            return [
                part[:, *cells].T for part in clustering.cell_descriptors(backend, chip, words)[1]
            ]

        def unlabelled(backend: Backend, at: int, rng: np.random.Generator) -> list[np.ndarray]:
            chip = chips[at]
            assert chip.view
            free = chip.tile.weights & (rng.random(chip.labels.shape) < rate)
            if truth := truths.get(chip.name):
                with truth.opened() as read:
                    marks = chip.view.labels(read)(chip.box, CELL)
                free[: marks.shape[0], : marks.shape[1]] &= marks == 0
            probabilities, planes = map(
                backend.download, recognizer(model, backend).assess(chip.tile)
            )
            numbers = strided(planes[0], CELL)
            cells = np.argwhere(free).T
            (_, parts) = clustering.cell_descriptors(backend, chip, words)
            places = np.column_stack([np.full(len(cells[0]), at), *cells])
            pure = _purity(numbers, chip.tile.weights)[*cells] >= _PURE
            return [
                places,
                numbers[*cells],
                pure,
                probabilities[:, *cells].T,
                *(part[:, *cells].T for part in parts),
            ]

        seen = map_joined(labelled, known, "describing the labels", run)
        found = map_joined(unlabelled, range(len(chips)), "suggesting", run)
    places, numbers, pure, probabilities, *parts = found
    if not len(places):
        return []
    rows = clustering.standardise([np.concatenate(both) for both in zip(parts, seen, strict=True)])
    names = (raster.name for raster in data.survey.rasters)
    stems = dict(zip(names, data.survey.stems, strict=True))
    suggestions = []
    candidates, covered = rows[: len(places)], rows[len(places) :]
    is_unknown = numbers > len(model.labels)
    confidences = probabilities.max(axis=1) / probabilities.sum(axis=1)
    eligible = pure | ~pure.any()
    for at in _facility_location(candidates, covered, 1 - confidences, eligible, is_unknown, count):
        chip = chips[places[at, 0]]
        assert chip.view
        y, x = ((CELL * (places[at, 1:] + 0.5) + chip.box[:2]) * chip.view.scale).tolist()
        radius, guess = _RADIUS * min(chip.view.scale), model.legend.names[numbers[at] - 1]
        raster, confidence = chip.view.raster, 0.0 if is_unknown[at] else float(confidences[at])
        image = stems[raster.name] + (raster.files[0].suffix if raster.files else "")
        suggestions.append(Suggestion(raster, x, y, radius, guess, confidence, image))
    return suggestions


def _purity(classes: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The share of a disc that is data and of its middle's class. A border is hard to label."""
    from scipy.ndimage import uniform_filter

    purity, side = np.zeros(classes.shape, np.float32), 2 * (_RADIUS // CELL) + 3
    for number in np.unique(classes):
        own = (classes == number) & data
        purity[own] = uniform_filter(own.astype(np.float32), side, mode="constant")[own]
    return purity


def _facility_location(
    rows: np.ndarray,
    known: np.ndarray,
    uncertainty: np.ndarray,
    eligible: np.ndarray,
    is_unknown: np.ndarray,
    count: int,
) -> list[int]:
    """Greedily, with each place weighted by the model's uncertainty of it."""
    from sklearn.metrics.pairwise import euclidean_distances

    candidates = np.flatnonzero(eligible)
    distances = euclidean_distances(rows[candidates], rows, squared=True)
    width = max(np.quantile(distances[:200], _NEAR), 1e-9)
    similarity = np.exp(-distances / width)
    covered = np.exp(-euclidean_distances(known, rows, squared=True).min(axis=0) / width)
    chosen, first = list[int](), is_unknown[candidates]
    for rank in range(min(count, len(candidates))):
        added = np.maximum(similarity - covered, 0)
        if rank < min(_UNKNOWN_SHARE * count, first.sum()):
            gains = np.where(first, added @ is_unknown, -1)
        else:
            gains = added @ (uncertainty * (~is_unknown | is_unknown.all()))
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[chosen[-1]])
    return list(candidates[chosen])


def write(path: Output, suggestions: list[Suggestion]) -> None:
    """Discs with an empty class for the user to fill in, in the system of the first raster."""
    import shapely

    first, discs = suggestions[0].raster if suggestions else None, []
    for raster, x, y, radius, *_ in suggestions:
        outline = shapely.get_coordinates(shapely.Point(x, y).buffer(radius, 4))
        discs.append(shapely.Polygon(geopackages.placed(outline, raster, first or raster)))
    columns = {
        "class": np.full(len(discs), None, object),
        "guess": np.array([one.guess for one in suggestions], object),
        "confidence": np.array([round(one.confidence, 2) for one in suggestions], float),
        "rank": np.arange(1, len(discs) + 1),
        IMAGE_FIELD: np.array([one.image for one in suggestions], object),
    }
    with geopackages.writing(path, "Polygon", first) as add:
        add(np.array(discs, object), columns)
