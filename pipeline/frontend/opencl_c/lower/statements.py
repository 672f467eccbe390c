"""Lowers statements. One that holds what the IR cannot becomes an opaque node, and its neighbours stay."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from clang.cindex import CursorKind, StorageClass

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.library import identity
from pipeline.frontend.opencl_c.lower.declarations import lower_variable
from pipeline.frontend.opencl_c.lower.expressions import Expressions, convert
from pipeline.frontend.opencl_c.lower.pragmas import pragma_of
from pipeline.frontend.opencl_c.lower.syntax import LOOPS, Syntax, Unsupported, is_hinted_loop
from pipeline.ir.kernel import nodes as ir

_LABELS = (CursorKind.CASE_STMT.value, CursorKind.DEFAULT_STMT.value)
_NAMES = {
    CursorKind.GOTO_STMT.value: "goto",
    CursorKind.INDIRECT_GOTO_STMT.value: "goto",
    CursorKind.LABEL_STMT.value: "a label",
    CursorKind.ASM_STMT.value: "inline assembly",
    **dict.fromkeys(_LABELS, "a case inside another statement"),
}
_PLAIN_HINT = re.compile(r"#pragma (nounroll|unroll)( \([^A-Za-z_]*\))?|__attribute__.*")


def opaque(unsupported: Unsupported, otherwise_at: Location | None) -> ir.Opaque:
    return ir.Opaque(unsupported.reason, location=unsupported.location or otherwise_at)


def contraction_of(syntax: Syntax) -> ir.Contraction | None:
    match pragma_of(syntax):
        case ["OPENCL", "FP_CONTRACT", state]:
            return cast(ir.Contraction, state)
    return None


@dataclass(frozen=True, slots=True)
class Statements:
    expressions: Expressions

    def block(self, syntax: Syntax) -> ir.Block:
        if syntax.kind != CursorKind.COMPOUND_STMT.value:
            return ir.Block(self._each([syntax]), location=syntax.location)
        declared = (each for child in syntax.children for each in child.children)
        contraction = [None, *filter(None, map(contraction_of, declared))][-1]
        return ir.Block(self._each(syntax.operands), contraction, location=syntax.location)

    def declare(self, syntax: Syntax) -> ir.Declare:
        """Raises Unsupported, and then the variable stays unknown."""
        cursor, known = syntax.cursor, self.expressions.variables
        key = identity(cursor.canonical)
        known[key] = variable = lower_variable(cursor, self.expressions.types)
        if not library.has_initializer(cursor):
            return ir.Declare(variable, location=variable.location)
        try:
            initial = self.expressions.initial_value(syntax.operands[-1], variable.type)
        except Unsupported:
            del known[key]
            raise
        return ir.Declare(variable, initial, location=variable.location)

    def _each(self, statements: Iterable[Syntax]) -> tuple[ir.Stmt, ...]:
        lowered: list[ir.Stmt] = []
        for statement in statements:
            is_declaration = statement.kind == CursorKind.DECL_STMT.value
            for syntax in statement.children if is_declaration else [statement]:
                if syntax.kind == CursorKind.VAR_DECL.value or not (is_declaration or _is_empty(syntax)):
                    try:
                        lowered.append(self._statement(syntax))
                    except Unsupported as unsupported:
                        lowered.append(opaque(unsupported, syntax.location))
        return tuple(lowered)

    def _statement(self, syntax: Syntax) -> ir.Stmt:
        kind, operands, at, value = syntax.kind, syntax.operands, syntax.location, self.expressions.value
        if syntax.is_expression:
            return ir.Evaluate(value(syntax), location=at)
        if kind == CursorKind.VAR_DECL.value:
            if syntax.cursor.storage_class in (StorageClass.STATIC, StorageClass.EXTERN):
                raise Unsupported("a static or extern variable in a function")
            return self.declare(syntax)
        if kind == CursorKind.COMPOUND_STMT.value:
            return self.block(syntax)
        if kind == CursorKind.IF_STMT.value:
            otherwise = self.block(operands[2]) if len(operands) > 2 else None
            return ir.If(value(operands[0]), self.block(operands[1]), otherwise, location=at)
        if kind in LOOPS or is_hinted_loop(syntax):
            return self._loop(syntax if kind in LOOPS else operands[0])
        if kind == CursorKind.SWITCH_STMT.value:
            return self._switch(syntax)
        if kind == CursorKind.RETURN_STMT.value:
            return ir.Return(value(operands[0]) if operands else None, location=at)
        if kind == CursorKind.BREAK_STMT.value:
            return ir.Break(location=at)
        if kind == CursorKind.CONTINUE_STMT.value:
            return ir.Continue(location=at)
        raise Unsupported(_NAMES.get(kind, "an unusual statement"))

    def _loop(self, syntax: Syntax) -> ir.Stmt:
        operands, at, value = syntax.operands, syntax.location, self.expressions.value
        hints = tuple(hint.strip().removesuffix(" (enable)") for hint in syntax.hints)
        if not all(map(_PLAIN_HINT.fullmatch, hints)):
            raise Unsupported("a loop hint that is not a plain number")
        if syntax.kind == CursorKind.DO_STMT.value:
            return ir.DoWhile(self.block(operands[0]), value(operands[1]), hints, location=at)
        head = syntax.head or (False, True, False)
        start, condition, step = (operands.pop(0) if is_present else None for is_present in head)
        return ir.For(
            self._each([start] if start else []),
            value(condition) if condition else None,
            value(step) if step else None,
            self.block(operands[0]),
            hints,
            location=at,
        )

    def _switch(self, syntax: Syntax) -> ir.Stmt:
        chooser, body = syntax.operands
        value = self.expressions.value(chooser)
        labelled: list[tuple[Syntax, list[Syntax]]] = []
        for statement in body.operands if body.kind == CursorKind.COMPOUND_STMT.value else [body]:
            while statement.kind in _LABELS:
                labelled.append((statement, []))
                statement = statement.operands[-1]
            if not labelled:
                raise Unsupported("code before the first case", statement.location)
            labelled[-1][1].append(statement)
        cases = []
        for label, statements in labelled:
            numbers = [convert(self.expressions.value(each), value.type) for each in label.operands[:-1]]
            if len(numbers) > 1:
                raise Unsupported("a range of cases", label.location)
            cases.append(ir.Case(numbers[0] if numbers else None, self._each(statements), location=label.location))
        return ir.Switch(value, tuple(cases), location=syntax.location)


def _is_empty(statement: Syntax) -> bool:
    return statement.kind == int(CursorKind.NULL_STMT.value)
