"""Choosing between the GPU and the CPU."""

import ctypes
import functools
import logging
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gpucomp.backends.base import Backend, Primitives, lacks_memory
from gpucomp.backends.cuda import CudaBackend, first_line
from gpucomp.errors import DeviceError, InputError

log = logging.getLogger(__name__)

DEVICES = ("auto", "cpu", "cuda")
#: An estimate for importing CuPy, making a context and loading the kernels.
START_SECONDS = 3.0
_BUSY = "stop other programs that use it, or choose another with CUDA_VISIBLE_DEVICES"


class Choice(NamedTuple):
    backend: Backend
    reason: str
    #: How to mend a CUDA set-up that is there but unusable.
    remedy: str | None = None


class _Unusable(NamedTuple):
    reason: str
    remedy: str | None  # None when the machine simply has no GPU.


def choose(
    device: str | Backend,
    needs: Iterable[type[Primitives]] = (),
    threads: int = 1,
    work: float = math.inf,
) -> Choice:
    """The backend for `device`. CUDA is chosen only once each of `needs` has passed its check.

    `auto` defers to the environment variable GPUCOMP_DEVICE, then prefers CUDA. It does not start
    a GPU for less `work`, in seconds of one core, than the threads would do meanwhile.
    """
    if isinstance(device, Backend):
        return Choice(device, "it was given")
    origin = "device"
    if device == "auto":
        origin, device = "GPUCOMP_DEVICE", os.environ.get("GPUCOMP_DEVICE") or "auto"
    name = str(device).strip().lower()
    if name not in DEVICES:
        raise InputError(f"unknown {origin} {device!r}: use auto, cpu or cuda")
    if name == "cpu":
        return Choice(Backend(threads), "the CPU was asked for")
    if name == "auto" and work / threads < START_SECONDS and "cupy" not in sys.modules:
        return Choice(Backend(threads), "the job is too small to repay starting a GPU")

    found = find_cuda()
    if isinstance(found, CudaBackend):
        try:
            for family in needs:
                found.use(family)
            return Choice(found, f"{found.card()} agreed with the CPU on a small input")
        except DeviceError as error:
            busy = error.__cause__ and lacks_memory(error.__cause__)
            found = _Unusable(str(error), _BUSY if busy else "reinstall CuPy to match the driver")
    if name == "cuda":
        on_cpu = 'give `device="cpu"`'
        raise DeviceError(f"cannot use CUDA: {found.reason}; {found.remedy or on_cpu}")
    if found.remedy:
        _warn_once(f"using the CPU: {found.reason}; {found.remedy}")
    return Choice(Backend(threads), found.reason, found.remedy)


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)


def driver_version() -> int | None:
    """The newest CUDA major version that the driver runs, without the cost of importing CuPy."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def find_cuda() -> CudaBackend | _Unusable:
    major = driver_version()
    if major is None:
        return _Unusable("no NVIDIA driver is installed", None)
    if major < 12:
        return _Unusable(f"the driver only runs CUDA {major}", "update it to CUDA 12 or later")
    install = f"install gpucomp with its cuda{min(major, 13)} extra, and no other CuPy"
    if not os.access(Path("~").expanduser(), os.W_OK) and "CUPY_CACHE_DIR" not in os.environ:
        os.environ.setdefault("CUPY_CACHE_IN_MEMORY", "1")
    try:
        import cupy

        return cuda_backend(cupy.cuda.runtime.getDevice(), os.getpid())
    except ImportError as error:
        return _Unusable(f"CuPy cannot be imported ({first_line(error)})", install)
    except Exception as error:  # noqa: BLE001  CuPy's errors share no base class.
        if "cudaErrorNoDevice" in str(error):
            return _Unusable("no CUDA device is visible", None)
        return _Unusable(
            f"CUDA failed to start ({first_line(error)})", _BUSY if lacks_memory(error) else install
        )


@functools.cache
def cuda_backend(device: int, process: int) -> CudaBackend:
    """One backend for each device and process: a CUDA context does not survive a fork."""
    import cupy

    return CudaBackend(cupy)
