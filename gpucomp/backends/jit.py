"""How CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])
#: A number inside a kernel, where Numba infers its width and mypy cannot follow.
Scalar: TypeAlias = Any

# Sums may be reordered and fused so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_NEWEST_KNOWN = (0, 68)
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
        if numba.version_info.short <= _NEWEST_KNOWN:
            compiled._cache.load_overload = partial(_load_quickly, compiled._cache)
    return cast(F, compiled)


def _load_quickly(cache: Any, signature: Any, context: Any) -> Any:
    """Load compiled code without first importing Numba's whole compiler and SciPy (0.3 s).

    It needs only Numba's runtime. This leans on private names, so newer versions go without it.
    """
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It needs no Python wrapper, which saves time."""
    return cast(F, numba.njit(**_UNWRAPPED, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a helper that LLVM always folds into its caller."""
    return cast(F, numba.njit(forceinline=True, **_UNWRAPPED, **_OPTIONS)(function))
