"""Lowers a whole program: the steps, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.library import identity
from pipeline.frontend.opencl_c.lower.declarations import lower_signature
from pipeline.frontend.opencl_c.lower.pragmas import hides_a_pragma, marked, pragma_of
from pipeline.frontend.opencl_c.lower.statements import Statements, contraction_of, opaque
from pipeline.frontend.opencl_c.lower.syntax import Syntax, Unsupported, complete, cut_up, syntax_of
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.parse import MAIN_FILE, errors_of, users_declarations
from pipeline.frontend.opencl_c.signatures import is_kernel
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import VOID
from pipeline.ir.kernel.verify import MalformedIR, verify_function


def lower_unit(
    unit: Any,
    texts: Mapping[str, str],
    options: SourceOptions,
    reparse: Callable[[str, Mapping[str, str]], Any],
    doubt: Unsupported | None,
) -> ir.Module:
    """`texts` has the main file and each header by its path; `reparse` reads others in their place.

    If the device's compiler could read the program otherwise, by `doubt` or for a reason found here,
    the body of every kernel is one opaque node.
    """
    if options.unknown:
        doubt = doubt or Unsupported(f'the option "{options.unknown[0]}"')
    try:
        unit = unit if doubt else _with_pragmas(unit, texts, options, reparse)
    except Unsupported as unsupported:
        doubt = unsupported
    spans = library.Spans()
    declarations = [syntax_of(cursor, spans) for cursor in users_declarations(unit)]
    everything = [syntax for declaration in declarations for syntax in declaration.walk()]
    doubt = doubt or next(_hidden_meanings(unit, everything), None)
    extensions = tuple(dict.fromkeys(_enabled_extensions(everything)))
    module = replace(_lower(declarations, everything), extensions=extensions)
    functions = (
        _made_opaque(each, doubt) if doubt and each.is_kernel else _within_the_rules(each, module)
        for each in module.functions
    )
    return replace(module, functions=tuple(functions))


def _with_pragmas(
    unit: Any, texts: Mapping[str, str], options: SourceOptions, reparse: Callable[[str, Mapping[str, str]], Any]
) -> Any:
    """The same unit, unless it has a pragma to mark. Raises Unsupported."""
    visible = {path: marked(text) for path, text in texts.items()}
    if any(map(hides_a_pragma, visible.values())) or any("_Pragma" in (body or "") for _, body in options.macros):
        raise Unsupported("a pragma that is made by a macro or split")
    if visible == texts:
        return unit
    unit = reparse(visible.pop(MAIN_FILE), visible)
    if errors := errors_of(unit):
        raise Unsupported("a pragma in the middle of a statement", library.presumed(errors[0].location))
    return unit


def _hidden_meanings(unit: Any, everything: list[Syntax]) -> Iterator[Unsupported]:
    """Each of these can change code that lies far from it."""
    for warning in unit.diagnostics:
        if warning.option in ("-Wunknown-attributes", "-Wignored-attributes"):
            yield Unsupported("an attribute that libclang ignores", library.presumed(warning.location))
    for syntax in everything:
        if (words := pragma_of(syntax)) and len(words) == 1:
            yield Unsupported(f'"#pragma {words[0]}"', syntax.location)
        if syntax.kind == CursorKind.TYPEDEF_DECL.value and library.has_attributes(syntax.cursor):
            yield Unsupported("a typedef with an attribute", syntax.location)


def _enabled_extensions(everything: list[Syntax]) -> Iterator[str]:
    for syntax in everything:
        match pragma_of(syntax):
            case ["OPENCL", "EXTENSION", name, "enable"]:
                yield name


def _lower(declarations: list[Syntax], everything: list[Syntax]) -> ir.Module:
    statements = Statements()
    signatures = _signatures(declarations, everything, statements)
    variables, functions, contraction = [], [], None
    for syntax in declarations:
        contraction = contraction_of(syntax) or contraction
        if syntax.kind == CursorKind.VAR_DECL.value and syntax.cursor.is_definition():
            gap, pieces = _prepare(syntax)
            (declare,) = statements.each([syntax])
            if isinstance(declare, ir.Declare) and gap:
                statements.expressions.hidden.add(declare.variable)
            elif isinstance(declare, ir.Declare):
                variables.append(declare)
        elif syntax in signatures:
            function, in_signature = signatures[syntax]
            gap, pieces = _prepare(syntax)
            keys = map(identity, syntax.cursor.get_arguments())
            statements.expressions.variables.update(zip(keys, function.parameters, strict=True))
            body = statements.block(syntax.operands[-1]) if syntax.operands else ir.Block()
            function = replace(function, body=body, contraction=contraction)
            gap = in_signature or gap
            functions.append(_made_opaque(function, gap, *_loose(pieces, statements)) if gap else function)
    return ir.Module(tuple(variables), tuple(functions))


def _signatures(
    declarations: list[Syntax], everything: list[Syntax], statements: Statements
) -> dict[Syntax, tuple[ir.Function, Unsupported | None]]:
    """For each definition, a function with no body that calls may then name, and the first gap in it."""
    groups: dict[int, list[Syntax]] = {}
    for syntax in everything:
        if syntax.kind == CursorKind.FUNCTION_DECL.value:
            groups.setdefault(identity(syntax.cursor.canonical), []).append(syntax)
    expressions = statements.expressions
    expressions.functions = dict.fromkeys(groups)
    spellings = [group[0].cursor.spelling for group in groups.values()]
    names, signatures = Names(spellings), {}
    for syntax in declarations:
        cursor = syntax.cursor
        if syntax.kind != CursorKind.FUNCTION_DECL.value or not cursor.is_definition():
            continue
        key = identity(cursor.canonical)
        group = [each.cursor for each in groups[key]]
        is_overloaded = spellings.count(cursor.spelling) > 1 and not any(map(is_kernel, group))
        name = names.fresh(cursor.spelling) if is_overloaded else cursor.spelling
        function = expressions.functions[key] = lower_signature(
            group, cursor, name, expressions.types, expressions.gaps
        )
        signatures[syntax] = (function, next(iter(expressions.gaps), None))
        expressions.gaps.clear()
    return signatures


def _prepare(declaration: Syntax) -> tuple[Unsupported | None, list[Syntax]]:
    """Why the whole of it is opaque, if it is, and the pieces that had to be cut out of it."""
    try:
        complete(declaration)
    except Unsupported as unsupported:
        return unsupported, cut_up(declaration)
    return None, []


def _loose(pieces: list[Syntax], statements: Statements) -> Iterator[ir.Stmt]:
    for piece in pieces:
        if piece.is_expression:
            holder = Syntax(piece.cursor, CursorKind.UNEXPOSED_EXPR.value, piece.spans, [piece])
            yield ir.Evaluate(statements.expressions.opaque(holder, VOID))
        else:
            yield from statements.each([piece])


def _made_opaque(function: ir.Function, gap: Unsupported, *loose: ir.Stmt) -> ir.Function:
    whole = opaque(gap, function.location, function.body, *loose, jumps=bool(loose))
    return replace(function, body=ir.Block((whole,)))


def _within_the_rules(function: ir.Function, module: ir.Module) -> ir.Function:
    """clang takes more than OpenCL C, such as a `float` that starts an atomic, or a `break` in a loop's head."""
    try:
        verify_function(function, module)
    except MalformedIR as broken:
        return _made_opaque(function, Unsupported("code outside the rules of the IR", broken.node.location))
    return function
