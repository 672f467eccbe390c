"""Finds floating-point negations whose value may still be needed after a barrier."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import VECTORS, scalar_name
from pipeline.frontend.opencl_c.library import Cursor, kind_of
from pipeline.frontend.opencl_c.options import options_of
from pipeline.frontend.opencl_c.parse import ParseFailure, parse
from pipeline.frontend.opencl_c.signatures import is_kernel
from pipeline.ir.kernels import Negations, Source

_BARRIER = re.compile(r"barrier$|work_group_|wait_group_events$")
_LOOPS = (CursorKind.FOR_STMT.value, CursorKind.WHILE_STMT.value, CursorKind.DO_STMT.value)
_BINARY = (CursorKind.BINARY_OPERATOR.value, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR.value)
_SUBTRACTIONS = ("-", "-=")
_SCALINGS = ("*", "/", "*=", "/=")


@dataclass
class _Stretch:
    """What a piece of code does. Each dictionary has the first cursor of each kind of negation."""

    has_barrier: bool = False
    has_jump: bool = False
    anywhere: dict[str, Cursor] = field(default_factory=dict)
    before_barrier: dict[str, Cursor] = field(default_factory=dict)

    def append(self, later: _Stretch) -> None:
        self.before_barrier = later.before_barrier | (self.anywhere if later.has_barrier else {}) | self.before_barrier
        self.anywhere = later.anywhere | self.anywhere
        self.has_barrier |= later.has_barrier
        self.has_jump |= later.has_jump


def negations_before_barriers(source: Source, extensions: frozenset[str]) -> Negations:
    try:
        unit = parse(source.text, options_of(source), extensions, [])
        found: dict[str, Cursor] = {}
        functions: dict[int, _Stretch] = {}
        for cursor in unit.cursor.get_children():
            if kind_of(cursor) == CursorKind.FUNCTION_DECL.value and is_kernel(cursor):
                found = _function(cursor, functions).before_barrier | found
    except (ParseFailure, RecursionError):
        return Negations(subtracts=True)
    written = found.get("negation")
    return Negations(bool(found), None if written is None else library.presumed(written.location))


def _function(declaration: Cursor, functions: dict[int, _Stretch]) -> _Stretch:
    key = library.identity(declaration.canonical)
    if key not in functions:
        functions[key] = _Stretch(has_barrier=_BARRIER.match(declaration.spelling) is not None)
        if (definition := declaration.get_definition()) is not None:
            functions[key] = body = _stretch(definition, functions)
            if body.has_jump:  # a goto may make a loop
                body.append(body)
    return functions[key]


def _stretch(cursor: Cursor, functions: dict[int, _Stretch]) -> _Stretch:
    kind = kind_of(cursor)
    whole = _Stretch(has_jump=kind == CursorKind.GOTO_STMT.value)
    for child in cursor.get_children():
        whole.append(_stretch(child, functions))
    if kind == CursorKind.CALL_EXPR.value and cursor.referenced is not None:
        whole.append(_function(cursor.referenced, functions))
    elif kind in _LOOPS:
        whole.append(whole)
    elif negation := _negation(cursor):
        whole.anywhere.setdefault(negation, cursor)
    return whole


def _negation(cursor: Cursor) -> str | None:
    kind = kind_of(cursor)
    if kind == CursorKind.UNARY_OPERATOR.value and library.unary_operator(cursor) == "-":
        return "negation" if _is_floating(cursor) and library.float_value(cursor) is None else None
    if kind not in _BINARY or not _is_floating(cursor):
        return None
    operator, operands = library.binary_operator(cursor), list(cursor.get_children())
    if operator in _SCALINGS and -1.0 in map(_lane_value, operands) and library.float_value(cursor) is None:
        return "negation"
    return "subtraction" if operator in _SUBTRACTIONS else None


def _lane_value(operand: Cursor) -> float | None:
    """The value of a constant, or of the one that is spread over a vector."""
    while kind_of(operand.type.get_canonical()) in VECTORS and len(inner := list(operand.get_children())) == 1:
        operand = inner[0]
    return library.float_value(operand)


def _is_floating(expression: Cursor) -> bool:
    value = expression.type.get_canonical()
    lane = value.element_type if kind_of(value) in VECTORS else value
    return (scalar_name(lane) or "").startswith("float")
