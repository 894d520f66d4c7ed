"""Scoring a model against known labels, on every labelled pixel."""

import itertools
import logging
from collections.abc import Iterable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelled, Labelling, labelled
from gpucomp.geo.labels.masks import Truth
from gpucomp.geo.surveys import NO_EXTRAS, Extras
from gpucomp.texture.inference.previews import MapPreview
from gpucomp.texture.inference.regions import Regions
from gpucomp.texture.inference.tiling import LabelledTile, Labeller, SceneTile
from gpucomp.texture.recognition.imagery import Scene
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import NEEDS

log = logging.getLogger(__name__)

_FLATTERED = 0.05  # With this share of training pixels among those scored, a note says so.


class Example(NamedTuple):
    """One image, with the share of its labelled pixels that are right."""

    name: str
    accuracy: float
    preview: MapPreview


@dataclass(frozen=True)
class MapScores:
    """Arrays have an entry for each class. A share is NaN for a class that the labels lack.

    Attributes:
        confusion: Pixels, with a row for each true class and a column for each class found.
        unknown: Each true class's pixels that were called unknown. They count as wrong.
        regions: The connected regions of 64 pixels or more in the labels.
        found: Those of them in which any pixel is given its class.
        false_alarms: Regions given a class, on 64 labelled pixels or more, that touch none of it.
        learnt: About how many of the scored pixels the model was learnt from.
        examples: If asked for, images from the worst to the best.
    """

    classes: Classes
    confusion: np.ndarray
    unknown: np.ndarray
    regions: np.ndarray
    found: np.ndarray
    false_alarms: np.ndarray
    images: int
    learnt: float
    examples: tuple[Example, ...] = ()

    @property
    def pixels(self) -> np.ndarray:
        """Those of each true class."""
        return np.asarray(self.confusion.sum(axis=1) + self.unknown)

    def _share(self, whole: np.ndarray) -> np.ndarray:
        return np.where(self.pixels > 0, np.diag(self.confusion) / np.maximum(whole, 1), np.nan)

    @property
    def recall(self) -> np.ndarray:
        """The producer's accuracy."""
        return self._share(self.pixels)

    @property
    def precision(self) -> np.ndarray:
        """The user's accuracy. It is NaN for a class that is never found."""
        found = self.confusion.sum(axis=0)
        return np.where(found > 0, np.diag(self.confusion) / np.maximum(found, 1), np.nan)

    @property
    def iou(self) -> np.ndarray:
        matrix = self.confusion
        return self._share(matrix.sum(axis=0) + self.pixels - np.diag(matrix))

    @property
    def mean_recall(self) -> float:
        return float(np.nanmean(self.recall))

    @property
    def mean_iou(self) -> float:
        return float(np.nanmean(self.iou))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.pixels.sum())

    @property
    def training_share(self) -> float:
        """The share of the scored pixels that were training labels. Such scores flatter."""
        return min(1.0, self.learnt / int(self.pixels.sum()))

    def to_json(self, regions: bool = True) -> dict[str, Any]:
        """`regions` adds the paper's counts, which a single right pixel in a region satisfies."""

        def by_class(values: np.ndarray) -> dict[str, Any]:
            known = [None if np.isnan(value) else value for value in values.tolist()]
            return dict(zip(self.classes.names, known, strict=True))

        shares = {name: by_class(getattr(self, name)) for name in ("recall", "precision", "iou")}
        counts = {"regions": self.regions, "regions_found": self.found}
        counts |= {"false_alarms": self.false_alarms}
        return {
            "classes": list(self.classes.names),
            "images": self.images,
            "pixels": int(self.pixels.sum()),
            "training_share": self.training_share,
            "accuracy": self.accuracy,
            "mean_recall": self.mean_recall,
            "mean_iou": self.mean_iou,
            "confusion": self.confusion.tolist(),
            **shares,
            "users_accuracy": shares["precision"],
            "producers_accuracy": shares["recall"],
            "unknown": by_class(self.unknown),
            **{name: by_class(values) for name, values in counts.items() if regions},
        }


def labelled_for(
    model: TextureModel,
    images: Any,
    labels: Any,
    asked: Labelling,
    strict: bool = False,
    extras: Extras = NO_EXTRAS,
) -> Labelled:
    """Read labels as the model's own were read, apart from what is `asked`."""
    classes = model.classes
    if asked.classes is not None:
        given = Classes.of(asked.classes)
        if lacking := [name for name in classes.names if name not in given.names]:
            raise InputError(
                f"the classes given lack {lacking[0]!r}; the model has {', '.join(classes.names)}"
            )
        values = dict(zip(given.names, given.values, strict=True))
        classes = Classes(classes.names, tuple(values[name] for name in classes.names))
    if asked.background and asked.background not in classes.names:
        raise InputError(f"the model has no class {asked.background!r}")
    learnt = model.labelling
    labelling = Labelling(
        classes, asked.field or learnt.field, asked.background or learnt.background
    )
    return labelled(images, labels, labelling, strict, extras, model.takes_band_files)


def evaluate(
    model: TextureModel,
    data: Labelled,
    resources: Resources = Resources(),
    examples: int = 0,
    as_is: bool = False,
) -> MapScores:
    """Segment each raster and compare. Unlabelled pixels and no-data are not scored.

    A point is scored at its own pixel.

    Args:
        data: Read with the model's classes, as `labelled_for` does.
        examples: How many images to keep small pictures of.
    """
    truths = dict(data.pairs)
    labeller = Labeller(model, pictures=examples > 0)

    def job(runtime: Runtime) -> tuple[list[MapScores], list[Example]]:
        # Half the memory is for numbering the regions.
        halved = replace(runtime, memory=runtime.memory // 2, host_memory=runtime.host_memory // 2)
        pieces = labeller.pieces(scenes, halved)
        parts, kept = [], list[Example]()
        with closing(labeller.map(scenes, pieces, runtime)) as results:
            tiles = zip(pieces, results, strict=True)
            for at, own in itertools.groupby(tiles, lambda tile: tile[0].scene):
                with data.survey.skipping(rasters[at].name):
                    part = _one(model, scenes[at], truths[rasters[at]], own, examples > 0)
                    kept = _varied([*kept, *part.examples], examples)
                    parts.append(replace(part, examples=()))
        return parts, kept

    with Runtime.open(resources, NEEDS, labeller.seconds(truths)) as runtime:
        ready = model.imagery.scenes(data.survey, truths, model.radiometry, runtime, as_is)
        rasters, scenes = list(ready), list(ready.values())
        parts, kept = runtime.retry_on_out_of_memory(job)
    data.survey.require(parts)
    data.survey.report()
    fields = "confusion", "unknown", "regions", "found", "false_alarms", "images", "learnt"
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in fields}
    if not (sums["confusion"].any() or sums["unknown"].any()):
        raise InputError(
            f"no labelled pixel is of the model's classes {model.classes.to_json()}; "
            "`classes` gives their values in these masks"
        )
    scores = MapScores(model.classes, **sums, examples=tuple(kept))
    if scores.training_share > _FLATTERED:
        estimate = model.held_out and model.held_out.is_measured and model.held_out.accuracy
        log.warning(
            "about %.0f%% of these are the model's training labels, so the scores flatter it; %s",
            100 * scores.training_share,
            f"its held-out mean recall is {estimate:.1%}" if estimate else "score other areas",
        )
    return scores


def _varied(examples: list[Example], most: int) -> list[Example]:
    """Keep the worst and the best, and drop first whichever is most like its neighbours."""
    examples = sorted(examples, key=lambda example: example.accuracy)
    if len(examples) > most:
        scores = np.array([example.accuracy for example in examples])
        del examples[1 + int(np.argmin(scores[2:] - scores[:-2])) if most > 1 else -1]
    return examples


def _one(
    model: TextureModel,
    scene: Scene,
    truth: Truth,
    tiles: Iterable[tuple[SceneTile, LabelledTile]],
    pictured: bool,
) -> MapScores:
    raster, count, learnt = scene.view.raster, len(model.labels), 0.0
    size = count + 2  # With no data, and unknown ground.
    pairs, preview = np.zeros(size**2, np.int64), MapPreview.blank(raster.shape)
    true, given = Regions(raster.shape[1]), Regions(raster.shape[1])
    as_learnt, exact = (truth.sized(model.imagery.cell, points) for points in (False, True))
    discs = as_learnt.opened() if exact.has_points() else nullcontext(None)
    with exact.opened() as read, discs as read_discs:
        for (_, box), labels in tiles:
            found = labels.checked().planes[0]
            known = read(box, 1) * (found > 0)
            pairs += np.bincount((known * np.uint16(size) + found).ravel(), minlength=size**2)
            scored, agreed = known > 0, known == found
            # Few of the training pixels would lie on a point itself, so its disc stands for it.
            marked = (read_discs(box, 1) > 0) & (found > 0) if read_discs else scored
            share = int(np.count_nonzero(scored)) / max(1, int(np.count_nonzero(marked)))
            learnt += share * model.training_pixels.among(scene.key, box, marked)
            true.add(box, known, scored, agreed)
            given.add(box, found * (found <= count), scored, agreed)
            if pictured:
                preview.add(box, labels.picture, found, known)
    table = pairs.reshape(size, size)[1:-1, 1:]
    raised, justified = given.totals(count)
    counts = *true.totals(count), raised - justified
    scores = MapScores(model.classes, table[:, :-1], table[:, -1], *counts, 1, learnt)
    if not pictured or not table.any():
        return scores
    return replace(scores, examples=(Example(raster.name, scores.accuracy, preview),))
