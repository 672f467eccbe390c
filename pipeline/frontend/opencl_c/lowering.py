"""Copies function bodies out of libclang. It never recurses, so no source is too deep."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from clang.cindex import CursorKind, TypeKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import ARRAYS, POINTER, RECORD, VECTORS, element_type, innermost, scalar_name
from pipeline.frontend.opencl_c.library import Cursor, Space, Type, identity, kind_of
from pipeline.frontend.opencl_c.parse import rests_on_the_prelude
from pipeline.frontend.opencl_c.tree import CType, Function, Kind, Node, Variable

_VOID = CType("void")
_PLAIN_KINDS: dict[int, Kind] = {
    CursorKind.CONDITIONAL_OPERATOR.value: "choice",
    CursorKind.ARRAY_SUBSCRIPT_EXPR.value: "subscript",
    CursorKind.INIT_LIST_EXPR.value: "list",
    CursorKind.COMPOUND_LITERAL_EXPR.value: "list",
    CursorKind.StmtExpr.value: "statements",
    CursorKind.BLOCK_EXPR.value: "closure",
    CursorKind.COMPOUND_STMT.value: "block",
    CursorKind.DECL_STMT.value: "block",
    CursorKind.NULL_STMT.value: "block",
    CursorKind.UNEXPOSED_STMT.value: "block",  # a statement under an attribute, such as `#pragma unroll`
    CursorKind.IF_STMT.value: "if",
    CursorKind.FOR_STMT.value: "for",
    CursorKind.WHILE_STMT.value: "while",
    CursorKind.DO_STMT.value: "do",
    CursorKind.SWITCH_STMT.value: "switch",
    CursorKind.CASE_STMT.value: "label",
    CursorKind.DEFAULT_STMT.value: "label",
    CursorKind.LABEL_STMT.value: "label",
    CursorKind.RETURN_STMT.value: "return",
    CursorKind.GOTO_STMT.value: "exit",
    CursorKind.INDIRECT_GOTO_STMT.value: "exit",
    CursorKind.BREAK_STMT.value: "break",
    CursorKind.CONTINUE_STMT.value: "continue",
    CursorKind.ASM_STMT.value: "assembly",
    CursorKind.MS_ASM_STMT.value: "assembly",
}
_CONSTANTS = (
    CursorKind.INTEGER_LITERAL.value,
    CursorKind.CHARACTER_LITERAL.value,
    CursorKind.CXX_BOOL_LITERAL_EXPR.value,
    CursorKind.FLOATING_LITERAL.value,
    CursorKind.CXX_UNARY_EXPR.value,  # sizeof and its kin, whose operand never runs
)
_VARIABLES = (CursorKind.VAR_DECL.value, CursorKind.PARM_DECL.value)
_BINARY_KINDS = (CursorKind.BINARY_OPERATOR.value, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR.value)
_EXPRESSIONS = range(100, 200)
_STATEMENTS = range(200, 300)
_UNARY_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("x++", "x--", "++x", "--x"), "step"),
    **dict.fromkeys("+-~!", "unary"),
    "&": "address",
    "*": "dereference",
}


class Lowering:
    """Lowers the functions of one translation unit, each once. `declared` names the user's own."""

    def __init__(self, declared: Collection[str]) -> None:
        self._declared = declared
        self._functions: dict[int, Function] = {}
        self._variables: dict[int, Variable] = {}
        self._types: dict[int, CType] = {}
        self._vendors: dict[int, bool] = {}
        self._waiting: list[tuple[Function, Cursor]] = []

    def lower(self, declaration: Cursor) -> Function:
        """A function, with everything that it calls."""
        function = self._function(declaration)
        while self._waiting:
            waiting, definition = self._waiting.pop()
            waiting.parameters = [self._variable(each) for each in definition.get_arguments()]
            waiting.body = self._tree(_code_under(definition)[-1])
        return function

    def _function(self, declaration: Cursor) -> Function:
        key = identity(declaration.canonical)
        if key not in self._functions:
            self._functions[key] = Function(declaration.spelling)
            if (definition := declaration.get_definition()) is not None:
                self._waiting.append((self._functions[key], definition))
        return self._functions[key]

    def _tree(self, body: Cursor) -> Node:
        root = Node("block", _VOID)
        pending = [(cursor, root) for cursor in reversed(_code_under(body))]
        while pending:
            cursor, parent = pending.pop()
            while kind_of(cursor) == CursorKind.PAREN_EXPR.value:
                cursor = _code_under(cursor)[0]
            is_expression = kind_of(cursor) in _EXPRESSIONS
            node = Node("other", self._type(cursor.type) if is_expression else _VOID, parent)
            parent.children.append(node)
            operands = self._describe(node, cursor)
            if node.kind in ("subscript", "dereference", "member", "call"):
                node.location = library.presumed_span(cursor)
            pending.extend((operand, node) for operand in reversed(operands))
        return root

    def _describe(self, node: Node, cursor: Cursor) -> list[Cursor]:
        """Fill in `node`, and return the cursors that become its children."""
        kind = kind_of(cursor)
        if kind in _CONSTANTS:
            node.kind = "constant"
            node.value = library.integer_value(cursor)
            return []
        if kind == CursorKind.DECL_REF_EXPR.value:
            self._describe_name(node, cursor.referenced)
            return []
        operands = _code_under(cursor)
        if kind == CursorKind.VAR_DECL.value:
            node.kind = "declare"
            node.variable = self._variable(cursor)
            return operands[-1:] if library.has_initializer(cursor) else []
        if kind == CursorKind.CSTYLE_CAST_EXPR.value:
            node.kind = "cast"
            return operands[-1:]
        if kind == CursorKind.CALL_EXPR.value:
            return self._describe_call(node, operands)
        if kind == CursorKind.UNEXPOSED_EXPR.value and len(operands) == 1:
            node.kind = self._unexposed_kind(cursor, operands[0])
        elif kind == CursorKind.MEMBER_REF_EXPR.value and len(operands) == 1:
            node.kind = "member"
            node.value = _member_offset(cursor, operands[0])
        elif kind == CursorKind.UNARY_OPERATOR.value:
            node.text = library.unary_operator(cursor)
            node.kind = _UNARY_KINDS.get(node.text, "other")
        elif kind in _BINARY_KINDS:
            operator = library.binary_operator(cursor)
            assigns = operator == "=" or kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR.value
            node.kind, node.text = ("assign", operator[:-1]) if assigns else ("binary", operator)
        elif kind == CursorKind.COMPOUND_LITERAL_EXPR.value:
            node.kind = "list"
            return operands[-1:]
        else:
            node.kind = _PLAIN_KINDS.get(kind, "other")
            if node.kind == "for" and len(operands) == 3 and _has_no_initializer(cursor):
                node.children.append(Node("block", _VOID, node))
        return operands

    def _describe_name(self, node: Node, declaration: Cursor) -> None:
        if kind_of(declaration) == CursorKind.ENUM_CONSTANT_DECL.value:
            node.kind = "constant"
            node.value = None if self._is_vendors(declaration) else declaration.enum_value
        elif kind_of(declaration) in _VARIABLES:
            if _is_named_constant(declaration):
                node.kind = "constant"
                node.value = None if self._is_vendors(declaration) else library.integer_value(declaration)
            else:
                node.kind = "variable"
                node.variable = self._variable(declaration)
                node.variable.uses.append(node)

    def _is_vendors(self, constant: Cursor) -> bool:
        # An enumerator may follow from the one before it, so an enum is judged whole.
        if kind_of(constant) == CursorKind.ENUM_CONSTANT_DECL.value:
            constant = constant.semantic_parent
        if (key := identity(constant)) not in self._vendors:
            self._vendors[key] = rests_on_the_prelude(constant)
        return self._vendors[key]

    def _describe_call(self, node: Node, operands: list[Cursor]) -> list[Cursor]:
        target = operands[0]
        while len(inner := _code_under(target)) == 1:
            target = inner[0]
        callee = target.referenced if kind_of(target) == CursorKind.DECL_REF_EXPR.value else None
        if callee is None or kind_of(callee) != CursorKind.FUNCTION_DECL.value:
            node.kind = "closure"
            return operands
        node.kind = "call"
        node.text = callee.spelling
        # The user may overload a built-in function's name; the built-in one has no definition.
        if node.text in self._declared:
            node.callee = self._function(callee)
        return operands[1:]

    def _unexposed_kind(self, cursor: Cursor, operand: Cursor) -> Kind:
        """Tell an implied cast from `v.xy`, `as_int(x)` and the like: libclang shows them all alike."""
        if self._type(operand.type).category == "vector":
            # Lanes of a vector in memory are still in that memory. A value that was read is in none.
            in_memory = library.address_space(cursor.type.get_canonical()) != Space.NONE
            return "lanes" if in_memory else "cast"
        is_pointer = self._type(operand.type).is_address
        if is_pointer and not (self._type(cursor.type).is_address or scalar_name(cursor.type) == "bool"):
            return "other"
        if cursor.location == operand.location:
            return "cast"
        return "reinterpret" if not is_pointer and element_type(cursor.type) else "other"

    def _variable(self, declaration: Cursor) -> Variable:
        key = identity(declaration)
        if key not in self._variables:
            type = self._type(declaration.type)
            space = library.address_space(declaration.type.get_canonical())
            if kind_of(declaration) == CursorKind.PARM_DECL.value:
                # libclang shows the parameter `float x[]` as an array, but it is a pointer.
                type = replace(type, category="pointer") if type.is_address else type
                space = Space.PRIVATE
            # An attribute may let other code reach the variable.
            private = space == Space.PRIVATE and not library.has_attributes(declaration)
            self._variables[key] = Variable(declaration.spelling, type, private, space == Space.LOCAL)
        return self._variables[key]

    def _type(self, type: Type) -> CType:
        key = type.data[0]
        if key not in self._types:
            self._types[key] = _c_type(type.get_canonical())
        return self._types[key]


def _code_under(cursor: Cursor) -> list[Cursor]:
    """The children that can run: no type names, attributes or declarations of types."""
    return [child for child in cursor.get_children() if _is_code(kind_of(child))]


def _is_code(kind: int) -> bool:
    return kind in _EXPRESSIONS or kind in _STATEMENTS or kind == CursorKind.VAR_DECL.value


def _has_no_initializer(loop: Cursor) -> bool:
    """libclang leaves out the missing parts of a `for`, and does not say which they were."""
    return [token.spelling for token in islice(loop.get_tokens(), 3)] == ["for", "(", ";"]


def _is_named_constant(variable: Cursor) -> bool:
    type = variable.type.get_canonical()
    return library.address_space(type) == Space.CONSTANT and scalar_name(type) is not None


def _member_offset(member: Cursor, base: Cursor) -> int | None:
    record = base.type.get_canonical()
    record = innermost(record.get_pointee() if kind_of(record) == POINTER else record)[0]
    bits = record.get_offset(member.spelling) if member.spelling else -1
    return bits // 8 if bits >= 0 else None


def _c_type(type: Type) -> CType:
    kind = kind_of(type)
    if kind in (TypeKind.VOID.value, TypeKind.INVALID.value):
        return _VOID
    if kind == POINTER:
        return CType("pointer", type.get_size(), stride=_size(type.get_pointee()))
    if kind in ARRAYS:
        return CType("array", _size(type), stride=_size(type.get_array_element_type()))
    if kind in VECTORS:
        return CType("vector", type.element_count * _size(type.element_type))
    if kind == RECORD:
        return CType("other", _size(type), padded=_is_padded(type))
    scalar = scalar_name(type)
    if scalar == "bool":
        return CType("bool", 1)
    if scalar and "int" in scalar:
        return CType("integer", _size(type), signed=scalar.startswith("int"))
    return CType("other", _size(type) if scalar else 0)


def _size(type: Type) -> int:
    return max(int(type.get_size()), 0)


def _is_padded(record: Type) -> bool:
    end = 0
    for member in record.get_fields():
        element = innermost(member.type)[0]
        held = _c_type(element)
        if held.padded or held.size != _size(element) or member.get_field_offsetof() != 8 * end:
            return True
        end += _size(member.type)
    return end != _size(record)
