"""The default recogniser beside a random forest that has the same labels, priors and work."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.texture import CELL, Texture
from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.labelling import Labelled, Labelling, labelled
from gpucomp.geo.labels.masks import strided
from gpucomp.geo.rasters import Raster
from gpucomp.texture.inference import evaluation
from gpucomp.texture.recognition.model import TextureOptions
from gpucomp.texture.training import learning

TAKES = ("classes",)

TREES, _DEPTH, _EXAMPLES = 50, 14, 120_000
_BLUR = 12  # Pixels.


def run(folder: Path, plan: Plan) -> Findings:
    parts = [folder / part / kind for part in ("train", "test") for kind in ("images", "masks")]
    if lacking := [part for part in parts if not part.is_dir()]:
        raise InputError(f"{lacking[0]}: no such folder; train/ and test/ need images and masks")
    asked = Labelling(plan.classes or folder / "classes.json")
    train, test = labelled(parts[0], parts[1], asked), labelled(parts[2], parts[3], asked)
    test = test._replace(
        pairs=[test.pairs[at] for at in plan.drawn(np.ones(len(test.pairs), bool))]
    )
    model = learning.learn(train, TextureOptions(), plan.resources).model
    ours = evaluation.evaluate(model, test, plan.resources)
    confusions = {
        "gpucomp": np.column_stack([ours.confusion, ours.unknown]),
        "random forest": _confusion(_forest(train, plan), test),
    }
    scores = []
    for method, confusion in confusions.items():
        right, true = confusion.diagonal(), confusion.sum(axis=1)
        found = confusion.sum(axis=0)[: len(true)]
        names, union = np.array(train.classes.names), true + found - right
        shares = dict(zip(names[true > 0].tolist(), (right / union.clip(1))[true > 0], strict=True))
        shares["mean IoU"] = np.mean(list(shares.values()))
        shares["mean recall"] = (right / true.clip(1))[true > 0].mean()
        scores += [
            Score(method, key, float(share), len(test.pairs)) for key, share in shares.items()
        ]
    notes = [
        f"Learnt from {len(train.pairs)} images and scored on every labelled pixel of "
        f"{len(test.pairs)} others.",
        f"The forest has {TREES} trees of depth {_DEPTH} on scikit-image's multiscale features. "
        "It weighs the classes by their shares to the power 0.75, as gpucomp does where masks "
        "show their borders. Like gpucomp it classifies every sixteenth pixel, and smooths its "
        f"probabilities, by {_BLUR} pixels.",
    ]
    return Findings("Intersection over union, in percent", "", scores, notes)


def _features(raster: Raster) -> np.ndarray:
    """(rows, columns, features) at the middle pixel of each cell."""
    from skimage.feature import multiscale_basic_features

    pixels = np.moveaxis(raster.read(Box.whole(raster.shape)).pixels, 0, 2)
    pixels = np.pad(pixels, [*((0, -size % CELL) for size in raster.shape), (0, 0)], "edge")
    described = multiscale_basic_features(pixels, sigma_min=1, sigma_max=16, channel_axis=-1)
    return np.ascontiguousarray(described[CELL // 2 :: CELL, CELL // 2 :: CELL], np.float32)


def _truths(data: Labelled) -> Iterator[tuple[Raster, np.ndarray]]:
    for raster, truth in data.pairs:
        with truth.opened() as read:
            yield raster, read(Box.whole(raster.shape), 1)


def _forest(train: Labelled, plan: Plan) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    rng, count = np.random.default_rng(0), len(train.classes)
    cells = [(raster, strided(truth, CELL).copy()) for raster, truth in _truths(train)]
    counts = sum(np.bincount(own.ravel(), minlength=count + 1) for _, own in cells)
    priors = np.asarray(counts)[1:] ** learning.PRIOR_POWER
    rates = np.insert(_EXAMPLES * priors / priors.sum() / np.asarray(counts)[1:], 0, 0)
    inputs, targets = [], []
    with progress.task("describing for the forest", len(cells)) as advance:
        for raster, own in cells:
            drawn = np.nonzero(rng.random(own.shape) < rates[own] / max(1, rates.max()))
            inputs.append(_features(raster)[drawn])
            targets.append(own[drawn])
            advance(1)
    threads = plan.resources.threads or -1
    forest = RandomForestClassifier(TREES, max_depth=_DEPTH, n_jobs=threads, random_state=0)
    return forest.fit(np.concatenate(inputs), np.concatenate(targets))


def _confusion(forest: Any, test: Labelled) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    size, texture = len(test.classes) + 1, Backend().use(Texture)
    pairs = np.zeros(size**2, np.int64)
    with progress.task("labelling with the forest", len(test.pairs)) as advance:
        for raster, truth in _truths(test):
            rows = _features(raster)
            shares = forest.predict_proba(rows.reshape(-1, rows.shape[2])).T
            shares = gaussian_filter(shares.reshape(-1, *rows.shape[:2]), _BLUR / CELL, axes=(1, 2))
            found = texture.decide(shares)[0, : truth.shape[0], : truth.shape[1]]
            found = forest.classes_[found - 1]
            pairs += np.bincount((truth * np.int32(size) + found).ravel(), minlength=size**2)
            advance(1)
    return pairs.reshape(size, size)[1:, 1:]
