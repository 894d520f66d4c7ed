"""What `gpucomp doctor` reports."""

import importlib
import pkgutil
import platform
from importlib import metadata
from typing import NamedTuple

import gpucomp.backends
from gpucomp.backends.base import Primitives
from gpucomp.backends.choice import choose, driver_version
from gpucomp.backends.cuda import CudaBackend
from gpucomp.backends.threads import usable_cores

_PACKAGES = ("numpy", "numba", "pillow", "zstandard", "rasterio", "scikit-learn", "distributed")


class Diagnosis(NamedTuple):
    """`kernels` says, on a GPU, whether each family's kernels passed their check."""

    device: str
    reason: str
    remedy: str | None
    cores: int
    kernels: dict[str, str]
    versions: dict[str, str | None]


def families() -> list[type[Primitives]]:
    """The family of primitives in each package under `backends`."""
    packages = pkgutil.iter_modules(gpucomp.backends.__path__, "gpucomp.backends.")
    modules = {importlib.import_module(found.name).__name__ for found in packages if found.ispkg}
    return [f for f in Primitives.__subclasses__() if f.__module__.startswith(tuple(modules))]


def diagnose(device: str = "auto") -> Diagnosis:
    backend, reason, remedy = choose(device, families())
    kernels = {}
    if isinstance(backend, CudaBackend):
        for family in families():
            failure = backend.failures.get(family)
            kernels[family.__name__] = f"replaced by plain CuPy: {failure}" if failure else "passed"
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    cupy = [f"{name} {version}" for name, version in installed.items() if name.startswith("cupy")]
    versions = {
        "gpucomp": gpucomp.__version__,
        "python": platform.python_version(),
        **{name: installed.get(name) for name in _PACKAGES},
        "cupy": ", ".join(cupy) or None,
        "driver": ((major := driver_version()) and f"CUDA {major}") or None,
    }
    return Diagnosis(backend.name, reason, remedy, usable_cores(), kernels, versions)
