"""Lowers variables, and the signatures of functions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from clang.cindex import StorageClass, TypeKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.layouts import POINTER
from pipeline.frontend.opencl_c.library import Cursor
from pipeline.frontend.opencl_c.lower.syntax import Unsupported
from pipeline.frontend.opencl_c.lower.types import Types, const_and_volatile, space_of
from pipeline.frontend.opencl_c.signatures import is_kernel
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import AddressSpace, Pointer, Type

_ATTRIBUTE = re.compile(r"__attribute__\(\((.*?)\)\)(?!\))")
_ALIGNED = re.compile(r"aligned\((\d+)\)")
_REQUIRED_LOCAL = re.compile(r"reqd_work_group_size\((\d+), (\d+), (\d+)\)")
# These name nothing of the source's, so they can be printed as they are.
_PLAIN_ATTRIBUTE = re.compile(
    r"always_inline|noinline|overloadable|const|pure|convergent|nothrow"
    r"|(work_group_size_hint|intel_reqd_sub_group_size)\([\d, ]+\)"
    r"|vec_type_hint\((u?(char|short|int|long)|half|float|double)\d*\)"
)


def lower_variable(declaration: Cursor, types: Types, gaps: list[Unsupported]) -> ir.Variable:
    try:
        space = space_of(declaration.type)
    except Unsupported as unsupported:
        gaps.append(unsupported)
        space = "generic"
    return _variable(declaration, types.lower(declaration.type), space, gaps)


def lower_signature(
    declarations: list[Cursor], definition: Cursor, name: str, types: Types, gaps: list[Unsupported]
) -> ir.Function:
    """The function with an empty body."""
    type = definition.type.get_canonical()
    arguments = list(definition.get_arguments())
    # The function's own type has the pointer that the parameter `float x[]` is.
    has_prototype = library.kind_of(type) == TypeKind.FUNCTIONPROTO.value
    taken = list(type.argument_types()) if has_prototype else []
    if len(taken) != len(arguments):
        gaps.append(Unsupported("parameters with no prototype"))
        taken = [each.type for each in arguments]
    parameters = tuple(
        _variable(each, types.lower(its_type), "private", gaps) for each, its_type in zip(arguments, taken, strict=True)
    )
    required_local, attributes = None, []
    for attribute in dict.fromkeys(attribute for each in declarations for attribute in _attributes(each)):
        if sizes := _REQUIRED_LOCAL.fullmatch(attribute):
            required_local = tuple(map(int, sizes.groups()))
        elif _PLAIN_ATTRIBUTE.fullmatch(attribute):
            attributes.append(attribute)
        else:
            gaps.append(Unsupported(f'the attribute "{attribute}"'))
    storage = {each.storage_class for each in declarations}
    is_static = StorageClass.STATIC in storage
    # In C, one declaration without `inline`, or with `extern`, makes it an ordinary function.
    is_inline = all(re.search(r"\binline\b", library.declaration_text(each)) for each in declarations)
    specifiers = ["static"] * is_static + ["inline"] * (is_inline and StorageClass.EXTERN not in storage)
    return ir.Function(
        name,
        types.lower(type.get_result()),
        parameters,
        ir.Block(),
        is_kernel=any(map(is_kernel, declarations)),
        required_local=required_local,
        specifiers=tuple(specifiers),
        attributes=tuple(attributes),
        location=library.presumed(definition.location, len(definition.spelling)),
    )


def _variable(declaration: Cursor, type: Type, space: AddressSpace, gaps: list[Unsupported]) -> ir.Variable:
    alignment = None
    for attribute in _attributes(declaration):
        if aligned := _ALIGNED.fullmatch(attribute):
            alignment = max(int(aligned[1]), alignment or 1)
        else:
            gaps.append(Unsupported(f'the attribute "{attribute}"'))
    written = declaration.type.get_canonical()
    # Those of the parameter `const float x[]` are its elements'.
    is_adjusted = isinstance(type, Pointer) and library.kind_of(written) != POINTER
    const, volatile = (False, False) if is_adjusted else const_and_volatile(written)
    restrict = written.is_restrict_qualified() or (is_adjusted and "restrict" in written.spelling.partition("[")[2])
    location = library.presumed(declaration.location, len(declaration.spelling))
    return ir.Variable(type, declaration.spelling, space, const, volatile, restrict, alignment, location=location)


def _attributes(declaration: Cursor) -> Iterator[str]:
    found = _ATTRIBUTE.findall(library.declaration_text(declaration)) if library.has_attributes(declaration) else []
    return (attribute for attribute in found if attribute != "unused")
