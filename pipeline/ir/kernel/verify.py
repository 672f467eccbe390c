"""The rules of the kernel IR. A lowering or a pass that breaks one has a bug."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children
from pipeline.ir.kernel.types import (
    BOOL,
    INT,
    VOID,
    ArrayOf,
    Handle,
    Pointer,
    Record,
    Type,
    element_of,
    is_integer,
    is_scalar,
    is_vector,
    part_types,
)
from pipeline.support.dtypes import Numeric

_COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^")
_SHIFTS = ("<<", ">>")


class MalformedIR(Exception):
    def __init__(self, node: ir.Node, rule: str) -> None:
        where = f"{node.location.file}:{node.location.line}: " if node.location else ""
        super().__init__(f"{where}{node.__class__.__name__} breaks a rule: {rule}")
        self.node = node


def verify(module: ir.Module) -> None:
    """Raises MalformedIR at the first broken rule."""
    names = {function.name for function in module.functions}
    _require(len(names) == len(module.functions), module, "functions have distinct names")
    _statements(module.variables, _Surroundings({}, visible=set(), declared=set()))
    for function in module.functions:
        verify_function(function, module)


def verify_function(function: ir.Function, module: ir.Module) -> None:
    variables = {declare.variable for declare in module.variables}
    around = _Surroundings({each.name: each for each in module.functions}, variables, set(variables), function.result)
    _require(not function.is_kernel or function.result == VOID, function, "a kernel returns nothing")
    for parameter in function.parameters:
        around.declare(parameter)
    for statement in function.body.statements:
        _statement(statement, around, may_be_local=function.is_kernel)


@dataclass(frozen=True, slots=True)
class _Surroundings:
    functions: dict[str, ir.Function]
    visible: set[ir.Variable]
    declared: set[ir.Variable]  # so far, in any block of the function
    result: Type = VOID
    may_break: bool = False
    may_continue: bool = False

    def inner(self) -> _Surroundings:
        return replace(self, visible=set(self.visible))

    def declare(self, variable: ir.Variable) -> None:
        _require(variable not in self.declared, variable, "a variable is declared once")
        self.declared.add(variable)
        self.visible.add(variable)


def _require(holds: object, node: ir.Node, rule: str) -> None:
    if not holds:
        raise MalformedIR(node, rule)


def _statements(statements: Iterable[ir.Stmt], around: _Surroundings) -> None:
    for statement in statements:
        _statement(statement, around)


def _statement(statement: ir.Stmt, around: _Surroundings, may_be_local: bool = False) -> None:
    match statement:
        case ir.Block(statements):
            _statements(statements, around.inner())
        case ir.Declare(variable, initial):
            is_placed = may_be_local or variable.space != "local"
            _require(is_placed, statement, "local memory is declared in a kernel's outermost block")
            around.declare(variable)
            _require(not initial or _value(initial, around) == variable.type, statement, "the types agree")
        case ir.Evaluate(expression):
            _value(expression, around)
        case ir.If(condition, then, otherwise):
            _condition(condition, around)
            _statements([then, otherwise or ir.Block()], around)
        case ir.For(start, condition, step, body):
            around = around.inner()
            _statements(start, around)
            if condition:
                _condition(condition, around)
            if step:
                _value(step, around)
            _statement(body, replace(around, may_break=True, may_continue=True))
        case ir.DoWhile(body, condition):
            _statement(body, replace(around, may_break=True, may_continue=True))
            _condition(condition, around)
        case ir.Switch(value, cases):
            _require(is_integer(_value(value, around)), statement, "it chooses by an integer")
            around = replace(around.inner(), may_break=True)
            for case in cases:
                _require(not case.label or _value(case.label, around) == value.type, case, "the types agree")
                _statements(case.statements, around)
        case ir.Break():
            _require(around.may_break, statement, "it is in a loop or a switch")
        case ir.Continue():
            _require(around.may_continue, statement, "it is in a loop")
        case ir.Return(value):
            given = _value(value, around) if value else VOID
            _require(given == around.result, statement, "it gives the function's type")
        case _:
            _require(isinstance(statement, ir.Opaque), statement, "a block holds statements")


def _condition(condition: ir.Expr, around: _Surroundings) -> None:
    _require(_is_testable(_value(condition, around)), condition, "a condition is a scalar or a pointer")


def _value(expression: ir.Expr, around: _Surroundings) -> Type:
    _require(not ir.is_place(expression), expression, "a place is read by a Load")
    _expression(expression, around)
    return expression.type


def _expression(expression: ir.Expr, around: _Surroundings) -> None:
    operands = [child for child in children(expression) if isinstance(child, ir.Expr)]
    match expression:
        case ir.Variable():
            _require(expression in around.visible, expression, f'"{expression.name}" is in scope')
        case ir.Load() | ir.Assign() | ir.Increment() | ir.AddressOf():
            _require(ir.is_place(expression.place), expression, "it works on a place")
            _expression(operands.pop(0), around)
        case ir.Element() | ir.Member() | ir.Swizzle() if not isinstance(expression.base.type, Pointer):
            _expression(operands.pop(0), around)
        case ir.OpaqueValue():
            raise MalformedIR(expression, "it is within an Opaque")
        case ir.FunctionCall(type, name, arguments):
            _require(name in around.functions, expression, f'the module has "{name}"')
            callee = around.functions[name]
            fits = [each.type for each in arguments] == [each.type for each in callee.parameters]
            _require(fits and type == callee.result, expression, "it fits the function's signature")
    for operand in operands:
        _value(operand, around)
    _require(_is_well_typed(expression), expression, "the types agree")


def _is_well_typed(expression: ir.Expr) -> bool:
    type = expression.type
    match expression:
        case ir.Element(_, base, index):
            return type == element_of(base.type) and is_integer(index.type)
        case ir.Member(_, ir.Expr(Record(_, fields)), name):
            return any((field.name, field.type) == (name, type) for field in fields)
        case ir.Swizzle(_, ir.Expr(Numeric(scalar, width)) as base, lanes):
            is_sound = not ir.is_place(base) or len(set(lanes)) == len(lanes)
            return is_sound and width > 1 and max(lanes) < width and type == Numeric(scalar, len(lanes))
        case ir.Member() | ir.Swizzle():
            return False
        case ir.Load(_, place) | ir.Increment(_, place):
            return type == place.type and not isinstance(type, ArrayOf)
        case ir.Assign(_, place, value, operator):
            return type == place.type and (operator in _ARITHMETIC + _SHIFTS if operator else type == value.type)
        case ir.AddressOf(_, place):
            return isinstance(type, Pointer) and type.target == place.type
        case ir.Number():
            return _is_exact(expression)
        case ir.Convert(_, operand):
            return _converts(operand.type, type)
        case ir.Reinterpret(_, operand):
            return (
                isinstance(type, Numeric)
                and isinstance(operand.type, Numeric)
                and type.itemsize == operand.type.itemsize
            )
        case ir.UnaryOp(_, "!", operand):
            return type == _truth_of(operand.type)
        case ir.UnaryOp(_, operator, operand):
            return operator in ("+", "-", "~") and type == operand.type and _is_promoted(type)
        case ir.BinaryOp(_, operator, left, right):
            return _combines(operator, left.type, right.type, type)
        case ir.Ternary(_, condition, then, otherwise):
            return type == then.type == otherwise.type and (_is_testable(condition.type) or is_vector(type))
        case ir.Construct(Numeric(scalar, width), parts):
            held = [part.type for part in parts if isinstance(part.type, Numeric) and part.type.scalar == scalar]
            return len(held) == len(parts) and sum(each.lanes for each in held) == width
        case ir.Construct(_, parts):
            given = [part.type for part in parts]
            return isinstance(type, ArrayOf | Record) and given == part_types(type)[: len(parts)]
        case ir.WorkItemQuery(_, _, axis):
            return is_integer(type) and is_integer(axis.type)
        case ir.Barrier(_, flags):
            return type == VOID and is_integer(flags.type)
    return True


def _combines(operator: str, left: Type, right: Type, result: Type) -> bool:
    if operator == ",":
        return result == right
    if operator in ("&&", "||"):
        return result == _truth_of(left) == _truth_of(right)
    if operator in _COMPARISONS:
        are_pointers = isinstance(left, Pointer) and isinstance(right, Pointer)
        return (are_pointers or (left == right and _is_promoted(left))) and result == _truth_of(left)
    if operator in _SHIFTS:
        return result == left and _is_promoted(left) and isinstance(right, Numeric)
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return operator == "-" and is_integer(result)
    if isinstance(left, Pointer):
        return operator in ("+", "-") and result == left and is_integer(right)
    return operator in _ARITHMETIC and result == left == right and _is_promoted(result)


def _converts(given: Type, wanted: Type) -> bool:
    if is_vector(wanted):
        return given == Numeric(wanted.scalar)
    if isinstance(wanted, Handle):
        return is_integer(given)
    return wanted == VOID or (_is_testable(given) and _is_testable(wanted))


def _is_testable(type: Type) -> bool:
    return is_scalar(type) or isinstance(type, Pointer)


def _is_promoted(type: Type) -> bool:
    """C widens a scalar integer to an `int` before it computes, which the IR must show."""
    return isinstance(type, Numeric) and not (is_integer(type) and type.itemsize < 4)


def _truth_of(type: Type) -> Type:
    return Numeric(f"int{8 * np.dtype(type.scalar).itemsize}", type.lanes) if is_vector(type) else INT


def _is_exact(number: ir.Number) -> bool:
    type, value = number.type, number.value
    if type == BOOL:
        return value in (0, 1)
    if is_integer(type):
        return isinstance(value, int) and np.iinfo(type.scalar).min <= value <= np.iinfo(type.scalar).max
    with np.errstate(over="ignore"):
        return is_scalar(type) and repr(float(np.dtype(type.scalar).type(value))) == repr(value)
