"""Evaluates a spec's late values, which have Python's meaning, on cells. What is not followed is an unknown."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.expr.values import Apply, Late, Value, kind_of, walk
from pipeline.ir.footprints.sets.affine import Affine
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.evaluation import OPPOSITES, Cases, compared_with_zero, product
from pipeline.support import limits

_ANY_INTEGER = (-(1 << limits.INTEGER_BITS), 1 << limits.INTEGER_BITS)


def host_cases(value: Value, cell: Cell) -> Cases:
    """The value, where it is a whole number. Equal trees stand for one number."""
    cell.symbols.budget.spend()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return [(cell, Affine(int(value)))]
    if isinstance(value, Apply) and _is_integer(value):
        if (plainer := _in_plainer_terms(value)) is not None:
            return host_cases(plainer, cell)
        if (cases := _applied(value, cell)) is not None:
            return cases
    if (symbol := symbol_of(value, cell)) in cell.box:
        return [(cell, Affine.of(symbol))]
    return [(cell, cell.unknown(_ANY_INTEGER, key=("host", value)))]


def symbol_of(value: Value, cell: Cell) -> int:
    return cell.symbols.number(("host", value))


def all_host_cases(values: Sequence[Value], cell: Cell) -> list[tuple[Cell, list[Affine]]]:
    found: list[tuple[Cell, list[Affine]]] = [(cell, [])]
    for value in values:
        found = [(part, [*earlier, each]) for whole, earlier in found for part, each in host_cases(value, whole)]
    return found


def host_cells_where(condition: Value, cell: Cell, truth: bool = True) -> list[Cell]:
    match condition:
        case Apply("not", (operand,)):
            return host_cells_where(operand, cell, not truth)
        case Apply("bool", (operand,)):
            return host_cells_where(operand, cell, truth)
        case Apply("and" | "or" as operation, operands):
            if (operation == "or") == truth:
                return [part for operand in operands for part in host_cells_where(operand, cell.copy(), truth)]
            cells = [cell]
            for operand in operands:
                cells = [part for each in cells for part in host_cells_where(operand, each, truth)]
            return cells
        case Apply(operation, (left, right)) if operation in OPPOSITES:
            if not (_is_integer(left) and _is_integer(right)):
                return [cell]
            differences = [(part, one.minus(other)) for part, (one, other) in all_host_cases((left, right), cell)]
        case _ if not isinstance(condition, Late):
            return [cell] * (bool(condition) == truth)
        case _ if _is_integer(condition) and kind_of(condition) == "int":
            operation, differences = "!=", host_cases(condition, cell)
        case _:
            return [cell]
    operation = operation if truth else OPPOSITES[operation]
    return [each for part, difference in differences for each in compared_with_zero(difference, operation, part)]


def _is_integer(value: Value) -> bool:
    if any(isinstance(each, Apply) and each.operation in ("**", "pow") for each in walk(value)):
        return False  # the exponent may be negative
    return kind_of(value) != "float" if isinstance(value, Late) else isinstance(value, int)


def _in_plainer_terms(value: Apply) -> Value:
    def of(operation: str, *operands: Value) -> Apply:
        return Apply(operation, operands)

    match value.operation, value.operands:
        case "negative", (operand,):
            return of("-", 0, operand)
        case "positive" | "int" | "floor" | "ceil" | "whole_number", (operand, *_) if _is_integer(operand):
            return operand
        case "abs", (operand,):
            return of("max", operand, of("-", 0, operand))
        case "ceil_div", (dividend, divisor):
            return of("-", 0, of("//", of("-", 0, dividend), divisor))
        case "round_up", (number, step):
            return of("*", of("ceil_div", number, step), step)
        case "<<" | ">>" as shift, (number, int(count)) if 0 <= count < 64:
            return of("*" if shift == "<<" else "//", number, 1 << count)
        case "clip", (number, least, most):
            return of("min", of("max", number, least), most)
        case "min" | "max" as extreme, (first, second, *rest):
            chosen = of("if", of("<=" if extreme == "min" else ">=", first, second), first, second)
            return of(extreme, chosen, *rest) if rest else chosen
        case "slice_length", (start, stop, 1 | None, size):
            first, last = (
                default if end is None else of("clip", of("if", of("<", end, 0), of("+", end, size), end), 0, size)
                for end, default in ((start, 0), (stop, size))
            )
            return of("max", of("-", last, first), 0)
    return None


def _applied(value: Apply, cell: Cell) -> Cases | None:
    match value.operation, value.operands:
        case "if" | "where", (test, *sides):
            parts = [
                (part, sides[not truth]) for truth in (True, False) for part in host_cells_where(test, cell, truth)
            ]
            return [case for part, side in parts for case in host_cases(side, part.copy())]
        case "+" | "-" as sign, (_, _) as operands:
            pairs = all_host_cases(operands, cell)
            return [(part, one.plus(other, 1 if sign == "+" else -1)) for part, (one, other) in pairs]
        case "*", (_, _) as operands:
            return [(part, product(one, other, part)) for part, (one, other) in all_host_cases(operands, cell)]
        case "//" | "%" as operation, (dividend, int(divisor)) if divisor > 0:
            divide = Cell.quotient if operation == "//" else Cell.remainder
            return [(part, divide(part, each, divisor)) for part, each in host_cases(dividend, cell)]
    return None
