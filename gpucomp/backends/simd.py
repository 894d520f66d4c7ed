"""Explicit vectors for Numba kernels, on LLVM's portable vector types.

Numba's loop vectoriser keeps no block of sums in registers, and these do. A vector may have any
constant number of lanes: LLVM spreads one of `4 * LANES` over four registers, which is the easy
way to get independent chains of multiply-adds. Any width works on any CPU.

Inside a kernel, vectors take `+ - * / & | ^ << >>`, comparisons, `abs`, `min` and `max`, lane by
lane. A scalar operand is converted to the vector's type. Comparisons give masks, for `where` and
`bits`. Nothing checks bounds, so pad arrays to whole vectors.

>>> import numba, numpy as np
>>> @numba.njit
... def clipped_sum(values):
...     sums = splat(np.float32(0), LANES)
...     for at in range(0, values.size, LANES):
...         sums += min(load(values, at, LANES), 2)
...     return total(sums)
>>> clipped_sum(np.arange(64, dtype=np.float32))
125.0
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _lanes() -> int:
    """The float32 lanes of a register in the CPU that Numba compiles for."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    present = set(features.split(","))
    return 16 if "+avx512f" in present else 8 if "+avx" in present else 4


LANES = _lanes()
_CACHE_LINE = 64


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, starting on a cache line. A load that straddles two lines costs twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _vector(dtype: Any, lanes: Any) -> Vector:
    if not isinstance(lanes, types.IntegerLiteral):
        raise TypingError("the number of lanes must be a constant")
    return Vector(types.unliteral(dtype), lanes.literal_value)


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def _is_signed(vector: Vector) -> bool:
    return getattr(vector.dtype, "signed", False)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """`value` itself if it is a vector, and else that scalar in every lane."""
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(blank, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, vector.lanes)(None))


def _common(*operands: Any) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    known = all(isinstance(operand, Vector | types.Number | types.Boolean) for operand in operands)
    return vectors.pop() if known and len(vectors) == 1 else None


def _operands(context: Any, builder: Any, given: Any, values: Any) -> list[Any]:
    vector: Any = _common(*given)
    return [_spread(context, builder, *pair, vector) for pair in zip(values, given, strict=True)]


def _call(builder: Any, name: str, *args: Any, result: Any = None) -> Any:
    """Call the form of an LLVM intrinsic that suits the vector in the last argument."""
    shape = args[-1].type
    signature = ir.FunctionType(result or shape, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{shape.count}{shape.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    array, index = signature.args[:2]
    if array.layout != "C":
        raise TypingError("vectors need a C-contiguous array")
    data = context.make_array(array)(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], index, types.intp)])
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typer: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array.ravel()[index : index + lanes]`."""
    vector = _vector(array.dtype, lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, index, lanes), generate


@intrinsic(prefer_literal=True)
def broadcast(typer: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array.ravel()[index]` in every lane, without Numba's test for a negative index."""
    vector = _vector(array.dtype, lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, Vector(array.dtype, 1))
        scalar = builder.extract_element(builder.load(address, align=1), cgutils.int32_t(0))
        return _spread(context, builder, scalar, array.dtype, vector)

    return vector(array, index, lanes), generate


@intrinsic
def store(typer: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array.ravel()[index]` on, converted to the array's type."""
    stored = Vector(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _converted(context, builder, args[2], vector, stored)
        builder.store(value, _address(context, builder, signature, args, stored), align=1)

    return types.none(array, index, vector), generate


@intrinsic(prefer_literal=True)
def splat(typer: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in every lane. It sets the vector's type, so write `np.float32(0)` and not `0`."""
    vector = _vector(scalar, lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], scalar, vector)

    return vector(scalar, lanes), generate


def _converted(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    shape = context.get_value_type(target)
    if shape == value.type:
        return value
    wider = target.dtype.bitwidth > getattr(source.dtype, "bitwidth", 1)
    if _is_float(source) and _is_float(target):
        cast = builder.fpext if wider else builder.fptrunc
    elif _is_float(source):
        cast = builder.fptosi if _is_signed(target) else builder.fptoui
    elif _is_float(target):
        cast = builder.sitofp if _is_signed(source) else builder.uitofp
    else:
        cast = (builder.sext if _is_signed(source) else builder.zext) if wider else builder.trunc
    return cast(value, shape)


@intrinsic
def convert(typer: Any, vector: Any, dtype: Any) -> Any:
    """`vector.astype(dtype)`. A float must fit the integer type, and is cut towards zero."""
    target = Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _converted(context, builder, args[0], vector, target)

    return target(vector, dtype), generate


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` on floats, in one instruction where the CPU has it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", *_operands(context, builder, signature.args, args))

    vector = _common(a, b, c)
    return vector and (vector(a, b, c), generate)


@intrinsic
def sqrt(typer: Any, vector: Any) -> Any:
    """The square root of each lane."""
    return vector(vector), lambda context, builder, signature, args: _call(builder, "sqrt", *args)


@intrinsic
def where(typer: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds and `b` in the rest. One of them may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, (a, b), args[1:]))

    vector = _common(a, b)
    return vector and (vector(mask, a, b), generate)


@intrinsic
def bits(typer: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as a uint64, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.uint64(mask), generate


@intrinsic
def popcount(typer: Any, word: Any) -> Any:
    """The number of ones in a scalar uint64. Loops over it are vectorised."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Start to bring `array.ravel()[index]` into the cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, Vector(types.uint8, 1))
        operands = [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands
        )

    return types.none(array, index), generate


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes, in any order. That of a mask is the number of lanes where it holds."""
    is_mask = vector.dtype == types.boolean

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        if is_mask:
            word = builder.bitcast(args[0], ir.IntType(vector.lanes))
            return builder.zext(builder.ctpop(word), ir.IntType(64))
        if not _is_float(vector):
            return _call(builder, "vector.reduce.add", args[0], result=element)
        return _call(builder, "vector.reduce.fadd", element(0), args[0], result=element)

    return (types.int64 if is_mask else vector.dtype)(vector), generate


def _define(function: Any, emit: Callable[..., Any], arity: int = 2, mask: bool = False) -> None:
    """Teach Numba `function` on vectors, as `emit(builder, vector type, *operands)`."""

    def result(*operands: Any) -> Vector | None:
        vector = _common(*operands)
        return Vector(types.boolean, vector.lanes) if vector and mask else vector

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, signature.args, args)
        return emit(builder, _common(*signature.args), *operands)

    if arity == 1:
        type_callable(function)(lambda context: lambda a: result(a))
        lower_builtin(function, Vector)(generate)
        return
    type_callable(function)(lambda context: lambda a, b: result(a, b))
    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *pair)(generate)


def _instruction(real: str | None, signed: str | None, unsigned: str | None) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        name = real if _is_float(vector) else signed if _is_signed(vector) else unsigned
        if name is None:
            raise TypingError(f"{vector} lacks this operator")
        return getattr(builder, name)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if _is_float(vector):
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(
                symbol, a, b
            )
        return (builder.icmp_signed if _is_signed(vector) else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    """A select, which is one instruction. As on x86, a NaN on either side gives the second."""
    return lambda builder, vector, a, b: builder.select(
        _comparison(symbol)(builder, vector, a, b), a, b
    )


def _negative(builder: Any, vector: Vector, a: Any) -> Any:
    return builder.fneg(a) if _is_float(vector) else builder.sub(a.type(None), a)


def _absolute(builder: Any, vector: Vector, a: Any) -> Any:
    if _is_float(vector):
        return _call(builder, "fabs", a)
    return (
        _extreme(">")(builder, vector, a, _negative(builder, vector, a))
        if _is_signed(vector)
        else a
    )


for _name, _forms in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), _instruction(*_forms))
    _define(getattr(operator, f"__i{_name}__"), _instruction(*_forms))
for _name, _symbol in zip("lt le gt ge eq ne".split(), "< <= > >= == !=".split(), strict=True):
    _define(getattr(operator, _name), _comparison(_symbol), mask=True)
_define(min, _extreme("<"))
_define(max, _extreme(">"))
_define(operator.neg, _negative, arity=1)
_define(abs, _absolute, arity=1)
