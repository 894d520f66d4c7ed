"""Eigenimages that can be saved, with the gallery of the people enrolled under them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpucomp.execution import Resources, Runtime
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.io.items import Items
from gpucomp.pca import solvers
from gpucomp.pca.basis import Basis
from gpucomp.pca.layout import Layout
from gpucomp.pca.reading import ImageRows, images_of, read_rows

_KIND, _VERSION = "PCA model", 1


@dataclass(frozen=True)
class Model:
    """A basis, the way to read images for it, and a gallery that `enroll` adds to.

    Attributes:
        enrolled: (m, layout.width) uint8, the gallery's images.
        labels: Whose each of them is.

    >>> from gpucomp.io.samples import faces
    >>> Model.fit(faces(), 20).basis.components.shape
    (20, 625)
    """

    basis: Basis
    layout: Layout
    enrolled: np.ndarray
    labels: tuple[str, ...] = ()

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
        with Runtime.open(resources, solvers.NEEDS) as runtime:
            found = read_rows(images_of(items), runtime, spectrum=spectrum)
            return cls.of(found, components, runtime)

    @classmethod
    def of(cls, found: ImageRows, components: solvers.Size, runtime: Runtime) -> Model:
        """`fit`, for images that have been read."""
        basis = solvers.fit(found.rows, components, runtime).astype(np.float32)
        return cls(basis, found.layout, np.empty((0, found.layout.width), np.uint8))

    def save(self, path: PathLike) -> None:
        basis = self.basis
        meta = {
            "layout": self.layout.to_meta(),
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
