"""What the steps share that launch a work-item for each element of a grid, as `headers/grid.cl` describes it."""

from __future__ import annotations

from pipeline.expr.values import UNKNOWN, Value
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import FLOATS, in_3_dimensions


def grid_of(step: StepBuilder) -> list[int]:
    """The kernels' argument `grid`: the width, height and depth of src, and its number of dimensions."""
    shape = step.shape("src")
    return [*reversed(in_3_dimensions(shape)), len(shape)]


def launch_on_grid(
    step: StepBuilder, kernel: str, writes: str = "", sizes: list[int] | None = None, **args: Value
) -> None:
    step.task(**grid_task(step, kernel, writes, sizes, **args))


def grid_task(
    step: StepBuilder, kernel: str, writes: str = "", sizes: list[int] | None = None, **args: Value
) -> dict[str, Value]:
    """A launch over all of src, or over `sizes`. `writes` names the pointers whose old contents it has no use for."""
    grid = grid_of(step)
    access = dict.fromkeys(writes.split(), "write")
    return {"kernel": kernel, "args": {"grid": grid, **args}, "global": sizes or grid[:3], "access": access}


def require_connectivity(step: StepBuilder, connectivity: str = "connectivity") -> Value:
    value = step.value(connectivity)
    step.require(step.value("value in [1, 2, 3]", value=value), "connectivity must be 1, 2 or 3")
    step.require(step.value("value <= src.ndim", value=value), "connectivity must be from 1 to {src.ndim}")
    return value


def require_shape_of_src(step: StepBuilder, name: str) -> None:
    message = f"{name} must have the shape of src, {{src.shape}}, not {{{name}.shape}}"
    step.require(step.value(f"{name}.shape == src.shape"), message)


def require_labels(step: StepBuilder, name: str) -> None:
    held = step.value(f"{name}.dtype")
    message = f"{name} must hold integer labels, not {{{name}.dtype}}; std:label numbers the objects in a mask"
    step.require(held is UNKNOWN or held not in (*FLOATS, "bool"), message)


def require_value_of_src(step: StepBuilder, param: str) -> None:
    """A kernel's argument is checked against its type, but that of bool is a byte."""
    message = f"{param} must be 0 or 1, since src holds bool"
    step.require(step.value(f"src.dtype != 'bool' or {param} in [0, 1]"), message)
