"""How CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
#: A number inside a kernel, where Numba infers its width and mypy cannot follow.
Scalar: TypeAlias = Any

# Sums may be reordered and fused so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a serial kernel that releases the GIL, cached on disk wherever that is possible."""
    return _cached(function, _OPTIONS)


def strict(function: F) -> F:
    """A `kernel` that rounds as written, so that no result depends on its place in a tile."""
    return _cached(function, {**_OPTIONS, "fastmath": False})


def _cached(function: F, options: dict[str, Any]) -> F:
    compiled = numba.njit(no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # A read-only install with no writable home compiles on each run.
        compiled.enable_caching()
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
