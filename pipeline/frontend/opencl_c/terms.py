"""Builds the terms of a footprint, simplifying as it goes."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.frontend.opencl_c.tree import CType
from pipeline.ir.effects import Term

UNKNOWN = Term("unknown")
UNBOUNDED = CType("integer", 0, signed=True)
LONG = CType("integer", 8, signed=True)

_TESTS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")
_USEFUL_WHEN_PARTLY_KNOWN = ("&&", "||", "?:")
_MOST_WEIGHT = 160
# The launch does not fix these leaves. They count only where they add up to a global id or size.
_GROUP_QUERIES = ("get_group_id", "get_local_id", "get_local_size", "get_num_groups")


def constant(value: int) -> Term:
    return Term("constant", value=value)


def argument(name: str, type: CType) -> Term:
    return Term("argument", bits=8 * type.size, signed=type.signed, name=name)


def operation(operator: str, type: CType, *operands: Term) -> Term:
    """`operator` on operands that C's conversions have already been applied to."""
    if operator not in _USEFUL_WHEN_PARTLY_KNOWN and UNKNOWN in operands:
        return UNKNOWN
    weight = 1 + sum(operand.weight for operand in operands)
    if weight > _MOST_WEIGHT:
        return UNKNOWN
    bits = 0 if operator in _TESTS else 8 * type.size
    return Term(operator, operands, bits, type.signed, weight=weight)


def converted(term: Term, type: CType) -> Term:
    if type.category not in ("integer", "bool"):
        return UNKNOWN
    if term.operator in _TESTS:
        return term
    if type.category == "bool":
        return operation("!=", UNBOUNDED, term, constant(0))
    bits = 8 * type.size
    if term.operator == "constant":
        lowest = -(1 << (bits - 1)) if type.signed else 0
        return constant((term.value - lowest) % (1 << bits) + lowest)
    is_same = (term.bits, term.signed) == (bits, type.signed)
    is_wider = 0 < term.bits < bits and (type.signed or not term.signed)
    return term if is_same or is_wider else operation("convert", type, term)


def fitting(term: Term, bits: int, signed: bool) -> Term:
    return operation("fit", CType("integer", bits // 8, signed), term)


def chosen(condition: Term, then: Term, otherwise: Term) -> Term:
    if then == otherwise:
        return then
    return UNKNOWN if condition == UNKNOWN else operation("?:", UNBOUNDED, condition, then, otherwise)


def advanced(offset: Term, count: Term, stride: int) -> Term:
    """`offset + count * stride`, with no bound."""
    if stride == 0:
        return UNKNOWN
    distance = count if stride == 1 else operation("*", UNBOUNDED, count, constant(stride))
    return distance if offset == constant(0) else operation("+", UNBOUNDED, offset, distance)


def leaves(term: Term) -> Iterator[Term]:
    if not term.operands:
        yield term
    for operand in term.operands:
        yield from leaves(operand)


def depends_on_groups(term: Term) -> bool:
    return any(leaf.operator in _GROUP_QUERIES for leaf in leaves(term))


class Queries:
    """The work-item functions, and the sums and products of them that a launch fixes."""

    def __init__(self, required_local: tuple[int, int, int] | None) -> None:
        self._required_local = required_local

    def answer(self, function: str, dimension: Term) -> Term:
        if dimension.operator != "constant" or dimension.value not in (0, 1, 2):
            return UNKNOWN
        if function == "get_local_size" and self._required_local:
            return constant(self._required_local[dimension.value])
        if function in _GROUP_QUERIES:
            return Term(function, value=dimension.value)
        leaf = {"get_global_id": "axis", "get_global_size": "size", "get_global_offset": "offset"}.get(function)
        return Term(leaf, value=dimension.value) if leaf else UNKNOWN

    def arithmetic(self, operator: str, type: CType, left: Term, right: Term) -> Term:
        for first, second in ((_bare(left), _bare(right)), (_bare(right), _bare(left))):
            axis = first.value
            if operator == "*" and first.operator == "get_num_groups" and second == self._local_size(axis):
                return _if_it_fits_int(Term("size", value=axis), type)
            if operator == "+" and first.operator == "get_local_id" and self._is_group_start(second, axis):
                position = operation("-", UNBOUNDED, Term("axis", value=axis), Term("offset", value=axis))
                return _if_it_fits_int(position, type)
        return operation(operator, type, left, right)

    def _local_size(self, axis: int) -> Term:
        return self.answer("get_local_size", constant(axis))

    def _is_group_start(self, term: Term, axis: int) -> bool:
        factors = {Term("get_group_id", value=axis), self._local_size(axis)}
        return term.operator == "*" and set(map(_bare, term.operands)) == factors


def _bare(term: Term) -> Term:
    """`term` without the conversions that leave alone whatever fits an `int`."""
    while term.operator == "convert" and term.bits >= 32:
        term = term.operands[0]
    return term


def _if_it_fits_int(term: Term, type: CType) -> Term:
    return converted(fitting(term, 32, signed=True), type)
