"""A texture model, the options it was learnt with, and its file."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpucomp.backends.texture import NARROW, WIDE, Network
from gpucomp.errors import InputError
from gpucomp.fractal.learning import Learning
from gpucomp.geo.classes import Classes
from gpucomp.geo.labelling import Labelling
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.texture import features, paper
from gpucomp.texture.matches import RANGE
from gpucomp.texture.radiometry import Radiometry

RECOGNIZERS = ("pooled", "paper", "correlation")
MOST_DOMAINS = 256

_KIND, _VERSION = "texture model", 1


@dataclass(frozen=True)
class Options:
    """What is learnt.

    Attributes:
        recognizer: `pooled`, the most accurate; `paper`, as published; or `correlation`, which
            the paper's conclusion suggests. The last two see only brightness.
        grey: Discard colour and extra bands.
        coverage: The percentage of a class's ranges that its domains should encode.
        max_domains: The most domains kept for a class.
        richness: Whether `paper` and `correlation` add the richness of domains to their distance.
        fractal: Whether `pooled` reads the domains' errors and richness among its features.
    """

    recognizer: str = "pooled"
    grey: bool = False
    coverage: float = Learning.coverage
    max_domains: int = Learning.max_domains
    richness: bool = True
    fractal: bool = True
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
        if self.recognizer != "pooled" and not self.fractal:
            raise InputError("`fractal=False` is for pooled; the other recognizers need domains")
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}")

    @property
    def learning(self) -> Learning:
        return Learning(coverage=self.coverage, max_domains=self.max_domains)


@dataclass(frozen=True, eq=False)
class TextureModel:
    """All that labelling a raster needs.

    Attributes:
        labelling: The classes, and how the labels were read, so that `evaluate` reads them alike.
        domains: For each class, float32 grey levels of (count, 8, 8).
        networks: Two for `pooled`, one for `paper` and none for `correlation`.
    """

    options: Options
    labelling: Labelling
    radiometry: Radiometry
    domains: tuple[np.ndarray, ...]
    networks: tuple[Network, ...] = ()

    @property
    def classes(self) -> Classes:
        return Classes.of(self.labelling.classes)

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        meta = {
            "options": asdict(self.options),
            "classes": self.classes.to_json(),
            "field": self.labelling.field,
            "background": self.labelling.background,
            "radiometry": asdict(self.radiometry),
        }
        arrays = {f"domains.{k}": blocks for k, blocks in enumerate(self.domains)}
        for stage, network in enumerate(self.networks):
            arrays |= {f"network.{stage}.{name}": part for name, part in network._asdict().items()}
        return meta, arrays

    def fingerprint(self) -> str:
        """Changes with anything that could change a label."""
        meta, arrays = self._contents()
        values = b"".join(array.tobytes() for array in arrays.values())
        return hashlib.sha256(ascii(meta).encode() + values).hexdigest()

    def save(self, path: PathLike) -> None:
        container.save(path, _KIND, _VERSION, *self._contents())

    @classmethod
    def load(cls, path: PathLike) -> TextureModel:
        with container.opened(path, _KIND, _VERSION) as (_, meta, arrays):
            try:
                options, classes = Options(**meta["options"]), Classes.of(dict(meta["classes"]))
            except InputError as error:
                raise ValueError(str(error)) from error
            scale = dict(meta["radiometry"])
            scale |= {name: tuple(map(float, scale[name])) for name in ("blacks", "steps")}
            stages = range(2 - RECOGNIZERS.index(options.recognizer))
            model = cls(
                options,
                Labelling(classes, meta["field"], meta["background"]),
                Radiometry(**scale),
                tuple(arrays[f"domains.{k}"] for k in range(len(classes))),
                tuple(
                    Network(*(arrays[f"network.{n}.{f}"] for f in Network._fields)) for n in stages
                ),
            )
            model._verify()
            return model

    def _verify(self) -> None:
        """Kernels check no bounds, so a file must not give them arrays of the wrong shape."""
        count, scale = len(self.domains), self.radiometry
        local = sum(features.widths(scale.bands, count * self.options.fractal))
        ends = [(local, count), (local + features.CONTEXT_LEVELS * count, count)]
        if self.options.recognizer == "paper":
            ends = [(paper.PLANES, sum(map(len, self.domains)))]
        shapes: list[tuple[np.ndarray, tuple[int, ...]]]
        shapes = [(blocks, (max(1, len(blocks)), RANGE, RANGE)) for blocks in self.domains]
        for network, (inputs, outputs) in zip(self.networks, ends, strict=False):
            sizes = (
                (inputs, WIDE),
                (WIDE,),
                (WIDE, NARROW),
                (NARROW,),
                (NARROW, outputs),
                (outputs,),
            )
            shapes += zip(network, sizes, strict=True)
        for array, shape in shapes:
            if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
                raise ValueError(f"an array is not {shape} finite float32 values")
        if len(scale.blacks) != scale.bands or not min(scale.steps) > 0:
            raise ValueError("its scale of grey levels is impossible")
