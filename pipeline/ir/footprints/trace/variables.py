"""Questions about how code uses its variables, and about the sizes of their types."""

from __future__ import annotations

from collections import Counter

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, walk
from pipeline.ir.kernel.types import ArrayOf, Handle, Pointer, Record, Type, Void
from pipeline.support.dtypes import Numeric

_ATOMIC_SIZES = {f"atomic_{name}": 4 for name in ("int", "uint", "float", "flag")}
_ATOMIC_SIZES |= {f"atomic_{name}": 8 for name in ("long", "ulong", "double")}


def variable_of(place: ir.Expr) -> ir.Variable | None:
    """The variable that a place is, or is a part of."""
    while isinstance(place, ir.Element | ir.Member | ir.Swizzle) and not isinstance(place.base.type, Pointer):
        place = place.base
    return place if isinstance(place, ir.Variable) else None


def escaping(code: ir.Node) -> set[ir.Variable | None]:
    """The variables that may change other than by an assignment that names them."""
    found = set()
    for node in walk(code):
        if isinstance(node, ir.AddressOf):
            found.add(variable_of(node.place))
        elif isinstance(node, ir.OpaqueValue):
            loaded = Counter(variable_of(load.place) for load in find(node, ir.Load))
            found.update(Counter[ir.Variable | None](find(node, ir.Variable)) - loaded)
    return found


def assigned_in(*code: ir.Node | None) -> dict[ir.Variable, bool]:
    """Each with whether it is only ever moved from where it was, as `p += n` moves a pointer."""
    assigned: dict[ir.Variable, bool] = {}
    for node in (node for root in code if root for node in walk(root)):
        if isinstance(node, ir.Assign | ir.Increment) and (variable := variable_of(node.place)):
            match node:
                case ir.Assign(_, _, ir.BinaryOp(_, "+" | "-", ir.Load(_, source)), ""):
                    is_moved = source is variable
                case _:
                    is_moved = isinstance(node, ir.Increment) or bool(node.operator)
            assigned[variable] = is_moved and assigned.get(variable, True)
    return assigned


def flows_as_shown(opaque: ir.Opaque) -> bool:
    """Whether control passes through its parts as it would through any statements."""
    for node in walk(opaque):
        match node:
            case ir.Opaque(_, parts, jumps) if jumps or not parts:
                return False
            case ir.BuiltinCall(_, "__builtin_trap" | "__builtin_unreachable") | ir.OpaqueValue(runs_unseen_code=True):
                return False
            case ir.OpaqueValue() if any(isinstance(each, ir.Return | ir.Break | ir.Continue) for each in walk(node)):
                return False
    return True


def size_of(type: Type) -> int | None:
    match type:
        case Numeric():
            return type.itemsize
        case ArrayOf(element, length):
            return None if (size := size_of(element)) is None else size * length
        case Record():
            return type.size
        case Handle(name):
            return _ATOMIC_SIZES.get(name)
    return 1 if isinstance(type, Void) else 8


def is_padded(type: Type) -> bool:
    """Whether a store of the type may leave some of its bytes alone."""
    match type:
        case Numeric():
            return type.lanes == 3
        case ArrayOf(element):
            return is_padded(element)
        case Record(_, fields, size):
            has_gaps = type.is_union or sum(size_of(field.type) or 0 for field in fields) != size
            return has_gaps or any(is_padded(field.type) for field in fields)
    return False
