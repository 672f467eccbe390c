"""Each buffer's spacing, unit and axes: from its keys, its file, or the buffers that it resembles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean, listing
from pipeline.expr.functions import shown
from pipeline.formats.calibration import (
    AXIS_LETTERS,
    UNCALIBRATED,
    UNITS,
    UNNAMED,
    Calibration,
    agreed,
    length_unit,
    positive,
)
from pipeline.frontend.resolve.buffers.layouts import InputSource, has_input
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.buffer_views import shape_of
from pipeline.frontend.resolve.values.evaluation import evaluate_constant, evaluate_text, known_now
from pipeline.frontend.resolve.values.spacings import spacing_of_view
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.support.dtypes import Shape


@dataclass(frozen=True)
class BufferCalibration:
    own: Calibration = UNCALIBRATED
    # With `slice`: that of the whole stack, and the axis along which the buffer is a slice of it.
    stack: tuple[Calibration, int] | None = None
    taken_from: tuple[str, ...] = ()  # the buffers whose spacing it has, on the guess that it lies on their grid
    is_guessed_by_shape: bool = False  # and not through `like`


def define_calibration(scope: Scope, name: str) -> BufferCalibration:
    model, shape = scope.spec.buffers.get(name), known(shape_of(scope, name))
    try:
        found = _undeclared(scope, name, shape)
    except Undetermined:
        declared = with_declared(scope, name, BufferCalibration())  # the keys are checked with no input too
        if model and model.spacing:
            return declared
        raise
    return with_declared(scope, name, found)


def _undeclared(scope: Scope, name: str, shape: Shape) -> BufferCalibration:
    model = scope.spec.buffers.get(name)
    if name in (bound := scope.caller.inputs or {}) and scope.caller.scope:
        sizes = known(spacing_of_view(scope.caller.scope, bound[name], scope.place))
        given = tuple(known_now(size, f'the shape of "{name}"') for size in bound[name].shape)
        return BufferCalibration(Calibration(sizes).reshaped(given, shape))
    if model and has_input(model):
        return _of_file(known(scope.definitions[Key("source", name)]), shape)
    return _inherited(scope, model, shape)


def _of_file(source: InputSource, shape: Shape) -> BufferCalibration:
    if not source.present:
        raise Undetermined
    if source.header is None:
        return BufferCalibration()
    calibration, held = source.header.calibration, source.header.shape
    if [size for size in held if size != 1] != [size for size in shape if size != 1] and held:
        calibration, held = calibration.without(len(held) - 1, len(held)), held[:-1]  # a vector's lanes
    own = calibration.reshaped(held, shape)
    if source.stack is None or not source.stack.calibration:
        return BufferCalibration(own)
    stack = source.stack.calibration
    if source.header.shape != shape:
        stack = _stacked(own, len(shape), 0, stack.taking([source.axis]))
        return BufferCalibration(own, (stack, 0))
    return BufferCalibration(own, (stack, source.axis))


def _inherited(scope: Scope, model: models.BufferTable | None, shape: Shape) -> BufferCalibration:
    if model and model.like and model.like in {*scope.spec.buffers, *scope.names.assigned}:
        liked = _calibration_of(scope, model.like)
        if (liked.own or liked.stack) and shape_of(scope, model.like) == shape:
            return replace(liked, taken_from=liked.taken_from or (model.like,))
    inputs = [name for name, other in scope.spec.buffers.items() if has_input(other) and _is_bound(scope, name)]
    alike = {name: _calibration_of(scope, name) for name in inputs if known(shape_of(scope, name)) == shape}
    own, stacks = agreed([each.own for each in alike.values()]), [each.stack for each in alike.values() if each.stack]
    stack = None
    if stacks and len({axis for _, axis in stacks}) == 1:
        whole, axis = agreed([each for each, _ in stacks]), stacks[0][1]
        stack = (whole, axis) if whole.without(axis, len(shape) + 1) == own else None
    return BufferCalibration(own, stack, tuple(alike) if own or stack else (), is_guessed_by_shape=True)


def _is_bound(scope: Scope, name: str) -> bool:
    """A used spec may have inputs that its caller leaves out."""
    return scope.is_root or scope.spec.buffers[name].input is not True or name in (scope.caller.inputs or {})


def _calibration_of(scope: Scope, name: str) -> BufferCalibration:
    found: BufferCalibration = known(scope.definitions[Key("calibration", name)])
    return found


def with_declared(scope: Scope, name: str, found: BufferCalibration) -> BufferCalibration:
    """With the buffer's own keys in place of what was found. Those of a slice may describe its whole stack."""
    model, place = scope.spec.buffers.get(name), scope.place / "buffers" / name
    if model is None or not model.is_calibrated:
        return found
    ndim, axis = len(shape_of(scope, name)), stack_axis(scope, name)
    counts = [ndim] if model.slice is None else [ndim, ndim + 1]
    spacing, unit, axes = (
        None if raw is None else known(scope.findings.attempt(place / key, read, scope, raw, place / key, counts))
        for key, raw, read in (
            ("spacing", model.spacing, _spacing), ("unit", model.unit, _unit), ("axes", model.axes, _axes)
        )
    )  # fmt: skip
    found = replace(found, taken_from=(), is_guessed_by_shape=False) if spacing else found
    if model.slice is None and found.stack is None:
        return replace(found, own=_overridden(found.own, spacing, unit, axes))
    stack = stacked_along(found, ndim, axis)
    stack = stack.in_unit(unit) if unit else stack
    if spacing and len(spacing) == ndim:
        spacing = (*spacing[:axis], stack.spacing[axis] if stack.spacing else None, *spacing[axis:])
    if axes and len(axes) == ndim:
        letter = stack.axes[axis : axis + 1]
        axes = axes[:axis] + (UNNAMED if letter in axes else letter) + axes[axis:]
    stack = _overridden(stack, spacing, unit, axes)
    own = _overridden(stack.without(axis, ndim + 1), None, unit, None)
    return replace(found, own=own, stack=(stack, axis))


def stack_axis(scope: Scope, name: str) -> int:
    """Among the buffer's axes and the one that `slice` adds."""
    model, count = scope.spec.buffers[name], len(shape_of(scope, name)) + 1
    return min(model.slice_axis, count - 1) if model.slice_axis >= 0 else max(0, model.slice_axis + count)


def stacked_along(found: BufferCalibration, ndim: int, axis: int) -> Calibration:
    """That of a stack of such buffers."""
    if found.stack and found.stack[1] == axis:
        return found.stack[0]
    return _stacked(found.own, ndim, axis, found.stack[0].taking([found.stack[1]]) if found.stack else UNCALIBRATED)


def _stacked(own: Calibration, ndim: int, axis: int, along: Calibration) -> Calibration:
    own = replace(own, unit=own.unit or along.unit, time_unit=own.time_unit or along.time_unit)
    return own.with_axis(axis, ndim, along.spacing[0] if along.spacing else None, along.axes or UNNAMED)


def _overridden(found: Calibration, spacing: tuple[Any, ...] | None, unit: str | None, axes: str | None) -> Calibration:
    """A unit alone converts a spacing that has one."""
    changed = found.in_unit(unit) if unit else found
    changed = replace(changed, spacing=spacing or changed.spacing, unit=unit or found.unit, axes=axes or found.axes)
    return changed if changed.spacing == found.spacing else replace(changed, placement=())


def _spacing(scope: Scope, raw: Any, place: SpecPlace, counts: list[int]) -> tuple[float | None, ...]:
    value = known(evaluate_constant(scope, raw, place, "spacing"))
    sizes = value if isinstance(value, tuple) else (value,) * counts[0]
    if any(isinstance(size, bool | str) or positive(size) is None for size in sizes):
        raise Problem("value-range", f"spacing is {shown(value)}", "give sizes above 0")
    _check_count("spacing", len(sizes), counts)
    return tuple(map(positive, sizes))


def _unit(scope: Scope, raw: str, place: SpecPlace, counts: list[int]) -> str:
    text = known(evaluate_text(scope, raw, place))
    if unit := length_unit(text):
        return unit
    raise Problem("value-range", f'unknown unit "{text}"', did_you_mean(text, UNITS, f"use one of {listing(UNITS, 9)}"))


def _axes(scope: Scope, raw: str, place: SpecPlace, counts: list[int]) -> str:
    text = str(known(evaluate_text(scope, raw, place))).upper()
    if any(letter not in AXIS_LETTERS or (text.count(letter) > 1 and letter != UNNAMED) for letter in text):
        remedy = 'give each axis one of T, C, Z, Y, X and S, as in "ZYX", or Q if it is none of these'
        raise Problem("value-range", f'axes is "{text}"', remedy)
    _check_count("axes", len(text), counts)
    return text


def _check_count(key: str, count: int, counts: list[int]) -> None:
    if count not in counts:
        message = f"{key} describes {count} axes, but the buffer has {counts[0]}"
        raise Problem("values-shape", message, "give one for each axis, in the order of the shape")
