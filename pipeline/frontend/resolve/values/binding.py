"""Give the names in an expression their meaning: host values, and views of buffers."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.functions import CONSTANTS, LIST_FUNCTIONS, REDUCTIONS
from pipeline.expr.values import UNKNOWN, ElementRead, Value, fold, is_list, items_of
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.buffer_views import shape_of, type_of, view_of
from pipeline.frontend.resolve.values.indexing import Slice, indexed, reinterpreted
from pipeline.frontend.resolve.values.name_checks import ON_HOST, SHAPE_FACTS, check_attribute, check_call, check_names
from pipeline.frontend.resolve.values.types import element_type
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS, ElementType, Numeric


class Binder:
    """Binds an expression on the host. `extra` holds names that exist only here."""

    names = ON_HOST

    def __init__(self, scope: Scope, place: SpecPlace, extra: Mapping[str, Any]) -> None:
        self.scope = scope
        self.place = place
        self.extra = extra

    def bind_checked(self, node: tree.Syntax) -> Any:
        """Like `bind`, but a branch that is not taken must have known names too."""
        check_names(self.scope, node, self.extra, self.place, self.names)
        return self.bind(node)

    def bind(self, node: tree.Syntax) -> Any:
        """A host value or a view."""
        match node:
            case tree.Literal(value):
                if value is None or value is ...:
                    raise Problem("expression-syntax", f"{value} is not a value", "use it only as an index")
                if isinstance(value, complex) and self.names is ON_HOST:
                    raise Problem("expression-syntax", f"{value} is not a real number", "use it in a compute task")
                return value
            case tree.Name(name):
                return self.extra[name] if name in self.extra else lookup(self.scope, name)
            case tree.Attribute():
                return self._attribute(node)
            case tree.Call(function, operands):
                check_call(node)
                if function in LIST_FUNCTIONS:
                    values = self.folded(function, *map(self.on_host, operands))
                    return self.folded("listed", values) if function == "range" else values
                return self.apply(function, [self.bind(operand) for operand in operands])
            case tree.Operator("index", (base, *indices)):
                return self._index(self.bind(base), indices)
            case tree.Operator("if" | "and" | "or"):
                return self._choose(node.symbol, node.operands)
            case tree.Operator(symbol, operands):
                return self.apply(symbol, [self.bind(operand) for operand in operands])

    def apply(self, operation: str, operands: list[Any]) -> Any:
        if operation in REDUCTIONS and len(operands) == 1 and isinstance(operands[0], View):
            name = self.scope.short_name(operands[0].buffer)
            raise Problem(
                "array-on-host",
                f'{operation} of the buffer "{name}" cannot be worked out on the host',
                f'reduce it in a task, compute = "result = {operation}(...)", and read result[0]',
            )
        return self.folded(operation, *map(self.host, operands))

    def folded(self, operation: str, *operands: Value) -> Value:
        result = fold(operation, *operands)
        self.scope.resolution.budget.spend((*operands, result), self.place)
        return result

    def host(self, bound: Any) -> Value:
        """A bound expression as a host value: an element of a buffer is read."""
        if not isinstance(bound, View):
            return bound
        if bound.element is UNKNOWN:
            self.scope.findings.buffers_unknown = True  # no operation will show this read
            raise Undetermined
        if isinstance(bound.element, Numeric) and bound.scalar in COMPLEX_PARTS:
            message = f'"{self.scope.short_name(bound.buffer)}" holds {bound.scalar}, where a real number goes'
            raise Problem("array-on-host", message, "take real(...), imag(...) or abs(...) in a compute task first")
        if bound.is_unknown and isinstance(bound.element, Numeric):
            read = ElementRead(bound.buffer, bound.element.scalar, UNKNOWN, bound.span)
            return read if bound.element.lanes == 1 else UNKNOWN
        name = self.scope.short_name(bound.buffer)
        if not isinstance(bound.element, Numeric):
            example = f"{name}[0]['{bound.element.fields[0].name}']"
            raise Problem("array-on-host", f'"{name}" holds structs, where a number goes', f"name a field: {example}")
        if bound.shape:
            example = f"{name}[{', '.join('0' for _ in bound.shape)}]"
            raise Problem(
                "array-on-host",
                f'"{name}" is an array, where a number goes',
                f"name one element, as in {example}, or use {name}.size or {name}.shape",
            )
        if bound.element.lanes > 1:
            return fold("list", *[self.host(indexed(bound, [lane], name)) for lane in range(bound.element.lanes)])
        return ElementRead(bound.buffer, bound.element.scalar, bound.offset, bound.span)

    def on_host(self, node: tree.Syntax) -> Value:
        binder = self if type(self) is Binder else Binder(self.scope, self.place, self.extra)
        return binder.host(binder.bind(node))

    def _choose(self, symbol: str, nodes: tuple[tree.Syntax, ...]) -> Any:
        # What a known test rules out is never bound, since it may not make sense.
        test = self.bind(nodes[0])
        if isinstance(test, int | float | str | tuple):
            if symbol == "if":
                return self.bind(nodes[1] if test else nodes[2])
            if bool(test) != (symbol == "and"):
                return test
            return self.bind(nodes[1]) if len(nodes) == 2 else self._choose(symbol, nodes[1:])
        if test is UNKNOWN:
            return UNKNOWN
        return self.apply(symbol, [test, *[self.bind(node) for node in nodes[1:]]])

    def _index(self, base: Any, nodes: list[tree.Syntax]) -> Any:
        return self._subscript(base, [self._one_index(node) for node in nodes])

    def _subscript(self, base: Any, indices: list[Any]) -> Any:
        if isinstance(base, View):
            return indexed(base, indices, self.scope.short_name(base.buffer))
        if not indices:
            return base
        index, *later = indices
        if not isinstance(index, Slice):
            return self._subscript(fold("item", base, index), later)
        rows = self.folded("items", base, *index)
        if not later or rows is UNKNOWN:
            return rows
        if not is_list(rows):
            message = "a slice of a list that has another index after it must be known before the run"
            raise Problem("not-constant", message, "put the values in a buffer, and index that")
        # As in NumPy, `m[:, 0]` is a column.
        return self.folded("list", *(self._subscript(row, later) for row in items_of(rows)))

    def _one_index(self, node: tree.Syntax) -> Any:
        if isinstance(node, tree.Operator) and node.symbol == "slice":
            return Slice(*map(self._one_index, node.operands))
        if isinstance(node, tree.Literal):
            return node.value
        return self.on_host(node)

    def _attribute(self, node: tree.Attribute) -> Any:
        scope, fact = self.scope, node.name
        name = node.base.name if isinstance(node.base, tree.Name) and node.base.name not in self.extra else ""
        if name == "device" and scope.names.kind_of(name) is None:
            check_attribute(node, of_device=True)
            return _device_fact(scope, fact, self.place)
        check_attribute(node, of_device=False)
        if fact in SHAPE_FACTS and scope.names.kind_of(name) == "buffer":
            # The shape alone is asked for, so that a program may be built around a buffer of its own structs.
            shape = shape_of(scope, name)
            return UNKNOWN if shape is UNKNOWN else {"shape": shape, "size": prod(shape), "ndim": len(shape)}[fact]
        if fact == "dtype" and scope.names.kind_of(name) == "buffer":
            return _type_name(type_of(scope, name))
        if fact == "spacing" and scope.names.kind_of(name) == "buffer":
            from pipeline.frontend.resolve.values.spacings import spacing_of

            return spacing_of(scope, name, self.place)
        return self._fact(self.bind(node.base), node)

    def _fact(self, view: Any, node: tree.Attribute) -> Any:
        scope, fact = self.scope, node.name
        if view is UNKNOWN:
            return UNKNOWN
        if not isinstance(view, View):
            raise Problem("unknown-attribute", f'only a buffer has attributes such as "{fact}"', "remove it")
        if fact == "view" and node.operands:
            return reinterpreted(view, element_type(scope, str(self.on_host(node.operands[0]))))
        if fact == "dtype":
            return _type_name(view.element)
        if fact == "spacing":
            from pipeline.frontend.resolve.values.spacings import spacing_of_view

            return spacing_of_view(scope, view, self.place)
        if view.is_unknown:
            return UNKNOWN
        return {"shape": fold("list", *view.shape), "size": view.size, "ndim": len(view.shape)}[fact]


def _type_name(element: ElementType) -> Value:
    """The name that both a `dtype` key and, but for bool and complex numbers, a kernel understand."""
    if element is UNKNOWN:
        return UNKNOWN
    return element.dtype_name if isinstance(element, Numeric) else element.c_name


def lookup(scope: Scope, name: str) -> Any:
    match scope.names.kind_of(name):
        case "param":
            return scope.definitions[Key("param", name)]
        case "buffer":
            return view_of(scope, name)
        case None:
            if name == "device":
                raise Problem("expression-value", "device is not a value", "write device.compute_units")
            if name not in CONSTANTS:  # a type's name passes the check of names as an argument of an array function
                raise Problem("unknown-name", f'"{name}" is a type, where a value goes', f"write a cast: {name}(x)")
            return CONSTANTS[name]
    return scope.flow.variables[name]


def _device_fact(scope: Scope, fact: str, place: SpecPlace) -> Value:
    target = scope.resolution.devices.target(scope.caller.device if scope.definitions.busy else scope.flow.device)
    if target is None and scope.is_standard:
        target = Target()  # the library suits every device, so any will do for a check
    if target is None:
        scope.findings.incomplete = True
        scope.findings.leave(Problem("device-missing", f"device.{fact} needs a device", "use --build"), place)
    return UNKNOWN if target is None else getattr(target, fact)
