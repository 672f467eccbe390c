"""Lowers expressions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import ARRAYS
from pipeline.frontend.opencl_c.library import Cursor, identity, kind_of
from pipeline.frontend.opencl_c.lower.operations import (
    ZERO,
    as_place,
    as_value,
    builtin_call,
    convert,
    element,
    wrapped,
)
from pipeline.frontend.opencl_c.lower.syntax import Syntax, Unsupported, syntax_of
from pipeline.frontend.opencl_c.lower.types import Types, path_to
from pipeline.frontend.opencl_c.parse import PRELUDE_FILE, rests_on_the_prelude
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import BOOL, VOID, ArrayOf, Pointer, Record, Type, is_integer, is_vector, part_types
from pipeline.support.dtypes import Numeric

_INTEGERS = (
    CursorKind.INTEGER_LITERAL.value,
    CursorKind.CHARACTER_LITERAL.value,
    CursorKind.CXX_BOOL_LITERAL_EXPR.value,
    CursorKind.CXX_UNARY_EXPR.value,  # sizeof and its kin
)
_NAMES = {
    CursorKind.StmtExpr.value: "a statement inside an expression",
    CursorKind.BLOCK_EXPR.value: "a block literal",
    CursorKind.GENERIC_SELECTION_EXPR.value: "_Generic",
}
_CALLING = (CursorKind.CALL_EXPR.value, CursorKind.BLOCK_EXPR.value)
_INCREMENTS: dict[str, Literal[1, -1]] = {"x++": 1, "++x": 1, "x--": -1, "--x": -1}
_HALVES = ("lo", "hi", "even", "odd")


class Expressions:
    """Lowers the expressions of one translation unit. What it cannot hold is added to `gaps`."""

    def __init__(self, lower_statements: Callable[[Iterable[Syntax]], tuple[ir.Stmt, ...]]) -> None:
        self.gaps: list[Unsupported] = []
        self.types = Types(self.gaps)
        # Both tables go by the identity of a declaration's canonical cursor.
        self.variables: dict[int, ir.Variable] = {}
        self.functions: dict[int, ir.Function | None] = {}  # the user's signatures; None if it has no definition
        self.hidden: set[ir.Variable] = set()  # declared within an opaque node
        self._lower_statements = lower_statements
        self._lowered: dict[Syntax, ir.Expr] = {}  # so that nested failures do not multiply the work

    def value(self, syntax: Syntax) -> ir.Expr:
        return as_value(self._expression(syntax), syntax)

    def initial_value(self, syntax: Syntax, type: Type) -> ir.Expr:
        try:
            return self._initial_value(syntax, type)
        except Unsupported as unsupported:
            self.gaps.append(unsupported)
            return ir.OpaqueValue(type, (self.value(syntax),))

    def opaque(self, syntax: Syntax, type: Type, runs_unseen_code: bool = False) -> ir.Expr:
        operands = syntax.operands
        parts: list[ir.Expr | ir.Stmt] = []
        if is_block := syntax.kind == CursorKind.BLOCK_EXPR.value:  # its body is under a declaration
            operands = [body for child in syntax.children for body in child.operands]
        if syntax.kind == CursorKind.StmtExpr.value and operands and type != VOID:
            operands = operands[0].operands
            if operands and operands[-1].is_expression:  # it is the value
                parts += self._lower_statements(operands[:-1])
                operands = operands[-1:]
        for each in operands:
            parts += [self._expression(each)] if each.is_expression else self._lower_statements([each])
        if is_block or (type != VOID and not all(each.is_expression for each in operands)):
            parts += self._named_in(syntax)  # a statement may hand any of them on
        return ir.OpaqueValue(type, tuple(parts), runs_unseen_code, location=syntax.location)

    def _named_in(self, syntax: Syntax) -> Iterator[ir.Variable]:
        for each in syntax_of(syntax.cursor, syntax.spans).walk():
            named = each.cursor.referenced if each.kind == CursorKind.DECL_REF_EXPR.value else None
            if named is not None and (variable := self.variables.get(identity(named.canonical))):
                yield variable

    def _initial_value(self, syntax: Syntax, type: Type) -> ir.Expr:
        if syntax.kind != CursorKind.INIT_LIST_EXPR.value:
            return convert(self.value(syntax), type)
        items = deque(syntax.operands)
        if is_vector(type) and items:
            parts = [self.value(item) for item in items]
            lanes = (part if is_vector(part.type) else convert(part, Numeric(type.scalar)) for part in parts)
            return ir.Construct(type, tuple(lanes), location=syntax.location)
        if not items:
            raise Unsupported("empty braces", syntax.location)
        is_string = items[0].kind == CursorKind.STRING_LITERAL.value and self._type(items[0]) == type
        is_list = isinstance(type, ArrayOf | Record) and not is_string
        value = self._fill(type, items) if is_list else self._initial_value(items.popleft(), type)
        if items:
            raise Unsupported("too many initial values", items[0].location)
        return replace(value, location=syntax.location)

    def _fill(self, type: Type, items: deque[Syntax]) -> ir.Expr:
        """Takes the items that `type` needs. C lets inner braces be left out."""
        assert isinstance(type, ArrayOf | Record)
        parts = []
        for wanted in part_types(type):
            if not items:
                break
            is_whole = items[0].kind == CursorKind.INIT_LIST_EXPR.value or self._type(items[0]) == wanted
            if isinstance(wanted, ArrayOf | Record) and not is_whole:
                parts.append(self._fill(wanted, items))
                continue
            if is_vector(wanted) and not is_whole and (len(items) > 1 or library.integer_value(items[0].cursor) != 0):
                raise Unsupported("a vector's initial values without braces", items[0].location)
            parts.append(self._initial_value(items.popleft(), wanted))
        return ir.Construct(type, tuple(parts))

    def _type(self, syntax: Syntax) -> Type:
        return self.types.known(syntax.cursor) or self.types.lower(syntax.cursor.type)

    def _expression(self, syntax: Syntax) -> ir.Expr:
        """A place or a value."""
        while syntax.kind == CursorKind.PAREN_EXPR.value and syntax.children:
            syntax = syntax.children[0]
        if lowered := self._lowered.get(syntax):
            return lowered
        try:
            lowered = self._unlocated(syntax)
        except Unsupported as unsupported:
            self._note(unsupported.reason, syntax)
            lowered = self.opaque(syntax, self._type(syntax), syntax.kind in _CALLING and syntax.role != "cut")
        if not (lowered.location or isinstance(lowered, ir.Variable)):
            lowered = lowered.__class__(*lowered.fields(), location=syntax.location)
        self._lowered[syntax] = lowered
        return lowered

    def _note(self, reason: str, syntax: Syntax) -> None:
        self.gaps.append(Unsupported(reason, syntax.location))

    def _unlocated(self, syntax: Syntax) -> ir.Expr:
        kind, cursor, operands = syntax.kind, syntax.cursor, syntax.operands
        if syntax.role == "cut":
            raise Unsupported("code that is nested too deeply")
        if syntax.role == "conversion" or kind == CursorKind.CSTYLE_CAST_EXPR.value:
            return self._conversion(syntax, operands[-1])
        if syntax.role == "reinterpretation":
            return ir.Reinterpret(self._type(syntax), self.value(operands[0]))
        if syntax.role == "swizzle":
            return self._swizzle(syntax, operands[0])
        if kind == CursorKind.DECL_REF_EXPR.value:
            return self._name(syntax, cursor.referenced)
        if kind in _INTEGERS or kind == CursorKind.FLOATING_LITERAL.value:
            return self._number(syntax)
        if kind == CursorKind.STRING_LITERAL.value:
            return ir.StringLiteral(self._type(syntax), cursor.spelling)
        if kind in (CursorKind.BINARY_OPERATOR.value, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR.value):
            return self._binary(syntax, library.binary_operator(cursor))
        if kind == CursorKind.UNARY_OPERATOR.value:
            return self._unary(syntax, library.unary_operator(cursor))
        if kind == CursorKind.CONDITIONAL_OPERATOR.value:
            condition, then, otherwise = map(self.value, operands)
            return ir.Ternary(then.type, condition, then, otherwise)
        if kind == CursorKind.ARRAY_SUBSCRIPT_EXPR.value:
            base, index = map(self._expression, operands)
            return element(index, base) if is_integer(base.type) else element(base, index)
        if kind == CursorKind.MEMBER_REF_EXPR.value:
            return self._member(syntax, self._whole(operands[0]))
        if kind == CursorKind.CALL_EXPR.value:
            return self._call(syntax)
        if kind == CursorKind.COMPOUND_LITERAL_EXPR.value and not isinstance(type := self._type(syntax), ArrayOf):
            return self._initial_value(operands[-1], type)
        if any(child.kind == CursorKind.MEMBER_REF.value for child in syntax.children):
            raise Unsupported("a designator or offsetof")
        raise Unsupported(_NAMES.get(kind, "an unusual expression"))

    def _number(self, syntax: Syntax) -> ir.Expr:
        type = self._type(syntax)
        value = (library.integer_value if is_integer(type) else library.float_value)(syntax.cursor)
        if value is None or not isinstance(type, Numeric):
            raise Unsupported("a constant whose value is not known")
        return wrapped(type, int(value)) if is_integer(type) else ir.Number(type, value)

    def _name(self, syntax: Syntax, declaration: Cursor) -> ir.Expr:
        if kind_of(declaration) != CursorKind.ENUM_CONSTANT_DECL.value:
            variable = self.variables.get(identity(declaration.canonical))
            if variable is None or variable in self.hidden:
                self._note(f'"{declaration.spelling}", whose declaration is not understood', syntax)
            return variable or ir.OpaqueValue(self._type(syntax))
        type = self._type(syntax)
        if library.presumed(declaration.location).file == PRELUDE_FILE:
            return ir.VendorConstant(type, declaration.spelling)
        if rests_on_the_prelude(declaration.semantic_parent) or not is_integer(type):
            raise Unsupported("an enum whose values each vendor chooses")
        return wrapped(type, declaration.enum_value)

    def _conversion(self, syntax: Syntax, operand: Syntax) -> ir.Expr:
        given = self._expression(operand)
        type = self.types.known(syntax.cursor)
        if (type is None or isinstance(type, ArrayOf)) and kind_of(syntax.cursor.type.get_canonical()) in ARRAYS:
            # libclang shows the type of the parameter `float x[]` as an array, but it is a pointer.
            return as_value(given, syntax)
        type = type or self._type(syntax)
        if isinstance(given, ir.StringLiteral):
            return replace(given, type=type) if syntax.role else ir.Convert(type, given)
        if isinstance(given.type, ArrayOf):
            return ir.AddressOf(type, element(as_place(given), ZERO))
        while operand.role == "conversion":
            operand = operand.operands[0]
        if is_vector(type) and self._type(operand) == BOOL:
            raise Unsupported("a bool that fills a vector")  # with -1, by a conversion that looks like any other
        return convert(as_value(given, syntax), type)

    def _whole(self, syntax: Syntax) -> ir.Expr:
        """What stands before a `.` or a `->`."""
        base = self._expression(syntax)
        return element(base, ZERO) if isinstance(base.type, Pointer) else base

    def _member(self, syntax: Syntax, base: ir.Expr) -> ir.Expr:
        if not (path := path_to(syntax.cursor.spelling, base.type)):
            self._note("a member that libclang does not show", syntax)
            return ir.Member(self._type(syntax), base, syntax.cursor.spelling)
        for each in path:
            base = ir.Member(each.type, base, each.name)
        return base

    def _swizzle(self, syntax: Syntax, operand: Syntax) -> ir.Expr:
        base, name = self._whole(operand), syntax.accessor
        if not name or not is_vector(base.type) or (name in _HALVES and base.type.lanes == 3):
            self._note("half of a vector of three", syntax)
            return ir.Swizzle(self._type(syntax), base, ())
        width = base.type.lanes
        if name in _HALVES:
            halves = (range(width // 2), range(width // 2, width), range(0, width, 2), range(1, width, 2))
            lanes = tuple(halves[_HALVES.index(name)])
        elif name[0] in "sS":
            lanes = tuple(int(digit, 16) for digit in name[1:])
        else:
            lanes = tuple("xyzwrgba".index(letter) % 4 for letter in name)
        return ir.Swizzle(self._type(syntax), base if len(set(lanes)) == len(lanes) else as_value(base, operand), lanes)

    def _unary(self, syntax: Syntax, operator: str) -> ir.Expr:
        (operand,) = syntax.operands
        if operator == "*":
            return element(self.value(operand), ZERO)
        if operator == "&":
            return ir.AddressOf(self._type(syntax), as_place(self._expression(operand)))
        if operator in _INCREMENTS:
            place = as_place(self._expression(operand))
            return ir.Increment(place.type, place, _INCREMENTS[operator], gives_old_value=operator[0] == "x")
        if operator not in ("+", "-", "~", "!"):
            raise Unsupported("an unusual operator")
        return ir.UnaryOp(self._type(syntax), operator, self.value(operand))

    def _binary(self, syntax: Syntax, operator: str) -> ir.Expr:
        first, right = syntax.operands[0], self.value(syntax.operands[1])
        if operator[:2] in ("<<", ">>") and isinstance(right, ir.Convert) and is_vector(right.type):
            right = right.operand  # clang fills a vector of another element type, which not every compiler takes
        if operator == "=" or syntax.kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR.value:
            place = as_place(self._expression(first))
            return ir.Assign(place.type, place, convert(right, place.type) if operator == "=" else right, operator[:-1])
        left = self.value(first)
        if operator == ",":
            return ir.BinaryOp(right.type, operator, left, right)
        if operator == "+" and isinstance(right.type, Pointer):
            left, right = right, left
        moves_a_pointer = operator in ("+", "-") and isinstance(left.type, Pointer) and is_integer(right.type)
        return ir.BinaryOp(left.type if moves_a_pointer else self._type(syntax), operator, left, right)

    def _call(self, syntax: Syntax) -> ir.Expr:
        target, *given = syntax.operands
        while len(target.operands) == 1:
            target = target.operands[0]
        callee = target.cursor.referenced if target.kind == CursorKind.DECL_REF_EXPR.value else None
        if callee is None or kind_of(callee) != CursorKind.FUNCTION_DECL.value:
            raise Unsupported("a call of a block")
        name, arguments = callee.spelling, tuple(map(self.value, given))
        if (key := identity(callee.canonical)) not in self.functions:
            builtin = builtin_call(name, self._type(syntax), arguments)
            if isinstance(builtin, ir.BuiltinCall) and name.startswith("__"):
                self._note(f'the compiler\'s own function "{name}"', syntax)
            return builtin
        function = self.functions[key]
        if function is None or len(arguments) != len(function.parameters):
            raise Unsupported(f'a call of "{name}", which has no definition that is understood')
        converted = (convert(each, taken.type) for each, taken in zip(arguments, function.parameters, strict=True))
        return ir.FunctionCall(function.result, function.name, tuple(converted))
