"""The program of one pass. Its text is remembered, since the kernel IR is slow to import."""

from __future__ import annotations

from functools import cache as once
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.diagnostics import Place
from pipeline.frontend.resolve.compute.fourier.templates import GroupTile, PassTemplate
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Source
from pipeline.support import cache

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module

_KIND = "generated"


def program_of(name: str, place: Place, template: PassTemplate, address_bits: int) -> Program:
    module = partial(_module, template, address_bits)
    key = cache.key_of(_generator_identity(), template.name(), str(address_bits))
    text = cache.fetch(_KIND, key)
    if text is None:
        from pipeline.ir.kernel.render import render

        text = render(module()).encode()
        cache.store(_KIND, key, text)
    return Program(name, place, Source(text.decode()), generated=True, module=module)


@lru_cache(maxsize=32)
def _module(template: PassTemplate, address_bits: int) -> Module:
    from pipeline.frontend.resolve.compute.fourier.group_kernel import GroupKernel
    from pipeline.frontend.resolve.compute.fourier.lines import LineWriter
    from pipeline.frontend.resolve.compute.fourier.vector_kernel import VectorKernel
    from pipeline.ir.kernel.nodes import Module

    lines = LineWriter(template, address_bits)
    (GroupKernel(lines, template.tile) if isinstance(template.tile, GroupTile) else VectorKernel(lines)).write()
    return Module((), (lines.function(),), ("cl_khr_fp64",) if template.scalar == "float64" else ())


@once
def _generator_identity() -> str:
    """Changes with the code that writes or prints a pass."""
    folder = Path(__file__).parent
    files = [*folder.glob("*.py"), *folder.parents[3].glob("ir/kernel/*.py")]
    return cache.key_of(*(file.read_bytes() for file in sorted(files)))
