"""What array statements say beyond host expressions: calls by NumPy's signatures, methods, and arrays as indices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.functions import FUNCTIONS, REDUCTIONS, SPACINGS
from pipeline.expr.values import UNKNOWN, Late, fold, is_list, items_of, product, walk
from pipeline.frontend.resolve.compute.array_names import ARRAY_NAMES, PROPERTIES
from pipeline.frontend.resolve.compute.functions import MODULES, lower_call
from pipeline.frontend.resolve.compute.promotion import ArrayValue
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.indexing import Slice
from pipeline.frontend.resolve.values.name_checks import check_call, check_names
from pipeline.ir.views import View

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


class CallBinder(Binder):
    """The part of `ArrayBinder` that reads the syntax."""

    names = ARRAY_NAMES

    def bind(self, node: tree.Syntax) -> Any:
        match node:
            case tree.Call(function, operands, keywords) if function in MODULES:
                positional = list(map(self._argument, operands))
                if not keywords and _is_plain(function, positional):
                    check_call(node)
                    return self.apply(function, list(map(self._as_value, operands, positional)))
                return self.call(function, *positional, **{name: self._argument(one) for name, one in keywords})
            case tree.Attribute(base, name, operands, keywords) if self.names.has(node):
                if not isinstance(array := known(self.bind(base)), View | ArrayValue | tuple):
                    raise Problem("unknown-attribute", f'only an array has "{name}"', "remove it")
                if operands is None:
                    return self.call(PROPERTIES[name], array)
                if name not in MODULES:
                    check_call(tree.Call(name, (base, *operands), keywords))
                    return self.apply(name, [array, *map(self.bind, operands)])
                positional = list(map(self._argument, operands))
                if name in ("reshape", "transpose") and len(positional) > 1:
                    positional = [_listed(positional)]
                return self.call(name, array, *positional, **{key: self._argument(one) for key, one in keywords})
            case tree.Operator("index", (base, *indices)):
                return self._indexed(base, self.bind(base), list(map(self._one_index, indices)))
        return super().bind(node)

    def _fact(self, base: Any, node: tree.Attribute) -> Any:
        if not isinstance(base, ArrayValue) or node.name in ("view", "spacing"):
            return super()._fact(base, node)
        if node.name == "dtype":
            return base.scalar
        shape = known(base.shape)
        return {"shape": fold("list", *shape), "size": product(shape), "ndim": len(shape)}[node.name]

    def _one_index(self, node: tree.Syntax) -> Any:
        """What the host can work out is a number. Anything else may be an array of them."""
        if isinstance(node, tree.Operator) and node.symbol == "slice":
            bounds = list(map(self._one_index, node.operands))
            if any(map(_holds_arrays, bounds)):
                remedy = "assign it to a buffer in a statement before, and name its element, as in a[:last[0]]"
                raise Problem("index-kind", "an array cannot be the bound of a slice", remedy)
            return Slice(*bounds)
        try:
            index = super()._one_index(node)
        except Problem:
            index = self._argument(node)
        if isinstance(index, list) or (isinstance(index, Late) and is_list(index)):
            return self.call("array", index)
        # An absent input may be one number or many.
        return UNKNOWN if any(part is UNKNOWN for part in walk(index)) else index

    def _indexed(self, node: tree.Syntax, base: Any, indices: list[Any]) -> Any:
        picks = any(isinstance(index, View | ArrayValue) or type(index) is tuple for index in indices)
        adds_axes = type(base) is tuple and any(index is None or index is ... for index in indices)
        if not (picks or adds_axes or isinstance(base, ArrayValue)):
            return self._subscript(base, indices)
        from pipeline.frontend.resolve.compute.functions.indexing import subscript

        name = node.name if isinstance(node, tree.Name) else "the value"
        return subscript(
            cast("ArrayBinder", self),
            base,
            indices,
            self.scope.short_name(base.buffer) if isinstance(base, View) else name,
        )

    def _argument(self, node: tree.Syntax) -> Any:
        match node:
            case tree.Literal(None):
                return None
            case tree.Name(name) if _is_type_name(node) and not self.scope.names.kind_of(name):
                return {"int": "int64", "float": "float64"}.get(name, name)
            case tree.Operator("list", items):
                return _listed(list(map(self._argument, items)))
        return known(self.bind(node))

    def _as_value(self, node: tree.Syntax, argument: Any) -> Any:
        """What only an array function takes is bound again, to be refused."""
        if _is_type_name(node) and isinstance(argument, str):
            check_names(self.scope, node, self.extra)
        return self.bind(node) if argument is None or isinstance(argument, list) else argument

    def call(self, function: str, /, *positional: Any, **keywords: Any) -> Any:
        """One of the table's functions."""
        return lower_call(self, function, positional, keywords)


def _is_plain(function: str, positional: list[Any]) -> bool:
    """Whether a function that host expressions have too has their meaning, as in `max(a, 0)` or `sum([1, 2])`."""
    if function in ("min", "max") and len(positional) > 1:
        return True
    if function in REDUCTIONS and any(is_list(one) and any(map(is_list, items_of(one))) for one in positional):
        return False  # Python would compare the rows, or ask whether they are empty
    return function in FUNCTIONS and function not in SPACINGS and not any(map(_holds_arrays, positional))


def _is_type_name(node: tree.Syntax) -> bool:
    return isinstance(node, tree.Name) and node.name in ARRAY_NAMES.TYPES


def _holds_arrays(argument: Any) -> bool:
    return isinstance(argument, View | ArrayValue | list)


def _listed(items: list[Any]) -> Any:
    return items if any(item is None or _holds_arrays(item) for item in items) else fold("list", *items)
