"""The types of the kernel IR. Typedefs and enums are resolved, and `size_t` is the device's unsigned integer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeGuard

from pipeline.support.dtypes import Numeric

AddressSpace = Literal["private", "local", "global", "constant", "generic"]


@dataclass(frozen=True, slots=True)
class Void:
    pass


@dataclass(frozen=True, slots=True)
class Pointer:
    """`space`, `const` and `volatile` describe the target."""

    target: Type
    space: AddressSpace
    const: bool = False
    volatile: bool = False


@dataclass(frozen=True, slots=True)
class ArrayOf:
    element: Type
    length: int


@dataclass(frozen=True, slots=True)
class RecordField:
    name: str
    type: Type
    offset: int
    volatile: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """A struct or a union. It equals only itself, so that two programs may use one name."""

    name: str
    fields: tuple[RecordField, ...]
    size: int
    alignment: int
    is_union: bool = False
    has_own_layout: bool = False  # it is packed or aligned by attributes


@dataclass(frozen=True, slots=True)
class Handle:
    """A type that only built-in functions look into: "read_only image2d_t", "sampler_t", "atomic_int"."""

    name: str


# Numeric("bool") is C's `bool` here. A buffer of NumPy's bools is one of uint8.
Type: TypeAlias = Void | Numeric | Pointer | ArrayOf | Record | Handle

VOID = Void()
BOOL = Numeric("bool")
INT = Numeric("int32")


def is_scalar(type: Type) -> TypeGuard[Numeric]:
    return isinstance(type, Numeric) and type.lanes == 1


def is_vector(type: Type) -> TypeGuard[Numeric]:
    return isinstance(type, Numeric) and type.lanes > 1


def is_integer(type: Type) -> TypeGuard[Numeric]:
    """Whether it is one integer, or a bool."""
    return is_scalar(type) and not type.scalar.startswith("float")


def element_of(type: Type) -> Type | None:
    """What an index into it gives."""
    match type:
        case Pointer(target):
            return target
        case ArrayOf(element):
            return element
    return Numeric(type.scalar) if is_vector(type) else None


def part_types(type: ArrayOf | Record) -> list[Type]:
    """What a full list of initial values holds. That of a union sets its first field."""
    if isinstance(type, ArrayOf):
        return [type.element] * type.length
    return [field.type for field in type.fields[: 1 if type.is_union else None]]
