"""Element types, as the device lays them out and as NumPy sees them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

C_NAMES = {
    "bool": "uchar",
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "uint64": "ulong",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
VECTOR_WIDTHS = (2, 3, 4, 8, 16)


@dataclass(frozen=True, slots=True)
class Numeric:
    """A scalar (`lanes == 1`) or an OpenCL vector. `scalar` is a NumPy name such as "float32"."""

    scalar: str
    lanes: int = 1

    @property
    def stored_lanes(self) -> int:
        return 4 if self.lanes == 3 else self.lanes

    @property
    def itemsize(self) -> int:
        return np.dtype(self.scalar).itemsize * self.stored_lanes

    @property
    def c_name(self) -> str:
        if self.scalar in COMPLEX_PARTS:
            return C_NAMES[COMPLEX_PARTS[self.scalar]] + "2"
        return C_NAMES[self.scalar] + (str(self.lanes) if self.lanes > 1 else "")

    @property
    def dtype_name(self) -> str:
        """The name that a `dtype` key understands, and a kernel too where OpenCL C has the type."""
        return self.scalar if self.scalar in ("bool", *COMPLEX_PARTS) else self.c_name

    def __str__(self) -> str:
        """The name that a spec gives it."""
        if self.lanes == 1:
            return self.scalar
        return f"{self.scalar}x{self.lanes}" if self.c_name in C_NAMES else self.c_name


@dataclass(frozen=True, slots=True)
class Field:
    """A struct member at byte `offset`. `shape` is that of a C array, or empty."""

    name: str
    type: ElementType
    offset: int
    shape: Shape = ()


@dataclass(frozen=True, slots=True)
class Struct:
    """A C struct or union with the layout that the kernel source gives it."""

    name: str
    fields: tuple[Field, ...]
    itemsize: int

    @property
    def c_name(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.name


ElementType: TypeAlias = Numeric | Struct


def complex_of(part: str) -> str:
    return next(whole for whole in COMPLEX_PARTS if COMPLEX_PARTS[whole] == part)


def in_opencl(element: Numeric) -> Numeric:
    """Complex numbers as a vector of their parts, and any other type as it is."""
    return Numeric(COMPLEX_PARTS[element.scalar], 2 * element.lanes) if element.scalar in COMPLEX_PARTS else element


def is_double(scalar: str) -> bool:
    return scalar in ("float64", "complex128")


@cache
def builtin_types() -> dict[str, Numeric]:
    """Scalars and vectors by the names that a spec may use.

    int8, int16, uint8, uint16 and float16 are NumPy's scalars. OpenCL's vectors of those names are written
    int32x8, int32x16, uint32x8, uint32x16 and float32x16.
    """
    spelled_out = {str(element): element for element in opencl_types().values()}
    aliases = {"bool_": "bool", "single": "float32", "intp": "int64", "uintp": "uint64", "ubyte": "uint8"}
    scalars = {name: Numeric(aliases.get(name, name)) for name in (*C_NAMES, *COMPLEX_PARTS, *aliases)}
    return opencl_types() | spelled_out | scalars


@cache
def opencl_types() -> dict[str, Numeric]:
    """Scalars and vectors by their names in OpenCL C."""
    elements = [Numeric(scalar, lanes) for scalar in C_NAMES if scalar != "bool" for lanes in (1, *VECTOR_WIDTHS)]
    return {element.c_name: element for element in elements}


def stored_layout(element: ElementType, shape: Shape) -> tuple[DType, Shape]:
    """The dtype and shape of an array that has exactly the device's bytes, padding included."""
    if isinstance(element, Struct):
        return _struct_dtype(element, padded=True), shape
    return np.dtype(element.scalar), shape + ((element.stored_lanes,) if element.lanes > 1 else ())


def host_layout(element: ElementType, shape: Shape) -> tuple[DType, Shape]:
    """The dtype and shape that users see: a 3-vector has three lanes."""
    if isinstance(element, Struct):
        return _struct_dtype(element, padded=False), shape
    return np.dtype(element.scalar), shape + ((element.lanes,) if element.lanes > 1 else ())


def host_view(stored: Array, element: ElementType) -> Array:
    """The users' view of an array in the stored layout. Nothing is copied."""
    if isinstance(element, Struct):
        return stored.view(_struct_dtype(element, padded=False))
    return stored[..., :3] if element.lanes == 3 else stored


def as_bytes(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)


@cache
def _struct_dtype(struct: Struct, padded: bool) -> DType:
    formats: list[Any] = []
    for field in struct.fields:
        # An array of 3-vectors has gaps that a NumPy field cannot express, so it keeps its fourth lane.
        keeps_padding = padded or (bool(field.shape) and isinstance(field.type, Numeric))
        dtype, shape = (stored_layout if keeps_padding else host_layout)(field.type, field.shape)
        formats.append((dtype, shape) if shape else dtype)
    return np.dtype(
        {
            "names": [field.name for field in struct.fields],
            "formats": formats,
            "offsets": [field.offset for field in struct.fields],
            "itemsize": struct.itemsize,
        }
    )
