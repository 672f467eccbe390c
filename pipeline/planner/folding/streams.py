"""Finds the elements that a kernel's loop may load several passes early, with no change to any result.

Writing out passes must not let a compiler share, hoist or contract a product in a new way. So the loop is straight
code whose length the compiler cannot know, it touches one element of each buffer, and it only accumulates.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children, find, rewrite, walk
from pipeline.ir.kernel.types import VOID, Pointer
from pipeline.planner.linking.options import is_float
from pipeline.support.dtypes import Numeric

_COUNTERS = tuple(map(Numeric, ("int32", "uint32", "int64", "uint64")))
_ENDS_NO_PRODUCT = ("fma", "fmax", "fmin", "max", "min")


@dataclass(frozen=True)
class Streams:
    """The loop is `for (...; tested < bound; counter += stride) statements`, where `tested` converts the counter."""

    counter: ir.Variable
    tested: ir.Expr
    bound: ir.Expr
    stride: int
    statements: tuple[ir.Stmt, ...]
    read: tuple[ir.Element, ...]  # of buffers that the loop does not write
    updated: tuple[ir.Element, ...]  # each is all that a pass touches of its buffer


class StreamFinder:
    """For the loops of one kernel. `buffers` names the buffer of each parameter that points to global memory."""

    def __init__(self, kernel: ir.Function, buffers: Mapping[ir.Variable, str]) -> None:
        self._buffers, self._parameters = buffers, set(kernel.parameters)
        self._escaped = {_holder(node.place) for node in find(kernel, ir.AddressOf)}
        self._changed = _changed(kernel) | self._escaped
        self._values: dict[ir.Variable | None, list[ir.Expr]] = defaultdict(list)
        for node in walk(kernel):
            if isinstance(node, ir.Declare) and node.initial:
                self._values[node.variable].append(node.initial)
            elif isinstance(node, ir.Assign):
                self._values[_holder(node.place)].append(node.value)

    def streams(self, loop: ir.For) -> Streams | None:
        counted = _counted(loop)
        if not counted or loop.hints or not all(map(_is_straight, loop.body.statements)):
            return None
        counter, start, tested, bound, stride = counted
        own = {declare.variable for declare in find(loop.body, ir.Declare)}
        changing = _changed(loop.body) | own | self._escaped
        if counter in changing or counter.volatile or not _is_steady(bound, changing | {counter}):
            return None
        if self._sources(bound) <= self._sources(start):
            return None
        statements = tuple(self._with_indices_written_out(loop.body, counter, changing))
        code = ir.Block(statements)
        elements = set(_in_memory(code))
        buffers = {self._buffer_of(element.base) for element in elements} - {None}
        moving = {each for each in elements if _degree(each.index, counter, changing) == 1}
        if len(buffers) < len(elements) or counter in _beside_indices(code):
            return None
        if not all(_is_steady(each.base, changing | {counter}) for each in elements):
            return None
        read, updated, carried = [], [], []
        for statement in statements:
            others = ir.Block(tuple(other for other in statements if other is not statement))
            alone = moving.difference(_in_memory(others))
            stores = [store for store in _stores(statement) if _holder(store.place) not in own]
            stored = {element for store in stores for element in _in_memory(store.place)}
            for element in dict.fromkeys(_in_memory(statement)):
                if element in alone - stored and isinstance(element.type, Numeric):
                    read.append(element)
            match statement:
                case ir.Evaluate(ir.Assign(Numeric(), ir.Element() as place, new, operator)) if (
                    place in alone and len(stores) == 1
                ):
                    updated += [place] if operator or place in _in_memory(new) else []
                case _:
                    carried += stores
        if not (read or updated) or not all(_only_accumulates(store, code) for store in carried):
            return None
        return Streams(counter, tested, bound, stride, statements, tuple(read), tuple(updated))

    def _with_indices_written_out(
        self, body: ir.Block, counter: ir.Variable, changing: set[ir.Variable | None]
    ) -> Iterator[ir.Stmt]:
        """`int at = i * n + k;` gives way to its value."""
        known: dict[ir.Node, ir.Expr] = {}
        for written in body.statements:
            statement = rewrite(written, lambda node: known.get(node.place) if isinstance(node, ir.Load) else None)
            match statement:
                case ir.Declare(variable, ir.Expr() as initial) if (
                    variable not in self._changed and _degree(initial, counter, changing) is not None
                ):
                    known[variable] = initial
                case _:
                    yield statement

    def _buffer_of(self, pointer: ir.Expr) -> str | None:
        match pointer:
            case ir.Expr(Pointer(volatile=True)):
                return None
            case ir.Load(_, ir.Variable() as variable) if variable not in self._changed:
                initial = self._values.get(variable)
                is_plain = initial and variable not in find(initial[0], ir.Variable)
                return self._buffer_of(initial[0]) if initial and is_plain else self._buffers.get(variable)
            case ir.Convert(_, ir.Expr(Pointer()) as inner) | ir.BinaryOp(_, "+" | "-", ir.Expr(Pointer()) as inner):
                return self._buffer_of(inner)
        return None

    def _sources(self, expression: ir.Expr) -> set[ir.Node]:
        """The parameters and ids that a value may come from."""
        seen: set[ir.Node] = set()
        pending = [expression]
        while pending:
            for node in walk(pending.pop()):
                if isinstance(node, ir.Variable | ir.WorkItemQuery) and node not in seen:
                    seen.add(node)
                    pending += self._values.get(node, ()) if isinstance(node, ir.Variable) else ()
        return {node for node in seen if isinstance(node, ir.WorkItemQuery) or node in self._parameters}


def _counted(loop: ir.For) -> tuple[ir.Variable, ir.Expr, ir.Expr, ir.Expr, int] | None:
    match loop.start, loop.condition:
        case (
            (ir.Declare(counter, ir.Expr() as start) | ir.Evaluate(ir.Assign(_, ir.Variable() as counter, start, "")),),
            ir.BinaryOp(_, "<" | "<=", tested, bound),
        ) if isinstance(counter, ir.Variable) and counter.type in _COUNTERS and tested.type in _COUNTERS:
            loaded = ir.Load(counter.type, counter)
            if tested != loaded and (tested != ir.Convert(tested.type, loaded) or _size(tested) < _size(counter)):
                return None
            match loop.step:
                case ir.Increment(_, stepped, 1) if stepped is counter:
                    return counter, start, tested, bound, 1
                case ir.Assign(_, stepped, ir.Number(_, int(stride)), "+") if stepped is counter and 0 < stride < 4096:
                    return counter, start, tested, bound, stride
    return None


def _size(number: ir.Expr) -> int:
    assert isinstance(number.type, Numeric)
    return number.type.itemsize


def _is_straight(statement: ir.Stmt) -> bool:
    """It always runs whole, and touches memory only by plain loads and stores."""
    for node in walk(statement):
        match node:
            case ir.BuiltinCall(type, _, arguments):
                if type == VOID or not all(isinstance(each.type, Numeric) for each in arguments):
                    return False
            case ir.FunctionCall() | ir.Barrier() | ir.AddressOf() | ir.Ternary() | ir.BinaryOp(_, "&&" | "||"):
                return False
    return isinstance(statement, ir.Declare | ir.Evaluate)


def _stores(code: ir.Node) -> list[ir.Assign | ir.Increment]:
    return [node for node in walk(code) if isinstance(node, ir.Assign | ir.Increment)]


def _holder(place: ir.Expr) -> ir.Variable | None:
    """The variable that a place is a part of. None if it is behind a pointer."""
    while isinstance(place, ir.Element | ir.Member | ir.Swizzle):
        place = place.base
    return place if isinstance(place, ir.Variable) else None


def _changed(code: ir.Node) -> set[ir.Variable | None]:
    return {_holder(store.place) for store in _stores(code)}


def _in_memory(code: ir.Node) -> list[ir.Element]:
    return [element for element in find(code, ir.Element) if isinstance(element.base.type, Pointer)]


def _beside_indices(code: ir.Node) -> Iterator[ir.Node]:
    yield code
    if not (isinstance(code, ir.Element) and isinstance(code.base.type, Pointer)):
        for child in children(code):
            yield from _beside_indices(child)


def _is_steady(expression: ir.Node, changing: set[ir.Variable | None]) -> bool:
    """It has the same value on every pass, and working it out does nothing."""
    match expression:
        case ir.Load(_, ir.Variable(_, _, "private", _, False) as variable):
            return variable not in changing
        case ir.Number() | ir.Convert() | ir.UnaryOp() | ir.BinaryOp() | ir.WorkItemQuery() | ir.BuiltinCall(_, "min"):
            return all(_is_steady(part, changing) for part in children(expression))
    return False


def _degree(index: ir.Expr, counter: ir.Variable, changing: set[ir.Variable | None]) -> int | None:
    """1 if it is `a * counter + b` modulo 2^32, 0 if it is steady, and otherwise None."""
    if index.type not in _COUNTERS:
        return None
    if _is_steady(index, changing | {counter}):
        return 0
    match index:
        case ir.Load(_, place) if place is counter:
            return 1
        case ir.Convert(_, operand):
            return _degree(operand, counter, changing)
        case ir.BinaryOp(_, "+" | "-" | "*" as operator, left, right):
            degrees = _degree(left, counter, changing), _degree(right, counter, changing)
            return None if None in degrees or (operator == "*" and degrees == (1, 1)) else 1
    return None


def _only_accumulates(store: ir.Assign | ir.Increment, code: ir.Block) -> bool:
    """Nothing else in the loop uses what it stores, and that is no product."""
    whole = _holder(store.place) or next(iter(_in_memory(store.place)), None)
    if sum(node == whole for node in walk(code)) > sum(node == whole for node in walk(store)):
        return False
    match store:
        case ir.Assign(_, _, _, "+" | "-") | ir.Assign(_, _, ir.BinaryOp(_, "+" | "-"), ""):
            return True
        case ir.Assign(_, _, ir.BuiltinCall(_, name), ""):
            return name in _ENDS_NO_PRODUCT
    return isinstance(store.type, Numeric) and not is_float(store.type)
