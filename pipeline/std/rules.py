"""What the functions that build library steps have in common."""

from __future__ import annotations

from math import prod

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.support.dtypes import Shape

FLOATS = ("float", "double")
WIDE = ("long", "ulong", "double")
NULL = {"null": True}  # the argument for a pointer that a launch does not use


def require_1_to_3_dimensions(step: StepBuilder) -> None:
    step.require(step.value("1 <= src.ndim <= 3"), "src must have 1 to 3 dimensions, not {src.ndim}")


def require_1_to_5_dimensions(step: StepBuilder) -> None:
    step.require(step.value("1 <= src.ndim <= 5"), "src must have 1 to 5 dimensions, not {src.ndim}")


def has_little_local_memory(step: StepBuilder) -> bool:
    """Mesa counts local memory twice, so a device that has only 32 KiB is asked for half of it at most."""
    return bool(step.constant("device.local_mem_size") <= 2**15)


def has_few_threads(step: StepBuilder) -> bool:
    """Whether the device does best with a few long work-items that never meet, as a CPU's runtime does."""
    target = step.target
    return target.is_cpu and not target.is_simulator and not target.cuts_loops_short


def group_size(step: StepBuilder, most: int) -> int:
    """The largest power of two, up to `most`, that the device takes."""
    limit: int = step.constant("device.max_work_group_size")
    return 1 << (min(most, limit).bit_length() - 1)


def count_type(size: int) -> str:
    """For counts of so many elements. Only the host counts in 64 bits, as it adds up tiles."""
    return "uint32" if size < 2**32 else "int64"


def in_3_dimensions(shape: Shape) -> Shape:
    return (1,) * (3 - len(shape)) + shape


def ceil_div(size: int, divisor: int) -> int:
    return -(-size // divisor)


def lines_along(step: StepBuilder, axis: str) -> tuple[Value, Value, Value]:
    """How many planes src has before an axis, the axis' length, and its stride in elements. Late if the axis is."""
    shape = step.shape("src")
    strides = tuple(prod(shape[number + 1 :]) for number in range(len(shape)))
    planes = tuple(prod(shape) // max(1, length * stride) for length, stride in zip(shape, strides, strict=True))
    chosen = known(step.value(axis))
    return fold("item", planes, chosen), fold("item", shape, chosen), fold("item", strides, chosen)
