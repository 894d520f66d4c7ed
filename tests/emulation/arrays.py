"""Device arrays that hold NumPy arrays and are at least as strict as CuPy's."""

import operator
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.emulation.traffic import record, record_call, record_indexing


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(unwrap(part) for part in value)
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, list | tuple):
        return tuple(wrap(part) for part in value)
    return value


def lifted(function):
    def call(*args, **options):
        record_call(getattr(function, "__name__", ""), unwrap(args))
        if "where" in options or "initial" in options:
            raise TypeError("CuPy takes neither `where` nor `initial`")
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in options.items()}))

    return call


def matmul(a, b, **options):
    if a.dtype.kind != "f" or b.dtype.kind != "f":
        raise TypeError("CuPy's integer matmul is slow and wraps around")
    return np.matmul(a, b, **options)


class DeviceArray:
    __array_ufunc__ = None  # NumPy defers to the reflected operators, which refuse it.
    __hash__ = None

    def __init__(self, host):
        self.host = host.view(host.dtype.newbyteorder("="))  # A device knows one byte order.

    def __array__(self, *args, **options):
        raise TypeError("a device array does not convert implicitly: use .get()")

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self):
        record(wait="download", bytes_down=self.nbytes)
        return self.host.copy()

    def set(self, source, stream=None):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        record(bytes_up=source.nbytes)
        self.host[...] = source

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "flags", "strides"):
            return getattr(self.host, name)
        if name in ("item", "tolist", "tobytes"):
            return getattr(self.get(), name)
        if name.startswith("_") or name == "host":
            raise AttributeError(name)
        found = getattr(self.host, name)
        return partial(lifted(getattr(np.ndarray, name)), self) if callable(found) else wrap(found)

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return map(wrap, self.host)

    def __getitem__(self, key):
        record_indexing(unwrap(key), assigning=False)
        return wrap(self.host[unwrap(key)])

    def __setitem__(self, key, value):
        record_indexing(unwrap(key), assigning=True)
        self.host[unwrap(key)] = unwrap(value)

    def __repr__(self):
        return f"device {self.host!r}"

    __matmul__ = lifted(matmul)


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    _forward = getattr(operator, f"__{_name}__")
    setattr(DeviceArray, f"__{_name}__", lifted(_forward))
    setattr(DeviceArray, f"__r{_name}__", lifted(lambda a, b, op=_forward: op(b, a)))
    setattr(DeviceArray, f"__i{_name}__", lifted(getattr(operator, f"__i{_name}__")))
for _name in "lt le gt ge eq ne neg abs invert".split():
    setattr(DeviceArray, f"__{_name}__", lifted(getattr(operator, f"__{_name}__")))
for _type in (bool, int, float):
    setattr(DeviceArray, f"__{_type.__name__}__", lambda self, to=_type: to(self.get()))
