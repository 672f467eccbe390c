"""Ways round the faults of drivers that would otherwise give a wrong result in silence, or crash."""

from __future__ import annotations

import os
import re
from math import prod

from pipeline.diagnostics import Problem
from pipeline.frontend.opencl_c import read_program
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Kernel, Negations
from pipeline.runtime.device.devices import Device

# Intel's compiler turns min(id, n) into a bound on its loop over work-items, and so skips those past n.
# It leaves an id alone that an assumption also uses.
_GUARDED_IDS = [
    f"#define {query}(axis) ({{ size_t pipeline_id = {query}(axis); "
    "__builtin_assume(pipeline_id < (1UL << 62)); pipeline_id; })"
    for query in ("get_global_id", "get_local_id")
]
_NO_OPTIMISER = "-cl-opt-disable"
_RELAXED_MATHS = re.compile(r"-cl-(fast-relaxed-math|unsafe-math-optimizations|no-signed-zeros|mad-enable)\b")
_MAY_HAVE_BARRIER = re.compile(r"barrier|work_group_(?!size)|wait_group_events")
_CONTRACTION_ON = re.compile(r"FP_CONTRACT\s+(ON|DEFAULT)")
_FIRST_POCL_WITH_BAD_LOOPS = 7
_ADDS_BARRIERS = "POCL_FORCE_PARALLEL_OUTER_LOOP"
# PoCL's usual way to run a group miscompiles some loops with barriers. It takes that way for any kernel without them,
# whatever the method, and would add barriers of its own to that kernel's loops.
_POCL_SETTINGS = {"POCL_WORK_GROUP_METHOD": "cbs", _ADDS_BARRIERS: "0"}


def driver_settings(device: Device) -> dict[str, str]:
    """Environment variables that the device's compiler needs, and that the user has not set."""
    needed = _POCL_SETTINGS if device.pocl_release >= _FIRST_POCL_WITH_BAD_LOOPS else {}
    return {name: value for name, value in needed.items() if name not in os.environ}


def setting_options(device: Device) -> list[str]:
    """Build options that stand for a setting which the driver's cache ignores, lest it give code made without it."""
    is_set = device.pocl_release >= _FIRST_POCL_WITH_BAD_LOOPS and os.environ.get(_ADDS_BARRIERS) == "0"
    return ["-DPIPELINE_NO_ADDED_BARRIERS"] if is_set else []


def preamble_and_options(program: Program, device: Device, whole_text: str) -> tuple[list[str], list[str]]:
    """The lines to put before a program, and the options to build it with. `whole_text` includes its headers."""
    assert program.source
    options = list(program.source.options)
    if not device.is_intel_cpu:
        return [], options
    negations = _negations(program, device, whole_text)
    if not negations.subtracts:
        return _GUARDED_IDS, options
    # Intel's compiler keeps one copy of a negated float for all the work-items at a barrier. Contraction
    # and relaxed maths make negations out of subtractions; one that is written out is safe only unoptimised.
    lines = [*_GUARDED_IDS, "#pragma OPENCL FP_CONTRACT OFF"]
    if "-cl-fast-relaxed-math" in " ".join(options):
        lines.append("#define __FAST_RELAXED_MATH__ 1")
    options = [_RELAXED_MATHS.sub("", option) for option in options]
    if negations.written or _CONTRACTION_ON.search(whole_text):
        options.append(_NO_OPTIMISER)
    return lines, options


def may_crash_the_compiler(generated: str, device: Device) -> bool:
    """Intel's vectoriser may recurse for ever on a value that a loop carries past a barrier."""
    return device.is_intel_cpu and "barrier(" in generated


def slow_build(program: Program, device: Device, whole_text: str) -> Problem | None:
    assert program.source
    if _NO_OPTIMISER in " ".join(program.source.options):
        return None
    negations = _negations(program, device, whole_text)
    if where := negations.written:
        cause, remedy = f"the negation before a barrier at {where.file}:{where.line}", "write 0 - x for -x"
    elif negations.subtracts and _CONTRACTION_ON.search(whole_text):
        cause, remedy = "a contracted subtraction before a barrier", "remove the FP_CONTRACT pragma"
    else:
        return None
    message = f'the program "{program.name}" runs unoptimised, since Intel\'s CPU runtime may miscompile {cause}'
    return Problem("slow-build", message, f"for full speed, {remedy}, or choose another device")


def _negations(program: Program, device: Device, whole_text: str) -> Negations:
    if program.generated:
        return program.negations  # our own code keeps nothing but indices across its barriers
    if not _MAY_HAVE_BARRIER.search(whole_text):
        return Negations()
    assert program.source
    return read_program(program.source, device.target.extensions, device.target.address_bits).negations


def largest_group(device: Device, kernel: Kernel, reported: int) -> int:
    """The most work-items that a group of this kernel can have, given its CL_KERNEL_WORK_GROUP_SIZE."""
    if device.is_nvidia or device.is_llvmpipe:
        return device.target.max_work_group_size  # they run groups beyond what they report
    if device.is_rocm and kernel.required_local:
        return max(reported, prod(kernel.required_local))  # its limit of 256 is only for kernels that require no size
    return reported
