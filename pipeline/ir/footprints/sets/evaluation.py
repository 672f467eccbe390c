"""Evaluates expressions with C's meaning. Where one is affine only piece by piece, the cell is cut into cases."""

from __future__ import annotations

import math
import operator
from typing import TypeAlias

from pipeline.ir.footprints.sets.affine import Affine
from pipeline.ir.footprints.sets.cells import Cell, Derivation, floor_quotient
from pipeline.ir.footprints.sets.integers import COMPARISONS, bits_of, limits_of
from pipeline.ir.footprints.sets.queries import answer, group_product
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import BOOL, Type

Cases: TypeAlias = list[tuple[Cell, Affine]]  # together they cover the cell, and they may overlap

OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_TESTS = (*COMPARISONS, "&&", "||")
_MOST_TURNS = 3


def cases_of(expression: ir.Expr, cell: Cell) -> Cases:
    if id(expression) in cell.values:
        return [(cell, cell.values[id(expression)])]
    cases = _congruent(expression, cell)
    if not isinstance(expression, ir.Number | ir.WorkItemQuery):
        cases = [case for part, value in cases for case in wrap(value, expression.type, part)]
    for part, value in cases:
        part.values[id(expression)] = value
    return cases


def cells_where(condition: ir.Expr, cell: Cell, truth: bool = True) -> list[Cell]:
    """They may overlap, so that a side of `||` which hangs on data does not spoil the other."""
    match condition:
        case ir.UnaryOp(_, _, operand):
            return cells_where(operand, cell, not truth)
        case ir.BinaryOp(_, "&&" | "||" as symbol, left, right):
            firsts = cells_where(left, cell, truth)
            if (symbol == "&&") == truth:
                return [part for first in firsts for part in cells_where(right, first, truth)]
            seconds = [] if cell in firsts else cells_where(right, cell, truth)
            return [cell] if cell in seconds else firsts + seconds
        case ir.BinaryOp(_, symbol, left, right) if symbol in COMPARISONS:
            differences = [(part, one.minus(other)) for part, one, other in _pairs(left, right, cell)]
        case _:
            symbol, differences = "!=", cases_of(condition, cell)
    symbol = symbol if truth else OPPOSITES[symbol]
    return [each for part, difference in differences for each in compared_with_zero(difference, symbol, part)]


def wrap(value: Affine, type: Type, cell: Cell) -> Cases:
    least, most = limits_of(type)
    first, last = value.extremes(cell.box)
    if least <= first and last <= most:
        return [(cell, value)]
    count = most - least + 1
    terms = ((symbol, (factor + count // 2) % count - count // 2) for symbol, factor in value.terms)
    if count > 2:
        value = Affine(value.constant, tuple(term for term in terms if term[1]))
    first, last = ((extreme - least) // count for extreme in cell.extremes(value))
    if first == last:
        return [(cell, value.shifted(-first * count))]
    if not cell.symbols.is_known(value):
        return [(cell, cell.unknown((least, most), key=(value, type)))]
    if last - first >= _MOST_TURNS:
        return [(cell, cell.remainder(value.shifted(-least), count).shifted(least))]
    turned = (value.shifted(-turns * count) for turns in range(first, last + 1))
    return [(part, each) for each in turned for part in cell.between(each, least, most)]


def product(left: Affine, right: Affine, cell: Cell) -> Affine:
    for one, other in ((left, right), (right, left)):
        if not other.terms:
            return one.times(other.constant)
    if special := group_product(left, right, cell):
        return special
    spans = cell.extremes(left), cell.extremes(right)
    for one, (first, last) in ((left, spans[1]), (right, spans[0])):
        if first == last:
            return one.times(first)
    corners = [a * b for a in spans[0] for b in spans[1]]
    return cell.derived(Derivation(operator.mul, *sorted([left, right])), (min(corners), max(corners)))


def _congruent(expression: ir.Expr, cell: Cell) -> Cases:
    """The value, but for a multiple of 2 ** bits. So `i + (size_t)-1` needs no cases."""
    if id(expression) in cell.values:
        return cases_of(expression, cell)
    cell.symbols.budget.spend()
    type = expression.type
    match expression:
        case ir.Number(_, value):
            return [(cell, Affine(int(value)))]
        case ir.Load(_, ir.Variable() as variable):
            if variable not in cell.variables:
                if (cases := cell.symbols.follow(variable, cell)) is not None:
                    return cases
                cell.variables[variable] = cell.unknown(limits_of(type))
            return [(cell, cell.variables[variable])]
        case ir.WorkItemQuery(_, query, ir.Number(_, axis)):
            return [(cell, answer(query, int(axis), cell))]
        case ir.Convert(_, operand) if type != BOOL:
            return (_congruent if bits_of(type) <= bits_of(operand.type) else cases_of)(operand, cell)
        case ir.Ternary(_, condition, then, otherwise):
            sides = [(part, then) for part in cells_where(condition, cell)]
            sides += [(part, otherwise) for part in cells_where(condition, cell, False)]
            return [case for part, side in sides for case in cases_of(side, part)]
        case ir.BinaryOp(_, "+" | "-" | "*" as symbol, left, right) if limits_of(type)[0] == 0:
            pairs = [(b, one, other) for a, one in _congruent(left, cell) for b, other in _congruent(right, a)]
            return [(part, _ring(symbol, one, other, part)) for part, one, other in pairs]
        case ir.BinaryOp(_, symbol, left, right) | ir.BuiltinCall(_, symbol, (left, right)) if symbol not in _TESTS:
            return [case for operands in _pairs(left, right, cell) for case in _binary(symbol, type, *operands)]
    condition = expression.operand if isinstance(expression, ir.Convert) else expression
    return [(part, Affine(int(truth))) for truth in (True, False) for part in cells_where(condition, cell, truth)]


def _pairs(left: ir.Expr, right: ir.Expr, cell: Cell) -> list[tuple[Cell, Affine, Affine]]:
    return [(part, one, other) for first, one in cases_of(left, cell) for part, other in cases_of(right, first)]


def _ring(symbol: str, left: Affine, right: Affine, cell: Cell) -> Affine:
    return product(left, right, cell) if symbol == "*" else left.plus(right, 1 if symbol == "+" else -1)


def _binary(symbol: str, type: Type, cell: Cell, left: Affine, right: Affine) -> Cases:
    if symbol in ("+", "-", "*"):
        return _unless_it_overflows(_ring(symbol, left, right, cell), type, cell)
    if symbol in ("min", "max"):
        excess = left.minus(right) if symbol == "min" else right.minus(left)
        if cell.implies(excess.times(-1)):
            return [(cell, right)]
        return [(part, left) for part in cell.where(excess)] + [
            (part, right) for part in cell.where(excess.times(-1).shifted(1))
        ]
    if symbol == "mul24":
        limits = (-(1 << 23), (1 << 23) - 1) if limits_of(type)[0] else (0, (1 << 24) - 1)
        fits = cell.is_within(left, *limits) and cell.is_within(right, *limits)
        return [(cell, product(left, right, cell) if fits else cell.unknown(limits_of(type)))]
    right = _pinned(right, cell)
    if symbol in ("/", "%"):
        return _division(symbol, type, cell, left, right)
    if symbol in _BITWISE:
        return [(cell, _bitwise(symbol, type, cell, left, right))]
    # OpenCL takes a shift's count modulo the width of the type.
    count = cell.remainder(right, bits_of(type))
    first, last = cell.extremes(count)
    power = Affine(1 << first)
    if first < last:
        power = cell.derived(Derivation(_power_of_two, count, Affine(0)), (1 << max(first, 0), 1 << min(last, 63)))
    return [(cell, product(left, power, cell) if symbol == "<<" else _floor_quotient(left, power, cell))]


def _pinned(value: Affine, cell: Cell) -> Affine:
    first, last = value.extremes(cell.box)
    return Affine(first) if first == last else value


def _power_of_two(exponent: int, _: int) -> int:
    return 1 << exponent % 64


def _unless_it_overflows(value: Affine, type: Type, cell: Cell) -> Cases:
    """Signed overflow is undefined, so there the result is any value."""
    least, most = limits_of(type)
    if cell.is_within(value, least, most):
        return [(cell, value)]
    if not cell.symbols.is_known(value):
        return [(cell, cell.unknown((least, most), key=(value, type)))]
    outside = cell.where(value.shifted(1 - least)) + cell.where(value.times(-1).shifted(most + 1))
    defined = [(part, value) for part in cell.between(value, least, most)]
    return defined + [(part, part.unknown((least, most))) for part in outside]


def _floor_quotient(dividend: Affine, divisor: Affine, cell: Cell) -> Affine:
    """By a positive divisor."""
    if not divisor.terms:
        return cell.quotient(dividend, divisor.constant)
    corners = [a // max(b, 1) for a in cell.extremes(dividend) for b in cell.extremes(divisor)]
    return cell.derived(Derivation(floor_quotient, dividend, divisor), (min(corners), max(corners)))


def _division(symbol: str, type: Type, cell: Cell, dividend: Affine, divisor: Affine) -> Cases:
    """C rounds toward zero, so each sign is a case."""
    cases = [(part, part.unknown(limits_of(type))) for part in cell.between(divisor, 0, 0)]
    for divisor_sign, sign in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        above, below = dividend.times(sign), divisor.times(divisor_sign)
        for part in cell.where(below.times(-1).shifted(1), above.times(-1).shifted(int(sign < 0))):
            if symbol == "/":
                quotient = _floor_quotient(above, below, part).times(sign * divisor_sign)
                cases += _unless_it_overflows(quotient, type, part)
            elif below.terms:
                remainder = part.derived(Derivation(_remainder, above, below), (0, max(part.extremes(above)[1], 0)))
                part.add_facts(remainder.minus(below).shifted(1))
                cases.append((part, remainder.times(sign)))
            else:
                cases.append((part, part.remainder(above, below.constant).times(sign)))
    return cases


def _remainder(dividend: int, divisor: int) -> int:
    return dividend % divisor if divisor else 0


def _bitwise(symbol: str, type: Type, cell: Cell, left: Affine, right: Affine) -> Affine:
    left, right = _pinned(left, cell), _pinned(right, cell)
    if not left.terms:
        left, right = right, left
    if not left.terms:
        return Affine(_BITWISE[symbol](left.constant, right.constant))
    if not right.terms:
        mask = right.constant % (1 << bits_of(type))
        lowest = mask & -mask
        if not (mask + lowest) & mask:  # one run of ones
            common = cell.remainder(left, mask + lowest).minus(cell.remainder(left, lowest)) if mask else Affine(0)
            return common if symbol == "&" else left.shifted(mask).plus(common, -1 if symbol == "|" else -2)
    for high, low in ((left, right), (right, left)):
        factors = math.gcd(high.constant, *(factor for _, factor in high.terms))
        if factors % 2 == 0 and cell.is_within(low, 0, (factors & -factors) - 1):  # as in `y << 8 | x`
            return Affine(0) if symbol == "&" else high.plus(low)
    tops = [most for least, most in (cell.extremes(left), cell.extremes(right)) if least >= 0]
    span = limits_of(type)
    if symbol == "&" and tops:
        span = 0, min(tops)
    elif len(tops) == 2:
        span = 0, (1 << max(tops).bit_length()) - 1
    return cell.derived(Derivation(_BITWISE[symbol], left, right), span)


def compared_with_zero(value: Affine, symbol: str, cell: Cell) -> list[Cell]:
    if symbol == "==":
        return cell.between(value, 0, 0)
    if symbol == "!=":
        return compared_with_zero(value, "<", cell) + compared_with_zero(value, ">", cell)
    return cell.where((value if "<" in symbol else value.times(-1)).shifted(int("=" not in symbol)))
