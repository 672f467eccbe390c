"""Turns libclang's types into those of the kernel IR."""

from __future__ import annotations

import re

from clang.cindex import TypeKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import ARRAYS, ATOMIC, POINTER, RECORD, VECTORS, element_type, scalar_name
from pipeline.frontend.opencl_c.library import Space, identity, kind_of
from pipeline.frontend.opencl_c.lower.syntax import Unsupported
from pipeline.frontend.opencl_c.parse import PRELUDE_FILE
from pipeline.ir.kernel.types import VOID, AddressSpace, ArrayOf, Handle, Pointer, Record, RecordField, Type
from pipeline.support.dtypes import Numeric

_SPACES: dict[int, AddressSpace] = {
    Space.NONE: "private",
    Space.PRIVATE: "private",
    Space.GLOBAL: "global",
    Space.LOCAL: "local",
    Space.CONSTANT: "constant",
    Space.GENERIC: "generic",
}
_ANONYMOUS = "pipeline_anonymous_"
_HANDLE = re.compile(r"(?:(?:read_only|write_only|read_write) image\w+_t|\bsampler_t|\bevent_t)$")


class Types:
    """The types of one translation unit."""

    def __init__(self, gaps: list[Unsupported]) -> None:
        self._gaps = gaps
        self._known: dict[int, Type] = {}
        self._records: dict[int, Record] = {}
        self._unfinished: set[int] = set()

    def known(self, cursor: library.Cursor) -> Type | None:
        """The cursor's type, if it has been lowered before and was exact."""
        return self._known.get(library.type_identity(cursor))

    def lower(self, type: library.Type) -> Type:
        """Without its own qualifiers, which belong to the variable or the pointer that has it."""
        try:
            return self._exact(type)
        except Unsupported as unsupported:
            self._gaps.append(unsupported)
        type = type.get_canonical()
        if kind_of(type) == POINTER:
            return Pointer(self.lower(type.get_pointee()), "generic")
        if kind_of(type) in ARRAYS:
            return ArrayOf(self.lower(type.get_array_element_type()), max(type.get_array_size(), 1))
        return Handle(type.spelling)

    def _exact(self, type: library.Type) -> Type:
        key = type.data[0]
        if key not in self._known:
            self._known[key] = self._canonical(type.get_canonical())
        return self._known[key]

    def _canonical(self, type: library.Type) -> Type:
        kind = kind_of(type)
        if kind == TypeKind.VOID.value:
            return VOID
        if kind == POINTER:
            target = type.get_pointee()
            return Pointer(self._exact(target), space_of(target), *const_and_volatile(target))
        if kind in ARRAYS and type.get_array_size() > 0:
            return ArrayOf(self._exact(type.get_array_element_type()), type.get_array_size())
        if kind == RECORD:
            return self._record(type)
        if (kind in (ATOMIC, *VECTORS) or scalar_name(type)) and isinstance(number := element_type(type), Numeric):
            return Handle(f"atomic_{number.c_name}") if kind == ATOMIC else number
        if handle := _HANDLE.search(type.spelling):
            return Handle(handle[0])
        raise Unsupported(f'the type "{type.spelling.removeprefix("__private ")}"')

    def _record(self, type: library.Type) -> Record:
        key = identity(type.get_declaration())
        if key in self._unfinished:
            raise Unsupported("a struct that points to itself")
        if key not in self._records:
            self._unfinished.add(key)
            try:
                self._records[key] = self._new_record(type)
            finally:
                self._unfinished.remove(key)
        return self._records[key]

    def _new_record(self, type: library.Type) -> Record:
        declaration, members = type.get_declaration(), list(type.get_fields())
        if not members or library.presumed(declaration.location).file == PRELUDE_FILE:
            raise Unsupported("a struct whose fields are not known")
        if any(member.is_bitfield() for member in members):
            raise Unsupported("a struct with a bit field")
        fields = tuple(
            RecordField(
                f"{_ANONYMOUS}{position}" if _is_anonymous(member) else member.spelling,
                self._exact(member.type),
                member.get_field_offsetof() // 8,
                const_and_volatile(member.type)[1],
            )
            for position, member in enumerate(members)
        )
        is_union = declaration.kind.name == "UNION_DECL"
        has_own_layout = any(map(library.has_attributes, [declaration, *members]))
        return Record(declaration.spelling, fields, type.get_size(), type.get_align(), is_union, has_own_layout)


def path_to(name: str, type: Type) -> list[RecordField]:
    """The fields that lead to a member. In the IR, an anonymous struct or union is a field with a name."""
    for field in type.fields if isinstance(type, Record) else ():
        if field.name == name:
            return [field]
        if field.name.startswith(_ANONYMOUS) and (rest := path_to(name, field.type)):
            return [field, *rest]
    return []


def _is_anonymous(member: library.Cursor) -> bool:
    type = member.type.get_canonical()
    return kind_of(type) == RECORD and bool(library.is_anonymous_member(type.get_declaration()))


def space_of(type: library.Type) -> AddressSpace:
    space = _SPACES.get(library.address_space(type.get_canonical()))
    if space is None:
        raise Unsupported("a vendor's address space")
    return space


def const_and_volatile(type: library.Type) -> tuple[bool, bool]:
    canonical = type.get_canonical()
    return canonical.is_const_qualified(), canonical.is_volatile_qualified()
