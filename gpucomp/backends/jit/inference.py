"""Numba's typing, with a memory.

Numba tries every template of an operator at each use, and again in each round of inference. It also
compiles a function of its own for `min`, `max`, `np.empty` and `np.zeros` with each set of types.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.np.arrayobj import ty_parse_shape

_signatures: dict[tuple[Any, ...], Any] = {}


def is_scalar(kind: Any) -> bool:
    """A number or a vector of `simd`, whose operators do not depend on a constant's value."""
    return isinstance(kind, types.Integer | types.Float | types.Boolean) or hasattr(kind, "lanes")


class Inference:
    """Stands in for a typing context."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    @staticmethod
    def is_own(function: Any, args: Sequence[Any]) -> bool:
        """Whether this call is typed here, and so has to be lowered by `LeanLower`."""
        if function in (min, max):
            return len(args) > 1 and all(isinstance(a, types.Integer | types.Float) for a in args)
        if function in (np.empty, np.zeros) and len(args) == 2:
            return isinstance(args[1], types.NumberClass) and ty_parse_shape(args[0]) is not None
        return False

    def resolve_function_type(self, function: Any, args: Sequence[Any], keywords: Any) -> Any:
        key, plain = getattr(function, "typing_key", function), tuple(map(types.unliteral, args))
        if not keywords and self.is_own(key, plain):
            if key in (min, max):
                return self.context.unify_types(*plain)(*plain)
            return types.Array(plain[1].dtype, ty_parse_shape(plain[0]), "C")(*plain)
        is_operator = getattr(key, "__module__", None) == "_operator"
        is_element = key in (operator.getitem, operator.setitem) and isinstance(
            args[0], types.Array
        )
        if keywords or not (is_element or (is_operator and all(map(is_scalar, args)))):
            return self.context.resolve_function_type(function, args, keywords)
        if (function, plain) not in _signatures:
            _signatures[function, plain] = self.context.resolve_function_type(function, plain, {})
        return _signatures[function, plain]

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        function = self.context.resolve_value_type(operator.setitem)
        return self.resolve_function_type(function, (target, index, value), {})
