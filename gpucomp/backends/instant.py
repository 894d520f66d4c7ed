"""A stand-in for a device so fast that its work takes no time, for measuring the host's part.

It is fed like a GPU, by one thread or a few. The CPU does the device's work, so the
results are real, and the time that this takes is set aside in `Instant.device_seconds`, by thread.
"""

import copy
import functools
import pkgutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from gpucomp.backends.base import Array, Backend, P
from gpucomp.backends.cuda import CudaBackend
from gpucomp.backends.local.layout import Kernels

_METHODS = """__getitem__ __setitem__ all any argmax argmin astype clip copy cumsum fill max
    mean min ravel repeat reshape sort sum take""".split()
# Of the local features' families, only these are all the device's work.
_LAUNCHES = "run", "resident", "blobs", "_blur_octaves"
_PINNED_BYTES = 64 << 20


class Instant(Backend):
    name = "instant"
    tile_flops = CudaBackend.tile_flops

    def __init__(self) -> None:
        super().__init__()
        self.device_seconds: defaultdict[threading.Thread, float] = defaultdict(float)
        #: The CPU seconds of each thread that feeds it, up to its last call.
        self.thread_seconds: dict[threading.Thread, float] = {}
        self._pinned, self._filled = np.ones(_PINNED_BYTES, np.uint8), 0
        self._busy = threading.local()
        self._resident = self._array_type()
        self.xp = _Booked(np, self._booked)

    def use(self, family: type[P]) -> P:
        form: Any = Backend().use(family)
        if not issubclass(family, Kernels):
            return _Booked(form, self._launched)  # type: ignore[return-value]
        on_cpu, form.backend, form.xp = copy.copy(form), self, self.xp
        form.most_at_once = pkgutil.resolve_name(str(family.cuda)).most_at_once
        for name in filter(functools.partial(hasattr, form), _LAUNCHES):
            setattr(form, name, self._launched(getattr(on_cpu, name)))
        return cast(P, form)

    def upload(self, array: Array) -> Array:
        if isinstance(array, self._resident):
            return self.xp.ascontiguousarray(array)
        self._stage(np.asarray(array))
        return self.xp.array(array, order="C")

    def upload_joined(self, parts: Sequence[Array]) -> Array:
        self._stage_all(list(parts))
        return self.xp.concatenate(parts, axis=None)

    def _stage(self, array: np.ndarray) -> None:
        """The host's part of an upload is a copy into pinned memory, which is used in turn."""
        source = array.ravel().view(np.uint8)
        for start in range(0, source.size, _PINNED_BYTES):
            part = source[start : start + _PINNED_BYTES]
            at = filled if (filled := self._filled) + part.size <= _PINNED_BYTES else 0
            self._filled = at + part.size
            self._pinned[at : at + part.size] = part

    def download(self, array: Array) -> np.ndarray:
        return np.array(array) if isinstance(array, self._resident) else np.asarray(array)

    def lane(self) -> Callable[[], Backend]:
        return lambda: self

    def _booked(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with its time set aside and its arrays left on the device."""

        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            if getattr(self._busy, "inside", False):
                return function(*args, **options)
            self._busy.inside, start = True, time.thread_time()
            try:
                return self._as(self._resident, function(*args, **options))
            finally:
                self._busy.inside = False
                now = self.thread_seconds[threading.current_thread()] = time.thread_time()
                self.device_seconds[threading.current_thread()] += now - start

        return call

    def _launched(self, primitive: Callable[..., Any]) -> Callable[..., Any]:
        """A primitive, before which the host uploads any of its own arrays."""

        def call(*args: Any, **options: Any) -> Any:
            self._stage_all(args)
            return self._booked(primitive)(*self._as(np.ndarray, args), **options)

        return call

    def _stage_all(self, value: Any) -> None:
        if type(value) is np.ndarray:
            self._stage(value)
        for part in value if isinstance(value, list | tuple) else ():
            self._stage_all(part)

    def _as(self, kind: type, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self._as(kind, part) for part in value)
        if hasattr(value, "_make"):
            return value._make(self._as(kind, tuple(value)))
        return np.ndarray.view(value, kind) if isinstance(value, np.ndarray) else value

    def _array_type(self) -> type[np.ndarray]:
        def operate(array: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            plain = {name: self._as(np.ndarray, value) for name, value in options.items()}
            return getattr(ufunc, method)(*self._as(np.ndarray, inputs), **plain)

        methods = {name: self._booked(getattr(np.ndarray, name)) for name in _METHODS}
        return type(
            "Resident", (np.ndarray,), {**methods, "__array_ufunc__": self._booked(operate)}
        )


class _Booked:
    """An object whose functions go through `wrap`."""

    def __init__(self, target: object, wrap: Callable[..., Any]) -> None:
        self._target, self._wrap = target, wrap

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return self._wrap(found) if callable(found) and not isinstance(found, type) else found
