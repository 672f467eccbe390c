"""What the functions that build library steps have in common."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.support.dtypes import Shape

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")  # numbered as in edges.cl


def require_1_to_3_dimensions(step: StepBuilder) -> None:
    step.require(step.value("1 <= src.ndim <= 3"), "src must have 1 to 3 dimensions, not {src.ndim}")


def group_size(step: StepBuilder, most: int) -> int:
    """The largest power of two, up to `most`, that the device takes."""
    limit: int = step.constant("device.max_work_group_size")
    return 1 << (min(most, limit).bit_length() - 1)


def in_3_dimensions(shape: Shape) -> Shape:
    return (1,) * (3 - len(shape)) + shape


def ceil_div(size: int, divisor: int) -> int:
    return -(-size // divisor)


def axis_passes(step: StepBuilder, like: str) -> Iterator[tuple[str, dict[str, str]]]:
    """For each axis, the name of a pass and its buffers. They lead from src to dst through buffers `like` another."""
    between = ("once", "twice")[: len(step.shape("src")) - 1]
    for name in between:
        step.buffer(name, like=like)
    for name, source, target in zip(("first", "second", "third"), ("src", *between), (*between, "dst"), strict=False):
        yield name, {"src": source, "dst": target}
