"""Evaluate `expect.equals` with NumPy. It shares no arithmetic with the generated kernels that it judges."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from math import erf, prod
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.functions import CONSTANTS, FLOAT_FUNCTIONS, REDUCTIONS
from pipeline.expr.values import fold
from pipeline.frontend.resolve.compute.array_names import ARRAY_NAMES
from pipeline.frontend.resolve.compute.functions import MODULES
from pipeline.ir.graph import Graph
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.support.dtypes import C_NAMES, Array, Numeric, builtin_types


def _cast(scalar: str, value: Any) -> Array:
    """As in compute, a float that becomes an integer is truncated and saturated, and NaN is 0."""
    array, dtype = np.asarray(value), np.dtype(scalar)
    if array.dtype.kind != "f" or dtype.kind not in "iu":
        return array.astype(dtype)
    bounds, wide = np.iinfo(dtype), array.astype(np.float64)
    too_low, too_high = wide <= bounds.min, wide >= bounds.max
    inside = np.where(too_low | too_high | np.isnan(wide), 0, wide).astype(dtype)
    return np.where(too_low, dtype.type(bounds.min), np.where(too_high, dtype.type(bounds.max), inside))


def _float_function(function: np.ufunc, *operands: Any) -> Any:
    return function(*operands, dtype=np.promote_types(np.result_type(*operands), np.float32))


def _bincount(x: Any, weights: Any = None, minlength: int = 0, *, length: int | None = None) -> Array:
    return np.bincount(x, weights, length or minlength)[:length]


def _ceil_div(value: Any, divisor: Any) -> Any:
    return value // divisor + (value % divisor != 0)


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "pow": operator.pow, "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "negative": operator.neg, "positive": operator.pos, "not": np.logical_not,
    "abs": np.abs, "round": np.round, "floor": np.floor, "ceil": np.ceil, "isnan": np.isnan, "clip": np.clip,
    "where": np.where, "if": np.where,
    "and": lambda *operands: reduce(np.logical_and, operands),
    "or": lambda *operands: reduce(np.logical_or, operands),
    "min": lambda *operands: reduce(np.minimum, operands),
    "max": lambda *operands: reduce(np.maximum, operands),
    "list": lambda *items: np.array(items),
    "ceil_div": _ceil_div,
    "round_up": lambda value, step: _ceil_div(value, step) * step,
    "int": partial(_cast, "int64"),
    "float": partial(_cast, "float64"),
    **{name: partial(_cast, name) for name in C_NAMES},
    **{name: getattr(np, name) for name in ("sign", "isinf", "isfinite", "minimum", "maximum")},
    **{name: partial(_float_function, getattr(np, name)) for name in FLOAT_FUNCTIONS if name != "erf"},
    "erf": lambda value: np.vectorize(erf, otypes=[np.promote_types(value.dtype, np.float32)])(value),
}  # fmt: skip


_OF_WHOLE_ARRAYS: dict[str, Callable[..., Any]] = {
    "flatten": np.ravel,
    "astype": lambda x, dtype: _cast(np.dtype(dtype).name, x),
    "bincount": _bincount,
}
_TOTALS = {name for name, module in MODULES.items() if module == "reductions"} | {"median"}


def evaluate(syntax: tree.Syntax, graph: Graph, arrays: Mapping[str, Array]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return _Interpreter(graph, arrays).value(syntax)
    except (ArithmeticError, ValueError, TypeError, LookupError, MemoryError) as error:
        message = f"NumPy cannot work out equals: {str(error).strip()}"
        raise Problem("expect-reference", message, "check the shapes and types of what it combines") from None


def _is_plain(call: tree.Call) -> bool:
    """Whether it means here what it does in a host expression."""
    is_whole = call.function in REDUCTIONS and len(call.operands) == 1
    return not call.keywords and (is_whole or call.function in ("min", "max"))


def _whole(name: str, /, *positional: Any, **keywords: Any) -> Any:
    """A function of whole arrays. As in compute, a reduction of everything has one axis."""
    result = (_OF_WHOLE_ARRAYS.get(name) or getattr(np.fft if "fft" in name else np, name))(*positional, **keywords)
    return np.atleast_1d(result) if name in _TOTALS and keywords.get("axis") is None and not positional[1:] else result


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


class _Interpreter:
    def __init__(self, graph: Graph, arrays: Mapping[str, Array]) -> None:
        self.graph = graph
        self.arrays = arrays
        self.names = {**CONSTANTS, **graph.params, **arrays}

    def value(self, node: tree.Syntax) -> Any:
        match node:
            case tree.Literal(value):
                return value
            case tree.Name(name):
                return self.names[name]
            case tree.Attribute(base, name, operands, keywords) if ARRAY_NAMES.has(node):
                array = np.asarray(self.value(base))
                if operands is None:
                    return getattr(array, name)
                given = list(map(self._argument, operands))
                if name in ("reshape", "transpose") and len(given) > 1:
                    given = [given]
                if name not in ARRAY_NAMES.functions:
                    return self._apply(name, [array, *given])
                return _whole(name, array, *given, **{key: self._argument(one) for key, one in keywords})
            case tree.Call(name, operands, keywords) if ARRAY_NAMES.has(node) and not _is_plain(node):
                named = {key: self._argument(one) for key, one in keywords}
                return _whole(name, *map(self._argument, operands), **named)
            case tree.Attribute():
                return self._attribute(node)
            case tree.Operator("index", (base, *indices)):
                return self._index(self.value(base), [self.value(index) for index in indices])
            case tree.Operator("slice", bounds):
                return slice(*map(self.value, bounds))
            case tree.Operator("if", (test, yes, no)):
                chosen = self.value(test)
                if _is_array(chosen):
                    return self._apply("if", [chosen, self.value(yes), self.value(no)])
                return self.value(yes if chosen else no)
            case tree.Operator(operation, operands) | tree.Call(operation, operands):
                return self._apply(operation, [self.value(operand) for operand in operands])

    def _argument(self, node: tree.Syntax) -> Any:
        if isinstance(node, tree.Operator) and node.symbol == "list":
            return tuple(map(self._argument, node.operands))
        if isinstance(node, tree.Name) and node.name not in self.names:
            return np.dtype(node.name)
        value = self.value(node)
        element = builtin_types().get(value) if isinstance(value, str) else None
        return np.dtype(element.scalar) if element else value

    def _apply(self, operation: str, operands: list[Any]) -> Any:
        if not any(map(_is_array, operands)):
            return fold(operation, *operands)
        if any(isinstance(operand, str) for operand in operands):
            raise TypeError("text cannot be combined with an array")
        if operation in REDUCTIONS and len(operands) == 1:
            return np.reshape(getattr(np, operation)(operands[0]), 1)
        return _ON_ARRAYS[operation](*[np.array(item) if isinstance(item, tuple) else item for item in operands])

    def _index(self, base: Any, indices: list[Any]) -> Any:
        if len(indices) == 1 and isinstance(indices[0], int | slice | str):
            return base[indices[0]]
        return np.asarray(base)[tuple(indices)]

    def _attribute(self, node: tree.Attribute) -> Any:
        name = node.base.name if isinstance(node.base, tree.Name) else ""
        if name == "device" and name not in self.names:
            return getattr(self.graph.targets[DEFAULT_DEVICE], node.name)
        base = np.asarray(self.value(node.base))
        if node.name == "view" and node.operands:
            element = builtin_types().get(self.value(node.operands[0]))
            if not isinstance(element, Numeric):
                raise TypeError("view takes the name of a scalar or vector type")
            flat = np.ascontiguousarray(base).view(element.scalar)
            return flat.reshape(*flat.shape[:-1], -1, element.lanes) if element.lanes > 1 else flat
        if node.name == "spacing":
            if name not in self.graph.spacings:
                raise TypeError("only a buffer has a spacing")
            return self.graph.spacings[name]
        if node.name == "dtype":
            held = self.graph.buffers[name].element if name in self.arrays else Numeric(base.dtype.name)
            return held.dtype_name if isinstance(held, Numeric) else held.c_name
        # A buffer's shape counts whole vectors, here as everywhere.
        shape = self.graph.buffers[name].shape if name in self.arrays else base.shape
        return {"shape": shape, "size": prod(shape), "ndim": len(shape)}[node.name]
