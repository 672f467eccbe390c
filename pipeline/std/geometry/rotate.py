"""The tasks of `std:rotate`."""

from __future__ import annotations

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.geometry.resampling import Resampling, require_finite


def build(step: StepBuilder) -> None:
    resampling = Resampling(step)
    step.require(step.value("src.ndim >= 2"), "src must have 2 to 5 dimensions, not {src.ndim}")
    step.require(fold("==", step.length(step.value("angle")), 0), "angle must be one number, in degrees")
    require_finite(step, "angle", [step.value("angle")])
    step.require(step.constant("reshape") in (False, True), "reshape must be true or false")
    lengths = step.shape("src")
    plane, ndim = _plane(step, len(lengths)), len(lengths)
    cos, sin = _cos_and_sin(step)
    turn = [[cos, sin], [fold("negative", sin), cos]]
    turn_list = fold("list", *(fold("list", *row) for row in turn))

    shape = list(lengths)
    if step.constant("reshape"):
        step.require(isinstance(known(cos), float), "an angle that is known only during the run needs reshape = false")
        height, width = (lengths[axis] for axis in plane)
        corners = fold("matrix_product", turn_list, ((0, 0, height, height), (0, width, 0, width)))
        for axis, reached in zip(plane, corners, strict=True):
            shape[axis] = int(max(reached) - min(reached) + 0.5)

    centre = fold("matrix_product", turn_list, tuple((shape[axis] - 1) / 2 for axis in plane))
    matrix: list[list[Value]] = [[0] * ndim for _ in lengths]
    offset: list[Value] = [0] * ndim
    for number, axis in enumerate(plane):
        matrix[axis][plane[0]], matrix[axis][plane[1]] = turn[number]
        offset[axis] = fold("-", (lengths[axis] - 1) / 2, fold("item", centre, number))
    resampling.by_matrix(tuple(shape), matrix, offset, plane)


def _plane(step: StepBuilder, ndim: int) -> list[int]:
    given = step.constant("axes")
    listed = given if isinstance(given, tuple) else ()
    plane = sorted({int(axis) % ndim for axis in listed if axis in range(-ndim, ndim)})
    step.require(len(listed) == len(plane) == 2, f"axes must name two of src's {ndim} axes")
    return plane


def _cos_and_sin(step: StepBuilder) -> tuple[Value, Value]:
    """Whole quarter turns are taken off in degrees, so that they are exact."""
    quarters = step.value("(int(abs(angle) % 360 // 45) + 1) // 2")
    rest = step.value("(abs(angle) % 360 - 90 * quarters) * (pi / 180)", quarters=quarters)
    cycle = step.value("[cos(rest), -sin(rest), -cos(rest), sin(rest)]", rest=rest)
    cos = step.value("cycle[quarters % 4]", cycle=cycle, quarters=quarters)
    sin = step.value("cycle[(quarters + 3) % 4] * (-1 if angle < 0 else 1)", cycle=cycle, quarters=quarters)
    return cos, sin
