"""Reads one program with libclang: the steps, in order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clang.cindex import CursorKind

from pipeline.diagnostics import Diagnostic, Location
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.branches import branch_texts
from pipeline.frontend.opencl_c.includes import content_of, tidy_path
from pipeline.frontend.opencl_c.layouts import element_type
from pipeline.frontend.opencl_c.library import Cursor, kind_of
from pipeline.frontend.opencl_c.lower.program import lower_unit
from pipeline.frontend.opencl_c.lower.syntax import Unsupported
from pipeline.frontend.opencl_c.options import options_of
from pipeline.frontend.opencl_c.parse import (
    DESKTOP_EXTENSIONS,
    MAIN_FILE,
    PRELUDE_FILE,
    STANDARDS,
    ParseFailure,
    diagnostic_of,
    errors_of,
    parse,
    source_error,
    users_declarations,
)
from pipeline.frontend.opencl_c.signatures import is_kernel, signature
from pipeline.frontend.opencl_c.sizes import MEASURES, contrary, measures_in
from pipeline.frontend.opencl_c.vendor import depends_on_vendor
from pipeline.ir.footprints.trace import footprint_of
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.analysis.negations import negations_before_barriers
from pipeline.ir.kernel.analysis.summary import with_bodies
from pipeline.ir.kernel.traversal import walk
from pipeline.ir.kernels import EditedFiles, Kernel, Negations, PickledModule, ProgramInfo, Source
from pipeline.support.dtypes import ElementType

_MOST_ERRORS = 10
_FIRST_FILE = re.compile(r'^#line \d+ "(.*)"', re.MULTILINE)
_ENABLED_EXTENSION = re.compile(r"OPENCL\s+EXTENSION\s+(cl_\w+)\s*:\s*enable")
_ERROR_DIRECTIVE = re.compile(r"\s*#\s*error\b")
_DECLARATIONS = range(1, 40)  # libclang's cursor kinds
_TAGS = {
    CursorKind.STRUCT_DECL.value: "struct",
    CursorKind.UNION_DECL.value: "union",
    CursorKind.ENUM_DECL.value: "enum",
}


def analyse(
    source: Source, extensions: frozenset[str] | None, address_bits: int, masked: list[str], files: EditedFiles = ()
) -> ProgramInfo:
    edited = dict(files)
    source = replace(source, text=edited.pop(MAIN_FILE, source.text))
    options = replace(options_of(source), address_bits=address_bits)
    assumed = DESKTOP_EXTENSIONS if extensions is None else extensions
    first_file = _FIRST_FILE.search(source.text)
    start = Location(first_file[1] if first_file else "<source>")
    try:
        unit = parse(source.text, options, assumed, masked, edited.items())
        if extensions is None and errors_of(unit):
            # The program may be meant for a device that has more, and then it says so.
            enabled = _ENABLED_EXTENSION.findall("\n".join(_texts(source, unit, edited).values()))
            if not DESKTOP_EXTENSIONS.issuperset(enabled):
                assumed = DESKTOP_EXTENSIONS.union(enabled)
                unit = parse(source.text, options, assumed, masked, edited.items())
        texts = _texts(source, unit, edited)
        # C++ for OpenCL has references and constructors, which the analyses do not follow.
        is_plain_c = options.standard in (None, *STANDARDS)
        vendor_dependent = not is_plain_c or depends_on_vendor(texts.values(), options)
        # A test that was answered once for all could go two ways in a header that is read twice.
        vendor_dependent |= any(_inclusions(unit).count(path) > 1 for path in edited)
        if not vendor_dependent and MEASURES.search("\n".join([*texts.values(), repr(options.macros)])):
            other = parse(source.text, contrary(options), assumed, masked, edited.items())
            vendor_dependent = measures_in(unit) != measures_in(other)
        errors = errors_of(unit)
        diagnostics = tuple(dict.fromkeys(diagnostic_of(error, start, source.text) for error in errors[:_MOST_ERRORS]))
        module = lower_unit(
            unit,
            texts,
            options,
            lambda text, headers: parse(text, options, assumed, masked, (edited | dict(headers)).items()),
            _doubt(diagnostics, vendor_dependent),
        )
    except ParseFailure:
        remedy = "check that it is OpenCL C, and that its `defines` are well formed"
        failure = source_error(start, "the program could not be parsed", remedy)
        return ProgramInfo({}, errors=(failure,), negations=Negations(subtracts=True))

    headers = _headers(unit)
    declarations = users_declarations(unit)
    functions = [cursor for cursor in declarations if kind_of(cursor) == CursorKind.FUNCTION_DECL.value]
    groups = _kernel_declarations(functions)
    kernels = {
        name: signature(group) for name, group in groups.items() if not any(_is_damaged(each, errors) for each in group)
    }
    calls, pickled = CallGraph(module), PickledModule(module, walk(module))
    if not errors and not vendor_dependent:
        kernels = {kernel.name: kernel for kernel in with_bodies(kernels.values(), calls)}
        if address_bits == 64:  # footprints work out addresses in 64 bits
            kernels = {name: _with_footprint(each, pickled) for name, each in kernels.items()}

    types, negations = dict(_named_types(declarations)), negations_before_barriers(module, calls)
    branches = branch_texts(texts, options) if vendor_dependent and is_plain_c and not files else ()
    refuses = not vendor_dependent and any(_is_error_directive(error, texts) for error in errors)
    return ProgramInfo(kernels, types, headers, diagnostics, vendor_dependent, negations, pickled, branches, refuses)


def _with_footprint(kernel: Kernel, code: PickledModule) -> Kernel:
    footprint = footprint_of(kernel, code.get())
    return replace(kernel, footprint=footprint._replace(module=code)) if footprint else kernel


def _is_error_directive(error: Any, texts: dict[str, str]) -> bool:
    lines = texts.get(str(error.location.file), "").split("\n")
    return any(_ERROR_DIRECTIVE.match(line) for line in lines[error.location.line - 1 : error.location.line])


def _doubt(errors: tuple[Diagnostic, ...], vendor_dependent: bool) -> Unsupported | None:
    if errors:
        first = errors[0]
        return Unsupported(f"an error: {first.message}", Location(first.file, first.line, first.column))
    return Unsupported("a macro or a size that only the device's compiler knows") if vendor_dependent else None


def _inclusions(unit: Any) -> list[str]:
    names = (inclusion.include.name for inclusion in unit.get_includes())
    return [tidy_path(name) for name in names if name != PRELUDE_FILE]


def _headers(unit: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_inclusions(unit)))


def _texts(source: Source, unit: Any, edited: dict[str, str]) -> dict[str, str]:
    headers = {path: (content_of(path) or b"").decode(errors="surrogateescape") for path in _headers(unit)}
    return {MAIN_FILE: source.text} | {path: edited.get(path, text) for path, text in headers.items()}


def _kernel_declarations(functions: list[Cursor]) -> dict[str, list[Cursor]]:
    groups: dict[str, list[Cursor]] = {function.spelling: [] for function in functions if is_kernel(function)}
    for function in functions:
        if function.spelling in groups:
            groups[function.spelling].append(function)
    return groups


def _is_damaged(function: Cursor, errors: list[Any]) -> bool:
    """Whether an error lies in the signature, where clang would have guessed at what was meant."""
    if library.is_invalid(function) or any(map(_rests_on_a_guess, function.get_arguments())):
        return True
    bodies = [child for child in function.get_children() if kind_of(child) == CursorKind.COMPOUND_STMT.value]
    first = function.extent.start
    last = bodies[0].extent.start if bodies else function.extent.end
    places = (error.location for error in errors)
    return any(str(at.file) == str(first.file) and first.offset <= at.offset < last.offset for at in places)


def _rests_on_a_guess(declaration: Cursor) -> bool:
    """Whether it is in error, or names a type that is. clang carries on with `int` in its place."""
    pending = [declaration]
    seen = set()
    while pending:
        cursor = pending.pop()
        if kind_of(cursor) == CursorKind.TYPE_REF.value:
            cursor = cursor.referenced
        if kind_of(cursor) in _DECLARATIONS and library.identity(cursor) not in seen:
            if library.is_invalid(cursor):
                return True
            seen.add(library.identity(cursor))
            pending.extend(cursor.get_children())
    return False


def _is_sound_type(declaration: Cursor) -> bool:
    return kind_of(declaration) in (*_TAGS, CursorKind.TYPEDEF_DECL.value) and not _rests_on_a_guess(declaration)


def _named_types(declarations: list[Cursor]) -> Iterator[tuple[str, ElementType]]:
    """Tags first and typedefs last, so that a typedef wins a name that both have."""
    valid = [declaration for declaration in declarations if _is_sound_type(declaration)]
    tags = [declaration for declaration in valid if kind_of(declaration) in _TAGS]
    for tag in tags:
        tags.extend(child for child in tag.get_children() if kind_of(child) in _TAGS)
        if tag.spelling.isidentifier() and (element := element_type(tag.type)):
            yield tag.spelling, element
            yield f"{_TAGS[kind_of(tag)]} {tag.spelling}", element
    for typedef in valid:
        if kind_of(typedef) == CursorKind.TYPEDEF_DECL.value and (element := element_type(typedef.type)):
            yield typedef.spelling, element
