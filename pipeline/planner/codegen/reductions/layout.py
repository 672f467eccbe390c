"""The index space of a reduction: its kept and its reduced axes, each in the order in which they lie in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from pipeline.expr.values import Size, ceil_div, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.arrays import GatherSource, Position
from pipeline.ir.target import Target
from pipeline.ir.views import View, known_factor
from pipeline.planner.codegen.space import (
    IndexSpace,
    Strided,
    broadcast_steps,
    collapsed,
    index_type,
    most_lanes,
    steps_of,
    vector_width,
)
from pipeline.planner.codegen.templates import held_as, part_scalars

Steps: TypeAlias = dict[Strided, tuple[Size, ...]]

RANK = Position(0)  # an element's index among those reduced with it. No term has it, as terms count axes from the end
_REGISTER_BYTES = 128  # of one reduction's state in a GPU's work-item
_GPU_RESULTS_A_VECTOR = 4  # each of them takes local memory
_CPU_VECTORS_A_ROW = 4  # with fewer, folding the lanes of a vector costs more than the vector saves


@dataclass(frozen=True)
class ReductionSpace(IndexSpace):
    """`sizes` are `kept` and then `reduced`, or with `across`, the reverse. Only `kept` can be empty."""

    kept: tuple[Size, ...]
    reduced: tuple[Size, ...]
    across: bool
    state_bytes: int  # of all the reductions, for one element

    @property
    def outputs(self) -> Size:
        """How many results there are, or with `across`, vectors of them."""
        return _vectors(self.kept, self.width if self.across else 1)

    @property
    def length(self) -> Size:
        """How many vectors are reduced into each of those."""
        return _vectors(self.reduced, 1 if self.across else self.width)


def _vectors(sizes: tuple[Size, ...], width: int) -> Size:
    return multiply(product(sizes[:-1]), ceil_div(sizes[-1], width)) if sizes else 1


def reduction_space(compute: op.Compute, target: Target) -> ReductionSpace:
    shape, totals = compute.shape, [statement for statement in compute.statements if statement.reduction]
    axes = tuple(range(len(shape))) if totals[0].axes is None else totals[0].axes
    results = {total.target for total in totals}
    steps = {strided: along for strided, along in steps_of(compute).items() if strided not in results}
    order = [axis for axis in _memory_order(len(shape), steps) if shape[axis] != 1]
    across = bool(order) and order[-1] not in axes
    for view in results:
        steps[view] = (0,) * len(shape) if totals[0].axes is None else broadcast_steps(view, shape)
    if any(total.reduction in ("argmin", "argmax") for total in totals):
        later = ([shape[other] for other in axes if other > axis] for axis in range(len(shape)))
        steps[RANK] = tuple(product(sizes) if axis in axes else 0 for axis, sizes in enumerate(later))

    kept_axes = [axis for axis in order if axis not in axes]
    kept, kept_steps = _part(shape, steps, kept_axes) if kept_axes else ((), dict.fromkeys(steps, ()))
    reduced, reduced_steps = _part(shape, steps, [axis for axis in order if axis in axes])
    first, second = (reduced_steps, kept_steps) if across else (kept_steps, reduced_steps)
    steps = {strided: first[strided] + second[strided] for strided in steps}
    sizes = reduced + kept if across else kept + reduced

    index = index_type(product(sizes), steps)
    states = [
        sum(np.dtype(scalar).itemsize for scalar in part_scalars(str(total.reduction), held, index))
        for total in totals
        for held in [held_as(total.value.scalar, target.has_double)]
    ]
    streamed = {strided: along for strided, along in steps.items() if strided not in results}
    if target.is_cpu:
        # A plain read with any step can fill a vector lane by lane.
        written = {statement.target for statement in compute.statements}
        streamed |= {one: (1,) for one in streamed if type(one) is View and one not in written}
    # On a CPU each step waits for the one before, so a vector of two registers is about twice as fast.
    wider = replace(target, vector_width=2 * target.vector_width)
    width = min(vector_width(sizes[-1], streamed, wider), most_lanes(compute))
    while width > 1 and not _suits(width, sizes[-1], across, bool(kept), max(states), target):
        width //= 2
    return ReductionSpace(sizes, steps, width, index, kept, reduced, across, sum(states))


def _suits(width: int, row: Size, across: bool, keeps: bool, state_bytes: int, target: Target) -> bool:
    if target.is_cpu:
        return across or not keeps or not isinstance(row, int) or row >= width * _CPU_VECTORS_A_ROW
    # All of a group's work-items reach the same barriers, so none can take the ragged end of a row of results.
    fits_row = not across or (width <= _GPU_RESULTS_A_VECTOR and known_factor(row) % width == 0)
    return fits_row and width * state_bytes <= _REGISTER_BYTES


def _memory_order(ndim: int, steps: Steps) -> list[int]:
    """The axes, with the one that moves least through memory last."""
    moves = [[along[axis] for view, along in steps.items() if isinstance(view, View)] for axis in range(ndim)]
    distances = [sum(abs(step) for step in along if isinstance(step, int)) for along in moves]
    # The steps of a gather that goes by positions, as those of pad and roll do, tell little.
    is_shifted = {GatherSource, Position} <= set(map(type, steps))
    if is_shifted or not all(isinstance(step, int) for along in moves for step in along):
        return list(range(ndim))
    return sorted(range(ndim), key=lambda axis: (distances[axis] > 0, -distances[axis]))


def _part(shape: tuple[Size, ...], steps: Steps, axes: list[int]) -> tuple[tuple[Size, ...], Steps]:
    picked = {strided: tuple(along[axis] for axis in axes) for strided, along in steps.items()}
    return collapsed(tuple(shape[axis] for axis in axes), picked)
