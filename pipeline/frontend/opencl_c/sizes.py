"""Finds a `sizeof` whose value is the compiler's choice, by asking one that chooses otherwise."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.library import Cursor, kind_of
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.parse import users_declarations
from pipeline.frontend.opencl_c.signatures import is_kernel, signature

MEASURES = re.compile(r"sizeof|[aA]lignof")


def contrary(options: SourceOptions) -> SourceOptions:
    """With other sizes for pointers, size_t and its kin, enums and bool."""
    return replace(
        options,
        address_bits=32 if options.address_bits == 64 else 64,
        flags=(*options.flags, "-fshort-enums"),
        macros=(("bool", "short"), ("_Bool", "short"), *options.macros),
    )


def measures_in(unit: Any) -> list[object]:
    """The value of each `sizeof` and its kin, in order."""
    return [measure for declaration in users_declarations(unit) for measure in _measures(declaration)]


def _measures(declaration: Cursor) -> Iterator[object]:
    # libclang does not show an attribute's operands.
    if kind_of(declaration) == CursorKind.FUNCTION_DECL.value and is_kernel(declaration):
        yield signature([declaration]).required_local
    pending = [declaration]
    while pending:
        cursor = pending.pop()
        if kind_of(cursor) == CursorKind.CXX_UNARY_EXPR.value:
            yield library.integer_value(cursor)
        else:
            pending.extend(cursor.get_children())
