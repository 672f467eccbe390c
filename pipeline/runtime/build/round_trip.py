"""A switch for testing: with PIPELINE_ROUND_TRIP set to a folder, programs are built from their kernel IR.

The folder gets each rendering, as `KEY.cl`. One with an opaque node is `KEY.opaque.cl`, and its source is built.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pipeline.frontend import opencl_c
from pipeline.frontend.opencl_c.modules import lower_program, source_of
from pipeline.ir.graph import Program
from pipeline.ir.kernel.nodes import Opaque
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.verify import verify
from pipeline.ir.kernels import Source
from pipeline.runtime.device.devices import Device
from pipeline.support import cache


def through_the_ir(program: Program, device: Device, folder: Path) -> Program:
    if program.source is None:
        return program
    headers = tuple(Path(header).read_bytes() for header in opencl_c.header_files(program.source))
    added = device.target.added_options
    rendered, is_whole = _rendering(program.source, added, device.extensions, device.target.address_bits, headers)
    folder.mkdir(parents=True, exist_ok=True)
    name = cache.key_of(rendered.text)[:16] + (".cl" if is_whole else ".opaque.cl")
    (folder / name).write_text(rendered.text, encoding="utf-8", errors="backslashreplace")
    return replace(program, source=rendered) if is_whole else program


@lru_cache(maxsize=256)
def _rendering(
    source: Source, added_options: str, extensions: frozenset[str], address_bits: int, headers: tuple[bytes, ...]
) -> tuple[Source, bool]:
    """`headers` is only part of the key."""
    module = lower_program(replace(source, options=(*source.options, added_options)), extensions, address_bits)
    verify(module)
    return source_of(module, source), bool(module.functions) and not any(find(module, Opaque))
