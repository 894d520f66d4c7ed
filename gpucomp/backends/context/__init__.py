"""Counting contexts: from an item to its signature."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends.base import Array, Backend, Primitives
from gpucomp.backends.context import symbols
from gpucomp.backends.context.signature import BYTES, FULL_SCALE, IMAGES, Specification


class Contexts(Primitives):
    """Items are uint8 arrays as `io.items` reads them, in a list or as one stack.

    Signatures are rows of uint16, and are the same to the bit on every backend.
    """

    cpu = "gpucomp.backends.context.cpu:CpuContexts"
    cuda = "gpucomp.backends.context.cuda:CudaContexts"

    def image_signatures(self, images: Sequence[Array]) -> Array:
        planes = (symbols.of_image(self.xp, self.backend.upload(image)) for image in images)
        return self.roots(self.xp.stack([self._count(p, IMAGES) for p in planes]), IMAGES)

    def byte_signatures(self, texts: Sequence[Array]) -> Array:
        runs = (symbols.of_bytes(self.xp, self.backend.upload(text)) for text in texts)
        return self.roots(self.xp.stack([self._count(r, BYTES) for r in runs]), BYTES)

    def _count(self, planes: list[Array], spec: Specification) -> Array:
        counts = self.xp.zeros(spec.width, np.int64)
        for plane, table, start in zip(planes, spec.tables, spec.starts, strict=False):
            if plane.size:
                found = self.xp.bincount(plane.ravel(), minlength=table.size)
                counts[start : start + table.size] = found
        return counts

    def roots(self, counts: Array, spec: Specification) -> Array:
        """Signatures from rows of counts."""
        xp = self.xp
        signatures = xp.empty(counts.shape, np.uint16)
        for table, start in zip(spec.tables, spec.starts, strict=False):
            part = counts[:, start : start + table.size].astype(np.float64)
            shares = part / xp.maximum(part.sum(axis=1, keepdims=True), 1)
            signatures[:, start : start + table.size] = xp.rint(xp.sqrt(shares) * FULL_SCALE)
        return signatures

    def probe(self) -> list[Array]:
        rng = np.random.default_rng(0)
        images = [rng.integers(90, 140, shape, np.uint8) for shape in ((9, 70), (7, 5, 3))]
        return [
            self.image_signatures(images),
            self.byte_signatures([images[0].ravel(), images[0][0, :2]]),
        ]


def pack(backend: Backend, items: Sequence[Array]) -> tuple[Array, np.ndarray]:
    """The items' bytes, flat on `backend`, and each one's start, height, width and channels."""
    if hasattr(items, "shape"):
        stack: Array = items
        flat, shapes = (
            backend.upload(stack).ravel(),
            np.tile((*stack.shape[1:], 1, 1)[:3], (len(stack), 1)),
        )
    else:
        flat = backend.upload_joined(items)
        shapes = np.array([(*item.shape, 1, 1)[:3] for item in items])
    sizes = shapes.prod(axis=1, dtype=np.int64)
    return flat, np.column_stack([sizes.cumsum() - sizes, shapes]).astype(np.int64)
