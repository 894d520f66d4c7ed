"""The file of a fitted `CompressionClassifier`.

It holds what describes the examples, and nothing that was fitted to them. The regression and its
calibration are worked out again from those, so that later releases can improve them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.io.images.depth import Scale
from gpucomp.io.items import Collection, Reading
from gpucomp.io.outputs import Guard
from gpucomp.similarity import methods
from gpucomp.similarity.classification import few_examples
from gpucomp.similarity.classification.voter import Voter
from gpucomp.similarity.comparison import Comparison, runtime_for
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local import features
from gpucomp.similarity.options import Options

KIND, VERSION = "compression classifier", 1


def write(
    path: PathLike, voter: Voter, estimator: dict[str, Any], options: Options, overwrite: bool
) -> None:
    """Save a voter, with what its `estimator` must remember, as JSON."""
    gallery, items = voter.gallery, voter.gallery.collection
    output = Guard(items.paths(), overwrite).claim(path, KIND)
    meta = {
        "estimator": estimator,
        "are_images": items.are_images,
        "reading": asdict(items.reading.conversions()),
        "scale": asdict(items.scale),
        "by_ridge": voter.by_ridge,
        "augmentation": voter.augmented and voter.augmented.kind,
    }
    arrays = {"classes": voter.classes.astype(np.int32)}
    if (specification := gallery.method.specification) and not options.rerank:
        meta |= {"signature": specification.id, "features": features.VERSION}
        arrays["signatures"] = gallery.signatures[:]
        values = gallery.known_features or [b""] * len(gallery)
        arrays |= _packed("features", [np.frombuffer(value, np.uint8) for value in values])
    else:
        arrays |= _packed("items", [gallery.item(row) for row in range(len(gallery))])
    if voter.augmented is not None:
        arrays["views"] = voter.augmented.views
    container.save(output, KIND, VERSION, meta, arrays)


def voter_in(contents: container.Unpacked, options: Options) -> Voter:
    """The voter of an opened file."""
    meta, arrays = contents.meta, contents.arrays
    classes = arrays["classes"].astype(np.int64)
    names = [f"example {row}" for row in range(len(classes))]
    sources = _unpacked("items", arrays) if "items" in arrays else [None] * len(names)
    reading, scale = Reading(**meta["reading"] | {"strict": True}), Scale.from_meta(meta["scale"])
    items = Collection(names, sources, meta["are_images"], (), reading, scale)
    if "items" in arrays:
        with Comparison.open(items, None, options) as comparison:
            gallery = comparison.gallery.subset(np.arange(len(items)), Backend())
    else:
        gallery = _described(items, contents, options)
    if len(gallery.signatures) != len(classes) or classes.min() < 0:
        raise ValueError("the examples and their classes differ")
    augmented = None
    if meta["augmentation"]:
        views = arrays["views"].reshape(len(classes), -1, few_examples.WIDTH)
        augmented = few_examples.Augmented(meta["augmentation"], views)
    return Voter(gallery, classes, meta["by_ridge"], augmented)


def _described(items: Collection, contents: container.Unpacked, options: Options) -> Gallery:
    method = methods.named(options.method)
    with runtime_for(method, options) as runtime:
        method = method.fitted(items, runtime)
    assert method.specification is not None
    if (contents.meta["signature"], contents.meta["features"]) != (
        method.specification.id,
        features.VERSION,
    ):
        raise InputError("this classifier's examples were described by a newer gpucomp; upgrade")
    signatures = contents.arrays["signatures"].reshape(-1, method.specification.width)
    local = [value.tobytes() for value in _unpacked("features", contents.arrays)]
    return Gallery(items, np.arange(len(items)), method, signatures, local)


def _packed(name: str, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """uint8 arrays of up to three axes, end to end, and their shapes, filled up with −1."""
    shapes = np.array([(*value.shape, -1, -1)[:3] for value in values], np.int64)
    return {name: np.concatenate([value.ravel() for value in values]), f"{name}_shapes": shapes}


def _unpacked(name: str, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    shapes = arrays[f"{name}_shapes"]
    values = np.split(arrays[name], abs(shapes).prod(axis=1).cumsum()[:-1])
    return [value.reshape(shape[shape >= 0]) for value, shape in zip(values, shapes, strict=True)]
