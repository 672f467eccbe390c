"""Whether a kernel only reworks what a buffer holds, as by scaling it, and never adds anything to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from typing import TypeAlias

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, reachable, walk
from pipeline.ir.kernel.types import Pointer

# What holds a value: a variable, the result of the function of that name, or all `local` memory together.
_Holder: TypeAlias = ir.Variable | str
_LOCAL = "local memory"
_OF_THE_FIRST = ("pow", "powr", "pown", "native_powr", "clamp", "fmod", "ldexp")


def reworking_read(module: ir.Module, kernel: str, names: Set[str]) -> ir.Expr | None:
    """The first read through these parameters, if every value stored through them is made from what they held."""
    module = reachable(module, kernel)
    parameters = next(function for function in module.functions if function.name == kernel).parameters
    flow = _ValueFlow(module, parameters, {each for each in parameters if each.name in names})
    try:
        return flow.first_read() if flow.only_reworks() else None
    except RecursionError:
        return None


class _ValueFlow:
    """Takes no heed of the order of statements."""

    def __init__(self, module: ir.Module, parameters: tuple[ir.Variable, ...], buffer: set[ir.Variable]) -> None:
        self._nodes, self._parameters, self._buffer = list(walk(module)), parameters, buffer
        self._given: dict[_Holder, list[ir.Expr | None]] = defaultdict(list)  # None: a value from elsewhere
        self._stores: list[tuple[ir.Expr, ir.Expr | None]] = []  # through pointers
        functions = {function.name: function for function in module.functions}
        for parameter in parameters:
            self._given[parameter].append(None)
        for function in module.functions:
            self._given[function.name] += [each.value for each in find(function, ir.Return)]
        for node in self._nodes:
            match node:
                case ir.Declare(variable, ir.Expr() as initial):
                    self._given[variable].append(initial)
                case ir.Assign(type, place, value, operator):
                    self._assign(place, ir.BinaryOp(type, operator, ir.Load(type, place), value) if operator else value)
                case ir.Increment(_, place):
                    self._assign(place, None)
                case ir.FunctionCall(_, name, arguments):
                    for parameter, argument in zip(functions[name].parameters, arguments, strict=True):
                        self._given[parameter].append(argument)
                case ir.AddressOf(_, place) if isinstance(holder := _holder(place), ir.Variable):
                    self._given[holder].append(None)
                case ir.BuiltinCall(_, _, arguments):
                    for argument in arguments:
                        if isinstance(argument.type, Pointer) and not argument.type.const:
                            self._assign(ir.Element(argument.type.target, argument, argument), None)
        self._reworked = {holder for holder, values in self._given.items() if values}

    def only_reworks(self) -> bool:
        if any(map(_hides_pointers, self._nodes)):
            return False
        while others := {each for each in self._reworked if not all(map(self._is_reworked, self._given[each]))}:
            self._reworked -= others
        values = [value for place, value in self._stores if self._targets(place) & self._buffer]
        return bool(values) and all(map(self._is_reworked, values))

    def first_read(self) -> ir.Expr | None:
        for node in self._nodes:
            is_read = isinstance(node, ir.Load) or (isinstance(node, ir.Assign) and node.operator)
            if is_read and isinstance(node, ir.Load | ir.Assign) and self._is_in_buffer(node.place):
                return node
        return None

    def _assign(self, place: ir.Expr, value: ir.Expr | None) -> None:
        if holder := _holder(place):
            self._given[holder].append(value)
        else:
            self._stores.append((place, value))

    def _targets(self, place: ir.Expr) -> set[ir.Variable]:
        """The kernel's parameters that a place may be reached through."""
        seen: set[_Holder] = set()
        pending: list[ir.Node | None] = [place]
        while pending:
            match node := pending.pop():
                case ir.Variable() | ir.FunctionCall():
                    if (holder := node if isinstance(node, ir.Variable) else node.name) not in seen:
                        seen.add(holder)
                        pending += self._given.get(holder, ())
                case ir.Ternary(_, _, then, otherwise):
                    pending += [then, otherwise]
                case ir.BinaryOp(_, ",", _, inner):
                    pending.append(inner)
                case ir.Expr():  # the pointer is the first operand of any other
                    pending += [field for field in node.fields() if isinstance(field, ir.Expr)][:1]
        return {parameter for parameter in self._parameters if parameter in seen}

    def _is_in_buffer(self, place: ir.Expr) -> bool:
        return _holder(place) is None and set() < self._targets(place) <= self._buffer

    def _is_reworked(self, value: ir.Expr | None) -> bool:
        match value:
            case ir.Load(_, place):
                return _holder(place) in self._reworked or self._is_in_buffer(place)
            case ir.FunctionCall(_, name):
                return name in self._reworked
            case ir.Convert(_, inner) | ir.Swizzle(_, inner) | ir.UnaryOp(_, "-" | "+", inner):
                return self._is_reworked(inner)
            case ir.BinaryOp(_, "*" | "/", left, right):
                return self._is_reworked(left) or self._is_reworked(right)
            case ir.BinaryOp(_, "%" | "<<" | ">>", left):
                return self._is_reworked(left)
            case ir.BinaryOp(_, "+" | "-", left, right) | ir.Ternary(_, _, left, right):
                return self._is_reworked(left) and self._is_reworked(right)
            case ir.BuiltinCall(_, name, parts) if parts:
                return all(map(self._is_reworked, parts[:1] if name in _OF_THE_FIRST else parts))
            case ir.Construct(_, parts):
                return all(map(self._is_reworked, parts))
        return False


def _holder(place: ir.Expr) -> _Holder | None:
    while isinstance(place, ir.Element | ir.Member | ir.Swizzle):
        if isinstance(place.base.type, Pointer):
            return _LOCAL if place.base.type.space == "local" else None
        place = place.base
    if not isinstance(place, ir.Variable):
        return None
    return _LOCAL if place.space == "local" else place


def _hides_pointers(node: ir.Node) -> bool:
    match node:
        case ir.Opaque() | ir.Expr(Pointer(Pointer()) | Pointer(space="generic")):
            return True
        case ir.Convert(type, operand):
            return isinstance(type, Pointer) != isinstance(operand.type, Pointer)
        case ir.Member(Pointer()) | ir.Element(Pointer()):
            return True
    return False
