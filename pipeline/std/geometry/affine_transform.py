"""The tasks of `std:affine_transform`."""

from __future__ import annotations

from pipeline.expr.values import Late, Value, fold, is_list
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.geometry.resampling import Resampling, require_finite
from pipeline.std.windows import require_each
from pipeline.support.dtypes import Shape


def build(step: StepBuilder) -> None:
    """A late matrix may show its form only during the run. Then both launches are there, and one of them is skipped."""
    resampling, offset = Resampling(step), step.per_axis("offset")
    require_finite(step, "offset", offset)
    matrix = step.value("_matrix")
    step.require(fold(">", step.length(matrix), 0), "matrix must be a list of rows, or a list for the diagonal")
    ndim = len(step.shape("src"))
    shape = _output_shape(step)

    columns = step.length(fold("item", matrix, 0))
    is_diagonal = fold("==", columns, 0)
    rows = step.length(matrix)
    step.require(
        step.value(
            "rows == src.ndim and (columns == wanted or columns == 0 and wanted == src.ndim) "
            "or columns == src.ndim + 1 and 0 <= rows - src.ndim <= 1 and wanted == src.ndim",
            rows=rows,
            columns=columns,
            wanted=len(shape),
        ),
        f"matrix must be {ndim} x {len(shape)}"
        + f", {ndim} x {ndim + 1}, {ndim + 1} x {ndim + 1}, or a diagonal of {ndim}" * (ndim == len(shape)),
    )
    lengths = [fold("==", step.length(fold("item", matrix, row)), columns) for row in range(ndim)]
    require_each(step, lengths, "the rows of matrix must have one length")
    if is_diagonal is not False and ndim == len(shape):
        _diagonal(step, resampling, shape, offset, is_diagonal)
    if is_diagonal is not True:
        _full(step, resampling, shape, offset, columns)


def _output_shape(step: StepBuilder) -> Shape:
    given = step.constant("output_shape")
    if given == ():
        return step.shape("src")
    step.require(
        isinstance(given, tuple)
        and len(given) <= 5
        and all(isinstance(length, int | float) and length >= 0 and length % 1 == 0 for length in given),
        "output_shape must be a list of 1 to 5 sizes",
    )
    return tuple(map(int, given))


def _diagonal(step: StepBuilder, resampling: Resampling, shape: Shape, offset: tuple[Value, ...], when: Value) -> None:
    scales = [_number(step, f"_matrix[{axis}]", when) for axis in range(len(shape))]
    require_finite(step, "matrix", scales)
    require_each(step, scales, "a diagonal must hold no 0; give matrix as a list of rows")
    shifts = [fold("/", shift, scale) for shift, scale in zip(offset, scales, strict=True)]
    resampling.by_axis(shape, shifts, scales, when=when)


def _full(step: StepBuilder, resampling: Resampling, shape: Shape, offset: tuple[Value, ...], columns: Value) -> None:
    ndim, when = len(offset), fold("!=", columns, 0)
    is_homogeneous = fold("==", columns, ndim + 1)
    step.require(
        fold("if", is_homogeneous, ndim == len(shape), True),
        f"a matrix of {ndim + 1} columns holds the offset, so output_shape must have {ndim} sizes",
    )
    last_row = (*[0] * ndim, 1)
    has_last_row = fold(">", step.length(step.value("_matrix")), ndim)
    step.require(
        fold("if", has_last_row, step.value("_matrix[-1] == last_row", last_row=last_row), True),
        f"the last row of matrix must be {list(last_row)}",
    )
    matrix = [[_number(step, f"_matrix[{row}][{column}]", when) for column in range(len(shape))] for row in range(ndim)]
    moves = [fold("if", is_homogeneous, _number(step, f"_matrix[{row}][-1]", when), offset[row]) for row in range(ndim)]
    require_finite(step, "matrix", [*moves, *(number for row in matrix for number in row)])
    resampling.by_matrix(shape, matrix, moves, range(ndim), when)


def _number(step: StepBuilder, entry: str, when: Value) -> Value:
    """An entry of the matrix, or 1 on a pass whose matrix has the other form."""
    value = step.value(f"{entry} if wanted else 1", wanted=when)
    step.require(isinstance(value, int | float | Late) and not is_list(value), "matrix must hold numbers")
    return value
