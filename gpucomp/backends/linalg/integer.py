"""BᵀB of bytes on x86's integer dot products, which BLAS has no routine for.

A 32-bit lane holds one column's values from several rows: four bytes where the CPU has VNNI, and
else two 16-bit numbers. One instruction multiplies them all and adds them to the lane's sum, so
the product runs at four or two times the speed of float32.

The two loops go straight to LLVM, which builds them in milliseconds. Numba, which sits on top of
it, takes longer to start than most fits take to finish.
"""

from __future__ import annotations

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from gpucomp.backends.base import Backend
from gpucomp.backends.linalg import MIDDLE

_BYTE, _WORD, _INDEX = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_AT_ONCE = 4  # Columns multiplied by a panel together. Their sums fill half the registers.
_PANEL_WORDS = 4096  # A panel stays in the first-level cache while the columns pass over it.
_MOST_ROWS = 1 << 15  # 255 × 255 × 2¹⁵ < 2³¹


class Instructions(NamedTuple):
    """What a CPU offers: 8 lanes to a register with AVX2 or 16 with AVX-512, and VNNI or not."""

    lanes: int
    vnni: bool

    @property
    def group(self) -> int:
        """Rows in a lane."""
        return 4 if self.vnni else 2

    @property
    def panel(self) -> int:
        """Columns that are packed side by side."""
        return self.lanes * (4 if self.lanes == 16 else 2)

    @property
    def depth(self) -> int:
        """Lanes down each column of a panel."""
        return _PANEL_WORDS // self.panel


@functools.cache
def available() -> list[Instructions]:
    """The forms that this CPU can run, the fastest first."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return []
    features = binding.get_host_cpu_features()
    needs = {
        (16, True): "avx512vnni",
        (8, True): "avxvnni",
        (16, False): "avx512bw",
        (8, False): "avx2",
    }
    return [Instructions(*form) for form, feature in needs.items() if features.get(feature)]


def byte_scatter(
    backend: Backend, block: np.ndarray, form: Instructions
) -> tuple[np.ndarray, np.ndarray]:
    """`LinearAlgebra.byte_scatter`."""
    side = block.shape[1]
    totals, scatter = np.zeros(side), np.zeros((side, side))
    for start in range(0, len(block), _MOST_ROWS):
        part = block[start : start + _MOST_ROWS]
        products, sums = _products(backend, part, form)
        centred = sums[:side] - MIDDLE * len(part)
        totals += centred
        # Σ(x − 128)(y − 128) from Σx(y − 128) under VNNI, and else from Σxy.
        for first, panel in zip(range(0, side, form.panel), products, strict=True):
            last = min(side, first + form.panel)
            strip = panel[first:side, : last - first] - MIDDLE * centred[first:last]
            if not form.vnni:
                strip -= MIDDLE * sums[first:side, None]
            scatter[first:, first:last] += strip
            scatter[first:last, last:] += strip[last - first :].T
    return totals, scatter


def _products(
    backend: Backend, block: np.ndarray, form: Instructions
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of products as [panel, column, panel's column], and the column sums."""
    _, pack, multiply = _compiled(form)
    (count, side), height = block.shape, form.depth * form.group
    panels = -(-side // form.panel)
    padded = np.zeros((height, panels * form.panel), np.uint8)  # Zeros add nothing to any sum.
    sums = np.zeros(panels * form.panel, np.int32)
    packed = np.empty((-(-count // height), panels, form.depth, form.panel), np.int32)
    for number, run in enumerate(packed):
        part = block[number * height : (number + 1) * height]
        padded[: len(part), :side], padded[len(part) :] = part, 0
        pack(padded.ctypes.data, run.ctypes.data, sums.ctypes.data, panels)
    products = np.zeros((panels, panels * form.panel, form.panel), np.int32)

    def share(start: int, stop: int) -> None:
        for first in range(start, stop):  # Interleaved, since the later panels have less to do.
            multiply(
                packed.ctypes.data, products.ctypes.data, len(packed), panels, side, first, step
            )

    step = min(backend.threads, panels)
    backend.split(share, step)
    return products, sums


class _Builder(ir.IRBuilder):
    """Starts a function of pointers and then 64-bit counts, and gives it loops and vectors."""

    def __init__(self, module: ir.Module, name: str, pointers: list[ir.Type], counts: int) -> None:
        kinds = [kind.as_pointer() for kind in pointers] + [_INDEX] * counts
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name)
        super().__init__(function.append_basic_block())

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any, carried: list[Any]) -> Iterator[Any]:
        """`for index in range(start, stop, step)`, run at least once. It may update `carried`."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        initial = [_index(start), *carried]
        index, *carried[:] = variables = [self.phi(value.type) for value in initial]
        yield index
        following = self.add(index, _index(step))
        for variable, first, then in zip(variables, initial, [following, *carried], strict=True):
            variable.add_incoming(first, before)
            variable.add_incoming(then, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, _index(stop)), body, after)
        self.position_at_end(after)

    def flat(self, row: Any, width: Any, column: Any = 0) -> Any:
        return self.add(self.mul(_index(row), _index(width)), _index(column))

    def at(self, pointer: Any, index: Any) -> Any:
        return self.gep(pointer, [_index(index)])

    def read(self, pointer: Any, element: ir.Type, lanes: int) -> Any:
        return self.load(self.bitcast(pointer, ir.VectorType(element, lanes).as_pointer()), align=1)

    def write(self, pointer: Any, vector: Any) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=1)


def _index(value: Any) -> Any:
    return _INDEX(value) if isinstance(value, int) else value


def _write_pack(module: ir.Module, form: Instructions) -> None:
    """Lay one run of rows out as `packed[panel, depth, column]`, and add up its columns."""
    code = _Builder(module, "pack", [_BYTE, _WORD, _WORD], 1)
    padded, packed, sums, panels = code.function.args
    wide = ir.VectorType(_WORD, form.panel)
    with code.loop(0, form.depth, 1, []) as depth, code.loop(0, panels, 1, []) as panel:
        place = code.at(sums, code.flat(panel, form.panel))
        words, total = wide(0), code.read(place, _WORD, form.panel)
        for member in range(form.group):
            row = code.flat(depth, form.group, member)
            source = code.at(padded, code.flat(code.flat(row, panels, panel), form.panel))
            values = code.zext(code.read(source, _BYTE, form.panel), wide)
            words = code.or_(words, code.shl(values, wide(32 // form.group * member)))
            total = code.add(total, values)
        code.write(place, total)
        code.write(
            code.at(packed, code.flat(code.flat(panel, form.depth, depth), form.panel)), words
        )
    code.ret_void()


def _write_multiply(module: ir.Module, form: Instructions) -> None:
    """For every `step`th panel from `first`, add its products with the columns from its own on."""
    code = _Builder(module, "multiply", [_WORD, _WORD], 5)
    packed, products, runs, panels, side, first, step = code.function.args
    lanes, width, registers = form.lanes, _INDEX(form.panel), range(0, form.panel, form.lanes)
    with code.loop(0, runs, 1, []) as run, code.loop(first, panels, step, []) as panel:
        own = code.at(packed, code.flat(code.flat(run, panels, panel), _PANEL_WORDS))
        with code.loop(code.flat(panel, width), side, _AT_ONCE, []) as column:
            home = code.flat(run, panels, code.udiv(column, width))
            other = code.at(packed, code.flat(home, _PANEL_WORDS, code.urem(column, width)))
            row = code.flat(panel, code.mul(panels, width), column)
            corner = code.at(products, code.flat(row, width))
            places = [code.at(corner, at) for at in range(0, _AT_ONCE * form.panel, lanes)]
            sums = [code.read(place, _WORD, lanes) for place in places]
            with code.loop(0, _PANEL_WORDS, width, sums) as down:
                mine = [
                    code.read(code.at(code.at(own, down), at), _WORD, lanes) for at in registers
                ]
                theirs = [
                    code.read(code.at(code.at(other, down), at), _WORD, 1) for at in range(_AT_ONCE)
                ]
                pairs = [(word, words) for word in theirs for words in mine]
                sums[:] = [
                    _dot(code, form, total, *pair) for total, pair in zip(sums, pairs, strict=True)
                ]
            for place, total in zip(places, sums, strict=True):
                code.write(place, total)
    code.ret_void()


def _dot(code: _Builder, form: Instructions, total: Any, word: Any, words: Any) -> Any:
    """`total` plus the dot product of the numbers packed in `word` with those in each lane."""
    spread = code.shuffle_vector(word, word, total.type(0))
    if form.vnni:  # It takes one side as signed, and flipping a byte's top bit takes 128 from it.
        name = f"avx512.vpdpbusd.{32 * form.lanes}"
        operands = [total, spread, code.xor(words, total.type(-0x7F7F7F80))]
    else:
        name = "avx512.pmaddw.d.512" if form.lanes == 16 else "avx2.pmadd.wd"
        halves = ir.VectorType(ir.IntType(16), 2 * form.lanes)
        operands = [code.bitcast(spread, halves), code.bitcast(words, halves)]
    shape = ir.FunctionType(total.type, [operand.type for operand in operands])
    result = code.call(code.module.declare_intrinsic(f"llvm.x86.{name}", (), shape), operands)
    return result if form.vnni else code.add(total, result)


@functools.cache
def _compiled(form: Instructions) -> tuple[Any, Any, Any]:
    """The engine, which owns the code and must outlive any call, and `pack` and `multiply`."""
    module = ir.Module()
    _write_pack(module, form)
    _write_multiply(module, form)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    pack = ctypes.CFUNCTYPE(None, *[pointer] * 3, count)
    multiply = ctypes.CFUNCTYPE(None, *[pointer] * 2, *[count] * 5)
    address = engine.get_function_address
    return engine, pack(address("pack")), multiply(address("multiply"))
