"""Turns libclang's types into element types."""

from __future__ import annotations

from collections.abc import Iterator

from clang.cindex import TypeKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.library import Cursor, Type, kind_of
from pipeline.support.dtypes import VECTOR_WIDTHS, ElementType, Field, Numeric, Shape, Struct

POINTER = TypeKind.POINTER.value
RECORD = TypeKind.RECORD.value
ARRAYS = (TypeKind.CONSTANTARRAY.value, TypeKind.INCOMPLETEARRAY.value)
VECTORS = (TypeKind.EXTVECTOR.value, TypeKind.VECTOR.value)
ATOMIC = 177
_SCALARS = {
    TypeKind.BOOL.value: "bool",
    TypeKind.CHAR_S.value: "int8",
    TypeKind.SCHAR.value: "int8",
    TypeKind.CHAR_U.value: "uint8",
    TypeKind.UCHAR.value: "uint8",
    TypeKind.SHORT.value: "int16",
    TypeKind.USHORT.value: "uint16",
    TypeKind.INT.value: "int32",
    TypeKind.UINT.value: "uint32",
    TypeKind.LONG.value: "int64",
    TypeKind.ULONG.value: "uint64",
    TypeKind.HALF.value: "float16",
    TypeKind.FLOAT.value: "float32",
    TypeKind.DOUBLE.value: "float64",
}


def scalar_name(type: Type) -> str | None:
    """The NumPy name of a canonical scalar type. An enum is its integer."""
    if kind_of(type) == TypeKind.ENUM.value:
        type = type.get_declaration().enum_type.get_canonical()
    return _SCALARS.get(kind_of(type))


def innermost(type: Type) -> tuple[Type, Shape]:
    """The element and the shape of an array of any depth; for another type, itself and ()."""
    type = type.get_canonical()
    shape = []
    while kind_of(type) in ARRAYS:
        shape.append(max(type.get_array_size(), 0))
        type = type.get_array_element_type().get_canonical()
    return type, tuple(shape)


def element_type(type: Type) -> ElementType | None:
    """None where the host could not lay the type out: void, pointers, arrays, opaque types."""
    type = type.get_canonical()
    kind = kind_of(type)
    if kind == ATOMIC:
        return element_type(library.atomic_value_type(type))
    if kind == RECORD:
        return _struct(type)
    if kind in VECTORS:
        scalar = scalar_name(type.element_type.get_canonical())
        return Numeric(scalar, type.element_count) if scalar and type.element_count in VECTOR_WIDTHS else None
    scalar = scalar_name(type)
    return Numeric(scalar) if scalar else None


def _struct(record: Type) -> Struct | None:
    declaration = record.get_declaration()
    if record.get_size() < 0 or library.is_invalid(declaration):
        return None
    fields = []
    for member, offset in _members(record, 0):
        inner, shape = innermost(member.type)
        # A pointer means nothing to the host, but it takes up room.
        element = Numeric(f"uint{8 * inner.get_size()}") if kind_of(inner) == POINTER else element_type(inner)
        if element is None or member.is_bitfield():
            return None
        fields.append(Field(member.spelling, element, offset, shape))
    # libclang spells a struct that has no tag by its typedef's name.
    name = declaration.spelling if declaration.spelling.isidentifier() else "unnamed struct"
    return Struct(name, tuple(fields), record.get_size())


def _members(record: Type, start: int) -> Iterator[tuple[Cursor, int]]:
    """Each member and its byte offset. As in C, an anonymous struct's members are its parent's."""
    for member in record.get_fields():
        offset = start + member.get_field_offsetof() // 8
        type = member.type.get_canonical()
        if kind_of(type) == RECORD and library.is_anonymous_member(type.get_declaration()):
            yield from _members(type, offset)
        else:
            yield member, offset
