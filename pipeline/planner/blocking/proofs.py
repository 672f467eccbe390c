"""All that is proved of a stencil loop, from its kernels' code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.graph import Program
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import BlockBuilder, Proxy, number, query
from pipeline.ir.kernel.types import INT, VOID, Pointer
from pipeline.ir.target import Target
from pipeline.planner.blocking.fields import fields_of
from pipeline.planner.blocking.loops import GridField, StencilLoop
from pipeline.planner.blocking.stencils import Stencil, stencil_of
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.templates import DeviceTraits, Instruction
from pipeline.planner.linking.bodies import KernelBody, body_of
from pipeline.planner.linking.options import EXACT_DIVISION, shared_options
from pipeline.support.dtypes import Numeric


class ProvedLoop(NamedTuple):
    stencils: list[Stencil]
    fields: dict[str, GridField]
    options: tuple[str, ...]  # of the build


def prove(loop: StencilLoop, programs: Mapping[str, Program], target: Target) -> ProvedLoop:
    """Raises Refusal."""
    bodies = [
        _statement_body(each, loop.statements[each], target)
        if each in loop.statements
        else body_of(programs[each.program], each.kernel.name, target)
        for each in loop.launches
    ]
    options, bodies = shared_options(bodies, target)
    stencils = [stencil_of(launch, body, loop) for launch, body in zip(loop.launches, bodies, strict=True)]
    return ProvedLoop(stencils, fields_of(loop, stencils), options)


def _statement_body(launch: op.Launch, instructions: tuple[Instruction, ...], target: Target) -> KernelBody:
    dialect, code = Dialect(DeviceTraits(target.is_cpu, target.has_double, target.address_bits), {}), BlockBuilder()
    parameters = tuple(
        ir.Variable(Pointer(each.type, "global") if each.kind == "global" else each.type, each.name)
        for each in launch.kernel.parameters
        if isinstance(each.type, Numeric)
    )
    ids = [query("global_id", Numeric(f"uint{target.address_bits}"), axis).to(INT) for axis in range(2)]
    values: list[Proxy] = []
    for operation, scalar, operands, given, (offset, steps) in instructions:
        inputs = [values[operand] for operand in operands]
        if operation in ("load", "store"):
            index = sum((own * int(step) for own, step in zip(ids, steps, strict=False)), number(int(offset)))
            result = Proxy(parameters[int(given)])[index]
        else:
            result = Proxy(parameters[int(given)]) if operation == "host" else dialect.apply(operation, inputs, scalar)
        if operation == "store":
            code.assign(result, inputs[0])
        values.append(result if operation == "store" else code.declare("value", result))
    name = launch.kernel.name
    kernel = ir.Function(name, VOID, parameters, code.block(), is_kernel=True, contraction="OFF")
    module = ir.Module((), (*dialect.helpers.values(), kernel), ("cl_khr_fp64",) * target.has_double)
    return KernelBody(name, module, frozenset([EXACT_DIVISION] * target.exact_division))
