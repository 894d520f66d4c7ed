"""BᵀB of bytes on x86's integer dot products, which BLAS has no routine for.

A 32-bit lane holds one column's values from several rows: four bytes where the CPU has VNNI, and
else two 16-bit numbers. One instruction multiplies them all and adds them to the lane's sum, so
the product runs at four or two times the speed of float32.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from gpucomp.backends.base import Backend
from gpucomp.backends.jit import kernel
from gpucomp.backends.linalg import MIDDLE
from gpucomp.backends.simd import LANES, REGISTERS, broadcast, convert, load, splat, store

_FEATURES = (config.CPU_FEATURES or get_host_cpu_features()).split(",")
AVAILABLE = "+avx2" in _FEATURES and (LANES == 8 or "+avx512bw" in _FEATURES)
_VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES
_GROUP = 4 if _VNNI else 2  # Rows in a lane.
#: Takes 128 from each of a lane's bytes. VNNI wants one side signed and the other unsigned.
_SIGNS = np.int32(-0x7F7F7F80 if _VNNI else 0)
_PANEL = REGISTERS // 8 * LANES  # Columns side by side: four rows of sums fill half the registers.
_DEPTH = 4096 // _PANEL  # Lanes down a panel, so that it stays in the first-level cache.
_MOST_ROWS = 1 << 15  # 255 × 255 × 2¹⁵ < 2³¹


@intrinsic
def _dot(typer: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """`sums` plus, in each lane, the dot product of the numbers packed in the other two."""

    def register(builder: Any, total: Any, a: Any, b: Any) -> Any:
        if _VNNI:
            name, operands = f"avx512.vpdpbusd.{32 * LANES}", [total, a, b]
        else:
            name = "avx512.pmaddw.d.512" if LANES == 16 else "avx2.pmadd.wd"
            halves = ir.VectorType(ir.IntType(16), 2 * LANES)
            operands = [builder.bitcast(a, halves), builder.bitcast(b, halves)]
        shape = ir.FunctionType(total.type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.x86.{name}")
        result = builder.call(function, operands)
        return result if _VNNI else builder.add(total, result)

    def lanes(builder: Any, low: Any, high: Any, start: int, count: int) -> Any:
        picked = ir.VectorType(cgutils.int32_t, count)(list(range(start, start + count)))
        return builder.shuffle_vector(low, high, picked)

    def halved(builder: Any, *vectors: Any) -> Any:
        half = vectors[0].type.count // 2
        if half < LANES:
            return register(builder, *vectors)
        low, high = (
            halved(builder, *(lanes(builder, whole, whole, start, half) for whole in vectors))
            for start in (0, half)
        )
        return lanes(builder, low, high, 0, 2 * half)

    return sums(sums, unsigned, signed), lambda _, builder, __, args: halved(builder, *args)


@kernel
def _pack(padded: np.ndarray, packed: np.ndarray, sums: np.ndarray) -> None:
    """Lay the rows out as `packed[run, panel, depth, column]`, and add up the columns."""
    runs, panels = packed.shape[:2]
    for run in range(runs):
        for depth in range(_DEPTH):
            for panel in range(panels):
                words, total = splat(np.int32(0), _PANEL), load(sums, panel * _PANEL, _PANEL)
                for member in range(_GROUP):
                    row = (run * _DEPTH + depth) * _GROUP + member
                    values = convert(
                        load(padded, (row * panels + panel) * _PANEL, _PANEL), np.int32
                    )
                    words |= values << (32 // _GROUP * member)
                    total += values
                store(packed, ((run * panels + panel) * _DEPTH + depth) * _PANEL, words)
                store(sums, panel * _PANEL, total)


@kernel
def _multiply(packed: np.ndarray, sums: np.ndarray, side: int, first: int, step: int) -> None:
    """Add to `sums[panel, column]` that column's products with the panel's, if it is not before."""
    runs, panels = packed.shape[:2]
    for run in range(runs):
        for panel in range(first, panels, step):
            own = (run * panels + panel) * _DEPTH * _PANEL
            for column in range(panel * _PANEL, side, 4):
                other = (run * panels + column // _PANEL) * _DEPTH * _PANEL + column % _PANEL
                at = (panel * panels * _PANEL + column) * _PANEL
                a, b = load(sums, at, _PANEL), load(sums, at + _PANEL, _PANEL)
                c, d = load(sums, at + 2 * _PANEL, _PANEL), load(sums, at + 3 * _PANEL, _PANEL)
                for down in range(0, _DEPTH * _PANEL, _PANEL):
                    words = load(packed, own + down, _PANEL) ^ _SIGNS
                    a = _dot(a, broadcast(packed, other + down, _PANEL), words)
                    b = _dot(b, broadcast(packed, other + down + 1, _PANEL), words)
                    c = _dot(c, broadcast(packed, other + down + 2, _PANEL), words)
                    d = _dot(d, broadcast(packed, other + down + 3, _PANEL), words)
                store(sums, at, a)
                store(sums, at + _PANEL, b)
                store(sums, at + 2 * _PANEL, c)
                store(sums, at + 3 * _PANEL, d)


@kernel
def _unpack(products: np.ndarray, sums: np.ndarray, count: int, scatter: np.ndarray) -> None:
    """Add Σ(x − 128)(y − 128) to both triangles, from Σx(y − 128) under VNNI and else Σxy."""
    for panel in range(len(products)):
        for x in range(panel * _PANEL, len(scatter)):
            own = 0 if _VNNI else MIDDLE * sums[x]
            for y in range(panel * _PANEL, min((panel + 1) * _PANEL, x + 1)):
                other = MIDDLE * (sums[y] - MIDDLE * count)
                scatter[x, y] += products[panel, x, y - panel * _PANEL] - own - other
                scatter[y, x] = scatter[x, y]


def byte_scatter(backend: Backend, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`LinearAlgebra.byte_scatter`."""
    side = block.shape[1]
    totals, scatter = np.zeros(side), np.zeros((side, side))
    for start in range(0, len(block), _MOST_ROWS):
        part = block[start : start + _MOST_ROWS]
        products, sums = _products(backend, part)
        _unpack(products, sums, len(part), scatter)
        totals += sums[:side] - MIDDLE * len(part)
    return totals, scatter


def _products(backend: Backend, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The raw sums of products by panel, and the column sums. Padding is zero and adds nothing."""
    (count, side), run = block.shape, _DEPTH * _GROUP
    runs, panels = -(-count // run), -(-side // _PANEL)
    packed = np.empty((runs, panels, _DEPTH, _PANEL), np.int32)
    padded, sums = np.zeros((run, panels * _PANEL), np.uint8), np.zeros(panels * _PANEL, np.int32)
    for number in range(runs):
        part = block[number * run : (number + 1) * run]
        padded[: len(part), :side], padded[len(part) :] = part, 0
        _pack(padded, packed[number : number + 1], sums)
    products = np.zeros((panels, panels * _PANEL, _PANEL), np.int32)

    def multiply(start: int, stop: int) -> None:
        for first in range(start, stop):  # Interleaved, since the later panels have less to do.
            _multiply(packed, products, side, first, backend.threads)

    backend.split(multiply, backend.threads)
    return products, sums
