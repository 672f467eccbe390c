"""The tasks of `std:laplace`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import require_1_to_5_dimensions
from pipeline.std.strips import launch_strips
from pipeline.std.windows import mode_numbers, neighbourhoods

_ROWS = 4  # that a work-item makes
_LEFT_OUT = -1  # in place of an axis' mode


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    shape = step.shape("src")
    axes = _axes(step, len(shape))
    chosen = dict(zip(axes, mode_numbers(step, len(axes)), strict=True))
    modes = [chosen.get(axis, _LEFT_OUT) for axis in range(-5, 0)]
    reaches = [int(axis in chosen) for axis in range(-len(shape), 0)]
    step.is_local(neighbourhoods([2 * reach + 1 for reach in reaches], reaches, modes[-len(shape) :]))

    files = ["elements.cl", "edges.cl", "strips.cl", "laplace.cl"]
    types = {"SRC": "{src.dtype}", "DST": "{dst.dtype}", "IS_MASK": "{dst.dtype == 'bool'}"}
    step.program("laplace", files, **types, STACKED=max(0, len(shape) - 2), ROWS=_ROWS)
    stack = [*(1, 1, 1, *shape[:-2])[-3:], 0]
    launch_strips(step, shape, _ROWS, {"stack": stack, "modes": [*modes, 0, 0, 0]}, kernel="laplace")


def _axes(step: StepBuilder, ndim: int) -> list[int]:
    """Counted from the end."""
    given = step.constant("axes")
    listed = range(ndim) if given == () else given if isinstance(given, tuple) else (given,)
    axes = [int(axis) % ndim - ndim for axis in listed if axis in range(-ndim, ndim)]
    step.require(len(listed) == len(set(axes)), f"axes must be different axes of src, from {-ndim} to {ndim - 1}")
    return axes
