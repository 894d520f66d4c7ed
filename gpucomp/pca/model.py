"""Eigenimages that can be saved, with the gallery of the people enrolled under them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.io import container
from gpucomp.io.files import Output, PathLike, sole_writer
from gpucomp.io.items import Items
from gpucomp.io.outputs import Guard
from gpucomp.pca import solvers
from gpucomp.pca.basis import Basis
from gpucomp.pca.layout import Layout
from gpucomp.pca.reading import images_of, read_rows, runtime_for

_KIND, _VERSION = "PCA model", 2


@dataclass(frozen=True)
class Model:
    """A basis, the way to read images for it, and a gallery that `enroll` adds to.

    Attributes:
        enrolled: (m, layout.width) uint8, the gallery's images.
        labels: Whose each of them is.
        former_labels: Those from before `enroll` and `remove`, which `save` may drop from a file.

    >>> from gpucomp.io.samples import faces
    >>> Model.fit(faces(), 20).basis.components.shape
    (20, 625)
    """

    basis: Basis
    layout: Layout
    enrolled: np.ndarray
    labels: tuple[str, ...] = ()
    former_labels: frozenset[str] = frozenset()

    @classmethod
    def fit(
        cls,
        items: Items,
        components: solvers.Size = solvers.DEFAULT_SIZE,
        *,
        spectrum: bool = False,
        resources: Resources = Resources(),
    ) -> Model:
        """The eigenimages of `items`, or of their Fourier magnitudes, with nobody enrolled."""
        collection = images_of(items)
        with runtime_for(resources, collection) as runtime:
            found = read_rows(collection, runtime, spectrum=spectrum)
            basis = solvers.fit(found.rows, components, runtime).astype(np.float32)
        return cls(basis, found.layout, np.empty((0, found.layout.width), np.uint8))

    def with_gallery(self, enrolled: np.ndarray, labels: Iterable[str]) -> Model:
        former = self.former_labels.union(self.labels)
        return Model(self.basis, self.layout, enrolled, tuple(labels), former)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model. Without `overwrite`, nobody who is enrolled in `path` may be lost."""
        with sole_writer(path, wait=math.inf):
            known = self.former_labels.union(self.labels)
            self._write(claim(Guard(overwrite=overwrite), path, known))

    @classmethod
    def update(cls, path: PathLike, change: Callable[[Model], Model]) -> Model:
        """Load a model, change it and save it. Others who write the file wait their turn."""
        if not Path(path).is_file():
            raise InputError(f"{path}: no such model; make one with `gpucomp pca fit`")
        with sole_writer(path, wait=math.inf):
            model = change(cls.load(path))
            model._write(path)
        return model

    def _write(self, path: PathLike) -> None:
        basis = self.basis
        meta = {
            "layout": asdict(self.layout),
            "count": basis.count,
            "total_variance": basis.total_variance,
            "solver": basis.solver,
            "labels": self.labels,
        }
        arrays = {
            "mean": basis.mean,
            "components": basis.components,
            "variances": basis.variances,
            "enrolled": self.enrolled,
        }
        container.save(path, _KIND, _VERSION, meta, arrays, level=1)  # Floats barely compress.

    @classmethod
    def load(cls, path: PathLike) -> Model:
        with container.opened(path, _KIND, _VERSION) as (_, meta, arrays):
            layout, labels = Layout.from_meta(meta["layout"]), tuple(map(str, meta["labels"]))
            variances = arrays["variances"].reshape(-1).astype(np.float64)
            mean = arrays["mean"].reshape(layout.width).astype(np.float64)
            components = np.asarray(arrays["components"], np.float32)
            components = components.reshape(len(variances), layout.width)
            if not components.size or not np.isfinite(components.sum() + mean.sum()):
                raise ValueError("the basis is empty or not finite")
            total, count = float(meta["total_variance"]), int(meta["count"])
            basis = Basis(mean, components, variances, total, count, str(meta["solver"]))
            enrolled = np.asarray(arrays["enrolled"], np.uint8).reshape(len(labels), layout.width)
            return cls(basis, layout, enrolled, labels)


def claim(guard: Guard, path: PathLike, known: frozenset[str] = frozenset()) -> Output:
    """Clear `path` for a model that accounts for the `known` people, and for no others."""
    output = guard.claim(path, _KIND)
    if guard.overwrite or not output.path.exists() or not output.path.stat().st_size:
        return output
    if lost := sum(label not in known for label in Model.load(path).labels):
        raise InputError(
            f"{path}: the {lost:,} images enrolled in it would be lost; "
            "write to another name, or give `overwrite=True`"
        )
    return output
