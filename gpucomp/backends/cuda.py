"""The CUDA backend: transfers, kernel launches, and checking each family before it is trusted."""

from __future__ import annotations

import logging
import pkgutil
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpucomp.backends.base import Array, Backend, P, Primitives, is_device_array, lacks_memory
from gpucomp.errors import DeviceError

log = logging.getLogger(__name__)


def kernel_folder() -> Path:
    """`kernels/` in a checkout, and its copy inside the package once installed."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "_cuda"
    return shipped if shipped.is_dir() else package.parent / "kernels"


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


class _Staging:
    """Two pinned buffers and a copy stream, so that an upload overlaps the queued kernels.

    The copy stream only ever writes to the two landing buffers. Arrays from CuPy's pool belong to
    the compute stream, which may still be reading a block that the pool has already handed out.
    """

    SLOT = 64 << 20
    WORTHWHILE = 1 << 20

    def __init__(self, cupy: Any, slot: int = SLOT) -> None:
        self.cupy, self.slot = cupy, slot
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.pinned = [
            np.frombuffer(cupy.cuda.alloc_pinned_memory(slot), np.uint8, slot) for _ in range(2)
        ]
        self.landing = [cupy.empty(slot, np.uint8) for _ in range(2)]
        self.drained = [cupy.cuda.get_current_stream().record() for _ in range(2)]
        self.turn = 0
        self.lock = threading.Lock()

    def upload(self, parts: Sequence[np.ndarray]) -> Array:
        """The bytes of `parts`, one after another. The host copies each of them only once."""
        compute = self.cupy.cuda.get_current_stream()
        target = self.cupy.empty(sum(part.nbytes for part in parts), np.uint8)
        sources = deque(part.ravel().view(np.uint8) for part in parts)
        with self.lock:
            for start in range(0, target.size, self.slot):
                self.turn = turn = 1 - self.turn
                size = min(self.slot, target.size - start)
                pinned, landing = self.pinned[turn][:size], self.landing[turn][:size]
                self.drained[turn].synchronize()
                _fill(pinned, sources)
                landing.set(pinned, stream=self.stream)
                compute.wait_event(self.stream.record())
                target[start : start + size] = landing
                self.drained[turn] = compute.record()
        return target


def _fill(buffer: np.ndarray, sources: deque[np.ndarray]) -> None:
    """Move bytes from the front of `sources` until `buffer` is full."""
    while buffer.size:
        source = sources.popleft()
        if source.size > buffer.size:
            sources.appendleft(source[buffer.size :])
        buffer[: source.size] = source[: buffer.size]
        buffer = buffer[source.size :]


class CudaBackend(Backend):
    """The current CUDA device, through CuPy."""

    name = "cuda"
    tile_flops = 4e12
    half_precision = True

    def __init__(self, cupy: ModuleType) -> None:
        super().__init__()
        self.xp = cupy
        #: The families whose kernels failed their check here, and why.
        self.failures: dict[type[Primitives], str] = {}
        self._forms: dict[type[Primitives], Any] = {}
        self._modules: dict[tuple[str, tuple[str, ...]], Any] = {}
        self._lock = threading.RLock()
        # Allocation alone works with a mismatched toolkit; the first kernel is what fails.
        sample = np.arange(1000, dtype=np.float32)
        copied = _Staging(cupy, 1024).upload([sample[:300], sample[300:]]).view(np.float32)
        if not np.array_equal(self.download(copied + 1), sample + 1):
            raise DeviceError("a copy to the device and back changed the data")
        self._staging = _Staging(cupy)

    def use(self, family: type[P]) -> P:
        with self._lock:
            if family not in self._forms:
                self._forms[family] = self._checked(family)
            return self._forms[family]

    def _checked(self, family: type[P]) -> P:
        expected = family(Backend()).probe()
        if family.cuda:
            tuned: P = pkgutil.resolve_name(family.cuda)(self)
            failure = self._disagreement(tuned, expected)
            if failure is None:
                return tuned
            self.failures[family] = failure
        plain = family(self)
        if failure := self._disagreement(plain, expected):
            raise DeviceError(f"{family.__name__} failed on the GPU: {failure}")
        if family.cuda:
            log.warning("%s: using plain CuPy (%s)", family.__name__, self.failures[family])
        return plain

    def _disagreement(self, form: Primitives, expected: list[np.ndarray]) -> str | None:
        try:
            results = [self.download(result) for result in form.probe()]
        except Exception as error:
            if lacks_memory(error):  # It says nothing about the kernel, so it is not remembered.
                raise DeviceError(f"the GPU has no memory free ({first_line(error)})") from error
            return first_line(error)
        for got, want in zip(results, expected, strict=True):
            if want.dtype.kind == "f" and got.shape == want.shape:
                slack = form.tolerance * np.abs(want[np.isfinite(want)]).max(initial=0)
                agrees = np.allclose(got, want, rtol=0, atol=slack)
            else:
                agrees = np.array_equal(got, want)
            if not agrees:
                return "its result on a small input differs from the CPU's"
        return None

    def launch(
        self,
        source: str,
        kernel: str,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        *args: Array | np.generic,
        defines: Mapping[str, float] | None = None,
    ) -> None:
        """Queue `kernel` of `kernels/<source>.cu`.

        Arrays must be contiguous. Scalars must be NumPy scalars of the parameter's own width,
        since CuPy passes their bytes on unconverted.
        """
        if not all(isinstance(arg, np.generic) or arg.flags.c_contiguous for arg in args):
            raise ValueError(f"{kernel} was given an array that is not contiguous")
        if 0 in grid:
            return
        options = tuple(f"-D{name}={value}" for name, value in sorted((defines or {}).items()))
        with self._lock:
            if (source, options) not in self._modules:
                code = (kernel_folder() / f"{source}.cu").read_text(encoding="ascii")
                module = self.xp.RawModule(code=code, options=("--std=c++17", *options))
                self._modules[source, options] = module
        function = self._modules[source, options].get_function(kernel)
        function(tuple(map(int, grid)), tuple(map(int, block)), args)

    def upload(self, array: Array) -> Array:
        if is_device_array(array):
            return self.xp.asarray(array, order="C")
        host = np.asarray(array)
        host = np.asarray(host, host.dtype.newbyteorder("="), order="C")
        if host.nbytes < _Staging.WORTHWHILE:
            return self.xp.asarray(host)
        return self._staging.upload([host]).view(host.dtype).reshape(host.shape)

    def upload_joined(self, parts: Sequence[Array]) -> Array:
        if is_device_array(parts[0]):
            return self.xp.concatenate([part.ravel() for part in parts])
        return self._staging.upload(parts).view(parts[0].dtype)

    def download_each(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        joined, ends = (
            self.download(self.upload_joined(arrays)),
            np.cumsum([a.size for a in arrays]),
        )
        parts = zip(np.split(joined, ends[:-1]), arrays, strict=True)
        return [part.reshape(array.shape).copy() for part, array in parts]

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def free_memory(self) -> int:
        free, _ = self.xp.cuda.runtime.memGetInfo()
        return int(free + self.xp.get_default_memory_pool().free_bytes())

    def lane(self) -> Callable[[], Backend]:
        """Each thread has a current device and stream of its own, and takes on this one's."""
        device, stream = self.xp.cuda.runtime.getDevice(), self.xp.cuda.get_current_stream()

        def enter() -> Backend:
            self.xp.cuda.runtime.setDevice(device)
            stream.use()
            return self

        return enter

    @property
    def lanes(self) -> int:
        return 1

    def card(self) -> str:
        runtime = self.xp.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())


class CudaPrimitives(Primitives):
    """Mixed into a family's CUDA form, whose backend can launch kernels."""

    backend: CudaBackend
