"""libclang's cursors as a tree, with what its C interface leaves out.

That interface does not name a swizzle's lanes, the parts that a `for` has, or a loop's hints, and the source's tokens
cannot, since macros may have made them. They are read from clang's own print of the function, which lists them in the
tree's order. If the two do not agree, the function is opaque.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from clang.cindex import CursorKind

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import ARRAYS, POINTER, VECTORS
from pipeline.frontend.opencl_c.library import Cursor, kind_of

_DEEPEST = 128  # so that every pass may recurse
LOOPS = (CursorKind.FOR_STMT.value, CursorKind.WHILE_STMT.value, CursorKind.DO_STMT.value)
_OPERATIONS = (CursorKind.BINARY_OPERATOR.value, CursorKind.CONDITIONAL_OPERATOR.value, CursorKind.CALL_EXPR.value)
_EXPRESSIONS = range(100, 200)
_STATEMENTS = range(200, 300)
_CODE = range(100, 300)
_LEAVES = (CursorKind.DECL_REF_EXPR.value, CursorKind.INTEGER_LITERAL.value, CursorKind.FLOATING_LITERAL.value)
_HINT = r"#pragma[^\n]*|__attribute__\(\(opencl_unroll_hint(?:\(\w*\))?\)\)"
_TOKEN = re.compile(rf"""(?:(?:{_HINT})\s*)+|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d[\w.]*|\w+|->|--|\.\.\.|\S""")


class Unsupported(Exception):
    """What the IR cannot hold. Raised, or added to a list of gaps, it makes the statement around it opaque."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location


@dataclass(eq=False, slots=True)
class Syntax:
    cursor: Cursor
    kind: int
    spans: library.Spans
    children: list[Syntax] = field(default_factory=list)
    # libclang shows the first three alike, as an "unexposed" expression. A "cut" is where `cut_up` took a piece.
    role: Literal["conversion", "swizzle", "reinterpretation", "cut"] | None = None
    accessor: str = ""  # of a swizzle: "xy"
    head: tuple[bool, ...] = ()  # whether a `for` has its start, its condition and its step
    hints: tuple[str, ...] = ()  # of a loop

    @property
    def operands(self) -> list[Syntax]:
        """The children that can run: no type names or attributes."""
        return [child for child in self.children if child.kind in _CODE]

    @property
    def is_expression(self) -> bool:
        return self.kind in _EXPRESSIONS

    @property
    def location(self) -> Location:
        return self.spans.of(self.cursor)

    def walk(self) -> Iterator[Syntax]:
        pending = [self]
        while pending:
            syntax = pending.pop()
            yield syntax
            pending.extend(reversed(syntax.children))


def syntax_of(cursor: Cursor, spans: library.Spans) -> Syntax:
    """The bare tree, of any depth."""
    root = Syntax(cursor, kind_of(cursor), spans)
    for syntax in (every := [root]):
        if syntax.kind not in _LEAVES:
            children = map(_written, library.children_of(syntax.cursor))
            syntax.children = [Syntax(child, kind_of(child), spans) for child in children]
            every += syntax.children
    return root


def _written(cursor: Cursor) -> Cursor:
    """Without the steps into anonymous members, of which libclang shows only some."""
    while kind_of(cursor) == CursorKind.MEMBER_REF_EXPR.value and "(anonymous" in cursor.spelling:
        (cursor,) = cursor.get_children()
    return cursor


def complete(declaration: Syntax) -> None:
    """Fill in what libclang leaves out. Raises Unsupported, and then only the roles are filled in."""
    accesses: list[Syntax] = []
    if deepest := _find_roles(declaration, accesses):
        raise Unsupported("code that is nested too deeply", deepest.location)
    tokens = _TOKEN.findall(library.definition_text(declaration.cursor))
    everything = list(declaration.walk())
    loops = [each for each in everything if each.kind == CursorKind.FOR_STMT.value]
    hinted = [each.operands[0] for each in everything if is_hinted_loop(each)]
    accessors = [
        name
        for before, dot, name in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if dot in (".", "->") and before not in ("{", ",")  # else it is a designator
    ]
    heads = [_head(tokens, start + 2) for start, token in enumerate(tokens) if token == "for"]
    hints = [tuple(re.findall(_HINT, token)) for token in tokens if token.startswith(("#pragma", "__attribute__(("))]
    found = (len(accesses), len(loops), len(hinted), sum(each.role == "reinterpretation" for each in everything))
    if found != (len(accessors), len(heads), len(hints), tokens.count("__builtin_astype")) or any(
        access.role is None and access.cursor.spelling != name for access, name in zip(accesses, accessors, strict=True)
    ):
        raise Unsupported("syntax that libclang does not show")
    for access, name in zip(accesses, accessors, strict=True):
        access.accessor = name
    for loop, head in zip(loops, heads, strict=True):
        loop.head = head
    for loop, lines in zip(hinted, hints, strict=True):
        loop.hints = lines


def is_hinted_loop(syntax: Syntax) -> bool:
    return syntax.kind == CursorKind.UNEXPOSED_STMT.value and any(each.kind in LOOPS for each in syntax.children)


def cut_up(root: Syntax) -> list[Syntax]:
    """Takes out the code that lies too deep for recursion, in pieces that do not. Outer ones come first."""
    pieces = [root]
    for piece in pieces:
        pending = [(piece, 0)]
        while pending:
            syntax, depth = pending.pop()
            for position, child in enumerate(syntax.children):
                if depth >= _DEEPEST // 2 and _may_be_cut(child, must=depth >= _DEEPEST):
                    pieces.append(child)
                    syntax.children[position] = Syntax(child.cursor, child.kind, child.spans, role="cut")
                else:
                    pending.append((child, depth + 1))
    return pieces[1:]


def _may_be_cut(syntax: Syntax, must: bool) -> bool:
    """A cut through an address would hide what is done with it, so that is the last resort."""
    if not syntax.is_expression:
        return syntax.kind in _STATEMENTS and syntax.kind != CursorKind.DECL_STMT.value
    return must or (
        syntax.kind in _OPERATIONS and kind_of(syntax.cursor.type.get_canonical()) not in (POINTER, *ARRAYS)
    )


def _find_roles(root: Syntax, accesses: list[Syntax]) -> Syntax | None:
    """`accesses` gets members and swizzles in written order. Gives a node that lies too deep, if one does."""
    too_deep, parents_first = None, []
    pending: list[tuple[Syntax, Syntax | None, int]] = [(root, None, 0)]
    while pending:
        syntax, user, depth = pending.pop()
        parents_first.append((syntax, user))
        too_deep = syntax if depth > _DEEPEST else too_deep
        user = user if syntax.kind == CursorKind.PAREN_EXPR.value else syntax
        pending += [(child, user, depth + 1) for child in syntax.children]
    with_lanes: dict[int, bool] = {}
    for syntax, user in reversed(parents_first):
        _find_role(syntax, user, with_lanes)
        if syntax.role == "swizzle" or syntax.kind == CursorKind.MEMBER_REF_EXPR.value:
            accesses.append(syntax)
    return too_deep


def _find_role(syntax: Syntax, user: Syntax | None, with_lanes: dict[int, bool]) -> None:
    """`user` is the nearest parent that is no parenthesis. `with_lanes` remembers the types that may be swizzled."""
    if syntax.kind == CursorKind.UNEXPOSED_EXPR.value and len(syntax.children) == 1 and syntax.operands:
        operand = syntax.children[0]
        if syntax.cursor.extent.begin_int_data != operand.cursor.extent.begin_int_data:
            syntax.role = "reinterpretation"
        else:
            if (type := library.type_identity(operand.cursor)) not in with_lanes:
                with_lanes[type] = _has_lanes(operand.cursor.type.get_canonical())
            is_shorter = syntax.cursor.extent.end_int_data != operand.cursor.extent.end_int_data
            is_swizzle = is_shorter or (with_lanes[type] and _is_swizzle(syntax, operand, user))
            syntax.role = "swizzle" if is_swizzle else "conversion"


def _has_lanes(type: library.Type) -> bool:
    return kind_of(type.get_pointee() if kind_of(type) == POINTER else type) in VECTORS


def _is_swizzle(syntax: Syntax, operand: Syntax, user: Syntax | None) -> bool:
    """Within a macro all things end in one place, so the types must tell."""
    given, result = operand.cursor.type.get_canonical(), syntax.cursor.type.get_canonical()
    if kind_of(given) == POINTER:
        return kind_of(result) not in (POINTER, *ARRAYS) and library.address_space(result) != library.Space.NONE
    if kind_of(result) not in VECTORS or result.element_count != given.element_count:
        return True
    if result != given:  # reading a vector drops its address space, and a swizzle keeps it
        return False
    while operand.kind == CursorKind.PAREN_EXPR.value or operand.role == "swizzle":
        operand = operand.children[0]
    # A literal has no address space to drop. It is read last, after any swizzles.
    is_last = user is None or user.kind != CursorKind.UNEXPOSED_EXPR.value
    return not (operand.kind == CursorKind.COMPOUND_LITERAL_EXPR.value and is_last)


def _head(tokens: list[str], start: int) -> tuple[bool, ...]:
    present, depth = [False], 0
    for index in range(start, len(tokens)):
        token = tokens[index]
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if depth < 0:
            break
        if token == ";" and depth == 0:
            present.append(False)
        else:
            present[-1] = True
    return tuple(present)
