"""Host values with their names resolved.

A value that is known before the run is a plain Python number, text or tuple. Anything else is a `Late`
tree, which the executor evaluates as it goes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter
from typing import Any, Literal, TypeAlias

from pipeline.diagnostics import Problem
from pipeline.expr.functions import COMPARISONS, FLOAT_FUNCTIONS, OPERATIONS, SPACINGS, TESTS, shown
from pipeline.support.dtypes import C_NAMES

Kind = Literal["bool", "int", "float"]
_KINDS: tuple[Kind, ...] = ("bool", "int", "float")


class Late:
    """A value that is not known before the run."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class HostVariable(Late):
    name: str
    kind: Kind = "int"  # of the number, or of a list's items


@dataclass(frozen=True, slots=True)
class ElementRead(Late):
    """A scalar on the device, `offset` bytes into a buffer and somewhere within the bytes `span`."""

    buffer: str
    scalar: str
    offset: Size
    span: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Apply(Late):
    operation: str
    operands: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Unknown(Late):
    """Hangs on an absent input or device, or on a mistake that is already reported."""


UNKNOWN: Any = Unknown()  # the resolver also puts it in place of a type or a shape
GLOBAL_SIZE = HostVariable("$global_size")
LOCAL_SIZE = HostVariable("$local_size")

Value: TypeAlias = Any  # a Late tree or a plain value
Size: TypeAlias = int | Late
Variables: TypeAlias = dict[str, Any]
Evaluator: TypeAlias = Callable[[Variables], Any]


def fold(operation: str, *operands: Value) -> Value:
    """The operation's result if it can be had now, or else the tree that gives it later."""
    if operation == "if" and not isinstance(operands[0], Late):
        return operands[1] if operands[0] else operands[2]
    if operation in ("and", "or"):
        while len(operands) > 1 and not isinstance(operands[0], Late):
            operands = operands[1:] if bool(operands[0]) == (operation == "and") else operands[:1]
        if len(operands) == 1:
            return operands[0]
    late = [operand for operand in operands if isinstance(operand, Late)]
    if not late:
        return _apply(operation, *operands)
    if operation == "item" and is_list(operands[0]) and not isinstance(operands[1], Late):
        return _apply("item", items_of(operands[0]), operands[1])
    if operation != "list" and any(operand is UNKNOWN for operand in late):
        return UNKNOWN
    return Apply(operation, operands)


def is_list(value: Value) -> bool:
    return isinstance(value, tuple) or (isinstance(value, Apply) and value.operation == "list")


def items_of(value: Value) -> tuple[Value, ...]:
    """The items of a list whose length is known."""
    return value if isinstance(value, tuple) else value.operands


def add(left: Size, right: Size) -> Size:
    return right if left == 0 else left if right == 0 else _size(fold("+", left, right))


def multiply(left: Size, right: Size) -> Size:
    if left == 0 or right == 0:
        return 0
    return right if left == 1 else left if right == 1 else _size(fold("*", left, right))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    return reduce(multiply, sizes, total)


def ceil_div(value: Size, divisor: int) -> Size:
    return value if divisor == 1 else _size(fold("ceil_div", value, divisor))


def _size(value: Size) -> Size:
    return value


def upper_bound(size: Size) -> int | None:
    """The most that an array's size can be during the run, if its form shows that."""
    match size:
        case int():
            return size
        case Apply("slice_length", (*_, whole)) | Apply("fitted", (_, whole)) | Apply("not_empty", (whole, _)):
            return upper_bound(whole)
        case Apply("broadcast" | "+" | "*" as operation, operands):
            bounds = list(map(upper_bound, operands))
            return None if None in bounds else int(fold("max" if operation == "broadcast" else operation, *bounds))
    return None


def both(first: Value, second: Value) -> Value:
    """Two conditions as one."""
    return first if second is True else fold("and", first, second)


def walk(value: Value) -> Iterator[Late]:
    """Every late part of a value, itself first."""
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, Late):
            yield part
            if isinstance(part, Apply):
                pending += part.operands
            elif isinstance(part, ElementRead):
                pending.append(part.offset)


def substitute(value: Value, variables: Mapping[str, Value]) -> Value:
    """The value with some variables filled in, folded as far as it goes."""
    if isinstance(value, HostVariable):
        return variables.get(value.name, value)
    if not isinstance(value, Apply):
        if isinstance(value, ElementRead):
            return ElementRead(value.buffer, value.scalar, substitute(value.offset, variables), value.span)
        return value
    if value.operation not in ("if", "and", "or"):
        return fold(value.operation, *[substitute(operand, variables) for operand in value.operands])
    first, *others = value.operands
    test = substitute(first, variables)
    if isinstance(test, Late):
        return Apply(value.operation, (test, *others))
    return substitute(fold(value.operation, test, *others), variables)


def widest(kinds: Iterable[Kind]) -> Kind:
    return max(kinds, key=_KINDS.index, default="int")


def kind_of(value: Value) -> Kind:
    """Whether a value will be a bool, an int or a float. Where that varies, the widest of them."""
    if isinstance(value, HostVariable):
        return value.kind
    if isinstance(value, ElementRead):
        return _kind_of_scalar(value.scalar)
    if isinstance(value, tuple):
        return widest(kind_of(item) for item in value)
    if not isinstance(value, Apply):
        return "bool" if isinstance(value, bool) else "float" if isinstance(value, float | complex) else "int"
    operation, operands = value.operation, value.operands
    if operation in C_NAMES:
        return _kind_of_scalar(operation)
    if operation in (*COMPARISONS, "in", "not in", "not", *TESTS, "any", "all"):
        return "bool"
    if operation in (*FLOAT_FUNCTIONS, *SPACINGS, "/", "float", "mean", "real", "imag"):
        return "float"
    if operation in ("floor", "ceil", "int", "range", "length", "whole_number") or (
        operation == "round" and len(operands) == 1
    ):
        return "int"
    if operation in ("item", "items"):
        return kind_of(operands[0])
    if operation in ("**", "pow") and _may_be_negative(operands[1]):
        return "float"
    kind = widest(kind_of(operand) for operand in (operands[1:] if operation in ("if", "where") else operands))
    keeps_bool = operation in ("if", "where", "and", "or", "min", "max", "minimum", "maximum", "list", "&", "|", "^")
    return "int" if kind == "bool" and not keeps_bool else kind


def is_complex(value: Value) -> bool:
    """Only array statements have such host values. Their kind is "float"."""
    if isinstance(value, Apply):
        gives_real = value.operation in (*COMPARISONS, "not", "abs", "real", "imag")
        return not gives_real and any(map(is_complex, value.operands))
    return any(map(is_complex, value)) if isinstance(value, tuple) else isinstance(value, complex)


def _may_be_negative(exponent: Value) -> bool:
    if isinstance(exponent, Apply):
        return exponent.operation == "negative"
    return isinstance(exponent, int) and exponent < 0


def _kind_of_scalar(scalar: str) -> Kind:
    return "bool" if scalar == "bool" else "float" if scalar.startswith(("float", "complex")) else "int"


def evaluator(value: Value, read: Callable[[ElementRead, int], Any] | None = None) -> Evaluator:
    """A function of the variables that gives the value. `read` fetches an element at a byte offset."""
    if isinstance(value, HostVariable):
        return itemgetter(value.name)
    if isinstance(value, ElementRead):
        assert read is not None, "only a let step reads elements"
        offset = evaluator(value.offset, read)
        return lambda variables: read(value, offset(variables))
    if not isinstance(value, Apply):
        return lambda variables: value
    operation = value.operation
    operands = [evaluator(operand, read) for operand in value.operands]
    if operation == "if":
        test, yes, no = operands
        return lambda variables: yes(variables) if test(variables) else no(variables)
    if operation == "and":
        return reduce(lambda left, right: lambda variables: left(variables) and right(variables), operands)
    if operation == "or":
        return reduce(lambda left, right: lambda variables: left(variables) or right(variables), operands)
    return lambda variables: _apply(operation, *[operand(variables) for operand in operands])


def _apply(operation: str, *operands: Any) -> Any:
    try:
        return OPERATIONS[operation](*operands)
    except (ArithmeticError, ValueError, TypeError, IndexError) as error:
        cause = str(error.args[-1]).replace("tuple", "list") if error.args else type(error).__name__
        raise Problem(
            "expression-value",
            f"cannot work out {_written(operation, [shown(operand) for operand in operands])}: {cause}",
            "change the expression, or guard it with x if c else y",
        ) from None


def describe(value: Value) -> str:
    """A value as a user might have written it."""
    if isinstance(value, HostVariable):
        return value.name.lstrip("$")
    if isinstance(value, ElementRead):
        return f"{value.buffer}[...]"
    if not isinstance(value, Apply):
        return shown(value)
    return _written(value.operation, [describe(operand) for operand in value.operands], nested=True)


def _written(operation: str, operands: list[str], nested: bool = False) -> str:
    if operation == "item":
        return f"{operands[0]}[{operands[1]}]"
    if operation == "listed":
        return operands[0]
    if operation == "list":
        return f"[{', '.join(operands)}]"
    if len(operands) > 1 and (not operation[0].isalpha() or operation in ("and", "or")):
        text = f" {operation} ".join(operands)
        return f"({text})" if nested else text
    return f"{operation}({', '.join(operands)})"
