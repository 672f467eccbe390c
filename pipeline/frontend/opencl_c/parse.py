"""Runs libclang on a source as a device would see it, and words its errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from clang import cindex
from clang.cindex import CursorKind

from pipeline.diagnostics import Diagnostic, Location, Note
from pipeline.frontend.opencl_c import library
from pipeline.frontend.opencl_c.includes import content_of
from pipeline.frontend.opencl_c.library import Cursor, identity, kind_of
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.prelude import prelude

STANDARDS = ("CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0")
# No such folder exists, so a quoted `#include` finds nothing beside these two.
PRELUDE_FILE = "/<pipeline>/prelude.h"
MAIN_FILE = "/<pipeline>/source"

# Compilers define the macro of each of these exactly if the device lists it. Of other extensions, not all do.
DESKTOP_EXTENSIONS = frozenset(
    {
        "cl_khr_3d_image_writes",
        "cl_khr_byte_addressable_store",
        "cl_khr_fp64",
        "cl_khr_global_int32_base_atomics",
        "cl_khr_global_int32_extended_atomics",
        "cl_khr_int64_base_atomics",
        "cl_khr_int64_extended_atomics",
        "cl_khr_local_int32_base_atomics",
        "cl_khr_local_int32_extended_atomics",
    }
)
# OpenCL C 3.0's optional features. Accepting them all leaves the last word to the device's compiler.
_FEATURES = (
    "atomic_order_acq_rel",
    "atomic_order_seq_cst",
    "device_enqueue",
    "generic_address_space",
    "images",
    "pipes",
    "program_scope_global_variables",
    "read_write_images",
    "subgroups",
)
_FEATURE_OF_EXTENSION = {"cl_khr_fp64": "fp64", "cl_khr_3d_image_writes": "3d_image_writes"}
_FIXED_ARGUMENTS = (
    "-x cl -nostdinc -cl-no-stdinc -Xclang -fdeclare-opencl-builtins"
    " -Xclang -disable-pragma-debug-crash -ferror-limit=0 -fbracket-depth=1024"
    # Recent releases of clang make errors of what most drivers only warn about.
    " -Wno-int-conversion -Wno-implicit-int -Wno-incompatible-function-pointer-types"
)
_REMEDIES = (
    (r"file not found", "correct the name, or add the header's folder to the program's `include`"),
    (r"byte order mark", "save the header as UTF-8"),
    (r"type name '(u8)?R'", "no compiler can `#include` a C++ raw string: name its file before the kernels' instead"),
    (r"undeclared|unknown type name", "declare it, or give it a value in the program's `defines`"),
    (r"cl_khr_\w+|requires .* support", "enable the extension, and choose a device that has it"),
    (r"no matching function|is ambiguous", "cast the arguments to types that the function takes"),
    (r"OpenCL C version", 'ask for a later language in the program\'s `options`: "-cl-std=CL2.0"'),
)


class ParseFailure(Exception):
    """libclang gave no translation unit at all."""


def parse(
    text: str,
    options: SourceOptions,
    extensions: frozenset[str],
    masked: Iterable[str],
    headers: Iterable[tuple[str, str]] = (),
) -> Any:
    """A translation unit.

    The paths in `masked` are never opened: including one is an error. `headers` gives texts to read in place of files.
    """
    arguments = [*_FIXED_ARGUMENTS.split(), "-include", PRELUDE_FILE, *options.flags]
    arguments += ["-target", "spir64" if options.address_bits == 64 else "spir"]
    standard = options.standard if options.standard in STANDARDS else "CL1.2"
    arguments.append(f"-cl-std={standard}")
    arguments += _extension_arguments(extensions)
    for name, body in options.macros:
        if name:
            arguments.append(f"-U{name}" if body is None else f"-D{name}={body}")
    arguments += [f"-I{os.path.abspath(folder)}" for folder in options.include]
    files = [(MAIN_FILE, _encoded(text)), (PRELUDE_FILE, _encoded(prelude()))]
    files += [(path, b"#error this is a pipe or a device, not a header") for path in masked]
    files += [(path, _encoded(header)) for path, header in headers]
    try:
        return cindex.Index.create().parse(MAIN_FILE, [_encoded(each) for each in arguments], files)
    except cindex.TranslationUnitLoadError as error:
        raise ParseFailure from error


def users_declarations(unit: Any) -> list[Any]:
    everything = unit.cursor.get_children()
    return [cursor for cursor in everything if library.presumed(cursor.location).file not in ("", PRELUDE_FILE)]


def rests_on_the_prelude(declaration: Cursor) -> bool:
    """Whether its value follows from a constant, such as CLK_FILTER_LINEAR, that each vendor chooses."""
    pending, seen = [declaration], set()
    while pending:
        cursor = pending.pop()
        if kind_of(cursor) == CursorKind.DECL_REF_EXPR.value:
            cursor = cursor.referenced
            cursor = cursor.semantic_parent if kind_of(cursor) == CursorKind.ENUM_CONSTANT_DECL.value else cursor
            if identity(cursor) in seen:
                continue
            seen.add(identity(cursor))
        if kind_of(cursor) == CursorKind.ENUM_DECL.value and library.presumed(cursor.location).file == PRELUDE_FILE:
            return True
        pending.extend(cursor.get_children())
    return False


def errors_of(unit: Any) -> list[Any]:
    return [found for found in unit.diagnostics if found.severity >= cindex.Diagnostic.Error]


def diagnostic_of(error: Any, start: Location, text: str) -> Diagnostic:
    """libclang's `error` in our form. One that lies in no file of the user's is put at `start`."""
    message = _message(error)
    where = library.presumed(error.location)
    if not _is_users(where):
        return source_error(start, message, "correct the program's `defines` or `options`")
    fitting = (remedy for pattern, remedy in _REMEDIES if re.search(pattern, message))
    notes = [Note(library.presumed(child.location), _note_text(child)) for child in error.children]
    notes = [note for note in notes if _is_users(note.location) and note.location != where]
    where = replace(where, column=_column_in_characters(error.location, text) or where.column)
    return source_error(where, message, next(fitting, "correct the OpenCL C here"), tuple(notes[:2]))


def _column_in_characters(location: Any, text: str) -> int | None:
    """clang counts bytes."""
    file = location.file.name if location.file else ""
    content = _encoded(text) if file == MAIN_FILE else content_of(file)
    if content is None:
        return None
    before = content[location.offset - location.column + 1 : location.offset]
    return len(before.decode("utf-8-sig", errors="replace")) + 1


def source_error(where: Location, message: str, help: str, notes: tuple[Note, ...] = ()) -> Diagnostic:
    return Diagnostic(where.file, where.line, where.column, "error", "kernel-source", message, help, 1, notes)


def _extension_arguments(extensions: frozenset[str]) -> list[str]:
    names = sorted(name for name in extensions if name.isidentifier())
    features = [*_FEATURES, *(_FEATURE_OF_EXTENSION[name] for name in names if name in _FEATURE_OF_EXTENSION)]
    enabled = [*names, *(f"__opencl_c_{feature}" for feature in features)]
    switches = ",".join(["-all", *(f"+{name}" for name in enabled)])
    return ["-Xclang", f"-cl-ext={switches}", *(f"-D{name}=1" for name in names)]


def _is_users(where: Location) -> bool:
    return where.file not in ("", PRELUDE_FILE, "<command line>", "<built-in>")


def _message(error: Any) -> str:
    try:
        return str(error.spelling)
    except UnicodeDecodeError as failure:
        return failure.object.decode(errors="replace")


def _note_text(note: Any) -> str:
    text = _message(note)
    return "its file is included here" if text.startswith("in file included from") else text


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")
