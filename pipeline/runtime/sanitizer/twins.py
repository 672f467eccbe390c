"""Twins: a kernel that first fills its `local` memory with bytes of our choosing.

The simulator's `local` memory starts as zeros, which hides a read of what nothing wrote. If a twin's results depend on
its bytes, there is such a read. (Oclgrind's own check for that crashes on correct programs.)
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pipeline.diagnostics import Location
from pipeline.expr.values import HostVariable, multiply
from pipeline.frontend.opencl_c.modules import lower_program, source_of
from pipeline.ir import operations as op
from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.graph import Program
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import ULONG, BlockBuilder, Proxy, assignment, builtin, query
from pipeline.ir.kernel.traversal import find, reachable
from pipeline.ir.kernel.types import INT, VOID, Pointer
from pipeline.ir.kernels import Parameter
from pipeline.ir.target import Target
from pipeline.support.dtypes import Numeric

_BYTE = Numeric("uint8")


class LocalStorage(NamedTuple):
    name: str
    location: Location | None
    filling: str  # the host variable that holds the byte that it is filled with


class Twin(NamedTuple):
    program: Program
    launch: op.Launch
    storages: list[LocalStorage]


def twin_of(launch: op.Launch, program: Program, target: Target) -> Twin | None:
    """None if the kernel has no `local` memory, or code that the kernel IR cannot hold."""
    if program.source is None or launch.statements or launch.kernel.splittable:
        return None
    source = replace(program.source, defines=(*program.source.defines, ("PIPELINE_SANITIZE", "1")))
    module = lower_program(source, target.extensions, target.address_bits)
    kernel = next((function for function in module.functions if function.name == launch.kernel.name), None)
    if kernel is None or any(find(module := reachable(module, kernel.name), ir.Opaque)):
        return None
    declared = [
        each for each in kernel.body.statements if isinstance(each, ir.Declare) and each.variable.space == "local"
    ]
    pieces = [
        (each.variable, Proxy(each.variable).address("local"), size_of(each.variable.type) or 0, each.location)
        for each in declared
    ] + [
        (parameter, Proxy(parameter), multiply(argument.count, argument.itemsize), parameter.location)
        for parameter, argument in zip(kernel.parameters, launch.arguments, strict=False)
        if isinstance(argument, op.Scratch)
    ]
    if not pieces or len(kernel.parameters) != len(launch.arguments):
        return None
    code, storages = BlockBuilder(), list[LocalStorage]()
    added: dict[ir.Variable, op.ByValue] = {}
    code.add(*declared)
    size_type = ULONG if target.address_bits == 64 else Numeric("uint32")
    x, y, z = (query("local_id", size_type, axis) for axis in range(3))
    with code.if_((x | y | z).eq(0)):
        for variable, pointer, nbytes, location in pieces:
            storages.append(LocalStorage(variable.name, location, f"$filling{len(storages)}"))
            size, byte = ir.Variable(INT, "size"), ir.Variable(_BYTE, "byte")
            added[size] = op.ByValue(nbytes, INT)
            added[byte] = op.ByValue(HostVariable(storages[-1].filling, "int"), _BYTE)
            _fill(code, pointer.to(Pointer(_BYTE, "local")), Proxy(size), Proxy(byte))
    code.barrier()
    code.add(*(each for each in kernel.body.statements if not any(each is moved for moved in declared)))
    body = replace(kernel.body, statements=code.block().statements)
    filling = replace(kernel, parameters=(*kernel.parameters, *added), body=body)
    module = replace(module, functions=tuple(filling if each is kernel else each for each in module.functions))
    parameters = [Parameter(each.name, "value", value.type, value.type.c_name) for each, value in added.items()]
    signature = replace(launch.kernel, parameters=(*launch.kernel.parameters, *parameters))
    return Twin(
        replace(program, source=source_of(module, source)),
        replace(launch, kernel=signature, arguments=(*launch.arguments, *added.values())),
        storages,
    )


def _fill(code: BlockBuilder, start: Proxy, size: Proxy, byte: Proxy) -> None:
    """Sixteen bytes at a time, since every instruction is slow here."""
    with code.for_("at", 0, lambda at: at + 16 <= size, lambda at: assignment(at, 16, "+")) as at:
        code.evaluate(builtin("vstore16", VOID, byte.to(Numeric("uint8", 16)), 0, start + at))
    with code.for_("at", size / 16 * 16, lambda at: at < size) as at:
        code.assign(start[at], byte)
