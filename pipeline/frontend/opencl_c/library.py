"""The parts of libclang's C interface that its Python bindings leave out, or make slow.

Only this file uses the bindings' private names, `_kind_id` and `_tu`.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

from clang import cindex

from pipeline.diagnostics import Location

Cursor: TypeAlias = Any
Type: TypeAlias = Any

_EVALUATED_TO_INTEGER = 1
_EVALUATED_TO_FLOAT = 2
_TERSE_OUTPUT = 17
_VISIT_SIBLINGS = 1
_FIRST_MACRO_PLACE = 1 << 31  # below it, a raw location counts bytes
# Both tables are in the order of libclang's enumerations.
_BINARY_OPERATORS = (
    "?", ".*", "->*", "*", "/", "%", "+", "-", "<<", ">>", "<=>", "<", ">", "<=", ">=", "==", "!=",
    "&", "^", "|", "&&", "||", "=", "*=", "/=", "%=", "+=", "-=", "<<=", ">>=", "&=", "^=", "|=", ",",
)  # fmt: skip
_UNARY_OPERATORS = dict(enumerate(("x++", "x--", "++x", "--x", "&", "*", "+", "-", "~", "!"), start=1))


class Space(IntEnum):
    """Address spaces, as clang numbers them."""

    NONE = 0
    GLOBAL = 1
    LOCAL = 2
    CONSTANT = 3
    PRIVATE = 4
    GENERIC = 5


class _String(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("flags", ctypes.c_uint))


def _function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    # Indexing makes a new function object, which leaves the bindings' own prototypes alone.
    function: Any = cindex.conf.lib[f"clang_{name}"]
    function.restype = result
    function.argtypes = arguments
    return function  # type: ignore[no-any-return]


_handle = ctypes.c_void_p
_unsigned = ctypes.c_uint
_unsigned_out = ctypes.POINTER(_unsigned)

_binary_operator = _function("getCursorBinaryOperatorKind", ctypes.c_int, cindex.Cursor)
_unary_operator = _function("getCursorUnaryOperatorKind", ctypes.c_int, cindex.Cursor)
is_invalid = _function("isInvalidDeclaration", _unsigned, cindex.Cursor)
has_attributes = _function("Cursor_hasAttrs", _unsigned, cindex.Cursor)
is_anonymous_member = _function("Cursor_isAnonymousRecordDecl", _unsigned, cindex.Cursor)
address_space = _function("getAddressSpace", _unsigned, cindex.Type)
_initializer = _function("Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)
_value_type = _function("Type_getValueType", cindex.Type, cindex.Type)
_c_string = _function("getCString", ctypes.c_char_p, _String)
_dispose_string = _function("disposeString", None, _String)
_evaluate = _function("Cursor_Evaluate", _handle, cindex.Cursor)
_result_kind = _function("EvalResult_getKind", ctypes.c_int, _handle)
_result_integer = _function("EvalResult_getAsLongLong", ctypes.c_longlong, _handle)
_result_float = _function("EvalResult_getAsDouble", ctypes.c_double, _handle)
_dispose_result = _function("EvalResult_dispose", None, _handle)
_printing_policy = _function("getCursorPrintingPolicy", _handle, cindex.Cursor)
_set_policy = _function("PrintingPolicy_setProperty", None, _handle, ctypes.c_int, _unsigned)
_dispose_policy = _function("PrintingPolicy_dispose", None, _handle)
_pretty_printed = _function("getCursorPrettyPrinted", _String, cindex.Cursor, _handle)
_cursor_type = _function("getCursorType", cindex.Type, cindex.Cursor)
_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, cindex.Cursor, cindex.Cursor, ctypes.py_object)
_visit_children = _function("visitChildren", _unsigned, cindex.Cursor, _Visitor, ctypes.py_object)
_presumed_location = _function(
    "getPresumedLocation", None, cindex.SourceLocation, ctypes.POINTER(_String), _unsigned_out, _unsigned_out
)


def kind_of(item: Cursor | Type) -> int:
    """The raw kind. The bindings raise on those they have no name for, OpenCL's types among them."""
    return int(item._kind_id)


def children_of(cursor: Cursor) -> list[Cursor]:
    """`get_children` makes a callback for each cursor and two more calls for each child, and takes twice as long."""
    children: list[Cursor] = []
    _visit_children(cursor, _collect, children)
    unit = cursor.translation_unit
    for child in children:
        child._tu = unit  # the bindings need it, and have no public way to set it
    return children


@_Visitor  # type: ignore[untyped-decorator]
def _collect(child: Cursor, _parent: Cursor, children: list[Cursor]) -> int:
    children.append(child)
    return _VISIT_SIBLINGS


def type_identity(cursor: Cursor) -> int:
    """Cursors with the same number have the same type. It costs less than `cursor.type`."""
    return _cursor_type(cursor).data[0] or 0


def identity(declaration: Cursor) -> int:
    """A number that no other declaration in the translation unit has."""
    return int(declaration.data[0])


def binary_operator(expression: Cursor) -> str:
    return _BINARY_OPERATORS[int(_binary_operator(expression))]


def unary_operator(expression: Cursor) -> str:
    """Empty for one that standard C lacks."""
    return _UNARY_OPERATORS.get(_unary_operator(expression), "")


def has_initializer(variable: Cursor) -> bool:
    return bool(_initializer(variable).data[1])


def atomic_value_type(atomic: Type) -> Type:
    value = _value_type(atomic)
    value._tu = atomic.translation_unit
    return value


def integer_value(cursor: Cursor) -> int | None:
    """The value of a constant expression, as a signed 64-bit number."""
    result = _evaluate(cursor)
    if not result:
        return None
    value = _result_integer(result) if _result_kind(result) == _EVALUATED_TO_INTEGER else None
    _dispose_result(result)
    return value


def float_value(cursor: Cursor) -> float | None:
    """The value of a constant floating-point expression."""
    result = _evaluate(cursor)
    if not result:
        return None
    value = _result_float(result) if _result_kind(result) == _EVALUATED_TO_FLOAT else None
    _dispose_result(result)
    return value


def declaration_text(declaration: Cursor) -> str:
    """A declaration without its body, with macros expanded. Some attributes show nowhere else."""
    return _printed(declaration, terse=True)


def definition_text(function: Cursor) -> str:
    """A function with its body, with macros expanded."""
    return _printed(function, terse=False)


def _printed(declaration: Cursor, terse: bool) -> str:
    policy = _printing_policy(declaration)
    _set_policy(policy, _TERSE_OUTPUT, terse)
    text = _text(_pretty_printed(declaration, policy))
    _dispose_policy(policy)
    return text


def presumed(location: Any, length: int = 1) -> Location:
    """Where `#line` directives say that a source location is."""
    return Location(*_presumed(location), length)


class Spans:
    """Where the cursors of one translation unit are: the whole of one that is on one line, else its first character."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], Location] = {}
        # The last span that libclang was asked for, and its raw ends. Most expressions lie within their statement's.
        self._outer, self._first, self._last = Location(""), 0, -1

    def of(self, cursor: Cursor) -> Location:
        extent = cursor.extent
        key = first, last = extent.begin_int_data, extent.end_int_data
        if key not in self._known:
            if self._first <= first < last <= self._last:
                outer = self._outer
                self._known[key] = Location(outer.file, outer.line, outer.column + first - self._first, last - first)
            else:
                self._known[key] = self._asked(extent, first, last)
        return self._known[key]

    def _asked(self, extent: Any, first: int, last: int) -> Location:
        (file, line, column), (_, last_line, end) = _presumed(extent.start), _presumed(extent.end)
        span = Location(file, line, column, max(end - column, 1) if last_line == line else 1)
        if last_line == line and last - first == end - column and last < _FIRST_MACRO_PLACE:  # plain text of one line
            self._outer, self._first, self._last = span, first, last
        return span


def _presumed(location: Any) -> tuple[str, int, int]:
    file, line, column = _String(), _unsigned(), _unsigned()
    _presumed_location(location, file, line, column)
    return _text(file), line.value or 1, column.value or 1


def _text(string: _String) -> str:
    text = os.fsdecode(_c_string(string) or b"")
    _dispose_string(string)
    return text
