"""Hides from the compiler what it could not see in the kernel's own launch.

Given a constant, or a value that is the same as in another call, a compiler would fold, share or hoist a product,
and then contract it differently. So each value that can reach a float gets a zero added that only the run can tell
is one. The zero must be another expression in each call.
"""

from __future__ import annotations

from functools import cached_property

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import Proxy, value
from pipeline.ir.kernel.traversal import children, find, walk
from pipeline.ir.kernel.types import ArrayOf, Pointer, Record, Type
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.options import is_float
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_LONGEST_ARRAY = 64
_ARITHMETIC = (ir.BinaryOp, ir.UnaryOp, ir.BuiltinCall, ir.Assign)


class Opacity:
    def __init__(self, body: KernelBody) -> None:
        self._nodes = [node for node in walk(body.module) if isinstance(node, ir.Expr)]
        self._stores = [node.place for node in find(body.module, ir.Assign) if _is_global(node.place)]

    @cached_property
    def _computes(self) -> bool:
        return any(
            isinstance(node, _ARITHMETIC) and is_float(node.type) and getattr(node, "operator", None) != ""
            for node in self._nodes
        )

    @cached_property
    def _makes_floats_of_integers(self) -> bool:
        return any(
            is_float(node.type)
            and isinstance(node, ir.Convert | ir.Reinterpret | ir.BuiltinCall)
            and any(_is_changing_integer(part) for part in children(node))
            for node in self._nodes
        )

    def hidden(self, given: Proxy, zero: Proxy) -> Proxy:
        """`zero` is a uint."""
        if not self._computes:
            return given
        match given.type:
            case Pointer(target, space):
                # A load cannot move past a store that might be to the same place.
                is_pinned = space == "global" and any(place.type == target for place in self._stores)
                return given if is_pinned else self.moved(given, zero)
            case Numeric(scalar, lanes) as type if is_float(type) or self._makes_floats_of_integers:
                bits = Numeric(f"uint{8 * Numeric(scalar).itemsize}", lanes) if is_float(type) else type
                return (given.reinterpreted(bits) + zero.to(bits)).to(bits).reinterpreted(type)
            case ArrayOf(_, length) as type if length <= _LONGEST_ARRAY:
                return self._of_parts(type, [given[index] for index in range(length)], zero)
            case Record(fields=fields, is_union=False) as type:
                return self._of_parts(type, [Proxy(ir.Member(one.type, given.node, one.name)) for one in fields], zero)
            case ArrayOf() | Record():
                raise Refusal("an argument is a union, or holds a long array")
        return given

    def moved(self, pointer: Proxy, zero: Proxy) -> Proxy:
        """A pointer whose loads cannot be shared with those of another call."""
        is_typed = isinstance(pointer.type, Pointer) and isinstance(pointer.type.target, Numeric | Record)
        return pointer + zero if self._computes and is_typed else pointer

    def _of_parts(self, type: Type, parts: list[Proxy], zero: Proxy) -> Proxy:
        return Proxy(ir.Construct(type, tuple(value(self.hidden(part, zero)) for part in parts)))


def _is_global(place: ir.Expr) -> bool:
    return isinstance(place, ir.Element) and isinstance(place.base.type, Pointer) and place.base.type.space == "global"


def _is_changing_integer(node: ir.Node) -> bool:
    is_integer = isinstance(node, ir.Expr) and isinstance(node.type, Numeric) and not is_float(node.type)
    return is_integer and any(isinstance(each, ir.Load | ir.WorkItemQuery | ir.FunctionCall) for each in walk(node))
