"""A texture model, the options it was learnt with, and its file."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gpucomp.backends.texture import CELL, NARROW, WIDE, WIDEST_STEP, Network
from gpucomp.errors import InputError
from gpucomp.fractal.learning import Learning
from gpucomp.geo.bands import RGB
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelling
from gpucomp.geo.patches import Scaling
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard
from gpucomp.texture.recognition import features, novelty, paper
from gpucomp.texture.recognition.appearance import Appearance
from gpucomp.texture.recognition.held_out import HeldOut
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.matches import RANGE
from gpucomp.texture.recognition.novelty import Codebook
from gpucomp.texture.recognition.radiometry import DEPTHS, Radiometry
from gpucomp.texture.recognition.training_pixels import TrainingPixelSample

RECOGNIZERS = ("pooled", "paper", "correlation")
MOST_DOMAINS = 256
CELLS = (4, 2, 1)
KIND = "texture model"

_VERSION = 3
_SCALE = ("depth", "grey", "blacks", "steps")
_MIXTURE = ("means", "whitening", "peaks")
_APPEARANCE = ("typical", "margin", "ignores_unknown")
_CODEBOOK = ("centre", "steps", "codewords")
_MOST_SMOOTHING = 22  # Cells. A tile's halo holds no more.
_LARGEST = 1e15  # No weight or setting is near this, and the squares of larger ones overflow.
_ABSENT_IN_FORMAT_2 = {"cell": CELL, "scaling": (), "palette": (), "unknown_radius": None}
_ABSENT_IN_FORMAT_1: dict[str, Any] = {"bands": (), "smoothing": (), "witness_pixels": 0}
_ABSENT_IN_FORMAT_1 |= dict.fromkeys(["pixel_size", "appearance", "temperature", "held_out"])


@dataclass(frozen=True)
class TextureOptions:
    """What is learnt.

    Attributes:
        recognizer: `pooled`, the most accurate; `paper`, as published; or `correlation`, which
            the paper's conclusion suggests. The last two see only brightness.
        grey: Discard colour and extra bands.
        coverage: The percentage of a class's ranges that its domains should encode.
        max_domains: The most domains kept for a class.
        richness: Whether `paper` and `correlation` add the richness of domains to their distance.
        fractal: Whether `pooled` also reads the domains' errors and richness. It is slower.
        cell: The side in pixels of the cells that classes are decided on: 4, 2 or 1. By default it
            is chosen for the imagery.
    """

    recognizer: str = "pooled"
    grey: bool = False
    coverage: float = Learning.coverage
    max_domains: int = Learning.max_domains
    richness: bool = True
    fractal: bool = False
    seed: int = 0
    cell: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # As from a grid search. JSON takes none of these.
                object.__setattr__(self, name, value.item())
        if self.recognizer not in RECOGNIZERS:
            raise InputError(f"no recognizer {self.recognizer!r}: use {', '.join(RECOGNIZERS)}")
        if self.learning.max_domains > MOST_DOMAINS:
            raise InputError(f"a class has at most {MOST_DOMAINS} domains, not {self.max_domains}")
        if self.recognizer == "pooled" and not self.richness:
            raise InputError("`richness=False` is for the recognizers paper and correlation")
        if self.cell not in (None, *CELLS):
            raise InputError(f"`cell` must be 4, 2 or 1, not {self.cell}")
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}")

    @property
    def is_grey(self) -> bool:
        return self.grey or self.recognizer != "pooled"

    @property
    def has_domains(self) -> bool:
        return self.fractal or self.recognizer != "pooled"

    @property
    def learning(self) -> Learning:
        return Learning(coverage=self.coverage, max_domains=self.max_domains)


@dataclass(frozen=True, eq=False)
class TextureModel:
    """All that labelling a raster needs.

    Attributes:
        labelling: The classes, and how the labels were read, so that `evaluate` reads them alike.
        labels: Each class's value in a label raster.
        domains: For each class, float32 grey levels of (count, 8, 8), if the options need them.
        networks: One or two for `pooled`, one for `paper` and none for `correlation`.
        smoothing: The spacing, in cells, of each pass of `pooled`'s edge-aware filter.
        temperature: Scores are raised to the inverse of this, and then made to sum to one.
        codebook: Tells unknown ground. Without it, all ground gets one of the classes.
    """

    options: TextureOptions
    labelling: Labelling
    labels: tuple[int, ...]
    radiometry: Radiometry
    imagery: Imagery
    domains: tuple[np.ndarray, ...] = ()
    networks: tuple[Network, ...] = ()
    smoothing: tuple[int, ...] = ()
    temperature: float | None = None
    held_out: HeldOut | None = None
    training_pixels: TrainingPixelSample = TrainingPixelSample()  # noqa: RUF009  It is immutable.
    codebook: Codebook | None = None

    @property
    def classes(self) -> Classes:
        return Classes.of(self.labelling.classes)

    @property
    def legend(self) -> Classes:
        """The classes of its maps: its own, and then unknown ground if it can tell that."""
        return self.classes.with_unknown() if self.codebook else self.classes

    @property
    def unknown_label(self) -> int | None:
        return max(set(range(256)) - set(self.labels)) if self.codebook else None

    @property
    def legend_labels(self) -> tuple[int, ...]:
        return (*self.labels, self.unknown_label) if self.unknown_label else self.labels

    def marking_unknown(self, wanted: bool) -> TextureModel:
        return self if wanted else replace(self, codebook=None)

    @property
    def takes_band_files(self) -> bool:
        """Or else single-band files of the same ground are different flights."""
        names = self.imagery.names
        if self.radiometry.grey:
            return len(names) > 1 and any(names) and names != RGB
        return self.radiometry.bands > 1

    @property
    def widths(self) -> list[int]:
        """The planes in each level of `pooled`'s features."""
        return features.widths(self.radiometry.bands, len(self.domains) * self.options.fractal)

    def info(self) -> dict[str, Any]:
        """What the model expects and what it gives, as `gpucomp texture info` prints it."""
        scale, names = self.radiometry, self.imagery.names
        names = ("brightness",) if scale.grey else names or ("",) * scale.bands
        return {
            "recognizer": self.options.recognizer,
            "classes": dict(zip(self.classes.names, self.labels, strict=True)),
            "pixel_size": self.imagery.pixel_size and list(self.imagery.pixel_size),
            "cell": self.imagery.cell,
            "unknown_label": self.unknown_label,
            "depth": scale.depth,
            "grey": scale.grey,
            "bands": [
                {"name": name or None, "black": black, "white": black + 255 * step}
                for name, black, step in zip(names, scale.blacks, scale.steps, strict=True)
            ],
            "held_out": self.held_out and self.held_out.to_json(),
        }

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        scale, looks, estimate = self.radiometry, self.imagery.appearance, self.held_out
        meta = {
            "options": asdict(self.options),
            "classes": self.classes.to_json(),
            "labels": self.labels,
            "field": self.labelling.field,
            "background": self.labelling.background,
            "radiometry": {name: getattr(scale, name) for name in _SCALE},
            "bands": self.imagery.names,
            "pixel_size": self.imagery.pixel_size,
            "appearance": looks and {name: getattr(looks, name) for name in _APPEARANCE},
            "scaling": self.imagery.scaling,
            "cell": self.imagery.cell,
            "palette": self.classes.palette,
            "unknown_radius": self.codebook and self.codebook.radius,
            "smoothing": self.smoothing,
            "temperature": self.temperature,
            "held_out": estimate and estimate.stored(),
            "witness_pixels": self.training_pixels.pixels,
        }
        arrays = {f"domains.{k}": blocks for k, blocks in enumerate(self.domains)}
        for stage, network in enumerate(self.networks):
            arrays |= {f"network.{stage}.{name}": part for name, part in network._asdict().items()}
        arrays |= {f"appearance.{name}": getattr(looks, name) for name in _MIXTURE if looks}
        if book := self.codebook:
            arrays |= {f"codebook.{name}": getattr(book, name) for name in _CODEBOOK}
        return meta, arrays | {"witnesses": self.training_pixels.places}

    def fingerprint(self) -> str:
        """Changes with anything that could change a label."""
        meta, arrays = self._contents()
        values = b"".join(array.tobytes() for array in arrays.values())
        return hashlib.sha256(json.dumps(meta).encode() + values).hexdigest()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        target = Guard(overwrite=overwrite).claim(path, KIND)
        container.save(target, KIND, _VERSION, *self._contents())

    @classmethod
    def load(cls, path: PathLike) -> TextureModel:
        with container.opened(path, KIND, _VERSION) as (version, meta, arrays):
            try:
                model = _parsed(version, meta, arrays)
            except (InputError, OverflowError) as error:
                raise ValueError(str(error)) from error
            _verify_arrays(model)
            _verify_settings(model)
            return model


def _number(value: Any, least: float = -_LARGEST, kind: type = float) -> Any:
    """A stored number that is finite, and whole if `kind` is int."""
    if type(value) not in (int, kind) or not least <= value <= _LARGEST:
        raise ValueError(f"{value!r:.30} is not a number that it could hold")
    return kind(value)


def _parsed(version: int, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> TextureModel:
    options, classes = TextureOptions(**meta["options"]), Classes.of(dict(meta["classes"]))
    if version == 1:
        meta = meta | _ABSENT_IN_FORMAT_1 | {"labels": range(1, len(classes) + 1)}
        arrays = arrays | {"witnesses": TrainingPixelSample().places}
    if version <= 2:
        meta = meta | _ABSENT_IN_FORMAT_2
    palette = tuple(
        (red, green, blue) for red, green, blue in map(bytes, map(list, meta["palette"]))
    )
    scale = {name: meta["radiometry"][name] for name in _SCALE}
    scale |= {name: tuple(map(float, scale[name])) for name in ("blacks", "steps")}
    if looks := meta["appearance"]:
        looks = Appearance(
            **{name: arrays[f"appearance.{name}"] for name in _MIXTURE},
            typical=_number(looks["typical"]),
            margin=_number(looks["margin"], 0),
            ignores_unknown=version > 2 and bool(looks["ignores_unknown"]),
        )
    size = meta["pixel_size"] and tuple(_number(meta["pixel_size"][n], 1e-12) for n in (0, 1))
    scaling = tuple(Scaling(*map(float, own)) for own in meta["scaling"])
    cell, book = _number(meta["cell"], 1, int), None
    if meta["unknown_radius"] is not None:
        parts = {name: arrays[f"codebook.{name}"] for name in _CODEBOOK}
        book = Codebook(**parts, radius=_number(meta["unknown_radius"], 1))
    stages = [stage for stage in range(2) if f"network.{stage}.first" in arrays]
    return TextureModel(
        options,
        Labelling(replace(classes, palette=palette), meta["field"], meta["background"]),
        tuple(_number(label, 1, int) for label in meta["labels"]),
        Radiometry(**scale),
        Imagery(tuple(meta["bands"]), size or None, looks or None, scaling, cell),
        tuple(arrays[f"domains.{k}"] for k in range(len(classes)) if options.has_domains),
        tuple(Network(*(arrays[f"network.{n}.{key}"] for key in Network._fields)) for n in stages),
        tuple(_number(step, 1, int) for step in meta["smoothing"]),
        None if meta["temperature"] is None else _number(meta["temperature"], 1e-3),
        _held_out(version, meta, classes.names) if meta["held_out"] else None,
        TrainingPixelSample(arrays["witnesses"], _number(meta["witness_pixels"], 0)),
        book,
    )


def _held_out(version: int, meta: dict[str, Any], names: tuple[str, ...]) -> HeldOut:
    stored, count = meta["held_out"], len(names)
    confusion = np.reshape(
        [_number(n, 0, int) for row in stored["confusion"] for n in row], (count, count)
    )
    areas = tuple(_number(stored["areas"][at], 0, int) for at in range(count))
    found = HeldOut(names, confusion, areas)
    if version > 2:
        estimate = stored["map_estimate"]
        estimate = None if estimate is None else _number(estimate, 0)
        return replace(found, map_estimate=estimate, is_measured=bool(stored["is_measured"]))
    # Format 2 smoothed this far only after a few areas, and then kept only the estimate.
    if sum(meta["smoothing"]) == _MOST_SMOOTHING:
        return replace(found, map_estimate=found.accuracy, is_measured=False)
    return found


def _verify_arrays(model: TextureModel) -> None:
    """Kernels check no bounds, so a file must not give them arrays of the wrong shape."""
    count, bands, local = len(model.classes), model.radiometry.bands, sum(model.widths)
    ends = {
        "pooled": [(local, count), (local + features.CONTEXT_LEVELS * count, count)],
        "paper": [(paper.PLANES, sum(map(len, model.domains)))],
        "correlation": [],
    }[model.options.recognizer]
    shapes: list[tuple[np.ndarray, tuple[int, ...]]]
    shapes = [(own, (min(max(1, len(own)), MOST_DOMAINS), RANGE, RANGE)) for own in model.domains]
    ends = ends[: len(model.networks) or 1]
    for network, (inputs, outputs) in zip(model.networks, ends, strict=True):
        layers = (inputs, WIDE), (WIDE, NARROW), (NARROW, outputs)
        shapes += zip(network, [size for both in layers for size in (both, both[1:])], strict=True)
    if looks := model.imagery.appearance:
        full = max(1, len(looks.peaks)), bands + 1, bands + 1
        shapes += [(looks.means, full[:2]), (looks.whitening, full), (looks.peaks, full[:1])]
    if book := model.codebook:
        words = max(1, len(book.codewords)), novelty.width(bands)
        shapes += zip(book.arrays, (words[1:], words[1:], words), strict=True)
    for array, shape in shapes:
        if array.shape != shape or array.dtype != np.float32 or not (abs(array) < _LARGEST).all():
            raise ValueError(f"an array is not {shape} finite float32 values")
    if looks and not (looks.whitening.diagonal(axis1=1, axis2=2) > 0).all():
        raise ValueError("its mixture is impossible")
    places = model.training_pixels.places
    if places.shape[1:] != (3,) or places.dtype != np.int64:
        raise ValueError("its training pixels are not rows of three whole numbers")


def _verify_settings(model: TextureModel) -> None:
    count, scale, imagery = len(model.classes), model.radiometry, model.imagery
    texts = [*imagery.names, model.labelling.field or "", model.labelling.background or ""]
    are_possible = {
        "grey levels": scale.depth in DEPTHS
        and len(scale.blacks) == scale.bands > 0
        and (scale.bands == 1 if scale.grey else not model.options.is_grey)
        and all(Scaling(*own).is_possible for own in zip(scale.steps, scale.blacks, strict=True))
        and min(scale.steps) > 0,
        "bands": all(own.is_possible for own in imagery.scaling)
        and (scale.grey or {len(imagery.names), len(imagery.scaling)} <= {0, scale.bands}),
        "names": all(isinstance(text, str) for text in texts),
        "labels": len(set(model.labels)) == len(model.labels) == count and max(model.labels) < 256,
        "colours": len(model.classes.palette) in (0, count),
        "cells": imagery.cell in CELLS,
        "passes of smoothing": max(model.smoothing, default=0) <= WIDEST_STEP
        and sum(model.smoothing) <= _MOST_SMOOTHING,
        "options": type(model.options.seed) is int and model.options.fractal in (0, 1),
    }
    for what, is_possible in are_possible.items():
        if not is_possible:
            raise ValueError(f"its {what} are impossible")
