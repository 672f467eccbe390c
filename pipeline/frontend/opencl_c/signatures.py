"""What a kernel's declaration says, before its body is looked at."""

from __future__ import annotations

import re

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import ARRAYS, POINTER, element_type, innermost
from pipeline.frontend.opencl_c.library import Cursor, Space, Type, kind_of
from pipeline.ir.kernels import Kernel, Parameter, ParameterKind

_POINTER_KINDS: dict[int, ParameterKind] = {Space.GLOBAL: "global", Space.CONSTANT: "constant", Space.LOCAL: "local"}
_IMAGE = re.compile(r"__(read_only|write_only|read_write) image([23])d_t$")
_KERNEL_KEYWORD = re.compile(r"\b(__)?kernel\b")
_REQUIRED_LOCAL = re.compile(r"reqd_work_group_size\((\d+), (\d+), (\d+)\)")
_QUALIFIER_PREFIX = re.compile(r"\b__(?=global|local|constant|read_|write_)")


def is_kernel(function: Cursor) -> bool:
    if not library.has_attributes(function):
        return False
    return _KERNEL_KEYWORD.search(library.declaration_text(function)) is not None


def signature(declarations: list[Cursor]) -> Kernel:
    """A kernel from all its declarations. Only `const` and `constant` limit its access."""
    function = declarations[0].get_definition() or declarations[-1]
    required = _REQUIRED_LOCAL.search(" ".join(map(library.declaration_text, declarations)))
    return Kernel(
        name=function.spelling,
        parameters=tuple(_parameter(each, index) for index, each in enumerate(function.get_arguments())),
        location=library.presumed(function.location, len(function.spelling)),
        required_local=(int(required[1]), int(required[2]), int(required[3])) if required else None,
    )


def _parameter(declaration: Cursor, position: int) -> Parameter:
    name = declaration.spelling or f"arg{position}"
    type = declaration.type.get_canonical()
    spelling = _spelling(declaration.type)
    if kind_of(type) == POINTER or kind_of(type) in ARRAYS:
        return _pointer(name, declaration, spelling)
    if image := _IMAGE.search(type.spelling):
        reads, writes = image[1] != "write_only", image[1] != "read_only"
        return Parameter(name, "image", None, spelling, reads, writes, image_dimensions=int(image[2]))
    if type.spelling.endswith("sampler_t") and element_type(type) is None:
        return Parameter(name, "sampler", None, spelling, may_write=False)
    if element := element_type(type):
        return Parameter(name, "value", element, spelling, may_write=False)
    return Parameter(name, "unsupported", None, spelling)


def _pointer(name: str, declaration: Cursor, spelling: str) -> Parameter:
    type = declaration.type.get_canonical()
    # libclang shows `global float x[]` as an array, and keeps an array's qualifiers on the array.
    pointee = type if kind_of(type) in ARRAYS else type.get_pointee()
    kind = _POINTER_KINDS.get(library.address_space(pointee), "unsupported")
    return Parameter(
        name,
        kind,
        element_type(innermost(pointee)[0]),
        spelling,
        may_write=kind != "constant" and not pointee.is_const_qualified(),
        restrict=type.is_restrict_qualified() or "[restrict" in spelling,
    )


def _spelling(type: Type) -> str:
    text = re.sub(r"\s*\b__private\b", "", type.spelling).strip()
    return _QUALIFIER_PREFIX.sub("", text)
