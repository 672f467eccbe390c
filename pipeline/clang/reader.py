"""Reads one program with libclang: the steps, in order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clang.cindex import CursorKind

from pipeline.clang import library
from pipeline.clang.access import AccessAnalysis, Use
from pipeline.clang.includes import content_of, tidy_path
from pipeline.clang.layouts import element_type
from pipeline.clang.library import Cursor, kind_of
from pipeline.clang.lowering import Lowering
from pipeline.clang.options import options_of
from pipeline.clang.parse import (
    PRELUDE_FILE,
    STANDARDS,
    ParseFailure,
    diagnostic_of,
    errors_of,
    parse,
    source_error,
)
from pipeline.clang.signatures import is_kernel, signature
from pipeline.clang.splitting import is_splittable
from pipeline.clang.tree import Function, reachable
from pipeline.clang.vendor import depends_on_vendor
from pipeline.diagnostics import Location
from pipeline.dtypes import ElementType
from pipeline.ir.kernels import Kernel, Parameter, ProgramInfo, Source

_MOST_ERRORS = 10
_FIRST_FILE = re.compile(r'^#line \d+ "(.*)"', re.MULTILINE)
_TAGS = {
    CursorKind.STRUCT_DECL.value: "struct",
    CursorKind.UNION_DECL.value: "union",
    CursorKind.ENUM_DECL.value: "enum",
}


def analyse(source: Source, extensions: frozenset[str] | None) -> ProgramInfo:
    options = options_of(source)
    first_file = _FIRST_FILE.search(source.text)
    start = Location(first_file[1] if first_file else "<source>")
    try:
        unit = parse(source.text, options, extensions)
    except ParseFailure:
        remedy = "check that it is OpenCL C, and that its `defines` are well formed"
        return ProgramInfo({}, errors=(source_error(start, "the program could not be parsed", remedy),))

    errors = errors_of(unit)
    headers = _headers(unit)
    texts = [source.text, *((content_of(header) or b"").decode(errors="replace") for header in headers)]
    # C++ for OpenCL has references and constructors, which the analyses do not follow.
    is_plain_c = options.standard in (None, *STANDARDS)
    vendor_dependent = not is_plain_c or depends_on_vendor(texts, options, extensions is not None)

    declarations = [cursor for cursor in unit.cursor.get_children() if _is_users(cursor)]
    functions = [cursor for cursor in declarations if kind_of(cursor) == CursorKind.FUNCTION_DECL.value]
    lowering = Lowering({function.spelling for function in functions})
    access = AccessAnalysis()
    kernels = {}
    for name, group in _kernel_declarations(functions).items():
        if any(_is_damaged(declaration, errors) for declaration in group):
            continue
        kernels[name] = signature(group)
        if not errors and not vendor_dependent:
            kernels[name] = _with_body(kernels[name], lowering.lower(group[0]), access)

    diagnostics = dict.fromkeys(diagnostic_of(error, start) for error in errors[:_MOST_ERRORS])
    return ProgramInfo(
        kernels, dict(_named_types(declarations)), headers, tuple(diagnostics), vendor_dependent
    )


def _with_body(kernel: Kernel, function: Function, access: AccessAnalysis) -> Kernel:
    """`kernel` with what its body shows."""
    if function.body is None:
        return kernel
    has_closures = any(
        node.kind == "closure" for called in reachable(function) if called.body for node in called.body.walk()
    )
    parameters = []
    for position, parameter in enumerate(kernel.parameters):
        try:
            use = Use.ESCAPE if has_closures else access.of_parameter(function, position)
        except RecursionError:  # hundreds of functions, each calling the next
            use = Use.ESCAPE
        parameters.append(_with_use(parameter, use))
    works_in_groups = kernel.required_local or any(parameter.kind == "local" for parameter in parameters)
    splittable = not works_in_groups and is_splittable(function)
    return replace(kernel, parameters=tuple(parameters), splittable=splittable)


def _with_use(parameter: Parameter, use: Use) -> Parameter:
    if parameter.kind not in ("global", "constant", "local"):
        return parameter
    may_write = Use.WRITE in use and parameter.kind != "constant"
    return replace(parameter, may_read=Use.READ in use, may_write=may_write)


def _headers(unit: Any) -> tuple[str, ...]:
    names = (inclusion.include.name for inclusion in unit.get_includes())
    return tuple(dict.fromkeys(tidy_path(name) for name in names if name != PRELUDE_FILE))


def _is_users(declaration: Cursor) -> bool:
    return library.presumed(declaration.location).file not in ("", PRELUDE_FILE)


def _kernel_declarations(functions: list[Cursor]) -> dict[str, list[Cursor]]:
    groups: dict[str, list[Cursor]] = {function.spelling: [] for function in functions if is_kernel(function)}
    for function in functions:
        if function.spelling in groups:
            groups[function.spelling].append(function)
    return groups


def _is_damaged(function: Cursor, errors: list[Any]) -> bool:
    """Whether an error lies in the signature, where clang would have guessed at what was meant."""
    if library.is_invalid(function) or any(map(library.is_invalid, function.get_arguments())):
        return True
    bodies = [child for child in function.get_children() if kind_of(child) == CursorKind.COMPOUND_STMT.value]
    first = function.extent.start
    last = bodies[0].extent.start if bodies else function.extent.end
    places = (error.location for error in errors)
    return any(str(at.file) == str(first.file) and first.offset <= at.offset < last.offset for at in places)


def _named_types(declarations: list[Cursor]) -> Iterator[tuple[str, ElementType]]:
    """Tags first and typedefs last, so that a typedef wins a name that both have."""
    valid = [declaration for declaration in declarations if not library.is_invalid(declaration)]
    tags = [declaration for declaration in valid if kind_of(declaration) in _TAGS]
    for tag in tags:
        tags.extend(child for child in tag.get_children() if kind_of(child) in _TAGS)
        if tag.spelling.isidentifier() and (element := element_type(tag.type)):
            yield tag.spelling, element
            yield f"{_TAGS[kind_of(tag)]} {tag.spelling}", element
    for typedef in valid:
        if kind_of(typedef) == CursorKind.TYPEDEF_DECL.value and (element := element_type(typedef.type)):
            yield typedef.spelling, element
