"""An array as lines along one axis."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.windows import along_one_axis
from pipeline.support.limits import STEP_ELEMENTS


@dataclass(frozen=True)
class Lines:
    """The array has the shape [planes, length, stride], and its lines run along the middle axis."""

    planes: int
    length: int
    stride: int

    @property
    def count(self) -> int:
        return self.planes * self.stride

    @property
    def size(self) -> int:
        return self.count * self.length


def lines_of(step: StepBuilder) -> Lines:
    """The lines of src along the param `axis`."""
    if step.constant("axis") == ():
        return _short_enough(step, Lines(1, prod(step.shape("src")), 1))
    step.require(step.value("-src.ndim <= axis < src.ndim"), "axis must be from {-src.ndim} to {src.ndim - 1}")
    step.require(step.value("axis == int(axis)"), "axis must be a whole number")
    shape, axis = step.shape("src"), step.constant("int(axis) % src.ndim")
    step.is_local(along_one_axis(step, None))
    return _short_enough(step, Lines(prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])))


def _short_enough(step: StepBuilder, lines: Lines) -> Lines:
    step.require(
        lines.length <= STEP_ELEMENTS, f"a line may have up to {STEP_ELEMENTS:,} elements, not {lines.length:,}"
    )
    return lines
