"""From a source to its kernel IR, and back."""

from __future__ import annotations

from dataclasses import replace

from pipeline.frontend.opencl_c.memo import read_program
from pipeline.frontend.opencl_c.options import options_of
from pipeline.ir.kernel.nodes import Module
from pipeline.ir.kernel.render import render
from pipeline.ir.kernels import Source


def lower_program(source: Source, extensions: frozenset[str] | None = None, address_bits: int = 64) -> Module:
    """The program as `read_program` reads it. Bad source never raises."""
    return read_program(source, extensions, address_bits).module or Module((), ())


def source_of(module: Module, original: Source) -> Source:
    """What to build in place of `original`, with its options. Its macros have been expanded once already."""
    given = dict.fromkeys(name.partition("(")[0] for name, _ in options_of(replace(original, defines=())).macros)
    undefined = "".join(f"#undef {name}\n" for name in given if name.isidentifier())
    return Source(undefined + render(module, with_lines=True), options=original.options)
