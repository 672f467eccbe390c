"""Kernel bodies as trees, for questions that a program's summary does not answer."""

from __future__ import annotations

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c.library import kind_of
from pipeline.frontend.opencl_c.lowering import Lowering
from pipeline.frontend.opencl_c.options import options_of
from pipeline.frontend.opencl_c.parse import DESKTOP_EXTENSIONS, PRELUDE_FILE, errors_of, parse
from pipeline.frontend.opencl_c.signatures import is_kernel
from pipeline.frontend.opencl_c.tree import Function
from pipeline.ir.kernels import Source


def kernel_bodies(source: Source) -> dict[str, Function]:
    """The kernels as a usual desktop device sees them; none if the program has errors there."""
    unit = parse(source.text, options_of(source), DESKTOP_EXTENSIONS, [])
    if errors_of(unit):
        return {}
    functions = [
        cursor
        for cursor in unit.cursor.get_children()
        if kind_of(cursor) == CursorKind.FUNCTION_DECL.value and str(cursor.location.file) != PRELUDE_FILE
    ]
    lowering = Lowering({function.spelling for function in functions})
    return {function.spelling: lowering.lower(function) for function in functions if is_kernel(function)}
