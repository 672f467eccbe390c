"""Writes kernel IR as one would write C.

    code = BlockBuilder()
    item = code.declare("item", query("global_id", ULONG).to(INT))
    with code.if_(item < size):
        code.assign(out[item], out[item] * 2)

It adds the loads, and C's widening of narrow integers. A Python number takes the type of what it meets. Any other
conversion must be written, and two types that differ raise TypeError.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import INT, VOID, AddressSpace, Pointer, Type, element_of
from pipeline.support.dtypes import Numeric

UINT, LONG, ULONG = Numeric("uint32"), Numeric("int64"), Numeric("uint64")

_NARROW = ("bool", "int8", "uint8", "int16", "uint16")
_TESTS = ("==", "!=", "<", "<=", ">", ">=", "&&", "||")


def _operator(symbol: str) -> Callable[[Proxy, Operand], Proxy]:
    return lambda left, right: binary(symbol, left, right)


def _reflected(symbol: str) -> Callable[[Proxy, Operand], Proxy]:
    return lambda right, left: binary(symbol, left, right)


class Proxy:
    """A place or a value with C's operators. `/` and `%` are C's too, and so round integers towards zero."""

    __slots__ = ("node", "type")

    def __init__(self, node: ir.Expr) -> None:
        self.node, self.type = node, node.type

    __add__, __sub__, __mul__, __truediv__, __mod__ = map(_operator, "+-*/%")
    __radd__, __rsub__, __rmul__ = map(_reflected, "+-*")
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("&", "|", "^", "<<", ">>"))
    __lt__, __le__, __gt__, __ge__, eq, ne = map(_operator, ("<", "<=", ">", ">=", "==", "!="))
    and_, or_ = map(_operator, ("&&", "||"))

    def __neg__(self) -> Proxy:
        return unary("-", self)

    def __invert__(self) -> Proxy:
        return unary("~", self)

    def __bool__(self) -> bool:
        raise TypeError("only the device knows this value: use if_, and_, or_ or choose")

    def __getitem__(self, index: Operand) -> Proxy:
        element = element_of(self.type)
        if element is None:
            raise TypeError(f"{self.type} has no elements")
        base = value(self) if isinstance(self.type, Pointer) else self.node
        return Proxy(ir.Element(element, base, value(index)))

    @property
    def numeric(self) -> Numeric:
        if not isinstance(self.type, Numeric):
            raise TypeError(f"{self.type} is not a number")
        return self.type

    def lanes(self, *lanes: int) -> Proxy:
        return Proxy(ir.Swizzle(Numeric(self.numeric.scalar, len(lanes)), self.node, lanes))

    def address(self, space: AddressSpace) -> Proxy:
        return Proxy(ir.AddressOf(Pointer(self.type, space), self.node))

    def to(self, type: Type) -> Proxy:
        """C's cast. A scalar fills a vector, and a vector is converted lane by lane."""
        if type == self.type:
            return self
        if not isinstance(type, Numeric) or type.lanes == 1:
            return Proxy(ir.Convert(type, value(self)))
        if self.numeric.lanes > 1:
            return builtin(f"convert_{type.c_name}", type, self)
        return Proxy(ir.Convert(type, value(self.to(Numeric(type.scalar)))))

    def reinterpreted(self, type: Numeric) -> Proxy:
        return self if type == self.type else Proxy(ir.Reinterpret(type, value(self)))


Operand: TypeAlias = Proxy | ir.Expr | int | float


def value(operand: Operand, type: Type = INT) -> ir.Expr:
    """The node for an operand's value. `type` is for a Python number."""
    if isinstance(operand, int | float):
        return number(operand, type).node
    node = operand.node if isinstance(operand, Proxy) else operand
    return ir.Load(node.type, node) if ir.is_place(node) else node


def number(constant: float, type: Type = INT) -> Proxy:
    """A float is rounded to the type. An integer must fit it."""
    if not isinstance(type, Numeric):
        raise TypeError(f"{type} is not a number")
    if type.lanes > 1:
        return number(constant, Numeric(type.scalar)).to(type)
    if type.scalar.startswith("float"):
        with np.errstate(over="ignore"):
            return Proxy(ir.Number(type, float(np.dtype(type.scalar).type(constant))))
    if int(np.dtype(type.scalar).type(int(constant))) != constant:
        raise TypeError(f"{constant} is no {type}")
    return Proxy(ir.Number(type, int(constant)))


def _exactly(type: Type, operand: Operand) -> ir.Expr:
    node = value(operand, type)
    if node.type is not type and node.type != type:
        raise TypeError(f"{node.type} stands where {type} is wanted: convert it")
    return node


def _widened(operand: Operand, type: Type = INT) -> ir.Expr:
    node = value(operand, type)
    is_narrow = isinstance(node.type, Numeric) and node.type.lanes == 1 and node.type.scalar in _NARROW
    return ir.Convert(INT, node) if is_narrow else node


def truth_type(type: Type) -> Numeric:
    """What a comparison of two values of `type` gives."""
    if isinstance(type, Numeric) and type.lanes > 1:
        return Numeric(f"int{8 * np.dtype(type.scalar).itemsize}", type.lanes)
    return INT


def unary(operator: str, operand: Operand) -> Proxy:
    node = _widened(operand)
    return Proxy(ir.UnaryOp(truth_type(node.type) if operator == "!" else node.type, operator, node))


def binary(operator: str, left: Operand, right: Operand) -> Proxy:
    if isinstance(left, int | float):
        left = value(left, _widened(right).type)
    first = _widened(left)
    second = _widened(right, INT if isinstance(first.type, Pointer) else first.type)
    if operator not in ("<<", ">>", "&&", "||") and not isinstance(first.type, Pointer):
        second = _exactly(first.type, second)
    return Proxy(ir.BinaryOp(truth_type(first.type) if operator in _TESTS else first.type, operator, first, second))


def choose(condition: Operand, then: Operand, otherwise: Operand) -> Proxy:
    """`condition ? then : otherwise`."""
    first = _widened(then, INT if isinstance(otherwise, int | float) else _widened(otherwise).type)
    second = _exactly(first.type, _widened(otherwise, first.type))
    return Proxy(ir.Ternary(first.type, value(condition), first, second))


def vector(type: Numeric, *parts: Operand) -> Proxy:
    return Proxy(ir.Construct(type, tuple(value(part, Numeric(type.scalar)) for part in parts)))


def builtin(name: str, result: Type, *arguments: Operand) -> Proxy:
    """A Python number among the arguments is an `int`."""
    return Proxy(ir.BuiltinCall(result, name, tuple(map(value, arguments))))


def call(function: ir.Function, *arguments: Operand) -> Proxy:
    given = tuple(_exactly(each.type, argument) for each, argument in zip(function.parameters, arguments, strict=True))
    return Proxy(ir.FunctionCall(function.result, function.name, given))


def query(name: ir.Query, size_type: Numeric, axis: Operand = 0) -> Proxy:
    """`size_type` is the device's `size_t`."""
    return Proxy(ir.WorkItemQuery(size_type, name, value(axis)))


def assignment(place: Proxy, new: Operand, operator: str = "") -> Proxy:
    """`place = new`, or `place += new`, as an expression."""
    given = _widened(new, _widened(place).type) if operator else _exactly(place.type, new)
    return Proxy(ir.Assign(place.type, place.node, given, operator))


def increment(place: Proxy) -> Proxy:
    return Proxy(ir.Increment(place.type, place.node, 1, gives_old_value=True))


class BlockBuilder:
    """Collects statements. Within a `with`, they go to the body of that branch or loop."""

    def __init__(self) -> None:
        self._statements: list[ir.Stmt] = []

    def block(self) -> ir.Block:
        return ir.Block(tuple(self._statements))

    def add(self, *statements: ir.Stmt) -> None:
        self._statements += statements

    def declare(self, name: str, initial: Operand) -> Proxy:
        node = value(initial)
        variable = ir.Variable(node.type, name)
        self._statements.append(ir.Declare(variable, node))
        return Proxy(variable)

    def reserve(self, name: str, type: Type, space: AddressSpace = "private") -> Proxy:
        """Declare a variable with no initial value."""
        variable = ir.Variable(type, name, space)
        self.add(ir.Declare(variable))
        return Proxy(variable)

    def evaluate(self, expression: Operand) -> None:
        self.add(ir.Evaluate(value(expression)))

    def assign(self, place: Proxy, new: Operand, operator: str = "") -> None:
        self.evaluate(assignment(place, new, operator))

    def barrier(self, fence: str = "CLK_LOCAL_MEM_FENCE") -> None:
        self.evaluate(ir.Barrier(VOID, ir.VendorConstant(UINT, fence)))

    def return_(self, result: Proxy | None = None) -> None:
        self.add(ir.Return(None if result is None else value(result)))

    @contextmanager
    def _nested(self, statement: Callable[[ir.Block], ir.Stmt]) -> Iterator[None]:
        outer, self._statements = self._statements, []
        yield
        body, self._statements = self.block(), outer
        self.add(statement(body))

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self._nested(lambda body: body):
            yield

    @contextmanager
    def if_(self, condition: Operand) -> Iterator[None]:
        with self._nested(lambda body: ir.If(value(condition), body)):
            yield

    @contextmanager
    def else_(self) -> Iterator[None]:
        branch = self._statements.pop()
        if not isinstance(branch, ir.If) or branch.otherwise:
            raise TypeError("else_ must follow if_")
        with self._nested(lambda body: replace(branch, otherwise=body)):
            yield

    @contextmanager
    def while_(self, condition: Operand, step: Proxy | None = None) -> Iterator[None]:
        """`for (; condition; step)`."""
        with self._nested(lambda body: ir.For((), value(condition), None if step is None else step.node, body)):
            yield

    @contextmanager
    def for_(
        self,
        name: str,
        start: Operand,
        condition: Callable[[Proxy], Proxy],
        step: Callable[[Proxy], Proxy] = increment,
        hints: tuple[str, ...] = (),
    ) -> Iterator[Proxy]:
        """Gives the loop's new variable, as it does to `condition` and `step`."""
        head = BlockBuilder()
        index = head.declare(name, start)
        with self._nested(
            lambda body: ir.For(head.block().statements, value(condition(index)), step(index).node, body, hints)
        ):
            yield index
