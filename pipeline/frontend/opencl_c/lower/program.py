"""Lowers a whole program: the steps, in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clang.cindex import CursorKind

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.includes import content_of
from pipeline.frontend.opencl_c.library import identity
from pipeline.frontend.opencl_c.lower.declarations import lower_signature
from pipeline.frontend.opencl_c.lower.expressions import Expressions
from pipeline.frontend.opencl_c.lower.pragmas import hides_a_pragma, marked, pragma_of
from pipeline.frontend.opencl_c.lower.statements import Statements, contraction_of, opaque
from pipeline.frontend.opencl_c.lower.syntax import Syntax, Unsupported, complete, syntax_of
from pipeline.frontend.opencl_c.memo import read_program
from pipeline.frontend.opencl_c.options import options_of
from pipeline.frontend.opencl_c.parse import DESKTOP_EXTENSIONS, errors_of, parse, users_declarations
from pipeline.frontend.opencl_c.signatures import is_kernel
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import VOID
from pipeline.ir.kernel.verify import MalformedIR, verify_function
from pipeline.ir.kernels import Source


def lower_program(source: Source, extensions: frozenset[str] = DESKTOP_EXTENSIONS, address_bits: int = 64) -> ir.Module:
    """The program as a device with `extensions` sees it. Bad source never raises.

    If the device's compiler could read it otherwise than libclang does, the body of every kernel is one opaque node.
    """
    info = read_program(source, extensions, address_bits)
    try:
        if info.errors:
            first = info.errors[0]
            raise Unsupported(f"an error: {first.message}", Location(first.file, first.line, first.column))
        if info.vendor_dependent:
            raise Unsupported("a macro or a size that only the device's compiler knows")
        unit = _parse_with_pragmas(source, info.headers, extensions, address_bits)
        declarations = [syntax_of(cursor) for cursor in users_declarations(unit)]
        everything = [syntax for declaration in declarations for syntax in declaration.walk()]
        _refuse_hidden_meanings(unit, everything)
    except Unsupported as unsupported:
        kernels = (_opaque_function(name, True, each.location, unsupported) for name, each in info.kernels.items())
        return ir.Module((), tuple(kernels))
    module = replace(_lower(declarations), extensions=tuple(dict.fromkeys(_enabled_extensions(everything))))
    return replace(module, functions=tuple(_within_the_rules(function, module) for function in module.functions))


def source_of(module: ir.Module, original: Source) -> Source:
    """What to build in place of `original`, with its options. Its macros have been expanded once already."""
    given = dict.fromkeys(name.partition("(")[0] for name, _ in options_of(replace(original, defines=())).macros)
    undefined = "".join(f"#undef {name}\n" for name in given if name.isidentifier())
    return Source(undefined + render(module, with_lines=True), options=original.options)


def _parse_with_pragmas(source: Source, headers: tuple[str, ...], extensions: frozenset[str], address_bits: int) -> Any:
    options = replace(options_of(source), address_bits=address_bits)
    text = marked(source.text)
    texts = {path: marked((content_of(path) or b"").decode(errors="surrogateescape")) for path in headers}
    macros = (body for _, body in options.macros if body)
    if any(map(hides_a_pragma, [text, *texts.values()])) or any("_Pragma" in body for body in macros):
        raise Unsupported("a pragma that is made by a macro or split")
    unit = parse(text, options, extensions, [], texts.items())
    if errors := errors_of(unit):
        raise Unsupported("a pragma in the middle of a statement", library.presumed(errors[0].location))
    return unit


def _refuse_hidden_meanings(unit: Any, everything: list[Syntax]) -> None:
    """Each of these can change code that lies far from it."""
    for warning in unit.diagnostics:
        if warning.option in ("-Wunknown-attributes", "-Wignored-attributes"):
            raise Unsupported("an attribute that libclang ignores", library.presumed(warning.location))
    for syntax in everything:
        if (words := pragma_of(syntax)) and len(words) == 1:
            raise Unsupported(f'"#pragma {words[0]}"', syntax.location)
        if syntax.kind == CursorKind.TYPEDEF_DECL.value and library.has_attributes(syntax.cursor):
            raise Unsupported("a typedef with an attribute", syntax.location)


def _enabled_extensions(everything: list[Syntax]) -> Iterator[str]:
    for syntax in everything:
        match pragma_of(syntax):
            case ["OPENCL", "EXTENSION", name, "enable"]:
                yield name


def _lower(declarations: list[Syntax]) -> ir.Module:
    statements = Statements(Expressions())
    functions = _signatures(declarations, statements.expressions)
    variables, contraction = [], None
    for syntax in declarations:
        contraction = contraction_of(syntax) or contraction
        if syntax.kind == CursorKind.VAR_DECL.value and syntax.cursor.is_definition():
            with suppress(Unsupported):  # each use of it will be opaque
                complete(syntax)
                variables.append(statements.declare(syntax))
        elif function := functions.get(syntax):
            body = function.body if function.body.statements else _body(syntax, function, statements)
            functions[syntax] = replace(function, body=body, contraction=contraction)
    return ir.Module(tuple(variables), tuple(functions.values()))


def _signatures(declarations: list[Syntax], expressions: Expressions) -> dict[Syntax, ir.Function]:
    """A function for each definition, which `expressions` may then call. Its body is empty, unless it is opaque."""
    groups: dict[int, list[Syntax]] = {}
    for syntax in (each for declaration in declarations for each in declaration.walk()):
        if syntax.kind == CursorKind.FUNCTION_DECL.value:
            groups.setdefault(identity(syntax.cursor.canonical), []).append(syntax)
    expressions.functions = dict.fromkeys(groups)
    spellings = [group[0].cursor.spelling for group in groups.values()]
    names, functions = Names(spellings), {}
    for syntax in declarations:
        cursor = syntax.cursor
        if syntax.kind != CursorKind.FUNCTION_DECL.value or not cursor.is_definition():
            continue
        key = identity(cursor.canonical)
        group = [each.cursor for each in groups[key]]
        is_overloaded = spellings.count(cursor.spelling) > 1 and not any(map(is_kernel, group))
        name = names.fresh(cursor.spelling) if is_overloaded else cursor.spelling
        try:
            functions[syntax] = expressions.functions[key] = lower_signature(group, cursor, name, expressions.types)
        except Unsupported as unsupported:
            where = library.presumed(cursor.location)
            functions[syntax] = _opaque_function(name, any(map(is_kernel, group)), where, unsupported)
    return functions


def _body(definition: Syntax, function: ir.Function, statements: Statements) -> ir.Block:
    try:
        complete(definition)
    except Unsupported as unsupported:
        return ir.Block((opaque(unsupported, function.location),))
    keys = map(identity, definition.cursor.get_arguments())
    statements.expressions.variables.update(zip(keys, function.parameters, strict=True))
    return statements.block(definition.operands[-1])


def _opaque_function(name: str, is_kernel: bool, location: Location | None, unsupported: Unsupported) -> ir.Function:
    return ir.Function(name, VOID, (), ir.Block((opaque(unsupported, location),)), is_kernel, location=location)


def _within_the_rules(function: ir.Function, module: ir.Module) -> ir.Function:
    """clang takes more than OpenCL C, such as a `float` that starts an atomic, or a `break` in a loop's head."""
    try:
        verify_function(function, module)
    except MalformedIR as broken:
        reason = ir.Opaque("code outside the rules of the IR", location=broken.node.location or function.location)
        return replace(function, body=ir.Block((reason,)))
    return function
