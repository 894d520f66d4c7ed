"""The parts of the `cupy`, `cupyx` and `cupy_backends` modules that gpucomp calls."""

import contextlib
import ctypes
import sys
from functools import partial
from types import ModuleType, SimpleNamespace

import numba
import numpy as np

from tests.emulation.arrays import DeviceArray, lifted, matmul, unwrap, wrap
from tests.emulation.kernels import RawModule
from tests.emulation.traffic import record

# NumPy has these and CuPy 14 does not.
ABSENT = """asmatrix block bmat einsum_path emath errstate frompyfunc geomspace geterr
    histogram_bin_edges insert lib ma matrix matvec memmap nanpercentile nanquantile ndenumerate
    nditer polyder polydiv polyint rec seterr spacing strings unstack vecdot vecmat void""".split()
ABSENT += ["random"]  # It has this, with other numbers.
#: The ufuncs whose `at` CuPy has.
SCATTERING = ("add", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")
LINALG = ("cholesky", "eigh", "eigvalsh", "inv", "lstsq", "norm", "pinv", "qr", "solve", "svd")


class Event:
    def synchronize(self):
        """It waits only for what was queued before it, so the device need not run dry."""


class Stream:
    def __init__(self, non_blocking=False):
        pass

    def record(self):
        return Event()

    def use(self):
        pass

    def wait_event(self, event):
        pass

    def synchronize(self):
        record(wait="synchronize")


def array(value, dtype=None, order="K", copy=True):
    source = value.host if isinstance(value, DeviceArray) else np.array(value)
    native = np.dtype(dtype or source.dtype).newbyteorder("=")
    result = np.array(source, native, order=order, copy=copy or None)
    if isinstance(value, DeviceArray):
        record(launches=not np.may_share_memory(result, source))
    else:
        record(bytes_up=result.nbytes)
    return DeviceArray(result)


def scatter(ufunc, target, indices, values):
    if target.dtype.itemsize < 4:
        raise TypeError(f"CuPy has no atomic operations on {target.dtype}")
    ufunc.at(target, indices, values)


def empty(shape, dtype=float):
    """Filled with rubbish, as device memory is."""
    host = np.empty(shape, dtype)
    host.reshape(-1).view(np.uint8)[:] = 1 if host.dtype == bool else 0xA5
    return DeviceArray(host)


@numba.njit(fastmath={"reassoc"})
def truncating_product(left, right):
    """`left @ right.T` as tensor cores sum it: 16 terms at a time, rounding towards zero."""
    result = np.empty((len(left), len(right)), np.float32)
    for row in range(len(left)):
        for column in range(len(right)):
            total = 0.0
            for start in range(0, left.shape[1], 16):
                a, b = left[row, start : start + 16], right[column, start : start + 16]
                for at in range(len(a)):
                    total += a[at] * b[at]  # float32 holds a product of halves exactly.
                total = np.int64(np.float64(total).view(np.int64) >> 29 << 29).view(np.float64)
            result[row, column] = total
    return result


def gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, *rest):
    """cublasGemmEx, on column-major matrices given by their addresses."""
    beta, c, c_type, ldc, compute, _ = rest
    assert compute == 68
    record(launches=1)

    def matrix(address, code, rows, columns, stride):
        dtype = np.dtype({0: np.float32, 2: np.float16}[code])
        assert stride >= rows
        memory = (ctypes.c_char * (columns * stride * dtype.itemsize)).from_address(address)
        return np.frombuffer(memory, dtype).reshape(columns, stride).T[:rows]

    left = matrix(a, a_type, k, m, lda).T if op_a else matrix(a, a_type, m, k, lda)
    right = matrix(b, b_type, n, k, ldb).T if op_b else matrix(b, b_type, k, n, ldb)
    alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))
    result = matrix(c, c_type, m, n, ldc)
    product = truncating_product(left.astype("f4", order="C"), right.T.astype("f4", order="C"))
    result[...] = alpha * product + (beta and beta * result)


class Cupy(ModuleType):
    __version__ = "emulated"
    ndarray = DeviceArray

    def __init__(self):
        super().__init__("cupy")
        self.free = 256 << 20
        self.RawModule, self.array, self.empty, self.matmul = (
            RawModule,
            array,
            empty,
            lifted(matmul),
        )
        self.asarray = lambda value, dtype=None, order="K": array(value, dtype, order, copy=False)
        self.ascontiguousarray = lambda value, dtype=None: array(
            wrap(unwrap(value)), dtype, "C", False
        )
        self.asnumpy = lambda value: value.get()
        self.empty_like = lambda like, dtype=None: empty(like.shape, dtype or like.dtype)
        self.linalg = SimpleNamespace(**{name: lifted(self._solver(name)) for name in LINALG})
        self.on_failure = "ignore"
        self.fft = SimpleNamespace(
            **{name: lifted(getattr(np.fft, name)) for name in np.fft.__all__}
        )
        pool = SimpleNamespace(free_all_blocks=lambda: None, free_bytes=lambda: 0)
        self.get_default_memory_pool = lambda: pool
        self.cuda = SimpleNamespace(
            Stream=Stream,
            get_current_stream=Stream,
            alloc_pinned_memory=lambda size: np.empty(size, np.uint8).data,
            device=SimpleNamespace(get_cublas_handle=lambda: 0),
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                setDevice=lambda device: None,
                getDeviceProperties=lambda device: {"name": b"Emulated GPU"},
                memGetInfo=lambda: (self.free, self.free),
            ),
        )

    def _solver(self, name):
        """cuSOLVER's failures pass in silence, with a result of no meaning, unless asked for."""

        def solve(matrix, *rest, **options):
            if self.on_failure == "raise" and name != "norm":
                record(wait="cuSOLVER's status")
            try:
                return getattr(np.linalg, name)(matrix, *rest, **options)
            except np.linalg.LinAlgError:
                if self.on_failure == "raise":
                    raise
                harmless = np.broadcast_to(np.eye(*matrix.shape[-2:]), matrix.shape)
                return getattr(np.linalg, name)(harmless, *rest, **options)

        return solve

    @contextlib.contextmanager
    def raising(self, *, linalg):
        """`cupyx.errstate`."""
        before, self.on_failure = self.on_failure, linalg
        try:
            yield
        finally:
            self.on_failure = before

    def __getattr__(self, name):
        if name in ABSENT or name.startswith("_"):
            raise AttributeError(f"module 'cupy' has no attribute {name!r}")
        found = getattr(np, name)
        if not callable(found) or isinstance(found, type):
            return found
        call = lifted(found)
        if name in SCATTERING:
            call.at = lifted(partial(scatter, found))
        return call


def install(monkeypatch, cupy):
    """Make `cupy` the machine's GPU for one test."""
    from gpucomp.backends import choice

    modules = {
        "cupy": cupy,
        "cupyx": SimpleNamespace(errstate=cupy.raising),
        "cupy_backends": SimpleNamespace(),
        "cupy_backends.cuda": SimpleNamespace(),
        "cupy_backends.cuda.libs": SimpleNamespace(cublas=SimpleNamespace(gemmEx=gemm_ex)),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    if "backend" not in vars(cupy):
        cupy.backend = choice.CudaBackend(cupy)
    monkeypatch.setattr(choice, "driver_version", lambda: 13)
    monkeypatch.setattr(choice, "cuda_backend", lambda device, process: cupy.backend)
