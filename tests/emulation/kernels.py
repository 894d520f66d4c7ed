"""`cupy.RawModule`, by compiling the CUDA source as C++ against `cuda.hpp`."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

from tests.emulation.arrays import DeviceArray
from tests.emulation.traffic import record

HEADER = Path(__file__).with_name("cuda.hpp")
BUILDS = Path(__file__).parents[2] / ".pytest_cache" / "emulation"
# Set when the tests run with AddressSanitizer preloaded, as in `.ci/run`.
SANITIZE = ["-fsanitize=address,alignment", "-fno-sanitize-recover=all", "-g"] * (
    "libasan" in os.environ.get("LD_PRELOAD", "")
)
_one_at_a_time = threading.Lock()


def kernel_names(code):
    return re.findall(r"__global__\s+void\s+(?:__launch_bounds__\([^)]*\)\s*)?(\w+)", code)


def build(code, options):
    source = HEADER.read_text() + code + "".join(f"\nEXPORT({name})" for name in kernel_names(code))
    flags = ["-O1", "-shared", "-fPIC", "-fvisibility-inlines-hidden", "-fno-gnu-unique"]
    flags += ["-fno-strict-aliasing", "-U_FORTIFY_SOURCE", *options, *SANITIZE]
    library = BUILDS / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        command = ["g++", *flags, "-x", "c++", "-", "-o", partial]
        done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        partial.replace(library)
    return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, options=()):
        assert code.isascii(), "CuPy writes a source in the locale's encoding"
        self.library = build(code, options)

    def get_function(self, name):
        signature, launch = (self.library[f"{part}_{name}"] for part in ("signature", "launch"))
        signature.restype = launch.restype = ctypes.c_char_p

        def function(grid, block, args):
            record(launches=1)
            with _one_at_a_time:
                _run_both_ways(name, launch, signature().decode().split(), grid, block, args)

        return function


def _argument(name, code, value):
    """The parameter's bytes. CuPy would pass a wrong type on without a word."""
    if code.startswith("*"):
        assert isinstance(value, DeviceArray), f"{name}: {type(value)} for a device pointer"
        assert code[1:] in ("", value.dtype.str[1:]), f"{name}: {value.dtype} array for {code}"
        return np.array(value.data.ptr, np.uint64)
    assert isinstance(value, np.generic), f"{name}: {type(value)} for a {code} scalar"
    assert value.dtype.str[1:] == code, f"{name}: {value.dtype} for a {code} scalar"
    return np.array(value)


def _run_both_ways(name, launch, codes, grid, block, args):
    """Run with the threads in reverse and then in order, and require the same arrays of both."""
    shape = np.array([(*grid, 1, 1)[:3], (*block, 1, 1)[:3]], np.uint32)
    assert shape.all(), f"{name}: an empty launch"
    assert shape[1].prod() <= 1024, f"{name}: block {block} is too large"
    assert shape[0, 1:].max() <= 65535, f"{name}: grid {grid} is too large"
    values = [_argument(name, *pair) for pair in zip(codes, args, strict=True)]
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    arrays = [arg.host for arg in args if isinstance(arg, DeviceArray)]

    def run(reverse):
        fault = launch(ctypes.c_void_p(shape.ctypes.data), pointers, reverse)
        assert fault is None, f"{name}: {fault.decode()}"

    before = [array.copy() for array in arrays]
    run(reverse=True)
    backwards = [array.copy() for array in arrays]
    for array, saved in zip(arrays, before, strict=True):
        array[...] = saved
    run(reverse=False)
    for array, other in zip(arrays, backwards, strict=True):
        if array.dtype.kind == "f":  # Atomic sums of floats may round differently.
            slack = 1e-5 * np.abs(array[np.isfinite(array)]).max(initial=0)
            same = np.allclose(array, other, rtol=0, atol=slack, equal_nan=True)
        else:
            same = np.array_equal(array, other)
        assert same, f"{name}: the result depends on the order of the threads"
