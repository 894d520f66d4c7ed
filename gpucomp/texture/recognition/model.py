"""A texture model, the options it was learnt with, and its file."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpucomp.backends.texture import NARROW, WIDE, WIDEST_STEP, Network
from gpucomp.errors import InputError
from gpucomp.fractal.learning import Learning
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.labelling import Labelling
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard
from gpucomp.texture.recognition import features, paper
from gpucomp.texture.recognition.appearance import Appearance
from gpucomp.texture.recognition.held_out import HeldOut
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.matches import RANGE
from gpucomp.texture.recognition.radiometry import Radiometry
from gpucomp.texture.recognition.training_pixels import TrainingPixelSample

RECOGNIZERS = ("pooled", "paper", "correlation")
MOST_DOMAINS = 256
KIND = "texture model"

_VERSION = 2
_SCALE = ("depth", "grey", "blacks", "steps")
_MIXTURE = ("means", "whitening", "peaks")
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
    """

    recognizer: str = "pooled"
    grey: bool = False
    coverage: float = Learning.coverage
    max_domains: int = Learning.max_domains
    richness: bool = True
    fractal: bool = False
    seed: int = 0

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

    @property
    def classes(self) -> Classes:
        return Classes.of(self.labelling.classes)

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
            "appearance": looks and {"typical": looks.typical, "margin": looks.margin},
            "smoothing": self.smoothing,
            "temperature": self.temperature,
            "held_out": estimate
            and {"confusion": estimate.confusion.tolist(), "areas": estimate.areas},
            "witness_pixels": self.training_pixels.pixels,
        }
        arrays = {f"domains.{k}": blocks for k, blocks in enumerate(self.domains)}
        for stage, network in enumerate(self.networks):
            arrays |= {f"network.{stage}.{name}": part for name, part in network._asdict().items()}
        arrays |= {f"appearance.{name}": getattr(looks, name) for name in _MIXTURE if looks}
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
                options = TextureOptions(**meta["options"])
                classes = Classes.of(dict(meta["classes"]))
            except InputError as error:
                raise ValueError(str(error)) from error
            if version == 1:
                meta = meta | _ABSENT_IN_FORMAT_1 | {"labels": range(1, len(classes) + 1)}
                arrays = arrays | {"witnesses": TrainingPixelSample().places}
            scale = {name: meta["radiometry"][name] for name in _SCALE}
            scale |= {name: tuple(map(float, scale[name])) for name in ("blacks", "steps")}
            looks, estimate, size = meta["appearance"], meta["held_out"], meta["pixel_size"]
            if looks:
                mixture = {name: arrays[f"appearance.{name}"] for name in _MIXTURE}
                looks = Appearance(
                    **mixture, typical=float(looks["typical"]), margin=float(looks["margin"])
                )
            if estimate:
                confusion = np.array(estimate["confusion"], np.int64).reshape(
                    len(classes), len(classes)
                )
                estimate = HeldOut(classes.names, confusion, tuple(estimate["areas"]))
            model = cls(
                options,
                Labelling(classes, meta["field"], meta["background"]),
                tuple(meta["labels"]),
                Radiometry(**scale),
                Imagery(tuple(meta["bands"]), size and (float(size[0]), float(size[1])), looks),
                tuple(arrays[f"domains.{k}"] for k in range(len(classes)) if options.has_domains),
                tuple(
                    Network(*(arrays[f"network.{stage}.{name}"] for name in Network._fields))
                    for stage in range(2)
                    if f"network.{stage}.first" in arrays
                ),
                tuple(meta["smoothing"]),
                meta["temperature"],
                estimate,
                TrainingPixelSample(arrays["witnesses"], float(meta["witness_pixels"])),
            )
            model._verify()
            return model

    def _verify(self) -> None:
        """Kernels check no bounds, so a file must not give them arrays of the wrong shape."""
        count, scale, local = len(self.classes), self.radiometry, sum(self.widths)
        ends = {
            "pooled": [(local, count), (local + features.CONTEXT_LEVELS * count, count)],
            "paper": [(paper.PLANES, sum(map(len, self.domains)))],
            "correlation": [],
        }[self.options.recognizer]
        shapes: list[tuple[np.ndarray, tuple[int, ...]]]
        shapes = [(blocks, (max(1, len(blocks)), RANGE, RANGE)) for blocks in self.domains]
        for network, (inputs, outputs) in zip(
            self.networks, ends[: len(self.networks) or 1], strict=True
        ):
            layers = (inputs, WIDE), (WIDE, NARROW), (NARROW, outputs)
            shapes += zip(
                network, [size for both in layers for size in (both, both[1:])], strict=True
            )
        if looks := self.imagery.appearance:
            full = max(1, len(looks.peaks)), scale.bands + 1, scale.bands + 1
            shapes += [(looks.means, full[:2]), (looks.whitening, full), (looks.peaks, full[:1])]
        for array, shape in shapes:
            if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
                raise ValueError(f"an array is not {shape} finite float32 values")
        if (
            self.training_pixels.places.shape[1:] != (3,)
            or self.training_pixels.places.dtype != np.int64
        ):
            raise ValueError("its training pixels are not rows of three whole numbers")
        if len(scale.blacks) != scale.bands or not min(scale.steps) > 0:
            raise ValueError("its scale of grey levels is impossible")
        if len(set(self.labels) & set(range(1, 256))) != count or len(self.labels) != count:
            raise ValueError("its labels are not distinct values from 1 to 255")
        if not set(self.smoothing) <= set(range(1, WIDEST_STEP + 1)) or (self.temperature or 1) < 0:
            raise ValueError("its smoothing or its temperature is impossible")
