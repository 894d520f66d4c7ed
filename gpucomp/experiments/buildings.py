"""Dolez and Vincent's tables 1 and 2: buildings and vegetation, with and without richness."""

from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelled, Labelling, labelled
from gpucomp.geo.surveys import Survey
from gpucomp.io.folders import natural_key
from gpucomp.texture.inference import evaluation
from gpucomp.texture.recognition.model import TextureOptions
from gpucomp.texture.training import learning

TAKES = ("classes",)

_CLASSES = ("vegetation", "building")
# Each recogniser, and the paper's recall of the two classes.
RECOGNIZERS = {
    "paper, no richness": (TextureOptions("paper", richness=False), (0.986, 0.546)),
    "paper, richness": (TextureOptions("paper"), (0.986, 0.582)),
    "correlation": (TextureOptions("correlation"), None),
    "pooled, grey": (TextureOptions(grey=True), None),
    "pooled": (TextureOptions(), None),
}
_LEARNT_ONE_IN = 3
_RESAMPLES = 2000


def run(folder: Path, plan: Plan) -> Findings:
    train, test = _split(folder, plan)
    drawn = plan.drawn(np.ones(len(test.pairs), bool))
    sampled = len(drawn) < len(test.pairs)
    scores, regions = [], []
    for name, (options, published) in RECOGNIZERS.items():
        model = learning.learn(train, options, plan.resources).model.marking_unknown(False)
        results = [  # The paper evens out no exposure, and calls nothing unknown.
            evaluation.evaluate(
                model, test._replace(pairs=[test.pairs[at]]), plan.resources, as_is=True
            )
            for at in drawn
        ]
        confusions = np.array([result.confusion for result in results])
        if not confusions.sum(axis=(0, 2)).all():
            way_out = "raise `sample`" if sampled else "check the classes' colours"
            raise InputError(f"{folder}: the test images lack buildings or vegetation; {way_out}")
        ours = _recalls(confusions.sum(axis=0)).tolist()
        intervals = _bootstrap(confusions) if sampled else [None] * 3
        paper = [*published, round(sum(published) / 2, 3)] if published else [None] * 3
        for at, setting in enumerate((*_CLASSES, "mean")):
            scores.append(Score(name, setting, ours[at], len(drawn), intervals[at], paper[at]))
        counts = [(result.found, result.regions, result.false_alarms) for result in results]
        found, true, false = np.sum(counts, axis=0)[:, _CLASSES.index("building")]
        regions.append(f"{name}: {found:,} of {true:,} buildings found, {false:,} false alarms.")
    notes = [
        f"Learnt from {len(train.pairs)} images and scored on {len(drawn)} others. The rest of "
        "each class is taken for the other, so these are the whole confusion matrices.",
        "The paper scores one grey image of its own and leaves its network open, so both differ "
        "here. It found every building, with 1 false alarm.",
        *regions,
    ]
    return Findings("Pixels of each class labelled right, in percent", "", scores, notes)


def _recalls(confusion: np.ndarray) -> np.ndarray:
    """From (..., 2, 2) counts, each class's recall and then their mean."""
    recalls = confusion.diagonal(axis1=-2, axis2=-1) / confusion.sum(axis=-1)
    return np.concatenate([recalls, recalls.mean(axis=-1, keepdims=True)], axis=-1)


def _bootstrap(confusions: np.ndarray) -> list[tuple[float, float] | None]:
    """Whole images are drawn again, because the pixels of one image go wrong together."""
    if len(confusions) == 1:
        return [(0.0, 1.0)] * 3
    picks = np.random.default_rng(0).integers(len(confusions), size=(_RESAMPLES, len(confusions)))
    totals = confusions[picks].sum(axis=1)
    recalls = _recalls(totals[totals.sum(axis=2).all(axis=1)])
    return [(low, high) for low, high in np.percentile(recalls, (2.5, 97.5), axis=0).T.tolist()]


def _split(folder: Path, plan: Plan) -> tuple[Labelled, Labelled]:
    """The folder's own `train` and `test`, or else every third image and the others."""
    known = plan.classes or folder / "classes.json"
    if (folder / "train").is_dir() and (folder / "test").is_dir():
        return _labelled(folder / "train", known), _labelled(folder / "test", known)
    whole = _labelled(folder, known)
    if len(whole.pairs) < 2:
        raise InputError(f"{folder}: the experiment needs images to learn from and others to score")
    rest = [pair for at, pair in enumerate(whole.pairs) if at % _LEARNT_ONE_IN]
    return whole._replace(pairs=whole.pairs[::_LEARNT_ONE_IN]), whole._replace(pairs=rest)


def _labelled(folder: Path, class_file: Path) -> Labelled:
    """The images with either class: from all `images` beside a `masks`, or folders of samples."""
    scenes = sorted(
        (masks.parent for masks in folder.rglob("masks") if (masks.parent / "images").is_dir()),
        key=lambda scene: natural_key(str(scene)),
    )
    if not scenes:
        names = tuple(sorted(child.name for child in folder.iterdir() if child.is_dir()))
        labelling = Labelling([names[at] for at in _the_two(names, folder)])
        return labelled(folder, None, labelling, strict=True)
    if not class_file.is_file():
        raise InputError(
            f"{class_file}: no such file; give `classes` a file of the masks' colours, such as "
            '{"building": "#3c1098", "vegetation": "#fedd3a"}'
        )
    given = Classes.of(class_file)
    values = tuple(given.values[at] for at in _the_two(given.names, class_file))
    labelling = Labelling(Classes(_CLASSES, values))
    parts = [labelled(s / "images", s / "masks", labelling, strict=True) for s in scenes]
    pairs = []
    for raster, truth in (pair for part in parts for pair in part.pairs):
        with truth.opened() as read:
            if read(Box.whole(raster.shape), 4).any():
                pairs.append((raster, truth))
    if not pairs:
        raise InputError(f"{folder}: no mask has the colours that {class_file} gives")
    survey = Survey(strict=True, rasters=[raster for raster, _ in pairs])
    return parts[0]._replace(
        survey=survey, pairs=pairs, files=[file for part in parts for file in part.files]
    )


def _the_two(names: tuple[str, ...], source: Path) -> list[int]:
    """Where vegetation and buildings are among `names`."""
    singular = [name.lower().removesuffix("s") for name in names]
    if not set(_CLASSES) <= set(singular):
        raise InputError(
            f"{source}: found no classes named building and vegetation; the experiment needs "
            "`images` and `masks` with such a class file, or a folder of samples for each"
        )
    return [singular.index(name) for name in _CLASSES]
