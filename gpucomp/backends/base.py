"""The interface that algorithms are written against, and its CPU form."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from gpucomp.backends.threads import ordered_map

#: A NumPy or a CuPy array, whichever the backend at hand works on.
Array: TypeAlias = Any


def is_device_array(value: object) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def lacks_memory(error: BaseException) -> bool:
    """CuPy's own error is a `MemoryError`. The CUDA libraries report theirs only by name."""
    names = ("ALLOC_FAILED", "STATUS_NOT_INITIALIZED", "MemoryAllocation", "OUT_OF_MEMORY")
    if isinstance(error, RuntimeError):
        return any(name in str(error) for name in names)
    return isinstance(error, MemoryError)


def placed_like(array: Array, reference: object) -> Array:
    """`array` on the device if `reference` is there, and else on the host."""
    if not is_device_array(reference):
        return Backend().download(array)
    import cupy

    return cupy.asarray(array)


class Primitives:
    """A family of related primitives.

    A family's own class is both its interface and its plain form: whole-array code against
    `self.xp` that runs on either backend. `cpu` and `cuda` name the subclasses that override it
    with Numba and with CUDA kernels. They are imported on first use, as both are slow to load.
    """

    cpu: ClassVar[str | None] = None
    cuda: ClassVar[str | None] = None
    #: How far a device's `probe` may stray from the CPU's, relative to the largest value.
    tolerance: ClassVar[float] = 1e-4

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.xp = backend.xp

    def probe(self) -> list[Array]:
        """Run every primitive on a tiny fixed input, so that a device can be checked."""
        raise NotImplementedError


P = TypeVar("P", bound=Primitives)


class Backend:
    """The CPU. `CudaBackend` overrides what differs on a GPU."""

    name: ClassVar[str] = "cpu"
    #: Operations in a tile of matrix product that is efficient and still ends within a second.
    tile_flops: ClassVar[float] = 5e10
    #: Whether `Products` may round its operands to half precision.
    half_precision: ClassVar[bool] = False

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self.xp: Any = np

    def use(self, family: type[P]) -> P:
        """This backend's fastest working form of a family of primitives."""
        tuned: type[P] = pkgutil.resolve_name(family.cpu) if family.cpu else family
        return tuned(self)

    def upload(self, array: Array) -> Array:
        """`array` as a contiguous array of this backend; not copied if it is one already."""
        return np.asarray(self.download(array), order="C")

    def upload_joined(self, parts: Sequence[Array]) -> Array:
        """Arrays of one type and place, one after another, as one flat array of this backend."""
        parts = list(map(self.download, parts))
        return np.concatenate(parts, axis=None) if len(parts) > 1 else parts[0].ravel()

    def download(self, array: Array) -> np.ndarray:
        """`array` as a NumPy array; not copied if it is one already."""
        return np.asarray(array.get() if is_device_array(array) else array)

    def download_each(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Arrays of one type, for which a device is waited on once."""
        return list(map(self.download, arrays))

    def synchronize(self) -> None:
        """Wait for queued work, as a timing must."""

    def release(self) -> None:
        """Hand cached memory back to the device."""

    def free_memory(self) -> int | None:
        """Bytes free on the device, or None if it works in the host's memory."""
        return None

    def lane(self) -> Callable[[], Backend]:
        """What a thread calls for its backend, when tiles run side by side."""
        return Backend

    @property
    def lanes(self) -> int:
        """How many tiles run side by side."""
        return self.threads

    def split(self, run: Callable[[int, int], object], count: int, grain: int = 1) -> None:
        """Call `run(start, stop)` over `range(count)` on the threads, cut at multiples of `grain`.

        This is how Numba kernels run in parallel: they release the GIL and never start Numba's
        own threading layer, which aborts or hangs under concurrent calls and after a fork.
        """
        grains = -(-count // grain)
        parts = min(grains, 4 * self.threads)
        if self.threads == 1 or parts <= 1:
            run(0, count)
            return
        cuts = [min(count, grains * part // parts * grain) for part in range(parts + 1)]
        for _ in ordered_map(lambda span: run(*span), pairwise(cuts), self.threads, ahead=parts):
            pass
