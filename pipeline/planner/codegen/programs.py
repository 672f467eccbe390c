"""The program of a device's generated kernels. Its text is remembered, since the kernel IR is slow to import."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache as once
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.ir.graph import Program
from pipeline.ir.kernels import Source
from pipeline.ir.operations import Origin
from pipeline.ir.target import Target
from pipeline.planner.codegen.templates import DeviceTraits, KernelTemplate
from pipeline.support import cache

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module

_KIND = "generated"


def program_of(name: str, origin: Origin, target: Target, templates: Mapping[str, KernelTemplate]) -> Program:
    traits = DeviceTraits(target.is_cpu, target.has_double, target.address_bits, target.is_pocl_cpu)

    @once
    def module() -> Module:
        from pipeline.planner.codegen.lowering import lower_templates

        return lower_templates(templates, traits)

    key = cache.key_of(_generator_identity(), repr(traits), *templates)  # a kernel's name is its template's digest
    text = cache.fetch(_KIND, key)
    if text is None:
        from pipeline.ir.kernel.render import render

        text = render(module()).encode()
        cache.store(_KIND, key, text)
    return Program(name, origin.place, Source(text.decode(), options=_options(target)), generated=True, module=module)


def _options(target: Target) -> tuple[str, ...]:
    options: tuple[str, ...] = ("-cl-fp32-correctly-rounded-divide-sqrt",) if target.exact_division else ()
    if "oclgrind" in target.name.lower():
        # Once optimised, its vector comparisons are wrong, and some kernels call intrinsics that it lacks.
        options += ("-cl-opt-disable",)
    return options


@once
def _generator_identity() -> str:
    """Changes with the code that lowers or prints a template."""
    package = Path(__file__).parents[2]
    files = [package / "support/dtypes.py", *package.glob("planner/codegen/**/*.py"), *package.glob("ir/kernel/*.py")]
    return cache.key_of(*(file.read_bytes() for file in sorted(files)))
