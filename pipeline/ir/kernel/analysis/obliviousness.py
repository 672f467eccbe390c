"""Whether a kernel does the same thing whatever its buffers hold: the same branches, at the same addresses.

Addresses and branches hang on integers. So it is enough that no integer comes from memory or from a float.
"""

from __future__ import annotations

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.traversal import children
from pipeline.ir.kernel.types import ArrayOf, Handle, Pointer, Type, Void, is_integer


def is_oblivious(calls: CallGraph, name: str) -> bool:
    types = (parameter.type for parameter in calls.functions[name].parameters)
    takes_an_image = any(isinstance(type, Handle) and "image" in type.name for type in types)
    return not takes_an_image and not any(map(_follows_data, calls.nodes_reached(name)))


def _follows_data(node: ir.Node) -> bool:
    match node:
        case ir.OpaqueValue():
            return True
        case ir.Variable():
            return node.space == "global" and _steers(node.type)  # another kernel may have set it
        case ir.AddressOf(_, place):
            return isinstance(place, ir.Variable) and _steers(place.type)  # data could be written through it
        case ir.Load(type, place) | ir.Increment(type, place) | ir.Assign(type, place):
            if _steers(type) and not isinstance(place, ir.Variable):
                return True
        case ir.BuiltinCall(_, name, arguments) if not name.startswith(("vload", "vstore")):
            if any(isinstance(argument.type, Pointer) for argument in arguments):
                return True  # atomics, printf, and functions that give a second result through a pointer
        case ir.If() | ir.For() | ir.DoWhile() | ir.Ternary() if node.condition and _is_data(node.condition.type):
            return True
    if not isinstance(node, ir.Expr) or not _steers(node.type):
        return False
    if isinstance(node, ir.Element) and not ir.is_place(node):
        return True
    return any(isinstance(child, ir.Expr) and _is_data(child.type) for child in children(node))


def _steers(type: Type) -> bool:
    return isinstance(type, Pointer) or is_integer(type)


def _is_data(type: Type) -> bool:
    return not (_steers(type) or isinstance(type, ArrayOf | Void))
