"""Kernels as the device's compiler sees them, for programs that libclang cannot vouch for."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem, SpecError
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Kernel, Parameter, ParameterKind, ProgramInfo
from pipeline.runtime.build.build_logs import explain_log
from pipeline.runtime.build.programs import POCL_PREFIX, build, c_name, create_kernel
from pipeline.runtime.build.type_probes import probed_types
from pipeline.runtime.device.devices import Device
from pipeline.support.dtypes import ElementType, Struct, opencl_types

_SPACES: dict[int, ParameterKind] = {
    cl.kernel_arg_address_qualifier.GLOBAL: "global",
    cl.kernel_arg_address_qualifier.CONSTANT: "constant",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
}
_SPELLED_OUT = {"unsigned char": "uchar", "unsigned short": "ushort", "unsigned int": "uint", "unsigned long": "ulong"}


def compiled_info(program: Program, device: Device, context: cl.Context, parsed: ProgramInfo) -> ProgramInfo:
    """What `parsed` says is used only for what the driver cannot tell: places in the source, and structs' fields."""
    built = build(program, device, context, with_argument_info=True)
    try:
        listed = program.builtin or built.get_info(cl.program_info.KERNEL_NAMES).split(";")
        names = [name.removeprefix(POCL_PREFIX) for name in listed if name]
        kernels = {name: _kernel(program, create_kernel(built, name), name, device, parsed) for name in names}
    except cl.Error as error:
        raise SpecError(explain_log(program, "", device.name, str(error))) from None
    guesses: dict[str, ElementType | None] = {}
    for kernel in kernels.values():
        for number, parameter in enumerate(kernel.parameters):
            if name := _name_of_unknown_type(parameter):
                guesses[name] = guesses.get(name) or _guess(parsed, name, kernel, number)
    types = probed_types(program, device, context, guesses)

    def completed(parameter: Parameter) -> Parameter:
        name = _name_of_unknown_type(parameter)
        return replace(parameter, type=types[name]) if name else parameter

    kernels = {
        name: replace(kernel, parameters=tuple(map(completed, kernel.parameters))) for name, kernel in kernels.items()
    }
    # A struct goes by its tag and its typedefs, and each of those names must give the same layout.
    corrected = {guesses[name]: element for name, element in types.items() if isinstance(element, Struct)}
    named = {name: corrected.get(element, element) for name, element in parsed.types.items()}
    named |= {name: element for name, element in types.items() if element and name.isidentifier()}
    return ProgramInfo(kernels, named, parsed.headers)


def _kernel(program: Program, kernel: cl.Kernel, name: str, device: Device, parsed: ProgramInfo) -> Kernel:
    try:
        parameters = tuple(_parameter(kernel, number) for number in range(kernel.num_args))
    except cl.Error:
        if name not in parsed.kernels:
            message = f'{device.name} gives no argument information for the program "{program.name}"'
            remedy = f'give its prototypes: signatures = ["kernel void {c_name(name)}(global float *x, int n);"]'
            raise SpecError([Problem("missing-key", message, remedy).at(program.place)]) from None
        parameters = parsed.kernels[name].parameters
    required: Any = ()
    with contextlib.suppress(cl.Error):
        required = tuple(kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.handle))
    location = parsed.kernels[name].location if name in parsed.kernels else None
    return Kernel(name, parameters, location, required if any(required) else None)


def _name_of_unknown_type(parameter: Parameter) -> str | None:
    if parameter.type is not None or parameter.kind not in ("value", *_SPACES.values()):
        return None
    if parameter.kind == "value":
        return parameter.spelling
    # A typedef of the pointer itself hides what it points to.
    pointee = parameter.spelling.removeprefix(parameter.kind).removesuffix("*").strip()
    return pointee if parameter.spelling.endswith("*") and pointee != "void" else None


def _guess(parsed: ProgramInfo, name: str, kernel: Kernel, number: int) -> ElementType | None:
    known = parsed.types.get(name) or parsed.types.get(name.rpartition(" ")[2])
    theirs = parsed.kernels[kernel.name].parameters if kernel.name in parsed.kernels else ()
    if known is None and len(theirs) == len(kernel.parameters) and name in theirs[number].spelling:
        return theirs[number].type
    return known


def _parameter(kernel: cl.Kernel, number: int) -> Parameter:
    def info(key: Any) -> Any:
        return kernel.get_arg_info(number, key)

    name, spelling = info(cl.kernel_arg_info.NAME), info(cl.kernel_arg_info.TYPE_NAME).strip()
    name = name.removeprefix(POCL_PREFIX)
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
        return Parameter(name, "value", opencl_types().get(bare), bare, may_write=False)
    qualifiers = info(cl.kernel_arg_info.TYPE_QUALIFIER)
    constant = space == "constant" or qualifiers & cl.kernel_arg_type_qualifier.CONST
    restrict = bool(qualifiers & cl.kernel_arg_type_qualifier.RESTRICT)
    spelling = f"{space} {bare} *" if spelling.endswith("*") else bare
    return Parameter(name, space, opencl_types().get(bare), spelling, True, not constant, restrict)
