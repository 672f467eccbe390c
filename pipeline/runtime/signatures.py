"""Kernels as the device's compiler sees them, for programs that libclang cannot vouch for."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem, SpecError
from pipeline.dtypes import ElementType, Numeric, Struct, builtin_types
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Kernel, Parameter, ParameterKind, ProgramInfo
from pipeline.runtime.devices import Device
from pipeline.runtime.programs import build

_SPACES: dict[int, ParameterKind] = {
    cl.kernel_arg_address_qualifier.GLOBAL: "global",
    cl.kernel_arg_address_qualifier.CONSTANT: "constant",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
}
_SPELLED_OUT = {"unsigned char": "uchar", "unsigned short": "ushort", "unsigned int": "uint", "unsigned long": "ulong"}
# -1 / 2 has different bytes in a signed, an unsigned and a floating type.
_PROBE = """
kernel void pipeline_type_probe(global uchar *out) {{
    out[0] = sizeof({0}); out[1] = vec_step({0});
    *(global {0} *)(out + 128) = ({0})(-1) / ({0})(2);
}}
"""


def compiled_info(program: Program, device: Device, context: cl.Context, parsed: ProgramInfo) -> ProgramInfo:
    """What `parsed` says is used only for what the driver cannot tell: places in the source, and structs."""
    built = build(program, device, context, with_argument_info=True)
    names = [name for name in built.get_info(cl.program_info.KERNEL_NAMES).split(";") if name]
    types: dict[str, ElementType | None] = dict(builtin_types()) | {"void": None}

    def type_named(name: str) -> ElementType | None:
        if name not in types:
            guess = parsed.types.get(name) or parsed.types.get(name.removeprefix("struct "))
            types[name] = guess if isinstance(guess, Struct) else _probe(program, device, context, name) or guess
        return types[name]

    kernels = {}
    for name in names:
        kernel = cl.Kernel(built, name)
        try:
            parameters = tuple(_parameter(kernel, number, type_named) for number in range(kernel.num_args))
        except cl.Error:
            if name not in parsed.kernels:
                message = f'{device.name} gives no argument information for the program "{program.name}"'
                remedy = 'give its prototypes: signatures = ["kernel void name(global float *x, int n);"]'
                raise SpecError([Problem("missing-key", message, remedy).at(program.place)]) from None
            parameters = parsed.kernels[name].parameters
        required: Any = tuple(
            kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.handle)
        )
        location = parsed.kernels[name].location if name in parsed.kernels else None
        kernels[name] = Kernel(name, parameters, location, required if any(required) else None)
    found = {name: element for name, element in types.items() if element and name not in builtin_types()}
    return ProgramInfo(kernels, {**parsed.types, **found}, parsed.headers)


def _parameter(kernel: cl.Kernel, number: int, type_named: Any) -> Parameter:
    def info(key: Any) -> Any:
        return kernel.get_arg_info(number, key)

    name, spelling = info(cl.kernel_arg_info.NAME), info(cl.kernel_arg_info.TYPE_NAME).strip()
    bare = spelling.rstrip("* ")
    bare = _SPELLED_OUT.get(bare, bare)
    if bare in ("image2d_t", "image3d_t"):
        access, modes = info(cl.kernel_arg_info.ACCESS_QUALIFIER), cl.kernel_arg_access_qualifier
        reads, writes = access != modes.WRITE_ONLY, access != modes.READ_ONLY
        return Parameter(name, "image", None, bare, reads, writes, image_dimensions=int(bare[5]))
    if bare == "sampler_t" or bare.startswith("image"):
        return Parameter(name, "sampler" if bare == "sampler_t" else "unsupported", None, bare)
    space = _SPACES.get(info(cl.kernel_arg_info.ADDRESS_QUALIFIER))
    if space is None:
        return Parameter(name, "value", type_named(bare), bare, may_write=False)
    qualifiers = info(cl.kernel_arg_info.TYPE_QUALIFIER)
    constant = space == "constant" or qualifiers & cl.kernel_arg_type_qualifier.CONST
    restrict = bool(qualifiers & cl.kernel_arg_type_qualifier.RESTRICT)
    # A typedef of the pointer itself hides what it points to.
    pointee = type_named(bare) if spelling.endswith("*") else None
    return Parameter(name, space, pointee, f"{space} {bare} *", True, not constant, restrict)


def _probe(program: Program, device: Device, context: cl.Context, name: str) -> Numeric | None:
    """The scalar or vector behind a typedef. Argument information gives only the typedef's name."""
    if program.source is None:
        return None
    source = replace(program.source, text=program.source.text + _PROBE.format(name))
    answer = np.zeros(256, np.uint8)
    with contextlib.suppress(SpecError):
        kernel = cl.Kernel(build(replace(program, source=source), device, context), "pipeline_type_probe")
        queue = cl.CommandQueue(context, device.handle)
        memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, answer.nbytes)
        kernel.set_arg(0, memory)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        cl.enqueue_copy(queue, answer, memory)
        lanes = int(answer[1])
        size = int(answer[0]) // lanes
        first = answer[128 : 128 + size]
        kind = "i" if not first.any() else "u" if first.view(f"u{size}")[0] == (1 << 8 * size - 1) - 1 else "f"
        return Numeric(np.dtype(f"{kind}{size}").name, lanes)
    return None
