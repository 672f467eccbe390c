"""Lowers statements. One that holds what the IR cannot becomes an opaque node, and its neighbours stay."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import cast

from clang.cindex import CursorKind, StorageClass

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.library import identity
from pipeline.frontend.opencl_c.lower.declarations import lower_variable
from pipeline.frontend.opencl_c.lower.expressions import Expressions
from pipeline.frontend.opencl_c.lower.pragmas import pragma_of
from pipeline.frontend.opencl_c.lower.syntax import LOOPS, Syntax, Unsupported, is_hinted_loop
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import VOID

_LABELS = (CursorKind.CASE_STMT.value, CursorKind.DEFAULT_STMT.value)
_NAMES = {
    CursorKind.GOTO_STMT.value: "goto",
    CursorKind.INDIRECT_GOTO_STMT.value: "goto",
    CursorKind.LABEL_STMT.value: "a label",
    **dict.fromkeys(_LABELS, "a case inside another statement"),
}
_PLAIN_HINT = re.compile(r"#pragma (nounroll|unroll)( \([^A-Za-z_]*\))?|__attribute__.*")


def opaque(gap: Unsupported, otherwise_at: Location | None, *parts: ir.Stmt, jumps: bool = False) -> ir.Opaque:
    return ir.Opaque(gap.reason, parts, jumps, location=gap.location or otherwise_at)


def contraction_of(syntax: Syntax) -> ir.Contraction | None:
    match pragma_of(syntax):
        case ["OPENCL", "FP_CONTRACT", state]:
            return cast(ir.Contraction, state)
    return None


class Statements:
    def __init__(self) -> None:
        self.expressions = Expressions(self.each)
        self._gaps = self.expressions.gaps

    def block(self, syntax: Syntax) -> ir.Block:
        if syntax.kind != CursorKind.COMPOUND_STMT.value:
            return ir.Block(self.each([syntax]), location=syntax.location)
        declared = (each for child in syntax.children for each in child.children)
        contraction = [None, *filter(None, map(contraction_of, declared))][-1]
        return ir.Block(self.each(syntax.operands), contraction, location=syntax.location)

    def each(self, statements: Iterable[Syntax]) -> tuple[ir.Stmt, ...]:
        lowered: list[ir.Stmt] = []
        for statement in statements:
            is_declaration = statement.kind == CursorKind.DECL_STMT.value
            for syntax in statement.children if is_declaration else [statement]:
                if syntax.kind == CursorKind.VAR_DECL.value or not (is_declaration or _is_empty(syntax)):
                    lowered.append(self._whole_or_opaque(syntax))
        return tuple(lowered)

    def _whole_or_opaque(self, syntax: Syntax) -> ir.Stmt:
        start, jumps = len(self._gaps), False
        try:
            parts = [self._statement(syntax)]
        except Unsupported as unsupported:
            self._gaps.append(unsupported)
            parts, jumps = self._pieces(syntax), True
        if len(self._gaps) == start:
            return parts[0]
        first = self._gaps[start]
        if syntax.kind == CursorKind.VAR_DECL.value and isinstance(declare := parts[0], ir.Declare):
            self.expressions.hidden.add(declare.variable)
            if library.has_attributes(syntax.cursor):  # one may let other code reach the variable
                parts.append(ir.Evaluate(ir.OpaqueValue(VOID, (declare.variable,))))
        del self._gaps[start:]
        return opaque(first, syntax.location, *parts, jumps=jumps)

    def _pieces(self, syntax: Syntax) -> list[ir.Stmt]:
        """Of a statement whose flow of control the IR cannot hold."""
        pieces: list[ir.Stmt] = []
        for operand in syntax.operands:
            if operand.is_expression and syntax.kind in LOOPS:  # any of them may be its condition
                pieces.append(ir.If(self.expressions.value(operand), ir.Block()))
            else:
                pieces += self.each([operand])
        return pieces

    def _declare(self, syntax: Syntax) -> ir.Declare:
        cursor, expressions = syntax.cursor, self.expressions
        variable = lower_variable(cursor, expressions.types, self._gaps)
        expressions.variables[identity(cursor.canonical)] = variable
        given = syntax.operands[-1:] if library.has_initializer(cursor) else []
        initial = expressions.initial_value(given[0], variable.type) if given else None
        return ir.Declare(variable, initial, location=variable.location)

    def _statement(self, syntax: Syntax) -> ir.Stmt:
        kind, operands, at, value = syntax.kind, syntax.operands, syntax.location, self.expressions.value
        if syntax.is_expression:
            return ir.Evaluate(value(syntax), location=at)
        if syntax.role == "cut":
            raise Unsupported("code that is nested too deeply")
        if kind == CursorKind.VAR_DECL.value:
            is_lasting = syntax.cursor.storage_class in (StorageClass.STATIC, StorageClass.EXTERN)
            if is_lasting and library.kind_of(syntax.cursor.lexical_parent) == CursorKind.FUNCTION_DECL.value:
                self._gaps.append(Unsupported("a static or extern variable in a function"))
            return self._declare(syntax)
        if kind in (CursorKind.ASM_STMT.value, CursorKind.MS_ASM_STMT.value):
            self._gaps.append(Unsupported("inline assembly"))
            return ir.Evaluate(self.expressions.opaque(syntax, VOID, runs_unseen_code=True))
        if kind == CursorKind.COMPOUND_STMT.value:
            return self.block(syntax)
        if kind == CursorKind.IF_STMT.value:
            otherwise = self.block(operands[2]) if len(operands) > 2 else None
            return ir.If(value(operands[0]), self.block(operands[1]), otherwise, location=at)
        if kind in LOOPS or is_hinted_loop(syntax):
            return self._loop(syntax) if kind in LOOPS else self._whole_or_opaque(operands[0])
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
            self._gaps.append(Unsupported("a loop hint that is not a plain number"))
        if syntax.kind == CursorKind.DO_STMT.value:
            return ir.DoWhile(self.block(operands[0]), value(operands[1]), hints, location=at)
        head = syntax.head if syntax.kind == CursorKind.FOR_STMT.value else (False, True, False)
        if len(head) != 3 or sum(head) != len(operands) - 1:
            raise Unsupported("a loop that libclang does not show")
        start, condition, step = (operands.pop(0) if is_present else None for is_present in head)
        return ir.For(
            self.each([start] if start else []),
            value(condition) if condition else None,
            value(step) if step else None,
            self.block(operands[0]),
            hints,
            location=at,
        )

    def _switch(self, syntax: Syntax) -> ir.Stmt:
        chooser, body = syntax.operands
        labelled: list[tuple[Syntax, list[Syntax]]] = []
        for statement in body.operands if body.kind == CursorKind.COMPOUND_STMT.value else [body]:
            while statement.kind in _LABELS and statement.role != "cut":
                if len(statement.operands) > 2:
                    raise Unsupported("a range of cases", statement.location)
                labelled.append((statement, []))
                statement = statement.operands[-1]
            if not labelled:
                raise Unsupported("code before the first case", statement.location)
            labelled[-1][1].append(statement)
        value, cases = self.expressions.value(chooser), []
        for label, statements in labelled:
            numbers = [self.expressions.initial_value(each, value.type) for each in label.operands[:-1]]
            cases.append(ir.Case(numbers[0] if numbers else None, self.each(statements), location=label.location))
        return ir.Switch(value, tuple(cases), location=syntax.location)


def _is_empty(statement: Syntax) -> bool:
    return statement.kind == int(CursorKind.NULL_STMT.value)
