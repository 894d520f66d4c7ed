"""Loops, indexing and scalar arithmetic in a few instructions of LLVM each.

Numba spends 170 instructions on an empty loop and 190 on a slice, and leaves it to LLVM to remove
them. Writing, parsing and removing them is most of the time that a kernel takes to compile. The
forms here mean the same, and whatever they do not cover is left to Numba.
"""

import copy
import operator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, ir_utils
from numba.core import ir as numba_ir
from numba.core.lowering import Lower
from numba.cpython.builtins import do_minmax
from numba.np import arrayobj

from gpucomp.backends.jit.inference import Inference, is_scalar

_INDEX = ir.IntType(64)
_ZERO, _ONE = _INDEX(0), _INDEX(1)


class LeanLower(Lower):
    def init(self) -> None:
        super().init()
        self.inference = Inference(self.context.typing_context)
        assignments = (a for b in self.blocks.values() for a in b.find_insts(numba_ir.Assign))
        returns_arrays = self._holds_arrays(self.fndesc.restype)
        self.borrows_only = not returns_arrays and all(map(self._borrows, assignments))

    def _borrows(self, assignment: Any) -> bool:
        """Whether it makes no array but a view. If none does, no reference need be counted."""
        value = assignment.value
        if not self._holds_arrays(self.typeof(assignment.target.name)):
            return True
        if isinstance(value, numba_ir.Expr):
            is_item = value.op in ("getitem", "static_getitem")
            return is_item and self._is_plain(self.fndesc.calltypes.get(value))
        return True

    def _holds_arrays(self, kind: Any) -> bool:
        return bool(self.context.data_model_manager[kind].contains_nrt_meminfo())

    def incref(self, kind: Any, value: Any) -> None:
        if self._is_counted(kind):
            super().incref(*self._owner(kind, value))

    def decref(self, kind: Any, value: Any) -> None:
        if self._is_counted(kind):
            super().decref(*self._owner(kind, value))

    def _owner(self, kind: Any, value: Any) -> tuple[Any, Any]:
        if isinstance(kind, types.Array):
            return types.MemInfoPointer(kind.dtype), self._field(kind, value, "meminfo")
        return kind, value

    def lower_block(self, block: Any) -> None:
        """Most statements of a block delete a variable, which for a number means nothing."""
        kept = copy.copy(block)
        kept.body = [
            statement
            for statement in block.body
            if not isinstance(statement, numba_ir.Del)
            or self._is_counted(self.typeof(statement.value))
        ]
        super().lower_block(kept)

    def _is_counted(self, kind: Any) -> bool:
        return not self.borrows_only and self._holds_arrays(kind)

    def _field(self, kind: Any, value: Any, name: str) -> Any:
        return self.context.data_model_manager[kind].get(self.builder, value, name)

    def _struct(self, kind: Any, **fields: Any) -> Any:
        model = self.context.data_model_manager[kind]
        value = model.get_value_type()(None)
        for name, field in fields.items():
            value = model.set(self.builder, value, field, name)
        return value

    def _cast(self, value: Any, source: Any, target: Any) -> Any:
        return self.context.cast(self.builder, value, source, target)

    def lower_binop(self, result: Any, expr: Any, op: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        if op in (operator.pow, operator.ipow) or not all(map(is_scalar, signature.args)):
            return super().lower_binop(result, expr, op)  # It unrolls a constant power.
        function = self.inference.resolve_value_type(op)
        resolved = self.inference.resolve_function_type(function, signature.args, {})
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        value = self.context.get_function(function, resolved)(self.builder, operands)
        return self._cast(value, signature.return_type, result)

    def lower_call(self, result: Any, expr: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        function = getattr(self.typeof(expr.func.name), "typing_key", None)
        if expr.kws or expr.vararg or not self.inference.is_own(function, signature.args):
            return super().lower_call(result, expr)
        values = list(map(self._cast_var, expr.args, signature.args))
        if function in (min, max):
            beats = operator.lt if function is min else operator.gt
            value = do_minmax(self.context, self.builder, signature.args, values, beats)
        else:
            kind, shape = arrayobj._parse_empty_args(self.context, self.builder, signature, values)
            array = arrayobj._empty_nd_impl(self.context, self.builder, kind, shape)
            if function is np.zeros:
                size = self.builder.mul(array.itemsize, array.nitems)
                cgutils.memset(self.builder, array.data, size, 0)
            value = array._getvalue()
        return self._cast(value, signature.return_type, result)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op in ("getiter", "iternext", "pair_first", "pair_second"):
            kind = self.typeof(expr.value.name)
            if (
                expr.op == "getiter"
                and kind == types.range_state64_type
                and self._steps_by_one(expr)
            ):
                return self._range_iterator(kind, self.loadvar(expr.value.name))
            if expr.op == "iternext" and kind == types.range_iter64_type:
                return self._next(kind, self.loadvar(expr.value.name), result)
            if expr.op.startswith("pair") and is_scalar(kind.first_type):
                return self._field(kind, self.loadvar(expr.value.name), expr.op[len("pair_") :])
        return super().lower_expr(result, expr)

    def _steps_by_one(self, expr: Any) -> bool:
        call = ir_utils.guard(ir_utils.get_definition, self.func_ir, expr.value)
        if getattr(call, "op", None) != "call" or call.vararg or len(call.args) > 2:
            return False
        return getattr(self.typeof(call.func.name), "typing_key", None) is range

    def _range_iterator(self, kind: Any, state: Any) -> Any:
        start, stop = (self._field(kind, state, name) for name in ("start", "stop"))
        at, left = (
            cgutils.alloca_once_value(self.builder, first)
            for first in (start, self.builder.sub(stop, start))
        )
        return self._struct(kind.iterator_type, iter=at, stop=stop, step=_ONE, count=left)

    def _next(self, kind: Any, iterator: Any, pair: Any) -> Any:
        builder = self.builder
        at, step, left = (self._field(kind, iterator, name) for name in ("iter", "step", "count"))
        value, count = builder.load(at), builder.load(left)
        builder.store(builder.add(value, step, flags=["nsw"]), at)
        builder.store(builder.sub(count, _ONE, flags=["nsw"]), left)
        return self._struct(pair, first=value, second=builder.icmp_signed(">", count, _ZERO))

    def _is_plain(self, signature: Any) -> bool:
        """Whether it indexes a contiguous array with integers, of which the last may be a slice."""
        if signature is None or self.context.enable_boundscheck:
            return False
        array, key = signature.args[:2]
        *first, last = key if isinstance(key, types.BaseTuple) and len(key) else [key]
        return (
            type(array) is types.Array
            and array.layout == "C"
            and is_scalar(array.dtype)
            and all(isinstance(index, types.Integer) for index in first)
            and (isinstance(last, types.Integer) or last == types.slice2_type)
        )

    def _place(self, signature: Any, array: Any, key_variable: Any) -> tuple[Any, list[Any]]:
        """The address and the shape of what a plain key selects."""
        builder, (kind, key_kind) = self.builder, signature.args[:2]
        shape = cgutils.unpack_tuple(builder, self._field(kind, array, "shape"))
        key = self._cast_var(key_variable, key_kind)
        is_tuple = isinstance(key_kind, types.BaseTuple)
        indices = (
            zip(key_kind, cgutils.unpack_tuple(builder, key), strict=True)
            if is_tuple
            else [(key_kind, key)]
        )
        offset, selected = None, []
        for index_kind, index in indices:
            size = shape.pop(0)
            if index_kind == types.slice2_type:
                at, stop = (
                    self._clipped(self._field(index_kind, index, end), size)
                    for end in ("start", "stop")
                )
                selected = [self._at_least_0(builder.sub(stop, at))]
            else:
                at = self._cast(index, index_kind, types.intp)
                at = self._wrapped(at, size) if index_kind.signed else at
            offset = at if offset is None else builder.add(builder.mul(offset, size), at)
        for size in shape:
            offset = builder.mul(offset, size)
        return builder.gep(self._field(kind, array, "data"), [offset]), selected + shape

    def _wrapped(self, index: Any, size: Any) -> Any:
        is_negative = self.builder.icmp_signed("<", index, _ZERO)
        return self.builder.select(is_negative, self.builder.add(index, size), index)

    def _at_least_0(self, value: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", value, _ZERO), _ZERO, value)

    def _clipped(self, end: Any, size: Any) -> Any:
        end = self._at_least_0(self._wrapped(end, size))
        return self.builder.select(self.builder.icmp_signed("<", end, size), end, size)

    def lower_getitem(self, result: Any, expr: Any, value: Any, key: Any, signature: Any) -> Any:
        if not self._is_plain(signature):
            return super().lower_getitem(result, expr, value, key, signature)
        builder, kind, found = self.builder, signature.args[0], signature.return_type
        array = self._cast_var(value, kind)
        address, shape = self._place(signature, array, key)
        if not shape:
            return self._cast(
                arrayobj.load_item(self.context, builder, kind, address), found, result
            )
        strides = cgutils.unpack_tuple(builder, self._field(kind, array, "strides"))
        view = self._struct(
            found,
            **{name: self._field(kind, array, name) for name in ("meminfo", "parent", "itemsize")},
            nitems=reduce(builder.mul, shape),
            data=address,
            shape=cgutils.pack_array(builder, shape),
            strides=cgutils.pack_array(builder, strides[-len(shape) :]),
        )
        self.incref(found, view)
        return self._cast(view, found, result)

    def lower_setitem(self, target: Any, key: Any, value: Any, signature: Any) -> None:
        kind, key_kind, given = signature.args
        keys = list(key_kind) if isinstance(key_kind, types.BaseTuple) else [key_kind]
        if not self._is_plain(signature) or len(keys) < kind.ndim or types.slice2_type in keys:
            super().lower_setitem(target, key, value, signature)
            return
        address, _ = self._place(signature, self._cast_var(target, kind), key)
        item = self._cast(self._cast_var(value, given), given, kind.dtype)
        arrayobj.store_item(self.context, self.builder, kind, item, address)
