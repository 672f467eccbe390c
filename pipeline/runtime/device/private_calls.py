"""Every private name of pyopencl's that pipeline uses. Where a release lacks one, the public way takes its place.

The times are the host's for one call, with pyopencl 2026.1.5 on Intel's CPU runtime, where a launch takes 2.8 µs.
"""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import pyopencl as cl

DriverProgram: TypeAlias = Any  # pyopencl's Program, or the bare object that it wraps
CodeKind: TypeAlias = Literal["source", "spirv", "binary", "builtin"]


def _find(*path: str) -> Any:
    found = getattr(cl, "_cl", None)
    for name in path:
        found = getattr(found, name, None)
    return found


# Transfers. cl.enqueue_copy first works out what kind of copy is meant: 3.1 to 3.8 µs, against 1.7 to 2.1.


def _copy(
    queue: Any, source: Any, target: Any, nbytes: int, source_offset: int, target_offset: int, wait_for: Any = None
) -> cl.Event:
    return cl.enqueue_copy(
        queue, target, source, byte_count=nbytes, src_offset=source_offset, dst_offset=target_offset, wait_for=wait_for
    )


def _read(queue: Any, source: cl.Buffer, data: Any, offset: int, wait_for: Any, blocking: bool) -> Any:
    return cl.enqueue_copy(queue, data, source, src_offset=offset, wait_for=wait_for, is_blocking=blocking)


def _write(queue: Any, target: cl.Buffer, data: Any, offset: int, wait_for: Any, blocking: bool) -> Any:
    return cl.enqueue_copy(queue, target, data, dst_offset=offset, wait_for=wait_for, is_blocking=blocking)


enqueue_copy: Callable[..., cl.Event] = _find("_enqueue_copy_buffer") or _copy
enqueue_read: Callable[..., cl.Event] = _find("_enqueue_read_buffer") or _read
enqueue_write: Callable[..., cl.Event] = _find("_enqueue_write_buffer") or _write

# Arguments. set_arg tries every other kind of argument before bytes: 12 µs, against 0.4.

_SET_BYTES = "_set_arg_buf" if _find("Kernel", "_set_arg_buf") else "set_arg"


def bytes_setter(kernel: cl.Kernel) -> Callable[[int, Any], None]:
    """A function that sets a kernel's argument, by its number, to some bytes."""
    setter: Callable[[int, Any], None] = getattr(kernel, _SET_BYTES)
    return setter


# Programs. cl.Program warns of any build log, and of a build that goes round its cache, which fails on a read-only
# home. Warnings can be silenced for only one thread at a time, so builds take turns: eight small programs take
# 0.9 s on two cores, against 0.7.

_HAS_BARE_PROGRAMS = all(
    [_find("_Program", "_build"), _find("_Program", "create_with_built_in_kernels"), _find("_create_program_with_il")]
)
_silence = threading.Lock()


def create_program(context: cl.Context, device: cl.Device, kind: CodeKind, code: str | bytes) -> DriverProgram:
    """For built-in kernels, `code` is their names, joined by semicolons."""
    if _HAS_BARE_PROGRAMS:
        from_code, from_spirv = _find("_Program"), _find("_create_program_with_il")
        from_names = from_code.create_with_built_in_kernels
    else:
        from_code, from_spirv, from_names = cl.Program, cl.Program, cl.create_program_with_built_in_kernels
    if kind == "builtin":
        return from_names(context, [device], code)
    if kind == "binary":
        return from_code(context, [device], [code])
    return (from_spirv if kind == "spirv" else from_code)(context, code)


def options_added_by_pyopencl() -> str:
    return "" if _HAS_BARE_PROGRAMS else os.environ.get("PYOPENCL_BUILD_OPTIONS", "")


def build_program(program: DriverProgram, device: cl.Device, options: str = "") -> None:
    """Raises cl.Error, after which the program has its log."""
    if _HAS_BARE_PROGRAMS:
        program._build(options.encode(), [device])
        return
    with _silence, warnings.catch_warnings(action="ignore"):
        program.get_info(cl.program_info.NUM_DEVICES)  # a program that was asked something is built with no cache
        program.build([options], [device])
