"""How CPU kernels are compiled."""

import io
import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])
#: A number inside a kernel, where Numba infers its width and mypy cannot follow.
Scalar: TypeAlias = Any

# Sums may be reordered and fused so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
#: `pipeline` reaches into Numba. Any other version compiles in its own way, in twice the time.
LEAN_VERSIONS = {(0, 68)}
if numba.version_info.short in LEAN_VERSIONS:
    from gpucomp.backends.jit.pipeline import LeanCompiler

    _OPTIONS["pipeline_class"] = LeanCompiler
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a serial kernel that releases the GIL, cached on disk wherever that is possible."""
    return _cached(function, _OPTIONS)


def strict(function: F) -> F:
    """A `kernel` that rounds as written, so that no result depends on its place in a tile."""
    return _cached(function, {**_OPTIONS, "fastmath": False})


class _Announcer(event.Listener):
    """Says once in a process why nothing seems to happen. A cached kernel is no such event."""

    has_spoken = False

    def on_start(self, compiling: Any) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("gpucomp.") and not self.has_spoken:
            self.has_spoken = True
            log.info("compiling for this processor, which takes up to 15 s on a first run")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba's cache files, each followed by its CRC-32. One that fails it is compiled again."""

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[IO[bytes]]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + zlib.crc32(content.getvalue()).to_bytes(4))

    @staticmethod
    def _is_intact(path: str) -> bool:
        with suppress(OSError):
            content = Path(path).read_bytes()
            return zlib.crc32(content[:-4]).to_bytes(4) == content[-4:] and len(content) > 4
        return False

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if self._is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if self._is_intact(self._data_path(name)) else None

    # The index is written first, so on a full disk it may point to another signature's old code.
    def save(self, key: Any, code: Any) -> None:
        super().save(key, (key, self._source_stamp, code))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[2] if found and found[:2] == (key, self._source_stamp) else None


class _KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next run its compiling.
            super().save_overload(signature, compiled)


def _cached(function: F, options: dict[str, Any]) -> F:
    compiled = numba.njit(no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # A read-only install with no writable home compiles on each run.
        compiled._cache = _KernelCache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It needs no Python wrapper, which saves time."""
    return cast(F, numba.njit(**_UNWRAPPED, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a helper that LLVM always folds into its caller."""
    return cast(F, numba.njit(forceinline=True, **_UNWRAPPED, **_OPTIONS)(function))


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel once for arrays in memory, and again for mapped ones."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
